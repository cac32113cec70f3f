//! One process of a server, or one session with it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolyard_client::{Client, Error, Pipe};
use toolyard_process::{Ending, Mount, Output, Process, StartError};
use toolyard_protocol::abilities::Abilities;
use toolyard_sandbox::{Failure, Limits};

use super::confinement::last_words;
use super::heard::{Heard, Hearing};
use super::launcher::Purpose;
use super::{Definitions, Launcher, hints};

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

/// What only a process has.
struct Local {
    process: Process,
    output: Arc<Output>,
    folders: Vec<Mount>,
    programs: Vec<PathBuf>,
    /// It serves several callers, so what it prints may be about any of them.
    is_shared: bool,
    /// The names of its tools that the operator has not accepted. It is locked while they are listed.
    held: Mutex<Vec<String>>,
}

impl Local {
    /// What it printed last, if the caller may be told.
    fn last_words(&self) -> String {
        if self.is_shared {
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
        let heard = Heard::new(hearing, Some(output.clone()), announced);
        let is_shared = matches!(purpose, Purpose::Shared);
        let limit = launcher.limits.result.as_u64();
        let pipe = Pipe::new(pipes.stdout, pipes.stdin, limit, heard.clone(), is_shared);
        let local = Local {
            process,
            output,
            folders: launcher.folders.clone(),
            programs: launcher.program_paths(),
            is_shared,
            held: Mutex::default(),
        };
        let connection = Self {
            client: Client::over_pipe(pipe, abilities),
            heard,
            plugin,
            limits: launcher.limits.clone(),
            local: Some(local),
            follower: OnceLock::new(),
        };
        connection
            .while_starting(started, connection.client.greet(None))
            .await?;
        if !matches!(purpose, Purpose::Listing) {
            connection.follow_lists();
        }
        Ok(connection)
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
                Err(self.with_denial(Failure::new(UNAVAILABLE, message), started))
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
            return Err(Failure::new("TOOL_HELD", message));
        }
        Ok(())
    }

    /// Says why a request that began at `started` has failed.
    pub async fn explain(&self, error: Error, started: Instant) -> Failure {
        let plugin = &self.plugin;
        if let (Error::Lost(_) | Error::NotSent(_), Some(local)) = (&error, &self.local) {
            let ending = timeout(DEATH_TIMEOUT, local.process.ended()).await;
            local.process.kill();
            let what = match ending {
                Ok(Ending::Stopped(excess)) => return excess,
                Ok(Ending::Exited(status)) => format!("exited with the status {status}"),
                Err(_) => error.to_string(),
            };
            let failure = Failure::new(UNAVAILABLE, format!("{plugin} {what}{}", local.last_words()));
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

    pub fn with_denial(&self, mut failure: Failure, started: Instant) -> Failure {
        if let Some(denial) = self.denial_behind(&failure.message, started) {
            failure.message = format!("{}; {denial}", failure.message);
        }
        failure
    }

    /// What the process was refused since `started`, or else the grant that the path in its error would need.
    fn denial_behind(&self, error: &str, started: Instant) -> Option<Failure> {
        let Local {
            output,
            folders,
            programs,
            ..
        } = self.local.as_ref()?;
        output.denial_since(started).or_else(|| {
            let hint = hints::for_path_in(&self.plugin, error, folders, programs)?;
            output.log_denial(&hint);
            Some(hint)
        })
    }

    /// The same for a tool's result, if that reports a failure.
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
            local.process.kill();
            self.client.close();
        }
    }

    /// Ends a session. A process may finish its work and exit, and is killed if it does not.
    pub async fn stop(&self) {
        if let Some(follower) = self.follower.get() {
            follower.abort();
        }
        let Some(Local { process, .. }) = &self.local else {
            return self.client.end_session().await;
        };
        self.client.close();
        if timeout(EXIT_TIMEOUT, process.ended()).await.is_err() {
            process.kill();
            _ = timeout(DEATH_TIMEOUT, process.ended()).await;
        }
    }
}
