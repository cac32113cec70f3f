use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::json::excerpt;
use crate::listing::Kind;
use crate::notification::Interests;
use crate::{ErrorKind, Id, Revision, RpcError};

/// A request from a client.
#[derive(Debug)]
pub struct Request {
    /// The id to answer under.
    pub id: Id,
    /// What it asks for.
    pub method: Method,
    /// Its parameters.
    pub params: Params,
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

/// The parameters of every method. Each method reads its own.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Params {
    /// The tool or prompt.
    pub name: Option<String>,
    /// Its arguments, or their outline if there are `whole_arguments`.
    arguments: Option<Box<RawValue>>,
    #[serde(skip)]
    pub(crate) whole_arguments: Option<Box<str>>,
    /// The resource.
    pub uri: Option<String>,
    /// Where a list goes on.
    pub cursor: Option<String>,
    /// The revision that `initialize` offers.
    pub protocol_version: Option<String>,
    /// The capabilities that `initialize` declares.
    pub capabilities: Option<Box<RawValue>>,
    /// The level for `logging/setLevel`.
    pub level: Option<LogLevel>,
    /// What `subscriptions/listen` wants to hear of.
    pub notifications: Option<Box<Interests>>,
    /// What is being completed.
    #[serde(rename = "ref")]
    pub reference: Option<Box<serde_json::Value>>,
    /// The argument being completed.
    pub argument: Option<Box<serde_json::Value>>,
    /// The arguments already chosen.
    pub context: Option<Box<serde_json::Value>>,
    /// Replies to an `input_required` result.
    #[serde(deserialize_with = "crate::message::even_if_null")]
    pub input_responses: Option<Box<RawValue>>,
    /// The state from an `input_required` result.
    pub request_state: Option<String>,
    /// The request that a cancellation is for.
    pub request_id: Option<Id>,
    /// `_meta`.
    #[serde(rename = "_meta", deserialize_with = "null_as_default")]
    pub meta: Meta,
}

fn null_as_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Meta, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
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

impl Params {
    /// Those of a call to a tool.
    pub fn for_call(name: &str, arguments: Box<RawValue>) -> Self {
        Self { name: Some(name.into()), arguments: Some(arguments), ..Self::default() }
    }

    pub(crate) fn parse(raw: Option<&RawValue>) -> Result<Self, RpcError> {
        let Some(text) = raw.map(RawValue::get) else {
            return Ok(Self::default());
        };
        if !text.starts_with('{') {
            return Err(RpcError::invalid_params("`params` must be an object"));
        }
        serde_json::from_str(text).map_err(|error| {
            RpcError::invalid_params(format!("invalid `params`: {}", excerpt(&error.to_string(), 300)))
        })
    }

    /// The arguments as JSON text. Left out, they are an empty object.
    pub fn arguments(&self) -> &str {
        self.whole_arguments.as_deref().unwrap_or_else(|| self.outline_of_arguments())
    }

    /// The same, but that long strings may have been emptied.
    pub fn outline_of_arguments(&self) -> &str {
        self.arguments.as_deref().map_or("{}", RawValue::get)
    }
}

impl Request {
    /// Settles which revision this request speaks.
    ///
    /// `header` is `MCP-Protocol-Version`, and `negotiated` is the result of an earlier handshake.
    pub fn revision(&self, header: Option<&str>, negotiated: Option<Revision>) -> Result<Revision, RpcError> {
        let missing = |key| {
            RpcError::new(ErrorKind::MissingMeta, format!("`params._meta` lacks `io.modelcontextprotocol/{key}`"))
        };
        let meta = &self.params.meta;
        let Some(version) = &meta.version else {
            return match header.map(Revision::parse) {
                Some(Ok(revision)) if revision.is_stateless() => Err(missing("protocolVersion")),
                // The body of a handshake negotiates, whatever the header says.
                _ if self.method == Method::Initialize => {
                    Ok(Revision::negotiate(self.params.protocol_version.as_deref()))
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
