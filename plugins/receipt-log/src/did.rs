//! From a party's DID to their key: `did:key` and `did:web`.

use base64::prelude::*;
use ed25519_dalek::VerifyingKey;
use percent_encoding::percent_decode_str;
use toolyard_sdk::http::Url;
use toolyard_sdk::{Value, serde_json};

use crate::link::fetch;
use crate::proof::base58;

/// Multicodec's prefix for an Ed25519 public key.
const ED25519: [u8; 2] = [0xed, 0x01];

fn from_multibase(text: &str) -> Option<VerifyingKey> {
    base58(text)?.strip_prefix(&ED25519)?.try_into().ok()
}

/// The key that `method` names, if it is one that `did` makes assertions with.
pub fn key_of(did: &str, method: &str) -> Result<VerifyingKey, String> {
    let fragment = method
        .strip_prefix(did)
        .and_then(|rest| rest.strip_prefix('#'))
        .ok_or_else(|| format!("its key does not belong to {did}"))?;
    if let Some(multibase) = did.strip_prefix("did:key:") {
        return from_multibase(multibase)
            .filter(|_| fragment == multibase)
            .ok_or_else(|| format!("its key is not the Ed25519 key of {did}"));
    }
    let url = document_url(did).ok_or_else(|| format!("{did} is neither a did:key nor a did:web"))?;
    let page = fetch(url.as_str(), false).map_err(|error| match error.is_denial() {
        true => format!(
            "{did} cannot be resolved without a network grant; allow it with `toolyard grant receipt-log net {}`",
            url.origin().ascii_serialization()
        ),
        false => format!("{did} could not be resolved: {error}"),
    })?;
    let document: Value = serde_json::from_slice(&page)
        .ok()
        .filter(|document: &Value| document["id"] == did)
        .ok_or_else(|| format!("{url} is not the DID document of {did}"))?;
    assertion_key(&document, did, fragment)
        .ok_or_else(|| format!("{did} lists no such Ed25519 key under `assertionMethod`"))
}

fn document_url(did: &str) -> Option<Url> {
    let mut parts = did.strip_prefix("did:web:")?.split(':');
    let host = percent_decode_str(parts.next()?).decode_utf8().ok()?;
    let path = parts.collect::<Vec<_>>().join("/");
    let is_plain = |text: &str, also: &str| {
        text.chars()
            .all(|character| character.is_ascii_alphanumeric() || also.contains(character))
    };
    let url = format!(
        "https://{host}/{}/did.json",
        if path.is_empty() { ".well-known" } else { &path }
    );
    Url::parse(&url)
        .ok()
        .filter(|_| is_plain(&host, ".-:") && is_plain(&path, "/._-%"))
}

fn assertion_key(document: &Value, did: &str, fragment: &str) -> Option<VerifyingKey> {
    let is_it = |id: &Value| {
        id.as_str()
            .is_some_and(|id| id.strip_prefix(did).unwrap_or(id).strip_prefix('#') == Some(fragment))
    };
    let listed = document["assertionMethod"]
        .as_array()?
        .iter()
        .find(|method| is_it(method) || is_it(&method["id"]))?;
    let method = if listed.is_object() {
        listed
    } else {
        document["verificationMethod"]
            .as_array()?
            .iter()
            .find(|method| is_it(&method["id"]))?
    };
    let jwk = Some(&method["publicKeyJwk"]).filter(|jwk| jwk["kty"] == "OKP" && jwk["crv"] == "Ed25519");
    let from_jwk = || {
        BASE64_URL_SAFE_NO_PAD
            .decode(jwk?["x"].as_str()?)
            .ok()?
            .as_slice()
            .try_into()
            .ok()
    };
    method["publicKeyMultibase"]
        .as_str()
        .and_then(from_multibase)
        .or_else(from_jwk)
        .filter(|_| method["controller"] == did)
}
