use std::time::Duration;

use serde_json::Value;
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::{Failure, SendError};

const MAX_MESSAGE_CHARACTERS: usize = 4000;
const HEADER_MISMATCH: i64 = -32020;
const MISSING_CAPABILITY: i64 = -32021;
const UNSUPPORTED_VERSION: i64 = -32022;

/// Why a request got no result. Each message goes on from the server's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The host refused to send it.
    #[error("{0}")]
    Denied(Failure),
    /// It did not reach the server.
    #[error("is unavailable: {0}")]
    NotSent(String),
    /// It may have reached the server, and no answer came.
    #[error("is unavailable: its answer was lost ({0})")]
    Lost(String),
    /// It was not sent, because the process exited when it was asked for log messages.
    #[error("exited when it was asked for log messages")]
    ExitedAtLogLevel,
    /// The answer was larger than the limit.
    #[error("sent more than the limit")]
    TooLarge,
    /// The HTTP status was not one of success.
    #[error("answered {status}{detail}")]
    Status {
        /// The status.
        status: http::StatusCode,
        /// The JSON-RPC error that came with it, in words.
        detail: String,
        /// Its `WWW-Authenticate` header, or else nothing.
        challenge: String,
    },
    /// The server has asked not to be sent anything for this long, so it was not.
    #[error("is unavailable: it has asked for a pause, of which {} seconds are left", .0.as_secs() + 1)]
    Paused(Duration),
    /// The server answered with a JSON-RPC error.
    #[error("answered with the error {code}: {message}")]
    Rpc {
        /// Its code.
        code: i64,
        /// Its message and its data.
        message: String,
        /// Its data.
        data: Box<Value>,
    },
    /// What came is not MCP.
    #[error("sent {0}")]
    Malformed(&'static str),
}

impl Error {
    pub(crate) fn from_rpc(error: &Value) -> Self {
        let data = error.get("data").map(|data| format!(" ({data})")).unwrap_or_default();
        let message = match error["message"].as_str() {
            Some(message) => format!("{message}{data}"),
            None => error.to_string(),
        };
        Self::Rpc {
            code: error["code"].as_i64().unwrap_or_default(),
            message: excerpt(&message, MAX_MESSAGE_CHARACTERS).into(),
            data: Box::new(error["data"].clone()),
        }
    }

    pub(crate) fn session_ended() -> Self {
        Self::Lost("its session has ended".into())
    }

    /// Whether the server cannot have run the request.
    pub fn was_never_run(&self) -> bool {
        matches!(
            self,
            Self::Denied(_) | Self::NotSent(_) | Self::Paused(_) | Self::ExitedAtLogLevel
        ) || self.missing_capabilities().is_some()
    }

    /// The capabilities without which the server will not run the request.
    pub fn missing_capabilities(&self) -> Option<&Value> {
        Some(&self.data_of(MISSING_CAPABILITY)?["requiredCapabilities"]).filter(|required| required.is_object())
    }

    /// The data of a JSON-RPC error with this code.
    pub(crate) fn data_of(&self, wanted: i64) -> Option<&Value> {
        match self {
            Self::Rpc { code, data, .. } if *code == wanted => Some(data),
            _ => None,
        }
    }

    pub(crate) fn is_header_mismatch(&self) -> bool {
        self.data_of(HEADER_MISMATCH).is_some()
    }

    /// Whether the server has refused a revision, and names this one among those that it has.
    pub(crate) fn suggests(&self, revision: &str) -> bool {
        let supported = self
            .data_of(UNSUPPORTED_VERSION)
            .and_then(|data| data["supported"].as_array());
        supported.is_some_and(|supported| supported.iter().any(|date| date == revision))
    }

    /// Whether this is one of the errors that only 2026-07-28 has, which say more than their HTTP status.
    pub(crate) fn is_modern(&self) -> bool {
        [HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION]
            .into_iter()
            .any(|code| self.data_of(code).is_some())
    }

    /// Whether a server of the other era has taken the place of the one that was greeted.
    pub(crate) fn is_of_another_era(&self, was_modern: bool) -> bool {
        self.data_of(UNSUPPORTED_VERSION).is_some() || self.is_header_mismatch() && !was_modern
    }

    /// Whether the server is only away for now.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::NotSent(_) | Self::Lost(_) | Self::Paused(_) => true,
            Self::Status { status, .. } => matches!(status.as_u16(), 408 | 429 | 500..),
            _ => false,
        }
    }

    /// Whether the server answered with one of these HTTP statuses.
    pub fn has_status(&self, statuses: &[u16]) -> bool {
        matches!(self, Self::Status { status, .. } if statuses.contains(&status.as_u16()))
    }

    /// Whether the server did answer, though not with a result.
    pub fn is_an_answer(&self) -> bool {
        matches!(self, Self::Status { .. } | Self::Rpc { .. } | Self::Malformed(_))
    }
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Denied(denial) => Self::Denied(denial),
            SendError::NotSent(cause) => Self::NotSent(cause),
            SendError::Lost(cause) => Self::Lost(cause),
        }
    }
}
