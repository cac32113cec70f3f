use std::time::Duration;

use serde_json::{Value, json};

use crate::__private::bindings::exports::toolyard::plugin::tools::{Failure, Guest, Reply};
use crate::exports::{Defines, Exports};
use crate::{Error, Result, ToolOutput};

#[doc(hidden)]
pub struct Tool {
    pub name: &'static str,
    pub is_listed: fn() -> bool,
    pub describe: fn() -> Value,
    pub call: fn(&str) -> Result<ToolOutput>,
}

/// Tools that are not known until the plugin runs, such as one for each table of a database.
pub struct DynamicTools {
    /// Lists them.
    pub list: fn() -> Result<ToolList>,
    /// Runs the one with this name, on arguments that have passed its schema, as JSON text.
    pub call: fn(&str, &str) -> Result<ToolOutput>,
}

/// What [`DynamicTools`] lists.
#[derive(Debug, Default)]
pub struct ToolList {
    /// MCP `Tool` objects.
    pub tools: Vec<Value>,
    /// When the host should ask again.
    pub refresh: Option<Duration>,
}

#[doc(hidden)]
pub fn describe_tool(
    mut tool: Value,
    input: Value,
    output: Option<Value>,
    hints: &[(&str, bool)],
    marks: &[(&str, bool)],
) -> Value {
    tool["inputSchema"] = input;
    if let Some(schema) = output {
        tool["outputSchema"] = schema;
    }
    tool["annotations"] = hints.iter().copied().collect();
    for (mark, _) in marks.iter().filter(|(_, is_set)| *is_set) {
        tool["_meta"][mark] = true.into();
    }
    tool
}

impl<P: Defines> Guest for Exports<P> {
    fn list_tools() -> Result<String, Failure> {
        let plugin = Self::plugin();
        let dynamic = match &plugin.dynamic_tools {
            Some(tools) => (tools.list)().map_err(Error::into_failure)?,
            None => ToolList::default(),
        };
        let tools: Vec<Value> = plugin
            .tools
            .iter()
            .filter(|tool| (tool.is_listed)())
            .map(|tool| (tool.describe)())
            .chain(dynamic.tools)
            .collect();
        Ok(json!({ "tools": tools, "ttlMs": dynamic.refresh.map(|time| time.as_millis() as u64) }).to_string())
    }

    fn call_tool(name: String, arguments: String) -> Result<Reply, Failure> {
        let plugin = Self::plugin();
        let output = match (
            plugin.tools.iter().find(|tool| tool.name == name),
            &plugin.dynamic_tools,
        ) {
            (Some(tool), _) => (tool.call)(&arguments),
            (None, Some(dynamic)) => (dynamic.call)(&name, &arguments),
            (None, None) => Err(Error::not_found(format!("there is no tool `{name}`"))),
        };
        output.map(|output| Reply::Done(output.0)).or_else(Error::into_reply)
    }
}
