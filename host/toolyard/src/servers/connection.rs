//! One process of a server, or one session with it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use toolyard_client::{CallContext, Client, Endpoint, Error, Listener, Pipe};
use toolyard_process::{Ending, Mount, Output, Process, StartError};
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::{Failure, Limits};

use super::confinement::last_words;
use super::definitions::Lists;
use super::launcher::Purpose;
use super::{Definitions, Launcher, hints};

pub(super) const UNAVAILABLE: &str = "UPSTREAM_UNAVAILABLE";
const FAILED: &str = "UPSTREAM_ERROR";
/// How long a process may take to start and list its tools. It does not count against a call's own time.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a process has to exit once its input is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the kernel may take to clear a sandbox away, on a busy machine.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    pub client: Client,
    plugin: Arc<str>,
    limits: Limits,
    local: Option<Local>,
}

/// What only a process has.
struct Local {
    process: Process,
    heard: Arc<Heard>,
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
        last_words(&self.heard.output)
    }
}

/// What a process has sent unasked.
struct Heard {
    output: Arc<Output>,
    has_unread_tools: AtomicBool,
    announced: Arc<Notify>,
}

impl Listener for Heard {
    fn list_changed(&self) {
        self.has_unread_tools.store(true, Relaxed);
        self.announced.notify_one();
    }

    fn stray_line(&self, line: &str) {
        self.output.print(line);
    }
}

impl Connection {
    pub fn to_endpoint(plugin: Arc<str>, limits: Limits, endpoint: Arc<Endpoint>) -> Self {
        Self {
            client: Client::over_http(endpoint),
            plugin,
            limits,
            local: None,
        }
    }

    /// Starts a process, and does the handshake. `announced` is notified whenever it says that its lists have changed.
    pub async fn start(launcher: &Launcher, purpose: Purpose<'_>, announced: Arc<Notify>) -> Result<Self, Failure> {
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
        let heard = Arc::new(Heard {
            output,
            has_unread_tools: true.into(),
            announced,
        });
        let pipe = Pipe::new(
            pipes.stdout,
            pipes.stdin,
            launcher.limits.result.as_u64(),
            heard.clone(),
        );
        let local = Local {
            process,
            heard,
            folders: launcher.folders.clone(),
            programs: launcher.program_paths(),
            is_shared: matches!(purpose, Purpose::Shared),
            held: Mutex::default(),
        };
        let connection = Self {
            client: Client::over_pipe(pipe),
            plugin,
            limits: launcher.limits.clone(),
            local: Some(local),
        };
        let greeting = connection.client.greet(CallContext::default());
        connection.while_starting(started, greeting).await?;
        Ok(connection)
    }

    async fn while_starting<T>(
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

    /// All of the server's lists.
    pub async fn lists(&self) -> Result<Lists, Failure> {
        let context = CallContext::default();
        let read = async {
            let capabilities = &self.client.greet(context).await?.capabilities;
            let optional = async |kind: Kind| {
                if !capabilities[kind.topic()].is_object() {
                    return Ok(Vec::new());
                }
                match self.client.list(kind, context).await {
                    // Many servers declare a capability, and lack some of its methods.
                    Err(Error::Rpc { .. } | Error::Malformed(_)) => Ok(Vec::new()),
                    listed => listed,
                }
            };
            Ok(Lists {
                tools: self.tools().await?,
                resources: optional(Kind::Resource).await?,
                resource_templates: optional(Kind::Template).await?,
                prompts: optional(Kind::Prompt).await?,
            })
        };
        // Whatever answers 404 at that address may be a proxy with nothing behind it yet.
        let read = async {
            read.await.map_err(|error| match error {
                Error::Status {
                    status: StatusCode::NOT_FOUND,
                    ..
                } => Error::NotSent(format!("it {error}")),
                error => error,
            })
        };
        self.while_starting(Instant::now(), Box::pin(read)).await
    }

    async fn tools(&self) -> Result<Vec<Value>, Error> {
        let context = CallContext::default();
        let has_tools = self.client.greet(context).await?.capabilities["tools"].is_object();
        match self.client.list(Kind::Tool, context).await {
            Err(Error::Rpc { .. }) if !has_tools => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Compares a process's tools with the accepted ones, if they may have changed. Fails if `tool` is held.
    pub async fn check_tools(&self, definitions: &Arc<Definitions>, tool: Option<&str>) -> Result<(), Failure> {
        let Some(Local { heard, held, .. }) = &self.local else {
            return Ok(());
        };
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
            Error::Denied(denial) => {
                tracing::warn!(server = &**plugin, kind = "denial", "{denial}");
                return denial.clone();
            }
            Error::TooLarge => {
                self.kill();
                let excess = format_args!("sent more than {} at once", self.limits.result);
                return Failure::limit("RESULT_LIMIT", plugin, excess, "result");
            }
            Error::NotSent(_) | Error::Lost(_) => Failure::new(UNAVAILABLE, format!("{plugin} {error}")),
            Error::Status { status, .. } => match status.as_u16() {
                408 | 429 | 500.. => Failure::new(UNAVAILABLE, format!("{plugin} {error}")),
                401 | 403 => Failure::new(FAILED, format!("{plugin} {error}; check this plugin's secret")),
                _ => Failure::new(FAILED, format!("{plugin} {error}")),
            },
            Error::Rpc { .. } | Error::Malformed(_) => Failure::new(FAILED, format!("{plugin} {error}")),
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
            heard,
            folders,
            programs,
            ..
        } = self.local.as_ref()?;
        heard.output.denial_since(started).or_else(|| {
            let hint = hints::for_path_in(&self.plugin, error, folders, programs)?;
            heard.output.log_denial(&hint);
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

    pub fn is_a_process(&self) -> bool {
        self.local.is_some()
    }

    pub fn kill(&self) {
        if let Some(local) = &self.local {
            local.process.kill();
            self.client.close();
        }
    }

    /// Lets a process finish its work and exit, and kills it if it does not.
    pub async fn stop(&self) {
        let Some(Local { process, .. }) = &self.local else {
            return;
        };
        self.client.close();
        if timeout(EXIT_TIMEOUT, process.ended()).await.is_err() {
            process.kill();
            _ = timeout(DEATH_TIMEOUT, process.ended()).await;
        }
    }
}
