//! Where the journal's files are kept: in a folder, or in a cluster's database.

mod database;
mod folder;

use std::io::{self, Read, Seek};
use std::path::PathBuf;

use jiff::Timestamp;

use super::Journal;
use crate::Error;
use crate::error::AtPath;

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub size: u64,
    /// No earlier than its last entry.
    pub written: Timestamp,
}

pub(super) trait Reader: Read + Seek + Send + Sync {}
impl<T: Read + Seek + Send + Sync> Reader for T {}

/// The one right to add to a file.
pub(super) trait Hold: Send {
    /// Durably puts `bytes` at the file's end, which is `at` unless an earlier try may have left some of them.
    /// Says false, and writes nothing, if the file has been removed or changed.
    fn append(&mut self, at: u64, bytes: &[u8], is_retry: bool) -> io::Result<bool>;
}

/// All of these block.
pub(super) trait Shelf {
    fn list(&self) -> io::Result<Vec<(String, Stored)>>;
    fn open(&self, name: &str) -> io::Result<Option<Box<dyn Reader>>>;
    /// Makes the file if need be, and waits until no other process holds it.
    fn hold(&self, name: &str) -> io::Result<Box<dyn Hold>>;
    fn is_held(&self, name: &str) -> io::Result<bool>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Puts other contents in a file that the caller holds, all at once.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    fn remove_start(&self, name: &str, bytes: u64) -> io::Result<()>;
}

impl Journal {
    /// Where a file is, for messages.
    pub(super) fn place_of(&self, name: &str) -> PathBuf {
        if self.home.is_in_cluster() { "cluster:journal".into() } else { self.home.data().join("journal") }.join(name)
    }

    /// Does something with one of the journal's files.
    pub(super) fn with<T>(&self, name: &str, work: impl FnOnce(&dyn Shelf, &str) -> io::Result<T>) -> Result<T, Error> {
        let done = match self.home.cluster()? {
            Some(cluster) => work(cluster, name),
            None => work(&folder::Folder(self.home.data().join("journal")), name),
        };
        done.or_else(|error| Err(error).at(&self.place_of(name)))
    }

    pub(super) fn open(&self, name: &str) -> Result<Option<Box<dyn Reader>>, Error> {
        self.with(name, |shelf, name| shelf.open(name))
    }
}
