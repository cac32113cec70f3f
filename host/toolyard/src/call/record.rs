//! The account of a call, from which its receipt and its entries in the journal are made.

mod entry;
mod recording;

use std::sync::Arc;
use std::time::Instant;

use recording::Recordings;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolyard_journal::{Writer, clock};
use toolyard_protocol::Effects;
use toolyard_protocol::json::{Canonical, ObjectWriter, excerpt};
use toolyard_protocol::result::ToolResult;
use toolyard_sandbox::{Call, EffectLog, Failure};
use uuid::Uuid;

use super::authority::CallAuthority;
use super::inner::{InnerCall, InnerCalls};
use crate::caller::Caller;
use crate::catalog::{Item, Runtime};
use crate::hooks::{PendingCall, ReceiptListener};
use crate::link::{RequestContext, Sender};
use crate::state::HostState;

pub(super) const META_KEY: &str = "toolyard/receipt";
pub(super) const SALT_KEY: &str = "toolyard/salt";
/// Callers choose the names of unknown tools, and must not fill the disk with them.
const NAME_CHARACTERS: usize = 128;

/// What kind of request is accounted for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RequestKind {
    ToolCall,
    ResourceRead,
    /// A request to a plugin's route that may write.
    HttpRequest,
    /// A prompt, a completion, or a request to a route that only reads.
    Unjournaled,
}

impl RequestKind {
    /// The `kind` of its entry in the journal.
    fn name(self) -> &'static str {
        match self {
            Self::ToolCall => "tool_call",
            Self::ResourceRead => "resource_read",
            Self::HttpRequest => "http_request",
            Self::Unjournaled => "",
        }
    }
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
    host: &'a Arc<HostState>,
    journal: Option<&'a Writer>,
    listeners: &'a [ReceiptListener],
    caller: &'a Arc<Caller>,
    kind: RequestKind,
    name: &'a str,
    arguments: &'a str,
    pub sender: Sender<'a>,
    uuid: Uuid,
    pub(super) id: String,
    at: String,
    started: Instant,
    target: Option<Arc<CallAuthority>>,
    /// What the call has changed. Only a write has this log.
    pub(super) effects: Option<Arc<EffectLog>>,
    /// The journal has been told that this write began, so it must be told how it ended.
    is_announced: bool,
    /// Makes `shutdown` wait for this call. A call that came after shutdown began has no token, and does not run.
    in_flight: Option<TaskTrackerToken>,
    /// Whether the call passed every check, and was handed to the plugin's queue.
    has_begun: bool,
    is_finished: bool,
    pub approval: Option<&'static str>,
    pub approved_by: Option<Value>,
    /// What is kept beside the journal, if the operator has asked for anything.
    recordings: Option<Box<Recordings>>,
    /// The caller is told that there is no such thing, and the journal is told why.
    pub is_out_of_scope: bool,
    pub has_invalid_arguments: bool,
    /// If a plugin made this call, what ties it to that plugin's own.
    pub(super) inner: Option<&'a InnerCall<'a>>,
    /// The calls that this one's plugin makes, if it has that grant.
    pub(super) inner_calls: Option<Arc<InnerCalls>>,
    /// One more member for the entry.
    pub detail: Option<(&'static str, Value)>,
}

impl<'a> Record<'a> {
    pub fn new(
        host: &'a Arc<HostState>,
        caller: &'a Arc<Caller>,
        kind: RequestKind,
        name: &'a str,
        arguments: &'a str,
    ) -> Self {
        let is_journaled = kind != RequestKind::Unjournaled;
        let uuid = Uuid::new_v4();
        Self {
            journal: host.recorder.journal.as_ref().filter(|_| is_journaled),
            listeners: if is_journaled { &host.hooks.on_receipt } else { &[] },
            name: if name.len() > NAME_CHARACTERS {
                excerpt(name, NAME_CHARACTERS)
            } else {
                name
            },
            uuid,
            id: uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned(),
            at: clock::now(),
            started: Instant::now(),
            target: None,
            effects: None,
            is_announced: false,
            in_flight: Some(host.lifecycle.tasks.token()).filter(|_| !host.lifecycle.tasks.is_closed()),
            has_begun: false,
            is_finished: false,
            approval: None,
            approved_by: None,
            recordings: None,
            is_out_of_scope: false,
            has_invalid_arguments: false,
            sender: Sender::default(),
            inner: None,
            inner_calls: None,
            detail: None,
            host,
            caller,
            kind,
            arguments,
        }
    }

