//! A call's receipt, and its entries in the journal.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolyard_protocol::json::{ObjectWriter, excerpt};
use toolyard_protocol::result::ToolResult;
use toolyard_sandbox::{Call, Failure};
use uuid::Uuid;

use super::mask::mask;
use crate::admin::figures::Figures;
use crate::builder::ReceiptListener;
use crate::catalog::Runtime;
use crate::host::Shared;
use crate::journal::Writer;
use crate::{Caller, clock};

pub(super) const META_KEY: &str = "toolyard/receipt";
pub(super) const SALT_KEY: &str = "toolyard/salt";
const ERROR_CHARACTERS: usize = 300;
/// Strangers choose the names of unknown tools, and must not fill the disk with them.
const NAME_CHARACTERS: usize = 128;

/// The host's record of one call, as in a result's `_meta["toolyard/receipt"]`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The tool's exposed name.
    pub tool: String,
    /// Unique, and made by the host.
    pub request_id: String,
    /// `read` or `write`; none if there is no such tool.
    pub action: Option<String>,
    /// When the call came, in RFC 3339.
    pub at: String,
    /// Whether it succeeded; none for a write whose outcome is not known.
    pub ok: Option<bool>,
    /// The plugin.
    pub server: Option<String>,
    /// The hash of the component that ran.
    pub digest: Option<String>,
    /// The caller's user id.
    pub caller: Option<String>,
}

/// How a call ended.
#[derive(Clone, Copy)]
pub(crate) enum Ending<'a> {
    Ok,
    Failed(&'a Failure),
    Asked,
    Cancelled,
}

/// The account of one call. If it is dropped unfinished, the call is journaled as cancelled.
pub(crate) struct Record<'a> {
    journal: Option<&'a Writer>,
    listeners: &'a [ReceiptListener],
    figures: &'a Figures,
    caller: &'a Caller,
    kind: &'static str,
    name: &'a str,
    arguments: &'a str,
    pub(super) id: String,
    at: String,
    started: Instant,
    target: Option<Arc<Runtime>>,
    writes: bool,
    /// It passed every check, and the plugin was called.
    has_begun: bool,
    is_finished: bool,
    pub approval: Option<&'static str>,
    /// One more member for the entry.
    pub detail: Option<(&'static str, Value)>,
}

impl<'a> Record<'a> {
    pub fn new(host: &'a Shared, caller: &'a Caller, kind: &'static str, name: &'a str, arguments: &'a str) -> Self {
        Self {
            journal: host.journal.as_ref(),
            listeners: &host.listeners,
            figures: &host.figures,
            name: if name.len() > NAME_CHARACTERS { excerpt(name, NAME_CHARACTERS) } else { name },
            id: Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned(),
            at: clock::now(),
            started: Instant::now(),
            target: None,
            writes: false,
            has_begun: false,
            is_finished: false,
            approval: None,
            detail: None,
            caller,
            kind,
            arguments,
        }
    }

    /// Leaves this request out of the journal.
    pub fn unjournaled(mut self) -> Self {
        (self.journal, self.listeners) = (None, &[]);
        self
    }

    pub fn aim_at(&mut self, runtime: &Arc<Runtime>, writes: bool) {
        (self.target, self.writes) = (Some(runtime.clone()), writes);
    }

    /// What the sandbox needs to know.
    pub fn call(&self) -> Call {
        self.caller.call(self.id.clone(), self.writes)
    }

    /// The receipt as JSON. `ok` is not known while a write has only begun.
    pub fn receipt(&self, ok: Option<bool>) -> Vec<u8> {
        let (mut out, target) = (Vec::with_capacity(320), self.target.as_deref());
        ObjectWriter::new(&mut out)
            .text("tool", self.name)
            .text("request_id", &*self.id)
            .text("action", target.map(|_| if self.writes { "write" } else { "read" }))
            .text("at", &*self.at)
            .value("ok", &ok)
            .text("server", target.map(|runtime| &*runtime.plan.name))
            .text("digest", target.and_then(Runtime::digest))
            .text("caller", self.caller.id());
        out
    }

    fn write_common(&self, entry: &mut ObjectWriter, receipt: &[u8]) {
        entry.key("receipt").extend_from_slice(receipt);
        self.caller.label.iter().for_each(|(key, value)| _ = entry.text(key, &**value));
        entry.optional("approval", self.approval);
    }

