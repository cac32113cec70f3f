//! Keeping a call's arguments and result beside the journal, where the operator has asked for that.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;
use serde_json::value::RawValue;
use toolyard_journal::{Recording, Writer};
use toolyard_protocol::json::excerpt;
use toolyard_store::blocking;

use super::Record;
use crate::config::Recorded;
use crate::key_file::TOKEN_PREFIX;
use crate::masker::Masker;
use crate::shorten::Bounds;

/// The most that is kept of one call's arguments, and of its result.
const MAX_BYTES: usize = 64 << 10;
/// What does not fit is shortened by each of these in turn: a string's characters, and a list's or an object's length.
const STEPS: [(usize, usize); 4] = [(MAX_BYTES, usize::MAX), (16_000, 1000), (2000, 100), (200, 20)];
const ERROR_CHARACTERS: usize = 2000;

static KEY_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("{TOKEN_PREFIX}[0-9a-f]{{8}}_[0-9A-Za-z_-]+")).expect("it is a valid pattern")
});

#[derive(Default)]
pub(super) struct Recordings {
    /// What the entry holds of each part.
    pub hashes: IndexMap<&'static str, String>,
    unqueued: Vec<(&'static str, Recording)>,
}

/// JSON text that fits the bound, with no secret and no key's token in it.
fn to_keep(json: &str, secrets: &Masker) -> String {
    let mask = |text: &str| KEY_TOKEN.replace_all(&secrets.mask(text), "***").into_owned();
    let mut text = mask(excerpt(json, MAX_BYTES));
    if let Ok(value) = serde_json::from_str::<&RawValue>(json) {
        for (characters, length) in STEPS {
            let bounds = Bounds {
                characters,
                items: length,
                members: length,
                mask: &mask,
            };
            text = serde_json::to_string(&bounds.value(value)).expect("it is valid JSON");
            if text.len() <= MAX_BYTES {
                return text;
            }
        }
    }
    // A character takes six bytes at most once it is escaped.
    let bounds = Bounds {
        characters: MAX_BYTES / 7,
        ..Bounds::NONE
    };
    serde_json::Value::from(bounds.text(&text)).to_string()
}

impl Record<'_> {
    /// Whether the operator wants this much of the call recorded.
    pub(in crate::call) fn records(&self, what: Recorded) -> bool {
        self.journal.is_some() && self.runtime().is_some_and(|runtime| runtime.plan.terms.record >= what)
    }

    pub(in crate::call) async fn record_arguments(&mut self) {
        self.record_part("arguments", self.arguments).await;
    }

    pub(in crate::call) async fn record_result(&mut self, json: &[u8]) {
        self.record_part("result", &String::from_utf8_lossy(json)).await;
    }

    /// The entry has the error masked and cut, and with the arguments on record there is no need to hide them.
    pub(super) fn record_error(&mut self, message: &str) {
        if self.recordings.is_some() {
            let json = serde_json::Value::from(excerpt(message, ERROR_CHARACTERS)).to_string();
            self.add_recording("error", to_keep(&json, &Masker::default()));
        }
    }

    async fn record_part(&mut self, part: &'static str, json: &str) {
        let secrets = Arc::clone(&self.host.catalog.current().secrets);
        let text = if json.len() <= MAX_BYTES {
            to_keep(json, &secrets)
        } else {
            let json = json.to_owned();
            blocking(move || to_keep(&json, &secrets)).await
        };
        self.add_recording(part, text);
    }

    fn add_recording(&mut self, part: &'static str, text: String) {
        let recording = Recording::new(text);
        let recordings = self.recordings.get_or_insert_default();
        recordings.hashes.insert(part, recording.hash());
        recordings.unqueued.push((part, recording));
    }

    /// Hands over what the next entry will name, and says whether the store is behind.
    pub(super) fn queue_recordings(&mut self, journal: &Writer) -> bool {
        let Some(recordings) = &mut self.recordings else {
            return false;
        };
        let limit = self.host.catalog.current().config.journal.recorded_size();
        let mut is_behind = false;
        for (part, recording) in recordings.unqueued.drain(..) {
            is_behind |= journal.keep(&self.id, self.caller.id(), part, recording, limit);
        }
        is_behind
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    const SECRET: &str = "s3cr/et \"é\" value";

    fn random_value(rng: &mut StdRng, depth: u32) -> Value {
        let length = *[0, 2, 5, 40].choose(rng).unwrap() * usize::from(depth < 3);
        match rng.random_range(0..5) {
            0 => (0..length).map(|_| random_value(rng, depth + 1)).collect(),
            1 => (0..length)
                .map(|index| (format!("{index}{SECRET}"), random_value(rng, depth + 1)))
                .collect(),
            2 => json!(rng.random::<u64>()),
            _ => {
                let longest = if depth < 2 { 70_000 } else { 250 };
                json!("\u{1}".repeat(rng.random_range(0..longest)) + SECRET)
            }
        }
    }

    #[test]
    fn what_is_kept_is_bounded_json_with_no_secret_and_every_argument_of_a_usual_call() {
        let secrets = Masker::new([], vec![SECRET.into()]);
        let mut rng = StdRng::seed_from_u64(23);
        for _ in 0..60 {
            let arguments = json!({ "content": random_value(&mut rng, 0), "path": "/notes/last.md" });
            let kept = to_keep(&arguments.to_string().replace("cr/et", r"\u0063r\/et"), &secrets);
            assert!(
                kept.len() <= MAX_BYTES && !kept.contains("s3"),
                "{}",
                excerpt(&kept, 300)
            );
            let kept: Value = serde_json::from_str(&kept).unwrap();
            assert!(kept["path"] == "/notes/last.md" || arguments["content"].as_str().is_none());
        }
    }
}
