//! Tools as a plugin that calls them is shown them.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::{Value, json};

use crate::catalog::Item;

#[derive(Hash, Serialize)]
struct Summary<'a> {
    name: &'a str,
    plugin: &'a str,
    title: &'a str,
    description: &'a str,
    arguments: Vec<&'a String>,
}

#[derive(Serialize)]
struct Listing<'a> {
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<Summary<'a>>>,
}

fn summarise(item: &Item) -> Summary<'_> {
    let text = |key| item.definition.get(key).and_then(Value::as_str).unwrap_or_default();
    let properties = item.definition["inputSchema"]["properties"].as_object();
    Summary {
        name: &item.name,
        plugin: item.server(),
        title: text("title"),
        description: text("description"),
        arguments: properties
            .into_iter()
            .flat_map(|properties| properties.keys())
            .collect(),
    }
}

pub(super) fn list(tools: &[&Item], known_version: &str) -> String {
    let tools: Vec<Summary> = tools.iter().map(|item| summarise(item)).collect();
    let mut hasher = DefaultHasher::new();
    tools.hash(&mut hasher);
    let version = format!("{:016x}", hasher.finish());
    let tools = Some(tools).filter(|_| version != known_version);
    serde_json::to_string(&Listing { version, tools }).expect("texts can be written as JSON")
}

/// A plugin is told that a tool needs approval, and not of the argument with which only a client can claim it.
pub(super) fn describe(item: &Item) -> String {
    let mut definition = json!(item.definition);
    if item.tool().is_some_and(|tool| tool.needs_approval) {
        definition["_meta"]["toolyard/approval"] = true.into();
        if let Some(properties) = definition["inputSchema"]["properties"].as_object_mut() {
            properties.shift_remove("approved");
        }
    }
    definition.to_string()
}
