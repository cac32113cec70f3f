//! Values and errors, between the WIT and SQLite.

use std::sync::atomic::Ordering::Relaxed;

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Statement, ffi};

use super::memory::{self, Meter};
use crate::bindings::sql::{Rows, Value};
use crate::capability::sql::rows::{RowLimiter, unavailable, value_too_large};
use crate::gate::Gate;
use crate::{Failure, Settings};

/// Why a statement did not finish.
pub(super) enum Error {
    Sqlite(rusqlite::Error),
    Refused(Failure),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

/// The statement's first word, past any comments.
pub(super) fn keyword(mut sql: &str) -> &str {
    loop {
        sql = sql
            .trim_start_matches(|character: char| character.is_whitespace() || matches!(character, ';' | '\u{feff}'));
        let end = match sql.as_bytes() {
            [b'-', b'-', ..] => "\n",
            [b'/', b'*', ..] => "*/",
            _ => {
                return sql
                    .split(|character: char| !character.is_ascii_alphabetic())
                    .next()
                    .unwrap_or_default();
            }
        };
        sql = sql[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}

pub(super) fn bind(statement: &mut Statement, params: &[Value]) -> Result<(), Error> {
    let mut highest = 0;
    for slot in 1..=statement.parameter_count() {
        // SQLite numbers `$2` by where it first appears; PostgreSQL, and so the WIT, by its digits.
        let number = statement
            .parameter_name(slot)
            .and_then(|name| name[1..].parse().ok())
            .unwrap_or(slot);
        highest = highest.max(number);
        let Some(value) = params.get(number.wrapping_sub(1)) else {
            continue;
        };
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Boolean(flag) => ValueRef::Integer((*flag).into()),
            Value::Integer(integer) => ValueRef::Integer(*integer),
            Value::Real(real) => ValueRef::Real(*real),
            Value::Text(text) | Value::Decimal(text) | Value::Json(text) => ValueRef::Text(text.as_bytes()),
            Value::Blob(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(slot, value)?;
    }
    if highest == params.len() {
        Ok(())
    } else {
        Err(rusqlite::Error::InvalidParameterCount(params.len(), highest).into())
    }
}

pub(super) fn collect(statement: &mut Statement, gate: &Gate) -> Result<Rows, Error> {
    let mut cells = Vec::new();
    let mut limiter = RowLimiter::new(gate);
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        limiter.add_row().map_err(Error::Refused)?;
        for column in 0..row.as_ref().column_count() {
            let cell = row.get_ref(column)?;
            limiter
                .add_cell(cell.as_bytes().map_or(0, <[u8]>::len))
                .map_err(Error::Refused)?;
            cells.push(match cell {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(integer) => Value::Integer(integer),
                ValueRef::Real(real) => Value::Real(real),
                ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
                ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
            });
        }
    }
    drop(rows);
    // The names are read last, since the first step prepares the statement again if the schema has changed.
    Ok(Rows {
        columns: statement.column_names().map(str::to_owned).collect(),
        cells,
        changed: 0,
    })
}

pub(super) fn explain(error: &rusqlite::Error, gate: &Gate, meter: &Meter, file: &std::path::Path) -> Failure {
    let settings = &*gate.settings;
    let Settings { name, limits, .. } = settings;
    let (cause, message) = match error {
        rusqlite::Error::SqliteFailure(cause, _) => (cause, error.to_string()),
        rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg.clone()),
        _ => return Failure::new("SQL_ERROR", error.to_string()),
    };
    match (cause.code, cause.extended_code.get()) {
        (_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_ROWID) => {
            Failure::new("SQL_UNIQUE", message)
        }
        (_, ffi::SQLITE_CONSTRAINT_NOTNULL) => Failure::new("SQL_NOT_NULL", message),
        (_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => Failure::new("SQL_FOREIGN_KEY", message),
        (ErrorCode::ConstraintViolation, _) => Failure::new("SQL_CHECK", message),
        (ErrorCode::TooBig, _) => value_too_large(settings),
        (ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen, _) if is_on_a_full_disk(file) => {
            unavailable("its disk is full")
        }
        (ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly, _) => unavailable(&message),
        (ErrorCode::OutOfMemory, _) if meter.was_over_budget.load(Relaxed) => gate.short_of_memory(),
        (ErrorCode::OutOfMemory, _) if memory::is_metered() => {
            let excess = format_args!("needed more than {} of memory for SQL", bytesize::ByteSize(meter.limit));
            Failure::limit("MEMORY_LIMIT", name, excess, "memory")
        }
        (ErrorCode::OutOfMemory, _) => Failure::new("SQL_ERROR", "SQLite ran out of memory"),
        (ErrorCode::DiskFull, _) => Failure::limit(
            "DATABASE_LIMIT",
            name,
            format_args!("filled its database of {}, or its temporary tables", limits.database),
            "database",
        ),
        _ => Failure::new("SQL_ERROR", message),
    }
}

/// SQLite reports a full disk and a database at its limit alike.
#[cfg_attr(windows, expect(unused_variables))]
fn is_on_a_full_disk(file: &std::path::Path) -> bool {
    #[cfg(unix)]
    if let Some(Ok(disk)) = file.parent().map(rustix::fs::statvfs) {
        return disk.f_bavail.saturating_mul(disk.f_frsize) < 1 << 20;
    }
    false
}
