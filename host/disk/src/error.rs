use std::io;
use std::path::{Path, PathBuf};

/// A file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
pub struct FileError {
    /// The file.
    pub path: PathBuf,
    /// What the system said.
    pub source: io::Error,
}

impl FileError {
    /// Whether the failure says nothing about what the file holds, so that it may pass.
    pub fn may_pass(&self) -> bool {
        self.source.kind() != io::ErrorKind::InvalidData
    }

    /// Whether the disk or the user's quota is full.
    pub fn is_full_disk(&self) -> bool {
        crate::is_full(&self.source)
    }
}

/// Adds the file's path to an I/O error.
pub trait AtPath<T> {
    /// Says that the operation was on `path`.
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError {
            path: path.into(),
            source,
        })
    }
}
