//! What every confined run of one plugin shares, and the runs that are not of its server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use toolyard_disk as disk;
use toolyard_net::{NetGrant, Network};
use toolyard_process::{Ending, HOME, Launch, Output, Process, Program, StartError};
use toolyard_sandbox::{Budgets, Limits, Outbound, Secret};
use toolyard_store::blocking;

use crate::error::Error;

/// How long an install script or a build may take.
const BUILD_TIME: Duration = Duration::from_secs(20 * 60);

#[derive(Clone)]
pub(crate) struct Confinement {
    pub plugin: Arc<str>,
    pub budgets: Budgets,
    pub hidden: Vec<PathBuf>,
    pub network: Arc<Network>,
    pub net: Vec<NetGrant>,
}

impl From<StartError> for Error {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Unconfinable { .. } => Self::Unconfinable(error.to_string()),
            _ => Self::NotLoaded(format!("no process could be started: {error}")),
        }
    }
}

impl Confinement {
    /// For a run that belongs to no plugin.
    pub fn bare(budgets: &Budgets) -> Self {
        Self {
            plugin: "bubblewrap".into(),
            budgets: budgets.clone(),
            hidden: Vec::new(),
            network: Arc::default(),
            net: Vec::new(),
        }
    }

    /// The plugin's grants and some more, with these secrets and none of its own.
    pub fn outbound(&self, more: Vec<NetGrant>, secrets: Vec<Secret>) -> Arc<Outbound> {
        let grants = [self.net.clone(), more].concat();
        Arc::new(Outbound::new(
            self.plugin.clone(),
            grants,
            secrets,
            self.network.clone(),
            &self.budgets,
        ))
    }

    /// A run with the limits of a build, which sees these programs and nothing more.
    pub fn launch(&self, command: Vec<String>, programs: &[&Program]) -> Launch {
        let limits = Limits {
            memory: ByteSize::gib(4),
            write: ByteSize::gib(4),
            time: BUILD_TIME,
            ..Limits::default()
        };
        Launch {
            command,
            env: Vec::new(),
            search_path: programs
                .iter()
                .flat_map(|program| program.search_path.clone())
                .collect(),
            folder: HOME.into(),
            mounts: programs.iter().flat_map(|program| program.mounts.clone()).collect(),
            hidden: self.hidden.clone(),
            home: None,
            outbound: self.outbound(Vec::new(), Vec::new()),
            output: Output::new(self.plugin.clone(), &limits, Vec::new()),
            budgets: self.budgets.clone(),
            limits,
        }
    }

    /// Confines a program that does nothing, to see whether this system can.
    pub async fn check(&self) -> Result<(), StartError> {
        Process::system_id()?;
        let program = blocking(|| Program::find(Path::new("true"), &[])).await?;
        let launch = Self::bare(&self.budgets).launch(vec![program.path.to_string_lossy().into()], &[&program]);
        match run(launch).await? {
            Ok(()) => Ok(()),
            Err(problem) => Err(StartError::Unconfinable {
                problem: format!("bubblewrap does not work here ({problem})"),
                remedy: "install a newer bubblewrap",
            }),
        }
    }

    /// Like [`Self::check`], but a success is remembered in `cache`, so that a client's start launches nothing.
    pub async fn check_once(&self, cache: PathBuf) -> Result<(), StartError> {
        let note = cache.join("bubblewrap");
        let read = note.clone();
        let (system, noted) = blocking(move || (Process::system_id(), disk::read_text(&read).ok().flatten())).await;
        let system = system?;
        if noted.as_ref() != Some(&system) {
            self.check().await?;
            // A cache that cannot be written costs only time.
            _ = blocking(move || disk::replace(&note, system.as_bytes())).await;
        }
        Ok(())
    }
}

/// Runs a program to its end. The inner error says how it failed, with what it printed last.
pub(super) async fn run(launch: Launch) -> Result<Result<(), String>, StartError> {
    let started = Instant::now();
    let output = launch.output.clone();
    let time = launch.limits.time;
    let (process, pipes) = Process::start(launch).await?;
    drop(pipes.stdin);
    let finish = async { tokio::join!(process.ended(), output.print_all(pipes.stdout)).0 };
    let problem = match tokio::time::timeout(time, finish).await {
        Ok(Ending::Exited(0)) => return Ok(Ok(())),
        Ok(Ending::Exited(status)) => format!("it exited with the status {status}"),
        Ok(Ending::Stopped(excess)) => excess.message,
        Err(_) => format!("it took more than {}", humantime::format_duration(time)),
    };
    let denial = output
        .denial_since(started)
        .map(|denial| format!("; {denial}"))
        .unwrap_or_default();
    Ok(Err(format!("{problem}{}{denial}", last_words(&output))))
}

/// What a process printed last, to end a message with.
pub(super) fn last_words(output: &Output) -> String {
    let lines: Vec<String> = output
        .last_lines()
        .iter()
        .map(|line| toolyard_protocol::json::excerpt(line.trim(), 300).into())
        .collect();
    if lines.is_empty() {
        String::new()
    } else {
        format!(", after printing: {}", lines.join(" | "))
    }
}
