//! All that a Toolyard host keeps, behind one trait.
//!
//! A host chooses its [`Store`] once, at its start: a [`FolderStore`] for one machine, or with the
//! `postgres` feature a `PostgresStore` that a cluster shares.
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! # let home = tempfile::tempdir()?;
//! use toolyard_store::{Document, FolderStore, Store};
//!
//! let store = FolderStore::new(home.path());
//! let edit = store.edit(Document::Switches).await?;
//! assert_eq!(edit.text(), None);
//! edit.save("{}".into()).await?;
//! assert_eq!(store.read(Document::Switches).await?.as_deref(), Some("{}"));
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocking;
mod document;
mod error;
mod events;
mod folder;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod records;
mod segments;
mod spent;

use std::any::Any;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
pub use blocking::{blocking, in_place};
pub use document::{Document, Edit, LastKnown};
pub use error::Error;
pub use events::{Notice, Subscription, Update};
pub use folder::{FolderStore, RECORDS_FILE, Reserve};
use records::Records;
pub use segments::{SegmentInfo, SegmentReader, SegmentStore, SegmentWriter};
pub use spent::SpentTickets;
use toolyard_net::postgres::Address;

/// A lock that is held against every other user of the store, until it is dropped.
pub type Lock = Box<dyn Any + Send + Sync>;

/// Where a store keeps the data of a plugin that has `sql = true`.
#[derive(Debug)]
pub enum PluginDatabase {
    /// A SQLite file.
    File(PathBuf),
    /// A schema, as the role that owns it.
    Postgres(Box<Address>),
}

/// What all the processes of a home, or all the hosts of a cluster, keep together.
#[async_trait]
pub trait Store: Send + Sync + std::fmt::Debug {
    /// Whether other machines use it too. Its documents are then not files of this one.
    fn is_shared(&self) -> bool;

    /// Where a document is, for messages.
    fn place_of(&self, document: Document) -> PathBuf;

    /// A document's text, if it exists.
    async fn read(&self, document: Document) -> Result<Option<String>, Error>;

    /// Like [`Self::read`], without waiting for any server. It may block on a local file.
    fn last_known(&self, document: Document) -> Result<LastKnown, Error>;

    /// Locks a document and reads it, so that it can be changed.
    async fn edit(&self, document: Document) -> Result<Box<dyn Edit>, Error>;

    /// Waits for the lock with this name.
    async fn lock(&self, name: &str) -> Result<Lock, Error>;

    /// The host's own tables, to read.
    async fn read_records(&self) -> Result<Box<dyn Records>, Error>;

    /// The host's own tables in a transaction, while nobody else edits this `table`.
    async fn edit_records(&self, table: &str) -> Result<Box<dyn Records>, Error>;

    /// The journal's files.
    fn segments(&self) -> &dyn SegmentStore;

    /// Uses up a ticket that is good once, until the second `expires`. Says whether this was its first use.
    async fn spend(&self, ticket: &str, expires: i64) -> Result<bool, Error>;

    /// A plugin's own database. This waits for no server.
    fn plugin_database(&self, plugin: &str) -> Result<PluginDatabase, Error>;

    /// How long a document that was read may count as current without word from the store.
    /// There is no limit where the reader can see the documents for itself.
    fn trust_period(&self) -> Option<Duration>;

    /// Follows what other machines change. A store that is not shared has nothing to follow.
    async fn subscribe(&self) -> Result<Option<Box<dyn Subscription>>, Error>;

    /// Tells the other machines something, without waiting. What cannot be sent is dropped.
    fn publish(&self, notice: Notice);

    /// Waits until what was published has been sent or dropped.
    async fn flush(&self);
}

impl dyn Store + '_ {
    /// A document's text, which is `initial` if nobody has made the document before.
    pub async fn read_or_create(&self, document: Document, initial: String) -> Result<String, Error> {
        if let Some(text) = self.read(document).await? {
            return Ok(text);
        }
        let edit = self.edit(document).await?;
        if let Some(text) = edit.text() {
            return Ok(text.into());
        }
        edit.save(initial.clone()).await?;
        Ok(initial)
    }

    /// Gives `target` this store's document, unless it has its own.
    pub async fn copy_document(&self, document: Document, target: &dyn Store) -> Result<(), Error> {
        if let Some(text) = self.read(document).await? {
            target.read_or_create(document, text).await?;
        }
        Ok(())
    }
}
