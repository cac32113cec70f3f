//! Saving what is sound in a server's result, when some part of it would make a client reject it whole.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::Revision;
use crate::json::{Members, check_bounds};
use crate::listing::Kind;
use crate::result::content::{is_resource_contents, stand_in};

const LEFT_OUT: &str = "[The server sent a block here that is not valid MCP, and it was left out.]";

fn is_a_block(block: &RawValue) -> bool {
    stand_in(block, Revision::NEWEST).is_ok()
}

/// The item, or what takes its place if it is not valid.
fn mend_item(kind: Kind, item: &RawValue) -> Option<Box<RawValue>> {
    let note = json!({ "type": "text", "text": LEFT_OUT });
    let members: Members = serde_json::from_str(item.get()).unwrap_or_default();
    let (is_sound, stand_in) = match kind {
        Kind::Tool => (is_a_block(item), Some(note)),
        Kind::Prompt => {
            let has_role = members
                .get("role")
                .is_some_and(|role| [r#""user""#, r#""assistant""#].contains(&role.get()));
            let has_block = members.get("content").is_some_and(|block| is_a_block(block));
            (has_role && has_block, Some(json!({ "role": "user", "content": note })))
        }
        Kind::Resource | Kind::Template => {
            let contents = serde_json::from_str::<Value>(item.get());
            (contents.is_ok_and(|contents| is_resource_contents(&contents)), None)
        }
    };
    if is_sound {
        return Some(item.to_owned());
    }
    to_raw_value(&stand_in?).ok()
}

/// The result of using an item of this kind, with a note in the place of each block that is not valid.
///
/// It gives `None` for what is not even an object.
pub fn mend(kind: Kind, result: &str) -> Option<String> {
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
}
