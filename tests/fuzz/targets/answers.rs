//! Any text as a server's result: repairing leaves sound JSON as it is, and a mended result can be sent on.
#![no_main]

#[path = "../../../host/client/src/repair.rs"]
mod repair;

use serde_json::Value;
use toolyard_protocol::json::{Outline, parse_unambiguous};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::result::ToolResult;
use toolyard_protocol::{Revision, mend};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(&toolyard_fuzz::stretched(bytes)).into_owned();
    let repaired = repair::strict(&repair::whole_characters(&text));
    if serde_json::from_str::<Value>(&text).is_ok() {
        assert_eq!(repaired, text);
    }
    for kind in [Kind::Prompt, Kind::Resource] {
        mend(kind, &repaired);
    }
    if let Some(mended) = mend(Kind::Tool, &repaired).filter(|_| parse_unambiguous(&repaired).is_ok()) {
        let outline = Outline::new(&mended);
        if let Err(malformed) = ToolResult::parse(&outline, Revision::NEWEST) {
            panic!("{malformed}: {mended}");
        }
    }
});
