//! Copying a plugin's rows from SQLite into the tables that it has made on PostgreSQL.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use futures_util::SinkExt;
use rusqlite::types::ValueRef;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio_postgres::Client;
use toolyard_net::Network;
use toolyard_net::postgres::{Address, ConnectError, describe, quote};

const PIECE_BYTES: usize = 256 << 10;
/// The SDKs' own records of the schema, which a plugin's `init` writes anew for PostgreSQL.
const SDK_TABLES: [&str; 2] = ["_migrations", "_columns"];

/// Why a plugin's rows could not be copied.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// The SQLite file could not be read.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// PostgreSQL could not be reached.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// PostgreSQL refused a statement or a row.
    #[error("{}", with_place(.0))]
    Postgres(#[from] tokio_postgres::Error),
    /// The tables on the two sides do not agree, in this way.
    #[error("{0}")]
    Mismatch(String),
}

/// Names the row and the column, without the value that the server quotes after them.
fn with_place(error: &tokio_postgres::Error) -> String {
    match error.as_db_error().and_then(|error| error.where_()?.split(':').next()) {
        Some(place) => format!("{} ({place})", describe(error)),
        None => describe(error),
    }
}

/// A plugin's SQLite database as it was at one moment. Its methods block.
#[derive(Debug)]
pub struct SqliteSnapshot {
    connection: rusqlite::Connection,
    /// How many rows each table has, in the order to copy them in.
    pub counts: Vec<(String, u64)>,
    /// The hash of all the rows.
    pub fingerprint: String,
}

impl SqliteSnapshot {
    /// Opens a database, and reads it all once.
    pub fn open(file: &Path) -> Result<Self, ImportError> {
        let connection = rusqlite::Connection::open(file)?;
        connection.execute_batch("BEGIN")?;
        let mut counts = Vec::new();
        let mut hasher = Sha256::new();
        for name in tables_in_order(&connection)?
            .into_iter()
            .filter(|name| !SDK_TABLES.contains(&&**name))
        {
            let mut select = connection.prepare(&format!("SELECT * FROM {}", quote(&name)))?;
            let mut rows = select.query([])?;
            let mut count = 0;
            let mut line = Vec::new();
            while let Some(row) = rows.next()? {
                line.clear();
                write_row(row, &mut line)?;
                hasher.update(&line);
                count += 1;
            }
            hasher.update(&name);
            counts.push((name, count));
        }
        Ok(Self {
            connection,
            counts,
            fingerprint: hex::encode(hasher.finalize()),
        })
    }

    /// Copies every table, or none. `runtime` drives the connection, and this thread must not be one of its own.
    pub fn copy_to(&self, address: &Address, network: &Network, runtime: &Handle) -> Result<(), ImportError> {
        runtime.block_on(async {
            let target = address
                .connect(network, &["TimeZone=UTC", "DateStyle=ISO,YMD"], None)
                .await?;
            copy_all(self, &target.client).await
        })
    }
}

fn names(source: &rusqlite::Connection, sql: &str, params: impl rusqlite::Params) -> rusqlite::Result<Vec<String>> {
    source.prepare(sql)?.query_map(params, |row| row.get(0))?.collect()
}

/// Each table comes after those that it refers to.
fn tables_in_order(source: &rusqlite::Connection) -> rusqlite::Result<Vec<String>> {
    let mut waiting = Vec::new();
    for table in names(
        source,
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND substr(name, 1, 7) <> 'sqlite_'",
        [],
    )? {
        waiting.push((
            names(source, r#"SELECT "table" FROM pragma_foreign_key_list(?)"#, [&table])?,
            table,
        ));
    }
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_waiting = |name: &String| waiting.iter().any(|(_, table)| table.eq_ignore_ascii_case(name));
        let free = waiting
            .iter()
            .position(|(parents, table)| !parents.iter().any(|parent| parent != table && is_waiting(parent)));
        ordered.push(waiting.remove(free.unwrap_or(0)).1);
    }
    Ok(ordered)
}

async fn count(target: &Client, table: &str) -> Result<u64, ImportError> {
    Ok(target
        .query_one(&format!("SELECT count(*) FROM {table}"), &[])
        .await?
        .get::<_, i64>(0) as u64)
}

/// Returns the statements that put each trigger back as it was.
async fn disable_triggers(target: &Client, table: &str) -> Result<String, ImportError> {
    target.batch_execute(&format!("LOCK {table}")).await?;
    // A partition has triggers of its own, and `ONLY` keeps its parent's state from being passed down to them.
    let find = "SELECT format('ALTER TABLE ONLY %s', tgrelid::regclass), quote_ident(tgname),
                       CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' ELSE '' END
                FROM pg_trigger WHERE tgenabled <> 'D' AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstraint = 0)
                AND tgrelid IN (SELECT $1::text::regclass UNION SELECT relid FROM pg_partition_tree($1::text::regclass))";
    let mut restore = String::new();
    for row in target.query(find, &[&table]).await? {
        let (alter, trigger, when): (&str, &str, &str) = (row.get(0), row.get(1), row.get(2));
        target
            .batch_execute(&format!("{alter} DISABLE TRIGGER {trigger}"))
            .await?;
        restore += &format!("{alter} ENABLE {when} TRIGGER {trigger};");
    }
    Ok(restore)
}

