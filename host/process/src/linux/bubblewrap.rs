//! bubblewrap's arguments for a launch, and what its failures mean.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};

use super::certificates::Authority;
use super::files::{self, Generated};
use super::seccomp;
use crate::launch::SYSTEM_FOLDERS;
use crate::{HOME, Launch, Mount, StartError, find_on_path};

const ISOLATION: [&str; 12] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-net",
    "--unshare-ipc",
    "--unshare-uts",
    "--unshare-cgroup-try",
    "--new-session",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
    "--hostname",
    "toolyard",
];
/// The folders that take memory, and that are the process's alone.
pub(super) const SCRATCH_FOLDERS: [&str; 2] = ["/tmp", "/dev/shm"];

const INSTALL: &str = "install the package `bubblewrap`, as with `sudo apt install bubblewrap`";
const ALLOW_ON_UBUNTU: &str = "Ubuntu limits user namespaces, so allow them for bubblewrap: run `sudo apt install \
    apparmor-profiles`, `sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/` and \
    `sudo systemctl reload apparmor`";
const ALLOW_ELSEWHERE: &str = "it needs Linux 5.14 or later with unprivileged user namespaces, so check the sysctls \
    `user.max_user_namespaces`, `kernel.unprivileged_userns_clone` and, on Ubuntu, \
    `kernel.apparmor_restrict_unprivileged_userns`, and in a container allow namespaces and mounts";

pub(super) fn find() -> Result<PathBuf, StartError> {
    find_on_path("bwrap").ok_or(StartError::Unconfinable {
        problem: "bubblewrap (`bwrap`) is not on the PATH".into(),
        remedy: INSTALL,
    })
}

/// The error for a sandbox that could not be set up.
pub(super) fn unconfinable(cause: impl std::fmt::Display) -> StartError {
    let restriction = std::fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    let is_restricted = restriction.is_ok_and(|setting| setting.trim() == "1");
    StartError::Unconfinable {
        problem: format!("bubblewrap does not work here ({cause})"),
        remedy: if is_restricted {
            ALLOW_ON_UBUNTU
        } else {
            ALLOW_ELSEWHERE
        },
    }
}

/// A bubblewrap command that is ready to start.
pub(super) struct Invocation {
    program: PathBuf,
    command: Vec<String>,
    /// The options, each ended by a zero byte. They hold the variables, so they stay off the command line.
    options: Vec<u8>,
    /// The descriptors that the options name.
    inherited: Vec<OwnedFd>,
}

/// bubblewrap, which sets the sandbox up and then waits.
pub(super) struct Spawned {
    pub child: Child,
    /// Gives the id of the sandbox's first process.
    pub info: PipeReader,
    /// A byte written here lets the program start.
    pub release: PipeWriter,
}

impl Invocation {
    /// This blocks.
    pub fn new(launch: &Launch, authority: Option<&Authority>) -> Result<Self, StartError> {
        let mut invocation = Self {
            program: find()?,
            command: launch.command.clone(),
            options: Vec::new(),
            inherited: Vec::new(),
        };
        for option in ISOLATION {
            invocation.add(option, [])?;
        }
        invocation.mount_all(launch)?;
        let generated = Generated::new(launch, authority)?;
        for (path, text) in generated.files {
            let file = invocation.pass_data(text.as_bytes())?;
            invocation.add("--file", [file.as_ref(), path.as_ref()])?;
        }
        for (name, value) in &generated.env {
            invocation.add("--setenv", [name.as_ref(), value.as_ref()])?;
        }
        // Through a writable `/proc`, the program could change the first process, which is what dies with the host.
        for folder in ["/proc", "/dev", "/"] {
            invocation.add("--remount-ro", [folder.as_ref()])?;
        }
        invocation.add("--chdir", [launch.folder.as_ref()])?;
        let filter = invocation.pass_data(&seccomp::refusals())?;
        invocation.add("--seccomp", [filter.as_ref()])?;
        Ok(invocation)
    }

    fn add<const N: usize>(&mut self, option: &str, values: [&OsStr; N]) -> io::Result<()> {
        for word in [option.as_ref()].into_iter().chain(values) {
            // A zero byte would start another option.
            self.options
                .extend(std::ffi::CString::new(word.as_encoded_bytes())?.as_bytes_with_nul());
        }
        Ok(())
    }

    /// Lets bubblewrap inherit a descriptor, and gives its number.
    fn pass(&mut self, descriptor: impl Into<OwnedFd>) -> String {
        let descriptor = descriptor.into();
        let number = descriptor.as_raw_fd().to_string();
        self.inherited.push(descriptor);
        number
    }

