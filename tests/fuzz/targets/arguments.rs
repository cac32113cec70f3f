//! Any text as arguments: however the host reads those that do not fit the schema, it leaves sound ones unchanged.
#![no_main]

use std::sync::Arc;

use serde_json::Value;
use toolyard::Caller;
use toolyard_fuzz::{Order, SITE};
use toolyard_protocol::json::parse_unambiguous;

libfuzzer_sys::fuzz_target!(|arguments: &str| {
    let caller = Arc::new(Caller::local());
    let Ok(result) = SITE
        .runtime
        .block_on(SITE.host.call_tool(&caller, "app-order", arguments))
    else {
        return;
    };
    let result: Value = serde_json::from_str(&result).unwrap();
    let sound = parse_unambiguous(arguments).ok().filter(Value::is_object);
    if let Some(order) = sound.and_then(|sound| serde_json::from_value::<Order>(sound).ok()) {
        assert_eq!(result["structuredContent"], serde_json::to_value(order).unwrap());
    }
});
