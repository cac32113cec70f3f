use std::fmt;

use serde_json::{Map, Value};

use crate::__private::bindings::toolyard::plugin::types::{Failure, Reply};

/// The result of a tool.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tool failed. `?` makes one from any error or string.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    code: String,
    message: String,
    /// Set where this is no failure, but questions on their way to the client.
    pub(crate) questions: Option<Box<Map<String, Value>>>,
    pub(crate) is_denial: bool,
}

impl Error {
    /// A failure with a code that callers can act on, such as `NOT_FOUND`.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            questions: None,
            is_denial: false,
        }
    }

    /// A failure with the code `NOT_FOUND`.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new("NOT_FOUND", message)
    }

    /// A failure with the code `INVALID_ARGUMENTS`.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("INVALID_ARGUMENTS", message)
    }

    /// Says what was being done, in front of the message.
    pub fn context(self, doing: impl fmt::Display) -> Self {
        Self {
            message: format!("{doing}: {}", self.message),
            ..self
        }
    }

    /// The code. It is `TOOL_ERROR` for an error that came through `?`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The message.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the host refused an HTTP request, for want of a grant or a secret. If the tool
    /// fails with this error, the host adds what would allow it.
    pub fn is_denial(&self) -> bool {
        self.is_denial
    }

    pub(crate) fn from_host(Failure { code, message }: Failure) -> Self {
        Self {
            code,
            message,
            questions: None,
            is_denial: false,
        }
    }

    pub(crate) fn into_failure(self) -> Failure {
        Failure {
            code: self.code,
            message: self.message,
        }
    }

    pub(crate) fn into_reply(self) -> Result<Reply, Failure> {
        match self.questions {
            Some(questions) => Ok(Reply::Ask(Value::Object(*questions).to_string())),
            None => Err(self.into_failure()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

// Because of this blanket conversion, `Error` cannot itself be a `std::error::Error`.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::new(
            "TOOL_ERROR",
            causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")),
        )
    }
}
