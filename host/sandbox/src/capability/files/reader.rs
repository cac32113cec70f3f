//! A stream out of a file, which may outlive the call that opened it.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, Pollable, StreamError, StreamResult};

use super::cached;
use super::writer::{failed, is_confirmed};
use crate::gate::Gate;

/// A guest may ask for any amount, and gets no more than this at a time.
const MAX_READ_BYTES: usize = 64 << 10;

pub(super) struct Reader {
    file: Arc<File>,
    position: u64,
    /// Whether the next read is tried from the kernel's cache first.
    may_be_cached: bool,
    gate: Arc<Gate>,
}

impl Reader {
    pub fn new(file: Arc<File>, position: u64, is_local: bool, gate: Arc<Gate>) -> Self {
        Self {
            file,
            position,
            may_be_cached: is_local,
            gate,
        }
    }

    /// Gives nothing if reading could wait for the disk, and the guest is not where it may block.
    fn read_here(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 {
            return Ok(Bytes::new());
        }
        let mut buffer = vec![0; size.min(MAX_READ_BYTES)];
        let length = if self.gate.may_block() {
            Some(
                self.read_blocking(&mut buffer)
                    .map_err(|error| StreamError::LastOperationFailed(error.into()))?,
            )
        } else if self.may_be_cached {
            cached::read_at(&self.file, &mut buffer, self.position)
        } else {
            None
        };
        match length {
            None => {
                self.may_be_cached = false;
                self.gate.ask_for_disk_thread();
                Ok(Bytes::new())
            }
            Some(0) => Err(StreamError::Closed),
            Some(length) => {
                self.position += length as u64;
                buffer.truncate(length);
                Ok(buffer.into())
            }
        }
    }

    fn read_blocking(&self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.position);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.position);
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {
        // The read that follows reports a revocation.
        if self.gate.confirm().await.is_ok() && !self.may_be_cached {
            self.gate.enter_disk_thread().await;
        }
    }
}

#[wasmtime_wasi::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if !is_confirmed(&self.gate)? {
            return Ok(Bytes::new());
        }
        self.read_here(size)
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.gate.confirm().await.map_err(failed)?;
        let bytes = self.read_here(size)?;
        if !bytes.is_empty() || size == 0 {
            return Ok(bytes);
        }
        self.gate.enter_disk_thread().await;
        self.read_here(size)
    }
}
