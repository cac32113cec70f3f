//! A call's connection to PostgreSQL, which behaves like a call's connection to SQLite.
//!
//! Every statement of the guest's runs inside a transaction that the host began, and only the host
//! ends it. A call that may not write never commits, whatever it has done to the transaction's mode.

mod cell;
mod connections;
mod parameter;
mod script;
mod turns;

use std::sync::Arc;

pub(super) use connections::Database;
use connections::PooledConnection;
use futures_util::{FutureExt, TryStreamExt};
use parameter::Parameter;
use script::{Action, Statement};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};
use toolyard_net::postgres::{PATIENCE, Silence, describe, is_away};

use super::rows::{NO_ROWS, RowLimiter, too_much, unavailable, value_too_large};
use super::uncommitted::UncommittedRows;
use crate::Failure;
use crate::bindings::sql::{Rows, Value};
use crate::gate::Gate;

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE";
/// The `SELECT` fails in an aborted transaction, where `COMMIT` alone would report success.
const COMMIT: &str =
    "SELECT pg_catalog.txid_current_if_assigned(), pg_catalog.set_config('synchronous_commit', NULL, true); COMMIT";
const UNDO_STATEMENT: &str = "ROLLBACK TO toolyard_statement; RELEASE toolyard_statement";

/// One call's use of a database. It takes a connection from the pool at its first statement.
pub(super) struct CallConnection {
    database: Arc<Database>,
    connection: Option<PooledConnection>,
    /// The guest has begun a transaction. If there is no connection, the transaction was lost with it.
    is_in_transaction: bool,
    rows: UncommittedRows,
}

/// Why a statement did not finish.
enum Error {
    Postgres(tokio_postgres::Error),
    Silent,
    /// The server is still sending, so the connection cannot be used again.
    Abandoned(Failure),
    Failed(Failure),
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

fn sql_error<T>(message: &str) -> Result<T, Failure> {
    Err(Failure::new("SQL_ERROR", message))
}

impl CallConnection {
    pub fn new(database: Arc<Database>) -> Box<Self> {
        Box::new(Self {
            database,
            connection: None,
            is_in_transaction: false,
            rows: UncommittedRows::default(),
        })
    }

    pub async fn finish(mut self) {
        if let Some(connection) = self.connection.take() {
            connection.give_back(self.is_in_transaction).await;
        }
    }

    pub async fn query(&mut self, gate: &Gate, sql: &str, params: &[Value]) -> Result<Rows, Failure> {
        let mut statements = script::split(sql).peekable();
        let mut last = None;
        while let Some(statement) = statements.next() {
            if !params.is_empty() && statements.peek().is_some() {
                return sql_error("several statements cannot have parameters");
            }
            last = Some(self.execute(gate, &statement, params).await?);
        }
        match last {
            Some(rows) => Ok(rows),
            None => sql_error("there is no statement"),
        }
    }

