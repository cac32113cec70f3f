//! A stream into a file, which may outlive the call that opened it.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::Failure;
use crate::activity::{FileChange, FileId};
use crate::gate::Gate;

/// Counts a change of `bytes` against the call that is running now.
pub(super) fn charge(gate: &Gate, bytes: u64) -> Result<(), Failure> {
    let name = &gate.settings.name;
    let limit = gate.settings.limits.write;
    let total = gate.call().file_bytes.saturating_add(bytes);
    if total > limit.as_u64() {
        let excess = format_args!("tried to write more than {limit} to files in one call");
        return Err(gate.deny(Failure::limit("WRITE_LIMIT", name, excess, "write")));
    }
    gate.call().file_bytes = total;
    Ok(())
}

pub(super) fn failed(denial: Failure) -> StreamError {
    StreamError::LastOperationFailed(denial.into())
}

/// Says false while keys or grants are being changed, so that a guest which cannot wait here polls instead.
pub(super) fn is_confirmed(gate: &Gate) -> StreamResult<bool> {
    let Some(authority) = gate.authority() else {
        return Ok(true);
    };
    let is_settled = authority.pending_change().is_none();
    authority.check().map_err(|revocation| failed(gate.deny(revocation)))?;
    Ok(is_settled)
}

pub(super) struct Writer {
    pub inner: DynOutputStream,
    pub file: FileId,
    pub gate: Arc<Gate>,
}

#[wasmtime_wasi::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        // The operation that follows reports a revocation.
        if self.gate.confirm().await.is_ok() {
            self.inner.ready().await;
        }
    }
}

impl Writer {
    /// A guest's C library turns every such failure into "I/O error", so the host says what it was.
    fn explain<T>(&self, result: StreamResult<T>) -> StreamResult<T> {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        if let Err(StreamError::LastOperationFailed(error)) = &result
            && error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded))
        {
            self.gate.deny(Failure::own(
                "DISK_FULL",
                format!(
                    "{} could not write a file, because the disk is full",
                    self.gate.settings.name
                ),
            ));
        }
        result
    }

    /// The bytes may be written in the background, so they count as written from here on.
    fn charge(&self, bytes: &Bytes) -> StreamResult<()> {
        let attempt = self.gate.attempt("change files").map_err(failed)?;
        let charged = charge(&self.gate, bytes.len() as u64);
        let has_changed = charged.is_ok() && !bytes.is_empty();
        attempt.settle(has_changed);
        if has_changed {
            self.gate
                .note(|activity| activity.note_file(self.file, FileChange::Changed));
        }
        charged.map_err(failed)
    }
}

#[wasmtime_wasi::async_trait]
impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        is_confirmed(&self.gate)?;
        self.charge(&bytes)?;
        if self.gate.may_block() && self.check_write()? > 0 {
            let written = self.inner.blocking_write_and_flush(bytes).now_or_never();
            return self.explain(written.expect("a stream that is ready writes in place"));
        }
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        // Waiting for an earlier write brings the guest back to the runtime, so that comes first.
        self.inner.ready().await;
        self.gate.confirm_for_files().await.map_err(failed)?;
        self.charge(&bytes)?;
        let written = self.inner.blocking_write_and_flush(bytes).await;
        self.explain(written)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        if !is_confirmed(&self.gate)? {
            return Ok(0);
        }
        let room = self.inner.check_write();
        self.explain(room)
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}
