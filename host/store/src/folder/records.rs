//! The host's own tables, in SQLite.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::types::Value as Cell;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use toolyard_disk::{self as disk, AtPath, FileError};

use super::{FolderStore, RECORDS_FILE};
use crate::records::{Records, Row, SCHEMA, VERSION_2, Value};
use crate::{Error, blocking};

/// Each migration is run once, in order. `user_version` holds how many have been run.
const MIGRATIONS: [&str; 2] = [SCHEMA, VERSION_2];
const BUSY_TIME: Duration = Duration::from_secs(10);

struct SqliteRecords(Arc<Mutex<Connection>>);

impl FolderStore {
    pub(super) async fn open_records(&self) -> Result<Box<dyn Records>, Error> {
        let path = self.root.join(RECORDS_FILE);
        let connection = blocking(move || connect(&path)).await?;
        Ok(Box::new(SqliteRecords(Arc::new(Mutex::new(connection)))))
    }
}

fn failed(error: rusqlite::Error) -> Error {
    FileError {
        path: RECORDS_FILE.into(),
        source: std::io::Error::other(error),
    }
    .into()
}

fn connect(path: &Path) -> Result<Connection, Error> {
    let folder = path.parent().unwrap_or(path);
    disk::create_folder(folder).at(folder)?;
    let mut connection = Connection::open(path).map_err(failed)?;
    disk::inherit_owner(path).at(path)?;
    // It holds tokens and results. SQLite gives its journal the same mode.
    disk::make_private(path).at(path)?;
    // A token or a result that is deleted must not stay in a free page.
    connection.pragma_update(None, "secure_delete", true).map_err(failed)?;
    connection.busy_timeout(BUSY_TIME).map_err(failed)?;
    if migrate(&mut connection).map_err(failed)? > MIGRATIONS.len() {
        return Err(Error::NewerFormat(path.into()));
    }
    Ok(connection)
}

/// Returns the version that the database has afterwards.
fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    let version = |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get(0));
    if version(connection)? < MIGRATIONS.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (done, step) in MIGRATIONS.iter().enumerate().skip(version(&transaction)?) {
            transaction.execute_batch(step)?;
            transaction.pragma_update(None, "user_version", done + 1)?;
        }
        transaction.commit()?;
    }
    version(connection)
}

fn to_cell(value: Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Integer(integer) => Cell::Integer(integer),
        Value::Text(text) => Cell::Text(text),
        Value::Bytes(bytes) => Cell::Blob(bytes),
    }
}

fn from_cell(cell: Cell) -> Value {
    match cell {
        Cell::Integer(integer) => Value::Integer(integer),
        Cell::Text(text) => Value::Text(text),
        Cell::Blob(bytes) => Value::Bytes(bytes),
        // No column of ours holds a real number.
        Cell::Null | Cell::Real(_) => Value::Null,
    }
}

fn run(connection: &Connection, sql: &str, runs: Vec<Vec<Value>>) -> rusqlite::Result<Vec<Row>> {
    let mut statement = connection.prepare_cached(sql)?;
    let columns = statement.column_count();
    let mut found = Vec::new();
    for parameters in runs {
        let mut rows = statement.query(params_from_iter(parameters.into_iter().map(to_cell)))?;
        while let Some(row) = rows.next()? {
            let cells = (0..columns).map(|column| row.get(column).map(from_cell));
            found.push(Row(cells.collect::<Result<_, _>>()?));
        }
    }
    Ok(found)
}

#[async_trait]
impl Records for SqliteRecords {
    async fn query_each(&mut self, sql: &'static str, runs: Vec<Vec<Value>>) -> Result<Vec<Row>, Error> {
        let connection = self.0.clone();
        blocking(move || run(&connection.lock(), sql, runs))
            .await
            .map_err(failed)
    }

    async fn commit(mut self: Box<Self>) -> Result<(), Error> {
        self.query("COMMIT", Vec::new()).await.map(drop)
    }
}
