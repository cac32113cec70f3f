use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Malformed;
use crate::Revision;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    mime_type: Option<String>,
    uri: Option<String>,
    name: Option<String>,
    resource: Option<Box<Value>>,
}

fn is_string(raw: Option<&RawValue>) -> bool {
    raw.is_some_and(|raw| raw.get().starts_with('"'))
}

pub(crate) fn is_resource_contents(contents: &Value) -> bool {
    contents["uri"].is_string() && (contents["text"].is_string() || contents["blob"].is_string())
}

/// Checks a content block, and gives the text to send in place of one that `revision` lacks.
pub(crate) fn stand_in(raw: &RawValue, revision: Revision) -> Result<Option<String>, Malformed> {
    let block: Block = serde_json::from_str(raw.get())?;
    let is_complete = match &*block.kind {
        "text" => is_string(block.text),
        "image" | "audio" => is_string(block.data) && block.mime_type.is_some(),
        "resource_link" => block.uri.is_some() && block.name.is_some(),
        "resource" => block.resource.as_deref().is_some_and(is_resource_contents),
        _ => false,
    };
    if !is_complete || !raw.get().starts_with('{') {
        return Err(Malformed(format!(
            "has an unknown or incomplete `{}` content block",
            crate::json::excerpt(&block.kind, 32)
        )));
    }
    let text = match &*block.kind {
        "audio" if revision < Revision::V2025_03 => {
            format!(
                "[{} audio, which this client cannot receive]",
                block.mime_type.unwrap_or_default()
            )
        }
        "resource_link" if revision < Revision::V2025_06 => {
            format!("{}: {}", block.name.unwrap_or_default(), block.uri.unwrap_or_default())
        }
        _ => return Ok(None),
    };
    Ok(Some(text))
}

pub(super) fn text_block(text: &str) -> Cow<'static, str> {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "text")]
    struct Text<'a> {
        text: &'a str,
    }
    Cow::Owned(serde_json::to_string(&Text { text }).expect("a string is valid JSON"))
}

/// The text of a text block.
pub(super) fn text_of(block: &str) -> Option<String> {
    let block: Block = serde_json::from_str(block).ok()?;
    serde_json::from_str(block.text.filter(|_| block.kind == "text")?.get()).ok()
}