    /// The account of an MCP request that goes in the journal.
    pub fn of_request(context: RequestContext<'a>, kind: RequestKind, name: &'a str, arguments: &'a str) -> Self {
        let mut record = Self::new(context.host, &context.link.caller, kind, name, arguments);
        record.sender = context.sender();
        record
    }

    pub fn set_target(&mut self, item: &Arc<Item>) {
        self.target = Some(CallAuthority::new(
            self.host,
            self.caller,
            &item.runtime,
            Some(item),
            self.uuid,
        ));
        self.effects = item.tool().is_some_and(|tool| tool.writes).then(Arc::default);
    }

    pub fn set_route_target(&mut self, runtime: &Arc<Runtime>, writes: bool) {
        self.target = Some(CallAuthority::new(self.host, self.caller, runtime, None, self.uuid));
        self.effects = writes.then(Arc::default);
    }

    pub fn authority(&self) -> Arc<CallAuthority> {
        self.target.clone().expect("a call is aimed before it is run")
    }

    fn runtime(&self) -> Option<&Runtime> {
        self.target.as_ref().map(|target| &*target.runtime)
    }

    fn writes(&self) -> bool {
        self.effects.is_some()
    }

    /// What the application's checks are shown.
    pub fn pending_call(&self, item: &Item, arguments: &str) -> PendingCall {
        PendingCall {
            caller: self.caller.clone(),
            request_id: self.id.clone(),
            server: item.server().clone(),
            tool: item.name.clone(),
            writes: self.writes(),
            arguments: arguments.into(),
        }
    }

    /// What the sandbox needs to know.
    pub fn call(&self) -> Call {
        Call {
            caller: self.caller.user.clone(),
            credential: self.caller.credential(),
            request_id: self.id.clone(),
            effects: self.effects.clone(),
            authority: Some(self.authority()),
            forwarded: self.caller.forwarded.clone(),
            tools: self.inner_calls.clone().map(|calls| calls as _),
            is_inner: self.inner.is_some(),
            ..Call::default()
        }
    }

    /// Whether the call has changed anything, or may have.
    pub(super) fn has_effects(&self) -> bool {
        self.effects
            .as_ref()
            .is_some_and(|effects| effects.so_far() != Effects::None)
    }

    /// What the caller of a write that has failed must know before trying again.
    pub(super) fn note_on_effects(&self, failure: &Failure) -> Option<String> {
        let note = match self.effects.as_ref()?.close() {
            Effects::Some => Some("some or all of this call had already taken effect, so check before trying again"),
            // A plugin that reports a server's refusal knows more about it than the host does.
            Effects::Unknown if failure.is_an_interruption() => {
                Some("this call may have taken effect, so check before trying again")
            }
            Effects::Unknown | Effects::None => None,
        };
        let of_inner_calls = self.inner_calls.as_ref().and_then(|calls| calls.account());
        let notes: Vec<&str> = note.into_iter().chain(of_inner_calls.as_deref()).collect();
        Some(notes.join("; ")).filter(|notes| !notes.is_empty())
    }

    /// Adds the note on effects to a failure's message.
    pub fn with_effects(&self, failure: Failure) -> Failure {
        match self.note_on_effects(&failure) {
            Some(note) => failure.with_note(&note),
            None => failure,
        }
    }

    /// The receipt as JSON. `ok` is not known while a write has only begun.
    pub fn receipt(&self, ok: Option<bool>) -> Vec<u8> {
        let mut out = Vec::with_capacity(320);
        let target = self.runtime();
        // A page calls a tool by its plugin's own name for it, and the journal knows it by the exposed one.
        let item = self.target.as_ref().and_then(|target| target.item.as_ref());
        let mut receipt = ObjectWriter::new(&mut out);
        receipt
            .text("tool", item.map_or(self.name, |item| &item.name))
            .text("request_id", &*self.id)
            .text("action", target.map(|_| if self.writes() { "write" } else { "read" }))
            .text("at", &*self.at)
            .value("ok", &ok)
            .text("server", target.map(|runtime| &*runtime.plan.name))
            .text("runtime", target.map(|runtime| runtime.kind().name()))
            .text("digest", target.and_then(Runtime::digest))
            .text("caller", self.caller.id());
        if let Some(inner) = self.inner {
            receipt.text("parent", inner.parent.request_id());
        }
        if let Some(effects) = self.effects.as_ref().filter(|_| ok == Some(false)) {
            receipt.value("effects", &effects.close());
        }
        drop(receipt);
        out
    }

