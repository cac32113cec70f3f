//! Using a host's tools, resources and prompts from the application itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::{Receipt, RpcError};
use toolyard_sandbox::Failure;

use super::Host;
use crate::call;
use crate::caller::Caller;

/// What a tool that succeeded has answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolOutput {
    /// Its content blocks.
    pub content: Vec<Content>,
    /// Its structured content, if it gave any.
    pub structured: Option<Value>,
    /// The host's record of the call.
    pub receipt: Receipt,
}

impl ToolOutput {
    /// Its text blocks, one a line.
    pub fn text(&self) -> String {
        self.content
            .iter()
            .filter_map(Content::as_text)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Reads its structured content as a `T`. Without any, it reads its text as JSON.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        let parsed = match &self.structured {
            Some(structured) => T::deserialize(structured),
            None => serde_json::from_str(&self.text()),
        };
        parsed.map_err(CallError::Output)
    }
}

/// One block of a tool's result or of a prompt's message.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text {
        /// The text.
        text: String,
    },
    /// An image, a sound, a resource or a link, as MCP spells it.
    #[serde(untagged)]
    Other(Value),
}

impl Content {
    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::Other(_) => None,
        }
    }
}

/// One part of a resource.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceContents {
    /// Its URI.
    pub uri: String,
    /// Its media type, if the plugin gave one.
    pub mime_type: Option<String>,
    /// Its contents, if they are text.
    pub text: Option<String>,
    /// Its contents, if they are bytes.
    #[serde(default, deserialize_with = "from_base64")]
    pub blob: Option<Vec<u8>>,
}

fn from_base64<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| BASE64_STANDARD.decode(text))
        .transpose()
        .map_err(serde::de::Error::custom)
}

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct PromptMessage {
    /// `user` or `assistant`.
    pub role: String,
    /// What it says.
    pub content: Content,
}

