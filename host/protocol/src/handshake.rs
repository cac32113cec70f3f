//! How the server introduces itself.

use serde_json::{Value, json};

use crate::Revision;
use crate::json::ObjectWriter;
use crate::result::{Caching, SERVER_INFO, finish};

fn capabilities(revision: Revision) -> Value {
    let mut capabilities = json!({
        "tools": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "prompts": { "listChanged": true },
        "logging": {},
    });
    if revision >= Revision::V2025_03 {
        capabilities["completions"] = json!({});
    }
    capabilities
}

/// The result of `initialize`.
pub fn initialize(revision: Revision) -> Vec<u8> {
    let mut out = Vec::new();
    ObjectWriter::new(&mut out)
        .value("protocolVersion", revision.date())
        .value("capabilities", &capabilities(revision))
        .raw("serverInfo", SERVER_INFO);
    out
}

/// The result of `server/discover`.
pub fn discover() -> Vec<u8> {
    let mut out = Vec::new();
    let mut result = ObjectWriter::new(&mut out);
    result
        .value("supportedVersions", &Revision::dates_newest_first())
        .value("capabilities", &capabilities(Revision::NEWEST));
    finish(
        result,
        Revision::NEWEST,
        Some(Caching {
            ttl_ms: 3_600_000,
            public: true,
        }),
        &[],
    );
    out
}
