//! What a component's call has reached and changed, for its entry in the journal.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path};

use parking_lot::Mutex;

/// A plugin that may reach any host must not make its entry grow without end.
const MAX_HOSTS: usize = 32;
/// Past this many, a file that is changed twice counts twice.
const MAX_KNOWN_FILES: usize = 100_000;

/// Stands for a path in a granted folder, in a fixed size.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct FileId(u64);

impl FileId {
    pub fn join(self, path: &str) -> Self {
        let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
        parts.fold(self, |parent, part| {
            let mut hasher = DefaultHasher::new();
            (parent, part).hash(&mut hasher);
            Self(hasher.finish())
        })
    }
}

/// What has happened to a file or a folder.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileChange {
    Made,
    Changed,
    Removed,
    /// It has another name now, under which it counts.
    MovedAway,
}

/// Follows one call.
#[derive(Default)]
pub struct Activity(Mutex<Option<Box<State>>>);

#[derive(Default)]
struct State {
    summary: ActivitySummary,
    /// Each file that counts, and whether this call made it.
    files: HashMap<FileId, bool>,
}

/// What a call has reached and changed.
#[derive(Clone, Default)]
pub struct ActivitySummary {
    /// The origins that it sent a request to, as a grant would name them.
    pub hosts: Vec<String>,
    /// Whether there were more than are listed.
    pub has_more_hosts: bool,
    /// How many files and folders it made, changed, moved or removed.
    pub files: u64,
    /// How many rows its committed statements changed.
    pub rows: u64,
}

impl Activity {
    fn edit(&self, change: impl FnOnce(&mut State)) {
        change(self.0.lock().get_or_insert_default());
    }

    pub(crate) fn note_host(&self, host: &str) {
        self.edit(|State { summary, .. }| {
            if summary.hosts.iter().any(|known| known == host) {
                return;
            }
            if summary.hosts.len() < MAX_HOSTS {
                summary.hosts.push(host.into());
            } else {
                summary.has_more_hosts = true;
            }
        });
    }

    /// A temporary file, which the call makes and then removes or renames, does not count.
    pub(crate) fn note_file(&self, file: FileId, change: FileChange) {
        self.edit(|State { summary, files }| match (files.get(&file), change) {
            (Some(true), FileChange::Removed) | (Some(_), FileChange::MovedAway) => {
                files.remove(&file);
                summary.files -= 1;
            }
            (Some(_), _) | (None, FileChange::MovedAway) => {}
            (None, _) => {
                summary.files += 1;
                if files.len() < MAX_KNOWN_FILES {
                    files.insert(file, change == FileChange::Made);
                }
            }
        });
    }

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn note_rows(&self, rows: u64) {
        self.edit(|state| state.summary.rows += rows);
    }

    /// What is known now.
    pub fn summary(&self) -> ActivitySummary {
        let state = self.0.lock();
        state.as_ref().map(|state| state.summary.clone()).unwrap_or_default()
    }
}
