//! A plugin's connections. Each has its role checked when it opens, and is reset before it serves another call.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, SimpleQueryMessage, Statement};
use toolyard_net::Network;
use toolyard_net::postgres::{
    Address, CLUSTER_DATABASE_COMMENT, ConnectError, Connection, KEEPALIVES, PATIENCE, PLUGIN_ROLE_COMMENT, Pool, Slot,
    describe, quote,
};

use super::turns::Turns;
use crate::capability::sql::Engine;
use crate::capability::sql::rows::unavailable;
use crate::{Failure, Limits};

/// Every call starts with these settings, whatever the role's own are.
const SETTINGS: [&str; 7] = [
    // Compiling a query on the catalog takes most of a second, and far longer than running it.
    "jit=off",
    "client_encoding=UTF8",
    "default_transaction_read_only=on",
    "standard_conforming_strings=on",
    "DateStyle=ISO,YMD",
    "IntervalStyle=iso_8601",
    "TimeZone=UTC",
];
/// Ends a statement whose host has been killed. Servers before 14, and those on Windows, lack it.
const CHECK_FOR_HOST: &str = "client_connection_check_interval=1000";
const INSPECT_ROLE: &str = "
    SELECT EXISTS (SELECT FROM pg_roles AS other WHERE pg_has_role(role.oid, other.oid, 'MEMBER') AND (other.rolsuper OR other.rolcreaterole
               OR other.rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program'))) AS is_privileged,
           EXISTS (SELECT FROM pg_db_role_setting WHERE setrole = role.oid) AS has_settings,
           shobj_description(role.oid, 'pg_authid') AS role_comment, shobj_description(database.oid, 'pg_database') AS database_comment,
           EXISTS (SELECT FROM pg_class JOIN pg_namespace AS schema ON schema.oid = relnamespace
               WHERE nspname = role.rolname AND relname = '_turn') AS has_turn,
           current_setting('server_version_num')::int < 160000 AS can_lift_read_only,
           role.rolname::text, role.oid::int AS role_id, database.datname::text, pg_backend_pid() AS pid,
           (SELECT extract(epoch FROM backend_start)::text FROM pg_stat_get_activity(pg_backend_pid())) AS started
    FROM pg_roles AS role, pg_database AS database WHERE role.rolname = session_user AND database.datname = current_database()";
/// `DISCARD ALL`, but for the host's prepared statements. A row of `true` means that the guest left one of its own.
const RESET_CONNECTION: &str =
    "SET SESSION AUTHORIZATION DEFAULT; RESET ALL; CLOSE ALL; UNLISTEN *; DISCARD TEMP; DISCARD SEQUENCES;
    SELECT pg_catalog.bool_or(from_sql), pg_catalog.pg_advisory_unlock_all() FROM pg_catalog.pg_prepared_statement()";

pub(super) const MAX_TYPE_LOOKUPS: u64 = 300;
const MAX_PREPARED: usize = 128;
const MAX_PREPARED_BYTES: usize = 8 << 10;
/// The protocol's own bytes, beside those that `limits.transfer` counts.
const OVERHEAD_BYTES: u64 = 1 << 20;
/// How long a call's answer waits for its connection to be reset or ended.
const CLEANUP_TIME: Duration = Duration::from_millis(500);

pub(in crate::capability::sql) struct Database {
    address: Address,
    network: Arc<Network>,
    /// A setting that has the server end the transaction of a hung host, which would keep other hosts from writing.
    idle_timeout_setting: String,
    pool: Arc<Pool<Backend>>,
    is_own: OnceLock<bool>,
}

pub(super) struct Backend {
    connection: Connection,
    prepared: Mutex<HashMap<(String, Vec<Type>), Statement>>,
    pub turns: Turns,
    /// Before 16, the server lets a statement reset `transaction_read_only`.
    pub can_lift_read_only: bool,
    terminate: String,
}

impl AsRef<Connection> for Backend {
    fn as_ref(&self) -> &Connection {
        &self.connection
    }
}

/// A connection that one call has checked out of the pool.
pub(super) struct PooledConnection {
    database: Arc<Database>,
    held: Option<(Backend, Slot<Backend>)>,
    is_working: bool,
}

impl crate::Database {
    /// A PostgreSQL database, as the role that `address` names.
    pub fn postgres(address: Address, network: Arc<Network>, limits: &Limits) -> Self {
        let size = limits.connections.get().into();
        let longest_transaction = (limits.time + PATIENCE).as_millis().min(i32::MAX as u128);
        Self(Engine::Postgres(Arc::new(Database {
            address,
            network,
            idle_timeout_setting: format!("idle_in_transaction_session_timeout={longest_transaction}"),
            pool: Pool::new(size, size),
            is_own: OnceLock::new(),
        })))
    }
}

impl Database {
    /// Whether the role and its schema were made for the plugin.
    pub async fn is_own(self: &Arc<Self>) -> Result<bool, Failure> {
        if self.is_own.get().is_none() {
            self.check_out().await?.give_back(false).await;
        }
        Ok(self.is_own.get() == Some(&true))
    }

    pub(super) fn note_silence(&self) -> Failure {
        unavailable(&self.pool.note_silence().to_string())
    }

    pub(super) async fn check_out(self: &Arc<Self>) -> Result<PooledConnection, Failure> {
        let (slot, idle) = self
            .pool
            .check_out()
            .await
            .map_err(|silence| unavailable(&silence.to_string()))?;
        let backend = match idle {
            Some(backend) => backend,
            None => self.open().await?,
        };
        Ok(PooledConnection {
            database: self.clone(),
            held: Some((backend, slot)),
            is_working: false,
        })
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let checking = [
            &[CHECK_FOR_HOST, &self.idle_timeout_setting],
            &KEEPALIVES[..],
            &SETTINGS[..],
        ]
        .concat();
        let connected = match self.address.connect(&self.network, &checking, None).await {
            Err(error) if error.is_about_a_setting() => self.address.connect(&self.network, &checking[1..], None).await,
            connected => connected,
        };
        connected.map_err(|error| match error {
            ConnectError::Silent(_) => self.note_silence(),
            other => unavailable(&other.to_string()),
        })
    }

    async fn open(&self) -> Result<Backend, Failure> {
        let failed = |error: Error| unavailable(&describe(&error));
        let mut is_first = true;
        loop {
            let connection = self.connect().await?;
            let client = &connection.client;
            // With the catalog alone on the path, no object of the guest's can shadow one of the catalog's.
            let inspect = async {
                tokio::try_join!(biased; client.batch_execute("SET search_path = pg_catalog"), client.query_typed_one(INSPECT_ROLE, &[]), client.batch_execute("RESET search_path"))
            };
            let row = timeout(PATIENCE, inspect)
                .await
                .map_err(|_| self.note_silence())?
                .map_err(failed)?
                .1;
            let refusal = if row.get::<_, bool>("is_privileged") {
                Some("a superuser, or a role that can make roles or reach the server's files")
            } else if row.get::<_, Option<&str>>("database_comment") == Some(CLUSTER_DATABASE_COMMENT) {
                Some("a role of the cluster's own database")
            } else {
                None
            };
            if let Some(refusal) = refusal {
                let advice = "give it an unprivileged role, such as `toolyard db init` makes";
                return Err(Failure::new(
                    "SQL_REFUSED",
                    format!("a plugin may not connect as {refusal}; {advice}"),
                ));
            }
            let is_own = *self
                .is_own
                .get_or_init(|| row.get::<_, Option<&str>>("role_comment") == Some(PLUGIN_ROLE_COMMENT));
            // Any role can alter its own defaults, which would carry a setting over to later calls.
            if is_own && row.get("has_settings") && is_first {
                is_first = false;
                let database = quote(row.get("datname"));
                let reset = format!(
                    "BEGIN READ WRITE; ALTER ROLE SESSION_USER RESET ALL; ALTER ROLE SESSION_USER IN DATABASE {database} RESET ALL; COMMIT"
                );
                client.batch_execute(&reset).await.map_err(failed)?;
                continue;
            }
            let (role, pid, started): (i32, i32, &str) = (row.get("role_id"), row.get("pid"), row.get("started"));
            let turns = if is_own {
                Turns::in_schema(client, row.get("rolname"), row.get("has_turn")).await
            } else {
                Turns::advisory(role)
            };
            return Ok(Backend {
                turns,
                can_lift_read_only: row.get("can_lift_read_only"),
                terminate: format!(
                    "SET search_path = pg_catalog;
                     SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity({pid}) WHERE extract(epoch FROM backend_start)::text = '{started}'"
                ),
                prepared: Mutex::default(),
                connection,
            });
        }
    }

    async fn take_back(
        self: Arc<Self>,
        (backend, slot): (Backend, Slot<Backend>),
        is_working: bool,
        must_roll_back: bool,
    ) {
        // The server's process is terminated, because a PL/pgSQL block can catch and ignore a cancel request.
        if is_working {
            drop(backend.connection);
            if let Ok(other) = self.connect().await {
                _ = timeout(PATIENCE, other.client.batch_execute(&backend.terminate)).await;
            }
            return;
        }
        let roll_back = if must_roll_back { "ROLLBACK;" } else { "" };
        let reset = format!("{roll_back} {RESET_CONNECTION}; {}", backend.connection.apply_settings);
        let Ok(Ok(answer)) = timeout(PATIENCE, backend.connection.client.simple_query(&reset)).await else {
            return;
        };
        let first_row = answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        if first_row.is_some_and(|row| row.get(0) == Some("t")) {
            return;
        }
        slot.put_back(backend);
    }
}

impl PooledConnection {
    pub fn backend(&self) -> &Backend {
        &self.held.as_ref().expect("it is held until it is given back").0
    }

    pub fn client(&self) -> &Client {
        &self.backend().connection.client
    }

    pub fn start_work(&mut self, limits: &Limits) {
        self.is_working = true;
        self.backend()
            .connection
            .allowance
            .renew(limits.transfer.as_u64().saturating_add(OVERHEAD_BYTES));
    }

    pub fn end_work(&mut self) {
        self.is_working = false;
    }

    pub fn has_read_too_much(&self) -> bool {
        self.backend().connection.allowance.is_spent()
    }

    pub fn has_too_many_types(&self) -> bool {
        self.backend().connection.allowance.has_asked_too_often()
    }

    pub async fn prepare(&self, sql: &str, hints: Vec<Type>) -> Result<Statement, Error> {
        let key = (sql.to_owned(), hints);
        let prepared = &self.backend().prepared;
        if let Some(statement) = prepared.lock().get(&key) {
            return Ok(statement.clone());
        }
        // The driver looks up the types within a type by recursion, one round trip or more for each, and a
        // plugin could nest them until that overflows the stack. With a cache, it could do so in steps.
        self.client().clear_type_cache();
        let preparing = self.client().prepare_typed(sql, &key.1);
        let statement = self
            .backend()
            .connection
            .allowance
            .within(MAX_TYPE_LOOKUPS, preparing)
            .await?;
        let mut prepared = prepared.lock();
        if prepared.len() >= MAX_PREPARED {
            prepared.clear();
        }
        if sql.len() <= MAX_PREPARED_BYTES {
            prepared.insert(key, statement.clone());
        }
        Ok(statement)
    }

    /// Drops the prepared statements if `error` may come from one that predates a change of schema, and says so.
    pub fn forget_if_stale(&self, error: &Error) -> bool {
        const STALE: [SqlState; 5] = [
            SqlState::FEATURE_NOT_SUPPORTED,
            SqlState::INVALID_SQL_STATEMENT_NAME,
            SqlState::DATATYPE_MISMATCH,
            SqlState::UNDEFINED_FUNCTION,
            SqlState::INTERNAL_ERROR,
        ];
        error
            .code()
            .is_some_and(|code| STALE.contains(code) || code.code().starts_with("22"))
            && self.forget_prepared()
    }

    /// Drops the prepared statements, and says whether there were any.
    pub fn forget_prepared(&self) -> bool {
        self.backend().prepared.lock().drain().count() > 0
    }

    fn release(&mut self, must_roll_back: bool) -> Option<tokio::task::JoinHandle<()>> {
        let work = self
            .database
            .clone()
            .take_back(self.held.take()?, self.is_working, must_roll_back);
        Some(tokio::runtime::Handle::try_current().ok()?.spawn(work))
    }

    pub async fn give_back(mut self, must_roll_back: bool) {
        if let Some(cleanup) = self.release(must_roll_back) {
            _ = timeout(CLEANUP_TIME, cleanup).await;
        }
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        self.release(true);
    }
}
