use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolyard_sandbox::Failure;

use super::{Function, ToolCall, parse_arguments, schema_of};

/// A Rust function as a prompt.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review {
///     /// What to look at.
///     topic: String,
/// }
///
/// let review = toolyard::NativePrompt::new("review", "Asks for a review.", |_, Review { topic }| async move {
///     Ok(format!("Review my {topic}."))
/// });
/// ```
#[derive(Clone, Debug)]
pub struct NativePrompt(pub(super) Function);

impl NativePrompt {
    /// A prompt whose arguments are the fields of `A`, which must be strings. `write` gives the user's message.
    pub fn new<A, F>(name: &str, description: &str, write: impl Fn(ToolCall, A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<String, Failure>> + Send + 'static,
    {
        let to_result = |text| json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": text } }] });
        Self(Function {
            definition: json!({ "name": name, "description": description, "arguments": arguments_in(&schema_of::<A>()) }),
            run: Arc::new(move |call, arguments| {
                Ok(write(call, parse_arguments(arguments)?).map_ok(to_result).boxed())
            }),
        })
    }
}

fn arguments_in(schema: &Value) -> Vec<Value> {
    let is_required = |name: &String| {
        schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&json!(name)))
    };
    let describe = |(name, property): (&String, &Value)| json!({ "name": name, "description": property["description"], "required": is_required(name) });
    schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(describe)
        .collect()
}
