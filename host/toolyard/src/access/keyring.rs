//! The keys of a running host.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::{Mutex, Notify};
use toolyard_disk::Stamp;
use toolyard_store::{Document, Store};

use crate::caller::Caller;
use crate::error::Error;
use crate::key_file::{Key, TOKEN_PREFIX, edit_keys, read_keys, remember_expired};
use crate::rate::Limiter;
use crate::scope::Scope;
use crate::storage::Storage;

const LAST_USED_SECONDS: i64 = 3600;

pub(crate) struct Keyring {
    /// In a cluster: how long the keys count as current after word from the database, and when that runs out.
    trust: Option<(Duration, ArcSwap<Instant>)>,
    /// Whether the keys' file has changed and could not be read.
    is_unread: AtomicBool,
    /// Why the keys are unread or damaged.
    pub problem: ArcSwapOption<String>,
    /// The stamp of the file as it was last read. The lock is held while reloading, so that an older reading never
    /// replaces a newer one.
    reloading: Mutex<Option<Stamp>>,
    by_id: ArcSwap<HashMap<String, Arc<Entry>>>,
    /// Signals that some key's last use should be saved.
    pub used: Notify,
    /// Signals that some key has been found expired.
    pub expired: Notify,
}

struct Entry {
    /// The key without its `last_used`, so that a key whose terms are unchanged keeps its streams and its rate.
    key: Key,
    hash: Vec<u8>,
    caller: Arc<Caller>,
    used_at: AtomicI64,
    saved_at: AtomicI64,
    /// The key's expiry by the monotonic clock, which nobody can set back.
    deadline: Option<Instant>,
    /// Once true, this stays true whatever the clock does.
    is_expired: AtomicBool,
}

impl Entry {
    fn new(key: Key) -> Result<Self, Error> {
        let scope = Scope {
            servers: key.servers.clone(),
            tools: key.tools.clone(),
        };
        let caller = Caller {
            routes: key.routes.clone(),
            label: Some(("key", key.name.clone())),
            limiter: key.rate.map(Limiter::for_key).transpose()?.map(Arc::new),
            expires: key.expires,
            ..Caller::new(Some(&key.user), format!("key:{}:{}", key.id, key.user), vec![scope])
        };
        Ok(Self {
            hash: hex::decode(&key.hash).unwrap_or_default(),
            caller: Arc::new(caller),
            used_at: 0.into(),
            saved_at: 0.into(),
            deadline: key.expires.and_then(|expires| {
                Instant::now().checked_add(Timestamp::now().duration_until(expires).try_into().unwrap_or_default())
            }),
            is_expired: key.was_seen_expired.into(),
            key,
        })
    }

    fn has_reached_its_expiry(&self) -> bool {
        if self.caller.has_expired() || self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.is_expired.store(true, Relaxed);
        }
        self.is_expired.load(Relaxed)
    }

    fn unsaved_use(&self) -> Option<Timestamp> {
        let used_at = self.used_at.load(Relaxed);
        Timestamp::from_second(used_at)
            .ok()
            .filter(|_| used_at > self.saved_at.load(Relaxed))
    }

    /// Names the key. The name depends on the hash, so that a new key never inherits the sign-ins of an old one with
    /// the same id.
    fn reference(&self) -> String {
        format!("{}.{}", self.key.id, hex::encode(&Sha256::digest(&self.hash)[..8]))
    }
}

fn id_of(token: &str) -> Option<&str> {
    token.strip_prefix(TOKEN_PREFIX)?.get(..8)
}

impl Keyring {
    pub fn new(trust_period: Option<Duration>) -> Self {
        Self {
            trust: trust_period.map(|period| (period, ArcSwap::from_pointee(Instant::now()))),
            is_unread: false.into(),
            problem: ArcSwapOption::empty(),
            reloading: Mutex::default(),
            by_id: ArcSwap::default(),
            used: Notify::new(),
            expired: Notify::new(),
        }
    }

    pub fn is_trusted(&self) -> bool {
        !self.is_unread.load(Relaxed)
            && self
                .trust
                .as_ref()
                .is_none_or(|(_, until)| Instant::now() < **until.load())
    }

    /// Says that the keys were current at this moment.
    pub fn confirm(&self, as_of: Instant) {
        if let Some((period, until)) = &self.trust {
            until.store(Arc::new(as_of + *period));
        }
    }

    /// Ends the streams of every key, if some may have been revoked without this host hearing of it.
    pub fn end_if_doubted(&self) {
        let Ok(_reloading) = self.reloading.try_lock() else {
            return;
        };
        if self.is_trusted() {
            return;
        }
        for entry in self.by_id.load().values() {
            entry.caller.revoked.cancel();
        }
    }

    fn report(&self, error: Option<&Error>) {
        let problem = error.map(|error| Arc::new(error.to_string()));
        let before = self.problem.swap(problem.clone());
        if before == problem {
            return;
        }
        match error {
            Some(error) if error.is_io_failure() => {
                tracing::error!("no key works until the keys can be read, and this host keeps trying: {error}")
            }
            Some(error) => tracing::error!("{error}"),
            None => tracing::info!("the keys can be read again"),
        }
    }

