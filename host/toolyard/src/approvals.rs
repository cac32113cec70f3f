//! Calls that wait for the operator's yes.
//!
//! Each is a row in the store, so that any process of the home or the cluster can show it and take the decision. The
//! host that holds the call looks at the row, and renews a lease by which the others know that it is still there.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::task::TaskTracker;
use toolyard_store::records::{Row, Value};

use crate::error::Error;
use crate::storage::Storage;

/// The kind of the log's lines, and the name of the security check, that say how to approve.
pub(crate) const APPROVAL: &str = "approval";
pub(crate) const HOW_TO_APPROVE: &str = "run `toolyard approve` in a terminal, or open `toolyard dashboard`";

const TABLE: &str = "approvals";
const PAUSE: Duration = Duration::from_millis(200);
const LOOKS_FOR_EACH_RENEWAL: u32 = 10;
const LEASE_MS: i64 = 10_000;
/// How many calls may wait, and how many bytes their arguments may take.
const MOST_FOR_A_CALLER: [i64; 2] = [16, 64 << 20];
const MOST_IN_ALL: [i64; 2] = [128, 256 << 20];

/// A call that waits for the operator.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct WaitingCall {
    /// The id on its receipt.
    pub request_id: String,
    /// The plugin.
    pub server: String,
    /// The tool's exposed name.
    pub tool: String,
    /// The caller's user id.
    pub caller: Option<String>,
    /// What the client calls itself.
    pub client: Option<String>,
    /// Where it came from, over HTTP.
    pub address: Option<IpAddr>,
    /// When it came.
    pub at: Timestamp,
    /// When it stops waiting.
    pub expires: Timestamp,
    /// All that the plugin would get, as indented JSON whose invisible characters are escaped.
    #[serde(skip)]
    pub arguments: String,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Decision {
    pub is_approved: bool,
    pub by: serde_json::Value,
}

/// The calls that wait under `approval = "operator"`, in a home or its cluster.
#[derive(Clone, Debug)]
pub struct Approvals {
    storage: Storage,
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Approvals {
    /// The approvals in this storage.
    pub fn of(storage: &Storage) -> Self {
        Self {
            storage: storage.clone(),
        }
    }

    /// The calls that wait now, oldest first.
    pub async fn list(&self) -> Result<Vec<WaitingCall>, Error> {
        let find = "SELECT call, arguments FROM approvals WHERE decision IS NULL AND lease >= ?1";
        let mut calls = Vec::new();
        for row in self
            .storage
            .store
            .read_records()
            .await?
            .query(find, vec![now().into()])
            .await?
        {
            calls.push(WaitingCall {
                arguments: row.text(1)?.into(),
                ..serde_json::from_str(row.text(0)?).map_err(Error::invalid_value)?
            });
        }
        calls.sort_by_key(|call| call.at);
        Ok(calls)
    }

    /// Lets the call with this request id run, or refuses it.
    pub async fn decide(&self, request_id: &str, is_approved: bool) -> Result<(), Error> {
        let decision = json!(Decision {
            is_approved,
            by: (*self.storage.author().0).clone()
        });
        let decide =
            "UPDATE approvals SET decision = ?1 WHERE id = ?2 AND decision IS NULL AND lease >= ?3 RETURNING id";
        let values = vec![decision.to_string().as_str().into(), request_id.into(), now().into()];
        if self.change(decide, values).await?.is_empty() {
            return Err(Error::NotFound(
                "that call no longer waits: it has expired, was cancelled, or has been decided".into(),
            ));
        }
        Ok(())
    }

    async fn change(&self, sql: &'static str, values: Vec<Value>) -> Result<Vec<Row>, Error> {
        let mut records = self.storage.store.edit_records(TABLE).await?;
        let rows = records.query(sql, values).await?;
        records.commit().await?;
        Ok(rows)
    }

    /// Shows a call to the operator for as long as this future lives. It gives nothing if too many are waiting.
    pub(crate) async fn wait(
        &self,
        call: &WaitingCall,
        owner: &str,
        tasks: &TaskTracker,
    ) -> Result<Option<Decision>, Error> {
        let id = || Value::from(call.request_id.as_str());
        scopeguard::defer! {
            let (this, id) = (self.clone(), id());
            tasks.spawn(async move { _ = this.change("DELETE FROM approvals WHERE id = ?1", vec![id]).await });
        }
        if !self.add(call, owner).await? {
            return Ok(None);
        }
        tracing::warn!(
            kind = APPROVAL,
            server = call.server,
            request_id = call.request_id,
            "a call to {} is waiting for your approval; {HOW_TO_APPROVE}",
            call.tool
        );
        let mut looks = 0;
        loop {
            tokio::time::sleep(PAUSE).await;
            looks += 1;
            // A store that is away may be back before the call expires.
            if let Ok(Some(decision)) = self.decision_on(id()).await {
                return Ok(Some(decision));
            }
            if looks % LOOKS_FOR_EACH_RENEWAL == 0 {
                let renew = "UPDATE approvals SET lease = ?1 WHERE id = ?2";
                _ = self.change(renew, vec![(now() + LEASE_MS).into(), id()]).await;
            }
        }
    }

    async fn decision_on(&self, id: Value) -> Result<Option<Decision>, Error> {
        let find = "SELECT decision FROM approvals WHERE id = ?1 AND decision IS NOT NULL";
        let rows = self.storage.store.read_records().await?.query(find, vec![id]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        serde_json::from_str(row.text(0)?).map_err(Error::invalid_value)
    }

    /// Adds a row unless its caller, or all callers together, have as many as they may. Says whether it did.
    async fn add(&self, call: &WaitingCall, owner: &str) -> Result<bool, Error> {
        let mut records = self.storage.store.edit_records(TABLE).await?;
        // A host whose lease has run out may only have been cut off from the store, so its rows get some more time.
        let long_gone = now() - 6 * LEASE_MS;
        records
            .query("DELETE FROM approvals WHERE lease < ?1", vec![long_gone.into()])
            .await?;
        let count = "SELECT COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS bigint) FROM approvals WHERE ?1 IN ('', owner)";
        for (owner, [calls, bytes]) in [(owner, MOST_FOR_A_CALLER), ("", MOST_IN_ALL)] {
            for used in records.query(count, vec![owner.into()]).await? {
                if used.integer(0)? >= calls || used.integer(1)? + call.arguments.len() as i64 > bytes {
                    return Ok(false);
                }
            }
        }
        let row = vec![
            call.request_id.as_str().into(),
            owner.into(),
            (now() + LEASE_MS).into(),
            (call.arguments.len() as i64).into(),
            json!(call).to_string().as_str().into(),
            call.arguments.as_str().into(),
        ];
        records
            .query("INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, NULL, ?5, ?6)", row)
            .await?;
        records.commit().await?;
        Ok(true)
    }
}
