//! The store of one machine: the files of a home.

#[cfg(feature = "sqlite")]
mod records;
mod reserve;
mod segments;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use reserve::Reserve;
use segments::FolderSegments;
use toolyard_disk::{self as disk, AtPath, FileError};

use crate::records::Records;
use crate::{
    Document, Edit, Error, LastKnown, Lock, Notice, PluginDatabase, SegmentStore, SpentTickets, Store, Subscription,
    blocking,
};

/// The SQLite file with the host's own tables, inside a home.
pub const RECORDS_FILE: &str = "data/host/records.db";

/// Keeps everything in a home's own files, which several processes may use at once.
#[derive(Clone, Debug)]
pub struct FolderStore {
    root: Arc<Path>,
    segments: FolderSegments,
    spent: Arc<SpentTickets>,
}

impl FolderStore {
    /// The store in the home at `root`, which may be empty or missing.
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            segments: FolderSegments(root.join("data/journal")),
            spent: Arc::default(),
        }
    }

    /// The home's folder.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// The space that the home keeps for a full disk.
    pub fn reserve(&self) -> Reserve {
        Reserve(self.root.join("data/reserve"))
    }

    /// The file of the lock with this name.
    pub fn lock_file(&self, name: &str) -> PathBuf {
        self.root.join("data/locks").join(name)
    }

    /// Waits for a lock. This blocks.
    pub fn lock_blocking(&self, name: &str) -> Result<File, FileError> {
        let path = self.lock_file(name);
        disk::lock(&path).at(&path)
    }

    fn read_blocking(&self, document: Document) -> Result<Option<String>, Error> {
        let path = document.file_in(&self.root);
        Ok(disk::read_text(&path).at(&path)?)
    }

    #[cfg(not(feature = "sqlite"))]
    async fn open_records(&self) -> Result<Box<dyn Records>, Error> {
        Err(Error::NoSqlite)
    }
}

#[async_trait]
impl Store for FolderStore {
    fn is_shared(&self) -> bool {
        false
    }

    fn place_of(&self, document: Document) -> PathBuf {
        document.file_in(&self.root)
    }

    async fn read(&self, document: Document) -> Result<Option<String>, Error> {
        let store = self.clone();
        blocking(move || store.read_blocking(document)).await
    }

    fn last_known(&self, document: Document) -> Result<LastKnown, Error> {
        self.read_blocking(document).map(LastKnown::Read)
    }

    async fn edit(&self, document: Document) -> Result<Box<dyn Edit>, Error> {
        let store = self.clone();
        blocking(move || {
            let _lock = store.lock_blocking(document.name())?;
            let text = store.read_blocking(document)?;
            Ok(Box::new(FileEdit {
                store,
                document,
                text,
                _lock,
            }) as _)
        })
        .await
    }

    async fn lock(&self, name: &str) -> Result<Lock, Error> {
        let store = self.clone();
        let name = name.to_owned();
        Ok(Box::new(blocking(move || store.lock_blocking(&name)).await?))
    }

    async fn read_records(&self) -> Result<Box<dyn Records>, Error> {
        self.open_records().await
    }

    async fn edit_records(&self, _: &str) -> Result<Box<dyn Records>, Error> {
        let mut records = self.open_records().await?;
        records.query("BEGIN IMMEDIATE", Vec::new()).await?;
        Ok(records)
    }

    fn segments(&self) -> &dyn SegmentStore {
        &self.segments
    }

    async fn spend(&self, ticket: &str, expires: i64) -> Result<bool, Error> {
        Ok(self.spent.spend(ticket, expires))
    }

    fn plugin_database(&self, plugin: &str) -> Result<PluginDatabase, Error> {
        Ok(PluginDatabase::File(
            self.root.join("data").join(format!("{plugin}.db")),
        ))
    }

    fn trust_period(&self) -> Option<Duration> {
        None
    }

    async fn subscribe(&self) -> Result<Option<Box<dyn Subscription>>, Error> {
        Ok(None)
    }

    fn publish(&self, _: Notice) {}

    async fn flush(&self) {}
}

struct FileEdit {
    store: FolderStore,
    document: Document,
    text: Option<String>,
    _lock: File,
}

impl FileEdit {
    fn write(&self, text: &str) -> Result<(), FileError> {
        let path = self.document.file_in(&self.store.root);
        // Taking rights away, and recording that just once, must be possible on a full disk.
        let cannot_wait = match self.document {
            Document::Keys => text.len() < self.text.as_ref().map_or(0, String::len),
            Document::Switches | Document::Recorded => true,
            _ => false,
        };
        if cannot_wait {
            self.store.reserve().save(&path, text)
        } else {
            disk::replace(&path, text.as_bytes()).at(&path)
        }
    }
}

#[async_trait]
impl Edit for FileEdit {
    fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    async fn save(self: Box<Self>, text: String) -> Result<(), Error> {
        // The lock moves into the closure, so that it outlasts the write even if this future is dropped.
        Ok(blocking(move || self.write(&text)).await?)
    }
}
