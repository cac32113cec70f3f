//! The host's own small tables, for what is neither config nor journal.
//!
//! One schema and one dialect serve SQLite and PostgreSQL. A parameter is written `?1`.

use async_trait::async_trait;

use crate::Error;

/// The tables as version 1 of either store has them.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) const SCHEMA: &str = "
    CREATE TABLE figures (
        span bigint NOT NULL, start bigint NOT NULL, server text NOT NULL, tool text NOT NULL, band bigint NOT NULL,
        calls bigint NOT NULL, errors bigint NOT NULL, micros bigint NOT NULL, PRIMARY KEY (span, start, server, tool, band));
    CREATE TABLE sign_ins (
        id text PRIMARY KEY, key text NOT NULL, client text NOT NULL, secret_hash bytea NOT NULL, expires bigint NOT NULL,
        challenge text, redirect_uri text);
    CREATE INDEX sign_ins_by_key ON sign_ins (key, expires);
";

/// The tables that version 2 adds.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) const VERSION_2: &str = "
    CREATE TABLE tasks (
        id text PRIMARY KEY, owner text NOT NULL, server text NOT NULL, tool text NOT NULL, request text NOT NULL,
        created bigint NOT NULL, updated bigint NOT NULL, expires bigint NOT NULL, lease bigint NOT NULL,
        is_unwanted bigint NOT NULL, bytes bigint NOT NULL, status text NOT NULL, message text, answers text, detail text);
    CREATE INDEX tasks_by_expiry ON tasks (expires);
    CREATE TABLE server_sign_ins (
        server text NOT NULL, owner text NOT NULL, expires bigint NOT NULL, body text NOT NULL, PRIMARY KEY (server, owner));
    CREATE TABLE recordings (
        request text NOT NULL, part text NOT NULL, caller text NOT NULL, at bigint NOT NULL, bytes bigint NOT NULL,
        salt text NOT NULL, body text NOT NULL, PRIMARY KEY (request, part));
    CREATE INDEX recordings_by_caller ON recordings (caller, at);
    CREATE TABLE recording_totals (caller text PRIMARY KEY, bytes bigint NOT NULL);
    CREATE TABLE approvals (
        id text PRIMARY KEY, owner text NOT NULL, lease bigint NOT NULL, bytes bigint NOT NULL, decision text,
        call text NOT NULL, arguments text NOT NULL);
";

/// A parameter or a cell.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `NULL`.
    Null,
    /// A `bigint`.
    Integer(i64),
    /// A `text`.
    Text(String),
    /// A `bytea`.
    Bytes(Vec<u8>),
}

impl From<i64> for Value {
    fn from(integer: i64) -> Self {
        Self::Integer(integer)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Option<&str>> for Value {
    fn from(text: Option<&str>) -> Self {
        text.map_or(Self::Null, Self::from)
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

/// A row that was selected.
#[derive(Debug)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// The number in a column.
    pub fn integer(&self, column: usize) -> Result<i64, Error> {
        match self.0.get(column) {
            Some(Value::Integer(integer)) => Ok(*integer),
            _ => Err(Error::WrongType(column)),
        }
    }

    /// The text in a column.
    pub fn text(&self, column: usize) -> Result<&str, Error> {
        self.optional_text(column)?.ok_or(Error::WrongType(column))
    }

    /// The text in a column that may be `NULL`.
    pub fn optional_text(&self, column: usize) -> Result<Option<&str>, Error> {
        match self.0.get(column) {
            Some(Value::Text(text)) => Ok(Some(text)),
            Some(Value::Null) => Ok(None),
            _ => Err(Error::WrongType(column)),
        }
    }

    /// The bytes in a column.
    pub fn bytes(&self, column: usize) -> Result<&[u8], Error> {
        match self.0.get(column) {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(Error::WrongType(column)),
        }
    }
}

/// A connection to the tables. Dropping it undoes what has not been committed.
#[async_trait]
pub trait Records: Send {
    /// Runs a statement once for each list of parameters, and returns all the rows that it gives.
    async fn query_each(&mut self, sql: &'static str, runs: Vec<Vec<Value>>) -> Result<Vec<Row>, Error>;

    /// Runs a statement once.
    async fn query(&mut self, sql: &'static str, parameters: Vec<Value>) -> Result<Vec<Row>, Error> {
        self.query_each(sql, vec![parameters]).await
    }

    /// Ends the transaction that [`Store::edit_records`](crate::Store::edit_records) began.
    async fn commit(mut self: Box<Self>) -> Result<(), Error>;
}
