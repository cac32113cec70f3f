//! `wasi:filesystem`. Each path is kept inside its folder by cap-std or wasmtime; this module adds
//! read-only calls, the cap on bytes written, and denials that say which grant is missing.

mod cached;
mod functions;
pub(crate) mod grant;
mod open;
mod reader;
mod writer;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use functions::link;
pub use grant::DirGrant;
use open::Refusal;
use reader::Reader;
use toolyard_disk::SafeFile;
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::{Descriptor, Dir};
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, ErrorCode, OpenFlags, PathFlags};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsResult};

use crate::activity::FileChange::Changed;
use crate::activity::{FileChange, FileId};
use crate::gate::Gate;
use crate::instance::State;
use crate::{Attempt, Failure, Lease};

/// What a new or changed directory entry counts for against `limits.write`.
const ENTRY_BYTES: u64 = 4096;

/// Libraries look in these for settings that they can do without, so a miss there explains no failure.
const SYSTEM_FOLDERS: [&str; 7] = ["bin", "dev", "etc", "proc", "sys", "usr", "~"];

type Fd = Resource<Descriptor>;

/// The files and folders that an instance has open.
#[derive(Default)]
pub(crate) struct OpenFiles {
    descriptors: HashMap<u32, Opening>,
    /// A stream keeps its file open after the descriptor has gone, so these are kept apart.
    held: Vec<(SafeFile, Lease)>,
    /// The leases of the granted folders that are opened anew at each use, by descriptor.
    reopened: HashMap<u32, Lease>,
}

impl OpenFiles {
    fn of(&self, fd: &Fd) -> Opening {
        self.descriptors.get(&fd.rep()).copied().unwrap_or_default()
    }

    pub fn close_unused(&mut self) {
        self.held.retain(|(file, _)| file.is_shared());
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }
}

/// How a descriptor came to be open.
#[derive(Clone, Copy, Default)]
struct Opening {
    origin: Origin,
    /// The path that it was opened at.
    id: FileId,
    /// Whether it is known to be on a local file system, which describes an open file without waiting.
    is_local: bool,
}

#[derive(Clone, Copy, Default)]
enum Origin {
    /// The granted folder at this index.
    Grant(usize),
    /// Something inside it.
    Within(usize),
    /// An empty stand-in for `/`. Without it, the guest's libc would fail an ungranted path by
    /// itself, and the host could not say which grant is missing.
    #[default]
    Ungranted,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// Runtimes look for many files that they do not need, so a refusal is not logged.
    Probe,
    Read,
    List,
    Write,
}

impl State {
    fn preopens(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let settings = self.gate.settings.clone();
        let empty = self.gate.budgets().empty_folder.clone();
        let granted = settings
            .grants
            .dirs
            .iter()
            .enumerate()
            .map(|(index, dir)| (dir.descriptor(&empty), dir.guest(), Origin::Grant(index)));
        let has_root = settings.grants.dirs.iter().any(|dir| dir.guest() == "/");
        let root = (!has_root).then(|| (empty.get(), "/", Origin::Ungranted));
        let mut preopens = Vec::new();
        for (descriptor, guest, origin) in granted.chain(root) {
            let Some(descriptor) = descriptor else { continue };
            let fd = self.table.push(descriptor)?;
            let opening = Opening {
                origin,
                id: FileId::default().join(guest),
                is_local: matches!(origin, Origin::Grant(index) if settings.grants.dirs[index].is_local),
            };
            self.files.descriptors.insert(fd.rep(), opening);
            preopens.push((fd, guest.to_owned()));
        }
        Ok(preopens)
    }

    fn refuse<T>(&self, denial: Failure) -> FsResult<T> {
        self.gate.deny(denial);
        Err(ErrorCode::NotPermitted.into())
    }