    /// Reads the keys again. A damaged file admits nobody. After an error, it is worth trying again.
    pub async fn reload(&self, storage: &Storage) -> Result<(), Error> {
        let mut last_read = self.reloading.lock().await;
        let asked = Instant::now();
        let stamp = Stamp::of(&storage.home.document(Document::Keys));
        let keys = match read_keys(&*storage.store).await {
            Err(error @ Error::Cluster(_)) => return Err(error),
            Err(error) if error.is_io_failure() => {
                // A file that has not changed holds the keys that we have.
                if stamp != *last_read {
                    self.is_unread.store(true, Relaxed);
                    self.report(Some(&error));
                }
                return Err(error);
            }
            keys => {
                self.report(keys.as_ref().err());
                keys.unwrap_or_default()
            }
        };
        *last_read = stamp;
        self.replace(keys);
        self.is_unread.store(false, Relaxed);
        self.confirm(asked);
        Ok(())
    }

    /// Swaps the keys, and ends the calls of each one that has gone or changed.
    fn replace(&self, keys: Vec<Key>) {
        let old = self.by_id.load_full();
        let mut new = HashMap::with_capacity(keys.len());
        for mut key in keys {
            let saved = key.last_used.take().map_or(0, Timestamp::as_second);
            let entry = match old.get(&key.id) {
                Some(entry) if entry.key == key && !entry.caller.revoked.is_cancelled() => entry.clone(),
                _ => match Entry::new(key) {
                    Ok(entry) => Arc::new(entry),
                    Err(error) => {
                        tracing::error!("a key that has a rate admits nobody: {error}");
                        continue;
                    }
                },
            };
            entry.saved_at.store(saved, Relaxed);
            entry.used_at.fetch_max(saved, Relaxed);
            new.insert(entry.key.id.clone(), entry);
        }
        let new = Arc::new(new);
        self.by_id.store(new.clone());
        for (id, entry) in old.iter() {
            if !new.get(id).is_some_and(|kept| Arc::ptr_eq(kept, entry)) {
                entry.caller.revoked.cancel();
            }
        }
    }

    pub fn holds_id_of(&self, token: &str) -> bool {
        id_of(token).is_some_and(|id| self.by_id.load().contains_key(id))
    }

    pub fn authenticate(&self, token: &str) -> Option<Arc<Caller>> {
        let keys = self.by_id.load();
        let entry = keys.get(id_of(token)?)?;
        let is_genuine = bool::from(Sha256::digest(token).as_slice().ct_eq(&entry.hash));
        if is_genuine { self.admit(entry) } else { None }
    }

    /// A name for this token's key that is no credential itself, and the key's caller.
    pub fn reference(&self, token: &str) -> Option<(String, Arc<Caller>)> {
        let caller = self.authenticate(token)?;
        Some((self.by_id.load().get(id_of(token)?)?.reference(), caller))
    }

    pub fn by_reference(&self, reference: &str) -> Option<Arc<Caller>> {
        let (id, _) = reference.split_once('.')?;
        let keys = self.by_id.load();
        let entry = keys.get(id).filter(|entry| entry.reference() == reference)?;
        self.admit(entry)
    }

    fn admit(&self, entry: &Entry) -> Option<Arc<Caller>> {
        if entry.key.expires.is_some() && entry.has_reached_its_expiry() {
            if !entry.key.was_seen_expired {
                self.expired.notify_one();
            }
            return None;
        }
        if entry.key.has_expired() || !self.is_trusted() {
            return None;
        }
        let now = Timestamp::now().as_second();
        if now - entry.used_at.load(Relaxed) >= LAST_USED_SECONDS {
            entry.used_at.store(now, Relaxed);
            self.used.notify_one();
        }
        Some(entry.caller.clone())
    }

    /// How long it is until the next key expires, or zero if one has and that is not stored yet.
    pub fn time_to_next_expiry(&self) -> Option<Duration> {
        let entries = self.by_id.load();
        let deadlines = entries
            .values()
            .filter(|entry| !entry.key.was_seen_expired)
            .filter_map(|entry| entry.deadline);
        deadlines
            .min()
            .map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Stores which keys have newly expired, and says whether any had.
    pub async fn save_expired(&self, store: &dyn Store) -> Result<bool, Error> {
        let labels: BTreeSet<String> = {
            let entries = self.by_id.load();
            let expired = entries
                .values()
                .filter(|entry| !entry.key.was_seen_expired && entry.has_reached_its_expiry());
            expired.filter_map(|entry| entry.key.expiry_label()).collect()
        };
        let has_any = !labels.is_empty();
        remember_expired(store, labels).await?;
        Ok(has_any)
    }

    /// Stores each key's last use, where the store has an older one.
    pub async fn save_last_used(&self, store: &dyn Store) {
        let entries = self.by_id.load_full();
        if entries.values().all(|entry| entry.unsaved_use().is_none()) {
            return;
        }
        let note_uses = |keys: &mut Vec<Key>| {
            for key in keys {
                key.last_used = key
                    .last_used
                    .max(entries.get(&key.id).and_then(|entry| entry.unsaved_use()));
            }
            Ok(())
        };
        if let Err(error) = edit_keys(store, note_uses).await {
            tracing::warn!("the keys' last use could not be saved: {error}");
        }
    }
}

#[cfg(test)]
mod tests;
