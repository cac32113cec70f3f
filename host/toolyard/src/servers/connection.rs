//! One process or instance of a server, or one session with it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolyard_client::{Client, Error, Pipe};
use toolyard_process::{Ending, Output, Process, StartError};
use toolyard_protocol::abilities::Abilities;
use toolyard_sandbox::{Call, Command, Failure, Limits};

use super::component::{Occasion, Prepared, WriteLock};
use super::confinement::last_words;
use super::heard::{Heard, Hearing};
use super::launcher::Purpose;
use super::running::Running;
use super::{ComponentLauncher, Definitions, Launcher};

pub(crate) const UNAVAILABLE: &str = "UPSTREAM_UNAVAILABLE";
pub(crate) const SIGN_IN_REQUIRED: &str = "SIGN_IN_REQUIRED";
pub(crate) const FAILED: &str = "UPSTREAM_ERROR";
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a process may take to start and list its tools. It does not count against a call's own time.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a process has to exit once its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the kernel may take to clear a sandbox away, on a busy machine.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause before a subscription that has ended is made again. It grows while they keep ending early.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub async fn wait(&mut self, last_try: Instant) {
        if last_try.elapsed() > LONGEST_PAUSE {
            self.0 = Duration::ZERO;
        }
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        sleep(self.0).await;
    }
}

pub(super) struct Connection {
    pub client: Arc<Client>,
    pub heard: Arc<Heard>,
    plugin: Arc<str>,
    limits: Limits,
    local: Option<Local>,
    /// Keeps the server telling of changes to its lists.
    follower: OnceLock<AbortOnDropHandle<()>>,
}

/// What only a server on this machine has.
struct Local {
    running: Running,
    output: Arc<Output>,
    /// It serves several callers, so what it prints may be about any of them.
    is_shared: bool,
    /// Only the operator is told what it printed, which may name the host's files or hold a secret that it was handed.
    is_the_operators: bool,
    /// The names of its tools that the operator has not accepted. It is locked while they are listed.
    held: Mutex<Vec<String>>,
}

/// Waits for the plugin's other writes to end.
pub(super) async fn lock_writes(launcher: &ComponentLauncher, patience: Duration) -> Result<WriteLock, Failure> {
    let plugin = &*launcher.plugin;
    match timeout(patience, launcher.lock_writes()).await {
        Ok(Ok(lock)) => Ok(lock),
        Ok(Err(error)) => {
            tracing::warn!(server = plugin, "{plugin} could not take its turn to write: {error}");
            Err(Failure::new(
                UNAVAILABLE,
                format!("{plugin} could not take its turn to write (the host's log says why)"),
            ))
        }
        Err(_) => Err(Failure::own(
            "BUSY",
            format!("{plugin} is busy: another of its writes did not end in time; try again later"),
        )),
    }
}

impl Local {
    fn new(running: Running, output: Arc<Output>, purpose: Purpose<'_>) -> Self {
        Self {
            running,
            output,
            is_shared: matches!(purpose, Purpose::Shared),
            is_the_operators: matches!(purpose, Purpose::Listing | Purpose::CallsOf(Some("local"))),
            held: Mutex::default(),
        }
    }

    /// What it printed last, if the caller may be told.
    fn last_words(&self) -> String {
        if !self.is_the_operators {
            return " (the host's log has what it printed)".into();
        }
        last_words(&self.output)
    }
}

impl Connection {
    pub fn to_endpoint(plugin: Arc<str>, limits: Limits, client: Arc<Client>, heard: Arc<Heard>) -> Self {
        Self {
            client,
            heard,
            plugin,
            limits,
            local: None,
            follower: OnceLock::new(),
        }
    }

    /// Starts a process, and does the handshake. `announced` is notified whenever it says that its tools have changed.
    pub async fn start(
        launcher: &Launcher,
        purpose: Purpose<'_>,
        abilities: Abilities,
        hearing: Arc<Hearing>,
        announced: Arc<Notify>,
    ) -> Result<Self, Failure> {
        let plugin = launcher.confinement.plugin.clone();
        let started = Instant::now();
        let start = async {
            let launch = launcher.launch(purpose).await?;
            let output = launch.output.clone();
            Ok((Process::start(launch).await?, output))
        };
        let ((process, pipes), output) = start.await.map_err(|error| match error {
            StartError::Busy(failure) => failure,
            error => Failure::new(UNAVAILABLE, format!("{plugin} could not be started: {error}")),
        })?;
        let running = Running::Process {
            process,
            folders: launcher.folders.clone(),
            programs: launcher.program_paths(),
        };
        let heard = Heard::new(hearing, Some(output.clone()), announced);
        let local = Local::new(running, output, purpose);
        let connection = Self::over_pipes(local, (pipes.stdout, pipes.stdin), &launcher.limits, abilities, heard);
        connection.greet(started, purpose).await
    }

