use std::borrow::Cow;

use serde_json::json;
use serde_json::value::RawValue;

use super::content::{stand_in, text_block, text_of};
use super::{Extras, HostMeta, Malformed, no_array};
use crate::Revision;
use crate::json::{Canonical, Members, ObjectWriter, Outline};

/// The result of `tools/call`, as one revision can carry it.
pub struct ToolResult<'a> {
    content: Vec<Cow<'a, str>>,
    structured: Option<Cow<'a, str>>,
    is_error: Option<bool>,
    extras: Extras<'a>,
    revision: Revision,
}

/// A structured result, if `revision` has a place for it.
fn carried(structured: Option<&str>, revision: Revision) -> Option<Cow<'_, str>> {
    let is_carried = |json: &&str| revision.is_stateless() || revision >= Revision::V2025_06 && json.starts_with('{');
    structured.filter(is_carried).map(Cow::Borrowed)
}

impl<'a> ToolResult<'a> {
    /// Reads a plugin's result.
    pub fn parse(outline: &'a Outline, revision: Revision) -> Result<Self, Malformed> {
        let mut restored = 0;
        let restore = |value: &'a str| {
            let whole = outline.restore(value);
            restored += whole.len() - value.len();
            whole
        };
        match Self::read(outline.hollow(), restore, revision) {
            Ok(result) if restored == outline.left_out() => Ok(result),
            // A long string is somewhere that is not simply passed on.
            _ => Self::read(outline.text(), |value| value, revision),
        }
    }

    fn read(text: &'a str, mut restore: impl FnMut(&'a str) -> &'a str, revision: Revision) -> Result<Self, Malformed> {
        let (blocks, mut extras) = Extras::parse(text, "content")?;
        let structured = extras.take("structuredContent").map(|raw| restore(raw.get()));
        if blocks.is_none() && structured.is_none() {
            return Err(no_array("content"));
        }
        let blocks = blocks.unwrap_or_default();
        let adapt = |block: &'a RawValue| {
            Ok(stand_in(block, revision)?.map_or_else(|| restore(block.get()).into(), |text| text_block(&text)))
        };
        let mut content = blocks.into_iter().map(adapt).collect::<Result<Vec<_>, Malformed>>()?;
        // Some clients read only `content`, so it must be complete alone.
        if let (Some(structured), true) = (structured, content.is_empty()) {
            content.push(text_block(structured));
        }
        let is_error = extras
            .take("isError")
            .map(|flag| serde_json::from_str(flag.get()))
            .transpose()?;
        Ok(Self {
            content,
            structured: carried(structured, revision),
            is_error,
            extras,
            revision,
        })
    }

    /// The result of a call that failed.
    pub fn failure(code: &str, message: &str, revision: Revision) -> Self {
        let text = json!({ "error": { "code": code, "message": message } }).to_string();
        Self {
            content: vec![text_block(&text)],
            structured: None,
            is_error: Some(true),
            extras: Extras::default(),
            revision,
        }
    }

    /// Whether the tool reported a failure.
    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }

    /// The first text block's text.
    pub fn first_text(&self) -> Option<String> {
        self.content.iter().find_map(|block| text_of(block))
    }

    /// Adds a text block.
    pub fn push_text(&mut self, text: &str) {
        self.content.push(text_block(text));
    }

    /// Sets a member of the payload, in both its forms, where the payload is a JSON object.
    pub fn set_payload_member(&mut self, key: &str, value: &RawValue) {
        let with_member = |object: &str| {
            let mut members: Members = serde_json::from_str(object).ok()?;
            members.insert(key.into(), value);
            serde_json::to_string(&members).ok()
        };
        if let Some(structured) = self.structured.as_ref().and_then(|structured| with_member(structured)) {
            self.structured = Some(Cow::Owned(structured));
        }
        if let Some(first) = self.content.first_mut()
            && let Some(payload) = text_of(first).and_then(|text| with_member(&text))
        {
            *first = text_block(&payload);
        }
    }

    fn write_payload(&self, result: &mut ObjectWriter) {
        let out = result.key("content");
        out.push(b'[');
        for (index, block) in self.content.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            crate::json::write_on_one_line(out, block.as_bytes());
        }
        out.push(b']');
        if let Some(structured) = &self.structured {
            result.raw("structuredContent", structured.as_bytes());
        }
        result.optional("isError", self.is_error);
    }

    /// Just `content`, `structuredContent` and `isError`, as the client will get them.
    pub fn payload(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_payload(&mut ObjectWriter::new(&mut out));
        out
    }

    /// The same as [`Self::payload`], for hashing.
    pub fn canonical_payload(&self) -> Option<Canonical<'_>> {
        let blocks: Option<Vec<_>> = self.content.iter().map(|block| Canonical::read(block)).collect();
        let mut members = vec![("content", Canonical::array(blocks?))];
        if let Some(structured) = &self.structured {
            members.push(("structuredContent", Canonical::read(structured)?));
        }
        if let Some(is_error) = self.is_error {
            members.push(("isError", Canonical::read(if is_error { "true" } else { "false" })?));
        }
        Some(Canonical::object(members))
    }

    /// The whole result.
    pub fn encode(&self, meta: &HostMeta) -> Vec<u8> {
        let size: usize = self.content.iter().chain(&self.structured).map(|part| part.len()).sum();
        let mut out = Vec::with_capacity(size + 720);
        let mut result = ObjectWriter::new(&mut out);
        self.write_payload(&mut result);
        self.extras.finish(result, self.revision, None, meta);
        out
    }
}
