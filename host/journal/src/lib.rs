//! Toolyard's journal: an append-only, signed record of every call and every change of authority.
//!
//! Each process writes one *stream*, in *segment* files of JSON lines. Entries come in *batches*,
//! each closed by a signed *seal*. The *index* names every stream. `docs/reference/journal.md` has the format.
//!
//! An auditor needs only this crate:
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! # let home = tempfile::tempdir()?;
//! let journal = toolyard_journal::Journal::in_home(home.path());
//! let report = journal.verify(None, None).await?;
//! assert!(report.damage.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod acknowledge;
mod batch;
mod checker;
pub mod clock;
mod cursor;
mod damage;
mod entry;
mod error;
mod evidence;
mod format;
mod index;
mod journal;
mod merkle;
mod newest;
mod prune;
mod read;
mod recorded;
mod recording;
mod recording_table;
mod refusals;
mod report;
mod search;
mod stream;
mod timeline;
mod transfer;
mod verify;
mod writer;

pub use entry::{Entry, Filter, ToolMatcher};
pub use error::Error;
pub use journal::Journal;
pub use prune::{Pruned, StateRecorder};
pub use read::Entries;
pub use recording::{Recorded, Recording};
pub use report::Report;
pub use verify::{verify_export, verify_proof};
pub use writer::{Counted, Writer};
