use std::fmt::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::escape::Escaped;
use crate::{Content, Result};

const BEFORE_TEXT: &str = r#"{"content":[{"type":"text","text":"#;

/// A tool's whole MCP result.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput(pub(crate) String);

impl ToolOutput {
    /// These content blocks.
    pub fn blocks(blocks: impl IntoIterator<Item = Content>) -> Self {
        Self(json!({ "content": blocks.into_iter().collect::<Vec<_>>() }).to_string())
    }

    /// A string as text, and anything else as JSON text. An object is `structuredContent` too.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let json = serde_json::to_string(value)?;
        Ok(match json.as_bytes().first() {
            Some(b'"') => Self([BEFORE_TEXT, &json, "}]}"].concat()),
            Some(b'{') => Self::text(&json, &[r#"}],"structuredContent":"#, &json, "}"])?,
            _ => Self::text(&json, &["}]}"])?,
        })
    }

    fn text(text: impl fmt::Display, after: &[&str]) -> Result<Self> {
        let mut out = String::with_capacity(256);
        out.extend([BEFORE_TEXT, "\""]);
        write!(Escaped(&mut out), "{text}")?;
        out.extend(["\""].iter().chain(after).copied());
        Ok(Self(out))
    }

    /// An MCP `CallToolResult`, as JSON text.
    pub fn raw(json: impl Into<String>) -> Self {
        Self(json.into())
    }
}

/// What a tool may return: a string, any [`data`](crate::data) type, a [`Content`] or a [`ToolOutput`].
pub trait Output {
    /// The tool's output schema.
    fn schema() -> Option<Value> {
        None
    }

    /// The tool's result.
    fn into_tool_output(self) -> Result<ToolOutput>;
}

impl<T: Serialize + JsonSchema> Output for T {
    fn schema() -> Option<Value> {
        crate::output_schema::<T>()
    }

    fn into_tool_output(self) -> Result<ToolOutput> {
        match T::schema_id() {
            // A model takes `null` from a tool that returns nothing for a failure.
            id if id == <()>::schema_id() => ToolOutput::of("done"),
            id if id == String::schema_id() => ToolOutput::text(fmt::from_fn(|out| self.serialize(out)), &["}]}"]),
            _ => ToolOutput::of(&self),
        }
    }
}

impl Output for Content {
    fn into_tool_output(self) -> Result<ToolOutput> {
        Ok(ToolOutput::blocks([self]))
    }
}

impl Output for ToolOutput {
    fn into_tool_output(self) -> Result<ToolOutput> {
        Ok(self)
    }
}
