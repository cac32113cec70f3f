use std::sync::Arc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolyard_sandbox::Failure;

use super::{Function, ToolCall, parse_arguments, schema_of};

/// A Rust function as a tool. Scopes, validation, approval, the time limit and receipts apply to
/// it as to any other.
///
/// ```
/// use toolyard::{Failure, NativeTool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Halve {
///     number: u32,
/// }
///
/// let halve = NativeTool::new("halve", "Halves an even number.", |_, Halve { number }| async move {
///     if number % 2 == 0 { Ok(number / 2) } else { Err(Failure::new("ODD", "that number is odd")) }
/// })
/// .read_only();
/// ```
#[derive(Clone, Debug)]
pub struct NativeTool(pub(super) Function);

impl NativeTool {
    /// A tool whose input schema is that of the struct `A`. A string result is text, and anything else JSON.
    pub fn new<A, R, F>(name: &str, description: &str, run: impl Fn(ToolCall, A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        Self(Function {
            definition: json!({ "name": name, "description": description, "inputSchema": schema_of::<A>() }),
            run: Arc::new(move |call, arguments| {
                Ok(run(call, parse_arguments(arguments)?)
                    .map(|returned| returned.and_then(to_result))
                    .boxed())
            }),
        })
    }

    /// Says that it changes nothing. The host cannot hold native code to that, and takes your word.
    pub fn read_only(mut self) -> Self {
        self.0.definition["annotations"] = json!({ "readOnlyHint": true });
        self
    }

    /// Has each call wait for approval.
    pub fn needs_approval(mut self) -> Self {
        self.0.definition["_meta"] = json!({ "toolyard/approval": true });
        self
    }
}

fn to_result(returned: impl Serialize) -> Result<Value, Failure> {
    let value = serde_json::to_value(returned).map_err(|error| Failure::new("BAD_RESULT", error.to_string()))?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(json!({ "content": [{ "type": "text", "text": text }], "structuredContent": value.as_object() }))
}
