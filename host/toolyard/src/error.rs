use std::io;
use std::path::{Path, PathBuf};

/// Why the host, or a change to its home, failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The config is not valid.
    #[error("{file}:{line}: {problem}")]
    Config {
        /// The file.
        file: String,
        /// The line, from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
    /// The config of a running host has become blank.
    #[error(
        "{} is empty or missing, which a running host takes for an accident; write it again, or if you mean the defaults, put the line `[plugins]` in it",
        .0.display()
    )]
    BlankConfig(PathBuf),
    /// `keys.json` cannot be understood.
    #[error("{} is damaged ({problem}), so no key works and it will not be overwritten; repair it, or move it away to start again", path.display())]
    DamagedKeys {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The journal cannot be written or read.
    #[error("the journal {0}")]
    Journal(String),
    /// The cluster's database is away, or refused.
    #[error("the cluster's database is unavailable: {0}")]
    Cluster(String),
    /// A server could not be reached, for this reason. Trying later may help.
    #[error("{0} could not be reached: {1}")]
    Unreachable(String, String),
    /// What was asked cannot be done. The text says why.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Whether a file could not be read or written, which says nothing about what it holds and may pass.
    pub(crate) fn is_io_failure(&self) -> bool {
        matches!(self, Self::File { cause, .. } if cause.kind() != io::ErrorKind::InvalidData)
    }

    pub(crate) fn is_full_disk(&self) -> bool {
        matches!(self, Self::File { cause, .. } if crate::disk::is_full(cause))
    }
}

/// Adds the file's path to an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| cause.downcast().unwrap_or_else(|cause| Error::File { path: path.into(), cause }))
    }
}
