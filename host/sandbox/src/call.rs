use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};

use crate::capability::logging::Log;
use crate::{Failure, Settings};

/// Who a guest runs for, and with what authority.
#[derive(Clone, Default)]
pub struct Call {
    /// The caller's user id.
    pub caller: Option<Arc<str>>,
    /// Calls with equal credentials may share an instance. Without one, the instance is fresh.
    pub credential: Option<Arc<str>>,
    /// The id on the call's receipt.
    pub request_id: String,
    /// Whether the call may write, within its grants.
    pub writable: bool,
    /// What the client can be asked, as JSON.
    pub client_capabilities: Option<Arc<str>>,
    /// The client's replies so far, as JSON.
    pub answers: Option<Arc<str>>,
    /// The client's `Authorization` header, for secrets that forward it.
    pub forwarded: Option<http::HeaderValue>,
    /// Hears of progress and log messages.
    pub observer: Option<Arc<dyn Observer>>,
    /// The guest does not start while this is true, so that results do not pile up unread.
    pub is_client_behind: Option<tokio::sync::watch::Receiver<bool>>,
}

/// Hears what a guest reports while it runs.
pub trait Observer: Send + Sync {
    /// Takes an event. The guest waits for this, so a slow client slows only its own call.
    fn observe(&self, event: Event) -> BoxFuture<'_, ()>;
}

/// Something that a guest reports while it runs.
#[derive(Debug)]
pub enum Event {
    /// How far it has come, out of how much, with a message.
    Progress(f64, Option<f64>, Option<String>),
    /// A message, with its severity from 0 (debug) to 7 (emergency).
    Log(usize, String),
}

/// Something that a plugin says has changed.
#[derive(Debug)]
pub enum Change {
    /// Its `tools`, `resources` or `prompts`.
    List(String),
    /// The resource with this URI.
    Resource(String),
}

/// How a call ended.
#[derive(Debug)]
pub struct Outcome<T> {
    /// What the guest returned. A failure includes the denial that led to it.
    pub result: Result<T, Failure>,
    /// The last thing that the host refused during a call that did not fail.
    pub denial: Option<Failure>,
    /// Whether a write took effect.
    pub wrote: bool,
}

impl<T> From<Failure> for Outcome<T> {
    fn from(failure: Failure) -> Self {
        Self { result: Err(failure), denial: None, wrote: false }
    }
}

/// The authority of whichever call an instance is serving.
///
/// Streams and requests outlive the call that opened them, so they ask here at each use.
pub(crate) struct Gate {
    pub settings: Arc<Settings>,
    authority: Mutex<Authority>,
}

#[derive(Default)]
pub(crate) struct Authority {
    /// Differs for each call, and between calls.
    pub serial: u64,
    pub writable: bool,
    pub wrote: bool,
    pub file_bytes: u64,
    pub denial: Option<Failure>,
    pub log: Log,
}

impl Gate {
    pub fn new(settings: Arc<Settings>) -> Arc<Self> {
        Arc::new(Self { settings, authority: Mutex::default() })
    }

    pub fn authority(&self) -> MutexGuard<'_, Authority> {
        self.authority.lock()
    }

    /// Ends one call's authority, returns what came of it, and starts the next.
    pub fn turn(&self, writable: bool) -> Authority {
        let mut authority = self.authority();
        let serial = authority.serial + 1;
        let mut ended = std::mem::replace(&mut *authority, Authority { serial, writable, ..Authority::default() });
        ended.log.flush(&self.settings);
        ended
    }

    /// Logs a refusal, and keeps it for the call's result.
    pub fn deny(&self, denial: Failure) -> Failure {
        let mut authority = self.authority();
        if authority.denial.as_ref() != Some(&denial) {
            authority.log.denial(&self.settings, &denial);
            authority.denial = Some(denial.clone());
        }
        denial
    }
}

impl Authority {
    /// Joins a guest's result with what the host saw of the call.
    pub fn into_outcome<T>(self, result: Result<T, Failure>) -> Outcome<T> {
        let Self { wrote, denial, .. } = self;
        match (result, denial) {
            (Err(mut failure), Some(denial)) => {
                if failure.code == Failure::GENERIC {
                    failure.code = denial.code;
                }
                if !failure.message.contains(&denial.message) {
                    failure.message = format!("{}: {}", failure.message, denial.message);
                }
                Outcome { result: Err(failure), denial: None, wrote }
            }
            (result, denial) => Outcome { result, denial, wrote },
        }
    }
}