async fn copy_all(source: &SqliteSnapshot, target: &Client) -> Result<(), ImportError> {
    target.batch_execute("BEGIN; SET CONSTRAINTS ALL DEFERRED").await?;
    let mut ending = String::from("SET CONSTRAINTS ALL IMMEDIATE;");

    for (name, expected) in source.counts.iter().cloned() {
        // PostgreSQL folds a name to lower case if the plugin's SQL does not quote it.
        let find = "SELECT coalesce(to_regclass(quote_ident($1)), to_regclass(quote_ident(lower($1))))::text";
        let table = match target.query_one(find, &[&name]).await?.get::<_, Option<String>>(0) {
            Some(table) => table,
            None if expected == 0 => continue,
            None => {
                return Err(ImportError::Mismatch(format!(
                    "`{name}` has {expected} rows, and the plugin made no such table on PostgreSQL; is it still in the config?"
                )));
            }
        };
        // What the plugin's triggers did for these rows is among the rows already.
        ending += &disable_triggers(target, &table).await?;
        match count(target, &table).await? {
            0 => copy_table(&source.connection, target, &name, &table).await?,
            _ if expected == 0 => continue,
            found => {
                return Err(ImportError::Mismatch(format!(
                    "`{name}` already has {found} other rows on PostgreSQL, and {expected} here"
                )));
            }
        }
        let arrived = count(target, &table).await?;
        if arrived != expected {
            return Err(ImportError::Mismatch(format!(
                "`{name}` has {expected} rows, and {arrived} arrived"
            )));
        }
    }
    Ok(target.batch_execute(&(ending + "COMMIT")).await?)
}

async fn copy_table(
    source: &rusqlite::Connection,
    target: &Client,
    name: &str,
    table: &str,
) -> Result<(), ImportError> {
    let find = "SELECT attname::text, pg_get_serial_sequence($1, attname), attgenerated <> '' FROM pg_attribute
                WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped";
    let known = target.query(find, &[&table]).await?;
    let mut columns = Vec::new();
    for column in names(source, "SELECT name FROM pragma_table_info(?)", [name])? {
        let row = known
            .iter()
            .find(|row| row.get::<_, &str>(0).eq_ignore_ascii_case(&column));
        let row = row.ok_or_else(|| {
            ImportError::Mismatch(format!(
                "`{name}` has a column `{column}` that the plugin did not make on PostgreSQL"
            ))
        })?;
        let is_generated: bool = row.get(2);
        if !is_generated {
            columns.push((quote(&column), quote(row.get(0)), row.get::<_, Option<String>>(1)));
        }
    }
    let (here, there): (Vec<&str>, Vec<&str>) = columns.iter().map(|(here, there, _)| (&**here, &**there)).unzip();
    let mut sink = std::pin::pin!(
        target
            .copy_in::<_, Bytes>(&format!("COPY {table} ({}) FROM STDIN", there.join(", ")))
            .await?
    );
    let mut select = source.prepare(&format!("SELECT {} FROM {}", here.join(", "), quote(name)))?;
    let mut rows = select.query([])?;
    let mut piece = Vec::new();
    while let Some(row) = rows.next()? {
        write_row(row, &mut piece)?;
        if piece.len() >= PIECE_BYTES {
            sink.send(std::mem::take(&mut piece).into()).await?;
        }
    }
    sink.send(piece.into()).await?;
    sink.finish().await?;

    // Numbering goes on after every id that was ever given, those of deleted rows too.
    let highest: i64 = source
        .query_row("SELECT seq FROM sqlite_sequence WHERE name = ?", [name], |row| {
            row.get(0)
        })
        .unwrap_or(0);
    for (column, sequence) in columns
        .iter()
        .filter_map(|(_, column, sequence)| Some((column, sequence.as_ref()?)))
    {
        let advance =
            format!("SELECT setval($1::text::regclass, greatest(max({column}), $2::bigint) + 1, false) FROM {table}");
        target.execute(&advance, &[sequence, &highest]).await?;
    }
    Ok(())
}

/// Writes a row in `COPY`'s text format.
fn write_row(row: &rusqlite::Row, out: &mut Vec<u8>) -> rusqlite::Result<()> {
    let count = row.as_ref().column_count();
    for index in 0..count {
        write_cell(row.get_ref(index)?, out);
        out.push(if index + 1 == count { b'\n' } else { b'\t' });
    }
    Ok(())
}

fn write_cell(cell: ValueRef, out: &mut Vec<u8>) {
    match cell {
        ValueRef::Null => out.extend(br"\N"),
        ValueRef::Integer(integer) => _ = write!(out, "{integer}"),
        ValueRef::Real(real) => _ = write!(out, "{real:e}"),
        ValueRef::Blob(bytes) => _ = write!(out, r"\\x{}", hex::encode(bytes)),
        ValueRef::Text(text) => {
            for byte in text {
                match byte {
                    b'\\' | b'\n' | b'\r' | b'\t' | 0 => _ = write!(out, "\\{byte:03o}"),
                    _ => out.push(*byte),
                }
            }
        }
    }
}
