//! A call's session on SQLite.

mod connection;
mod statement;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Statement;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::limits::Limit;
use tokio::runtime::Handle;
use tokio::sync::OwnedMutexGuard;

use self::connection::{Connection, Control};
use self::statement::Error;
use super::rows::NO_ROWS;
use crate::Failure;
use crate::bindings::sql::{Rows, Value};
use crate::call::Gate;

const MAX_IDLE_CONNECTIONS: usize = 32;
/// A read that was this quick is next tried on the runtime's own thread, since handing it to
/// another costs more than running it.
const QUICK: Duration = Duration::from_micros(500);
/// There it gets this long, and values this large, before it is moved after all. The size matters
/// because SQLite cannot interrupt a single function call.
const HURRY: Duration = Duration::from_millis(1);
const HURRY_VALUE_BYTES: u64 = 16 << 10;
const MAX_QUICK_STATEMENTS: usize = 512;
const MAX_QUICK_STATEMENT_BYTES: usize = 4096;

/// A queue of writers. SQLite's own lock has none, so a writer could starve.
type Writers = tokio::sync::Mutex<()>;

pub(super) struct Database {
    path: PathBuf,
    pub is_own: bool,
    idle: Mutex<Vec<Connection>>,
    writers: Arc<Writers>,
    quick_reads: Mutex<HashSet<String>>,
}

impl Database {
    pub fn new(path: PathBuf, is_own: bool) -> Arc<Self> {
        static QUEUES: LazyLock<Mutex<HashMap<PathBuf, Weak<Writers>>>> = LazyLock::new(Mutex::default);
        let mut queues = QUEUES.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let writers = queues.get(&path).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(path.clone(), Arc::downgrade(&writers));
        Arc::new(Self { path, is_own, idle: Mutex::default(), writers, quick_reads: Mutex::default() })
    }

    pub(super) fn session(self: &Arc<Self>) -> Session {
        Session { connection: self.idle.lock().pop(), writer: Writer::default(), database: self.clone() }
    }
}

/// One call's use of a database.
pub(super) struct Session {
    connection: Option<Connection>,
    writer: Writer,
    database: Arc<Database>,
}

#[derive(Default)]
struct Writer {
    turn: Option<OwnedMutexGuard<()>>,
    has_uncommitted: bool,
}

impl Session {
    pub(super) async fn query(
        mut self,
        gate: Arc<Gate>,
        sql: String,
        params: Vec<Value>,
    ) -> (Option<Self>, Result<Rows, Failure>) {
        if let Some(rows) = self.try_in_a_hurry(&gate, &sql, &params) {
            return (Some(self), Ok(rows));
        }
        let control = self.connection.as_ref().map(|connection| connection.control.clone()).unwrap_or_default();
        // If the call ends while this waits, the statement stops.
        let stop_on_drop = control.cancel.clone().drop_guard();
        let task = tokio::task::spawn_blocking(move || {
            let result = self.run(&gate, &control, &sql, &params).map_err(|error| {
                match (error, control.notes.lock().refusal.take()) {
                    (Error::Refused(denial), _) => gate.deny(denial),
                    (_, Some(what)) => gate.deny(Failure::new("SQL_REFUSED", format!("plugins may not use {what}"))),
                    (Error::Sqlite(error), None) => statement::explain(&error, &gate.settings, &self.database.path),
                }
            });
            (Some(self), result)
        });
        let finished = task.await;
        stop_on_drop.disarm();
        finished.unwrap_or_else(|error| (None, Err(Failure::new("SQL_ERROR", error.to_string()))))
    }

