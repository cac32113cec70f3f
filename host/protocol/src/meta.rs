use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Id;
use crate::abilities::TASKS;

/// The parts of a request's `_meta` that the host reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// The revision, from 2026-07-28 on.
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<String>,
    /// What the client can be asked, from 2026-07-28 on.
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Box<RawValue>>,
    /// The lowest level of log message that the client wants, from 2026-07-28 on.
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<LogLevel>,
    /// Present if the client wants progress.
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Id>,
    /// The client's W3C trace context. One that is malformed is ignored.
    pub traceparent: Option<Box<serde_json::Value>>,
}

impl Meta {
    /// Whether the client has declared, on this request, that it takes a task in place of a result.
    pub fn takes_tasks(&self) -> bool {
        let declares = |text: &str| {
            let capabilities: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
            capabilities["extensions"][TASKS].is_object()
        };
        let text = self.capabilities.as_ref().map(|capabilities| capabilities.get());
        text.is_some_and(|text| text.contains("tasks") && declares(text))
    }
}

/// The severities of RFC 5424, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the RFC defines them")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}