    /// The same for a component. The rights of its start last until it has answered the handshake.
    pub async fn start_component(
        launcher: &Arc<ComponentLauncher>,
        occasion: Occasion<'_>,
        abilities: Abilities,
        hearing: Arc<Hearing>,
        announced: Arc<Notify>,
    ) -> Result<Self, Failure> {
        let plugin = &launcher.plugin;
        let unavailable = |why| Failure::new(UNAVAILABLE, format!("{plugin} could not be started: {why}"));
        let Prepared {
            code,
            settings,
            invocation,
            scratch,
            needs_the_write_lock,
        } = launcher.prepare(&occasion).await.map_err(unavailable)?;
        let limits = settings.limits.clone();
        let purpose = occasion.purpose;
        let _lock = if needs_the_write_lock {
            Some(lock_writes(launcher, limits.time).await?)
        } else {
            None
        };
        let started = Instant::now();
        let start = Call {
            effects: Some(Arc::default()),
            is_kept_to_private_folders: !occasion.may_write,
            ..Call::default()
        };
        let (command, streams, _turn) = Command::start(code, settings, invocation, start).await?;
        let output = Output::new(plugin.clone(), &limits, launcher.arguments.handed_over.clone());
        let printing = output.clone();
        tokio::spawn(async move { printing.print_all(streams.stderr).await });
        let heard = Heard::new(hearing, Some(output.clone()), announced);
        let local = Local::new(
            Running::Component {
                command,
                _scratch: scratch,
            },
            output,
            purpose,
        );
        let connection = Self::over_pipes(local, (streams.stdout, streams.stdin), &limits, abilities, heard);
        connection.greet(started, purpose).await
    }

    fn over_pipes(
        local: Local,
        (stdout, stdin): (
            impl AsyncRead + Send + Unpin + 'static,
            impl AsyncWrite + Send + Unpin + 'static,
        ),
        limits: &Limits,
        abilities: Abilities,
        heard: Arc<Heard>,
    ) -> Self {
        let pipe = Pipe::new(stdout, stdin, limits.result.as_u64(), heard.clone(), local.is_shared);
        Self {
            client: Client::over_pipe(pipe, abilities),
            plugin: heard.plugin().clone(),
            heard,
            limits: limits.clone(),
            local: Some(local),
            follower: OnceLock::new(),
        }
    }

    async fn greet(self, started: Instant, purpose: Purpose<'_>) -> Result<Self, Failure> {
        self.while_starting(started, self.client.greet(None)).await?;
        if !matches!(purpose, Purpose::Listing) {
            self.follow_lists();
        }
        Ok(self)
    }

    /// The instance, if the server is a component.
    pub fn command(&self) -> Option<&Command> {
        match &self.local.as_ref()?.running {
            Running::Component { command, .. } => Some(command),
            Running::Process { .. } => None,
        }
    }

    /// From now on, hears whenever the server's lists change.
    pub fn follow_lists(&self) {
        let client = self.client.clone();
        let follow = async move {
            let mut backoff = Backoff::default();
            while client.is_open() {
                let started = Instant::now();
                match client.follow_lists().await {
                    Ok(Some(subscription)) => subscription.await,
                    Err(error) if error.may_pass() => {}
                    Ok(None) | Err(_) => return,
                }
                backoff.wait(started).await;
            }
        };
        self.follower
            .get_or_init(|| AbortOnDropHandle::new(tokio::spawn(follow)));
    }

