//! The lock at which the writers of one role take turns, on every host.

use tokio::time::timeout;
use tokio_postgres::Client;
use toolyard_net::postgres::{PATIENCE, quote};

/// The first half of the advisory lock.
const LOCK_CLASS: i32 = i32::from_be_bytes(*b"yard");

pub(super) struct Turns {
    /// The statement that waits until no other transaction of this role writes.
    pub take: String,
    /// Like `take`, for a single statement, which is atomic and may run beside other single statements.
    pub share: String,
}

impl Turns {
    /// Plugins share a cluster's database, where any role can take any advisory lock. So a role that has a schema of its
    /// own locks an empty view there, which no other can name.
    pub async fn in_schema(client: &Client, schema: &str, has_view: bool) -> Self {
        let view = format!("{}._turn", quote(schema));
        if !has_view {
            // This fails if another connection has just made it, and on a standby, where nothing writes anyway.
            let create = format!("BEGIN READ WRITE; CREATE VIEW {view} AS SELECT");
            _ = timeout(PATIENCE, client.batch_execute(&create)).await;
            _ = timeout(PATIENCE, client.batch_execute("COMMIT")).await;
        }
        Self {
            take: format!("LOCK {view} IN EXCLUSIVE MODE"),
            share: format!("LOCK {view} IN ROW SHARE MODE"),
        }
    }

    /// In an application's database the host may make nothing.
    pub fn advisory(role: i32) -> Self {
        Self {
            take: format!("SELECT pg_catalog.pg_advisory_xact_lock({LOCK_CLASS}, {role})"),
            share: format!("SELECT pg_catalog.pg_advisory_xact_lock_shared({LOCK_CLASS}, {role})"),
        }
    }
}