    /// Lets the call run. A write is on disk as begun first, or else it is refused.
    pub async fn begin(&mut self) -> Result<(), Failure> {
        if self.in_flight.is_none() {
            return Err(Failure::own("STOPPED", "the host is shutting down, so nothing was run"));
        }
        if let Some(journal) = self.journal
            && self.writes()
        {
            let receipt = self.receipt(None);
            self.is_announced = true;
            self.queue_recordings(journal);
            journal.append("begun", |entry| {
                self.write_common(entry.value("of", self.kind.name()), &receipt)
            });
            let synced = match self.recordings {
                Some(_) => journal.sync_with_recordings().await,
                None => journal.sync().await,
            };
            synced.map_err(|_| unavailable("so this write was refused and nothing was changed"))?;
        }
        if let Some(inner) = self.inner.filter(|_| self.writes()) {
            inner.begin_writing()?;
        }
        self.has_begun = true;
        Ok(())
    }

    pub(super) fn put_in_payload(&self, receipt: &[u8], result: &mut ToolResult) {
        if self
            .runtime()
            .is_some_and(|runtime| runtime.plan.terms.config.receipt_in_payload)
            && let Ok(receipt) = serde_json::from_slice(receipt)
        {
            result.set_payload_member("receipt", receipt);
        }
    }

    /// For a write, puts a salted hash of the arguments and result in the entry, and returns the
    /// salt as JSON. Only the caller gets it, so only they can show what was asked and answered.
    pub(super) fn commit_to(&mut self, result: &ToolResult) -> Option<String> {
        if !(self.writes() && self.has_begun && self.journal.is_some()) {
            return None;
        }
        let salt = format!("\"{}\"", hex::encode(rand::random::<[u8; 16]>()));
        let exchange = Canonical::object([
            ("salt", Canonical::read(&salt)?),
            ("arguments", Canonical::read(self.arguments)?),
            ("result", result.canonical_payload()?),
        ]);
        let mut hash = Sha256::new();
        exchange.write(&mut |piece| hash.update(piece));
        self.detail = Some(("hash", hex::encode(hash.finalize()).into()));
        Some(salt)
    }

    /// Queues the entry, and says whether to wait for the disk.
    fn append(&mut self, receipt: &[u8], ending: Ending) -> bool {
        self.is_finished = true;
        if let Some(inner) = self.inner {
            let effects = self.effects.as_ref().map_or(Effects::None, |effects| effects.close());
            inner.end(self.name, &self.id, ending, effects);
        }
        if !self.listeners.is_empty()
            && let Ok(receipt) = serde_json::from_slice(receipt)
        {
            for listener in self.listeners {
                listener(&receipt);
            }
        }
        let micros = self.started.elapsed().as_micros() as u64;
        if let Some(target) = self.runtime()
            && self.kind == RequestKind::ToolCall
            && !matches!(ending, Ending::Asked)
        {
            self.host
                .recorder
                .metrics
                .count(&target.plan.name, self.name, !matches!(ending, Ending::Ok), micros);
        }
        let Some(journal) = self.journal else { return false };
        let has_run = self.target.as_ref().is_some_and(|target| target.has_started());
        let is_refusal = matches!(ending, Ending::Failed(_)) && !has_run;
        if is_refusal && !self.is_announced && !journal.has_room_for_refusal(self.caller.id()) {
            return false;
        }
        let is_behind = self.append_outcome(journal, receipt, ending, is_refusal, micros);
        is_behind || self.writes() && self.has_begun
    }

    /// Journals how the call ended. A write's outcome is on disk when this returns.
    pub async fn finish(&mut self, receipt: &[u8], ending: Ending<'_>) -> Result<(), Failure> {
        let must_wait = self.append(receipt, ending);
        if !must_wait {
            return Ok(());
        }
        let Some(journal) = self.journal else { return Ok(()) };
        let is_on_disk = journal.sync().await.is_ok();
        if !is_on_disk && self.writes() && self.has_begun {
            return Err(unavailable(
                "so the outcome of this write is not on record; it did run, so check its effect before trying again",
            ));
        }
        Ok(())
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
    Failure::own(
        "JOURNAL_UNAVAILABLE",
        format!("the journal cannot be written (the host's log says why), {consequence}"),
    )
}
