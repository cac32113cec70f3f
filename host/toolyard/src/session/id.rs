//! An HTTP session's id holds what the client said in its handshake. So any process can take the session up, after a
//! restart or elsewhere in a cluster, and nothing is stored. All that it holds is the client's own word anyway.

use base64::prelude::*;
use http::HeaderMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use toolyard_protocol::Revision;
use toolyard_protocol::params::Initialize;

use super::Session;
use crate::caller::Caller;
use crate::token::short_digest;

/// Tells our ids from those of other servers.
const PREFIX: &str = "yard-session-";
const NAME_DIGITS: usize = 12;
const NONCE_DIGITS: usize = 32;
/// A larger capability is left out, since proxies limit a response's headers, and nginx to 4 KiB in all.
const MAX_CAPABILITY_BYTES: usize = 300;

/// The prefix, the session's name in the journal, a nonce, and the handshake.
#[derive(Clone, Copy)]
pub(crate) struct SessionId<'a> {
    /// The name and the nonce.
    pub(super) key: &'a str,
    handshake: &'a str,
}

/// The name depends on the owner, so no caller can use another's session or choose how the journal names its own.
fn name_for(owner: &Caller, nonce: &str) -> String {
    short_digest(format!("{nonce}{}", owner.identity), NAME_DIGITS)
}

pub(super) fn new_key(owner: &Caller) -> String {
    let nonce = hex::encode(rand::random::<[u8; NONCE_DIGITS / 2]>());
    name_for(owner, &nonce) + &nonce
}

pub(super) fn name_in(key: &str) -> &str {
    &key[..NAME_DIGITS]
}

impl<'a> SessionId<'a> {
    pub const HEADER: &'static str = "mcp-session-id";

    pub fn in_headers(headers: &'a HeaderMap) -> Option<Self> {
        let id = headers.get(Self::HEADER)?.to_str().ok()?.strip_prefix(PREFIX)?;
        let (key, handshake) = id.split_at_checked(NAME_DIGITS + NONCE_DIGITS)?;
        Some(Self { key, handshake })
    }

    pub(super) fn belongs_to(&self, caller: &Caller) -> bool {
        let (name, nonce) = self.key.split_at(NAME_DIGITS);
        name == name_for(caller, nonce)
    }

    pub(super) fn handshake(&self) -> Option<(Revision, Initialize)> {
        let json = BASE64_URL_SAFE_NO_PAD.decode(self.handshake).ok()?;
        let (date, capabilities, client): (&str, Box<RawValue>, Option<Box<RawValue>>) =
            serde_json::from_slice(&json).ok()?;
        let offer = Initialize {
            protocol_version: None,
            capabilities: Some(capabilities),
            client_info: client,
        };
        Some((
            Revision::parse(date).filter(|revision| !revision.is_stateless())?,
            offer,
        ))
    }
}

impl Session {
    /// The id to give an HTTP client, once its handshake has succeeded.
    pub fn id_for_client(&self) -> Option<String> {
        let state = self.state();
        let mut capabilities: Map<String, Value> =
            serde_json::from_str(state.capabilities.as_deref().unwrap_or("{}")).ok()?;
        capabilities.retain(|_, value| value.to_string().len() <= MAX_CAPABILITY_BYTES);
        let client = self.client.get();
        let client = client.map(|client| json!({ "name": client.name, "version": client.version }));
        let handshake = json!([state.revision?.date(), capabilities, client]);
        let handshake = BASE64_URL_SAFE_NO_PAD.encode(handshake.to_string());
        Some(format!("{PREFIX}{}{handshake}", self.key.as_ref()?))
    }
}
