//! A confined process, on Linux.

mod bubblewrap;
mod certificates;
mod connects;
mod destinations;
mod files;
mod gateway;
mod keeper;
mod namespaces;
mod relay;
mod seccomp;
mod usage;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use certificates::Authority;
use connects::Connects;
use gateway::Gateway;
use keeper::Running;
use rustix::process::{Signal, pidfd_send_signal};
use tokio::net::unix::pipe;
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use crate::{Ending, Launch, Pipes, StartError};

/// How long the last lines of stderr may take to arrive after the end.
const LAST_WORDS_TIME: Duration = Duration::from_millis(200);

/// A confined process and its children. Dropping this kills them.
pub struct Process {
    /// The first process in its namespace, whose end is the end of all.
    init: Arc<OwnedFd>,
    ending: watch::Receiver<Option<Ending>>,
    is_printed: CancellationToken,
    _printing: AbortOnDropHandle<()>,
    _close_gateway: DropGuard,
}

impl Process {
    /// Starts a program.
    pub async fn start(launch: Launch) -> Result<(Self, Pipes), StartError> {
        let launch = Arc::new(launch);
        let prepared = launch.clone();
        let prepare = move || {
            let authority = Authority::if_needed_by(&prepared.outbound)?;
            let command = bubblewrap::Invocation::new(&prepared, authority.as_ref())?;
            Ok::<_, StartError>((authority, command))
        };
        let (authority, invocation) = spawn_blocking(prepare).await.map_err(io::Error::other)??;

        let (report_start, started) = oneshot::channel();
        let (report_end, ending) = watch::channel(None);
        let kept = launch.clone();
        std::thread::Builder::new()
            .name("toolyard-keeper".into())
            .spawn(move || keeper::keep(&kept, invocation, report_start, report_end))?;
        let Running {
            init,
            root,
            connects,
            sockets,
            stdin,
            stdout,
            stderr,
        } = started.await.map_err(io::Error::other)??;

        let is_closed = CancellationToken::new();
        let is_printed = CancellationToken::new();
        let stderr = pipe::Receiver::from_owned_fd(stderr.into());
        let output = launch.output.clone();
        let printed = is_printed.clone().drop_guard();
        let print = async move {
            let _printed = printed;
            if let Ok(stderr) = stderr {
                output.print_all(stderr).await;
            }
        };
        // From here on, an error drops the process, which kills it.
        let process = Self {
            init,
            ending,
            is_printed,
            _printing: AbortOnDropHandle::new(tokio::spawn(print)),
            _close_gateway: is_closed.clone().drop_guard(),
        };
        let gateway = Gateway::start(launch, authority, sockets, is_closed)?;
        Connects::new(connects, root, gateway).start()?;
        let pipes = Pipes {
            stdin: Box::new(pipe::Sender::from_owned_fd(stdin.into())?),
            stdout: Box::new(pipe::Receiver::from_owned_fd(stdout.into())?),
        };
        Ok((process, pipes))
    }

    /// Names this bubblewrap, this boot and this user. While it stays the same, confinement that has worked is likely to work again.
    pub fn system_id() -> Result<String, StartError> {
        let program = bubblewrap::find()?;
        let file = program.metadata()?;
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let namespace = std::fs::read_link("/proc/self/ns/user")?;
        let user = rustix::process::geteuid().as_raw();
        Ok(format!(
            "{program:?} {} {} {} {namespace:?} {user}",
            file.ino(),
            file.ctime(),
            boot.trim()
        ))
    }

    /// Kills it and all its children.
    pub fn kill(&self) {
        _ = pidfd_send_signal(&self.init, Signal::KILL);
    }

    /// Waits until it has ended, and what it printed has been read.
    pub async fn ended(&self) -> Ending {
        let mut ending = self.ending.clone();
        let ending = ending
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|ending| ending.clone());
        _ = tokio::time::timeout(LAST_WORDS_TIME, self.is_printed.cancelled()).await;
        ending.unwrap_or(Ending::Exited(-1))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
