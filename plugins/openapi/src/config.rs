//! `[plugins.<name>.config]`.

use fast_glob::glob_match;
use toolyard_sdk::{Value, data};

use crate::api::Operation;
use crate::style::scalar;

#[data]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// In place of every server that the description names.
    pub base_url: Option<String>,
    tags: Option<Value>,
    paths: Option<Value>,
    operations: Option<Value>,
}

/// One of the operator's choices of operations.
pub struct Choice {
    pub setting: &'static str,
    pub text: String,
}

impl Config {
    /// `None` if the operator has made no choice, and so takes every operation.
    pub fn choices(&self) -> Option<Vec<Choice>> {
        let settings = [
            ("tags", &self.tags),
            ("paths", &self.paths),
            ("operations", &self.operations),
        ];
        let mut choices: Option<Vec<_>> = None;
        for (setting, texts) in settings {
            let texts = match texts {
                None => continue,
                Some(Value::Array(texts)) => &texts[..],
                Some(text) => std::slice::from_ref(text),
            };
            let more = texts.iter().filter_map(scalar).map(|text| Choice {
                setting,
                text: text.trim().into(),
            });
            choices.get_or_insert_default().extend(more);
        }
        choices
    }
}

impl Choice {
    pub fn takes(&self, name: &str, operation: &Operation) -> bool {
        match self.setting {
            "tags" => operation
                .tags()
                .iter()
                .any(|tag| tag.to_lowercase() == self.text.to_lowercase()),
            // Braces mark a parameter here, and are no choice between words.
            "paths" => glob_match(self.text.replace('{', r"\{").replace('}', r"\}"), &operation.path),
            _ => [name, &operation.full_name, &operation.id]
                .iter()
                .any(|name| glob_match(&self.text, name)),
        }
    }
}
