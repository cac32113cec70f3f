use base64::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::resources::Contents;

/// One block of a tool's result or a prompt's message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Content(Value);

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        let mut block = json!({ "type": "text" });
        block["text"] = Value::String(text.into());
        Self(block)
    }

    /// A remark about the result. A model reads it, and a script of the toolbox does not take it for data.
    pub fn note(text: &str) -> Self {
        Self::remark(text, "note")
    }

    /// A remark that the result is cut or incomplete. In a script of the toolbox, the call then throws.
    pub fn caveat(text: &str) -> Self {
        Self::remark(text, "caveat")
    }

    fn remark(text: &str, kind: &str) -> Self {
        Self(json!({ "type": "text", "text": format!("[{text}]"), "_meta": { "toolyard/remark": kind } }))
    }

    /// An image.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        Self(json!({ "type": "image", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type }))
    }

    /// Audio.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: &str) -> Self {
        Self(json!({ "type": "audio", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type }))
    }

    /// A link to a resource.
    pub fn link(uri: &str, name: &str) -> Self {
        Self(json!({ "type": "resource_link", "uri": uri, "name": name }))
    }

    /// A resource with its contents, which are text or bytes.
    pub fn resource(uri: &str, mime_type: &str, contents: impl Into<Contents>) -> Self {
        Self(json!({ "type": "resource", "resource": contents.into().to_json(uri, Some(mime_type)) }))
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
