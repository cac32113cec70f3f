//! What to run and what it may see, and how it ended.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use toolyard_sandbox::{Budgets, Failure, Limits, Outbound};

use crate::Output;

/// Where a process finds what the host has made for it.
pub const OWN_FOLDER: &str = "/run/toolyard";
/// Where a process finds its private home.
pub const HOME: &str = "/run/toolyard/home";

/// The system's programs and libraries.
pub(crate) const SYSTEM_FOLDERS: [&str; 9] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
];

/// Whether every process sees something at this path, whatever it was granted.
pub fn is_always_visible(path: &Path) -> bool {
    SYSTEM_FOLDERS
        .iter()
        .chain(&[OWN_FOLDER, "/proc", "/dev"])
        .any(|folder| path.starts_with(folder))
}

/// Something that a process sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mount {
    /// A file or a folder of the host's.
    Bind {
        /// Where it is.
        host: PathBuf,
        /// Where the process sees it.
        guest: PathBuf,
        /// Whether the process may change it.
        write: bool,
    },
    /// A symbolic link.
    Link {
        /// What it says.
        target: PathBuf,
        /// Where the process sees it.
        guest: PathBuf,
    },
    /// An empty folder.
    Empty(PathBuf),
}

impl Mount {
    /// Where the process sees it.
    pub fn guest(&self) -> &Path {
        let (Self::Bind { guest, .. } | Self::Link { guest, .. } | Self::Empty(guest)) = self;
        guest
    }
}

/// One run of a program.
pub struct Launch {
    /// The program and its arguments, with paths as the process sees them.
    pub command: Vec<String>,
    /// Its variables, besides `HOME` and a few others that every program expects.
    pub env: Vec<(String, String)>,
    /// The folders that come first on its `PATH`.
    pub search_path: Vec<PathBuf>,
    /// Its working folder.
    pub folder: PathBuf,
    /// What it sees besides the system's programs and libraries.
    pub mounts: Vec<Mount>,
    /// What it must not see, even if that lies among the system's files or its interpreter's.
    pub hidden: Vec<PathBuf>,
    /// The folder that keeps its home. Without one, its home is lost when it ends.
    pub home: Option<PathBuf>,
    /// Its way to the network.
    pub outbound: Arc<Outbound>,
    /// What it may use.
    pub limits: Limits,
    /// What it shares with the host's other plugins.
    pub budgets: Budgets,
    /// Where its stderr goes, and what it is refused.
    pub output: Arc<Output>,
}

/// A process's stdin and stdout.
pub struct Pipes {
    /// Its input.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its output.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
}

/// How a process ended. All of its children have ended too.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// It exited with this status. A signal gives 128 and its number.
    Exited(i32),
    /// It went past a limit, and was killed.
    Stopped(Failure),
}

/// Why a process was not started. Nothing is ever run unconfined instead.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// This system cannot confine a process.
    #[error("{problem}, and no server is ever run unconfined; {remedy}")]
    Unconfinable {
        /// What is wrong.
        problem: String,
        /// What to do.
        remedy: &'static str,
    },
    /// The host has no room for it now.
    #[error("{0}")]
    Busy(Failure),
    /// Something else went wrong.
    #[error("{0}")]
    Io(#[from] io::Error),
}
