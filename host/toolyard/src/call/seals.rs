//! `requestState`: what the host hands a client to bring back, and can trust when it does.

use std::collections::BTreeSet;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::Sha256;
use toolyard_protocol::RpcError;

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

pub(crate) struct Seals {
    key: Hmac<Sha256>,
    /// States that carried an approval and have come back, until they expire.
    spent: Mutex<BTreeSet<(i64, u128)>>,
}

impl Seals {
    pub fn new() -> Self {
        Self { key: Hmac::new(&rand::random::<[u8; 64]>().into()), spent: Mutex::default() }
    }

    fn mac(&self, body: &str, binding: &[u8]) -> Hmac<Sha256> {
        self.key.clone().chain_update(body).chain_update(".").chain_update(binding)
    }

    /// Seals `progress` to `binding`, which names the caller and the request.
    pub(super) fn seal(&self, progress: Progress, binding: &[u8]) -> String {
        let contents =
            Contents { expires: Timestamp::now().as_second() + LIFETIME_SECONDS, nonce: rand::random(), progress };
        let body = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&contents).expect("answers are valid JSON"));
        format!("{body}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.mac(&body, binding).finalize().into_bytes()))
    }

    pub(super) fn open(&self, state: &str, binding: &[u8]) -> Result<Progress, RpcError> {
        let refused =
            |why: &str| RpcError::invalid_params(format!("`requestState` {why}; send the request again without it"));
        let open = || {
            let (body, tag) = state.split_once('.')?;
            self.mac(body, binding).verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(tag).ok()?).ok()?;
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(body).ok()?).ok()
        };
        let Contents { expires, nonce, progress } =
            open().ok_or_else(|| refused("was altered, or belongs to another request, caller or run of the host"))?;
        let now = Timestamp::now().as_second();
        if expires <= now {
            return Err(refused("has expired"));
        }
        if progress.approval != Stage::NotAsked {
            let mut spent = self.spent.lock();
            *spent = spent.split_off(&(now, 0));
            if !spent.insert((expires, nonce)) {
                return Err(refused("has been used, and an approval covers one call"));
            }
        }
        Ok(progress)
    }
}
