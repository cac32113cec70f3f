//! `[plugins.<name>.config]`.

use fast_glob::glob_match;
use toolyard_sdk::data;

use crate::api::Operation;

#[data]
#[serde(untagged, expecting = "a text or a list of texts")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

#[data]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// In place of every server that the description names.
    pub base_url: Option<String>,
    tags: Option<Texts>,
    paths: Option<Texts>,
    operations: Option<Texts>,
}

/// One of the operator's choices of operations.
pub struct Choice<'a> {
    pub setting: &'static str,
    pub text: &'a str,
}

impl Config {
    /// `None` if the operator has made no choice, and so takes every operation.
    pub fn choices(&self) -> Option<Vec<Choice<'_>>> {
        let settings = [
            ("tags", &self.tags),
            ("paths", &self.paths),
            ("operations", &self.operations),
        ];
        let mut choices: Option<Vec<_>> = None;
        for (setting, texts) in settings {
            let texts = match texts {
                None => continue,
                Some(Texts::One(text)) => std::slice::from_ref(text),
                Some(Texts::Many(texts)) => texts,
            };
            let more = texts.iter().map(|text| Choice {
                setting,
                text: text.trim(),
            });
            choices.get_or_insert_default().extend(more);
        }
        choices
    }
}

impl Choice<'_> {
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
                .any(|name| glob_match(self.text, name)),
        }
    }
}
