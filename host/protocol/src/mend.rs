//! Saving what is sound in a server's result, when some part of it would make a client reject it whole.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::Revision;
use crate::json::{Members, Outline, check_bounds};
use crate::listing::Kind;
use crate::result::content::{is_resource_contents, stand_in};

const LEFT_OUT: &str = "[The server sent a block here that is not valid MCP, and it was left out.]";

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Whether a member that a client checks has the right shape. Many servers write null for what they leave out.
fn is_well_formed(key: &str, value: &Value) -> bool {
    let is_a_role = |role: &Value| role == "user" || role == "assistant";
    let is_a_list_of = |test: &dyn Fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(test));
    match key {
        "title" | "description" | "mimeType" | "lastModified" => value.is_string(),
        "_meta" | "annotations" => value.is_object(),
        "size" => value.is_u64(),
        "icons" => is_a_list_of(&|icon| icon["src"].is_string() && !has_a_null(icon)),
        "audience" => is_a_list_of(&is_a_role),
        "priority" => value.as_f64().is_some_and(|priority| (0.0..=1.0).contains(&priority)),
        _ => !value.is_null(),
    }
}

fn has_a_null(object: &Value) -> bool {
    object
        .as_object()
        .is_some_and(|members| members.values().any(Value::is_null))
}

/// The base64 in a text, which may be a whole `data:` URL, or broken into lines.
fn base64_in(text: &str) -> Option<String> {
    let after_prefix = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let mut digits = after_prefix
        .map_or(text, |(_, digits)| digits)
        .trim_end()
        .trim_end_matches('=')
        .to_owned();
    if !digits.bytes().all(is_a_base64_digit) {
        digits.retain(|character| !character.is_ascii_whitespace());
        digits = digits.replace('-', "+").replace('_', "/");
        if !digits.bytes().all(is_a_base64_digit) {
            return None;
        }
    }
    let padding = ["", "?", "==", "="][digits.len() % 4];
    Some(digits + padding).filter(|_| padding != "?")
}

fn is_a_base64_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

/// Drops the optional members that are not well formed, and also those that should hold bytes and do not.
fn tidy(object: &mut Value) {
    let holds_bytes = object["type"] == "image" || object["type"] == "audio";
    let Some(members) = object.as_object_mut() else { return };
    members.retain(|key, value| is_well_formed(key, value));
    let key = if holds_bytes { "data" } else { "blob" };
    if let Some(bytes) = members.get_mut(key) {
        match bytes.as_str().and_then(base64_in) {
            Some(digits) => *bytes = digits.into(),
            None => _ = members.shift_remove(key),
        }
    }
    for key in ["annotations", "resource"] {
        if let Some(inner) = members.get_mut(key) {
            tidy(inner);
        }
    }
}

/// A content block that every client takes.
fn mend_block(mut block: Value) -> Value {
    if let Value::String(text) = &block {
        return text_block(text);
    }
    tidy(&mut block);
    let is_sound = to_raw_value(&block).is_ok_and(|block| stand_in(&block, Revision::NEWEST).is_ok());
    if is_sound { block } else { text_block(LEFT_OUT) }
}

/// The item, or what takes its place if it is not valid.
fn mend_item(kind: Kind, sent: &RawValue) -> Option<Box<RawValue>> {
    let before: Value = serde_json::from_str(sent.get()).unwrap_or_default();
    let mut item = before.clone();
    match kind {
        Kind::Tool => item = mend_block(item),
        Kind::Prompt if item["role"] == "user" || item["role"] == "assistant" => {
            item["content"] = mend_block(item["content"].take());
        }
        Kind::Prompt => item = json!({ "role": "user", "content": text_block(LEFT_OUT) }),
        Kind::Resource | Kind::Template => {
            tidy(&mut item);
            if !is_resource_contents(&item) {
                return None;
            }
        }
    }
    // What is sound goes on digit for digit.
    if item == before {
        Some(sent.to_owned())
    } else {
        to_raw_value(&item).ok()
    }
}

/// Whether a tool's result is only text and structured content, as most are. This does not read its long strings.
fn is_plain(result: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Plain<'a> {
        #[serde(borrow)]
        content: Vec<HashMap<&'a str, &'a RawValue>>,
        #[serde(rename = "isError")]
        _is_error: Option<bool>,
        #[serde(rename = "_meta")]
        _meta: Option<Map<String, Value>>,
    }
    let is_text = |block: &HashMap<&str, &RawValue>| {
        let member = |key| block.get(key).map_or("", |value| value.get());
        block.len() == 2 && member("type") == r#""text""# && member("text").starts_with('"')
    };
    let outline = Outline::new(result);
    serde_json::from_str::<Plain>(outline.hollow()).is_ok_and(|plain| plain.content.iter().all(is_text))
}

/// The result of using an item of this kind, with a note in the place of each block that is not valid.
///
/// It gives `None` for a result that is plainly sound, and for one that is not even an object.
pub fn mend(kind: Kind, result: &str) -> Option<String> {
    if kind == Kind::Tool && is_plain(result) {
        return None;
    }
    check_bounds(result).ok()?;
    let main = match kind {
        Kind::Tool => "content",
        Kind::Prompt => "messages",
        Kind::Resource | Kind::Template => "contents",
    };
    let mut members: Members = serde_json::from_str(result).ok()?;
    let items: Vec<&RawValue> = match members.get(main).filter(|items| items.get() != "null") {
        Some(items) => serde_json::from_str(items.get()).unwrap_or_else(|_| vec![*items]),
        None => Vec::new(),
    };
    let items: Vec<_> = items.into_iter().filter_map(|item| mend_item(kind, item)).collect();
    let mended = to_raw_value(&items).ok()?;
    members.insert(main.into(), &mended);
    members.retain(|key, value| key != "_meta" || value.get().starts_with('{'));
    // A flag that is neither true nor false must not turn a failure into a success.
    if let Some(flag) = members.get_mut("isError")
        && !["false", "null"].contains(&flag.get())
    {
        *flag = RawValue::TRUE;
    }
    serde_json::to_string(&members).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bad_block_is_lost() {
        let good = json!({ "type": "text", "text": "kept", "extra": 1 });
        let note = json!({ "type": "text", "text": LEFT_OUT });
        for (sent, expected) in [
            (
                json!({ "content": [{ "type": "video" }, good, 5], "_meta": 3 }),
                json!({ "content": [note, good, note] }),
            ),
            (json!({ "isError": "yes" }), json!({ "isError": true, "content": [] })),
            (json!({ "content": good }), json!({ "content": [good] })),
        ] {
            let mended = mend(Kind::Tool, &sent.to_string()).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&mended).unwrap(), expected);
        }
        assert_eq!(mend(Kind::Tool, "[]"), None);
    }

    #[test]
    fn bytes_are_taken_however_they_were_spelled() {
        use base64::prelude::*;
        use rand::prelude::*;
        let mut rng = StdRng::seed_from_u64(21);
        for length in 0..200 {
            let bytes: Vec<u8> = (0..length).map(|_| rng.random()).collect();
            let clean = BASE64_STANDARD.encode(&bytes);
            let (first, second) = clean.split_at(clean.len() / 2);
            for spelling in [
                format!("data:image/png;base64,{clean}"),
                format!("{first}\r\n{second}\n"),
                BASE64_URL_SAFE_NO_PAD.encode(&bytes),
            ] {
                assert_eq!(base64_in(&spelling).as_ref(), Some(&clean), "{spelling}");
            }
        }
        assert_eq!([base64_in("not base64!"), base64_in("AAAAA")], [None, None]);
    }
}