    async fn execute(&mut self, gate: &Gate, statement: &Statement<'_>, params: &[Value]) -> Result<Rows, Failure> {
        let action = statement.action();
        let writable = gate.is_writable();
        let was_in_transaction = self.is_in_transaction;
        let refused = |why: String| Err(gate.deny(Failure::own("SQL_REFUSED", why)));
        if matches!(action, Action::Commit | Action::Rollback) {
            self.is_in_transaction = false;
        }
        match action {
            Action::Refused(what) => return refused(format!("plugins may not use {what}")),
            Action::Write if !writable => {
                return Err(gate.deny(Failure::read_only(&gate.settings.name, "change its database")));
            }
            Action::Savepoint if !was_in_transaction => {
                return refused("a savepoint needs a transaction: BEGIN first".into());
            }
            Action::Begin if was_in_transaction => return sql_error("cannot start a transaction within a transaction"),
            Action::Commit | Action::Rollback if !was_in_transaction => return sql_error("no transaction is active"),
            Action::Rollback if self.connection.is_none() => return Ok(NO_ROWS),
            _ if was_in_transaction && self.connection.is_none() => {
                return sql_error("an earlier error rolled this transaction back");
            }
            _ => {}
        }
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(self.database.check_out().await?),
        };
        if !writable && connection.backend().can_lift_read_only && statement.may_lift_read_only() {
            return Err(gate.deny(Failure::read_only(&gate.settings.name, "change its database")));
        }
        connection.start_work(&gate.settings.limits);
        let mut step = Step {
            connection,
            gate,
            writable,
            is_committing: false,
        };
        let result = match action {
            Action::Begin => step.begin().await.map(|()| NO_ROWS),
            Action::Commit => step.commit().await.map(|()| NO_ROWS),
            Action::Rollback => step
                .connection
                .client()
                .batch_execute("ROLLBACK")
                .await
                .map(|()| NO_ROWS)
                .map_err(Into::into),
            Action::Savepoint => step.connection.fetch(statement, params, gate).await,
            _ => step.run(statement, params, was_in_transaction).await,
        };
        // The server would not replan prepared statements when a new temporary table hides one of the same name.
        if action == Action::Write && !statement.changes_rows() {
            step.connection.forget_prepared();
        }
        if action == Action::Begin && result.is_ok() {
            self.is_in_transaction = true;
        }
        let is_committing = step.is_committing;
        if !was_in_transaction {
            self.rows.take();
        }
        if let Ok(rows) = &result {
            self.rows.follow(statement.keyword(), statement.text, rows.changed);
            if is_committing {
                let committed = self.rows.take();
                gate.note(|activity| activity.note_rows(committed));
            }
        }
        let failure = match result {
            _ if connection.has_too_many_types() => Failure::new(
                "SQL_ERROR",
                format!(
                    "the statement's own types take more than {} lookups; cast some to text",
                    connections::MAX_TYPE_LOOKUPS
                ),
            ),
            Err(_) if connection.has_read_too_much() => too_much(&gate.settings),
            Err(Error::Abandoned(failure)) => failure,
            Err(Error::Silent) => self.database.note_silence(),
            Err(Error::Postgres(error)) if is_away(&error) => {
                let doubt = if is_committing {
                    "; the write may or may not have been committed, so check before trying again"
                } else {
                    ""
                };
                unavailable(&(describe(&error) + doubt))
            }
            finished => {
                connection.end_work();
                return finished.map_err(|error| explain(error, gate));
            }
        };
        if let Some(connection) = self.connection.take() {
            connection.give_back(true).await;
        }
        Err(if failure.code.ends_with("_LIMIT") {
            gate.deny(failure)
        } else {
            failure
        })
    }
}

/// One statement of the guest's, with what the host sends around it.
struct Step<'a> {
    connection: &'a mut PooledConnection,
    gate: &'a Gate,
    writable: bool,
    is_committing: bool,
}

/// Runs something that waits for no lock, so that silence means the server is away.
async fn run_with_timeout(client: &Client, sql: &str) -> Result<(), Error> {
    Ok(tokio::time::timeout(PATIENCE, client.batch_execute(sql))
        .await
        .map_err(|_| Error::Silent)??)
}

/// Queues `sql`. If it fails, so does whatever comes next.
fn send(client: &Client, sql: &str) {
    client.batch_execute(sql).now_or_never();
}

impl Step<'_> {
    async fn begin(&mut self) -> Result<(), Error> {
        // Writers take turns. A reader takes its snapshot, after which its mode cannot be set.
        let (begin, first) = if self.writable {
            (BEGIN_WRITE, &*self.connection.backend().turns.take)
        } else {
            (BEGIN_READ, "SELECT")
        };
        let client = self.connection.client();
        let begun =
            tokio::try_join!(biased; run_with_timeout(client, begin), async { Ok(client.batch_execute(first).await?) });
        if begun.is_err() {
            send(client, "ROLLBACK");
        }
        begun.map(drop)
    }

    async fn commit(&mut self) -> Result<(), Error> {
        let client = self.connection.client();
        if !self.writable {
            send(client, "ROLLBACK");
            return Ok(());
        }
        // The transaction may have waited for its turn, or for a lock.
        let attempt = self
            .gate
            .confirm()
            .await
            .and_then(|()| self.gate.attempt("change its database"));
        if attempt.is_err() {
            send(client, "ROLLBACK");
        }
        let attempt = attempt.map_err(Error::Failed)?;
        self.is_committing = true;
        let answer = client.simple_query(COMMIT).await;
        if answer.is_err() {
            send(client, "ROLLBACK");
        }
        let has_transaction_id =
            |message: &SimpleQueryMessage| matches!(message, SimpleQueryMessage::Row(row) if row.get(0).is_some());
        match &answer {
            Ok(messages) => attempt.settle(messages.iter().any(has_transaction_id)),
            Err(error) if is_away(error) => {}
            Err(_) => attempt.settle(false),
        }
        answer?;
        Ok(())
    }

    /// Runs a statement in a transaction of its own, or else under a savepoint, so that its failure undoes it alone.
    async fn run(
        &mut self,
        statement: &Statement<'_>,
        params: &[Value],
        is_in_transaction: bool,
    ) -> Result<Rows, Error> {
        let (open, undo) = match (is_in_transaction, self.writable) {
            (true, _) => ("SAVEPOINT toolyard_statement", UNDO_STATEMENT),
            (false, true) => (BEGIN_WRITE, "ROLLBACK"),
            (false, false) => (BEGIN_READ, "ROLLBACK"),
        };
        let waits_its_turn = !is_in_transaction && self.writable && statement.changes_rows();
        let mut may_be_stale = true;
        let rows = loop {
            let connection = &*self.connection;
            let client = self.connection.client();
            let fetch = async {
                if waits_its_turn {
                    send(client, &connection.backend().turns.share);
                }
                connection.fetch(statement, params, self.gate).await
            };
            let fetched = tokio::try_join!(biased; run_with_timeout(client, open), fetch);
            if fetched.is_err() {
                send(client, undo);
            }
            match fetched {
                // A prepared statement that has gone stale is prepared again, and tried once more.
                Err(Error::Postgres(error)) if may_be_stale && connection.forget_if_stale(&error) => {
                    may_be_stale = false
                }
                fetched => break fetched?.1,
            }
        };
        if is_in_transaction {
            send(self.connection.client(), "RELEASE toolyard_statement");
        } else {
            self.commit().await?;
        }
        Ok(rows)
    }
}

