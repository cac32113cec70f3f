//! Any JSON: its canonical form, which a write's hash is made of, is the one that the library gives.
#![no_main]

use serde_json::Value;
use toolyard_protocol::json::Canonical;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = String::from_utf8(toolyard_fuzz::stretched(bytes)) else {
        return;
    };
    let ours = Canonical::read(&text);
    if let Ok(value) = serde_json::from_str::<Value>(&text) {
        let mut written = String::new();
        ours.unwrap().write(&mut |piece| written.push_str(piece));
        assert_eq!(written, serde_json_canonicalizer::to_string(&value).unwrap());
    }
});
