//! What one host tells the others at once.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::PluginName;

/// A plugin can report changes faster than they can be sent.
const MAX_WAITING: usize = 1024;
/// PostgreSQL's limit is 8,000 bytes, and nobody can subscribe to a URI that long.
const MAX_BYTES: usize = 7000;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum News {
    /// Its `tools`, `resources` or `prompts` have changed.
    List(PluginName, String),
    Resource(PluginName, String),
    Restart(PluginName),
}

pub(super) struct Outbox {
    /// Tells this process's own news from the others'.
    sender: u64,
    waiting: Mutex<BTreeSet<String>>,
    sending: Mutex<()>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self { sender: rand::random(), waiting: Mutex::default(), sending: Mutex::default() }
    }
}

impl Cluster {
    pub fn tell(self: &Arc<Self>, news: &News) {
        let (message, mut waiting) =
            (serde_json::json!([self.outbox.sender, news]).to_string(), self.outbox.waiting.lock());
        if message.len() <= MAX_BYTES && waiting.len() < MAX_WAITING && waiting.insert(message) && waiting.len() == 1 {
            let cluster = self.clone();
            tokio::task::spawn_blocking(move || cluster.send_news());
        }
    }

    /// This blocks. What cannot be sent is dropped: hosts read their lists again when they are back in touch.
    pub fn send_news(self: &Arc<Self>) {
        let _sending = self.outbox.sending.lock();
        let messages = Vec::from_iter(std::mem::take(&mut *self.outbox.waiting.lock()));
        if !messages.is_empty() {
            _ = self
                .session()
                .and_then(|session| session.query("SELECT pg_notify('toolyard', unnest($1::text[]))", &[&messages]));
        }
    }

    /// The news in a notification, if it is another process's.
    pub(super) fn hear(&self, message: &str) -> Option<News> {
        serde_json::from_str::<(u64, News)>(message)
            .ok()
            .filter(|(sender, _)| *sender != self.outbox.sender)
            .map(|(_, news)| news)
    }
}
