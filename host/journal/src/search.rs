//! Finding entries by words, as a person types them.

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use crate::Entry;

const MAX_WORDS: usize = 16;
const MAX_WORD_CHARACTERS: usize = 300;
/// All that an entry is described with, and may not hold itself.
const WORDING: &str = "anonymous change event no name changed nothing had may have taken effect running unknown";

/// Words that must all occur in an entry, in any order and case.
pub(crate) struct Words(Vec<String>);

impl Words {
    pub fn new(text: &str) -> Self {
        let words = text
            .split_whitespace()
            .map(|word| word.trim_matches([':', ',', ';', '"', '\'', '(', ')']))
            .filter(|word| !word.is_empty())
            .take(MAX_WORDS);
        Self(
            words
                .map(|word| toolyard_protocol::json::excerpt(word, MAX_WORD_CHARACTERS).to_lowercase())
                .collect(),
        )
    }

    /// What the line of a matching entry must hold, so that other lines need no parsing.
    pub fn needles(&self) -> impl Iterator<Item = Regex> {
        let stored = self.0.iter().filter(|word| !WORDING.contains(word.as_str()));
        stored.filter_map(|word| {
            let quoted = Value::from(word.as_str()).to_string();
            let pattern = regex::escape(&quoted[1..quoted.len() - 1]);
            RegexBuilder::new(&pattern).case_insensitive(true).build().ok()
        })
    }

    pub fn are_in(&self, entry: &Entry) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let whole: Value = serde_json::from_str(&entry.json).unwrap_or_default();
        let mut text = wording(entry, &whole).join("\n");
        add_values(&whole, &mut text);
        let text = text.to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

fn wording(entry: &Entry, whole: &Value) -> Vec<&'static str> {
    let Some(receipt) = &entry.receipt else {
        let is_a_change = ["_added", "_changed", "_removed"]
            .iter()
            .any(|ending| entry.kind.ends_with(ending));
        return vec![if is_a_change { "change" } else { "event" }];
    };
    let effects = match whole["receipt"]["effects"].as_str() {
        Some("none") => "changed nothing",
        Some("some") => "had taken effect",
        Some(_) => "may have taken effect",
        None => "",
    };
    let caller = if receipt.caller.is_none() { "anonymous" } else { "" };
    let tool = if receipt.tool.is_empty() { "no name" } else { "" };
    vec![effects, caller, tool]
}

/// Members' names are left out, since every call has `error` or `server` among them.
fn add_values(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend(["\n", string]),
        Value::Number(number) => text.extend(["\n", &number.to_string()]),
        Value::Array(items) => {
            for item in items {
                add_values(item, text);
            }
        }
        Value::Object(members) => {
            for member in members.values() {
                add_values(member, text);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
