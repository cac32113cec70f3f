//! Files that only their owner may read, and that survive a crash whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a private file for appending, making it and its folder if need be.
pub(crate) fn open_append(path: &Path) -> io::Result<File> {
    create_folder(folder_of(path))?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

/// Holds a lock across processes until the file is dropped.
pub(crate) fn lock(path: &Path) -> io::Result<File> {
    let file = open_append(path)?;
    file.lock()?;
    Ok(file)
}

/// Replaces a file atomically, with mode 0600. A symlink stays one.
pub(crate) fn replace(path: &Path, mut contents: impl io::Read) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    create_folder(folder_of(&path))?;
    let mut file = tempfile::NamedTempFile::new_in(folder_of(&path))?;
    io::copy(&mut contents, &mut file)?;
    file.flush()?;
    // `sudo toolyard key create` must not lock out the user that the host runs as.
    #[cfg(unix)]
    if let Ok(before) = fs::metadata(&path) {
        use std::os::unix::fs::MetadataExt;
        _ = std::os::unix::fs::fchown(file.as_file(), Some(before.uid()), Some(before.gid()));
    }
    file.as_file().sync_all()?;
    file.persist(&path)?;
    sync_folder(folder_of(&path))
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// What a folder holds, leaving out whatever cannot be read.
pub(crate) fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// A file's text, if it exists.
pub(crate) fn read_text(path: &Path) -> io::Result<Option<String>> {
    unless_missing(fs::read_to_string(path))
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
