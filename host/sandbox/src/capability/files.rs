//! `wasi:filesystem`. Each path is kept inside its folder by cap-std or wasmtime; this module adds
//! read-only calls, the cap on bytes written, and denials that say which grant is missing.
//!
//! Every function of a descriptor is replaced here, since each must first move the guest to where it may block.

pub(crate) mod grant;
mod open;
mod stream;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

pub use grant::DirGrant;
use open::Refusal;
use toolyard_disk::SafeFile;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, Dir, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    Advice, DescriptorFlags, ErrorCode, HostDescriptor, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::{WASI_VERSION, for_guest};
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
    /// Where each of its descriptors came from.
    origins: HashMap<u32, Origin>,
    /// A stream keeps its file open after the descriptor has gone, so these are kept apart.
    held: Vec<(SafeFile, Lease)>,
    /// The leases of the granted folders that are opened anew at each use, by descriptor.
    reopened: HashMap<u32, Lease>,
}

impl OpenFiles {
    pub fn close_unused(&mut self) {
        self.held.retain(|(file, _)| file.is_shared());
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }
}

#[derive(Clone, Copy)]
enum Origin {
    /// The granted folder at this index.
    Grant(usize),
    /// Something inside it.
    Within(usize),
    /// An empty stand-in for `/`. Without it, the guest's libc would fail an ungranted path by
    /// itself, and the host could not say which grant is missing.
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
            self.files.origins.insert(fd.rep(), origin);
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
        let origin = self.files.origins.get(&fd.rep()).copied().unwrap_or(Origin::Ungranted);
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
        let path = Path::new("/").join(&path[..path.floor_char_boundary(1024)]);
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
        stream::charge(&self.gate, bytes).map_err(|_| ErrorCode::Quota)?;
        Ok(index)
    }

    /// Like [`Self::permit_change`], for making, moving, linking or removing an entry of a folder.
    fn permit_entry(&mut self, fd: &Fd, path: &str, bytes: u64) -> FsResult<()> {
        self.permit_change(fd, path, bytes)?;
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
        Failure::new(
            "PERMISSION_DENIED",
            format!("{name} may not use {path} as a file: {why}"),
        )
    }

    fn folder(&self, fd: &Fd) -> FsResult<Dir> {
        match self.table.get(fd)? {
            Descriptor::Dir(folder) => Ok(folder.clone()),
            Descriptor::File(_) => Err(ErrorCode::NotDirectory.into()),
        }
    }

    fn attempt(&self) -> FsResult<Attempt> {
        Ok(self.gate.attempt("change files").map_err(|_| ErrorCode::NotPermitted)?)
    }

    fn open(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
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
        let attempt = if changes { Some(self.attempt()?) } else { None };
        let opened = request.open();
        if let Some(attempt) = attempt {
            attempt.settle(opened.as_ref().is_ok_and(|opened| opened.has_changed));
        }
        let settings = self.settings();
        let problem = match opened {
            Ok(opened) => {
                self.files.held.push((opened.file, lease));
                let fd = self.table.push(opened.descriptor)?;
                self.files.origins.insert(fd.rep(), Origin::Within(index));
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
        self.refuse(Failure::new(
            "PERMISSION_DENIED",
            format!("{} may not {problem}", settings.name),
        ))
    }

    fn guard(&mut self, stream: Resource<DynOutputStream>) -> FsResult<Resource<DynOutputStream>> {
        let inner = self.table.delete(stream)?;
        Ok(self.table.push::<DynOutputStream>(Box::new(stream::Guarded {
            inner,
            gate: self.gate.clone(),
        }))?)
    }

    fn guard_input(&mut self, stream: Resource<DynInputStream>) -> FsResult<Resource<DynInputStream>> {
        let inner = self.table.delete(stream)?;
        Ok(self.table.push::<DynInputStream>(Box::new(stream::Guarded {
            inner,
            gate: self.gate.clone(),
        }))?)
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
        self.refuse(Failure::new(
            "PERMISSION_DENIED",
            format!(
                "{} may not make a symlink that is absolute or holds `..`",
                self.settings().name
            ),
        ))
    }
}

/// Makes a change, and records whether it happened.
async fn change<T>(attempt: Attempt, work: impl Future<Output = FsResult<T>>) -> FsResult<T> {
    let result = work.await;
    attempt.settle(result.is_ok());
    result
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut preopens = linker.instance(&format!("wasi:filesystem/preopens@{WASI_VERSION}"))?;
    preopens.func_wrap("get-directories", |mut store, ()| Ok((store.data_mut().preopens()?,)))?;

    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI_VERSION}"))?;
    types.func_wrap_async(
        "[method]descriptor.is-same-object",
        |mut store, (one, other): (Fd, Fd)| {
            Box::new(async move {
                let state: &mut State = store.data_mut();
                let is_allowed = state.gate.confirm_for_files().await.is_ok();
                Ok((is_allowed && state.filesystem().is_same_object(one, other).await?,))
            })
        },
    )?;
    macro_rules! replace {
        ($state:ident; $($name:literal($($param:ident: $type:ty),*) $body:block)*) => {$(
            types.func_wrap_async(concat!("[method]descriptor.", $name), |mut store, ($($param,)*): ($($type,)*)| {
                Box::new(async move {
                    let $state: &mut State = store.data_mut();
                    let result: FsResult<_> = match $state.gate.confirm_for_files().await {
                        Ok(()) => async $body.await,
                        Err(_) => Err(ErrorCode::NotPermitted.into()),
                    };
                    Ok((for_guest(result.map_err(FsError::downcast))?,))
                })
            })?;
        )*};
    }
    replace! { state;
        "open-at"(fd: Fd, follow: PathFlags, path: String, how: OpenFlags, flags: DescriptorFlags) {
            state.open(fd, follow, path, how, flags)
        }
        "stat-at"(fd: Fd, follow: PathFlags, path: String) {
            state.permit(&fd, &path, Access::Probe)?;
            state.filesystem().stat_at(fd, follow, path).await
        }
        "metadata-hash-at"(fd: Fd, follow: PathFlags, path: String) {
            state.permit(&fd, &path, Access::Probe)?;
            state.filesystem().metadata_hash_at(fd, follow, path).await
        }
        "stat"(fd: Fd) {
            state.filesystem().stat(fd).await
        }
        "metadata-hash"(fd: Fd) {
            state.filesystem().metadata_hash(fd).await
        }
        "get-type"(fd: Fd) {
            state.filesystem().get_type(fd).await
        }
        "get-flags"(fd: Fd) {
            state.filesystem().get_flags(fd).await
        }
        "advise"(fd: Fd, offset: u64, length: u64, advice: Advice) {
            state.filesystem().advise(fd, offset, length, advice).await
        }
        "sync"(fd: Fd) {
            state.filesystem().sync(fd).await
        }
        "sync-data"(fd: Fd) {
            state.filesystem().sync_data(fd).await
        }
        "read-directory"(fd: Fd) {
            state.filesystem().read_directory(fd).await
        }
        "read"(fd: Fd, length: u64, offset: u64) {
            state.filesystem().read(fd, length, offset).await
        }
        "read-via-stream"(fd: Fd, offset: u64) {
            let stream = state.filesystem().read_via_stream(fd, offset)?;
            state.guard_input(stream)
        }
        "write-via-stream"(fd: Fd, offset: u64) {
            state.permit(&fd, "", Access::Write)?;
            let stream = state.filesystem().write_via_stream(fd, offset)?;
            state.guard(stream)
        }
        "append-via-stream"(fd: Fd) {
            state.permit(&fd, "", Access::Write)?;
            let stream = state.filesystem().append_via_stream(fd)?;
            state.guard(stream)
        }
        "write"(fd: Fd, bytes: Vec<u8>, offset: u64) {
            state.permit_change(&fd, "", bytes.len() as u64)?;
            change(state.attempt()?, state.filesystem().write(fd, bytes, offset)).await
        }
        "set-size"(fd: Fd, size: u64) {
            let before = state.filesystem().stat(Resource::new_borrow(fd.rep())).await?.size;
            state.permit_change(&fd, "", size.saturating_sub(before))?;
            change(state.attempt()?, state.filesystem().set_size(fd, size)).await
        }
        "set-times"(fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) {
            state.permit_change(&fd, "", 0)?;
            change(state.attempt()?, state.filesystem().set_times(fd, accessed, modified)).await
        }
        "set-times-at"(fd: Fd, follow: PathFlags, path: String, accessed: NewTimestamp, modified: NewTimestamp) {
            state.permit_change(&fd, &path, 0)?;
            change(state.attempt()?, state.filesystem().set_times_at(fd, follow, path, accessed, modified)).await
        }
        "create-directory-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, ENTRY_BYTES)?;
            state.permit_new_folder(&fd, &path)?;
            change(state.attempt()?, state.filesystem().create_directory_at(fd, path)).await
        }
        "remove-directory-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, 0)?;
            change(state.attempt()?, state.filesystem().remove_directory_at(fd, path)).await
        }
        "unlink-file-at"(fd: Fd, path: String) {
            state.permit_entry(&fd, &path, 0)?;
            change(state.attempt()?, state.filesystem().unlink_file_at(fd, path)).await
        }
        "rename-at"(from: Fd, old: String, to: Fd, new: String) {
            state.permit_entry(&from, &old, 0)?;
            state.permit_entry(&to, &new, 0)?;
            state.keep_permissions((&from, &old), (&to, &new))?;
            change(state.attempt()?, state.filesystem().rename_at(from, old, to, new)).await
        }
        "link-at"(from: Fd, follow: PathFlags, old: String, to: Fd, new: String) {
            state.permit_entry(&from, &old, 0)?;
            state.permit_entry(&to, &new, ENTRY_BYTES)?;
            change(state.attempt()?, state.filesystem().link_at(from, follow, old, to, new)).await
        }
        "symlink-at"(fd: Fd, target: String, path: String) {
            state.permit_link_to(&target)?;
            state.permit_entry(&fd, &path, ENTRY_BYTES)?;
            change(state.attempt()?, state.filesystem().symlink_at(fd, target, path)).await
        }
    }
    Ok(())
}
