use std::fmt::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::escape::Escaped;
use crate::{Content, Result};

const BEFORE_TEXT: &str = r#"{"content":[{"type":"text","text":"#;
const BEFORE_STRUCTURE: &str = r#"}],"structuredContent":"#;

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
            Some(b'{') => Self::text(&json, &[BEFORE_STRUCTURE, &json, "}"])?,
            _ => Self::text(&json, &["}]}"])?,
        })
    }

    /// The size in bytes that [`of`](Self::of) would give an object or an array, without building it.
    pub fn size_of(value: &(impl Serialize + ?Sized)) -> Result<usize> {
        let mut size = Size::default();
        serde_json::to_writer(&mut size, value)?;
        let structured = if size.is_object {
            BEFORE_STRUCTURE.len() + size.json
        } else {
            "}]".len()
        };
        Ok(BEFORE_TEXT.len() + size.json + size.escapes + structured + r#"""}"#.len())
    }

    /// An array as JSON text, and then a note about it in a block of its own.
    pub fn noted(items: &[impl Serialize], note: &str) -> Result<Self> {
        let note = serde_json::to_string(note)?;
        Self::text(
            serde_json::to_string(items)?,
            &[r#"},{"type":"text","text":"#, &note, "}]}"],
        )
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

/// Measures JSON as it is written.
#[derive(Default)]
struct Size {
    json: usize,
    /// The bytes that gain a backslash when the JSON is put in a string.
    escapes: usize,
    is_object: bool,
}

impl std::io::Write for Size {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.is_object |= self.json == 0 && bytes.first() == Some(&b'{');
        self.json += bytes.len();
        // JSON that was stored as written may have tabs and line ends between its tokens.
        self.escapes += bytes
            .iter()
            .filter(|byte| matches!(byte, b'"' | b'\\' | b'\t' | b'\n' | b'\r'))
            .count();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_has_the_size_that_was_foretold() {
        for text in ["", "plain", "é\"\\\n\u{1}"] {
            for value in [
                json!({ text: [text, 1.5, null] }),
                json!([text, { "a": text }]),
                json!({}),
                json!([]),
            ] {
                assert_eq!(
                    ToolOutput::size_of(&value).unwrap(),
                    ToolOutput::of(&value).unwrap().0.len(),
                    "{value}"
                );
            }
        }
    }
}
