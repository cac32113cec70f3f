//! Keeps config values from the admin tools, and secrets from what is recorded. A plugin may print either.

use serde_json::Value;

/// A shorter value, such as `on`, would mask half of every message.
const SHORTEST: usize = 4;
/// A shorter value, such as `user`, is masked only where it is a word by itself.
const SHORTEST_INSIDE_A_WORD: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Masker(Vec<String>);

impl Masker {
    /// Masks every text and number in `private`, and `secrets` too.
    pub fn new<'a>(private: impl IntoIterator<Item = &'a Value>, secrets: Vec<String>) -> Self {
        let mut masker = Self::default();
        for secret in secrets {
            masker.add(&secret.into());
        }
        for value in private {
            masker.add(value);
        }
        masker.0.retain(|value| value.len() >= SHORTEST);
        masker.0.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        masker.0.dedup();
        masker
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.0.extend([text.clone(), text.escape_debug().to_string()]);
                if let Some(password) = url::Url::parse(text).ok().as_ref().and_then(url::Url::password) {
                    self.0.extend([
                        password.into(),
                        percent_encoding::percent_decode_str(password)
                            .decode_utf8_lossy()
                            .into_owned(),
                    ]);
                }
            }
            Value::Number(number) => self.0.push(number.to_string()),
            Value::Array(items) => {
                for item in items {
                    self.add(item);
                }
            }
            Value::Object(members) => {
                for member in members.values() {
                    self.add(member);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn mask(&self, text: &str) -> String {
        let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
        let mut text = text.to_owned();
        for value in &self.0 {
            let is_alone = |start: &usize| {
                !text[..*start].ends_with(is_in_word) && !text[start + value.len()..].starts_with(is_in_word)
            };
            let mut masked = String::new();
            let mut copied = 0;
            for (start, _) in text.match_indices(value) {
                if value.len() >= SHORTEST_INSIDE_A_WORD || is_alone(&start) {
                    masked.extend([&text[copied..start], "***"]);
                    copied = start + value.len();
                }
            }
            if copied > 0 {
                text = masked + &text[copied..];
            }
        }
        text
    }
}
