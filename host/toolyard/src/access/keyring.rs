//! The keys of a running host.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Notify;

use super::keys::TOKEN_PREFIX;
use super::rate::Limiter;
use crate::{Caller, Error, Home, Key, Scope};

const LAST_USED_SECONDS: i64 = 3600;

pub(crate) struct Keyring {
    /// In a cluster, until when the keys count as current.
    trusted_until: Option<ArcSwap<Instant>>,
    /// Held while reloading, so that an older reading never replaces a newer.
    reloading: Mutex<()>,
    by_id: ArcSwap<HashMap<String, Arc<Entry>>>,
    /// Signals that some key's last use should be saved.
    pub used: Notify,
}

struct Entry {
    /// Without `last_used`, so that a key whose terms are unchanged keeps its streams and its rate.
    key: Key,
    hash: Vec<u8>,
    caller: Arc<Caller>,
    used_at: AtomicI64,
    saved_at: AtomicI64,
}

impl Entry {
    fn new(key: Key) -> Self {
        let scope = Scope { servers: key.servers.clone(), tools: key.tools.clone() };
        let caller = Caller {
            routes: key.routes.clone(),
            label: Some(("key", key.name.clone())),
            limiter: key.rate.map(|rate| Arc::new(Limiter::new(rate, false))),
            expires: key.expires,
            ..Caller::new(Some(&key.user), format!("key:{}:{}", key.id, key.user), vec![scope])
        };
        Self {
            hash: hex::decode(&key.hash).unwrap_or_default(),
            caller: Arc::new(caller),
            used_at: 0.into(),
            saved_at: 0.into(),
            key,
        }
    }

    /// With part of the hash, so that a new key never inherits what an old one with its id was given.
    fn reference(&self) -> String {
        format!("{}.{}", self.key.id, hex::encode(&Sha256::digest(&self.hash)[..8]))
    }
}

fn id_of(token: &str) -> Option<&str> {
    token.strip_prefix(TOKEN_PREFIX)?.get(..8)
}

impl Keyring {
    pub fn new(is_always_trusted: bool) -> Self {
        let trusted_until = (!is_always_trusted).then(|| ArcSwap::from_pointee(Instant::now()));
        Self { trusted_until, reloading: Mutex::default(), by_id: ArcSwap::default(), used: Notify::new() }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted_until.as_ref().is_none_or(|until| Instant::now() < **until.load())
    }

    pub fn trust_until(&self, until: Instant) {
        self.trusted_until.iter().for_each(|trusted_until| trusted_until.store(until.into()));
    }

    /// Ends the streams of every key, if some may have been revoked without this host hearing of it.
    pub fn end_if_doubted(&self) {
        if let Some(_reloading) = self.reloading.try_lock().filter(|_| !self.is_trusted()) {
            for entry in self.by_id.load().values() {
                entry.caller.revoked.cancel();
            }
        }
    }

    /// Reads the keys again. Damaged ones admit nobody. This blocks.
    pub fn reload(&self, home: &Home) -> Result<(), Error> {
        let (_reloading, asked) = (self.reloading.lock(), Instant::now());
        let keys = match home.keys() {
            Err(error @ Error::Cluster(_)) => return Err(error),
            keys => keys.inspect_err(|error| tracing::error!("{error}")).unwrap_or_default(),
        };
        let old = self.by_id.load_full();
        let mut new = HashMap::with_capacity(keys.len());
        for mut key in keys {
            let saved = key.last_used.take().map_or(0, Timestamp::as_second);
            let entry = old
                .get(&key.id)
                .filter(|entry| entry.key == key && !entry.caller.revoked.is_cancelled())
                .cloned()
                .unwrap_or_else(|| Arc::new(Entry::new(key)));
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
        home.cluster()?.iter().for_each(|cluster| self.trust_until(asked + cluster.trust_keys));
        Ok(())
    }

    pub fn holds_id_of(&self, token: &str) -> bool {
        id_of(token).is_some_and(|id| self.by_id.load().contains_key(id))
    }

    pub fn authenticate(&self, token: &str) -> Option<Arc<Caller>> {
        let keys = self.by_id.load();
        let entry = keys.get(id_of(token)?)?;
        bool::from(Sha256::digest(token).as_slice().ct_eq(&entry.hash)).then(|| self.admit(entry))?
    }

    /// A name for this token's key that is no credential itself, and the key's caller.
    pub fn reference(&self, token: &str) -> Option<(String, Arc<Caller>)> {
        let caller = self.authenticate(token)?;
        Some((self.by_id.load().get(id_of(token)?)?.reference(), caller))
    }

    pub fn by_reference(&self, reference: &str) -> Option<Arc<Caller>> {
        self.admit(self.by_id.load().get(reference.split_once('.')?.0).filter(|entry| entry.reference() == reference)?)
    }

    fn admit(&self, entry: &Entry) -> Option<Arc<Caller>> {
        if entry.caller.has_expired() || !self.is_trusted() {
            return None;
        }
        let now = Timestamp::now().as_second();
        if now - entry.used_at.load(Relaxed) >= LAST_USED_SECONDS {
            entry.used_at.store(now, Relaxed);
            self.used.notify_one();
        }
        Some(entry.caller.clone())
    }

    /// Writes the uses that the file lacks. This blocks.
    pub fn save_last_used(&self, home: &Home) {
        let entries = self.by_id.load();
        let unsaved =
            |entry: &Arc<Entry>| Some(entry.used_at.load(Relaxed)).filter(|used| *used > entry.saved_at.load(Relaxed));
        if !entries.values().any(|entry| unsaved(entry).is_some()) {
            return;
        }
        let saved = home.edit_keys(|keys| {
            for key in keys {
                key.last_used = key
                    .last_used
                    .max(entries.get(&key.id).and_then(unsaved).and_then(|used| Timestamp::from_second(used).ok()));
            }
            Ok(())
        });
        if let Err(error) = saved {
            tracing::warn!("the keys' last use could not be saved: {error}");
        }
    }
}
