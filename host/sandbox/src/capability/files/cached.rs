//! Finds the reads that the kernel can answer from memory. A guest stays on the runtime's thread for those, since
//! moving to another costs several times as much as they do. Only Linux can say which they are.

#[cfg(not(target_os = "linux"))]
pub(super) use elsewhere::*;
#[cfg(target_os = "linux")]
pub(super) use linux::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::IoSliceMut;

    use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
    use rustix::io::{Errno, ReadWriteFlags, preadv2};

    /// Whether the kernel knows what is at `path` in a local folder, or that nothing is.
    pub fn knows_path(folder: &File, path: &str) -> bool {
        let how = ResolveFlags::CACHED | ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
        let found = openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), how);
        matches!(found, Ok(_) | Err(Errno::NOENT))
    }

    /// Reads from a local file, unless that would wait for the disk.
    pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> Option<usize> {
        // To the kernel, the greatest position stands for the file's own cursor.
        i64::try_from(position).ok()?;
        preadv2(file, &mut [IoSliceMut::new(buffer)], position, ReadWriteFlags::NOWAIT).ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::fs::File;

    pub fn knows_path(_: &File, _: &str) -> bool {
        false
    }

    pub fn read_at(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn what_could_wait_or_lead_elsewhere_is_not_taken_for_cached() {
        assert!(!toolyard_disk::is_on_a_local_file_system(&File::open("/proc").unwrap()));
        let root = File::open("/").unwrap();
        assert!(std::fs::exists("/proc/version").unwrap());
        assert!(!knows_path(&root, "proc/version"));

        let folder = tempfile::tempdir().unwrap();
        let opened = File::open(&folder).unwrap();
        assert!(!knows_path(&opened, ".."));
        assert!(!knows_path(&opened, "never looked up"));
    }
}
