//! The database that the operator granted.
//!
//! ```no_run
//! use toolyard_sdk::{Result, data, sql};
//!
//! #[data]
//! struct Task {
//!     id: i64,
//!     title: String,
//!     done: bool,
//! }
//!
//! fn init() -> Result<()> {
//!     sql::migrate("tasks", &["CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT, done BOOLEAN)"])
//! }
//!
//! fn add(title: &str) -> Result<Task> {
//!     sql::one("INSERT INTO tasks (title, done) VALUES ($1, $2) RETURNING *", (title, false))
//! }
//! ```
//!
//! A row is read as a struct by column name, as a tuple by position, or as its first column alone.

mod params;
mod row;

use std::cell::Cell;

pub use params::{Params, ToValue};
use serde::de::DeserializeOwned;

use crate::__private::bindings::toolyard::plugin::sql as host;
pub use crate::__private::bindings::toolyard::plugin::sql::{Rows, Value};
use crate::{Error, Result};

fn call<T>(import: impl FnOnce() -> Result<T, host::Failure>) -> Result<T> {
    crate::host::require("SQL")?;
    import().map_err(Error::from_host)
}

/// Runs a statement, and returns its rows untyped.
pub fn raw(statement: &str, params: impl Params) -> Result<Rows> {
    call(|| host::query(statement, &params.into_values()))
}

/// Runs a statement, and returns how many rows it changed.
pub fn execute(statement: &str, params: impl Params) -> Result<u64> {
    raw(statement, params).map(|rows| rows.changed)
}

/// Every row.
pub fn all<T: DeserializeOwned>(statement: &str, params: impl Params) -> Result<Vec<T>> {
    let Rows { columns, cells, .. } = raw(statement, params)?;
    cells.chunks(columns.len().max(1)).map(|cells| row::read(&columns, cells)).collect()
}

/// The first row, if there is one.
pub fn first<T: DeserializeOwned>(statement: &str, params: impl Params) -> Result<Option<T>> {
    all(statement, params).map(|rows| rows.into_iter().next())
}

/// The first row. Without one, the error's code is `NOT_FOUND`.
pub fn one<T: DeserializeOwned>(statement: &str, params: impl Params) -> Result<T> {
    first(statement, params)?.ok_or_else(|| Error::not_found("there is no such row"))
}

/// Runs `work` in a transaction, which commits if it succeeds. Inside another, it is part of that.
pub fn transaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_OPEN: Cell<bool> = const { Cell::new(false) });
    if IS_OPEN.get() {
        return work();
    }
    call(host::begin)?;
    IS_OPEN.set(true);
    let result = work().and_then(|value| call(host::commit).map(|()| value));
    IS_OPEN.set(false);
    // Some errors have rolled back already, and it is they that the caller needs to see.
    result.inspect_err(|_| _ = host::rollback())
}

/// Runs the steps that this database has not had yet, all or none. Call it from `init`, and only
/// ever add steps at the end. `name` keeps apart the plugins that share a database.
pub fn migrate(name: &str, steps: &[&str]) -> Result<()> {
    transaction(|| {
        execute("CREATE TABLE IF NOT EXISTS _migrations (name TEXT PRIMARY KEY, version BIGINT NOT NULL)", ())?;
        let version: usize = first("SELECT version FROM _migrations WHERE name = $1", (name,))?.unwrap_or(0);
        let newer = || {
            Error::new(
                "NEWER_DATABASE",
                format!(
                    "the data of {name} has version {version}, and this build knows only {}; use a newer build",
                    steps.len()
                ),
            )
        };
        for (index, step) in steps.get(version..).ok_or_else(newer)?.iter().enumerate() {
            let number = (version + index + 1) as i64;
            execute(step, ()).map_err(|error| error.context(format_args!("migration {number}")))?;
            execute(
                "INSERT INTO _migrations VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2",
                (name, number),
            )?;
        }
        Ok(())
    })
}

/// What kind of database was granted.
#[derive(Clone, Debug, serde::Deserialize)]
#[non_exhaustive]
pub struct Database {
    /// `sqlite`.
    pub engine: String,
    /// False for one that the operator named, whose schema may belong to another application.
    pub own: bool,
}

/// What kind of database was granted.
pub fn database() -> Result<Database> {
    Ok(serde_json::from_str(&call(host::describe)?)?)
}

/// A table's or column's name, quoted so that it cannot be anything else.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
