//! `toolyard:plugin/sql`. A call holds one connection, and loses its open transaction when it ends.

mod connection;
mod sqlite;
mod statement;

pub use sqlite::Database;
pub(crate) use sqlite::Session;

use crate::Failure;
use crate::bindings::sql::{Host, Rows, Value};
use crate::bindings::types;
use crate::instance::State;

impl State {
    fn database(&self) -> Result<&std::sync::Arc<Database>, Failure> {
        let settings = self.settings();
        settings
            .grants
            .sql
            .as_ref()
            .ok_or_else(|| self.gate.deny(Failure::not_granted(&settings.name, "use a database", &["sql"])))
    }

    async fn run_sql(&mut self, statement: String, params: Vec<Value>) -> Result<Rows, types::Failure> {
        let session = match self.sql.take() {
            Some(session) => session,
            None => self.database()?.session(),
        };
        let (session, result) = session.query(self.gate.clone(), statement, params).await;
        self.sql = session;
        Ok(result?)
    }
}

impl Host for State {
    async fn describe(&mut self) -> Result<String, types::Failure> {
        Ok(format!(r#"{{"engine":"sqlite","own":{}}}"#, self.database()?.is_own()))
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