    /// Lets the call run. A write is on disk as begun first, or else it is refused.
    pub async fn begin(&mut self) -> Result<(), Failure> {
        if let (Some(journal), true) = (self.journal, self.writes) {
            let receipt = self.receipt(None);
            journal.append("begun", |entry| self.write_common(entry.value("of", self.kind), &receipt));
            journal.sync().await.map_err(|_| unavailable("so this write was refused and nothing was changed"))?;
        }
        self.has_begun = true;
        Ok(())
    }

    pub(super) fn put_in_payload(&self, receipt: &[u8], result: &mut ToolResult) {
        if self.target.as_ref().is_some_and(|runtime| runtime.plan.config.receipt_in_payload)
            && let Ok(receipt) = serde_json::from_slice(receipt)
        {
            result.set_payload_member("receipt", receipt);
        }
    }

    /// For a write, puts a salted hash of the arguments and result in the entry, and returns the
    /// salt as JSON. Only the caller gets it, so only they can show what was asked and answered.
    pub(super) fn commit_to(&mut self, result: &ToolResult) -> Option<String> {
        if !(self.writes && self.has_begun && self.journal.is_some()) {
            return None;
        }
        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).ok();
        let salt = hex::encode(rand::random::<[u8; 16]>());
        let mut exchange = json!({ "salt": salt });
        (exchange["arguments"], exchange["result"]) = (parse(self.arguments.as_bytes())?, parse(&result.payload())?);
        self.detail =
            Some(("hash", hex::encode(Sha256::digest(serde_json_canonicalizer::to_vec(&exchange).ok()?)).into()));
        Some(format!("\"{salt}\""))
    }

    /// Queues the entry, and says whether to wait for the disk.
    fn append(&mut self, receipt: &[u8], ending: Ending) -> bool {
        self.is_finished = true;
        if !self.listeners.is_empty()
            && let Ok(receipt) = serde_json::from_slice(receipt)
        {
            self.listeners.iter().for_each(|listener| listener(&receipt));
        }
        let micros = self.started.elapsed().as_micros() as u64;
        if let Some(target) =
            self.target.as_ref().filter(|_| self.kind == "tool_call" && !matches!(ending, Ending::Asked))
        {
            self.figures.count(&target.plan.name, self.name, !matches!(ending, Ending::Ok), micros);
        }
        let Some(journal) = self.journal else { return false };
        let (outcome, error) = match ending {
            Ending::Ok => ("ok", None),
            Ending::Asked => ("asked", None),
            Ending::Cancelled => ("cancelled", None),
            Ending::Failed(Failure { code, message }) => {
                let is_a_name = code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
                let code = if is_a_name { &**code } else { Failure::GENERIC };
                (
                    if self.has_begun { "error" } else { "refused" },
                    Some((code, mask(message, self.arguments, ERROR_CHARACTERS))),
                )
            }
        };

        let is_behind = journal.append(self.kind, |entry| {
            self.write_common(entry, receipt);
            entry.text("outcome", outcome).value("duration_us", &micros);
            error.iter().for_each(|(code, message)| _ = entry.value("code", code).value("error", message));
            self.detail.iter().for_each(|(key, value)| _ = entry.value(key, value));
        });
        is_behind || self.writes && self.has_begun
    }

    /// Journals how the call ended. A write's outcome is on disk when this returns.
    pub async fn finish(&mut self, receipt: &[u8], ending: Ending<'_>) -> Result<(), Failure> {
        let must_wait = self.append(receipt, ending);
        match self.journal.filter(|_| must_wait) {
            Some(journal) if journal.sync().await.is_err() && self.writes && self.has_begun => Err(unavailable(
                "so the outcome of this write is not on record; it did run, so check its effect before trying again",
            )),
            _ => Ok(()),
        }
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.append(&self.receipt(Some(false)), Ending::Cancelled);
        }
    }
}

/// The cause names paths on the host, so it goes only to the log.
fn unavailable(consequence: &str) -> Failure {
    Failure::new(
        "JOURNAL_UNAVAILABLE",
        format!("the journal cannot be written (the host's log says why), {consequence}"),
    )
}
