//! cosign's signatures by a key: a Sigstore bundle, or the older "simple signing" payload.

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_rustls::rustls::pki_types::SubjectPublicKeyInfoDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use webpki::RawPublicKeyEntity;

use super::manifest::Descriptor;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// An attestation, such as a scan's report, has another type and approves of nothing.
const SIGNED: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(PartialEq)]
pub(crate) struct PublicKey(SubjectPublicKeyInfoDer<'static>);

impl PublicKey {
    pub fn parse(pem: &[u8]) -> Result<Self, String> {
        let key = SubjectPublicKeyInfoDer::from_pem_slice(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)).ok();
        key.filter(|key| RawPublicKeyEntity::try_from(key).is_ok())
            .map(Self)
            .ok_or_else(|| "it is not a PEM public key, such as cosign.pub".into())
    }

    fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let is_valid = |key: RawPublicKeyEntity| {
            webpki::ALL_VERIFICATION_ALGS
                .iter()
                .any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
        };
        RawPublicKeyEntity::try_from(&self.0).is_ok_and(is_valid)
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Signature {
    /// Whether the payload is an in-toto statement, in a DSSE envelope.
    is_statement: bool,
    payload: String,
    /// In base64.
    signature: String,
}

impl Signature {
    pub fn may_be_in(layer: &Descriptor) -> bool {
        layer.media_type == SIMPLE_SIGNING || layer.media_type.starts_with(BUNDLE)
    }

    pub fn all_in(layer: &Descriptor, blob: &[u8]) -> Vec<Self> {
        let read = || {
            if layer.media_type == SIMPLE_SIGNING {
                let signature = layer
                    .annotations
                    .as_ref()?
                    .get("dev.cosignproject.cosign/signature")?
                    .clone();
                return Some(vec![Self {
                    is_statement: false,
                    payload: str::from_utf8(blob).ok()?.into(),
                    signature,
                }]);
            }
            let envelope = &serde_json::from_slice::<Value>(blob).ok()?["dsseEnvelope"];
            let payload = String::from_utf8(BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?).ok()?;
            let signatures = envelope["signatures"]
                .as_array()?
                .iter()
                .filter_map(|entry| entry["sig"].as_str())
                .take(16);
            Some(
                signatures
                    .map(|signature| Self {
                        is_statement: true,
                        payload: payload.clone(),
                        signature: signature.into(),
                    })
                    .collect(),
            )
        };
        read().unwrap_or_default()
    }

    /// Whether `key` signed the manifest with this digest.
    pub fn vouches_for(&self, digest: &str, key: &PublicKey) -> bool {
        let payload = &self.payload;
        let claim = serde_json::from_str::<Value>(payload).unwrap_or_default();
        let (message, is_about_it) = if self.is_statement {
            let is_it = |subject: &Value| {
                digest
                    .strip_prefix("sha256:")
                    .is_some_and(|hash| subject["digest"]["sha256"] == hash)
            };
            let is_about_it = claim["predicateType"] == SIGNED
                && claim["subject"]
                    .as_array()
                    .is_some_and(|subjects| subjects.iter().any(is_it));
            (
                &format!("DSSEv1 {} {IN_TOTO} {} {payload}", IN_TOTO.len(), payload.len()),
                is_about_it,
            )
        } else {
            (
                payload,
                claim["critical"]["type"] == "cosign container image signature"
                    && claim["critical"]["image"]["docker-manifest-digest"] == digest,
            )
        };
        is_about_it
            && BASE64_STANDARD
                .decode(&self.signature)
                .is_ok_and(|signature| key.verifies(message.as_bytes(), &signature))
    }
}
