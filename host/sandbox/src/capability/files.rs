//! `wasi:filesystem`. wasmtime keeps each path inside its folder; this module adds read-only
//! calls, the cap on bytes written, and denials that say which grant is missing.

mod grant;
mod stream;

use std::collections::HashMap;
use std::path::Path;

pub use grant::DirGrant;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, ErrorCode, HostDescriptor, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynOutputStream, FsError, FsResult};

use super::{WASI_VERSION, for_guest};
use crate::Failure;
use crate::instance::State;

/// What a new or changed directory entry counts for against `limits.write`.
const ENTRY_BYTES: u64 = 4096;

type Fd = Resource<Descriptor>;

/// Where each of an instance's descriptors came from.
#[derive(Default)]
pub(crate) struct Origins(HashMap<u32, Origin>);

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
        let granted = settings
            .grants
            .dirs
            .iter()
            .enumerate()
            .map(|(index, dir)| (dir.descriptor(), dir.guest(), Origin::Grant(index)));
        let has_root = settings.grants.dirs.iter().any(|dir| dir.guest() == "/");
        let root = (!has_root).then(|| (grant::empty_folder(), "/", Origin::Ungranted));
        let mut preopens = Vec::new();
        for (descriptor, guest, origin) in granted.chain(root) {
            let Some(descriptor) = descriptor else { continue };
            let fd = self.table.push(descriptor)?;
            self.files.0.insert(fd.rep(), origin);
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
        let origin = self.files.0.get(&fd.rep()).copied().unwrap_or(Origin::Ungranted);
        if access == Access::Write && !self.call.writable {
            return self.refuse(Failure::read_only(&settings.name, "change files"));
        }
        let (Origin::Grant(index) | Origin::Within(index)) = origin else {
            let denial = self.ungranted(path, access);
            if access != Access::Probe {
                return self.refuse(denial);
            }
            self.gate.authority().denial.get_or_insert(denial);
            return Err(ErrorCode::NoEntry.into());
        };
        let dir = &settings.grants.dirs[index];
        if access == Access::Write && !dir.is_writable() {
            let (host, guest) = (dir.host().to_string_lossy(), dir.guest());
            return self.refuse(Failure::not_granted(
                &settings.name,
                format_args!("write in {guest}"),
                &["dir", &host, "--guest", guest, "--write"],
            ));
        }
        if let Origin::Grant(_) = origin {
            match dir.reopen(access == Access::Write) {
                Ok(Some(descriptor)) => *self.table.get_mut(fd)? = descriptor,
                Ok(None) => {}
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(ErrorCode::NoEntry.into()),
                Err(error) => {
                    let message =
                        format!("{} must be a real folder, not a symlink or a file: {error}", dir.host().display());
                    return self.refuse(Failure::new("PERMISSION_DENIED", message));
                }
            }
        }
        Ok(index)
    }

    fn ungranted(&self, path: &str, access: Access) -> Failure {
        let settings = self.settings();
        let path = Path::new("/").join(&path[..path.floor_char_boundary(1024)]);
        let folder = if access == Access::List { &path } else { path.parent().unwrap_or(&path) }.to_string_lossy();
        // A folder that the plugin asked for by name has no place on the host until the operator picks one.
        let mut words = match settings.wanted_dirs.get().into_iter().flatten().find(|wanted| path.starts_with(wanted)) {
            Some(wanted) => vec!["dir", "FOLDER", "--guest", wanted],
            None if folder == "/" => vec!["dir", "FOLDER", "--guest", "/"],
            None => vec!["dir", &folder],
        };
        words.extend((access == Access::Write).then_some("--write"));
        let verb = if access == Access::Write { "write" } else { "read" };
        Failure::not_granted(&settings.name, format_args!("{verb} {}", path.display()), &words)
    }

    fn permit_change(&mut self, fd: &Fd, path: &str, bytes: u64) -> FsResult<usize> {
        let index = self.permit(fd, path, Access::Write)?;
        stream::charge(&self.gate, bytes).map_err(|_| ErrorCode::Quota)?;
        Ok(index)
    }

    async fn open(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let index = if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) {
            self.permit_change(&fd, &path, ENTRY_BYTES)?
        } else if flags.contains(DescriptorFlags::WRITE) {
            self.permit(&fd, &path, Access::Write)?
        } else {
            self.permit(&fd, &path, if how.contains(OpenFlags::DIRECTORY) { Access::List } else { Access::Read })?
        };
        let opened = self.filesystem().open_at(fd, follow, path, how, flags).await;
        match &opened {
            Ok(fd) => _ = self.files.0.insert(fd.rep(), Origin::Within(index)),
            Err(error) if error.downcast_ref() == Some(&ErrorCode::NotPermitted) => {
                let settings = self.settings();
                let message = format!(
                    "{} may not follow a path that leads out of {}",
                    settings.name,
                    settings.grants.dirs[index].guest()
                );
                self.gate.deny(Failure::new("PERMISSION_DENIED", message));
            }
            Err(_) => {}
        }
        opened
    }

    fn guard(&mut self, stream: Resource<DynOutputStream>) -> FsResult<Resource<DynOutputStream>> {
        let inner = self.table.delete(stream)?;
        Ok(self.table.push::<DynOutputStream>(Box::new(stream::Guarded { inner, gate: self.gate.clone() }))?)
    }

    /// The operator's own programs would follow such a link out of the folder.
    fn permit_link_to(&self, target: &str) -> FsResult<()> {
        use std::path::Component::{CurDir, Normal};
        if Path::new(target).components().all(|part| matches!(part, Normal(_) | CurDir)) {
            return Ok(());
        }
        self.refuse(Failure::new(
            "PERMISSION_DENIED",
            format!("{} may not make a symlink that is absolute or holds `..`", self.settings().name),
        ))
    }
}

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut preopens = linker.instance(&format!("wasi:filesystem/preopens@{WASI_VERSION}"))?;
    preopens.func_wrap("get-directories", |mut store, ()| Ok((store.data_mut().preopens()?,)))?;

    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI_VERSION}"))?;
    macro_rules! replace {
        ($state:ident; $($name:literal($($param:ident: $type:ty),*) $body:block)*) => {$(
            types.func_wrap_async(concat!("[method]descriptor.", $name), |mut store, ($($param,)*): ($($type,)*)| {
                Box::new(async move {
                    let $state: &mut State = store.data_mut();
                    let result: FsResult<_> = async $body.await;
                    Ok((for_guest(result.map_err(FsError::downcast))?,))
                })
            })?;
        )*};
    }
    replace! { state;
        "open-at"(fd: Fd, follow: PathFlags, path: String, how: OpenFlags, flags: DescriptorFlags) {
            state.open(fd, follow, path, how, flags).await
        }
        "stat-at"(fd: Fd, follow: PathFlags, path: String) {
            state.permit(&fd, &path, Access::Probe)?;
            state.filesystem().stat_at(fd, follow, path).await
        }
        "metadata-hash-at"(fd: Fd, follow: PathFlags, path: String) {
            state.permit(&fd, &path, Access::Probe)?;
            state.filesystem().metadata_hash_at(fd, follow, path).await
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
            state.filesystem().write(fd, bytes, offset).await
        }
        "set-size"(fd: Fd, size: u64) {
            let before = state.filesystem().stat(Resource::new_borrow(fd.rep())).await?.size;
            state.permit_change(&fd, "", size.saturating_sub(before))?;
            state.filesystem().set_size(fd, size).await
        }
        "set-times"(fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) {
            state.permit_change(&fd, "", 0)?;
            state.filesystem().set_times(fd, accessed, modified).await
        }
        "set-times-at"(fd: Fd, follow: PathFlags, path: String, accessed: NewTimestamp, modified: NewTimestamp) {
            state.permit_change(&fd, &path, 0)?;
            state.filesystem().set_times_at(fd, follow, path, accessed, modified).await
        }
        "create-directory-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, ENTRY_BYTES)?;
            state.filesystem().create_directory_at(fd, path).await
        }
        "remove-directory-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, 0)?;
            state.filesystem().remove_directory_at(fd, path).await
        }
        "unlink-file-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, 0)?;
            state.filesystem().unlink_file_at(fd, path).await
        }
        "rename-at"(from: Fd, old: String, to: Fd, new: String) {
            state.permit(&from, &old, Access::Write)?;
            state.permit_change(&to, &new, 0)?;
            state.filesystem().rename_at(from, old, to, new).await
        }
        "link-at"(from: Fd, follow: PathFlags, old: String, to: Fd, new: String) {
            state.permit(&from, &old, Access::Write)?;
            state.permit_change(&to, &new, ENTRY_BYTES)?;
            state.filesystem().link_at(from, follow, old, to, new).await
        }
        "symlink-at"(fd: Fd, target: String, path: String) {
            state.permit_link_to(&target)?;
            state.permit_change(&fd, &path, ENTRY_BYTES)?;
            state.filesystem().symlink_at(fd, target, path).await
        }
    }
    Ok(())
}
