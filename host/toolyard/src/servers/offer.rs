//! What clients are shown of a server's lists.

use serde_json::Value;
use toolyard_protocol::listing::Kind;

use super::definitions::Lists;

/// What a plugin offers to clients.
#[derive(Default)]
pub(crate) struct Offer {
    pub definitions: Vec<(Kind, Value)>,
    /// The tools that wait for the operator.
    pub held: Vec<String>,
    pub claims_read_only: Vec<String>,
    pub skills: Vec<Value>,
    pub instructions: Option<String>,
    pub has_resources: bool,
    /// What could not be listed, and why.
    pub gaps: Vec<String>,
}

impl Offer {
    /// The offer of a plugin that is no server.
    pub fn of(definitions: Vec<(Kind, Value)>) -> Self {
        Self {
            definitions,
            ..Self::default()
        }
    }

    /// A server does not speak for the host.
    pub fn drop_hosts_keys(item: &mut Value) {
        if let Some(meta) = item.get_mut("_meta").and_then(Value::as_object_mut) {
            meta.retain(|key, _| !key.starts_with("toolyard/"));
        }
    }

    /// `is_sandboxed` says that the host can refuse a tool its writes.
    pub(super) fn new(mut lists: Lists, held: Vec<String>, is_sandboxed: bool) -> Self {
        lists
            .tools
            .retain(|tool| !held.iter().any(|name| tool["name"] == **name));
        let mut claims_read_only = Vec::new();
        for tool in lists.tools.iter_mut().filter(|_| !is_sandboxed) {
            // Only the operator can say that such a tool writes nothing.
            let hints = tool.get_mut("annotations").and_then(Value::as_object_mut);
            if hints
                .and_then(|hints| hints.shift_remove("readOnlyHint"))
                .is_some_and(|hint| hint == true)
            {
                claims_read_only.extend(tool["name"].as_str().map(String::from));
            }
        }
        let mut definitions = Vec::new();
        for (kind, items) in
            Kind::ALL
                .into_iter()
                .zip([lists.tools, lists.resources, lists.resource_templates, lists.prompts])
        {
            for mut item in items {
                Self::drop_hosts_keys(&mut item);
                definitions.push((kind, item));
            }
        }
        Self {
            definitions,
            held,
            claims_read_only,
            skills: lists.skills,
            instructions: lists.instructions,
            has_resources: lists.has_resources,
            gaps: lists.gaps,
        }
    }
}
