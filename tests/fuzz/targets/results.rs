//! Any text as a plugin's result: what is sent on is one line of JSON, with the plugin's own content.
#![no_main]

use serde_json::value::RawValue;
use toolyard_protocol::Revision;
use toolyard_protocol::json::{Outline, parse_unambiguous};
use toolyard_protocol::result::ToolResult;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = String::from_utf8(toolyard_fuzz::stretched(bytes)) else {
        return;
    };
    let outline = Outline::new(&text);
    for revision in Revision::ALL {
        let Ok(result) = ToolResult::parse(&outline, revision) else {
            continue;
        };
        let sent = String::from_utf8(result.encode(&[("toolyard/receipt", b"1")])).unwrap();
        assert!(
            !sent.contains('\n') && serde_json::from_str::<&RawValue>(&sent).is_ok(),
            "{sent}"
        );
        if let (Ok(given), true) = (parse_unambiguous(&text), revision == Revision::NEWEST) {
            let sent = parse_unambiguous(&sent).unwrap();
            assert_eq!(
                (&sent["_meta"]["toolyard/receipt"], &sent["structuredContent"]),
                (&1.into(), &given["structuredContent"])
            );
            assert!(given["content"].get(0).is_none() || sent["content"] == given["content"]);
        }
    }
});
