//! The host's own connections to its cluster's database.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};
use toolyard_net::postgres::{Address, ConnectError, Connection, KEEPALIVES, PATIENCE, Pool, Slot, describe};
use toolyard_net::{BoxError, Network};

use crate::{Error, records};

/// Each migration has several scripts, and is run once, in order. The table `format` holds how many have been run.
const MIGRATIONS: [&[&str]; 2] = [&[
    records::SCHEMA,
    "CREATE TABLE documents (name text PRIMARY KEY, body text NOT NULL, version uuid NOT NULL DEFAULT gen_random_uuid());
     CREATE TABLE spent (name text PRIMARY KEY, expires bigint NOT NULL);
     CREATE INDEX spent_by_expiry ON spent (expires);
     CREATE TABLE journal_files (name text PRIMARY KEY);
     CREATE TABLE journal_chunks (
         file text NOT NULL REFERENCES journal_files ON DELETE CASCADE, start bigint NOT NULL,
         written timestamptz NOT NULL, bytes bytea NOT NULL, PRIMARY KEY (file, start));
     CREATE TABLE format (version int NOT NULL);
     INSERT INTO format VALUES (0);",
], &[records::VERSION_2]];
const MAX_CONNECTIONS: usize = 12;
const MAX_IDLE: usize = 3;
const LOCK_PAUSE: Duration = Duration::from_millis(5);
/// The server ends a connection that holds a lock and has been silent this long, since its host must have hung.
pub(super) const LEASE: Duration = Duration::from_secs(15);
pub(super) const LOCK_TIME: Duration = Duration::from_secs(60);

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Database {
    pub address: Address,
    pub network: Arc<Network>,
    /// The role to act as, when an administrator connects.
    role: Option<String>,
    pool: Arc<Pool<Backend>>,
    is_migrated: AtomicBool,
}

struct Backend {
    connection: Connection,
    prepared: HashMap<String, Statement>,
}

impl AsRef<Connection> for Backend {
    fn as_ref(&self) -> &Connection {
        &self.connection
    }
}

/// A connection that is checked out of the pool. Dropping it gives up its locks and its open transaction.
pub(super) struct PooledConnection {
    pool: Arc<Pool<Backend>>,
    held: Option<(Backend, Slot<Backend>)>,
    /// How long a statement may take.
    pub time_limit: Duration,
    /// How many statements have failed or have not finished. After one, the connection does not go back to the pool.
    unsettled: u32,
    is_in_transaction: bool,
    holds_locks: bool,
}

