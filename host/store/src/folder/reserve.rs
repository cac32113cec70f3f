//! The space that a home sets aside, so that revoking and pruning work on a full disk.

use std::path::{Path, PathBuf};

use toolyard_disk::{self as disk, AtPath, FileError};

const RESERVE_BYTES: usize = 512 << 10;

/// A file whose only use is to be deleted. All of its methods block.
#[derive(Clone, Debug)]
pub struct Reserve(pub(super) PathBuf);

impl Reserve {
    /// Sets the space aside, if that has not been done and the disk has it.
    pub fn keep(&self) {
        if !self.0.exists() {
            // The bytes are random, since a file system may compress anything else to nothing.
            let mut filler = vec![0; RESERVE_BYTES];
            rand::fill(&mut filler[..]);
            _ = disk::replace(&self.0, &filler[..]);
        }
    }

    /// Frees the space, and says whether there was any.
    pub fn release(&self) -> bool {
        std::fs::remove_file(&self.0).is_ok()
    }

    /// Saves one of the home's JSON or TOML files, even on a full disk.
    pub fn save(&self, path: &Path, text: &str) -> Result<(), FileError> {
        let write = || match disk::replace(path, text.as_bytes()) {
            Err(error) if disk::is_full(&error) => disk::overwrite(path, text).map_err(|_| error),
            written => written,
        };
        match write() {
            Err(error) if disk::is_full(&error) && self.release() => write().at(path),
            written => written.at(path),
        }
    }
}
