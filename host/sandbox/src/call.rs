use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::{Activity, EffectLog, Failure};

/// Who a guest runs for, and with what authority.
#[derive(Clone, Default)]
pub struct Call {
    /// The caller's user id.
    pub caller: Option<Arc<str>>,
    /// Calls with equal credentials may share an instance. Without one, the instance is fresh.
    pub credential: Option<Arc<str>>,
    /// The id on the call's receipt.
    pub request_id: String,
    /// A call that may write, within its grants, has one of these. A read has none.
    pub effects: Option<Arc<EffectLog>>,
    /// It may change nothing but the plugin's private folders.
    pub is_kept_to_private_folders: bool,
    /// Says whether the call may still go on. The host's own calls have none.
    pub authority: Option<Arc<dyn Authority>>,
    /// Whether its time limit is that of a task.
    pub is_long_running: bool,
    /// How much of its time limit the call has used in earlier rounds.
    pub time_spent: Duration,
    /// What the client can be asked, as JSON.
    pub client_capabilities: Option<Arc<str>>,
    /// The client's replies so far, as JSON.
    pub answers: Option<Arc<str>>,
    /// The client's `Authorization` header, for secrets that forward it.
    pub forwarded: Option<http::HeaderValue>,
    /// Hears of progress and log messages.
    pub observer: Option<Arc<dyn Observer>>,
    /// The other tools that the guest may call. Only a tool call of a plugin with that grant has these.
    pub tools: Option<Arc<dyn Tools>>,
    /// Whether another plugin made this call, and holds an instance until it ends.
    pub is_inner: bool,
    /// The guest does not start while this is true, so that results do not pile up unread.
    pub is_client_behind: Option<tokio::sync::watch::Receiver<bool>>,
}

impl Call {
    /// Lets the call start, if it still may after all its waiting.
    pub async fn start(&self) -> Result<(), Failure> {
        if let Some(authority) = &self.authority {
            authority.confirm().await?;
            authority.note_start();
        }
        Ok(())
    }
}

/// Knows whether a call's caller and plugin still hold the rights that it began with.
pub trait Authority: Send + Sync {
    /// If keys or grants are being changed, resolves once that has taken effect.
    fn pending_change(&self) -> Option<BoxFuture<'_, ()>>;

    /// Fails if a right has been taken away.
    fn check(&self) -> Result<(), Failure>;

    /// Hears that the plugin is about to run.
    fn note_start(&self);

    /// The id on the call's receipt.
    fn request_id(&self) -> String;

    /// Takes what the call reaches and changes.
    fn activity(&self) -> &Activity;
}

impl dyn Authority {
    /// Checks against the newest keys and grants.
    pub async fn confirm(&self) -> Result<(), Failure> {
        if let Some(change) = self.pending_change() {
            change.await;
        }
        self.check()
    }
}

/// The tools that a guest may call as its caller. The texts are the JSON that the WIT's `calls` describes.
pub trait Tools: Send + Sync {
    /// Lists them, unless they are still those of this version.
    fn list(&self, known_version: String) -> BoxFuture<'_, String>;

    /// One tool's definition.
    fn describe(&self, name: String) -> BoxFuture<'_, Result<String, Failure>>;

    /// Calls one.
    fn call(&self, name: String, arguments: String) -> BoxFuture<'_, Result<String, Failure>>;

    /// Has one called once the guest has returned.
    fn forward(&self, name: String, arguments: String) -> Result<(), Failure>;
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
    /// How long the guest ran.
    pub time: Duration,
}

impl<T> From<Failure> for Outcome<T> {
    fn from(failure: Failure) -> Self {
        Self {
            result: Err(failure),
            denial: None,
            time: Duration::ZERO,
        }
    }
}
