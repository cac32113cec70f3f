//! The keys as they are stored.

mod expiry;

use std::collections::HashSet;

pub(crate) use expiry::{expired_keys, remember_expired};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolyard_store::{Document, Store};

use crate::error::Error;
use crate::rate::Rate;
use crate::scope::ToolFilter;
use crate::storage::parse_versioned;

const VERSION: u32 = 1;
pub(crate) const TOKEN_PREFIX: &str = "yard_";

/// A key, as stored. It never holds the token.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Key {
    /// The eight hex digits in its token.
    pub id: String,
    /// What the operator calls it.
    pub name: String,
    /// The whole token's SHA-256, in lower-case hex.
    pub(crate) hash: String,
    /// The user id of its calls.
    pub user: String,
    /// The plugins that it may call.
    pub servers: Vec<String>,
    /// Narrows their tools.
    #[serde(default)]
    pub tools: ToolFilter,
    /// The plugins whose HTTP routes it may use.
    #[serde(default)]
    pub routes: Vec<String>,
    /// Its rate limit.
    pub rate: Option<Rate>,
    /// When it was made.
    pub created: Timestamp,
    /// When it stops working.
    pub expires: Option<Timestamp>,
    /// When it was last used, to within an hour.
    pub last_used: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) was_seen_expired: bool,
}

impl Key {
    /// The key as JSON, without its hash.
    pub fn describe(&self) -> serde_json::Value {
        let mut described = serde_json::json!(self);
        if let Some(members) = described.as_object_mut() {
            members.shift_remove("hash");
        }
        described
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct KeysFile {
    version: u32,
    keys: Vec<Key>,
}

fn parse(text: &str) -> Result<Vec<Key>, serde_json::Error> {
    let KeysFile { keys, .. } = parse_versioned(text, VERSION)?;
    let mut ids = HashSet::new();
    for key in &keys {
        if !ids.insert(&key.id) || key.hash.len() != 64 || hex::decode(&key.hash).is_err() {
            return Err(serde::de::Error::custom(format!(
                "key `{}` repeats an id or has no SHA-256 hash",
                key.name
            )));
        }
    }
    Ok(keys)
}

fn parse_stored(store: &dyn Store, text: Option<&str>) -> Result<Vec<Key>, Error> {
    let Some(text) = text else { return Ok(Vec::new()) };
    parse(text).map_err(|source| Error::DamagedKeys {
        path: store.place_of(Document::Keys),
        source,
    })
}

/// Every key.
pub(crate) async fn read_keys(store: &dyn Store) -> Result<Vec<Key>, Error> {
    let mut keys = parse_stored(store, store.read(Document::Keys).await?.as_deref())?;
    if keys.iter().any(|key| key.expires.is_some()) {
        let expired = expired_keys(store).await?;
        for key in &mut keys {
            key.was_seen_expired = key.expiry_label().is_some_and(|label| expired.contains(&label));
        }
    }
    Ok(keys)
}

/// Changes the keys under their lock. They are saved unless `change` fails.
pub(crate) async fn edit_keys<T>(
    store: &dyn Store,
    change: impl FnOnce(&mut Vec<Key>) -> Result<T, Error>,
) -> Result<T, Error> {
    let edit = store.edit(Document::Keys).await?;
    let mut keys = parse_stored(store, edit.text())?;
    let result = change(&mut keys)?;
    let text = serde_json::to_string_pretty(&KeysFile { version: VERSION, keys }).expect("keys are valid JSON");
    edit.save(text + "\n").await?;
    Ok(result)
}