    pub async fn while_starting<T>(
        &self,
        started: Instant,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        match timeout(START_TIMEOUT, step).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(self.explain(error, started).await),
            Err(_) => {
                self.kill();
                let printed = self.local.as_ref().map(Local::last_words).unwrap_or_default();
                let message = format!(
                    "{} did not answer within {} seconds{printed}",
                    self.plugin,
                    START_TIMEOUT.as_secs()
                );
                Err(self.with_denial(Failure::own(UNAVAILABLE, message).quoting(&printed), started))
            }
        }
    }

    /// Compares a process's tools with the accepted ones, if they may have changed. Fails if `tool` is held.
    pub async fn check_tools(&self, definitions: &Arc<Definitions>, tool: Option<&str>) -> Result<(), Failure> {
        let Some(Local { held, .. }) = &self.local else {
            return Ok(());
        };
        let heard = &self.heard;
        let mut held = held.lock().await;
        let is_held = |held: &[String]| held.iter().any(|name| Some(&**name) == tool);
        // The operator may have accepted a held tool since.
        if heard.has_unread_tools.swap(false, Relaxed) || is_held(&held) {
            let unread = scopeguard::guard((), |()| heard.has_unread_tools.store(true, Relaxed));
            let tools = self.while_starting(Instant::now(), Box::pin(self.tools())).await?;
            let stored = definitions.note_tools(tools.clone()).await.map_err(|error| {
                tracing::error!(
                    server = &*self.plugin,
                    "the tools of {} could not be checked: {error}",
                    self.plugin
                );
                Failure::new(
                    UNAVAILABLE,
                    format!(
                        "the tools of {} could not be checked (the host's log says why)",
                        self.plugin
                    ),
                )
            })?;
            *held = stored.held_among(&tools);
            scopeguard::ScopeGuard::into_inner(unread);
        }
        if is_held(&held) {
            let message = format!(
                "{0} has changed this tool, so it is held; the operator can see the difference with `toolyard update {0}`, \
                 and take it with --accept",
                self.plugin
            );
            return Err(Failure::own("TOOL_HELD", message));
        }
        Ok(())
    }

    /// Says why a request that began at `started` has failed.
    pub async fn explain(&self, error: Error, started: Instant) -> Failure {
        let plugin = &self.plugin;
        if let (Error::Lost(_) | Error::NotSent(_), Some(local)) = (&error, &self.local) {
            let ending = timeout(DEATH_TIMEOUT, local.running.ended()).await;
            local.running.kill();
            let what = match ending {
                Ok(Ending::Stopped(excess)) => return excess,
                Ok(Ending::Exited(status)) => format!("exited with the status {status}"),
                Err(_) => error.to_string(),
            };
            let printed = local.last_words();
            let failure = Failure::own(UNAVAILABLE, format!("{plugin} {what}{printed}"));
            let failure = failure.quoting(&printed).quoting(&error.to_string());
            let failure = self.with_denial(failure, started);
            tracing::warn!(server = &**plugin, "{failure}");
            return failure;
        }
        let failure = match &error {
            Error::Denied(failure) if [SIGN_IN_REQUIRED, UNAVAILABLE].contains(&&*failure.code) => {
                return failure.clone();
            }
            Error::Denied(denial) => {
                tracing::warn!(server = &**plugin, kind = "denial", "{denial}");
                return denial.clone();
            }
            Error::TooLarge => {
                self.kill();
                let excess = format_args!("sent more than {} at once", self.limits.result);
                return Failure::limit("RESULT_LIMIT", plugin, excess, "result");
            }
            _ if error.may_pass() => Failure::new(UNAVAILABLE, format!("{plugin} {error}")),
            Error::Status { status, .. } if matches!(status.as_u16(), 401 | 403) => {
                let remedy = format!("check this plugin's secret, or sign in with `toolyard login {plugin}`");
                Failure::new(FAILED, format!("{plugin} {error}; {remedy}"))
            }
            _ => Failure::new(FAILED, format!("{plugin} {error}")),
        };
        self.with_denial(failure, started)
    }

    pub fn with_denial(&self, failure: Failure, started: Instant) -> Failure {
        match self.denial_behind(&failure.message, started) {
            Some(denial) => failure.caused_by("; ", &denial),
            None => failure,
        }
    }

    fn denial_behind(&self, error: &str, started: Instant) -> Option<Failure> {
        let Local { running, output, .. } = self.local.as_ref()?;
        running.denial_behind(&self.plugin, output, error, started)
    }

    /// What it was refused on the way to a tool's result, if that reports a failure.
    pub fn denial_in(&self, result: &str, started: Instant) -> Option<Failure> {
        #[derive(Deserialize)]
        struct Failed {
            #[serde(rename = "isError")]
            is_error: bool,
            content: Vec<Block>,
        }
        #[derive(Deserialize)]
        struct Block {
            text: Option<String>,
        }
        self.local.as_ref()?;
        memchr::memmem::find(result.as_bytes(), br#""isError""#)?;
        let failed = serde_json::from_str::<Failed>(result)
            .ok()
            .filter(|result| result.is_error)?;
        let texts: Vec<String> = failed.content.into_iter().filter_map(|block| block.text).collect();
        self.denial_behind(&texts.join("\n"), started)
    }

    pub fn kill(&self) {
        if let Some(local) = &self.local {
            local.running.kill();
            self.client.close();
        }
    }

    /// Ends a session. A process may finish its work and exit, and is killed if it does not.
    pub async fn stop(&self) {
        if let Some(follower) = self.follower.get() {
            follower.abort();
        }
        let Some(Local { running, .. }) = &self.local else {
            return self.client.end_session().await;
        };
        self.client.close();
        if timeout(EXIT_TIMEOUT, running.ended()).await.is_err() {
            running.kill();
            _ = timeout(DEATH_TIMEOUT, running.ended()).await;
        }
    }
}
