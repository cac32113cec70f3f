//! Tools, resources and prompts that are Rust functions of the embedding application, and run outside the sandbox.

mod prompt;
mod resource;
mod tool;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use prompt::NativePrompt;
pub use resource::NativeResource;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use tool::NativeTool;
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Call, Failure, Outcome, Reply};

use crate::caller::Caller;

/// The request that a native tool, resource or prompt is serving.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolCall {
    /// Who makes it.
    pub caller: Arc<Caller>,
    /// The id on its receipt.
    pub request_id: String,
}

/// Native tools, resources and prompts that are served under one name.
///
/// ```
/// use toolyard::{NativeResource, NativeServer, Plugin};
///
/// let terms = NativeResource::text("terms", "app://terms", |_| async { Ok("Be kind.".to_owned()) });
/// let plugin = Plugin::native_server("app", NativeServer::default().resource(terms))?;
/// # Ok::<(), toolyard::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct NativeServer {
    functions: Vec<(Kind, Function)>,
}

impl NativeServer {
    /// Adds a tool.
    pub fn tool(mut self, tool: NativeTool) -> Self {
        self.functions.push((Kind::Tool, tool.0));
        self
    }

    /// Adds a resource.
    pub fn resource(mut self, resource: NativeResource) -> Self {
        self.functions.push((Kind::Resource, resource.0));
        self
    }

    /// Adds a prompt.
    pub fn prompt(mut self, prompt: NativePrompt) -> Self {
        self.functions.push((Kind::Prompt, prompt.0));
        self
    }

    pub(crate) fn of_tools(tools: impl IntoIterator<Item = NativeTool>) -> Self {
        tools.into_iter().fold(Self::default(), Self::tool)
    }

    /// Each of its items as MCP lists it.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = (Kind, &Value)> {
        self.functions
            .iter()
            .map(|(kind, function)| (*kind, &function.definition))
    }

    pub(crate) fn find(&self, kind: Kind, name: &str) -> Option<&Function> {
        let is_it = |(own_kind, function): &&(Kind, Function)| *own_kind == kind && function.definition["name"] == name;
        self.functions.iter().find(is_it).map(|(_, function)| function)
    }
}

/// From a request and its input, as JSON, to the MCP result.
type Run = dyn Fn(ToolCall, &str) -> Result<BoxFuture<'static, Result<Value, Failure>>, Failure> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Function {
    definition: Value,
    run: Arc<Run>,
}

impl std::fmt::Debug for Function {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.definition["name"].fmt(formatter)
    }
}

impl Function {
    pub async fn call(&self, caller: &Arc<Caller>, call: Call, input: &str, time: Duration) -> Outcome<Reply> {
        if let Err(refusal) = call.start().await {
            return refusal.into();
        }
        let started = Instant::now();
        let tool_call = ToolCall {
            caller: caller.clone(),
            request_id: call.request_id,
        };
        // The host cannot see what native code changes, so this attempt is never settled.
        let _attempt = call.effects.and_then(|effects| effects.attempt());
        let running = AssertUnwindSafe(async { (self.run)(tool_call, input)?.await }).catch_unwind();
        let result = match tokio::time::timeout(time, running).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Failure::own("TRAP", "the tool panicked")),
            Err(_) => Err(Failure::own(
                "TIMEOUT",
                format!(
                    "the tool ran past its time limit of {}",
                    humantime::format_duration(time)
                ),
            )),
        };
        Outcome {
            result: result.map(|result| Reply::Done(result.to_string())),
            denial: None,
            time: started.elapsed(),
        }
    }
}

fn schema_of<A: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    // Some clients fail on a boolean in place of a schema.
    let as_objects = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.ensure_object();
    });
    let mut schema = settings
        .with_transform(as_objects)
        .into_generator()
        .into_root_schema_for::<A>();
    schema.remove("title");
    schema.ensure_object().entry("properties").or_insert(json!({}));
    schema.into()
}

fn parse_arguments<A: DeserializeOwned>(arguments: &str) -> Result<A, Failure> {
    serde_json::from_str(arguments).map_err(|error| Failure::new("INVALID_ARGUMENTS", error.to_string()))
}
