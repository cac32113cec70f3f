//! What one process or session sends outside any call.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, broadcast};
use toolyard_client::Listener;
use toolyard_process::Output;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::notification::LogMessage;
use toolyard_sandbox::Change;

use super::Roots;

const QUEUED_UPDATES: usize = 32;

/// What a server has for one client between that client's requests.
#[derive(Clone)]
pub(crate) enum Unasked {
    /// The resource with this URI has changed.
    Updated(Arc<str>),
    /// What it lists for this caller alone has changed.
    OwnList(Kind),
    Log(Arc<LogMessage>),
}

impl Unasked {
    pub fn channel() -> broadcast::Sender<Self> {
        broadcast::Sender::new(QUEUED_UPDATES)
    }
}

/// What all the connections of one plugin need in order to act on what they hear.
pub(crate) struct Hearing {
    pub plugin: Arc<str>,
    pub prefix: String,
    pub roots: Roots,
    /// Has a remote server's lists read again. A process's are compared with the stored ones instead.
    pub on_change: Option<Box<dyn Fn(Change) + Send + Sync>>,
}

impl Hearing {
    /// Names a log message after its plugin, so that one server cannot speak as another.
    pub fn attribute(&self, message: LogMessage) -> LogMessage {
        let logger = match message.logger {
            Some(logger) => format!("{}{logger}", self.prefix),
            None => self.plugin.to_string(),
        };
        LogMessage {
            logger: Some(logger),
            ..message
        }
    }
}

pub(super) struct Heard {
    hearing: Arc<Hearing>,
    /// Where a process's stray lines go.
    output: Option<Arc<Output>>,
    pub has_unread_tools: AtomicBool,
    /// For each kind, it has said that its list changed, which may now differ from the one that everyone is shown.
    pub has_own_list: [AtomicBool; Kind::ALL.len()],
    announced: Arc<Notify>,
    /// The URIs of the resources that change.
    pub updates: broadcast::Sender<Arc<str>>,
    /// The client that called last. A connection that callers share has none.
    pub audience: Mutex<Option<broadcast::Sender<Unasked>>>,
}

impl Heard {
    /// `announced` is notified whenever a process says that its tools have changed.
    pub fn new(hearing: Arc<Hearing>, output: Option<Arc<Output>>, announced: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self {
            hearing,
            output,
            has_unread_tools: true.into(),
            has_own_list: Default::default(),
            announced,
            updates: broadcast::Sender::new(QUEUED_UPDATES),
            audience: Mutex::default(),
        })
    }

    pub fn plugin(&self) -> &Arc<str> {
        &self.hearing.plugin
    }

    fn tell(&self, unasked: Unasked) {
        if let Some(audience) = &*self.audience.lock() {
            _ = audience.send(unasked);
        }
    }
}

impl Listener for Heard {
    fn list_changed(&self, topic: &str) {
        if let Some(kind) = [Kind::Resource, Kind::Prompt]
            .into_iter()
            .find(|kind| kind.topic() == topic)
        {
            self.has_own_list[kind as usize].store(true, Relaxed);
            self.tell(Unasked::OwnList(kind));
        }
        if let Some(on_change) = &self.hearing.on_change {
            on_change(Change::List(topic.into()));
        } else if topic == Kind::Tool.topic() {
            self.has_unread_tools.store(true, Relaxed);
            self.announced.notify_one();
        }
    }

    fn resource_updated(&self, uri: &str) {
        _ = self.updates.send(uri.into());
    }

    fn logged(&self, message: LogMessage) {
        self.tell(Unasked::Log(Arc::new(self.hearing.attribute(message))));
    }

    fn roots(&self) -> Value {
        self.hearing.roots.granted()
    }

    fn stray_line(&self, line: &str) {
        if let Some(output) = &self.output {
            output.print(line);
        }
    }
}
