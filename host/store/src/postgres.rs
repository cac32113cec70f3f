//! The store of a cluster: one PostgreSQL database that many hosts share.

mod administrator;
mod connection;
mod events;
#[cfg(feature = "sqlite")]
mod import;
mod logins;
mod records;
mod segments;
mod setup;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use connection::{Database, LEASE, LOCK_TIME, PooledConnection, unavailable};
use events::{Listener, Outbox};
#[cfg(feature = "sqlite")]
pub use import::{ImportError, SqliteSnapshot};
use logins::Logins;
use parking_lot::Mutex;
use records::PostgresRecords;
pub use setup::{SetupError, set_up};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use toolyard_net::Network;
use toolyard_net::postgres::Address;

use crate::records::Records;
use crate::{Document, Edit, Error, LastKnown, Lock, Notice, PluginDatabase, SegmentStore, Store, Subscription};

/// Each lock takes a connection for as long as it is held, so locks may use only part of the pool.
const MAX_LOCKS: usize = 5;

/// Keeps everything in a cluster's database.
pub struct PostgresStore {
    database: Arc<Database>,
    trust_period: Duration,
    last_known: Arc<KnownDocuments>,
    locks: Arc<Semaphore>,
    outbox: Arc<Outbox>,
}

impl std::fmt::Debug for PostgresStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_tuple("PostgresStore")
            .field(&self.database.address)
            .finish()
    }
}

impl PostgresStore {
    /// The cluster at `address`. Nothing connects to it until it is used.
    pub fn new(address: Address, network: Arc<Network>, trust_period: Duration) -> Self {
        Self::on(Database::new(address, network, None), trust_period)
    }

    fn on(database: Arc<Database>, trust_period: Duration) -> Self {
        Self {
            outbox: Outbox::new(database.clone()),
            database,
            trust_period,
            last_known: Arc::default(),
            locks: Arc::new(Semaphore::new(MAX_LOCKS)),
        }
    }
}

/// Each document as it was last read or saved, with a moment at which it was current.
#[derive(Default)]
struct KnownDocuments(Mutex<HashMap<Document, (Instant, Option<String>)>>);

impl KnownDocuments {
    /// A slow read never replaces what a later one has found.
    fn note(&self, document: Document, as_of: Instant, text: Option<String>) {
        let mut known = self.0.lock();
        if known.get(&document).is_none_or(|(newest, _)| *newest <= as_of) {
            known.insert(document, (as_of, text));
        }
    }

    fn get(&self, document: Document) -> LastKnown {
        self.0
            .lock()
            .get(&document)
            .map_or(LastKnown::Unread, |(_, text)| LastKnown::Read(text.clone()))
    }
}

async fn read_row(connection: &mut PooledConnection, document: Document) -> Result<Option<String>, Error> {
    let rows = connection
        .query("SELECT body FROM documents WHERE name = $1", &[&document.name()])
        .await?;
    Ok(rows.first().map(|row| row.get(0)))
}

#[async_trait]
impl Store for PostgresStore {
    fn is_shared(&self) -> bool {
        true
    }

    fn place_of(&self, document: Document) -> PathBuf {
        format!("cluster:documents/{}", document.name()).into()
    }

    async fn read(&self, document: Document) -> Result<Option<String>, Error> {
        let asked = Instant::now();
        let text = read_row(&mut self.database.check_out().await?, document).await?;
        self.last_known.note(document, asked, text.clone());
        Ok(text)
    }

    fn last_known(&self, document: Document) -> Result<LastKnown, Error> {
        Ok(self.last_known.get(document))
    }

    async fn edit(&self, document: Document) -> Result<Box<dyn Edit>, Error> {
        let mut connection = self.database.check_out().await?;
        connection.lock(document.name()).await?;
        let text = read_row(&mut connection, document).await?;
        Ok(Box::new(RowEdit {
            connection,
            document,
            text,
            last_known: self.last_known.clone(),
        }))
    }

