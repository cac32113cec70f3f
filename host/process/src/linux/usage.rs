//! Measuring all of a sandbox's processes together, which an ordinary user cannot have the kernel do.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use toolyard_sandbox::{Failure, Lease, Owner};

use super::bubblewrap::SCRATCH_FOLDERS;
use crate::{HOME, Launch, StartError};

/// What is set aside before a process starts. A small Node or Python server takes about this much.
const FIRST_BYTES: u64 = 48 << 20;
/// What the host holds open for one sandbox.
const DESCRIPTORS: u64 = 10;
/// Roughly what the kernel takes for a file in memory, however empty.
const BYTES_PER_FILE: u64 = 1024;

pub(super) struct Meter<'a> {
    launch: &'a Launch,
    memory: Lease,
    _descriptors: Lease,
}

#[derive(Default)]
struct Usage {
    bytes: u64,
    threads: u64,
}

impl<'a> Meter<'a> {
    pub fn new(launch: &'a Launch) -> Result<Self, StartError> {
        let plugin = launch.output.plugin();
        let owners = [Owner::Plugin(plugin.clone())];
        let descriptors = launch.budgets.descriptors.lease(&owners);
        if !descriptors.grow(DESCRIPTORS) {
            return Err(StartError::Busy(Failure::short_of_descriptors(plugin)));
        }
        let meter = Self {
            launch,
            memory: launch.budgets.memory.lease(&owners),
            _descriptors: descriptors,
        };
        meter.hold(FIRST_BYTES).map_err(StartError::Busy)?;
        Ok(meter)
    }

    /// Fails if the sandbox whose `/` is `root` has gone past a limit.
    pub fn check(&self, root: &File) -> Result<(), Failure> {
        let Launch {
            limits, output, home, ..
        } = self.launch;
        let root = PathBuf::from(format!("/proc/self/fd/{}", root.as_raw_fd()));
        let mut usage = Usage::default();
        let processes = fs::read_dir(root.join("proc")).into_iter().flatten().flatten();
        for process in processes.filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit()) {
            usage.add_process(&process.path());
        }
        for folder in SCRATCH_FOLDERS.into_iter().chain(home.is_none().then_some(HOME)) {
            usage.add_folder(&root.join(&folder[1..]));
        }
        if usage.threads > limits.processes {
            let excess = format_args!(
                "ran more than {} processes and threads, and was stopped",
                limits.processes
            );
            return Err(Failure::limit("PROCESS_LIMIT", output.plugin(), excess, "processes"));
        }
        if usage.bytes > limits.memory.as_u64() {
            let excess = format_args!("used more than {} of memory, and was stopped", limits.memory);
            return Err(Failure::limit("MEMORY_LIMIT", output.plugin(), excess, "memory"));
        }
        self.hold(usage.bytes)
    }

    /// Makes the lease on the host's memory this large.
    fn hold(&self, bytes: u64) -> Result<(), Failure> {
        let held = self.memory.amount();
        if bytes <= held {
            self.memory.shrink(held - bytes);
        } else if !self.memory.grow(bytes - held) {
            let message = format!(
                "the host is busy: {} has its share of memory; try again later, or raise `limits.memory` in toolyard.toml",
                self.launch.output.plugin()
            );
            return Err(Failure::own("BUSY", message));
        }
        Ok(())
    }
}

impl Usage {
    fn add_process(&mut self, folder: &Path) {
        // A thread is asked, since a process whose first thread has exited shows no memory.
        let threads = fs::read_dir(folder.join("task")).into_iter().flatten().flatten();
        let mut statuses = threads.filter_map(|thread| fs::read(thread.path().join("status")).ok());
        let Some(status) = statuses.find(|status| field(status, "RssAnon").is_some()) else {
            self.threads += 1;
            return;
        };
        let kilobytes: u64 = ["RssAnon", "RssShmem", "VmSwap"]
            .iter()
            .filter_map(|name| field(&status, name))
            .sum();
        self.bytes += kilobytes << 10;
        self.threads += field(&status, "Threads").unwrap_or(1);
    }

    fn add_folder(&mut self, folder: &Path) {
        if let Ok(used) = rustix::fs::statvfs(folder) {
            self.bytes += (used.f_blocks - used.f_bfree) * used.f_frsize;
            self.bytes += (used.f_files - used.f_ffree) * BYTES_PER_FILE;
        }
    }
}

/// A number in a `status` file. That is bytes and not text, since it holds a name that the process chose.
pub(super) fn field(status: &[u8], name: &str) -> Option<u64> {
    let mut lines = status.split(|byte| *byte == b'\n');
    let rest = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"))?;
    str::from_utf8(rest).ok()?.split_whitespace().next()?.parse().ok()
}
