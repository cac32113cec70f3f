//! Remembering which keys have expired, so that a clock which is set back revives none.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::document::Document;
use crate::{Error, Home, Key};

const VERSION: u32 = 1;
/// How far the clocks of the machines that make and use a key may differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Deserialize, Serialize)]
struct ExpiredKeys {
    version: u32,
    expired: BTreeSet<String>,
}

impl Key {
    /// Whether it has expired, or the clock is too far behind to tell.
    pub fn has_expired(&self) -> bool {
        let is_over = |expires| {
            let now = Timestamp::now();
            expires <= now || now.duration_until(self.created) > CLOCK_SKEW
        };
        self.was_seen_expired || self.expires.is_some_and(is_over)
    }

    /// Names this key with this expiry, so that an operator who extends it gets it back.
    pub(super) fn expiry_label(&self) -> Option<String> {
        self.expires.map(|expires| format!("{} {expires}", self.id))
    }
}

/// All of these block.
impl Home {
    pub(crate) fn expired_keys(&self) -> Result<BTreeSet<String>, Error> {
        self.parse_expired(self.read(Document::ExpiredKeys)?)
    }

    fn parse_expired(&self, text: Option<String>) -> Result<BTreeSet<String>, Error> {
        let Some(text) = text else { return Ok(BTreeSet::new()) };
        let problem = match serde_json::from_str(&text) {
            Ok(ExpiredKeys { version: VERSION, expired }) => return Ok(expired),
            Ok(ExpiredKeys { version, .. }) => format!("it has version {version}, and this release reads {VERSION}"),
            Err(error) => error.to_string(),
        };
        Err(Error::DamagedKeys { path: self.place_of(Document::ExpiredKeys), problem })
    }

    pub(crate) fn remember_expired(&self, mut labels: BTreeSet<String>) -> Result<(), Error> {
        if labels.is_empty() {
            return Ok(());
        }
        self.edit(Document::ExpiredKeys, |text| {
            labels.append(&mut self.parse_expired(text)?);
            let expired =
                self.keys()?.iter().filter_map(Key::expiry_label).filter(|label| labels.contains(label)).collect();
            Ok((Some(format!("{:#}\n", serde_json::json!(ExpiredKeys { version: VERSION, expired }))), ()))
        })
    }
}
