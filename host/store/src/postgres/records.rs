//! The host's own tables, in the cluster's database.

use async_trait::async_trait;
use tokio_postgres::types::{ToSql, Type};

use super::connection::{PooledConnection, StatementError, unavailable};
use crate::Error;
use crate::records::{Records, Row, Value};

pub(super) struct PostgresRecords(pub PooledConnection);

fn to_parameter(value: &Value) -> &(dyn ToSql + Sync) {
    match value {
        // Only text columns of ours may be null.
        Value::Null => &None::<&str>,
        Value::Integer(integer) => integer,
        Value::Text(text) => text,
        Value::Bytes(bytes) => bytes,
    }
}

fn read_cell(row: &tokio_postgres::Row, column: usize) -> Result<Value, Error> {
    let value = match *row.columns()[column].type_() {
        Type::INT8 => row.try_get::<_, Option<_>>(column).map(|cell| cell.map(Value::Integer)),
        Type::BYTEA => row.try_get::<_, Option<_>>(column).map(|cell| cell.map(Value::Bytes)),
        _ => row.try_get::<_, Option<_>>(column).map(|cell| cell.map(Value::Text)),
    };
    Ok(value
        .map_err(|error| unavailable(StatementError(error)))?
        .unwrap_or(Value::Null))
}

#[async_trait]
impl Records for PostgresRecords {
    async fn query_each(&mut self, sql: &'static str, runs: Vec<Vec<Value>>) -> Result<Vec<Row>, Error> {
        let sql = sql.replace('?', "$");
        let mut found = Vec::new();
        for values in &runs {
            let parameters: Vec<_> = values.iter().map(to_parameter).collect();
            for row in self.0.query(&sql, &parameters).await? {
                let cells = (0..row.len()).map(|column| read_cell(&row, column));
                found.push(Row(cells.collect::<Result<_, _>>()?));
            }
        }
        Ok(found)
    }

    async fn commit(mut self: Box<Self>) -> Result<(), Error> {
        self.0.commit().await
    }
}
