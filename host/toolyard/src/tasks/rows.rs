//! The table `tasks`. Its times are in milliseconds.

use jiff::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};
use toolyard_protocol::tasks::{Status, Task};
use toolyard_protocol::{ErrorKind, Revision, RpcError};
use toolyard_store::Store;
use toolyard_store::records::{self, Records, Value};

use crate::caller::Caller;
use crate::error::Error;

/// How long a task is kept after it has ended.
const KEPT_MS: i64 = 24 * 3600 * 1000;
/// A task whose host has not been heard from for this long was cut off.
const LEASE_MS: i64 = 6000;
/// Past these, a call is not made a task, and its client waits for it: running tasks, kept ones, and their bytes.
const MOST_FOR_A_CALLER: [i64; 3] = [16, 1000, 256 << 20];
const MOST_IN_ALL: [i64; 3] = [256, 20_000, 2 << 30];

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn in_words(time: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(time).unwrap_or_default())
}

#[derive(Clone, PartialEq)]
pub(super) struct Row {
    pub id: String,
    /// The identity of the credential that started it.
    owner: String,
    server: String,
    tool: String,
    /// The id on its receipt.
    request: String,
    created: i64,
    updated: i64,
    expires: i64,
    lease: i64,
    pub is_unwanted: bool,
    pub status: Status,
    pub message: Option<String>,
    /// The answers that its host has yet to take, as a JSON object.
    answers: Option<String>,
    /// Its open questions, its result or its error, as JSON.
    detail: Option<String>,
}

#[derive(Clone)]
pub(super) enum Ending {
    Result(String),
    Error(Json),
    Cancelled,
    /// Its host stopped before it had ended.
    CutOff,
}

fn object_in(json: Option<&str>) -> Map<String, Json> {
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}

impl Row {
    pub fn new(id: &str, caller: &Caller, server: &str, tool: &str, request: &str) -> Self {
        let now = now();
        Self {
            id: id.into(),
            owner: caller.identity.to_string(),
            server: server.into(),
            tool: tool.into(),
            request: request.into(),
            created: now,
            updated: now,
            expires: now + KEPT_MS,
            lease: now + LEASE_MS,
            is_unwanted: false,
            status: Status::Working,
            message: None,
            answers: None,
            detail: None,
        }
    }

    pub fn belongs_to(&self, caller: &Caller) -> bool {
        self.owner == *caller.identity && caller.may_use(&self.server, &self.tool)
    }

    pub fn has_lost_its_host(&self) -> bool {
        !self.status.is_final() && self.lease < now()
    }

    pub fn renew_lease(&mut self) {
        self.lease = now() + LEASE_MS;
        // A task that runs for longer than others are kept must not be deleted under its host.
        if self.expires < self.lease + LEASE_MS {
            self.expires += KEPT_MS;
        }
    }

    /// Shows these questions as the open ones.
    pub fn set_questions(&mut self, questions: Map<String, Json>) {
        self.status = if questions.is_empty() {
            Status::Working
        } else {
            Status::InputRequired
        };
        self.detail = Some(questions)
            .filter(|open| !open.is_empty())
            .map(|open| Json::from(open).to_string());
    }

    /// Closes the open questions that these answer, and keeps the answers for the task's host.
    pub fn take_answers(&mut self, given: &Map<String, Json>) {
        let mut open = object_in(self.detail.as_deref());
        let mut answers = self.give_answers();
        for (key, answer) in given {
            if open.shift_remove(key).is_some() {
                answers.insert(key.clone(), answer.clone());
            }
        }
        self.answers = Some(Json::from(answers).to_string());
        self.set_questions(open);
    }

    pub fn give_answers(&mut self) -> Map<String, Json> {
        object_in(self.answers.take().as_deref())
    }

    pub fn end(&mut self, ending: Ending) {
        let check = format!("it may have taken effect, and its receipt's id is {}", self.request);
        (self.status, self.message, self.detail) = match ending {
            Ending::Result(result) => (Status::Completed, None, Some(result)),
            Ending::Error(error) => (
                Status::Failed,
                error["message"].as_str().map(Into::into),
                Some(error.to_string()),
            ),
            Ending::Cancelled => (Status::Cancelled, Some(format!("it was cancelled; {check}")), None),
            Ending::CutOff => {
                let message = format!("it was cut off when its host stopped; {check}");
                let error = RpcError::new(ErrorKind::Internal, message);
                return self.end(Ending::Error(error.to_json(Revision::NEWEST)));
            }
        };
        self.answers = None;
        self.expires = now() + KEPT_MS;
    }

    pub fn summary(&self) -> Json {
        serde_json::json!({
            "id": self.id,
            "request_id": self.request,
            "server": self.server,
            "tool": self.tool,
            "owner": self.owner,
            "status": self.status.name(),
            "message": self.message,
            "created": in_words(self.created),
            "updated": in_words(self.updated),
        })
    }

    pub fn into_task(self) -> Task {
        Task {
            id: self.id,
            status: self.status,
            message: self.message,
            created: in_words(self.created),
            updated: in_words(self.updated),
            ttl_ms: self.expires - self.created,
            detail: self.detail.and_then(|json| RawValue::from_string(json).ok()),
        }
    }

