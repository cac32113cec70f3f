//! Locks between processes, which end with the handle that holds them. They never keep anyone from reading or writing.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use cap_fs_ext::MetadataExt;
use cap_primitives::fs::Metadata;

#[cfg(windows)]
use crate::windows::locks as system;
use crate::{open_private, unless_missing};

#[cfg(not(windows))]
mod system {
    use super::*;

    pub fn lock(file: &File) -> io::Result<()> {
        file.lock()
    }

    pub fn try_lock(file: &File) -> Result<(), TryLockError> {
        file.try_lock()
    }

    pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
        file.try_lock_shared()
    }
}

/// Waits for a file's lock, and holds it until the file is dropped. Writing starts at the file's end.
pub fn lock(path: &Path) -> io::Result<File> {
    loop {
        let mut file = open_private(path)?;
        system::lock(&file)?;
        // Whoever held the lock may have put another file in this one's place.
        if is_at(&file, path)? {
            file.seek(SeekFrom::End(0))?;
            return Ok(file);
        }
    }
}

/// Takes the lock if nobody holds it in any way.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    system::try_lock(file)
}

/// Takes a share of the lock if nobody holds it alone.
pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    system::try_lock_shared(file)
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    // Windows tells a file's identity only through a handle. Elsewhere, the process may have no descriptor to spare.
    let named = if cfg!(windows) {
        File::open(path).and_then(|named| Metadata::from_file(&named))
    } else {
        path.metadata().map(Metadata::from_just_metadata)
    };
    let own = Metadata::from_file(file)?.ino();
    Ok(unless_missing(named)?.is_some_and(|named| named.ino() == own))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_locked_file_can_be_read_shortened_and_moved_and_is_seen_to_be_locked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("private/file");
        lock(&path).unwrap().write_all(b"one").unwrap();
        let mut held = lock(&path).unwrap();
        held.write_all(b" two").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"one two");
        held.set_len(2).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"on");

        let other = File::open(&path).unwrap();
        assert!(matches!(try_lock_shared(&other), Err(TryLockError::WouldBlock)));
        drop(held);
        try_lock_shared(&other).unwrap();
        assert!(try_lock(&open_private(&path).unwrap()).is_err());

        std::fs::rename(&path, folder.path().join("moved")).unwrap();
        crate::replace(&path, &b"new"[..]).unwrap();
        assert!(!is_at(&other, &path).unwrap());
        assert_eq!(std::fs::read(&path).unwrap(), b"new");
    }
}
