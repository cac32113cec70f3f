//! `requestState`: what the host hands a client to bring back, and can trust when it does.

use std::collections::BTreeSet;

use arc_swap::ArcSwap;
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256, Sha512};
use toolyard_protocol::RpcError;
use toolyard_sandbox::Failure;

use super::Stop;
use crate::blocking::blocking;
use crate::host::Shared;

/// Long enough for a person to come back to a question.
pub(super) const LIFETIME_SECONDS: i64 = 600;

/// How far a request has come.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Progress {
    pub answers: Map<String, Value>,
    pub approval: Stage,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub(super) enum Stage {
    #[default]
    NotAsked,
    Asked,
    Given,
}

#[derive(Deserialize, Serialize)]
struct Contents {
    expires: i64,
    nonce: u128,
    progress: Progress,
}

/// Names one sealed state: when it expires, and its nonce.
pub(super) type Ticket = (i64, u128);

pub(crate) struct Seals {
    key: ArcSwap<Hmac<Sha256>>,
    /// States that carried an approval and have come back, until they expire.
    spent: Mutex<BTreeSet<Ticket>>,
}

impl Seals {
    pub fn new() -> Self {
        Self { key: ArcSwap::from_pointee(Hmac::new(&rand::random::<[u8; 64]>().into())), spent: Mutex::default() }
    }

    /// Seals with a cluster's key, in place of this process's own.
    pub fn use_key(&self, secret: &str) {
        self.key.store(Hmac::new(&Sha512::digest(secret)).into());
    }

    fn mac(&self, body: &str, binding: &[u8]) -> Hmac<Sha256> {
        Hmac::clone(&self.key.load()).chain_update(body).chain_update(".").chain_update(binding)
    }

    /// Seals `progress` to `binding`, which names the caller and the request.
    pub(super) fn seal(&self, progress: Progress, binding: &[u8]) -> String {
        let contents =
            Contents { expires: Timestamp::now().as_second() + LIFETIME_SECONDS, nonce: rand::random(), progress };
        let body = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&contents).expect("answers are valid JSON"));
        format!("{body}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.mac(&body, binding).finalize().into_bytes()))
    }

    pub(super) fn open(&self, state: &str, binding: &[u8]) -> Result<(Progress, Ticket), RpcError> {
        let open = || {
            let (body, tag) = state.split_once('.')?;
            self.mac(body, binding).verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(tag).ok()?).ok()?;
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(body).ok()?).ok()
        };
        let Contents { expires, nonce, progress } =
            open().ok_or_else(|| refused("was altered, or belongs to another request, caller or run of the host"))?;
        if expires <= Timestamp::now().as_second() {
            return Err(refused("has expired"));
        }
        Ok((progress, (expires, nonce)))
    }
}

fn refused(why: &str) -> RpcError {
    RpcError::invalid_params(format!("`requestState` {why}; send the request again without it"))
}

/// Uses up a state that carries an approval, on this host and on every other of its cluster.
pub(super) async fn spend(host: &Shared, (expires, nonce): Ticket) -> Result<(), Stop> {
    let is_first_use = match host.cluster.clone() {
        Some(cluster) => {
            blocking(move || cluster.spend(&format!("approval {nonce:x}"), expires)).await.map_err(|_| {
                Failure::new(
                    "CLUSTER_UNAVAILABLE",
                    "the cluster's database is away, so this approval cannot be checked and nothing was run",
                )
            })?
        }
        None => {
            let mut spent = host.seals.spent.lock();
            *spent = spent.split_off(&(Timestamp::now().as_second() - LIFETIME_SECONDS, 0));
            spent.insert((expires, nonce))
        }
    };
    Ok(is_first_use.then_some(()).ok_or_else(|| refused("has been used, and an approval covers one call"))?)
}
