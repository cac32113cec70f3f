use serde_json::{Value, json};

use crate::Revision;
use crate::json::{MAX_MESSAGE_BYTES, excerpt};

/// Each way that a request can fail at the protocol level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Not JSON.
    Parse,
    /// Not a JSON-RPC 2.0 message.
    InvalidRequest,
    /// Past the size limit.
    TooLarge,
    /// No such method in this revision.
    MethodNotFound,
    /// Bad parameters.
    InvalidParams,
    /// No tool or prompt that the caller may see has that name.
    UnknownName,
    /// A required `_meta` key is missing.
    MissingMeta,
    /// No resource has that URI.
    ResourceNotFound,
    /// The server or a plugin failed.
    Internal,
    /// A mirrored HTTP header is missing or differs from the body.
    HeaderMismatch,
    /// The client did not declare a capability that the request needs.
    MissingCapability,
    /// The revision is not served.
    UnsupportedVersion,
}

/// A JSON-RPC error, which knows its code and HTTP status in each revision.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The same, for a person.
    pub message: String,
    data: Option<Box<Value>>,
}

impl RpcError {
    /// An error with no `data`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            data: None,
        }
    }

    /// -32602.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidParams, message)
    }

    /// -32600.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    /// The message is longer than [`MAX_MESSAGE_BYTES`].
    pub fn too_large() -> Self {
        Self::new(
            ErrorKind::TooLarge,
            format!(
                "the message is larger than the limit of {} MiB",
                MAX_MESSAGE_BYTES >> 20
            ),
        )
    }

    /// No resource that the caller may see has this URI.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(
            ErrorKind::ResourceNotFound,
            format!("Resource not found: {}", excerpt(uri, 200)),
        )
        .with(json!({ "uri": uri }))
    }

    /// The client has not declared these capabilities.
    pub fn missing_capability(required: Value) -> Self {
        let message = format!("this request needs a client with the capability {required}");
        Self::new(ErrorKind::MissingCapability, message).with(json!({ "requiredCapabilities": required }))
    }

    pub(crate) fn header_mismatch(header: &str, expected: &str) -> Self {
        Self::new(
            ErrorKind::HeaderMismatch,
            format!("the {header} header must be given once and equal {expected}"),
        )
    }

    pub(crate) fn unsupported_version(requested: &str) -> Self {
        let requested = excerpt(requested, 64);
        Self::new(
            ErrorKind::UnsupportedVersion,
            format!("Unsupported protocol version: {requested}"),
        )
        .with(json!({ "supported": Revision::dates_newest_first(), "requested": requested }))
    }

    pub(crate) fn with(mut self, data: Value) -> Self {
        self.data = Some(Box::new(data));
        self
    }

    /// The JSON-RPC error code.
    pub fn code(&self, revision: Revision) -> i32 {
        match self.kind {
            ErrorKind::Parse => -32700,
            ErrorKind::InvalidRequest | ErrorKind::TooLarge => -32600,
            ErrorKind::MethodNotFound => -32601,
            ErrorKind::ResourceNotFound if !revision.is_stateless() => -32002,
            ErrorKind::InvalidParams
            | ErrorKind::UnknownName
            | ErrorKind::MissingMeta
            | ErrorKind::ResourceNotFound => -32602,
            ErrorKind::Internal => -32603,
            ErrorKind::HeaderMismatch => -32020,
            ErrorKind::MissingCapability => -32021,
            ErrorKind::UnsupportedVersion => -32022,
        }
    }

    /// The HTTP status of a response that carries only this error.
    pub fn http_status(&self, revision: Revision) -> u16 {
        match self.kind {
            ErrorKind::TooLarge => 413,
            // To an older client, 404 means that its session has ended.
            ErrorKind::MethodNotFound if revision.is_stateless() => 404,
            ErrorKind::MethodNotFound
            | ErrorKind::InvalidParams
            | ErrorKind::UnknownName
            | ErrorKind::ResourceNotFound
            | ErrorKind::Internal => 200,
            _ => 400,
        }
    }

    /// The `error` member of a response.
    pub fn to_json(&self, revision: Revision) -> Value {
        let mut error = json!({ "code": self.code(revision), "message": self.message });
        if let Some(data) = &self.data {
            error["data"] = (**data).clone();
        }
        error
    }
}
