//! The headers that repeat parts of a request, from revision 2026-07-28 on.

use std::cell::RefCell;
use std::collections::HashMap;

use base64::prelude::*;
use toolyard_sdk::Value;

/// For each tool, each header's name and the JSON pointer to its argument.
type HeaderParams = HashMap<String, Vec<(String, String)>>;

thread_local!(static HEADER_PARAMS: RefCell<Option<HeaderParams>> = RefCell::default());

/// A header's value, wrapped if it could not travel as it is.
pub fn encode(text: &str) -> String {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text && !text.starts_with("=?base64?");
    if is_plain {
        text.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    }
}

fn find(schema: &Value, pointer: &str, found: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        if let Some(header) = property["x-mcp-header"].as_str() {
            found.push((format!("mcp-param-{header}"), pointer.clone()));
        }
        find(property, &pointer, found);
    }
}

pub fn learn(tools: &[Value]) {
    let params_of = |tool: &Value| {
        let mut found = Vec::new();
        find(&tool["inputSchema"], "", &mut found);
        Some((tool["name"].as_str()?.to_owned(), found)).filter(|(_, found)| !found.is_empty())
    };
    HEADER_PARAMS.set(Some(tools.iter().filter_map(params_of).collect()));
}

pub fn has_learnt() -> bool {
    HEADER_PARAMS.with_borrow(Option::is_some)
}

pub fn headers(tool: &str, arguments: &str) -> Vec<(String, String)> {
    let params = HEADER_PARAMS
        .with_borrow(|params| params.as_ref()?.get(tool).cloned())
        .unwrap_or_default();
    let arguments: Value = params
        .first()
        .and_then(|_| serde_json::from_str(arguments).ok())
        .unwrap_or_default();
    let header = |(name, pointer): (String, String)| match arguments.pointer(&pointer)? {
        Value::Null => None,
        Value::String(text) => Some((name, encode(text))),
        other => Some((name, other.to_string())),
    };
    params
        .into_iter()
        .filter_map(header)
        .chain([("mcp-name".into(), encode(tool))])
        .collect()
}
