//! A call's entries in the journal, and its line in the log.

use std::collections::HashSet;
use std::sync::LazyLock;

use toolyard_journal::Writer;
use toolyard_protocol::json::{ObjectWriter, excerpt};
use toolyard_sandbox::{Authority, Failure};

use super::{Ending, Record};
use crate::call::mask::{Quotable, mask};
use crate::config::RuntimeKind;

const ERROR_CHARACTERS: usize = 300;
/// Secrets are looked for in this much of an error, which is far more than is kept.
const SEARCHED_CHARACTERS: usize = 1 << 17;

static PROCESS: LazyLock<String> = LazyLock::new(|| std::process::id().to_string());

impl Record<'_> {
    /// What a write's beginning has too.
    pub(super) fn write_common(&self, entry: &mut ObjectWriter, receipt: &[u8]) {
        entry.key("receipt").extend_from_slice(receipt);
        if let Some((key, value)) = &self.caller.label {
            entry.text(key, &**value);
        }
        if let Some(client) = &self.sender.client {
            entry.text("client", &*client.name);
            if let Some(version) = &client.version {
                entry.text("client_version", &**version);
            }
        }
        if let Some(session) = self.sender.session {
            entry.text("session", session);
        }
        entry.key("process").extend_from_slice(PROCESS.as_bytes());
        entry.optional("address", self.sender.address.map(|address| address.to_canonical()));
        entry
            .optional("approval", self.approval)
            .optional("approved_by", self.approved_by.as_ref());
        entry.optional(
            "recorded",
            self.recordings.as_ref().map(|recordings| &recordings.hashes),
        );
    }

    /// Only a component's every request and change passes through the host.
    fn write_activity(&self, entry: &mut ObjectWriter) {
        let Some(target) = self
            .target
            .as_ref()
            .filter(|target| target.runtime.kind() == RuntimeKind::Component)
        else {
            return;
        };
        let activity = target.activity().summary();
        entry.value("hosts", &activity.hosts);
        entry.optional("more_hosts", Some(true).filter(|_| activity.has_more_hosts));
        entry
            .value("files_changed", &activity.files)
            .value("rows_changed", &activity.rows);
    }

    /// A failure's code, and its message with no argument and no secret in it.
    fn masked<'f>(&mut self, failure: &'f Failure) -> (&'f str, String) {
        if self.is_out_of_scope {
            return (
                "OUT_OF_SCOPE",
                "the caller's scope does not admit this, so it was told that there is no such thing".into(),
            );
        }
        let code = &*failure.code;
        let is_a_name = code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        let tool = self.target.as_ref().and_then(|target| target.item.as_ref()?.tool());
        let no_names = HashSet::new();
        let quotable = Quotable {
            arguments: self.arguments,
            declared: tool.map_or(&no_names, |tool| &tool.schema.property_names),
            only_names: self.has_invalid_arguments,
        };
        let message = self
            .host
            .catalog
            .current()
            .secrets
            .mask(excerpt(&failure.message, SEARCHED_CHARACTERS));
        let is_from_the_host = failure
            .own_words()
            .first()
            .is_some_and(|words| message.starts_with(words));
        let masked = match &self.inner_calls {
            Some(calls) if calls.has_heard_back() && !is_from_the_host => {
                "the error is left out, since it may quote the calls that this one made".into()
            }
            _ => mask(&message, failure.own_words(), quotable, ERROR_CHARACTERS),
        };
        if masked != message {
            self.record_error(&message);
        }
        (if is_a_name { code } else { Failure::GENERIC }, masked)
    }

    /// Queues the entry that says how the call ended, and says whether the journal is behind.
    pub(super) fn append_outcome(
        &mut self,
        journal: &Writer,
        receipt: &[u8],
        ending: Ending,
        is_refusal: bool,
        micros: u64,
    ) -> bool {
        let (outcome, error) = match ending {
            Ending::Ok => ("ok", None),
            Ending::Asked => ("asked", None),
            Ending::Cancelled => ("cancelled", None),
            Ending::Failed(failure) => (if is_refusal { "refused" } else { "error" }, Some(self.masked(failure))),
        };
        let are_recordings_behind = self.queue_recordings(journal);
        let fill = |entry: &mut ObjectWriter| {
            self.write_common(entry, receipt);
            entry.text("outcome", outcome).value("duration_us", &micros);
            if let Some((code, message)) = &error {
                entry.value("code", code).value("error", message);
            }
            if !is_refusal {
                self.write_activity(entry);
            }
            if let Some((key, value)) = &self.detail {
                entry.value(key, value);
            }
        };
        if self.host.catalog.current().config.log_calls {
            self.log(outcome, micros, fill);
        }
        journal.append(self.kind.name(), fill) || are_recordings_behind
    }

    fn log(&self, outcome: &str, micros: u64, fill: impl FnOnce(&mut ObjectWriter)) {
        let mut entry = Vec::new();
        fill(&mut ObjectWriter::new(&mut entry));
        tracing::info!(
            kind = "call",
            server = self.runtime().map(|runtime| &*runtime.plan.name),
            request_id = self.id,
            call = &*String::from_utf8_lossy(&entry),
            "call tool={:?} outcome={outcome} caller={:?} client={:?} duration_us={micros} request_id={}",
            self.name,
            self.caller.id().unwrap_or_default(),
            self.sender.client.as_ref().map_or("", |client| &client.name),
            self.id,
        );
    }
}
