//! A sealed `requestState`, altered: only the one that the host gave carries an approval, and only once.
#![no_main]

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use toolyard_fuzz::{APPROVED_RUNS, SITE, altered, call};

fn send(params: Value) -> Value {
    let request = SITE
        .authorized()
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "app-guarded");
    serde_json::from_slice(&SITE.send(request, call("app-guarded", params)).unwrap().1).unwrap()
}

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let genuine = send(json!({}))["result"]["requestState"].as_str().unwrap().to_owned();
    let state = String::from_utf8_lossy(&altered(genuine.as_bytes(), edits)).into_owned();
    let before = APPROVED_RUNS.load(Relaxed);
    for _ in 0..2 {
        send(json!({ "requestState": state, "inputResponses": { "toolyard/approval": { "action": "accept" } } }));
    }
    assert_eq!(
        APPROVED_RUNS.load(Relaxed) - before,
        usize::from(state == genuine),
        "{state}"
    );
});
