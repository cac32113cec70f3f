//! The host's own small database, for what is neither config nor journal.

use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use crate::error::AtPath;
use crate::{Error, Home, disk};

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

impl Home {
    /// Runs `work` on the host's database. This blocks.
    pub(crate) fn with_records<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let (folder, path) = (self.data().join("host"), self.data().join("host/records.db"));
        disk::create_folder(&folder).at(&folder)?;
        let failed = |error: rusqlite::Error| Error::File { path: path.clone(), cause: std::io::Error::other(error) };
        let mut records = Connection::open(&path).map_err(failed)?;
        records.busy_timeout(Duration::from_secs(10)).map_err(failed)?;
        match migrate(&mut records).map_err(failed)? {
            true => work(&mut records).map_err(failed),
            false => Err(Error::Invalid(format!("{} was written by a newer release", path.display()))),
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
