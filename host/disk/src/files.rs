//! Files that only their owner may read, and that survive a crash whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

#[cfg(not(windows))]
use std::fs::rename as rename_over;

#[cfg(windows)]
use crate::windows::rename_over;
use crate::{SafeFile, create_folder, inherit_owner, make_private};

/// Opens a private file to read and write, making it and its folder if need be. It is not opened for appending, since
/// Windows could then not shorten it.
pub fn open_private(path: &Path) -> io::Result<File> {
    create_folder(folder_of(path))?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let needs_access_list = cfg!(windows) && !path.exists();
    let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
    if needs_access_list {
        unless_missing(make_private(path))?;
    }
    unless_missing(inherit_owner(path))?;
    Ok(file)
}

/// Replaces a file atomically, with one that is private. A symlink stays one.
pub fn replace(path: &Path, mut contents: impl io::Read) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    create_folder(folder_of(&path))?;
    let mut file = tempfile::NamedTempFile::new_in(folder_of(&path))?;
    // On Unix it is private already, and some file systems there refuse to set a mode.
    if cfg!(windows) {
        make_private(file.path())?;
    }
    io::copy(&mut contents, &mut file)?;
    // It may be the old file, which Windows wants closed.
    drop(contents);
    file.flush()?;
    // `sudo toolyard key create` must not lock out the user that the host runs as.
    inherit_owner(file.path())?;
    #[cfg(unix)]
    if let Ok(before) = fs::metadata(&path) {
        use std::os::unix::fs::MetadataExt;
        _ = std::os::unix::fs::fchown(file.as_file(), Some(before.uid()), Some(before.gid()));
    }
    file.as_file().sync_all()?;
    // On Windows, `persist` fails while anyone has the old file open, and the standard library's rename does not.
    let (_, written) = file.keep()?;
    rename_over(&written, &path).inspect_err(|_| _ = fs::remove_file(&written))?;
    sync_folder(folder_of(&path))
}

/// Deletes a folder and all that is in it, even where a program has made its own folders read-only, as Go does.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if fs::remove_dir_all(folder).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        let mut pending = vec![folder.to_owned()];
        while let Some(folder) = pending.pop() {
            fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            let inner = entries(&folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(inner.map(|entry| entry.path()));
        }
    }
    unless_missing(fs::remove_dir_all(folder)).map(drop)
}

/// Whether an error says that the disk or the user's quota is full.
pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Writes JSON or TOML over a file's own blocks, for a disk that has no others. It is not atomic, as [`replace`] is.
pub fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(path)?;
    // White space means nothing in either format, so the file is valid after each of these steps.
    let length = file.seek(SeekFrom::End(0))? as usize;
    file.write_all(&b" ".repeat(text.len().saturating_sub(length)))?;
    file.rewind()?;
    file.write_all(&[text.as_bytes(), &b" ".repeat(length.saturating_sub(text.len()))].concat())?;
    file.set_len(text.len() as u64)?;
    file.sync_all()
}

/// Whether this is known to be on ext4, XFS, Btrfs, F2FS or tmpfs. Others may ask a server or a program about any file.
pub fn is_on_a_local_file_system(file: &File) -> bool {
    #[cfg(target_os = "linux")]
    {
        const LOCAL: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];
        rustix::fs::fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
    }
    #[cfg(not(target_os = "linux"))]
    {
        _ = file;
        false
    }
}

/// Makes the names in a folder durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(path)?.sync_all()
    } else {
        Ok(())
    }
}

/// What a folder holds, leaving out whatever cannot be read.
pub fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// A file's text, if it exists.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    unless_missing(SafeFile::open(path).and_then(io::read_to_string))
}

/// Turns "no such file" into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Where `path` really is, or would be if it existed.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => real_path(parent).join(name),
            _ => path.into(),
        })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
