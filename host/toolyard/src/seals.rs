//! `requestState`: what the host hands a client to bring back, and can trust when it does.

use std::sync::Arc;

use arc_swap::ArcSwap;
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256, Sha512};
use toolyard_protocol::RpcError;
use toolyard_store::{SpentTickets, Store};

use crate::error::Error;
use crate::storage::Storage;

/// Long enough for a person to come back to a question.
pub(crate) const LIFETIME_SECONDS: i64 = 600;

/// How far a request has come.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Progress {
    pub answers: Map<String, Value>,
    pub approval: Stage,
    /// What a server handed out with its last questions, to be given back with the answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub servers_state: Option<String>,
    /// The state of the call that this one was forwarded to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forwarded: Option<String>,
    /// The ticket of the request that waits in a server for an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parked: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub(crate) enum Stage {
    #[default]
    NotAsked,
    Asked,
    Given,
    GivenByOperator,
}

#[derive(Deserialize, Serialize)]
struct Contents {
    expires: i64,
    nonce: u128,
    progress: Progress,
}

/// Names one sealed state: when it expires, and its nonce.
pub(crate) type Ticket = (i64, u128);

pub(crate) struct Seals {
    key: ArcSwap<Hmac<Sha256>>,
    /// The store remembers the sealed states that carried an approval and have been used.
    store: Option<Arc<dyn Store>>,
    /// A host with no store remembers the used states here.
    spent: SpentTickets,
}

impl Seals {
    pub fn new(storage: Option<&Storage>) -> Self {
        Self {
            key: ArcSwap::from_pointee(Hmac::new(&rand::random::<[u8; 64]>().into())),
            store: storage.map(|storage| storage.store.clone()),
            spent: SpentTickets::default(),
        }
    }

    /// Seals with a cluster's key, in place of this process's own.
    pub fn use_key(&self, secret: &str) {
        self.key.store(Hmac::new(&Sha512::digest(secret)).into());
    }

    fn mac(&self, body: &str, binding: &[u8]) -> Hmac<Sha256> {
        Hmac::clone(&self.key.load())
            .chain_update(body)
            .chain_update(".")
            .chain_update(binding)
    }

    /// Seals `progress` to `binding`, which names the caller and the request.
    pub(crate) fn seal(&self, progress: Progress, binding: &[u8]) -> String {
        let contents = Contents {
            expires: Timestamp::now().as_second() + LIFETIME_SECONDS,
            nonce: rand::random(),
            progress,
        };
        let body = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&contents).expect("answers are valid JSON"));
        format!(
            "{body}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(self.mac(&body, binding).finalize().into_bytes())
        )
    }

    pub(crate) fn open(&self, state: &str, binding: &[u8]) -> Result<(Progress, Ticket), RpcError> {
        let open = || {
            let (body, tag) = state.split_once('.')?;
            self.mac(body, binding)
                .verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(tag).ok()?)
                .ok()?;
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(body).ok()?).ok()
        };
        let Contents {
            expires,
            nonce,
            progress,
        } = open().ok_or_else(|| refused("was altered, or belongs to another request, caller or run of the host"))?;
        if expires <= Timestamp::now().as_second() {
            return Err(refused("has expired"));
        }
        Ok((progress, (expires, nonce)))
    }

    /// Uses up a state that carries an approval, here and on every other host of the cluster. Says whether it was unused.
    pub async fn spend(&self, (expires, nonce): Ticket) -> Result<bool, Error> {
        let ticket = format!("approval {nonce:x}");
        match &self.store {
            Some(store) => Ok(store.spend(&ticket, expires).await?),
            None => Ok(self.spent.spend(&ticket, expires)),
        }
    }
}

pub(crate) fn refused(why: &str) -> RpcError {
    RpcError::invalid_params(format!("`requestState` {why}; send the request again without it"))
}