    /// Decides whether this call may use `path` under `fd`, and returns the grant's index.
    fn permit(&mut self, fd: &Fd, path: &str, access: Access) -> FsResult<usize> {
        let settings = self.gate.settings.clone();
        let origin = self.files.of(fd).origin;
        let may_write = || match origin {
            Origin::Grant(index) | Origin::Within(index) if settings.grants.dirs[index].is_private => {
                self.gate.may_change_private_folders()
            }
            _ => self.gate.is_writable(),
        };
        if access == Access::Write && !may_write() {
            return self.refuse(Failure::read_only(&settings.name, "change files"));
        }
        let (Origin::Grant(index) | Origin::Within(index)) = origin else {
            let denial = self.ungranted(path, access);
            if access != Access::Probe {
                return self.refuse(denial);
            }
            if !SYSTEM_FOLDERS.contains(&path.split('/').next().unwrap_or_default()) {
                self.gate.call().denial.get_or_insert(denial);
            }
            return Err(ErrorCode::NoEntry.into());
        };
        let dir = &settings.grants.dirs[index];
        if access == Access::Write && !dir.is_writable() {
            let host = dir.host().to_string_lossy();
            let guest = dir.guest();
            return self.refuse(Failure::not_granted(
                &settings.name,
                format_args!("write in {guest}"),
                &["dir", &host, "--guest", guest, "--write"],
            ));
        }
        if let Origin::Grant(_) = origin {
            match dir.reopen(access == Access::Write) {
                Ok(Some(descriptor)) => {
                    if let Entry::Vacant(place) = self.files.reopened.entry(fd.rep()) {
                        place.insert(self.gate.take_descriptors(1).map_err(|_| ErrorCode::Busy)?);
                    }
                    *self.table.get_mut(fd)? = descriptor;
                }
                Ok(None) => {}
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(ErrorCode::NoEntry.into()),
                Err(error) => {
                    let message = format!(
                        "{} must be a real folder, not a symlink or a file: {error}",
                        dir.host().display()
                    );
                    return self.refuse(Failure::new("PERMISSION_DENIED", message));
                }
            }
        }
        Ok(index)
    }

    fn ungranted(&self, path: &str, access: Access) -> Failure {
        let settings = self.settings();
        let path = PathBuf::from_iter(
            Path::new("/")
                .join(&path[..path.floor_char_boundary(1024)])
                .components(),
        );
        let folder = if access == Access::List {
            &path
        } else {
            path.parent().unwrap_or(&path)
        }
        .to_string_lossy();
        // A folder that the plugin asked for by name has no place on the host until the operator picks one.
        let mut words = match settings
            .wanted_dirs
            .get()
            .into_iter()
            .flatten()
            .find(|wanted| path.starts_with(wanted))
        {
            Some(wanted) => vec!["dir", "FOLDER", "--guest", wanted],
            None if folder == "/" => vec!["dir", "FOLDER", "--guest", "/"],
            None => vec!["dir", &folder],
        };
        if access == Access::Write {
            words.push("--write");
        }
        let verb = if access == Access::Write { "write" } else { "read" };
        Failure::not_granted(&settings.name, format_args!("{verb} {}", path.display()), &words)
    }

    fn permit_change(&mut self, fd: &Fd, path: &str, bytes: u64) -> FsResult<usize> {
        let index = self.permit(fd, path, Access::Write)?;
        writer::charge(&self.gate, bytes).map_err(|_| ErrorCode::Quota)?;
        Ok(index)
    }

    /// Like [`Self::permit_change`], for making, moving, linking or removing an entry of a folder.
    fn permit_entry(&mut self, fd: &Fd, path: &str, bytes: u64) -> FsResult<()> {
        self.permit_change(fd, path, bytes)?;
        // Windows cannot move or remove a folder that is still open.
        self.files.close_unused();
        if open::disturbs_a_database(&self.folder(fd)?.dir, path.as_ref()) {
            return self.refuse(self.database_in_use(path));
        }
        Ok(())
    }

    /// Checks only the name, since asking to make a folder that exists is harmless even if it holds a database.
    fn permit_new_folder(&mut self, fd: &Fd, path: &str) -> FsResult<()> {
        if open::has_reserved_name(&self.folder(fd)?.dir, path.as_ref()) {
            return self.refuse(self.database_in_use(path));
        }
        Ok(())
    }

    fn keep_permissions(&mut self, (from, new): (&Fd, &str), (to, old): (&Fd, &str)) -> FsResult<()> {
        let (from, to) = (self.folder(from)?, self.folder(to)?);
        // Some file systems have no permissions, and a file may be another user's. Neither stops a rename.
        _ = open::inherit_permissions((&from.dir, new.as_ref()), (&to.dir, old.as_ref()));
        Ok(())
    }

    fn database_in_use(&self, path: &str) -> Failure {
        let name = &self.settings().name;
        let path = &path[..path.floor_char_boundary(1024)];
        let why = "it is, or holds, part of a database that this host has open, which could lose rows";
        Failure::own(
            "PERMISSION_DENIED",
            format!("{name} may not use {path} as a file: {why}"),
        )
        .quoting(path)
    }

    fn id_of(&self, fd: &Fd, path: &str) -> FileId {
        self.files.of(fd).id.join(path)
    }

    fn folder(&self, fd: &Fd) -> FsResult<Dir> {
        match self.table.get(fd)? {
            Descriptor::Dir(folder) => Ok(folder.clone()),
            Descriptor::File(_) => Err(ErrorCode::NotDirectory.into()),
        }
    }

    /// Announces a change to `path` under `fd`.
    fn attempt(&self, fd: &Fd, path: &str, how: FileChange) -> FsResult<PendingChange> {
        Ok(PendingChange {
            attempt: self.gate.attempt("change files").map_err(|_| ErrorCode::NotPermitted)?,
            gate: self.gate.clone(),
            file: self.id_of(fd, path),
            how,
        })
    }

