//! `toolyard:plugin/sql`. A call holds one connection, and loses its open transaction when it ends.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod rows;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod uncommitted;

use serde_json::json;
#[cfg(feature = "sqlite")]
pub(crate) use sqlite::WriterQueues;
#[cfg(feature = "sqlite")]
pub use sqlite::meter_sqlite_memory;

use crate::Failure;
use crate::bindings::sql::{Host, Rows, Value};
use crate::bindings::types;
use crate::instance::State;

/// A database that a plugin was granted. It is opened at first use.
#[derive(Clone)]
pub struct Database(Engine);

#[derive(Clone)]
enum Engine {
    #[cfg(feature = "sqlite")]
    Sqlite(std::sync::Arc<sqlite::Database>),
    #[cfg(feature = "postgres")]
    Postgres(std::sync::Arc<postgres::Database>),
}

/// The connection that one call holds, for whichever engine its database has.
#[derive(Default)]
pub(crate) struct CallConnections {
    #[cfg(feature = "sqlite")]
    sqlite: Option<sqlite::CallConnection>,
    #[cfg(feature = "postgres")]
    postgres: Option<Box<postgres::CallConnection>>,
}

impl CallConnections {
    /// Waits until nothing of this call is left in the database. With SQLite, the next writer waits instead.
    pub async fn finish(&mut self) {
        #[cfg(feature = "postgres")]
        if let Some(connection) = self.postgres.take() {
            Box::pin(connection.finish()).await;
        }
    }
}

impl Engine {
    /// The engine's name, and whether Toolyard made the database.
    async fn describe(self) -> Result<(&'static str, bool), Failure> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(database) => Ok(("sqlite", database.is_own)),
            #[cfg(feature = "postgres")]
            Self::Postgres(database) => Ok(("postgres", database.is_own().await?)),
        }
    }
}

impl State {
    fn engine(&self) -> Result<Engine, Failure> {
        let settings = self.settings();
        let granted = settings.grants.sql.as_ref().map(|database| database.0.clone());
        granted.ok_or_else(|| {
            self.gate
                .deny(Failure::not_granted(&settings.name, "use a database", &["sql"]))
        })
    }

    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), expect(unused_variables))]
    async fn run_sql(&mut self, statement: String, params: Vec<Value>) -> Result<Rows, types::Failure> {
        self.gate.confirm().await?;
        match self.engine()? {
            #[cfg(feature = "sqlite")]
            Engine::Sqlite(database) => {
                let connection = self.sql.sqlite.take().unwrap_or_else(|| database.check_out());
                let (connection, result) = connection.query(self.gate.clone(), statement, params).await;
                self.sql.sqlite = connection;
                Ok(result?)
            }
            #[cfg(feature = "postgres")]
            Engine::Postgres(database) => {
                let connection = self
                    .sql
                    .postgres
                    .get_or_insert_with(|| postgres::CallConnection::new(database));
                Ok(Box::pin(connection.query(&self.gate, &statement, &params)).await?)
            }
        }
    }
}

impl Host for State {
    async fn describe(&mut self) -> Result<String, types::Failure> {
        let (engine, is_own) = self.engine()?.describe().await?;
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
