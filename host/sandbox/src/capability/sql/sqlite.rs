//! A call's connection to SQLite.

mod connection;
mod decimal;
mod functions;
mod memory;
mod statement;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Statement;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::limits::Limit;
use tokio::runtime::Handle;
use tokio::sync::{OwnedMutexGuard, Semaphore};
use toolyard_disk::open_databases::Registration;

use self::connection::{Connection, Control};
pub use self::memory::meter_sqlite_memory;
use self::statement::Error;
use super::rows::NO_ROWS;
use super::uncommitted::UncommittedRows;
use crate::bindings::sql::{Rows, Value};
use crate::gate::Gate;
use crate::{Budgets, Failure, Limits};

const MAX_IDLE_CONNECTIONS: usize = 32;
/// A read that was this quick is next tried on the runtime's own thread, since handing it to
/// another costs more than running it.
const QUICK_READ_TIME: Duration = Duration::from_micros(500);
/// On the runtime's thread a read gets this long, and values this large, before it moves to a blocking
/// thread after all. The size matters because SQLite cannot interrupt a single function call.
const INLINE_TIME: Duration = Duration::from_millis(1);
const INLINE_VALUE_BYTES: u64 = 16 << 10;
const MAX_QUICK_STATEMENTS: usize = 512;
const MAX_QUICK_STATEMENT_BYTES: usize = 4096;

/// A queue of writers. SQLite's own lock has none, so a writer could starve.
type Writers = tokio::sync::Mutex<()>;

/// The queue for each database file, which all of a host's plugins that use the file share.
#[derive(Default)]
pub(crate) struct WriterQueues(Mutex<HashMap<PathBuf, Weak<Writers>>>);

impl WriterQueues {
    fn of(&self, path: &Path) -> Arc<Writers> {
        let mut queues = self.0.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let writers = queues.get(path).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(path.into(), Arc::downgrade(&writers));
        writers
    }
}

pub(super) struct Database {
    path: PathBuf,
    pub is_own: bool,
    idle: Mutex<Vec<Connection>>,
    writers: Arc<Writers>,
    quick_reads: Mutex<HashSet<String>>,
    /// A statement keeps its thread until it notices that its call has ended, so the threads are counted here.
    threads: Arc<Semaphore>,
    registration: Arc<Registration>,
}

impl super::Database {
    /// The SQLite file at `path`. `is_own` says that Toolyard made it.
    pub fn sqlite(path: PathBuf, is_own: bool, limits: &Limits, budgets: &Budgets) -> Self {
        Self(super::Engine::Sqlite(Database::new(path, is_own, limits, budgets)))
    }
}

impl Database {
    pub fn new(path: PathBuf, is_own: bool, limits: &Limits, budgets: &Budgets) -> Arc<Self> {
        let writers = budgets.sqlite_writers.of(&path);
        Arc::new(Self {
            registration: Registration::new(&path, is_own),
            threads: Arc::new(Semaphore::new(limits.instances.get().into())),
            idle: Mutex::default(),
            quick_reads: Mutex::default(),
            path,
            is_own,
            writers,
        })
    }

    pub(super) fn check_out(self: &Arc<Self>) -> CallConnection {
        CallConnection {
            connection: self.idle.lock().pop(),
            writer: Writer::default(),
            database: self.clone(),
            is_worth_keeping: true,
        }
    }
}

/// One call's use of a database.
pub(super) struct CallConnection {
    connection: Option<Connection>,
    writer: Writer,
    database: Arc<Database>,
    /// Whether the budgets can spare an idle connection.
    is_worth_keeping: bool,
}

#[derive(Default)]
struct Writer {
    turn: Option<OwnedMutexGuard<()>>,
    has_uncommitted: bool,
    rows: UncommittedRows,
}