    async fn open(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
        if changes || flags.contains(DescriptorFlags::WRITE) {
            self.gate.enter_disk_thread().await;
        }
        let is_local = self.prepare_lookup(&fd, &path).await;
        let index = if changes {
            self.permit_change(&fd, &path, ENTRY_BYTES)?
        } else if flags.contains(DescriptorFlags::WRITE) {
            self.permit(&fd, &path, Access::Write)?
        } else {
            self.permit(
                &fd,
                &path,
                if how.contains(OpenFlags::DIRECTORY) {
                    Access::List
                } else {
                    Access::Read
                },
            )?
        };
        self.files.close_unused();
        let lease = self.gate.take_descriptors(1).map_err(|_| ErrorCode::Busy)?;
        let request = open::Request {
            folder: self.folder(&fd)?,
            path: path.clone(),
            follow,
            how,
            flags,
        };
        let pending = changes.then(|| self.attempt(&fd, &path, Changed)).transpose()?;
        let opened = request.open();
        if let Some(pending) = pending {
            let how = opened.as_ref().ok().and_then(|opened| opened.change);
            let has_happened = how.is_some();
            PendingChange {
                how: how.unwrap_or(Changed),
                ..pending
            }
            .settle(has_happened);
        }
        let id = self.id_of(&fd, &path);
        let settings = self.settings();
        let problem = match opened {
            Ok(opened) => {
                self.files.held.push((opened.file, lease));
                let fd = self.table.push(opened.descriptor)?;
                let origin = Origin::Within(index);
                self.files
                    .descriptors
                    .insert(fd.rep(), Opening { origin, id, is_local });
                return Ok(fd);
            }
            Err(Refusal::Database) => return self.refuse(self.database_in_use(&path)),
            Err(Refusal::SpecialFile) => {
                format!(
                    "open {}, which is not a regular file or a folder",
                    &path[..path.floor_char_boundary(1024)]
                )
            }
            Err(Refusal::Other(ErrorCode::NotPermitted)) => {
                format!(
                    "follow a path that leads out of {}",
                    settings.grants.dirs[index].guest()
                )
            }
            Err(Refusal::Other(code)) => return Err(code.into()),
        };
        let denial = Failure::own("PERMISSION_DENIED", format!("{} may not {problem}", settings.name));
        self.refuse(denial.quoting(&path[..path.floor_char_boundary(1024)]))
    }

    fn guard(&mut self, stream: Resource<DynOutputStream>, file: FileId) -> FsResult<Resource<DynOutputStream>> {
        let inner = self.table.delete(stream)?;
        Ok(self.table.push::<DynOutputStream>(Box::new(writer::Writer {
            inner,
            file,
            gate: self.gate.clone(),
        }))?)
    }

    fn reader(&mut self, fd: &Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let Descriptor::File(file) = self.table.get(fd)? else {
            return Err(ErrorCode::IsDirectory.into());
        };
        let reader = Reader::new(file.file.clone(), offset, self.files.of(fd).is_local, self.gate.clone());
        Ok(self.table.push::<DynInputStream>(Box::new(reader))?)
    }

    /// Moves the guest to where it may block, unless the kernel has `path` in memory. Says whether it has.
    async fn prepare_lookup(&mut self, fd: &Fd, path: &str) -> bool {
        let is_cached = self.files.of(fd).is_local
            && !self.gate.may_block()
            && self
                .folder(fd)
                .is_ok_and(|folder| cached::knows_path(&folder.dir, path));
        if !is_cached {
            self.gate.enter_disk_thread().await;
        }
        is_cached
    }

    /// Moves the guest to where it may block, unless `fd` can be described without waiting.
    async fn prepare_describing(&mut self, fd: &Fd) {
        if !self.files.of(fd).is_local {
            self.gate.enter_disk_thread().await;
        }
    }

    /// The operator's own programs would follow such a link out of the folder.
    fn permit_link_to(&self, target: &str) -> FsResult<()> {
        use std::path::Component::{CurDir, Normal};
        if Path::new(target)
            .components()
            .all(|part| matches!(part, Normal(_) | CurDir))
        {
            return Ok(());
        }
        self.refuse(Failure::own(
            "PERMISSION_DENIED",
            format!(
                "{} may not make a symlink that is absolute or holds `..`",
                self.settings().name
            ),
        ))
    }
}

/// A change to one file that has been announced.
struct PendingChange {
    attempt: Attempt,
    gate: Arc<Gate>,
    file: FileId,
    how: FileChange,
}

impl PendingChange {
    fn settle(self, has_happened: bool) {
        self.attempt.settle(has_happened);
        if has_happened {
            self.gate.note(|activity| activity.note_file(self.file, self.how));
        }
    }
}