/// Why a typed call, read or prompt gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The arguments could not be written as JSON.
    #[error("the arguments cannot be written as JSON: {0}")]
    Arguments(#[source] serde_json::Error),
    /// The request was refused, such as for a name that is unknown or outside the caller's scope.
    #[error(transparent)]
    Request(#[from] RpcError),
    /// The tool failed, or the host stopped it.
    #[error("{}: {failure}", failure.code)]
    Failed {
        /// The code and the message. The code is `TOOL_ERROR` if the tool gave only a text.
        failure: Failure,
        /// The host's record of the call, which says whether a write had taken effect.
        receipt: Box<Receipt>,
    },
    /// The result does not have the type that was asked for.
    #[error("the result does not have the expected type: {0}")]
    Output(#[source] serde_json::Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    content: Vec<Content>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
    #[serde(rename = "_meta")]
    meta: ResultMeta,
}

#[derive(Deserialize)]
struct ResultMeta {
    #[serde(rename = "toolyard/receipt")]
    receipt: Receipt,
}

/// The host and the SDKs write a failure as JSON in the first block. Any blocks after it add to its message.
fn failure_in(content: &[Content]) -> Failure {
    let mut texts: Vec<&str> = content.iter().filter_map(Content::as_text).collect();
    let first: Value = texts
        .first()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let mut code = Failure::GENERIC;
    if let (Some(own_code), Some(message)) = (first["error"]["code"].as_str(), first["error"]["message"].as_str()) {
        code = own_code;
        texts[0] = message;
    }
    let mut failure = Failure::new(Failure::GENERIC, texts.join("\n"));
    failure.code = code.to_owned().into();
    failure
}

impl Host {
    async fn list(&self, kind: Kind, caller: &Caller) -> Vec<Value> {
        let catalog = self.state.catalog.once_loaded(|loading| !loading.is_blocked()).await;
        catalog
            .shown(kind, caller)
            .map(|item| item.definition.clone().into())
            .collect()
    }

    /// The tools that `caller` may call, as MCP `Tool` objects, once every plugin has loaded
    /// or is waiting for another program's lock on its database. Those of a plugin with `listed = false` are left out.
    pub async fn list_tools(&self, caller: &Caller) -> Vec<Value> {
        self.list(Kind::Tool, caller).await
    }

    /// One tool that `caller` may call, whether or not it is listed.
    pub async fn describe_tool(&self, caller: &Caller, name: &str) -> Option<Value> {
        let item = self.state.catalog.find(Kind::Tool, name).await?;
        item.is_visible_to(caller).then(|| item.definition.clone().into())
    }

    /// The same for resources.
    pub async fn list_resources(&self, caller: &Caller) -> Vec<Value> {
        self.list(Kind::Resource, caller).await
    }

    /// The same for resource templates.
    pub async fn list_resource_templates(&self, caller: &Caller) -> Vec<Value> {
        self.list(Kind::Template, caller).await
    }

    /// The same for prompts.
    pub async fn list_prompts(&self, caller: &Caller) -> Vec<Value> {
        self.list(Kind::Prompt, caller).await
    }

    /// Calls a tool with a JSON object of arguments, and returns the MCP result as JSON text.
    ///
    /// A tool that fails still gives a result, with `isError`. An unknown tool is an error.
    pub async fn call_tool(&self, caller: &Arc<Caller>, name: &str, arguments: &str) -> Result<String, RpcError> {
        call::call_directly(&self.state, caller, name, arguments).await
    }

    /// Calls a tool with typed arguments. A tool that fails is an error.
    ///
    /// ```no_run
    /// # async fn count(host: toolyard::Host, caller: std::sync::Arc<toolyard::Caller>) -> Result<(), toolyard::CallError> {
    /// #[derive(serde::Serialize)]
    /// struct Text<'a> {
    ///     text: &'a str,
    /// }
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Count {
    ///     words: u32,
    /// }
    ///
    /// let count: Count = host.call(&caller, "text-count", &Text { text: "two words" }).await?.parse()?;
    /// # Ok(()) }
    /// ```
    pub async fn call(
        &self,
        caller: &Arc<Caller>,
        name: &str,
        arguments: &impl Serialize,
    ) -> Result<ToolOutput, CallError> {
        let arguments = serde_json::to_string(arguments).map_err(CallError::Arguments)?;
        let result = self.call_tool(caller, name, &arguments).await?;
        let ToolResult {
            content,
            structured_content,
            is_error,
            meta,
        } = serde_json::from_str(&result).map_err(CallError::Output)?;
        if is_error == Some(true) {
            return Err(CallError::Failed {
                failure: failure_in(&content),
                receipt: Box::new(meta.receipt),
            });
        }
        Ok(ToolOutput {
            content,
            structured: structured_content,
            receipt: meta.receipt,
        })
    }

    /// Reads the resource at `uri`.
    pub async fn read_resource(&self, caller: &Arc<Caller>, uri: &str) -> Result<Vec<ResourceContents>, CallError> {
        #[derive(Deserialize)]
        struct Read {
            contents: Vec<ResourceContents>,
        }
        let result = call::read_resource_directly(&self.state, caller, uri).await?;
        Ok(serde_json::from_str::<Read>(&result)
            .map_err(CallError::Output)?
            .contents)
    }

    /// Gets a prompt's messages. `arguments` is a struct or a map of strings, in which `None` is left out.
    pub async fn get_prompt(
        &self,
        caller: &Arc<Caller>,
        name: &str,
        arguments: &impl Serialize,
    ) -> Result<Vec<PromptMessage>, CallError> {
        #[derive(Deserialize)]
        struct Prompt {
            messages: Vec<PromptMessage>,
        }
        let given: BTreeMap<String, Option<String>> = serde_json::to_value(arguments)
            .and_then(serde_json::from_value)
            .map_err(CallError::Arguments)?;
        let arguments = given
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();
        let result = call::get_prompt_directly(&self.state, caller, name, arguments).await?;
        Ok(serde_json::from_str::<Prompt>(&result)
            .map_err(CallError::Output)?
            .messages)
    }
}
