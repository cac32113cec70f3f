//! What the system lets this process use, and the budgets that follow from it.

use std::path::Path;
use std::sync::Arc;

use crate::capability::files::grant::EmptyFolder;
#[cfg(feature = "sqlite")]
use crate::capability::sql::WriterQueues;
use crate::{Budget, HostLimits};

/// What is assumed of a system that does not say.
const USUAL_MEMORY: u64 = 8 << 30;
const USUAL_DESCRIPTORS: u64 = 1 << 20;

/// What one host shares among its plugins and callers.
#[derive(Clone)]
pub struct Budgets {
    /// Bytes of instances, of SQLite's memory, and of answers that have not been read yet.
    pub memory: Arc<Budget>,
    /// Guests' files, database connections and sockets.
    pub descriptors: Arc<Budget>,
    /// Incoming connections.
    pub connections: Arc<Budget>,
    /// The root of every guest that was granted none. They share one, so that it takes one descriptor.
    pub(crate) empty_folder: Arc<EmptyFolder>,
    #[cfg(feature = "sqlite")]
    pub(crate) sqlite_writers: Arc<WriterQueues>,
}

impl Budgets {
    /// Roughly what an open connection's buffers take.
    const CONNECTION_BYTES: u64 = 32 << 10;

    /// Fits the budgets to this process. An eighth of its descriptors stays for the host's own files.
    pub fn new(limits: &HostLimits) -> Self {
        let memory = limits.memory.map_or_else(|| memory_limit() / 2, |size| size.as_u64());
        let descriptors = descriptor_limit();
        Self {
            memory: Budget::new(memory),
            descriptors: Budget::new(descriptors / 8 * 3),
            connections: Budget::new((descriptors / 2).min(memory / 4 / Self::CONNECTION_BYTES).max(8)),
            empty_folder: Arc::default(),
            #[cfg(feature = "sqlite")]
            sqlite_writers: Arc::default(),
        }
    }
}

#[cfg(unix)]
fn descriptor_limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Nofile)
        .current
        .unwrap_or(USUAL_DESCRIPTORS)
}

#[cfg(not(unix))]
fn descriptor_limit() -> u64 {
    USUAL_DESCRIPTORS
}

#[cfg(unix)]
fn memory_limit() -> u64 {
    use rustix::process::{Resource, getrlimit};
    // SAFETY: `sysconf` takes a number and returns one.
    let [pages, page_size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let machine = u64::try_from(pages).map_or(USUAL_MEMORY, |pages| pages * page_size as u64);
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let cgroup = cgroup_limit(&membership, Path::new("/sys/fs/cgroup"));
    [
        cgroup,
        getrlimit(Resource::As).current,
        getrlimit(Resource::Data).current,
    ]
    .into_iter()
    .flatten()
    .fold(machine, u64::min)
}

#[cfg(not(unix))]
fn memory_limit() -> u64 {
    USUAL_MEMORY
}

/// The least memory limit of the cgroups that `/proc/self/cgroup` names and of those above them.
#[cfg_attr(not(unix), expect(dead_code))]
fn cgroup_limit(membership: &str, mount: &Path) -> Option<u64> {
    let mut limits = Vec::new();
    for line in membership.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (mount.to_owned(), "memory.max", group),
            [_, "memory", group] => (mount.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = std::fs::read_to_string(root.join(group).join(file)).unwrap_or_default();
            limits.extend(text.trim().parse::<u64>());
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_above_the_process_decides() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("system.slice/memory.max", "3000\n"),
            ("system.slice/toolyard.service/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        for (membership, limit) in [
            ("0::/system.slice/toolyard.service\n", Some(3000)),
            ("4:memory:/docker/not-mounted-here\n1:cpu:/\n0::/\n", Some(2000)),
            ("0::/user.slice\n", None),
        ] {
            assert_eq!(cgroup_limit(membership, mount.path()), limit, "{membership}");
        }
    }
}
