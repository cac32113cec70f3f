//! Tools that are Rust functions of the embedding application, and run outside the sandbox.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolyard_sandbox::{Call, Failure, Outcome, Reply};

use crate::Caller;

/// The call that a [`NativeTool`] is serving.
#[derive(Clone)]
#[non_exhaustive]
pub struct ToolCall {
    /// Who makes it.
    pub caller: Arc<Caller>,
    /// The id on its receipt.
    pub request_id: String,
}

type Run = dyn Fn(ToolCall, &str) -> Result<BoxFuture<'static, Result<Value, Failure>>, Failure> + Send + Sync;

/// A Rust function as a tool. Scopes, validation, approval, the time limit and receipts apply to
/// it as to any other.
#[derive(Clone)]
pub struct NativeTool {
    pub(crate) definition: Value,
    run: Arc<Run>,
}

impl NativeTool {
    /// A tool whose input schema is that of the struct `A`. A string result is text, and anything else JSON.
    pub fn new<A, R, F>(name: &str, description: &str, run: impl Fn(ToolCall, A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
        // Some clients fail on a boolean in place of a schema.
        let as_objects = RecursiveTransform(|schema: &mut schemars::Schema| _ = schema.ensure_object());
        let mut schema = settings.with_transform(as_objects).into_generator().into_root_schema_for::<A>();
        schema.remove("title");
        schema.ensure_object().entry("properties").or_insert(json!({}));
        let run = move |call, arguments: &str| {
            let arguments = serde_json::from_str(arguments)
                .map_err(|error| Failure::new("INVALID_ARGUMENTS", error.to_string()))?;
            let to_json = |returned: R| {
                serde_json::to_value(returned).map_err(|error| Failure::new("BAD_RESULT", error.to_string()))
            };
            Ok(run(call, arguments).map(move |returned| returned.and_then(to_json)).boxed())
        };
        Self {
            definition: json!({ "name": name, "description": description, "inputSchema": schema }),
            run: Arc::new(run),
        }
    }

    /// Says that it changes nothing. The host cannot hold native code to that, and takes your word.
    pub fn read_only(mut self) -> Self {
        self.definition["annotations"] = json!({ "readOnlyHint": true });
        self
    }

    /// Has each call wait for approval.
    pub fn needs_approval(mut self) -> Self {
        self.definition["_meta"] = json!({ "toolyard/approval": true });
        self
    }

    pub(crate) async fn call(
        &self,
        caller: &Arc<Caller>,
        call: Call,
        arguments: &str,
        time: Duration,
    ) -> Outcome<Reply> {
        if let Err(refusal) = call.start().await {
            return refusal.into();
        }
        let (started, tool_call) = (Instant::now(), ToolCall { caller: caller.clone(), request_id: call.request_id });
        // The host cannot see what native code changes, so this attempt is never settled.
        let _attempt = call.effects.and_then(|effects| effects.attempt());
        let running = AssertUnwindSafe(async { (self.run)(tool_call, arguments)?.await }).catch_unwind();
        let returned = match tokio::time::timeout(time, running).await {
            Ok(Ok(returned)) => returned,
            Ok(Err(_)) => Err(Failure::new("TRAP", "the tool panicked")),
            Err(_) => Err(Failure::new(
                "TIMEOUT",
                format!("the tool ran past its time limit of {}", humantime::format_duration(time)),
            )),
        };
        let to_result = |value: Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            Reply::Done(
                json!({ "content": [{ "type": "text", "text": text }], "structuredContent": value.as_object() })
                    .to_string(),
            )
        };
        Outcome { result: returned.map(to_result), denial: None, time: started.elapsed() }
    }
}
