//! The thread that starts a sandbox, holds it to its limits, and sees it end.
//!
//! The kernel kills the sandbox when this thread ends, so it never outlives the host. Every `connect` of this
//! thread is trapped like the sandbox's, so it starts no other thread and runs nothing of Tokio's.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, prlimit, setpriority_process,
};
use tokio::sync::{oneshot, watch};
use toolyard_sandbox::Limits;

use super::bubblewrap::{Invocation, Spawned, unconfinable};
use super::namespaces::{self, Sockets};
use super::seccomp;
use super::usage::Meter;
use crate::{Ending, HOME, Launch, StartError};

const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
const SETUP_PAUSE: Duration = Duration::from_micros(500);
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);
/// The host's own work goes first when the processor is short.
const NICENESS: i32 = 5;
/// Runtimes map far more than they touch, such as a stack for each thread.
const UNTOUCHED_BYTES: u64 = 1 << 30;
const MAX_DESCRIPTORS: u64 = 8192;

/// The host's hold on a sandbox whose program has started.
pub(super) struct Running {
    pub init: Arc<OwnedFd>,
    /// The sandbox's `/`.
    pub root: Arc<File>,
    /// Where its `connect` calls arrive.
    pub connects: OwnedFd,
    pub sockets: Sockets,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

pub(super) fn keep(
    launch: &Launch,
    invocation: Invocation,
    report_start: oneshot::Sender<Result<Running, StartError>>,
    report_end: watch::Sender<Option<Ending>>,
) {
    let started = Meter::new(launch).and_then(|meter| Ok((meter, start(launch, invocation)?)));
    let (meter, (mut child, running)) = match started {
        Ok(started) => started,
        Err(error) => {
            _ = report_start.send(Err(error));
            return;
        }
    };
    let init = running.init.clone();
    let root = running.root.clone();
    let is_wanted = report_start.send(Ok(running)).is_ok();
    let mut excess = None;
    while is_wanted && excess.is_none() && !has_ended(&init, SAMPLE_PERIOD) {
        excess = meter.check(&root).err();
    }
    _ = pidfd_send_signal(&init, Signal::KILL);
    let status = child.wait().unwrap_or_default();
    let code = status
        .code()
        .or(status.signal().map(|signal| 128 + signal))
        .unwrap_or(-1);
    if let Some(excess) = &excess {
        tracing::warn!(server = &**launch.output.plugin(), "{excess}");
    }
    report_end.send_replace(Some(excess.map_or(Ending::Exited(code), Ending::Stopped)));
}

fn has_ended(process: &OwnedFd, wait: Duration) -> bool {
    let wait = Timespec::try_from(wait).unwrap_or_default();
    poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&wait)).is_ok_and(|ready| ready > 0)
}

fn start(launch: &Launch, invocation: Invocation) -> Result<(Child, Running), StartError> {
    let connects = seccomp::trap_connects().map_err(|error| unconfinable(format!("seccomp: {error}")))?;
    let mut spawned = invocation.spawn()?;
    match prepare(&mut spawned, &launch.limits, connects) {
        Ok(running) => Ok((spawned.child, running)),
        Err(error) => {
            _ = spawned.child.kill();
            _ = spawned.child.wait();
            let mut complaint = String::new();
            if let Some(stderr) = spawned.child.stderr.take() {
                _ = rustix::io::ioctl_fionbio(&stderr, true);
                _ = stderr.take(4096).read_to_string(&mut complaint);
            }
            Err(match complaint.trim() {
                "" => unconfinable(error),
                complaint => unconfinable(complaint),
            })
        }
    }
}

/// Waits for bubblewrap to set the sandbox up, does the host's part, and lets the program start.
fn prepare(spawned: &mut Spawned, limits: &Limits, connects: OwnedFd) -> io::Result<Running> {
    let mut info = serde_json::Deserializer::from_reader(&mut spawned.info).into_iter::<serde_json::Value>();
    let info = info.next().transpose()?.unwrap_or_default();
    let pid = info["child-pid"]
        .as_i64()
        .and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    let pid = pid.ok_or_else(|| io::Error::other("it made no sandbox"))?;
    let init = Arc::new(pidfd_open(pid, PidfdFlags::empty())?);
    let set_up = || {
        let root = wait_for_root(pid, &init)?;
        let sockets = namespaces::enter(pid, &root)?;
        restrict(pid, limits)?;
        Ok((root, sockets))
    };
    let (root, sockets) = set_up().inspect_err(|_: &io::Error| _ = pidfd_send_signal(&init, Signal::KILL))?;
    spawned.release.write_all(b"1")?;
    let child = &mut spawned.child;
    Ok(Running {
        init,
        root: Arc::new(root),
        connects,
        sockets,
        stdin: child.stdin.take().expect("it is piped"),
        stdout: child.stdout.take().expect("it is piped"),
        stderr: child.stderr.take().expect("it is piped"),
    })
}

/// bubblewrap gives no sign when the mounts are done, but changing the root is its last step.
fn wait_for_root(pid: Pid, init: &OwnedFd) -> io::Result<File> {
    let root = format!("/proc/{}/root", pid.as_raw_pid());
    let started = Instant::now();
    while !Path::new(&format!("{root}{HOME}")).exists() {
        if has_ended(init, SETUP_PAUSE) || started.elapsed() > SETUP_TIMEOUT {
            return Err(io::Error::other("it did not set the sandbox up"));
        }
    }
    File::open(root)
}

/// These hold for each process between two samples. The kernel does not count root's processes.
fn restrict(pid: Pid, limits: &Limits) -> io::Result<()> {
    for (resource, most) in [
        (
            Resource::Data,
            limits.memory.as_u64().saturating_mul(2).saturating_add(UNTOUCHED_BYTES),
        ),
        (Resource::Nproc, limits.processes),
        (Resource::Fsize, limits.write.as_u64()),
        (Resource::Nofile, MAX_DESCRIPTORS),
        (Resource::Core, 0),
    ] {
        let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        prlimit(
            Some(pid),
            resource,
            Rlimit {
                current: most,
                maximum: most,
            },
        )?;
    }
    // A host that is nicer already may not raise the priority.
    _ = setpriority_process(Some(pid), NICENESS);
    Ok(())
}
