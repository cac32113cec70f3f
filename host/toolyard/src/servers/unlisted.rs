//! A server's resources and prompts beyond the lists that everyone is shown.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;
use toolyard_protocol::listing::Kind;

use super::survey::OTHER_LIST_TIMEOUT;
use super::{Party, Proxy};
use crate::caller::Caller;

const MAX_LINKS: usize = 8192;

/// The URIs that a server has lately pointed clients to, by their hashes. Each is kept alone, and with its caller.
#[derive(Default)]
pub(super) struct Links {
    hasher: RandomState,
    hashes: Mutex<IndexSet<u64>>,
}

impl Links {
    fn hash(&self, uri: &str, caller: Option<&Caller>) -> u64 {
        self.hasher.hash_one((uri, caller.map(|caller| &caller.identity)))
    }

    fn note(&self, uri: &str, caller: &Caller) {
        let mut hashes = self.hashes.lock();
        if hashes.len() >= MAX_LINKS {
            hashes.drain(..MAX_LINKS / 2);
        }
        hashes.extend([self.hash(uri, None), self.hash(uri, Some(caller))]);
    }

    /// Notes the links in a tool's result.
    pub fn note_those_in(&self, result: &str, caller: &Caller) {
        #[derive(Deserialize)]
        struct Linking {
            content: Vec<Block>,
        }
        #[derive(Deserialize)]
        struct Block {
            uri: Option<String>,
        }
        if memchr::memmem::find(result.as_bytes(), br#""resource_link""#).is_some()
            && let Ok(Linking { content }) = serde_json::from_str(result)
        {
            for uri in content.iter().filter_map(|block| block.uri.as_ref()) {
                self.note(uri, caller);
            }
        }
    }
}

impl Proxy {
    /// Whether it has lately pointed this caller, or with `None` any caller, to this URI.
    pub fn has_linked(&self, uri: &str, caller: Option<&Caller>) -> bool {
        self.links.hashes.lock().contains(&self.links.hash(uri, caller))
    }

    /// What it lists in this party's own session, if that may differ from what everyone is shown.
    pub async fn own_list(&self, kind: Kind, party: &Party) -> Vec<Value> {
        let Some(key) = self.key_for(party).filter(|_| party.caller.id().is_some()) else {
            return Vec::new();
        };
        let changed = self.pool.kept_for(&key.user).into_iter().find(|slot| {
            let connection = slot.connection.get();
            connection.is_some_and(|connection| connection.heard.has_own_list[kind as usize].load(Relaxed))
        });
        let list = async {
            let slot = match changed {
                Some(slot) => slot,
                None if self.has_a_sign_in_for_each_user() => self.slot_for(party, false).await.ok()?,
                None => return None,
            };
            slot.connected().client.list(kind).await.ok()
        };
        let items = timeout(OTHER_LIST_TIMEOUT, list)
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        for uri in items.iter().filter_map(|item| item["uri"].as_str()) {
            self.links.note(uri, &party.caller);
        }
        items
    }
}
