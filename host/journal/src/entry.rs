//! One entry as it is read back, and filters on entries.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard_protocol::Receipt;

use crate::clock;

/// One entry of the journal.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// When it was recorded, in RFC 3339.
    pub at: String,
    /// `tool_call`, `key_added` and so on.
    pub kind: String,
    /// For a call: `ok`, `error`, `refused`, `asked`, `cancelled`, `running` or `unknown`.
    pub outcome: Option<String>,
    /// For a call, its receipt.
    pub receipt: Option<Receipt>,
    /// For a call, what its client calls itself.
    pub client: Option<String>,
    /// For a call, its client's session.
    pub session: Option<String>,
    /// For a call, the id of the host's process.
    pub process: Option<u32>,
    /// For a call, the hash of each part that was recorded.
    #[serde(default)]
    pub recorded: BTreeMap<String, String>,
    /// The whole entry, as one line of JSON.
    #[serde(skip)]
    pub json: String,
}

impl Entry {
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        let json = str::from_utf8(line).ok()?;
        Some(Self {
            json: json.into(),
            ..serde_json::from_str(json).ok()?
        })
    }

    /// The id on the call's receipt.
    pub fn request_id(&self) -> Option<&str> {
        self.receipt.as_ref().map(|receipt| &*receipt.request_id)
    }

    /// A write that began and has no outcome, shown as the call that it was.
    pub(crate) fn unfinished(self, outcome: &str) -> Self {
        let mut entry: Value = serde_json::from_str(&self.json).unwrap_or_default();
        entry["kind"] = entry["of"].clone();
        entry["outcome"] = json!(outcome);
        if let Some(members) = entry.as_object_mut() {
            members.shift_remove("of");
        }
        Self::parse(entry.to_string().as_bytes()).unwrap_or(self)
    }
}

/// Which entries to show. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// At or after this time.
    pub since: Option<Timestamp>,
    /// Before this time.
    pub until: Option<Timestamp>,
    /// Of this kind.
    pub kind: Option<String>,
    /// By this user id.
    pub caller: Option<String>,
    /// To this server.
    pub server: Option<String>,
    /// To a tool that this matches.
    pub tool: Option<ToolMatcher>,
    /// With this outcome.
    pub outcome: Option<String>,
    /// From the client with this name, in any case.
    pub client: Option<String>,
    /// In this session, or else in the process with this id.
    pub session: Option<String>,
    /// Whose request id starts with this.
    pub request_id: Option<String>,
    /// Whether to leave out all that is not a call.
    pub only_calls: bool,
}

/// A test on a tool's exposed name.
#[derive(Clone)]
pub struct ToolMatcher(Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl ToolMatcher {
    /// Matches the names that `test` says yes to.
    pub fn new(test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(test))
    }
}

impl std::fmt::Debug for ToolMatcher {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("ToolMatcher").finish_non_exhaustive()
    }
}

impl Filter {
    pub(crate) fn matcher(&self) -> impl Fn(&Entry) -> bool + Send + Sync + use<> {
        let filter = self.clone();
        let since = self.since.map(clock::format);
        let until = self.until.map(clock::format);
        let is = |wanted: &Option<String>, found: Option<&String>| wanted.is_none() || wanted.as_ref() == found;
        let client = self.client.as_deref().map(str::to_lowercase);
        move |entry| {
            let receipt = entry.receipt.as_ref();
            let is_in = |session: &String| {
                entry.session.as_ref() == Some(session) || entry.process.is_some_and(|id| session.parse() == Ok(id))
            };
            let has_id = |start: &String| entry.request_id().is_some_and(|id| id.starts_with(start));
            since.as_ref().is_none_or(|since| entry.at >= *since)
                && until.as_ref().is_none_or(|until| entry.at < *until)
                && is(&filter.kind, Some(&entry.kind))
                && is(&filter.caller, receipt.and_then(|receipt| receipt.caller.as_ref()))
                && is(&filter.server, receipt.and_then(|receipt| receipt.server.as_ref()))
                && is(&filter.outcome, entry.outcome.as_ref())
                && (client.is_none() || client == entry.client.as_deref().map(str::to_lowercase))
                && filter.session.as_ref().is_none_or(is_in)
                && filter.request_id.as_ref().is_none_or(has_id)
                && (receipt.is_some() || !filter.only_calls)
                && filter
                    .tool
                    .as_ref()
                    .is_none_or(|ToolMatcher(matches)| receipt.is_some_and(|receipt| matches(&receipt.tool)))
        }
    }
}