    fn try_in_a_hurry(&self, gate: &Gate, sql: &str, params: &[Value]) -> Option<Rows> {
        // Interrupting a statement inside a write transaction could roll the transaction back.
        let Connection { sqlite, control } = self.connection.as_ref().filter(|_| self.writer.turn.is_none())?;
        if !self.database.quick_reads.lock().contains(sql) {
            return None;
        }
        control.notes.lock().hurry_until = Some(Instant::now() + HURRY);
        let attempt = || {
            let mut statement = sqlite.prepare_cached(sql).ok().filter(|statement| statement.readonly())?;
            limit_values(sqlite, HURRY_VALUE_BYTES.min(gate.settings.limits.sql_value.as_u64())).ok()?;
            statement::bind(&mut statement, params).ok()?;
            statement::collect(&mut statement, &gate.settings).ok()
        };
        let rows = attempt();
        control.notes.lock().hurry_until = None;
        if rows.is_none() {
            self.database.quick_reads.lock().remove(sql);
        }
        limit_values(sqlite, gate.settings.limits.sql_value.as_u64()).ok().and(rows)
    }

    fn run(&mut self, gate: &Gate, control: &Arc<Control>, sql: &str, params: &[Value]) -> Result<Rows, Error> {
        let (database, limits) = (&self.database, &gate.settings.limits);
        if self.connection.is_none() && !database.is_own && !gate.authority().writable && !database.path.exists() {
            return Err(Error::Refused(Failure::read_only(
                &gate.settings.name,
                "create its database, which does not exist,",
            )));
        }
        let connection = match &mut self.connection {
            Some(connection) => connection,
            unopened => unopened.insert(Connection::open(
                &database.path,
                database.is_own.then_some(limits.database.as_u64()),
                control.clone(),
            )?),
        };
        limit_values(&connection.sqlite, limits.sql_value.as_u64())?;
        let mut runner = Runner { connection, writer: &mut self.writer, writers: &database.writers, gate };

        if !sql.trim_end().trim_end_matches(';').contains(';') {
            let mut statement = runner.connection.sqlite.prepare_cached(sql)?;
            let started = Instant::now();
            let rows = runner.execute(&mut statement, sql, params)?;
            let is_plain_read =
                statement.readonly() && statement.column_count() > 0 && sql.len() <= MAX_QUICK_STATEMENT_BYTES;
            if is_plain_read && started.elapsed() < QUICK {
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
        let result = self.step(statement, params, writes, &is);
        self.writer.has_uncommitted |= writes && result.is_ok();
        if self.connection.sqlite.is_autocommit() {
            let was_committed = std::mem::take(self.writer).has_uncommitted && result.is_ok() && !is("ROLLBACK");
            self.gate.authority().wrote |= was_committed;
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
        let (sqlite, settings) = (&self.connection.sqlite, &self.gate.settings);
        let writable = self.gate.authority().writable;
        if writes && !writable {
            return Err(Error::Refused(Failure::read_only(&settings.name, "change its database")));
        }
        if is("SAVEPOINT") && sqlite.is_autocommit() {
            return Err(Error::Refused(Failure::new("SQL_REFUSED", "a savepoint needs a transaction: BEGIN first")));
        }
        if (writes || writable && is("BEGIN")) && self.writer.turn.is_none() {
            let turn = self.connection.control.cancel.run_until_cancelled(self.writers.clone().lock_owned());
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
        let rows = statement::collect(statement, settings);
        let changed = if sqlite.total_changes() == before { 0 } else { sqlite.changes() };
        if needs_savepoint {
            self.close_savepoint(rows.is_ok())?;
        }
        Ok(Rows { changed, ..rows? })
    }

    fn close_savepoint(&self, keep: bool) -> rusqlite::Result<()> {
        let sqlite = &self.connection.sqlite;
        let kept = if keep {
            sqlite.prepare_cached("RELEASE returning_rows").and_then(|mut release| release.execute([])).map(drop)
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

impl Drop for Session {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let is_clean = connection.sqlite.is_autocommit()
            && !connection.control.cancel.is_cancelled()
            && !connection.control.notes.lock().has_temporaries;
        let mut idle = self.database.idle.lock();
        if is_clean && idle.len() < MAX_IDLE_CONNECTIONS {
            return idle.push(connection);
        }
        drop(idle);
        // Closing rolls back, which may be slow, and must come before the next writer's turn.
        let leftovers = (connection, std::mem::take(&mut self.writer));
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(move || drop(leftovers));
        }
    }
}
