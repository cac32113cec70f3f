//! Questions for the person, the client's model, or the client.
//!
//! ```
//! use toolyard_sdk::{Result, ask, data, tool};
//!
//! #[data]
//! struct Who {
//!     name: String,
//! }
//!
//! /// Greets the user by name.
//! #[tool(read_only)]
//! fn greet() -> Result<String> {
//!     let who: Who = ask::form("who", "What is your name?")?;
//!     Ok(format!("Hello, {}!", who.name))
//! }
//! # fn main() {
//! # assert!(greet().is_err());
//! # toolyard_sdk::testing::set_answer("who", toolyard_sdk::json!({"action": "accept", "content": {"name": "Ada"}}));
//! # assert_eq!(greet().unwrap(), "Hello, Ada!");
//! # }
//! ```
//!
//! While a question has no answer, `?` ends the call, and the host runs it again from the start
//! once there is one. So ask first and write afterwards. Each question has a key of its own.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Error, Result, host};

/// Asks `method` with `params`, as MCP defines them, and returns the client's result.
pub fn raw(key: &str, method: &str, params: Value) -> Result<Value> {
    answered(key, method, params, |answer| Some(Ok(answer)))
}

/// Asks, and asks again if `read` cannot use the answer.
fn answered<T>(key: &str, method: &str, params: Value, read: impl FnOnce(Value) -> Option<Result<T>>) -> Result<T> {
    let mut answers: Map<String, Value> = serde_json::from_str(&host::answers())?;
    answers.shift_remove(key).and_then(read).unwrap_or_else(|| {
        let mut question = Error::new("INPUT_REQUIRED", format!("`{key}` has no answer yet"));
        question.questions = Some(Box::new(Map::from_iter([(
            key.into(),
            json!({ "method": method, "params": params }),
        )])));
        Err(question)
    })
}

fn elicit<T: DeserializeOwned>(key: &str, params: Value, content: impl FnOnce(&Value) -> Value) -> Result<T> {
    answered(key, "elicitation/create", params, |answer| {
        match answer["action"].as_str()? {
            "accept" => T::deserialize(content(&answer)).ok().map(Ok),
            _ => Some(Err(Error::new("DECLINED", "the user chose not to answer"))),
        }
    })
}

/// Has the person fill in a form, whose fields are those of `T`: strings, numbers, booleans and
/// enums. If they decline, the error's code is `DECLINED`.
pub fn form<T: DeserializeOwned + JsonSchema>(key: &str, message: &str) -> Result<T> {
    let mut schema = crate::input_schema::<T>();
    // A form has no nulls: an optional field is one that is not required.
    for field in schema["properties"]
        .as_object_mut()
        .into_iter()
        .flat_map(Map::values_mut)
        .filter_map(Value::as_object_mut)
    {
        if let Some(kind) = field.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            field.insert("type".into(), kind);
        }
        if let Some(Value::Array(choices)) = field.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        field.retain(|_, value| !value.is_null());
    }
    form_with_schema(key, message, schema)
}

/// Like [`form`], with the form's schema written out.
pub fn form_with_schema<T: DeserializeOwned>(key: &str, message: &str, schema: Value) -> Result<T> {
    elicit(
        key,
        json!({ "mode": "form", "message": message, "requestedSchema": schema }),
        |answer| answer.get("content").cloned().unwrap_or(json!({})),
    )
}

/// Sends the person to a web page, for what must not pass through the client, such as a password.
pub fn visit(key: &str, message: &str, url: &str) -> Result<()> {
    elicit(key, json!({ "mode": "url", "message": message, "url": url }), |_| {
        Value::Null
    })
}

/// Has the client's model answer a prompt. The plugin needs the `sampling` grant.
pub fn model(key: &str, prompt: &str, max_tokens: u32) -> Result<String> {
    let params = json!({ "messages": [crate::Message::user(prompt)], "maxTokens": max_tokens });
    answered(key, "sampling/createMessage", params, |answer| {
        let blocks = answer["content"]
            .as_array()
            .map_or(std::slice::from_ref(answer.get("content")?), Vec::as_slice);
        Some(Ok(blocks.iter().filter_map(|block| block["text"].as_str()).collect()))
    })
}

/// A folder that the client works in. Knowing of it grants nothing.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Root {
    /// Its `file://` URI.
    pub uri: String,
    /// What the client calls it.
    pub name: Option<String>,
}

/// The folders that the client works in.
pub fn roots(key: &str) -> Result<Vec<Root>> {
    answered(key, "roots/list", json!({}), |answer| {
        Vec::deserialize(&answer["roots"]).ok().map(Ok)
    })
}

/// Asks two questions in one round: `ask::both(ask::roots("a"), ask::model("b", …))?`.
pub fn both<A, B>(first: Result<A>, second: Result<B>) -> Result<(A, B)> {
    match (first, second) {
        (Err(mut first), Err(second)) => match (&mut first.questions, second.questions.clone()) {
            (Some(questions), Some(more)) => {
                questions.extend(*more);
                Err(first)
            }
            (Some(_), None) => Err(second),
            (None, _) => Err(first),
        },
        (first, second) => Ok((first?, second?)),
    }
}

/// Whether the client has this capability: `elicitation`, `sampling` or `roots`.
pub fn client_has(capability: &str) -> bool {
    serde_json::from_str::<Value>(&host::client_capabilities()).is_ok_and(|declared| declared[capability].is_object())
}
