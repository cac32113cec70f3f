use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::excerpt;
use crate::listing::Kind;
use crate::{ErrorKind, Id, Params, Revision, RpcError};

/// A request from a client.
#[derive(Debug)]
pub struct Request {
    /// The id to answer under.
    pub id: Id,
    /// What it asks for.
    pub method: Method,
    /// Its `_meta`.
    pub meta: Meta,
    /// Its method's own parameters, or what they lack. A wrong revision or header is reported before that.
    pub params: Result<Params, RpcError>,
}

/// A request's method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// `tools/call`.
    CallTool,
    /// `initialize`.
    Initialize,
    /// `server/discover`.
    Discover,
    /// `ping`.
    Ping,
    /// One of the four list methods.
    List(Kind),
    /// `resources/read`.
    ReadResource,
    /// `prompts/get`.
    GetPrompt,
    /// `completion/complete`.
    Complete,
    /// `logging/setLevel`.
    SetLogLevel,
    /// `resources/subscribe`.
    Subscribe,
    /// `resources/unsubscribe`.
    Unsubscribe,
    /// `subscriptions/listen`.
    Listen,
    /// A method of no revision.
    Unknown(String),
}

static METHODS: [(&str, Method); 15] = [
    ("tools/call", Method::CallTool),
    ("initialize", Method::Initialize),
    ("server/discover", Method::Discover),
    ("ping", Method::Ping),
    ("tools/list", Method::List(Kind::Tool)),
    ("resources/list", Method::List(Kind::Resource)),
    ("resources/templates/list", Method::List(Kind::Template)),
    ("prompts/list", Method::List(Kind::Prompt)),
    ("resources/read", Method::ReadResource),
    ("prompts/get", Method::GetPrompt),
    ("completion/complete", Method::Complete),
    ("logging/setLevel", Method::SetLogLevel),
    ("resources/subscribe", Method::Subscribe),
    ("resources/unsubscribe", Method::Unsubscribe),
    ("subscriptions/listen", Method::Listen),
];

impl Method {
    pub(crate) fn parse(name: &str) -> Self {
        let known = METHODS.iter().find(|(known, _)| *known == name);
        known.map_or_else(|| Self::Unknown(excerpt(name, 128).to_owned()), |(_, method)| method.clone())
    }

    /// The name on the wire.
    pub fn name(&self) -> &str {
        match self {
            Self::Unknown(name) => name,
            known => METHODS.iter().find(|(_, method)| method == known).map_or("", |(name, _)| name),
        }
    }

    /// Whether `revision` has this method.
    pub fn exists_in(&self, revision: Revision) -> bool {
        match self {
            Self::Unknown(_) => false,
            Self::Initialize | Self::Ping | Self::SetLogLevel | Self::Subscribe | Self::Unsubscribe => {
                !revision.is_stateless()
            }
            Self::Listen => revision.is_stateless(),
            _ => true,
        }
    }

    /// The error for a method that does not exist.
    pub fn not_found(&self) -> RpcError {
        RpcError::new(ErrorKind::MethodNotFound, format!("Method not found: {}", self.name()))
    }
}

/// The parts of a request's `_meta` that the host reads.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// The revision, from 2026-07-28 on.
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<String>,
    /// What the client can be asked, from 2026-07-28 on.
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<Box<RawValue>>,
    /// The lowest level of log message that the client wants, from 2026-07-28 on.
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub log_level: Option<LogLevel>,
    /// Present if the client wants progress.
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Id>,
    /// The client's W3C trace context. One that is malformed is ignored.
    pub traceparent: Option<Box<serde_json::Value>>,
}

/// The severities of RFC 5424, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the RFC defines them")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Request {
    /// Settles which revision this request speaks.
    ///
    /// `header` is `MCP-Protocol-Version`, and `negotiated` is the result of an earlier handshake.
    pub fn revision(&self, header: Option<&str>, negotiated: Option<Revision>) -> Result<Revision, RpcError> {
        let missing = |key| {
            RpcError::new(ErrorKind::MissingMeta, format!("`params._meta` lacks `io.modelcontextprotocol/{key}`"))
        };
        let meta = &self.meta;
        let Some(version) = &meta.version else {
            return match header.map(Revision::parse) {
                Some(Ok(revision)) if revision.is_stateless() => Err(missing("protocolVersion")),
                // The body of a handshake negotiates, whatever the header says.
                _ if let Ok(Params::Initialize(offer)) = &self.params => {
                    Ok(Revision::negotiate(offer.protocol_version.as_deref()))
                }
                Some(revision) => revision,
                None => Ok(negotiated.unwrap_or(Revision::UNSTATED)),
            };
        };
        if !meta.capabilities.as_ref().is_some_and(|raw| raw.get().starts_with('{')) {
            return Err(missing("clientCapabilities"));
        }
        if header.is_some_and(|header| header != version) {
            return Err(crate::headers::mismatch("MCP-Protocol-Version", "the version in `params._meta`"));
        }
        Revision::parse(version)
    }
}
