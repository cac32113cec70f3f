//! `keys.json`.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::document::Document;
use crate::name::is_plain_name;
use crate::{Error, Home, Rate, Scope, ToolFilter};

const VERSION: u32 = 1;
pub(super) const TOKEN_PREFIX: &str = "yard_";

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
    pub(super) was_seen_expired: bool,
}

impl Key {
    /// The key as JSON, without its hash.
    pub fn describe(&self) -> serde_json::Value {
        let mut described = serde_json::json!(self);
        described.as_object_mut().map(|members| members.shift_remove("hash"));
        described
    }
}

/// What a new key may do.
#[derive(Clone, Debug)]
pub struct NewKey {
    /// What the operator calls it.
    pub name: String,
    /// The user id of its calls; by default, its name.
    pub user: Option<String>,
    /// What it may call.
    pub scope: Scope,
    /// The plugins whose HTTP routes it may use.
    pub routes: Vec<String>,
    /// How long it lasts.
    pub lifetime: Option<Duration>,
    /// Its rate limit.
    pub rate: Option<Rate>,
}

impl NewKey {
    /// A key for every plugin, with no routes, expiry or rate limit.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), user: None, scope: Scope::all(), routes: Vec::new(), lifetime: None, rate: None }
    }

    fn check(&self) -> Result<(), String> {
        let is_label = |text: &str| {
            (1..=128).contains(&text.chars().count()) && text.trim() == text && !text.contains(char::is_control)
        };
        let is_special = self.name.eq_ignore_ascii_case("local") || self.name.to_lowercase().starts_with("oauth:");
        if !is_label(&self.name) || !self.user.as_deref().is_none_or(is_label) {
            Err("a key's name and user are 1 to 128 characters, with no control characters or outer spaces".into())
        } else if self.lifetime.is_some_and(|lifetime| lifetime.is_zero()) {
            Err("that key would expire at once; leave out `--expires` for one that never does".into())
        } else if is_special && self.user.is_none() {
            Err(format!(
                "a key named `{0}` would act as that user; pass `--user {0}` if you mean that, or choose another name",
                self.name
            ))
        } else if let Some(odd) =
            self.scope.servers.iter().chain(&self.routes).find(|server| *server != "*" && !is_plain_name(server))
        {
            Err(format!("`{odd}` is neither a plugin's name nor `*`; globs on tools go in --allow"))
        } else {
            Ok(())
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct KeysFile {
    version: u32,
    keys: Vec<Key>,
}

fn parse(text: &str) -> Result<Vec<Key>, String> {
    let KeysFile { version, keys } =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    let mut ids = HashSet::new();
    match keys.iter().find(|key| !ids.insert(&key.id) || key.hash.len() != 64 || hex::decode(&key.hash).is_err()) {
        _ if version != VERSION => Err(format!("it has version {version}, and this release reads {VERSION}")),
        Some(key) => Err(format!("key `{}` repeats an id or has no SHA-256 hash", key.name)),
        None => Ok(keys),
    }
}

impl Home {
    /// Every key.
    pub fn keys(&self) -> Result<Vec<Key>, Error> {
        let mut keys = self.parse_keys(self.read(Document::Keys)?)?;
        if keys.iter().any(|key| key.expires.is_some()) {
            let expired = self.expired_keys()?;
            for key in &mut keys {
                key.was_seen_expired = key.expiry_label().is_some_and(|label| expired.contains(&label));
            }
        }
        Ok(keys)
    }

    fn parse_keys(&self, text: Option<String>) -> Result<Vec<Key>, Error> {
        text.map_or(Ok(Vec::new()), |text| parse(&text))
            .map_err(|problem| Error::DamagedKeys { path: self.place_of(Document::Keys), problem })
    }

    /// Makes a key and returns its token, which cannot be had again.
    pub fn create_key(&self, new: NewKey) -> Result<String, Error> {
        new.check().map_err(Error::Invalid)?;
        let created = Timestamp::now().round(jiff::Unit::Millisecond).unwrap_or_default();
        let expires = new
            .lifetime
            .map(|lifetime| created.checked_add(lifetime))
            .transpose()
            .map_err(|_| Error::Invalid("that expiry is too far away".into()))?;
        let token = self.edit_keys(|keys| {
            if keys.iter().any(|key| key.name == new.name) {
                return Err(Error::Invalid(format!(
                    "there is already a key named `{0}`; choose another name, or run `toolyard key revoke {0}`",
                    new.name
                )));
            }
            let id = std::iter::repeat_with(|| hex::encode(rand::random::<[u8; 4]>()))
                .find(|id| keys.iter().all(|key| key.id != *id))
                .unwrap_or_default();
            let token = format!("{TOKEN_PREFIX}{id}_{}", super::random_text());
            let NewKey { name, user, scope: Scope { servers, tools }, routes, rate, .. } = new;
            let (user, hash) = (user.unwrap_or_else(|| name.clone()), hex::encode(Sha256::digest(&token)));
            keys.push(Key {
                id,
                name,
                hash,
                user,
                servers,
                tools,
                routes,
                rate,
                created,
                expires,
                last_used: None,
                was_seen_expired: false,
            });
            Ok(token)
        })?;
        self.record_changes().map(|()| token)
    }

    /// Deletes the key with this name.
    pub fn revoke_key(&self, name: &str) -> Result<(), Error> {
        self.edit_keys(|keys| match keys.extract_if(.., |key| key.name == name).count() {
            0 => Err(Error::Invalid(format!(
                "there is no key named `{name}`{}",
                crate::name::suggestion(name, keys.iter().map(|key| &*key.name))
            ))),
            _ => Ok(()),
        })?;
        self.record_changes()
    }

    pub(crate) fn edit_keys<T>(&self, edit: impl FnOnce(&mut Vec<Key>) -> Result<T, Error>) -> Result<T, Error> {
        self.edit(Document::Keys, |text| {
            let mut keys = self.parse_keys(text)?;
            let result = edit(&mut keys)?;
            let text = serde_json::to_string_pretty(&KeysFile { version: VERSION, keys }).expect("keys are valid JSON");
            Ok((Some(text + "\n"), result))
        })
    }
}
