//! A server that runs on this machine, as a process or as a component.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tempfile::TempDir;
use toolyard_process::{Ending, Mount, Output, Process};
use toolyard_sandbox::{Command, Failure};

use super::hints;

pub(super) enum Running {
    Process {
        process: Process,
        folders: Vec<Mount>,
        programs: Vec<PathBuf>,
    },
    Component {
        command: Command,
        _scratch: TempDir,
    },
}

impl Running {
    pub fn kill(&self) {
        match self {
            Self::Process { process, .. } => process.kill(),
            Self::Component { command, .. } => command.kill(),
        }
    }

    pub async fn ended(&self) -> Ending {
        match self {
            Self::Process { process, .. } => process.ended().await,
            Self::Component { command, .. } => command.ended().await.map_or_else(Ending::Stopped, Ending::Exited),
        }
    }

    /// What it was refused since `started`, or else the grant that the path in a process's error would need.
    pub fn denial_behind(&self, plugin: &str, output: &Arc<Output>, error: &str, started: Instant) -> Option<Failure> {
        match self {
            Self::Component { command, .. } => command.denial(),
            Self::Process { folders, programs, .. } => output.denial_since(started).or_else(|| {
                let hint = hints::for_path_in(plugin, error, folders, programs)?;
                output.log_denial(&hint);
                Some(hint)
            }),
        }
    }
}
