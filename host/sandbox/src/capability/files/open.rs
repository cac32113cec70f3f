//! Opening a guest's file. wasmtime's own `open-at` would open anything, and wait for ever on a named pipe.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{OpenOptionsFollowExt, OpenOptionsMaybeDirExt, OpenOptionsSyncExt};
use cap_primitives::fs::{FollowSymlinks, Metadata, OpenOptions, read_link, stat};
use toolyard_disk::open_databases::{is_or_holds_a_database, is_reserved_name};
use toolyard_disk::{DatabaseInUse, SafeFile};
use wasmtime_wasi::filesystem::{self, Descriptor, Dir, OpenMode};
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, ErrorCode, OpenFlags, PathFlags};

use crate::activity::FileChange;

pub(super) enum Refusal {
    Database,
    /// A named pipe, a socket or a device.
    SpecialFile,
    Other(ErrorCode),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        if DatabaseInUse::caused(&error) {
            Self::Database
        } else {
            Self::Other(error.into())
        }
    }
}

pub(super) struct Request {
    pub folder: Dir,
    pub path: String,
    pub follow: PathFlags,
    pub how: OpenFlags,
    pub flags: DescriptorFlags,
}

pub(super) struct Opened {
    pub descriptor: Descriptor,
    pub file: SafeFile,
    /// What opening it did, if that made or emptied it.
    pub change: Option<FileChange>,
}

fn is_special(metadata: &Metadata) -> bool {
    !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink())
}

impl Request {
    /// This blocks.
    pub fn open(self) -> Result<Opened, Refusal> {
        let Self {
            folder,
            path,
            follow,
            how,
            flags,
        } = self;
        let path = Path::new(&path);
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
        let synced = DescriptorFlags::FILE_INTEGRITY_SYNC
            | DescriptorFlags::DATA_INTEGRITY_SYNC
            | DescriptorFlags::REQUESTED_WRITE_SYNC;
        if flags.intersects(synced) {
            return Err(Refusal::Other(ErrorCode::Unsupported));
        }
        if how.contains(OpenFlags::DIRECTORY) && (changes || how.contains(OpenFlags::EXCLUSIVE)) {
            return Err(Refusal::Other(ErrorCode::Invalid));
        }
        let mut mode = OpenMode::empty();
        mode.set(OpenMode::WRITE, changes || flags.contains(DescriptorFlags::WRITE));
        mode.set(
            OpenMode::READ,
            flags.contains(DescriptorFlags::READ) || !flags.contains(DescriptorFlags::WRITE),
        );
        if mode.contains(OpenMode::WRITE) && folder.perms.write_not_permitted() {
            return Err(Refusal::Other(ErrorCode::NotPermitted));
        }

        // Opening a device can itself do something, so the file is looked at first.
        let follow = if follow.contains(PathFlags::SYMLINK_FOLLOW) {
            FollowSymlinks::Yes
        } else {
            FollowSymlinks::No
        };
        let before = stat(&folder.dir, path, follow).ok();
        match &before {
            Some(metadata) if is_special(metadata) => return Err(Refusal::SpecialFile),
            None if changes && leads_to_a_reserved_name(&folder.dir, path) => return Err(Refusal::Database),
            _ => {}
        }
        let mut options = OpenOptions::new();
        options
            .read(mode.contains(OpenMode::READ))
            .write(mode.contains(OpenMode::WRITE));
        options
            .create(how.contains(OpenFlags::CREATE))
            .create_new(how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE));
        // A named pipe that takes the file's place at the last moment must not block either.
        options.follow(follow).nonblock(true);
        // On Windows, what is opened as a possible folder cannot be renamed or removed until it is closed.
        options.maybe_dir(before.as_ref().is_some_and(Metadata::is_dir));
        let (file, metadata) = SafeFile::open_with(before.as_ref(), || {
            cap_primitives::fs::open(&folder.dir, path, &options)
        })?;
        if is_special(&metadata) {
            return Err(Refusal::SpecialFile);
        }
        if how.contains(OpenFlags::DIRECTORY) && !metadata.is_dir() {
            return Err(Refusal::Other(ErrorCode::NotDirectory));
        }
        // The file is emptied only now that it is known not to be a database.
        let empties = how.contains(OpenFlags::TRUNCATE) && before.is_some();
        if how.contains(OpenFlags::TRUNCATE) && (empties || metadata.len() > 0) {
            file.file().set_len(0)?;
        }
        let descriptor = share(file.file(), &metadata, &folder, mode)?;
        let change = if empties {
            Some(FileChange::Changed)
        } else {
            Some(FileChange::Made).filter(|_| changes && before.is_none())
        };
        Ok(Opened {
            descriptor,
            file,
            change,
        })
    }
}

/// A descriptor for the guest that is never the file's last owner, so that only a [`SafeFile`] closes it.
fn share(file: &Arc<File>, metadata: &Metadata, folder: &Dir, mode: OpenMode) -> io::Result<Descriptor> {
    if metadata.is_dir() {
        let mut dir = folder.clone();
        dir.dir = file.clone();
        dir.open_mode = mode;
        return Ok(Descriptor::Dir(dir));
    }
    // wasmtime's constructor takes a file for its own, so it gets a stand-in.
    let mut shared = filesystem::File::new(folder.dir.try_clone()?, folder.perms, mode, true);
    shared.file = file.clone();
    Ok(Descriptor::File(shared))
}

/// Whether SQLite would take `path` for part of an open database. This blocks.
pub(super) fn has_reserved_name(folder: &File, path: &Path) -> bool {
    let parent = || {
        stat(
            folder,
            &Path::new(".").join(path.parent().unwrap_or(path)),
            FollowSymlinks::Yes,
        )
    };
    path.file_name().is_some_and(|name| is_reserved_name(name, parent))
}

/// Whether making a file at `path` would make one with a reserved name, at the end of any symlinks. This blocks.
fn leads_to_a_reserved_name(folder: &File, path: &Path) -> bool {
    // Opening a file gives up after this many symlinks too.
    const MOST_LINKS: usize = 40;
    let target = |link: &PathBuf| Some(link.parent()?.join(read_link(folder, link).ok()?));
    std::iter::successors(Some(path.to_owned()), target)
        .take(MOST_LINKS + 1)
        .any(|path| has_reserved_name(folder, &path))
}

/// Whether making, moving, linking or removing `path` would disturb an open database. This blocks.
pub(super) fn disturbs_a_database(folder: &File, path: &Path) -> bool {
    has_reserved_name(folder, path)
        || stat(folder, path, FollowSymlinks::No).is_ok_and(|entry| is_or_holds_a_database(&entry))
}

/// Gives a file the permissions of the one whose place it is about to take. This blocks.
///
/// Programs save by renaming a new file over the old, and WASI has no way for them to keep a private file private.
pub(super) fn inherit_permissions((from, new): (&File, &Path), (to, old): (&File, &Path)) -> io::Result<()> {
    let file_at = |folder, path| stat(folder, path, FollowSymlinks::No).ok().filter(Metadata::is_file);
    let Some((_, replaced)) = file_at(from, new).zip(file_at(to, old)) else {
        return Ok(());
    };
    let permissions = replaced.permissions();
    #[cfg(unix)]
    let permissions = {
        use cap_primitives::fs::{Permissions, PermissionsExt};
        Permissions::from_mode(permissions.mode() & 0o777)
    };
    cap_primitives::fs::set_permissions(from, new, permissions)
}