    async fn lock(&self, name: &str) -> Result<Lock, Error> {
        let permit = timeout(LOCK_TIME, self.locks.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| unavailable("this host has held all the locks that it may for a minute"))?;
        let mut connection = self.database.check_out().await?;
        connection.lock(name).await?;
        let (held, mut released) = oneshot::channel::<()>();
        tokio::spawn(async move {
            let _permit = permit;
            while timeout(LEASE / 5, &mut released).await.is_err() {
                // Any statement renews the lease. If it fails, the next one may yet be in time.
                _ = connection.query("SELECT", &[]).await;
            }
        });
        Ok(Box::new(held))
    }

    async fn read_records(&self) -> Result<Box<dyn Records>, Error> {
        Ok(Box::new(PostgresRecords(self.database.check_out().await?)))
    }

    async fn edit_records(&self, table: &str) -> Result<Box<dyn Records>, Error> {
        let mut connection = self.database.check_out().await?;
        connection.begin(table).await?;
        Ok(Box::new(PostgresRecords(connection)))
    }

    fn segments(&self) -> &dyn SegmentStore {
        &self.database
    }

    async fn spend(&self, ticket: &str, expires: i64) -> Result<bool, Error> {
        // A ticket is kept a day longer, so that no host's slow clock lets it be used again.
        let spend = "WITH expired AS (DELETE FROM spent WHERE expires < extract(epoch FROM now())::bigint - 86400)
                     INSERT INTO spent VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true";
        self.database
            .check_out()
            .await?
            .is_true(spend, &[&ticket, &expires])
            .await
    }

    fn plugin_database(&self, plugin: &str) -> Result<PluginDatabase, Error> {
        let LastKnown::Read(text) = self.last_known(Document::Logins)? else {
            return Err(Error::NotYetRead);
        };
        let logins = Logins::parse(text.as_deref())?;
        let login = logins
            .plugins
            .get(plugin)
            .ok_or_else(|| Error::NoSchema(plugin.into()))?;
        let address = self.database.address.in_database(&logins.plugins_database);
        let user = format!("{}{}", login.role, address.tenant_after(logins.cluster()));
        Ok(PluginDatabase::Postgres(Box::new(
            address.as_role(&user, &login.password),
        )))
    }

    fn trust_period(&self) -> Option<Duration> {
        Some(self.trust_period)
    }

    async fn subscribe(&self) -> Result<Option<Box<dyn Subscription>>, Error> {
        // Checking out a connection makes the tables if they are not there yet.
        self.database.check_out().await?;
        Ok(Some(Box::new(
            Listener::start(&self.database, self.outbox.sender, self.trust_period).await?,
        )))
    }

    fn publish(&self, notice: Notice) {
        self.outbox.push(&notice);
    }

    async fn flush(&self) {
        self.outbox.send().await;
    }
}

struct RowEdit {
    connection: PooledConnection,
    document: Document,
    text: Option<String>,
    last_known: Arc<KnownDocuments>,
}

#[async_trait]
impl Edit for RowEdit {
    fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    async fn save(mut self: Box<Self>, text: String) -> Result<(), Error> {
        let save = "INSERT INTO documents VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = $2, version = DEFAULT
                    RETURNING pg_notify('toolyard', '')";
        self.connection.query(save, &[&self.document.name(), &text]).await?;
        self.last_known.note(self.document, Instant::now(), Some(text));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_read_does_not_bring_back_an_older_document() {
        let known = KnownDocuments::default();
        let asked = Instant::now();
        known.note(Document::Switches, asked + Duration::from_secs(1), Some("off".into()));
        known.note(Document::Switches, asked, Some("on".into()));
        assert!(matches!(known.get(Document::Switches), LastKnown::Read(Some(text)) if text == "off"));
        assert!(matches!(known.get(Document::Keys), LastKnown::Unread));
    }
}
