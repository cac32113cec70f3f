use serde_json::Value;
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::{Failure, SendError};

const MAX_MESSAGE_CHARACTERS: usize = 4000;
pub(crate) const HEADER_MISMATCH: i64 = -32020;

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
    },
    /// The server answered with a JSON-RPC error.
    #[error("answered with the error {code}: {message}")]
    Rpc {
        /// Its code.
        code: i64,
        /// Its message and its data.
        message: String,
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
        }
    }

    /// Whether the server cannot have seen the request.
    pub fn was_never_sent(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::NotSent(_))
    }

    pub(crate) fn is_header_mismatch(&self) -> bool {
        matches!(
            self,
            Self::Rpc {
                code: HEADER_MISMATCH,
                ..
            }
        )
    }

    /// Whether the server did answer, though not with a result.
    pub(crate) fn is_an_answer(&self) -> bool {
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
