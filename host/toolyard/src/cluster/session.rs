//! Blocking use of the cluster's database, since the home's files are used that way too.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};
use toolyard_sandbox::postgres::{ConnectError, Connection, KEEPALIVES, PATIENCE, describe, silence};

use super::{Cluster, MIGRATIONS};
use crate::Error;

const MAX_CONNECTIONS: usize = 12;
const MAX_IDLE: usize = 3;
/// After a wait in vain, callers fail at once for this long, so that they do not each wait in turn.
const RESPITE: Duration = Duration::from_secs(1);
const LOCK_PAUSE: Duration = Duration::from_millis(5);
const LOCK_TIME: Duration = Duration::from_secs(60);

/// Runs `work` here, with its sockets and timers on a thread of their own. The caller may have no
/// runtime, or be the only thread of one.
pub(super) fn wait<T>(work: impl Future<Output = T>) -> T {
    static DRIVER: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime starts");
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("toolyard-cluster".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).expect("a thread starts");
        handle
    });
    let _entered = DRIVER.enter();
    futures_executor::block_on(tokio::task::unconstrained(work))
}

pub(super) struct Pool {
    room: Arc<Semaphore>,
    idle: Mutex<Vec<Link>>,
    is_migrated: AtomicBool,
    gave_up: Mutex<Option<Instant>>,
}

impl Default for Pool {
    fn default() -> Self {
        let (idle, is_migrated, gave_up) = Default::default();
        Self { room: Arc::new(Semaphore::new(MAX_CONNECTIONS)), idle, is_migrated, gave_up }
    }
}

struct Link {
    connection: Connection,
    prepared: RefCell<HashMap<String, Statement>>,
}

/// A connection. Dropping it gives up its locks and its open transaction.
pub(crate) struct Session {
    cluster: Arc<Cluster>,
    link: Option<Link>,
    /// How long a statement may take.
    pub patience: Duration,
    has_failed: Cell<bool>,
    is_in_transaction: Cell<bool>,
    holds_locks: Cell<bool>,
    _permit: OwnedSemaphorePermit,
}

impl Cluster {
    fn give_up(&self) -> Error {
        self.pool.idle.lock().clear();
        *self.pool.gave_up.lock() = Some(Instant::now());
        Error::Cluster(silence())
    }

    pub fn session(self: &Arc<Self>) -> Result<Session, Error> {
        let room = wait(async { timeout(PATIENCE, self.pool.room.clone().acquire_owned()).await });
        let permit = room
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| Error::Cluster("all of this host's connections are busy".into()))?;
        if self.pool.gave_up.lock().is_some_and(|since| since.elapsed() < RESPITE) {
            return Err(Error::Cluster(silence()));
        }
        let idle = std::iter::from_fn(|| self.pool.idle.lock().pop()).find(|link| !link.connection.client.is_closed());
        let link = idle.map_or_else(|| self.connect(), Ok)?;
        let (has_failed, is_in_transaction, holds_locks) = Default::default();
        let session = Session {
            cluster: self.clone(),
            link: Some(link),
            patience: PATIENCE,
            has_failed,
            is_in_transaction,
            holds_locks,
            _permit: permit,
        };
        if !self.pool.is_migrated.load(Relaxed) {
            session.migrate()?;
            self.pool.is_migrated.store(true, Relaxed);
        }
        Ok(session)
    }

    fn connect(&self) -> Result<Link, Error> {
        let role = self.role.as_ref().map(|role| format!("role={role}"));
        let settings: Vec<&str> = KEEPALIVES.into_iter().chain(role.as_deref()).collect();
        let connected = wait(self.address.connect(&self.network, &settings, None));
        let connection = connected.map_err(|error| match error {
            ConnectError::Silent => self.give_up(),
            ConnectError::Failed(cause) => Error::Cluster(cause),
        })?;
        Ok(Link { connection, prepared: RefCell::default() })
    }
}

