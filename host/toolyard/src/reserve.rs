//! Revoking and pruning on a full disk, for which the home keeps some space.

use std::path::{Path, PathBuf};

use crate::error::AtPath;
use crate::{Error, Home, disk};

const RESERVE_BYTES: usize = 512 << 10;

/// All of these block.
impl Home {
    fn reserve(&self) -> PathBuf {
        self.data().join("reserve")
    }

    /// Sets the space aside, if that has not been done and the disk has it.
    pub(crate) fn keep_reserve(&self) {
        if !self.reserve().exists() {
            // Random, since a file system may compress anything else to nothing.
            let mut filler = vec![0; RESERVE_BYTES];
            rand::fill(&mut filler[..]);
            _ = disk::replace(&self.reserve(), &filler[..]);
        }
    }

    /// Frees the space, and says whether there was any.
    pub(crate) fn release_reserve(&self) -> bool {
        std::fs::remove_file(self.reserve()).is_ok()
    }

    /// Runs `work`, and if it finds the disk full, runs it again in the space that was set aside.
    pub(crate) fn with_reserve<T>(&self, mut work: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        match work() {
            Err(error) if error.is_full_disk() && self.release_reserve() => work(),
            result => result,
        }
    }

    /// Saves one of the home's JSON or TOML files, even on a full disk.
    pub(crate) fn save(&self, path: &Path, text: &str) -> Result<(), Error> {
        self.with_reserve(|| match disk::replace(path, text.as_bytes()) {
            Err(error) if disk::is_full(&error) => disk::overwrite(path, text).map_err(|_| error).at(path),
            saved => saved.at(path),
        })
    }
}
