//! The `eddsa-jcs-2022` cryptosuite of W3C Data Integrity.

use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest, Sha256};
use toolyard_sdk::Value;

/// The SHA-256 of a value's canonical JSON (RFC 8785).
pub fn canonical_hash(value: &Value) -> [u8; 32] {
    Sha256::digest(serde_json_canonicalizer::to_vec(value).unwrap_or_default()).into()
}

pub fn without(value: &Value, member: &str) -> Value {
    let mut rest = value.clone();
    if let Some(members) = rest.as_object_mut() {
        members.shift_remove(member);
    }
    rest
}

/// Decodes multibase's base58btc, which takes quadratic time, so only short text is tried.
pub fn base58(text: &str) -> Option<Vec<u8>> {
    bs58::decode(text.strip_prefix('z').filter(|digits| digits.len() <= 128)?)
        .into_vec()
        .ok()
}

/// Checks that `key` made `proof` over `document`.
pub fn verify(document: &Value, proof: &Value, key: &VerifyingKey) -> Result<(), String> {
    for (member, expected) in [
        ("type", "DataIntegrityProof"),
        ("cryptosuite", "eddsa-jcs-2022"),
        ("proofPurpose", "assertionMethod"),
    ] {
        if proof[member] != expected {
            return Err(format!("its `{member}` is not {expected}"));
        }
    }
    // The specification lets the document add contexts that nobody signed. A receipt may not.
    if proof
        .get("@context")
        .is_some_and(|context| *context != document["@context"])
    {
        return Err("its `@context` is not the receipt's".into());
    }
    let signature = proof["proofValue"]
        .as_str()
        .and_then(base58)
        .and_then(|bytes| Signature::from_slice(&bytes).ok());
    let signature = signature.ok_or("its `proofValue` is not a base58btc Ed25519 signature")?;
    let message = [canonical_hash(&without(proof, "proofValue")), canonical_hash(document)].concat();
    key.verify_strict(&message, &signature)
        .map_err(|_| "its signature does not match, so the receipt or the proof was altered".into())
}

#[cfg(test)]
mod tests {
    use toolyard_sdk::serde_json::from_str;

    use super::*;

    #[test]
    fn the_w3c_vectors_pass_and_no_altered_one_does() {
        let Ok(shared) = std::env::var("TOOLYARD_SHARED") else {
            return eprintln!("skipped: TOOLYARD_SHARED is not set");
        };
        let read = |name: &str| std::fs::read_to_string(format!("{shared}/w3c-eddsa-jcs-2022/{name}")).unwrap();
        let hex = |value: &Value| {
            canonical_hash(value)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        };
        let signed: Value = from_str(&read("signedJCS.json")).unwrap();
        let document = without(&signed, "proof");
        let proof = &signed["proof"];
        assert_eq!(document, from_str::<Value>(&read("unsigned.json")).unwrap());
        assert_eq!(hex(&document), read("docHashJCS.txt").trim());
        assert_eq!(hex(&without(proof, "proofValue")), read("proofHashJCS.txt").trim());

        let method = proof["verificationMethod"].as_str().unwrap();
        let key = crate::did::key_of(method.split('#').next().unwrap(), method).unwrap();
        assert_eq!(verify(&document, proof, &key), Ok(()));
        for member in document.as_object().unwrap().keys() {
            assert!(verify(&without(&document, member), proof, &key).is_err(), "{member}");
        }
        for member in proof.as_object().unwrap().keys() {
            assert!(verify(&document, &without(proof, member), &key).is_err(), "{member}");
        }
    }
}
