//! A server's resources beyond the lists that everyone is shown.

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

const MAX_LINKS: usize = 4096;

/// The URIs that a server has lately pointed clients to, by their hashes.
#[derive(Default)]
pub(super) struct Links {
    hasher: RandomState,
    hashes: Mutex<IndexSet<u64>>,
}

impl Links {
    fn note(&self, uri: &str) {
        let mut hashes = self.hashes.lock();
        if hashes.len() >= MAX_LINKS {
            hashes.drain(..MAX_LINKS / 2);
        }
        hashes.insert(self.hasher.hash_one(uri));
    }

    /// Notes the links in a tool's result.
    pub fn note_those_in(&self, result: &str) {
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
                self.note(uri);
            }
        }
    }
}

impl Proxy {
    /// Whether it has lately pointed some client to this URI.
    pub fn has_linked(&self, uri: &str) -> bool {
        self.links.hashes.lock().contains(&self.links.hasher.hash_one(uri))
    }

    /// The resources that it lists in this party's own session, if those may differ from everyone's.
    pub async fn own_resources(&self, party: &Party) -> Vec<Value> {
        let Some(key) = self.key_for(party).filter(|_| party.caller.id().is_some()) else {
            return Vec::new();
        };
        let changed = self.pool.kept_for(&key.user).into_iter().find(|slot| {
            let connection = slot.connection.get();
            connection.is_some_and(|connection| connection.heard.has_own_resources.load(Relaxed))
        });
        let list = async {
            let slot = match changed {
                Some(slot) => slot,
                None if self.has_a_sign_in_for_each_user() => self.slot_for(party).await.ok()?,
                None => return None,
            };
            slot.connected().client.list(Kind::Resource).await.ok()
        };
        let resources = timeout(OTHER_LIST_TIMEOUT, list)
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        for uri in resources.iter().filter_map(|resource| resource["uri"].as_str()) {
            self.links.note(uri);
        }
        resources
    }
}
