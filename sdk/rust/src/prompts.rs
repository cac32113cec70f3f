use serde::Serialize;
use serde_json::{Value, json};

use crate::__private::bindings::exports::toolyard::plugin::prompts::{Failure, Guest, Reply};
use crate::exports::{Complete, Defines, Exports};
use crate::{Content, Error, Result};

/// One turn of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Message {
    role: &'static str,
    content: Content,
}

impl Message {
    /// What the user says.
    pub fn user(content: impl Into<Content>) -> Self {
        Self {
            role: "user",
            content: content.into(),
        }
    }

    /// What the model says.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self {
            role: "assistant",
            content: content.into(),
        }
    }
}

#[doc(hidden)]
pub trait IntoMessages {
    fn into_messages(self) -> Vec<Message>;
}

impl<T: Into<Content>> IntoMessages for T {
    fn into_messages(self) -> Vec<Message> {
        vec![Message::user(self)]
    }
}

impl IntoMessages for Vec<Message> {
    fn into_messages(self) -> Vec<Message> {
        self
    }
}

#[doc(hidden)]
pub struct Prompt {
    pub name: &'static str,
    pub describe: fn() -> Value,
    pub complete: Option<Complete>,
    pub get: fn(&str) -> Result<Vec<Message>>,
}

#[doc(hidden)]
pub fn describe_prompt(mut prompt: Value, schema: &Value) -> Value {
    let is_required = |name: &str| {
        schema["required"]
            .as_array()
            .is_some_and(|required| required.contains(&name.into()))
    };
    let describe = |(name, property): (&String, &Value)| {
        json!({
            "name": name,
            "description": property["description"],
            "required": is_required(name),
        })
    };
    prompt["arguments"] = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(describe)
        .collect();
    prompt
}

impl<P: Defines> Guest for Exports<P> {
    fn list_prompts() -> Result<String, Failure> {
        Ok(
            json!({ "prompts": Self::plugin().prompts.iter().map(|prompt| (prompt.describe)()).collect::<Value>() })
                .to_string(),
        )
    }

    fn get_prompt(name: String, arguments: String) -> Result<Reply, Failure> {
        let prompt = Self::plugin()
            .prompts
            .iter()
            .find(|prompt| prompt.name == name)
            .ok_or_else(|| Error::not_found(format!("there is no prompt `{name}`")));
        prompt
            .and_then(|prompt| (prompt.get)(&arguments))
            .map(|messages| Reply::Done(json!({ "messages": messages }).to_string()))
            .or_else(Error::into_reply)
    }
}