    fn pass_data(&mut self, bytes: &[u8]) -> io::Result<String> {
        let mut file = File::from(memfd_create("toolyard", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.pass(file))
    }

    fn mount_all(&mut self, launch: &Launch) -> io::Result<()> {
        self.add("--proc", ["/proc".as_ref()])?;
        self.add("--dev", ["/dev".as_ref()])?;
        for folder in SCRATCH_FOLDERS {
            self.add("--tmpfs", [folder.as_ref()])?;
        }
        match &launch.home {
            Some(home) => self.add("--bind", [home.as_ref(), HOME.as_ref()])?,
            None => self.add("--tmpfs", [HOME.as_ref()])?,
        }
        let system = SYSTEM_FOLDERS.map(PathBuf::from).into_iter().chain(files::shared());
        let mut mounts: Vec<Mount> = system
            .filter_map(system_mount)
            .chain(launch.mounts.iter().cloned())
            .collect();
        // A folder is mounted before what is inside it.
        mounts.sort_by_key(|mount| mount.guest().components().count());
        for (index, mount) in mounts.iter().enumerate() {
            if is_redundant(mount, &mounts[..index]) {
                continue;
            }
            match mount {
                Mount::Bind { host, guest, write } => {
                    self.add(
                        if *write { "--bind" } else { "--ro-bind" },
                        [host.as_ref(), guest.as_ref()],
                    )?;
                    self.hide_inside(host, guest, &launch.hidden)?;
                }
                Mount::Link { target, guest } => self.add("--symlink", [target.as_ref(), guest.as_ref()])?,
                Mount::Empty(guest) => self.add("--dir", [guest.as_ref()])?,
            }
        }
        Ok(())
    }

    fn hide_inside(&mut self, host: &Path, guest: &Path, hidden: &[PathBuf]) -> io::Result<()> {
        let real: Vec<PathBuf> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let is_outermost = |path: &&PathBuf| !real.iter().any(|other| other != *path && path.starts_with(other));
        for path in real.iter().filter(is_outermost) {
            let Ok(inside) = path.strip_prefix(host) else { continue };
            let place = guest.join(inside);
            if path.is_dir() {
                self.add("--tmpfs", [place.as_ref()])?;
                self.add("--remount-ro", [place.as_ref()])?;
            } else {
                self.add("--ro-bind", ["/dev/null".as_ref(), place.as_ref()])?;
            }
        }
        Ok(())
    }

    /// The sandbox dies with the thread that calls this.
    pub fn spawn(mut self) -> io::Result<Spawned> {
        let (info, info_writer) = io::pipe()?;
        let (blocker, release) = io::pipe()?;
        // The sandbox holds the writing end too. Otherwise a host that died just then would release it.
        let controls: [(_, OwnedFd); 3] = [
            ("--info-fd", info_writer.into()),
            ("--block-fd", blocker.into()),
            ("--sync-fd", release.try_clone()?.into()),
        ];
        for (option, descriptor) in controls {
            let number = self.pass(descriptor);
            self.add(option, [number.as_ref()])?;
        }
        let options = std::mem::take(&mut self.options);
        let options = self.pass_data(&options)?;

        let mut command = Command::new(&self.program);
        command
            .args(["--args", &options, "--"])
            .args(&self.command)
            .env_clear()
            .current_dir("/");
        // In a group of its own it does not get the terminal's Ctrl-C, so the host can finish its calls.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let inherited = self.inherited;
        let keep_only_inherited = move || {
            // SAFETY: this only marks descriptors, such as those that the host's own parent left open.
            if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } != 0 {
                return Err(io::Error::last_os_error());
            }
            for descriptor in &inherited {
                rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: the closure makes system calls and nothing else, which is allowed after `fork`.
        let child = unsafe { command.pre_exec(keep_only_inherited) }.spawn()?;
        Ok(Spawned { child, info, release })
    }
}

/// Whether the process sees this already, by way of the innermost of the `earlier` mounts around it.
fn is_redundant(mount: &Mount, earlier: &[Mount]) -> bool {
    let is_around = |outer: &&Mount| !matches!(outer, Mount::Empty(_)) && mount.guest().starts_with(outer.guest());
    match (earlier.iter().rfind(is_around), mount) {
        (None, _) => false,
        (
            Some(Mount::Bind {
                host: outer_host,
                guest: outer_guest,
                write: outer_write,
            }),
            Mount::Bind { host, guest, write },
        ) => host.strip_prefix(outer_host) == guest.strip_prefix(outer_guest) && write == outer_write,
        (Some(_), Mount::Bind { .. }) => false,
        (Some(_), Mount::Link { .. } | Mount::Empty(_)) => true,
    }
}

/// A link stays one where it leads to the system's files, so that `/etc/localtime` still names its zone.
fn system_mount(path: PathBuf) -> Option<Mount> {
    let real = path.canonicalize().ok()?;
    Some(if path.is_symlink() && crate::is_always_visible(&real) {
        Mount::Link {
            target: real,
            guest: path,
        }
    } else {
        Mount::Bind {
            host: real,
            guest: path,
            write: false,
        }
    })
}