    fn read(cells: &records::Row) -> Result<Self, toolyard_store::Error> {
        let optional = |column| cells.optional_text(column).map(|text| text.map(String::from));
        Ok(Self {
            id: cells.text(0)?.into(),
            owner: cells.text(1)?.into(),
            server: cells.text(2)?.into(),
            tool: cells.text(3)?.into(),
            request: cells.text(4)?.into(),
            created: cells.integer(5)?,
            updated: cells.integer(6)?,
            expires: cells.integer(7)?,
            lease: cells.integer(8)?,
            is_unwanted: cells.integer(9)? != 0,
            status: Status::parse(cells.text(11)?).ok_or(toolyard_store::Error::WrongType(11))?,
            message: optional(12)?,
            answers: optional(13)?,
            detail: optional(14)?,
        })
    }

    async fn write(&self, records: &mut dyn Records) -> Result<(), Error> {
        let put = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
                   ON CONFLICT (id) DO UPDATE SET updated = ?7, expires = ?8, lease = ?9, is_unwanted = ?10, bytes = ?11,
                   status = ?12, message = ?13, answers = ?14, detail = ?15";
        let bytes = self.detail.as_ref().map_or(0, String::len) as i64;
        let names = [&self.id, &self.owner, &self.server, &self.tool, &self.request];
        let numbers = [
            self.created,
            self.updated,
            self.expires,
            self.lease,
            self.is_unwanted.into(),
            bytes,
        ];
        let texts = [
            Some(self.status.name()),
            self.message.as_deref(),
            self.answers.as_deref(),
            self.detail.as_deref(),
        ];
        let mut values = Vec::from(names.map(|name| Value::from(name.as_str())));
        values.extend(numbers.map(Value::from));
        values.extend(texts.map(Value::from));
        records.query(put, values).await?;
        Ok(())
    }
}

async fn select(records: &mut dyn Records, id: &str) -> Result<Option<Row>, Error> {
    // PostgreSQL would refuse an id with a zero byte, and no task has such a one.
    if !id.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(None);
    }
    let find = "SELECT * FROM tasks WHERE id = ?1 AND expires > ?2";
    let rows = records.query(find, vec![id.into(), now().into()]).await?;
    Ok(rows.first().map(Row::read).transpose()?)
}

pub(super) async fn find(store: &dyn Store, id: &str) -> Result<Option<Row>, Error> {
    select(&mut *store.read_records().await?, id).await
}

/// The newest rows, without their answers and results.
pub(super) async fn newest(store: &dyn Store) -> Result<Vec<Row>, Error> {
    let find = "SELECT id, owner, server, tool, request, created, updated, expires, lease, is_unwanted, bytes, status, message,
                CAST(NULL AS text), CAST(NULL AS text) FROM tasks WHERE expires > ?1 ORDER BY created DESC LIMIT 500";
    let rows = store.read_records().await?.query(find, vec![now().into()]).await?;
    Ok(rows.iter().map(Row::read).collect::<Result<_, _>>()?)
}

/// Changes one row while no other host does, and gives it as it then is.
pub(super) async fn edit(store: &dyn Store, id: &str, change: impl FnOnce(&mut Row)) -> Result<Option<Row>, Error> {
    let mut records = store.edit_records(&format!("task {}", id.escape_default())).await?;
    let Some(before) = select(&mut *records, id).await? else {
        return Ok(None);
    };
    let mut row = before.clone();
    change(&mut row);
    if (row.status, &row.message, &row.detail) != (before.status, &before.message, &before.detail) {
        row.updated = now();
    }
    if row != before {
        row.write(&mut *records).await?;
    }
    records.commit().await?;
    Ok(Some(row))
}

/// Adds a row unless its caller, or all callers together, have as many as they may. Says whether it did.
pub(super) async fn add(store: &dyn Store, row: &Row) -> Result<bool, Error> {
    let mut records = store.edit_records("tasks").await?;
    records.query(DELETE_EXPIRED, vec![now().into()]).await?;
    let count = "SELECT CAST(COALESCE(SUM(CASE WHEN status IN ('working', 'input_required') AND lease >= ?1 THEN 1 ELSE 0 END), 0) AS bigint),
                 COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS bigint) FROM tasks WHERE ?2 IN ('', owner)";
    for (owner, most) in [(&*row.owner, MOST_FOR_A_CALLER), ("", MOST_IN_ALL)] {
        for used in records.query(count, vec![now().into(), owner.into()]).await? {
            for (column, most) in most.into_iter().enumerate() {
                if used.integer(column)? >= most {
                    return Ok(false);
                }
            }
        }
    }
    row.write(&mut *records).await?;
    records.commit().await?;
    Ok(true)
}

const DELETE_EXPIRED: &str = "DELETE FROM tasks WHERE expires <= ?1";

pub(super) async fn delete_expired(store: &dyn Store) -> Result<(), Error> {
    let mut records = store.edit_records("tasks").await?;
    records.query(DELETE_EXPIRED, vec![now().into()]).await?;
    Ok(records.commit().await?)
}