impl CallConnection {
    pub(super) async fn query(
        mut self,
        gate: Arc<Gate>,
        sql: String,
        params: Vec<Value>,
    ) -> (Option<Self>, Result<Rows, Failure>) {
        self.is_worth_keeping = !gate.budgets().memory.is_tight() && !gate.budgets().descriptors.is_tight();
        if let Some(rows) = self.try_inline(&gate, &sql, &params) {
            return (Some(self), Ok(rows));
        }
        let thread = self.database.threads.clone().acquire_owned().await;
        let control = self
            .connection
            .as_ref()
            .map_or_else(|| Control::new(&gate), |open| open.control.clone());
        // If the call ends while this waits, the statement stops.
        let stop_on_drop = control.cancel.clone().drop_guard();
        let task = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            control.state.lock().gate = Some(gate.clone());
            let result = control.meter.measure(|| self.run(&gate, &control, &sql, &params));
            let mut state = control.state.lock();
            state.gate = None;
            let result = result.map_err(|error| match (error, state.refusal.take()) {
                (Error::Refused(denial), _) | (_, Some(denial)) => gate.deny(denial),
                (Error::Sqlite(error), None) => statement::explain(&error, &gate, &control.meter, &self.database.path),
            });
            drop(state);
            (Some(self), result)
        });
        let finished = task.await;
        stop_on_drop.disarm();
        finished.unwrap_or_else(|error| (None, Err(Failure::new("SQL_ERROR", error.to_string()))))
    }

    fn try_inline(&self, gate: &Gate, sql: &str, params: &[Value]) -> Option<Rows> {
        // Interrupting a statement inside a write transaction could roll the transaction back.
        let Connection { sqlite, control, .. } = self.connection.as_ref().filter(|_| self.writer.turn.is_none())?;
        if !self.database.quick_reads.lock().contains(sql) {
            return None;
        }
        control.state.lock().inline_deadline = Some(Instant::now() + INLINE_TIME);
        let attempt = || {
            let mut statement = sqlite
                .prepare_cached(sql)
                .ok()
                .filter(|statement| statement.readonly())?;
            limit_values(sqlite, INLINE_VALUE_BYTES.min(gate.settings.limits.sql_value.as_u64())).ok()?;
            statement::bind(&mut statement, params).ok()?;
            statement::collect(&mut statement, gate).ok()
        };
        let rows = control.meter.measure(attempt);
        control.state.lock().inline_deadline = None;
        if rows.is_none() {
            self.database.quick_reads.lock().remove(sql);
        }
        limit_values(sqlite, gate.settings.limits.sql_value.as_u64()).ok()?;
        rows
    }

    fn run(&mut self, gate: &Gate, control: &Arc<Control>, sql: &str, params: &[Value]) -> Result<Rows, Error> {
        let database = &self.database;
        let limits = &gate.settings.limits;
        if self.connection.is_none() && !database.is_own && !gate.is_writable() && !database.path.exists() {
            return Err(Error::Refused(Failure::read_only(
                &gate.settings.name,
                "create its database, which does not exist,",
            )));
        }
        let connection = match &mut self.connection {
            Some(connection) => connection,
            unopened => unopened.insert(Connection::open(database, gate, control.clone())?),
        };
        limit_values(&connection.sqlite, limits.sql_value.as_u64())?;
        let mut runner = Runner {
            connection,
            writer: &mut self.writer,
            writers: &database.writers,
            gate,
        };

        if !sql.trim_end().trim_end_matches(';').contains(';') {
            let mut statement = runner.connection.sqlite.prepare_cached(sql)?;
            let started = Instant::now();
            let rows = runner.execute(&mut statement, sql, params)?;
            let is_plain_read =
                statement.readonly() && statement.column_count() > 0 && sql.len() <= MAX_QUICK_STATEMENT_BYTES;
            if is_plain_read && started.elapsed() < QUICK_READ_TIME {
                let mut quick_reads = database.quick_reads.lock();
                if quick_reads.len() >= MAX_QUICK_STATEMENTS {
                    quick_reads.clear();
                }
                quick_reads.insert(sql.to_owned());
            }
            return Ok(rows);
        }
        let mut batch = rusqlite::Batch::new(&runner.connection.sqlite, sql);
        let mut last = None;
        while let Some(mut statement) = batch.next()? {
            if !params.is_empty() && batch.next()?.is_some() {
                return Err(rusqlite::Error::MultipleStatement.into());
            }
            let text = statement.expanded_sql().unwrap_or_default();
            last = Some(runner.execute(&mut statement, &text, params)?);
        }
        Ok(last.ok_or(rusqlite::Error::Empty)?)
    }
}

fn limit_values(sqlite: &rusqlite::Connection, bytes: u64) -> rusqlite::Result<i32> {
    sqlite.set_limit(Limit::SQLITE_LIMIT_LENGTH, bytes.try_into().unwrap_or(i32::MAX))
}

/// Runs statements on a blocking thread, taking and giving up the writer's turn.
struct Runner<'a> {
    connection: &'a Connection,
    writer: &'a mut Writer,
    writers: &'a Arc<Writers>,
    gate: &'a Gate,
}

