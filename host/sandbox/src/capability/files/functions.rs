//! The functions of a descriptor. Every one is replaced, since each may have to move the guest to where it may block.

use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::WasiFilesystemView;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    Advice, DescriptorFlags, ErrorCode, HostDescriptor, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{FsError, FsResult};

use super::{Access, ENTRY_BYTES, Fd, PendingChange};
use crate::activity::FileChange::{Changed, Made, MovedAway, Removed};
use crate::capability::{WASI_VERSION, for_guest};
use crate::instance::State;

/// Makes a change, and records whether it happened.
async fn change<T>(pending: PendingChange, work: impl Future<Output = FsResult<T>>) -> FsResult<T> {
    let result = work.await;
    pending.settle(result.is_ok());
    result
}

pub(in crate::capability) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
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
        ($state:ident, $confirm:ident; $($name:literal($($param:ident: $type:ty),*) $body:block)*) => {$(
            types.func_wrap_async(concat!("[method]descriptor.", $name), |mut store, ($($param,)*): ($($type,)*)| {
                Box::new(async move {
                    let $state: &mut State = store.data_mut();
                    let result: FsResult<_> = match $state.gate.$confirm().await {
                        Ok(()) => async $body.await,
                        Err(_) => Err(ErrorCode::NotPermitted.into()),
                    };
                    Ok((for_guest(result.map_err(FsError::downcast))?,))
                })
            })?;
        )*};
    }
    // These move the guest only if the kernel does not have the answer in memory.
    replace! { state, confirm;
        "open-at"(fd: Fd, follow: PathFlags, path: String, how: OpenFlags, flags: DescriptorFlags) {
            state.open(fd, follow, path, how, flags).await
        }
        "stat-at"(fd: Fd, follow: PathFlags, path: String) {
            state.prepare_lookup(&fd, &path).await;
            state.permit(&fd, &path, Access::Probe)?;
            state.filesystem().stat_at(fd, follow, path).await
        }
        "metadata-hash-at"(fd: Fd, follow: PathFlags, path: String) {
            state.prepare_lookup(&fd, &path).await;
            state.permit(&fd, &path, Access::Probe)?;
            state.filesystem().metadata_hash_at(fd, follow, path).await
        }
        "stat"(fd: Fd) {
            state.prepare_describing(&fd).await;
            state.filesystem().stat(fd).await
        }
        "metadata-hash"(fd: Fd) {
            state.prepare_describing(&fd).await;
            state.filesystem().metadata_hash(fd).await
        }
        "get-type"(fd: Fd) {
            state.prepare_describing(&fd).await;
            state.filesystem().get_type(fd).await
        }
        "get-flags"(fd: Fd) {
            state.prepare_describing(&fd).await;
            state.filesystem().get_flags(fd).await
        }
        "read-via-stream"(fd: Fd, offset: u64) {
            state.reader(&fd, offset)
        }
    }
    replace! { state, confirm_for_files;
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
        "write-via-stream"(fd: Fd, offset: u64) {
            state.permit(&fd, "", Access::Write)?;
            let file = state.id_of(&fd, "");
            let stream = state.filesystem().write_via_stream(fd, offset)?;
            state.guard(stream, file)
        }
        "append-via-stream"(fd: Fd) {
            state.permit(&fd, "", Access::Write)?;
            let file = state.id_of(&fd, "");
            let stream = state.filesystem().append_via_stream(fd)?;
            state.guard(stream, file)
        }
        "write"(fd: Fd, bytes: Vec<u8>, offset: u64) {
            state.permit_change(&fd, "", bytes.len() as u64)?;
            change(state.attempt(&fd, "", Changed)?, state.filesystem().write(fd, bytes, offset)).await
        }
        "set-size"(fd: Fd, size: u64) {
            let before = state.filesystem().stat(Resource::new_borrow(fd.rep())).await?.size;
            state.permit_change(&fd, "", size.saturating_sub(before))?;
            change(state.attempt(&fd, "", Changed)?, state.filesystem().set_size(fd, size)).await
        }
        "set-times"(fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) {
            state.permit_change(&fd, "", 0)?;
            change(state.attempt(&fd, "", Changed)?, state.filesystem().set_times(fd, accessed, modified)).await
        }
        "set-times-at"(fd: Fd, follow: PathFlags, path: String, accessed: NewTimestamp, modified: NewTimestamp) {
            state.permit_change(&fd, &path, 0)?;
            change(state.attempt(&fd, &path, Changed)?, state.filesystem().set_times_at(fd, follow, path, accessed, modified)).await
        }
        "create-directory-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, ENTRY_BYTES)?;
            state.permit_new_folder(&fd, &path)?;
            change(state.attempt(&fd, &path, Made)?, state.filesystem().create_directory_at(fd, path)).await
        }
        "remove-directory-at"(fd: Fd, path: String) {
            state.permit_change(&fd, &path, 0)?;
            change(state.attempt(&fd, &path, Removed)?, state.filesystem().remove_directory_at(fd, path)).await
        }
        "unlink-file-at"(fd: Fd, path: String) {
            state.permit_entry(&fd, &path, 0)?;
            change(state.attempt(&fd, &path, Removed)?, state.filesystem().unlink_file_at(fd, path)).await
        }
        "rename-at"(from: Fd, old: String, to: Fd, new: String) {
            state.permit_entry(&from, &old, 0)?;
            state.permit_entry(&to, &new, 0)?;
            state.keep_permissions((&from, &old), (&to, &new))?;
            let moved = state.id_of(&from, &old);
            let pending = state.attempt(&to, &new, Changed)?;
            change(pending, state.filesystem().rename_at(from, old, to, new)).await?;
            state.gate.note(|activity| activity.note_file(moved, MovedAway));
            Ok(())
        }
        "link-at"(from: Fd, follow: PathFlags, old: String, to: Fd, new: String) {
            state.permit_entry(&from, &old, 0)?;
            state.permit_entry(&to, &new, ENTRY_BYTES)?;
            change(state.attempt(&to, &new, Made)?, state.filesystem().link_at(from, follow, old, to, new)).await
        }
        "symlink-at"(fd: Fd, target: String, path: String) {
            state.permit_link_to(&target)?;
            state.permit_entry(&fd, &path, ENTRY_BYTES)?;
            change(state.attempt(&fd, &path, Made)?, state.filesystem().symlink_at(fd, target, path)).await
        }
    }
    Ok(())
}
