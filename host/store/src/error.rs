use std::path::PathBuf;

use toolyard_disk::FileError;
use toolyard_net::BoxError;

/// Why a store could not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One of its files could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The cluster's database is away, or refused.
    #[error("the cluster's database is unavailable: {0}")]
    Unavailable(#[source] BoxError),
    /// Nothing has been read from the cluster's database so far.
    #[error("the cluster's database has not answered yet")]
    NotYetRead,
    /// The cluster has no schema for this plugin.
    #[error("{0} has no schema in the cluster; run `toolyard db init` again")]
    NoSchema(String),
    /// This file has a format that this release does not know.
    #[error("{} was written by a newer release", .0.display())]
    NewerFormat(PathBuf),
    /// A record holds a value of another type than its column's.
    #[error("column {0} of one of the host's own tables holds a value of the wrong type")]
    WrongType(usize),
    /// A folder keeps its records in SQLite, which this build lacks.
    #[error("this build cannot keep records in a folder; turn on the `sqlite` feature")]
    NoSqlite,
}

impl Error {
    /// Whether the cause is a full disk.
    pub fn is_full_disk(&self) -> bool {
        matches!(self, Self::File(error) if error.is_full_disk())
    }
}
