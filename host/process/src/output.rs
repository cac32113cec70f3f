//! What a process prints and what it is refused, on the way to the log.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use toolyard_sandbox::{Failure, Limits};

/// A process may log `limits.log` in each such time.
const LOG_PERIOD: Duration = Duration::from_secs(60);
/// What a line costs beyond its text, so that empty lines count too.
const LINE_OVERHEAD: u64 = 64;
const MAX_LINE: u64 = 8192;
const KEPT_LINES: usize = 12;
/// After this much that is dropped, reading pauses. That slows a flood, and leaves a talkative server running.
const DROPPED_AT_ONCE: u64 = 1 << 20;
const FLOOD_PAUSE: Duration = Duration::from_millis(50);

/// One process's share of the log.
pub struct Output {
    plugin: Arc<str>,
    limits: Limits,
    /// The secrets that the process was handed, which must not reach the log.
    secrets: Vec<String>,
    state: Mutex<State>,
}

struct State {
    period_start: Instant,
    spent: u64,
    last_lines: VecDeque<String>,
    last_denial: Option<(Instant, Failure)>,
    /// The denials of this period, each of which is logged once.
    logged: HashSet<String>,
}

impl Output {
    /// Nothing has been printed yet.
    pub fn new(plugin: Arc<str>, limits: &Limits, secrets: Vec<String>) -> Arc<Self> {
        let state = State {
            period_start: Instant::now(),
            spent: 0,
            last_lines: VecDeque::new(),
            last_denial: None,
            logged: HashSet::new(),
        };
        Arc::new(Self {
            plugin,
            limits: limits.clone(),
            secrets,
            state: Mutex::new(state),
        })
    }

    pub(crate) fn plugin(&self) -> &Arc<str> {
        &self.plugin
    }

    /// Counts a line against the limit, and says whether it may be logged.
    fn charge(&self, state: &mut State, text: &str) -> bool {
        if state.period_start.elapsed() > LOG_PERIOD {
            state.period_start = Instant::now();
            state.spent = 0;
            state.logged.clear();
        }
        let limit = self.limits.log.as_u64();
        let had_room = state.spent <= limit;
        state.spent += text.len() as u64 + LINE_OVERHEAD;
        if had_room && state.spent > limit && limit > 0 {
            let excess = format_args!(
                "logged more than {} in a minute, and the rest is dropped",
                self.limits.log
            );
            let limit = Failure::limit("LOG_LIMIT", &self.plugin, excess, "log");
            tracing::warn!(server = &*self.plugin, "{}: {limit}", limit.code);
        }
        state.spent <= limit
    }

    /// Logs a line that the process has printed, and says whether there was room for it.
    pub fn print(&self, line: &str) -> bool {
        let line = line[..line.floor_char_boundary(MAX_LINE as usize)].trim_end();
        let line = self.without_secrets(line);
        let mut state = self.state.lock();
        let has_room = self.charge(&mut state, &line);
        if line.is_empty() {
            return has_room;
        }
        if has_room {
            tracing::info!(server = &*self.plugin, kind = "plugin", "{line}");
        }
        if state.last_lines.len() == KEPT_LINES {
            state.last_lines.pop_front();
        }
        state.last_lines.push_back(line);
        has_room
    }

    /// Prints each line of a stream until it ends.
    pub async fn print_all(&self, stream: impl AsyncRead + Unpin) {
        let mut stream = BufReader::new(stream);
        let mut line = Vec::new();
        let mut dropped = 0;
        while let Ok(length @ 1..) = (&mut stream).take(MAX_LINE).read_until(b'\n', &mut line).await {
            if !self.print(&String::from_utf8_lossy(&line)) {
                dropped += length as u64 + LINE_OVERHEAD;
            }
            line.clear();
            if dropped > DROPPED_AT_ONCE {
                dropped = 0;
                tokio::time::sleep(FLOOD_PAUSE).await;
            }
        }
    }

    /// What the process printed last, which often says why it ended.
    pub fn last_lines(&self) -> Vec<String> {
        self.state.lock().last_lines.iter().cloned().collect()
    }

    /// Logs something that the process was refused, unless that has been logged lately.
    pub fn log_denial(&self, denial: &Failure) {
        let mut state = self.state.lock();
        let is_known = state.logged.contains(&denial.message) && state.period_start.elapsed() <= LOG_PERIOD;
        if !is_known && self.charge(&mut state, &denial.message) {
            tracing::warn!(server = &*self.plugin, kind = "denial", "{denial}");
            state.logged.insert(denial.message.clone());
        }
    }

    /// Logs a refusal, and keeps it for the call that fails because of it.
    pub(crate) fn deny(&self, mut denial: Failure) {
        denial.message = self.without_secrets(&denial.message);
        self.log_denial(&denial);
        self.state.lock().last_denial = Some((Instant::now(), denial));
    }

    fn without_secrets(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    /// The last thing that the process was refused, if that was after `start`.
    pub fn denial_since(&self, start: Instant) -> Option<Failure> {
        let state = self.state.lock();
        state
            .last_denial
            .as_ref()
            .filter(|(at, _)| *at >= start)
            .map(|(_, denial)| denial.clone())
    }
}