/// A statement's failure, without the server's `DETAIL`.
#[derive(Debug, thiserror::Error)]
#[error("{}", describe(.0))]
pub(super) struct StatementError(#[from] pub tokio_postgres::Error);

/// Has the server end this connection when it has been idle for `time`, or never if that is zero. Servers before 14 can
/// do that only in a transaction.
fn end_when_idle(time: Duration) -> String {
    format!(
        "SELECT set_config(name, '{}', false)
         FROM unnest(ARRAY['idle_session_timeout', 'idle_in_transaction_session_timeout']) AS name
         WHERE current_setting(name, true) IS NOT NULL",
        time.as_millis()
    )
}

fn unlock_all() -> String {
    format!("SELECT pg_advisory_unlock_all(); {}", end_when_idle(Duration::ZERO))
}

pub(super) fn unavailable(cause: impl Into<BoxError>) -> Error {
    Error::Unavailable(cause.into())
}

impl Database {
    pub fn new(address: Address, network: Arc<Network>, role: Option<String>) -> Arc<Self> {
        let pool = Pool::new(MAX_CONNECTIONS, MAX_IDLE);
        Arc::new(Self {
            address,
            network,
            role,
            pool,
            is_migrated: AtomicBool::new(false),
        })
    }

    pub async fn check_out(&self) -> Result<PooledConnection, Error> {
        let checked_out = timeout(PATIENCE, self.pool.check_out()).await;
        let (slot, idle) = checked_out
            .map_err(|_| unavailable("all of this host's connections are busy"))?
            .map_err(unavailable)?;
        let backend = match idle {
            Some(backend) => backend,
            None => self.connect().await?,
        };
        let mut connection = PooledConnection {
            pool: self.pool.clone(),
            held: Some((backend, slot)),
            time_limit: PATIENCE,
            unsettled: 0,
            is_in_transaction: false,
            holds_locks: false,
        };
        if !self.is_migrated.load(Relaxed) {
            let backend = &connection.backend().connection;
            let checked = self.address.check_session_is_own(backend, &self.network).await;
            checked.map_err(unavailable)?;
            connection.migrate().await?;
            self.is_migrated.store(true, Relaxed);
        }
        Ok(connection)
    }

    async fn connect(&self) -> Result<Backend, Error> {
        let role = self.role.as_ref().map(|role| format!("role={role}"));
        let mut settings = KEEPALIVES.to_vec();
        settings.extend(role.as_deref());
        match self.address.connect(&self.network, &settings, None).await {
            Ok(connection) => Ok(Backend {
                connection,
                prepared: HashMap::new(),
            }),
            Err(ConnectError::Silent(_)) => Err(unavailable(self.pool.note_silence())),
            Err(error) => Err(unavailable(error)),
        }
    }
}

impl Backend {
    async fn query(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, tokio_postgres::Error> {
        let client = &self.connection.client;
        if !self.prepared.contains_key(sql) {
            self.prepared.insert(sql.into(), client.prepare(sql).await?);
        }
        client.query(&self.prepared[sql], parameters).await
    }
}

impl PooledConnection {
    fn backend(&mut self) -> &mut Backend {
        &mut self
            .held
            .as_mut()
            .expect("it is held until the connection is dropped")
            .0
    }

    pub fn is_connected(&mut self) -> bool {
        !self.backend().connection.client.is_closed()
    }

    /// Turns what came of a statement into a result.
    fn settle<T>(&mut self, answer: Option<Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
        let answer = answer.ok_or_else(|| unavailable(self.pool.note_silence()))?;
        let value = answer.map_err(|error| unavailable(StatementError(error)))?;
        self.unsettled -= 1;
        Ok(value)
    }

    pub async fn query(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Error> {
        self.unsettled += 1;
        let answer = timeout(self.time_limit, self.backend().query(sql, parameters)).await;
        self.settle(answer.ok())
    }

    async fn run_script(&mut self, sql: &str) -> Result<(), Error> {
        self.unsettled += 1;
        let answer = timeout(self.time_limit, self.backend().connection.client.batch_execute(sql)).await;
        self.settle(answer.ok())
    }

    /// The one truth value that `sql` selects.
    pub async fn is_true(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<bool, Error> {
        Ok(self.query(sql, parameters).await?.first().is_some_and(|row| row.get(0)))
    }

    pub async fn try_lock(&mut self, name: &str) -> Result<bool, Error> {
        self.holds_locks = true;
        self.is_true("SELECT pg_try_advisory_lock(hashtextextended($1, 0))", &[&name])
            .await
    }

    /// Takes a lock that others wait for. It is lost if the connection is not used for [`LEASE`].
    pub async fn lock(&mut self, name: &str) -> Result<(), Error> {
        self.holds_locks = true;
        self.run_script(&end_when_idle(LEASE)).await?;
        self.lock_without_lease(name).await
    }

    /// Asks again and again, since a statement that waited could not be told from a server that is away.
    pub async fn lock_without_lease(&mut self, name: &str) -> Result<(), Error> {
        let started = Instant::now();
        while !self.try_lock(name).await? {
            if started.elapsed() > LOCK_TIME {
                return Err(unavailable(format!(
                    "another process has held the lock `{name}` for a minute"
                )));
            }
            sleep(LOCK_PAUSE.max(started.elapsed() / 10)).await;
        }
        Ok(())
    }

    pub async fn is_locked(&mut self, name: &str) -> Result<bool, Error> {
        self.is_true(
            "SELECT NOT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0))",
            &[&name],
        )
        .await
    }

    /// Takes this lock, and begins a transaction.
    pub async fn begin(&mut self, lock: &str) -> Result<(), Error> {
        self.lock(lock).await?;
        self.is_in_transaction = true;
        self.run_script("BEGIN").await
    }

    /// Commits, and gives up the lock.
    pub async fn commit(&mut self) -> Result<(), Error> {
        self.run_script(&format!("COMMIT; {}", unlock_all())).await?;
        self.is_in_transaction = false;
        self.holds_locks = false;
        Ok(())
    }

    async fn format(&mut self) -> Result<usize, Error> {
        let exists =
            "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'format')";
        if !self.is_true(exists, &[]).await? {
            return Ok(0);
        }
        let rows = self.query("SELECT version FROM format", &[]).await?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i32>(0) as usize))
    }

    async fn migrate(&mut self) -> Result<(), Error> {
        if self.format().await? < MIGRATIONS.len() {
            self.begin("migrations").await?;
            // Another host may have got there first.
            for (version, scripts) in MIGRATIONS.iter().enumerate().skip(self.format().await?) {
                self.run_script(&scripts.concat()).await?;
                self.run_script(&format!("UPDATE format SET version = {}", version + 1))
                    .await?;
            }
            self.commit().await?;
        }
        if self.format().await? > MIGRATIONS.len() {
            return Err(unavailable("it was written by a newer release"));
        }
        Ok(())
    }
}

impl Drop for PooledConnection {
    /// A connection that is not put back is closed, and the server then undoes all that it held.
    fn drop(&mut self) {
        let (Some((backend, slot)), Ok(runtime)) = (self.held.take(), Handle::try_current()) else {
            return;
        };
        if self.unsettled > 0 {
            return;
        }
        let undo = if self.is_in_transaction {
            format!("ROLLBACK; {}", unlock_all())
        } else if self.holds_locks {
            unlock_all()
        } else {
            return slot.put_back(backend);
        };
        runtime.spawn(async move {
            if let Ok(Ok(())) = timeout(PATIENCE, backend.connection.client.batch_execute(&undo)).await {
                slot.put_back(backend);
            }
        });
    }
}
