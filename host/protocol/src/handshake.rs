//! How the server introduces itself.

use serde_json::{Value, json};

use crate::Revision;
use crate::abilities::{APPS, SKILLS, TASKS};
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
    if revision.is_stateless() {
        capabilities["extensions"] = json!({ TASKS: {}, SKILLS: { "directoryRead": true }, APPS: {} });
    }
    capabilities
}

/// The result of `initialize`.
pub fn initialize(revision: Revision, instructions: Option<&str>) -> Vec<u8> {
    let mut out = Vec::new();
    ObjectWriter::new(&mut out)
        .value("protocolVersion", revision.date())
        .value("capabilities", &capabilities(revision))
        .raw("serverInfo", SERVER_INFO)
        .optional("instructions", instructions);
    out
}

/// The result of `server/discover`.
pub fn discover(instructions: Option<&str>, caching: Caching) -> Vec<u8> {
    let mut out = Vec::new();
    let mut result = ObjectWriter::new(&mut out);
    result
        .value("supportedVersions", &Revision::dates_newest_first())
        .value("capabilities", &capabilities(Revision::NEWEST))
        .optional("instructions", instructions);
    finish(result, Revision::NEWEST, Some(caching), &[]);
    out
}
