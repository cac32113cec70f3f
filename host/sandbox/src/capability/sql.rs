//! `toolyard:plugin/sql`. A call holds one connection, and loses its open transaction when it ends.

mod postgres;
mod rows;
mod sqlite;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
pub use sqlite::meter_sqlite_memory;

use crate::bindings::sql::{Host, Rows, Value};
use crate::bindings::types;
use crate::instance::State;
use crate::postgres::Address;
use crate::{Failure, Limits, Network};

/// A database that a plugin was granted. It is opened at first use.
#[derive(Clone)]
pub struct Database(Engine);

#[derive(Clone)]
enum Engine {
    Sqlite(Arc<sqlite::Database>),
    Postgres(Arc<postgres::Pool>),
}

impl Database {
    /// The SQLite file at `path`. `is_own` says that Toolyard made it.
    pub fn sqlite(path: PathBuf, is_own: bool, limits: &Limits) -> Self {
        Self(Engine::Sqlite(sqlite::Database::new(path, is_own, limits)))
    }

    /// A PostgreSQL database, as the role that `address` names.
    pub fn postgres(address: Address, network: Arc<Network>, limits: &Limits) -> Self {
        Self(Engine::Postgres(postgres::Pool::new(address, network, limits)))
    }
}

fn unavailable(cause: &str) -> Failure {
    Failure::new("SQL_UNAVAILABLE", format!("the database is unavailable: {cause}"))
}

/// One call's use of its database.
#[derive(Default)]
pub(crate) struct Sessions {
    sqlite: Option<sqlite::Session>,
    postgres: Option<Box<postgres::Session>>,
}

impl Sessions {
    /// Waits until nothing of this call is left in the database. With SQLite, the next writer waits instead.
    pub async fn finish(&mut self) {
        if let Some(session) = self.postgres.take() {
            Box::pin(session.finish()).await;
        }
    }
}

impl State {
    fn engine(&self) -> Result<Engine, Failure> {
        let settings = self.settings();
        let granted = settings.grants.sql.as_ref().map(|database| database.0.clone());
        granted.ok_or_else(|| self.gate.deny(Failure::not_granted(&settings.name, "use a database", &["sql"])))
    }

    async fn run_sql(&mut self, statement: String, params: Vec<Value>) -> Result<Rows, types::Failure> {
        self.gate.confirm().await?;
        Ok(match self.engine()? {
            Engine::Sqlite(database) => {
                let session = self.sql.sqlite.take().unwrap_or_else(|| database.session());
                let (session, result) = session.query(self.gate.clone(), statement, params).await;
                self.sql.sqlite = session;
                result
            }
            Engine::Postgres(pool) => {
                let session = self.sql.postgres.get_or_insert_with(|| postgres::Session::new(pool));
                Box::pin(session.query(&self.gate, &statement, &params)).await
            }
        }?)
    }
}

impl Host for State {
    async fn describe(&mut self) -> Result<String, types::Failure> {
        let (engine, is_own) = match self.engine()? {
            Engine::Sqlite(database) => ("sqlite", database.is_own),
            Engine::Postgres(pool) => ("postgres", pool.is_own().await?),
        };
        let limits = &self.settings().limits;
        let limits = json!({ "result": limits.result.as_u64(), "sql_value": limits.sql_value.as_u64() });
        Ok(json!({ "engine": engine, "own": is_own, "limits": limits }).to_string())
    }

    async fn query(&mut self, statement: String, params: Vec<Value>) -> Result<Rows, types::Failure> {
        self.run_sql(statement, params).await
    }

    async fn begin(&mut self) -> Result<(), types::Failure> {
        self.run_sql("BEGIN".into(), Vec::new()).await.map(drop)
    }

    async fn commit(&mut self) -> Result<(), types::Failure> {
        self.run_sql("COMMIT".into(), Vec::new()).await.map(drop)
    }

    async fn rollback(&mut self) -> Result<(), types::Failure> {
        self.run_sql("ROLLBACK".into(), Vec::new()).await.map(drop)
    }
}
