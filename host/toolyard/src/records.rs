//! The host's own small tables, for what is neither config nor journal: in SQLite, or in the cluster's
//! database. Statements suit both, with `?1` for a parameter.

use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tokio_postgres::types::{FromSqlOwned, ToSql};

use crate::cluster::Session;
use crate::error::AtPath;
use crate::{Error, Home, disk};

pub(crate) const FILE: &str = "data/host/records.db";
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE figures (
        span INTEGER NOT NULL, start INTEGER NOT NULL, server TEXT NOT NULL, tool TEXT NOT NULL, band INTEGER NOT NULL,
        calls INTEGER NOT NULL, errors INTEGER NOT NULL, micros INTEGER NOT NULL,
        PRIMARY KEY (span, start, server, tool, band)) WITHOUT ROWID;
    CREATE TABLE sign_ins (
        id TEXT PRIMARY KEY, key TEXT NOT NULL, client TEXT NOT NULL, secret_hash BLOB NOT NULL, expires INTEGER NOT NULL,
        challenge TEXT, redirect_uri TEXT);
    CREATE INDEX sign_ins_by_key ON sign_ins (key, expires);
"];

pub(crate) trait Parameter: rusqlite::ToSql + ToSql + Sync {}
impl<T: rusqlite::ToSql + ToSql + Sync> Parameter for T {}

pub(crate) enum Records {
    Sqlite(Connection),
    Postgres(Session),
}

pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

fn failed(error: rusqlite::Error) -> Error {
    Error::File { path: FILE.into(), cause: std::io::Error::other(error) }
}

impl Row<'_> {
    pub fn get<T: rusqlite::types::FromSql + FromSqlOwned>(&self, index: usize) -> Result<T, Error> {
        match self {
            Self::Sqlite(row) => row.get(index).map_err(failed),
            Self::Postgres(row) => row.try_get(index).map_err(|error| Error::Cluster(error.to_string())),
        }
    }
}

impl Records {
    pub fn for_each(
        &self,
        sql: &str,
        params: &[&dyn Parameter],
        mut visit: impl FnMut(Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(sql).map_err(failed)?;
                let mut rows = statement
                    .query(rusqlite::params_from_iter(params.iter().map(|value| *value as &dyn rusqlite::ToSql)))
                    .map_err(failed)?;
                while let Some(row) = rows.next().map_err(failed)? {
                    visit(Row::Sqlite(row))?;
                }
                Ok(())
            }
            Self::Postgres(session) => {
                let params: Vec<_> = params.iter().map(|value| *value as &(dyn ToSql + Sync)).collect();
                session.query(&sql.replace('?', "$"), &params)?.iter().try_for_each(|row| visit(Row::Postgres(row)))
            }
        }
    }

    pub fn execute(&self, sql: &str, params: &[&dyn Parameter]) -> Result<(), Error> {
        self.for_each(sql, params, |_| Ok(()))
    }
}

/// All of these block.
impl Home {
    fn records(&self) -> Result<Records, Error> {
        if let Some(cluster) = self.cluster()? {
            return cluster.session().map(Records::Postgres);
        }
        let (folder, path) = (self.data().join("host"), self.path().join(FILE));
        disk::create_folder(&folder).at(&folder)?;
        let mut records = Connection::open(&path).map_err(failed)?;
        toolyard_sandbox::inherit_owner(&path).at(&path)?;
        records.busy_timeout(Duration::from_secs(10)).map_err(failed)?;
        match migrate(&mut records).map_err(failed)? {
            true => Ok(Records::Sqlite(records)),
            false => Err(Error::Invalid(format!("{} was written by a newer release", path.display()))),
        }
    }

    pub(crate) fn read_records<T>(&self, work: impl FnOnce(&Records) -> Result<T, Error>) -> Result<T, Error> {
        work(&self.records()?)
    }

    /// Runs `work` in a transaction, while no other edits this `table`.
    pub(crate) fn edit_records<T>(
        &self,
        table: &str,
        work: impl FnOnce(&Records) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match &self.records()? {
            records @ Records::Postgres(session) => session.transaction(table, || work(records)),
            records => {
                records.execute("BEGIN IMMEDIATE", &[])?;
                work(records).and_then(|value| records.execute("COMMIT", &[]).map(|()| value))
            }
        }
    }
}

/// Says whether this release knows the database's version.
fn migrate(records: &mut Connection) -> rusqlite::Result<bool> {
    let version = |records: &Connection| records.pragma_query_value(None, "user_version", |row| row.get::<_, usize>(0));
    if version(records)? < MIGRATIONS.len() {
        let transaction = records.transaction_with_behavior(TransactionBehavior::Immediate)?;
        MIGRATIONS.iter().skip(version(&transaction)?).try_for_each(|step| transaction.execute_batch(step))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        transaction.commit()?;
    }
    Ok(version(records)? == MIGRATIONS.len())
}
