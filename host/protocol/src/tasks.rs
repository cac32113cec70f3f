//! Calls that go on after their request has been answered: the Tasks extension.

use serde_json::json;
use serde_json::value::RawValue;

use crate::abilities::TASKS;
use crate::json::ObjectWriter;
use crate::result::{finish, write_meta};
use crate::{Id, Revision, RpcError, notification};

const POLL_INTERVAL_MS: u64 = 500;

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It is running.
    Working,
    /// It waits for answers.
    InputRequired,
    /// It has a result, which may be one with `isError`.
    Completed,
    /// It has a JSON-RPC error.
    Failed,
    /// Its caller stopped it.
    Cancelled,
}

impl Status {
    const ALL: [Self; 5] = [
        Self::Working,
        Self::InputRequired,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
    ];

    /// The word on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::InputRequired => "input_required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// The status with this word.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    /// Whether the task can change no more.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }

    /// The member that holds what belongs to this status.
    fn member(self) -> Option<&'static str> {
        match self {
            Self::InputRequired => Some("inputRequests"),
            Self::Completed => Some("result"),
            Self::Failed => Some("error"),
            Self::Working | Self::Cancelled => None,
        }
    }
}

/// A task as its caller sees it.
#[derive(Debug)]
pub struct Task {
    /// Its id.
    pub id: String,
    /// Where it stands.
    pub status: Status,
    /// The same in words.
    pub message: Option<String>,
    /// When it began, in ISO 8601.
    pub created: String,
    /// When it last changed, in ISO 8601.
    pub updated: String,
    /// For how long after it began it is kept.
    pub ttl_ms: i64,
    /// Its questions, its result or its error.
    pub detail: Option<Box<RawValue>>,
}

impl Task {
    fn write(&self, object: &mut ObjectWriter) {
        object
            .value("taskId", &self.id)
            .value("status", self.status.name())
            .optional("statusMessage", self.message.as_deref())
            .value("createdAt", &self.created)
            .value("lastUpdatedAt", &self.updated)
            .value("ttlMs", &self.ttl_ms)
            .value("pollIntervalMs", &POLL_INTERVAL_MS);
        if let Some((member, detail)) = self.status.member().zip(self.detail.as_ref()) {
            object.raw(member, detail.get());
        }
    }

    /// The result of the `tools/call` that has become this task.
    pub fn created(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut result = ObjectWriter::new(&mut out);
        self.write(result.value("resultType", "task"));
        write_meta(result, Revision::NEWEST, None, &[]);
        out
    }

    /// The result of `tasks/get`.
    pub fn described(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut result = ObjectWriter::new(&mut out);
        self.write(&mut result);
        finish(result, Revision::NEWEST, None, &[]);
        out
    }

    /// The notification that it has changed.
    pub fn changed(&self, subscription: &Id) -> Vec<u8> {
        let mut out = Vec::new();
        let mut message = ObjectWriter::new(&mut out);
        message.value("jsonrpc", "2.0").value("method", "notifications/tasks");
        let mut params = ObjectWriter::new(message.key("params"));
        self.write(&mut params);
        params.value("_meta", &json!({ notification::SUBSCRIPTION_ID: subscription }));
        drop(params);
        drop(message);
        out
    }
}

/// The error for a client that has not declared the extension.
pub fn not_declared() -> RpcError {
    RpcError::missing_capability(json!({ "extensions": { TASKS: {} } }))
}