impl Runner<'_> {
    fn execute(&mut self, statement: &mut Statement, sql: &str, params: &[Value]) -> Result<Rows, Error> {
        let is = |word: &str| statement::keyword(sql).eq_ignore_ascii_case(word);
        // SQLite counts `PRAGMA journal_mode` as a write, but no pragma that is let through both writes and reports.
        let writes = !(statement.readonly() || is("BEGIN") || is("PRAGMA") && statement.column_count() > 0);
        let sqlite = &self.connection.sqlite;
        let state = &self.connection.control.state;
        let changes_before = sqlite.total_changes();
        let mut result = self.step(statement, params, writes, &is);
        if matches!(&result, Err(Error::Sqlite(error)) if functions::is_long_pattern(error)) {
            state.lock().must_discard = true;
            functions::allow_long_patterns(sqlite)?;
            result = self.step(statement, params, writes, &is);
        }
        let only_changes_rows = ["INSERT", "UPDATE", "DELETE", "REPLACE", "WITH"].into_iter().any(is);
        let has_changed_rows = sqlite.total_changes() != changes_before;
        self.writer.has_uncommitted |= writes && (has_changed_rows || result.is_ok() && !only_changes_rows);
        if let Ok(rows) = &result {
            self.writer.rows.follow(statement::keyword(sql), sql, rows.changed);
        }
        if let Some(commit) = state.lock().commit.take() {
            if result.is_ok() {
                let committed = self.writer.rows.take();
                self.gate.note(|activity| activity.note_rows(committed));
            }
            // A statement that fails once its commit has begun leaves the outcome open.
            if result.is_ok() || !self.writer.has_uncommitted {
                commit.settle(self.writer.has_uncommitted);
            }
        }
        if sqlite.is_autocommit() {
            *self.writer = Writer::default();
        }
        result
    }

    fn step(
        &mut self,
        statement: &mut Statement,
        params: &[Value],
        writes: bool,
        is: &dyn Fn(&str) -> bool,
    ) -> Result<Rows, Error> {
        let sqlite = &self.connection.sqlite;
        let settings = &self.gate.settings;
        let writable = self.gate.is_writable();
        if writes && !writable {
            return Err(Error::Refused(Failure::read_only(
                &settings.name,
                "change its database",
            )));
        }
        if is("SAVEPOINT") && sqlite.is_autocommit() {
            return Err(Error::Refused(Failure::own(
                "SQL_REFUSED",
                "a savepoint needs a transaction: BEGIN first",
            )));
        }
        if (writes || writable && is("BEGIN")) && self.writer.turn.is_none() {
            let turn = self
                .connection
                .control
                .cancel
                .run_until_cancelled(self.writers.clone().lock_owned());
            self.writer.turn = Handle::current().block_on(turn);
        }
        if self.connection.control.cancel.is_cancelled() {
            return Err(rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_INTERRUPT),
                None,
            )
            .into());
        }
        if is("BEGIN") {
            // A transaction that read first and then found another writer could only fail.
            sqlite.execute_batch(if writable { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
            return Ok(NO_ROWS);
        }
        statement::bind(statement, params)?;
        let before = sqlite.total_changes();
        // Resetting a write with RETURNING would commit it, although its rows were refused.
        let needs_savepoint = writes && statement.column_count() > 0;
        if needs_savepoint {
            sqlite.prepare_cached("SAVEPOINT returning_rows")?.execute([])?;
        }
        let rows = statement::collect(statement, self.gate);
        let changed = if sqlite.total_changes() == before {
            0
        } else {
            sqlite.changes()
        };
        if needs_savepoint {
            self.close_savepoint(rows.is_ok())?;
        }
        Ok(Rows { changed, ..rows? })
    }

    fn close_savepoint(&self, keep: bool) -> rusqlite::Result<()> {
        let sqlite = &self.connection.sqlite;
        let kept = if keep {
            sqlite
                .prepare_cached("RELEASE returning_rows")
                .and_then(|mut release| release.execute([]))
                .map(drop)
        } else {
            Ok(())
        };
        if !keep || kept.is_err() {
            // This fails only where the error has rolled everything back already.
            _ = sqlite.execute_batch("ROLLBACK TO returning_rows; RELEASE returning_rows");
        }
        kept
    }
}

impl Drop for CallConnection {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        let is_clean = connection.sqlite.is_autocommit()
            && !connection.control.cancel.is_cancelled()
            && !connection.control.state.lock().must_discard;
        let mut idle = self.database.idle.lock();
        if is_clean && self.is_worth_keeping && idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
            return;
        }
        drop(idle);
        // Closing rolls back, which may be slow, and must come before the next writer's turn.
        let leftovers = (connection, std::mem::take(&mut self.writer));
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(move || drop(leftovers));
        }
    }
}
