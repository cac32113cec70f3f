//! Telling whether a file has changed, without opening it.

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

/// What the system says of a file. It differs after any change to the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// With the time of the last change of any kind, this catches a copy that keeps its source's time.
    #[cfg(unix)]
    inode: u64,
    #[cfg(unix)]
    changed: (i64, i64),
}

impl Stamp {
    /// Reads a file's stamp, or returns `None` if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from)
    }
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: metadata.ino(),
            #[cfg(unix)]
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}
