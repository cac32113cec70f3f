use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::Failure;
use crate::call::Gate;

/// Counts a change of `bytes` against the call that is running now.
pub(super) fn charge(gate: &Gate, bytes: u64) -> Result<(), Failure> {
    let (name, limit) = (&gate.settings.name, gate.settings.limits.write);
    let mut authority = gate.authority();
    let total = authority.file_bytes.saturating_add(bytes);
    let denial = if !authority.writable {
        Failure::read_only(name, "change files")
    } else if total > limit.as_u64() {
        Failure::limit(
            "WRITE_LIMIT",
            name,
            format_args!("tried to write more than {limit} to files in one call"),
            "write",
        )
    } else {
        (authority.file_bytes, authority.wrote) = (total, true);
        return Ok(());
    };
    drop(authority);
    Err(gate.deny(denial))
}

/// A stream into a file, which may outlive the call that opened it.
pub(super) struct Guarded {
    pub inner: DynOutputStream,
    pub gate: Arc<Gate>,
}

impl Guarded {
    /// A guest's C library turns every such failure into "I/O error", so the host says what it was.
    fn explain<T>(&self, result: StreamResult<T>) -> StreamResult<T> {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        if let Err(StreamError::LastOperationFailed(error)) = &result
            && error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| matches!(error.kind(), StorageFull | QuotaExceeded))
        {
            self.gate.deny(Failure::new(
                "DISK_FULL",
                format!("{} could not write a file, because the disk is full", self.gate.settings.name),
            ));
        }
        result
    }

    fn charge(&self, bytes: &Bytes) -> StreamResult<()> {
        charge(&self.gate, bytes.len() as u64).map_err(|denial| StreamError::LastOperationFailed(denial.into()))
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Guarded {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}

#[wasmtime_wasi::async_trait]
impl OutputStream for Guarded {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        let written = self.inner.blocking_write_and_flush(bytes).await;
        self.explain(written)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        let room = self.inner.check_write();
        self.explain(room)
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}