impl PooledConnection {
    async fn fetch(&self, statement: &Statement<'_>, params: &[Value], gate: &Gate) -> Result<Rows, Error> {
        let settings = &*gate.settings;
        let largest = settings.limits.sql_value.as_u64();
        if params.iter().any(|value| Parameter(value).size() as u64 > largest) {
            return Err(Error::Failed(value_too_large(settings)));
        }
        let prepared = self
            .prepare(
                statement.text,
                params.iter().map(|value| Parameter(value).hint()).collect(),
            )
            .await?;
        if prepared.params().len() != params.len() || params.len() > statement.parameters {
            let message = format!(
                "the statement has {} parameters, and was given {}",
                statement.parameters,
                params.len()
            );
            return Err(Error::Failed(Failure::new("SQL_ERROR", message)));
        }
        for column in prepared.columns() {
            cell::check(column).map_err(Error::Failed)?;
        }
        let mut stream = std::pin::pin!(self.client().query_raw(&prepared, params.iter().map(Parameter)).await?);
        let mut cells = Vec::new();
        let mut limiter = RowLimiter::new(gate);
        while let Some(row) = stream.try_next().await? {
            limiter.add_row().map_err(Error::Abandoned)?;
            for (index, column) in row.columns().iter().enumerate() {
                let raw: Option<cell::Raw> = row.try_get(index)?;

                let (value, size) = cell::read(column, raw, largest).map_err(Error::Abandoned)?;
                if size as u64 > largest {
                    return Err(Error::Abandoned(value_too_large(settings)));
                }
                limiter.add_cell(size).map_err(Error::Abandoned)?;
                cells.push(value);
            }
        }
        let changed = stream.rows_affected().filter(|_| statement.changes_rows()).unwrap_or(0);
        Ok(Rows {
            columns: prepared.columns().iter().map(|column| column.name().into()).collect(),
            cells,
            changed,
        })
    }
}

fn explain(error: Error, gate: &Gate) -> Failure {
    let error = match error {
        Error::Postgres(error) => error,
        Error::Abandoned(failure) | Error::Failed(failure) => return failure,
        Error::Silent => return unavailable(&Silence.to_string()),
    };
    let message = describe(&error);
    let Some(cause) = error.as_db_error() else {
        return Failure::new("SQL_ERROR", message);
    };
    let code = match *cause.code() {
        SqlState::READ_ONLY_SQL_TRANSACTION if !gate.is_writable() => {
            return gate.deny(Failure::read_only(&gate.settings.name, "change its database"));
        }
        SqlState::INSUFFICIENT_PRIVILEGE => return gate.deny(Failure::new("PERMISSION_DENIED", message)),
        SqlState::UNIQUE_VIOLATION => "SQL_UNIQUE",
        SqlState::NOT_NULL_VIOLATION => "SQL_NOT_NULL",
        SqlState::FOREIGN_KEY_VIOLATION | SqlState::RESTRICT_VIOLATION => "SQL_FOREIGN_KEY",
        SqlState::CHECK_VIOLATION | SqlState::EXCLUSION_VIOLATION | SqlState::RAISE_EXCEPTION => "SQL_CHECK",
        SqlState::DISK_FULL => "DISK_FULL",
        _ if cause.code().code().starts_with("22") => "SQL_BAD_VALUE",
        _ => "SQL_ERROR",
    };
    // The message is in the server's language, so what failed is named after it, as SQLite does.
    match cause.constraint().or(cause.column()).filter(|_| code != "SQL_ERROR") {
        Some(name) => Failure::new(code, format!("{message}; failed: {name}")),
        None => Failure::new(code, message),
    }
}
