//! Remembering which keys have expired, so that a clock which is set back revives none.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolyard_store::{Document, Store};

use super::{Key, read_keys};
use crate::error::Error;
use crate::storage::parse_versioned;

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
    pub(crate) fn expiry_label(&self) -> Option<String> {
        self.expires.map(|expires| format!("{} {expires}", self.id))
    }
}

fn parse(store: &dyn Store, text: Option<&str>) -> Result<BTreeSet<String>, Error> {
    let Some(text) = text else { return Ok(BTreeSet::new()) };
    let stored: ExpiredKeys = parse_versioned(text, VERSION).map_err(|source| Error::DamagedKeys {
        path: store.place_of(Document::ExpiredKeys),
        source,
    })?;
    Ok(stored.expired)
}

/// The labels of the keys that some host has seen expire.
pub(crate) async fn expired_keys(store: &dyn Store) -> Result<BTreeSet<String>, Error> {
    parse(store, store.read(Document::ExpiredKeys).await?.as_deref())
}

/// Adds to those labels, and forgets the ones whose keys are gone.
pub(crate) async fn remember_expired(store: &dyn Store, mut labels: BTreeSet<String>) -> Result<(), Error> {
    if labels.is_empty() {
        return Ok(());
    }
    let edit = store.edit(Document::ExpiredKeys).await?;
    labels.append(&mut parse(store, edit.text())?);
    let keys = read_keys(store).await?;
    let expired = keys
        .iter()
        .filter_map(Key::expiry_label)
        .filter(|label| labels.contains(label))
        .collect();
    Ok(edit
        .save(format!(
            "{:#}\n",
            json!(ExpiredKeys {
                version: VERSION,
                expired
            })
        ))
        .await?)
}
