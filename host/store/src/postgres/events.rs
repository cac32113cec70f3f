//! `NOTIFY` and `LISTEN`, by which hosts hear of each other's changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;
use tokio_postgres::Statement;
use toolyard_net::postgres::{Connection, KEEPALIVES, PATIENCE, Silence};

use super::connection::{Database, StatementError, unavailable};
use crate::{Document, Error, Notice, Subscription, Update};

/// Notifications bring changes at once. Asking this often confirms that none was missed.
const HEARTBEAT: Duration = Duration::from_millis(500);
const FOLLOWED: [Document; 3] = [Document::Keys, Document::Logins, Document::Switches];
/// A plugin can report changes faster than they can be sent.
const MAX_WAITING: usize = 1024;
/// PostgreSQL's limit is 8,000 bytes, and nobody can subscribe to a URI that long.
const MAX_NOTICE_BYTES: usize = 7000;

/// The notices that this host has yet to send.
pub(super) struct Outbox {
    database: Arc<Database>,
    /// Tells this host's own notices from the others'.
    pub sender: u64,
    waiting: Mutex<BTreeSet<String>>,
    sending: tokio::sync::Mutex<()>,
}

impl Outbox {
    pub fn new(database: Arc<Database>) -> Arc<Self> {
        Arc::new(Self {
            database,
            sender: rand::random(),
            waiting: Mutex::default(),
            sending: Default::default(),
        })
    }

    pub fn push(self: &Arc<Self>, notice: &Notice) {
        let message = serde_json::json!([self.sender, notice]).to_string();
        let mut waiting = self.waiting.lock();
        if message.len() > MAX_NOTICE_BYTES || waiting.len() >= MAX_WAITING {
            return;
        }
        // If notices are waiting already, a task has been started to send them.
        if waiting.is_empty() {
            let outbox = self.clone();
            tokio::spawn(async move { outbox.send().await });
        }
        waiting.insert(message);
    }

    /// What cannot be sent is dropped, since hosts read their lists again when they are back in touch.
    pub async fn send(&self) {
        let _sending = self.sending.lock().await;
        let messages = Vec::from_iter(std::mem::take(&mut *self.waiting.lock()));
        if !messages.is_empty()
            && let Ok(mut connection) = self.database.check_out().await
        {
            _ = connection
                .query("SELECT pg_notify('toolyard', unnest($1::text[]))", &[&messages])
                .await;
        }
    }
}

/// A connection of its own, outside the pool, that listens.
pub(super) struct Listener {
    connection: Connection,
    notifications: UnboundedReceiver<String>,
    read_versions: Statement,
    /// Each document's version at the last update.
    versions: Option<BTreeMap<String, String>>,
    own_sender: u64,
    heartbeat: Duration,
}

async fn with_timeout<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
    let answer = timeout(PATIENCE, work).await.map_err(|_| unavailable(Silence))?;
    answer.map_err(|error| unavailable(StatementError(error)))
}

impl Listener {
    pub async fn start(database: &Database, own_sender: u64, trust_period: Duration) -> Result<Self, Error> {
        let (sender, notifications) = unbounded_channel();
        let connecting = database.address.connect(&database.network, &KEEPALIVES, Some(sender));
        let connection = connecting.await.map_err(unavailable)?;
        with_timeout(connection.client.batch_execute("LISTEN toolyard")).await?;
        let read_versions =
            with_timeout(connection.client.prepare("SELECT name, version::text FROM documents")).await?;
        let heartbeat = HEARTBEAT.min(trust_period / 4);
        Ok(Self {
            connection,
            notifications,
            read_versions,
            versions: None,
            own_sender,
            heartbeat,
        })
    }

    /// Waits for a notification or for the next heartbeat, and returns the other hosts' notices.
    async fn wait(&mut self) -> Vec<Notice> {
        let mut messages = Vec::new();
        _ = timeout(self.heartbeat, self.notifications.recv_many(&mut messages, usize::MAX)).await;
        let notices = messages
            .iter()
            .filter_map(|message| serde_json::from_str::<(u64, Notice)>(message).ok());
        notices
            .filter(|(sender, _)| *sender != self.own_sender)
            .map(|(_, notice)| notice)
            .collect()
    }
}

#[async_trait]
impl Subscription for Listener {
    async fn next(&mut self) -> Result<Update, Error> {
        let notices = if self.versions.is_some() {
            self.wait().await
        } else {
            Vec::new()
        };
        let as_of = Instant::now();
        let rows = with_timeout(self.connection.client.query(&self.read_versions, &[])).await?;
        let versions: BTreeMap<String, String> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let has_changed = |document: &Document| {
            self.versions
                .as_ref()
                .is_none_or(|before| before.get(document.name()) != versions.get(document.name()))
        };
        let changed = FOLLOWED.into_iter().filter(has_changed).collect();
        self.versions = Some(versions);
        Ok(Update {
            as_of,
            changed,
            notices,
        })
    }
}