impl Session {
    fn link(&self) -> &Link {
        self.link.as_ref().expect("it is held until the session is dropped")
    }

    pub fn is_connected(&self) -> bool {
        !self.link().connection.client.is_closed()
    }

    fn run<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, Error> {
        let answer = wait(async { timeout(self.patience, work).await }).map_err(|_| self.cluster.give_up());
        answer
            .and_then(|answer| answer.map_err(|error| Error::Cluster(describe(&error))))
            .inspect_err(|_| self.has_failed.set(true))
    }

    pub fn query(&self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, Error> {
        let Link { connection: Connection { client, .. }, prepared } = self.link();
        if !prepared.borrow().contains_key(sql) {
            let statement = self.run(client.prepare(sql))?;
            prepared.borrow_mut().insert(sql.into(), statement);
        }
        self.run(client.query(&prepared.borrow()[sql], params))
    }

    /// The one truth value that `sql` selects.
    pub fn is_true(&self, sql: &str, params: &[&(dyn ToSql + Sync)]) -> Result<bool, Error> {
        Ok(self.query(sql, params)?.first().is_some_and(|row| row.get(0)))
    }

    fn script(&self, sql: &str) -> Result<(), Error> {
        self.run(self.link().connection.client.batch_execute(sql))
    }

    pub fn try_lock(&self, name: &str) -> Result<bool, Error> {
        self.holds_locks.set(true);
        self.is_true("SELECT pg_try_advisory_lock(hashtextextended($1, 0))", &[&name])
    }

    /// Asks again and again, since a statement that waited could not be told from a server that is away.
    pub fn lock(&self, name: &str) -> Result<(), Error> {
        let started = Instant::now();
        while !self.try_lock(name)? {
            if started.elapsed() > LOCK_TIME {
                return Err(Error::Cluster(format!("another process has held the lock `{name}` for a minute")));
            }
            std::thread::sleep(LOCK_PAUSE.max(started.elapsed() / 10));
        }
        Ok(())
    }

    pub fn is_locked(&self, name: &str) -> Result<bool, Error> {
        self.is_true("SELECT NOT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0))", &[&name])
    }

    /// Runs `work` in a transaction, with this lock.
    pub fn transaction<T>(&self, lock: &str, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.lock(lock)?;
        self.is_in_transaction.set(true);
        self.script("BEGIN")?;
        let value = work()?;
        self.script("COMMIT")?;
        self.is_in_transaction.set(false);
        Ok(value)
    }

    fn format(&self) -> Result<usize, Error> {
        let exists =
            "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'format')";
        let rows = if self.is_true(exists, &[])? { self.query("SELECT version FROM format", &[])? } else { Vec::new() };
        Ok(rows.first().map_or(0, |row| row.get::<_, i32>(0) as usize))
    }

    fn migrate(&self) -> Result<(), Error> {
        if self.format()? < MIGRATIONS.len() {
            self.transaction("migrations", || {
                let Some(steps) = MIGRATIONS.get(self.format()?..) else { return Ok(()) };
                let record = format!(
                    "CREATE TABLE IF NOT EXISTS format (version int NOT NULL); DELETE FROM format; \
                     INSERT INTO format VALUES ({})",
                    MIGRATIONS.len()
                );
                steps.iter().chain([&&*record]).try_for_each(|step| self.script(step))
            })?;
            self.script("SELECT pg_advisory_unlock_all()")?;
        }
        (self.format()? == MIGRATIONS.len())
            .then_some(())
            .ok_or_else(|| Error::Cluster("it was written by a newer release".into()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let undo = [(&self.is_in_transaction, "ROLLBACK"), (&self.holds_locks, "SELECT pg_advisory_unlock_all()")];
        let is_clean =
            !self.has_failed.get() && undo.iter().all(|(is_due, sql)| !is_due.get() || self.script(sql).is_ok());
        let mut idle = self.cluster.pool.idle.lock();
        if is_clean && idle.len() < MAX_IDLE {
            idle.extend(self.link.take());
        }
    }
}
