//! A delivery receipt, altered: it is valid only if what was signed is unchanged.
#![no_main]
#![expect(dead_code, reason = "the plugin's modules are used in part")]

#[path = "../../../plugins/receipt-log/src/did.rs"]
mod did;
#[path = "../../../plugins/receipt-log/src/link.rs"]
mod link;
#[path = "../../../plugins/receipt-log/src/proof.rs"]
mod proof;
#[path = "../../../plugins/receipt-log/src/receipt.rs"]
mod receipt;

use serde_json::Value;

const GENUINE: &[u8] = include_bytes!("../receipt.json");

// Outside a sandbox the SDK sends no request, so a `did:web` is never fetched.
libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let text = String::from_utf8_lossy(&toolyard_fuzz::altered(GENUINE, edits)).into_owned();
    let claim = |document: &Value| proof::canonical_hash(&proof::without(document, "proof"));
    let is_unchanged = text.as_bytes() == GENUINE;
    match receipt::verify(text.into(), None) {
        (verdict, Some(receipt)) if verdict.state != receipt::State::Invalid => {
            assert_eq!(
                claim(&receipt.document),
                claim(&serde_json::from_slice(GENUINE).unwrap())
            );
        }
        (verdict, _) => assert!(!verdict.valid && !verdict.reasons.is_empty() && !is_unchanged),
    }
});
