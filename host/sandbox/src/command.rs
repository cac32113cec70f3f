//! A component that is a command. It runs from its start to its end, and is lent the rights of one call after another.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::io::{DuplexStream, duplex};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, watch};
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi::cli::{AsyncStdinStream, AsyncStdoutStream};
use wasmtime_wasi::{I32Exit, WasiCtx};

use crate::gate::Gate;
use crate::instance::{Instance, explain};
use crate::{Call, Code, Export, Failure, Settings};

const PIPE_BYTES: usize = 64 << 10;

/// What a command is started with, besides its settings.
pub struct Invocation {
    /// Its name, and then its arguments.
    pub args: Vec<String>,
    /// Its working folder.
    pub folder: Option<String>,
    /// The credential that it works for, to whose share of the budgets it counts.
    pub credential: Arc<str>,
}

/// The host's ends of a command's standard streams.
#[expect(missing_docs, reason = "each is named for its stream")]
pub struct Streams {
    pub stdin: DuplexStream,
    pub stdout: DuplexStream,
    pub stderr: DuplexStream,
}

/// A command's exit status, or what stopped it.
pub type Exit = Result<i32, Failure>;

/// A command that is running. Dropping this stops it.
pub struct Command {
    gate: Arc<Gate>,
    /// Calls that read share this, and one that may write has it alone.
    turns: Arc<RwLock<()>>,
    calls: Arc<AtomicUsize>,
    exit: watch::Receiver<Option<Exit>>,
    task: AbortOnDropHandle<()>,
}

/// One call's turn with a command. Once this is dropped, the command no longer has that call's rights.
pub struct Turn {
    gate: Arc<Gate>,
    calls: Arc<AtomicUsize>,
    hold: Hold,
}

#[expect(dead_code, reason = "the guards are only held")]
enum Hold {
    Shared(OwnedRwLockReadGuard<()>),
    Alone(OwnedRwLockWriteGuard<()>),
}

impl Command {
    /// Starts a command, which may write from its first instruction if `first` may, until the turn is dropped.
    pub async fn start(
        code: Arc<Code>,
        settings: Settings,
        invocation: Invocation,
        first: Call,
    ) -> Result<(Self, Streams, Turn), Failure> {
        let (stdin, guest_stdin) = duplex(PIPE_BYTES);
        let (stdout, guest_stdout) = duplex(PIPE_BYTES);
        let (stderr, guest_stderr) = duplex(PIPE_BYTES);
        let mut wasi = WasiCtx::builder();
        wasi.stdin(AsyncStdinStream::new(guest_stdin))
            .stdout(AsyncStdoutStream::new(PIPE_BYTES, guest_stdout))
            .stderr(AsyncStdoutStream::new(PIPE_BYTES, guest_stderr))
            .args(&invocation.args);
        if let Some(folder) = &invocation.folder {
            wasi.initial_cwd(folder);
        }
        let gate = Gate::new(Arc::new(settings), invocation.credential, &code);
        let instance = Instance::with_wasi(&code, gate.clone(), wasi)?;
        let turns = Arc::new(RwLock::new(()));
        let calls = Arc::new(AtomicUsize::new(0));
        let turn = Turn::new(&gate, &calls, Hold::Alone(turns.clone().write_owned().await));
        turn.lend(first);
        let (ended, exit) = watch::channel(None);
        let running = Box::pin(run(code, instance, calls.clone()));
        let thread = gate.disk_thread.clone().unwrap_or_default();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            _ = ended.send(thread.drive(running, None).await);
        }));
        let command = Self {
            gate,
            turns,
            calls,
            exit,
            task,
        };
        Ok((command, Streams { stdin, stdout, stderr }, turn))
    }

    /// Waits until a call can be served. The host cannot tell which call the guest acts for, so a write runs alone.
    pub async fn turn(&self, writes: bool) -> Turn {
        let hold = if writes {
            Hold::Alone(self.turns.clone().write_owned().await)
        } else {
            Hold::Shared(self.turns.clone().read_owned().await)
        };
        Turn::new(&self.gate, &self.calls, hold)
    }

    /// The last thing that it was refused since its latest call began.
    pub fn denial(&self) -> Option<Failure> {
        self.gate.call().denial.clone()
    }

    /// Stops it wherever it is.
    pub fn kill(&self) {
        self.task.abort();
    }

    /// Waits for its end.
    pub async fn ended(&self) -> Exit {
        let mut exit = self.exit.clone();
        let exit = exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        let name = &self.gate.settings.name;
        exit.unwrap_or_else(|| {
            Err(Failure::own(
                "STOPPED",
                format!("{name} was stopped, because another of its calls was"),
            ))
        })
    }
}

impl Turn {
    fn new(gate: &Arc<Gate>, calls: &Arc<AtomicUsize>, hold: Hold) -> Self {
        calls.fetch_add(1, Relaxed);
        Self {
            gate: gate.clone(),
            calls: calls.clone(),
            hold,
        }
    }

    /// Gives the command this call's rights.
    pub fn lend(&self, mut call: Call) {
        match self.hold {
            Hold::Alone(_) => _ = self.gate.switch_call(Some(&mut call)),
            Hold::Shared(_) => self.gate.join_readers(call.authority, self.calls.load(Relaxed) == 1),
        }
    }

    /// Whether the call may write.
    pub fn writes(&self) -> bool {
        matches!(self.hold, Hold::Alone(_))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.writes() {
            self.gate.end_writing();
        }
        self.calls.fetch_sub(1, Relaxed);
    }
}

async fn run(code: Arc<Code>, mut instance: Box<Instance>, calls: Arc<AtomicUsize>) -> Exit {
    let settings = instance.store.data().gate.settings.clone();
    instance.store.set_epoch_deadline(2);
    let mut running = pin!(instance.invoke::<(), (Result<(), ()>,)>(&code, Export::Run, ()));
    // No call's time limit covers what it computes between calls, so that has the same limit of its own.
    let mut busy_since_a_call = Duration::ZERO;
    poll_fn(|context| {
        let _ticking = code.sandbox.ticker.keep_going();
        let began = Instant::now();
        let step = running.as_mut().poll(context);
        busy_since_a_call += began.elapsed();
        if calls.load(Relaxed) > 0 {
            busy_since_a_call = Duration::ZERO;
        }
        match step {
            Poll::Ready(Ok((outcome,))) => Poll::Ready(Ok(outcome.is_err().into())),
            Poll::Ready(Err(error)) => Poll::Ready(match error.downcast_ref() {
                Some(I32Exit(status)) => Ok(*status),
                None => Err(explain(&error, &settings, true)),
            }),
            Poll::Pending if busy_since_a_call > settings.limits.time => {
                let failure = settings.limits.timeout(&settings.name, false);
                tracing::warn!(server = &*settings.name, "outside any call, {failure}");
                Poll::Ready(Err(failure))
            }
            Poll::Pending => Poll::Pending,
        }
    })
    .await
}
