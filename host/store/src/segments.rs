//! The journal's files, which only grow at their end and shrink at their start.

use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use crate::Error;

/// What is known of a file without opening it.
#[derive(Clone, Copy, Debug)]
pub struct SegmentInfo {
    /// Its length in bytes.
    pub size: u64,
    /// A time no earlier than its last entry.
    pub written: Timestamp,
}

/// Keeps the journal's files by name.
#[async_trait]
pub trait SegmentStore: Send + Sync {
    /// Where a file is, for messages. The empty name stands for all of them.
    fn place_of(&self, name: &str) -> PathBuf;

    /// Every file.
    async fn list(&self) -> Result<Vec<(String, SegmentInfo)>, Error>;

    /// Opens a file for reading, if it exists.
    async fn open(&self, name: &str) -> Result<Option<Box<dyn SegmentReader>>, Error>;

    /// Makes the file if need be, and waits until no other process holds it.
    async fn hold(&self, name: &str) -> Result<Box<dyn SegmentWriter>, Error>;

    /// Like [`Self::hold`], for a file that its holder may [replace](Self::replace).
    async fn hold_replaceable(&self, name: &str) -> Result<Box<dyn SegmentWriter>, Error> {
        self.hold(name).await
    }

    /// Whether some process holds the file, which means that its writer is alive.
    async fn is_held(&self, name: &str) -> Result<bool, Error>;

    /// Deletes a file.
    async fn remove(&self, name: &str) -> Result<(), Error>;

    /// Puts other contents in a file that the caller holds, all at once.
    async fn replace(&self, name: &str, contents: Vec<u8>) -> Result<(), Error>;

    /// Deletes this many bytes from the start of a file.
    async fn remove_start(&self, name: &str, bytes: u64) -> Result<(), Error>;
}

/// Reads one file, a page at a time.
#[async_trait]
pub trait SegmentReader: Send + Sync {
    /// The file's length when it was opened.
    fn size(&self) -> u64;

    /// Says where the next page starts.
    fn seek(&mut self, offset: u64);

    /// The next bytes. There are none only at the end.
    async fn read_page(&mut self) -> Result<Vec<u8>, Error>;

    /// The bytes from `offset` on, up to `length` of them.
    async fn read_at(&mut self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        self.seek(offset);
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < length {
            let page = self.read_page().await?;
            if page.is_empty() {
                return Ok(bytes);
            }
            bytes.extend_from_slice(&page);
        }
        bytes.truncate(length as usize);
        Ok(bytes)
    }
}

/// The one right to add to a file.
#[async_trait]
pub trait SegmentWriter: Send + Sync {
    /// Durably puts `bytes` at the file's end, which is `at` unless an earlier try may have left some of them.
    /// Returns false, and writes nothing, if the file has been removed or changed.
    async fn append(&mut self, at: u64, bytes: Bytes, is_retry: bool) -> Result<bool, Error>;
}
