//! The journal: an append-only, signed record of every call and every change of authority.
//!
//! Each process writes one *stream*, in *segment* files of JSON lines. Entries come in *batches*,
//! each closed by a signed *seal*. The *index* names every stream. `docs/journal.md` has the format.

mod batch;
mod changes;
mod checker;
mod damage;
mod evidence;
mod format;
mod index;
mod merkle;
mod newest;
mod prune;
mod read;
mod refusals;
mod shelf;
mod stream;
mod timeline;
mod transfer;
mod verify;
mod writer;

pub(crate) use changes::{carry_over, record};
pub use prune::Pruned;
pub use read::{Entries, Entry, Filter};
pub use verify::{Report, verify_export, verify_proof};
pub(crate) use writer::{Counted, Writer};

use crate::Home;

/// A home's journal, to read, check and prune.
#[derive(Clone, Debug)]
pub struct Journal {
    home: Home,
}

impl Home {
    /// This home's journal.
    pub fn journal(&self) -> Journal {
        Journal { home: self.clone() }
    }
}
