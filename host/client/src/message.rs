//! The messages that go to a server, and those that come from it.

use http::HeaderValue;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolyard_protocol::json::check_bounds;

use crate::{Asides, Error, repair};

/// A notification or an error is ignored if it is larger, since its tree would take far more memory.
const MAX_MEMBER_BYTES: usize = 256 << 10;

/// A request, ready to be sent.
pub(crate) struct Outgoing<'a> {
    pub id: u64,
    pub json: Vec<u8>,
    /// The headers that repeat parts of it over HTTP. Only 2026-07-28 has them.
    pub mirrored: Vec<(String, String)>,
    /// Whether the server runs something for a caller, and so may ask or log for it.
    pub is_a_call: bool,
    pub asides: Option<&'a Asides>,
    pub forwarded: Option<&'a HeaderValue>,
}

pub(crate) enum Incoming {
    /// The result of the request with this id as JSON text, or its error.
    Answer(Value, Result<String, Error>),
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn tree_of(member: Option<&RawValue>, most: usize) -> Value {
    let json = member.map(RawValue::get);
    let json = json.filter(|json| json.len() <= most && check_bounds(json).is_ok());
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}

impl Incoming {
    /// Gives `None` for what is no JSON-RPC message.
    pub fn parse(text: &str) -> Option<Self> {
        let text = repair::whole_characters(text.trim_start_matches('\u{feff}'));
        Self::parse_valid(&text).or_else(|| Self::parse_valid(&repair::strict(&text)))
    }

    fn parse_valid(text: &str) -> Option<Self> {
        let envelope: Envelope = serde_json::from_str(text).ok()?;
        let id = tree_of(envelope.id, MAX_MEMBER_BYTES);
        let Some(method) = envelope.method else {
            let outcome = match (envelope.error, envelope.result) {
                (Some(_), _) => Err(Error::from_rpc(&tree_of(envelope.error, MAX_MEMBER_BYTES))),
                (None, Some(result)) => Ok(result.get().to_owned()),
                (None, None) if id.is_null() || !text.contains(r#""jsonrpc""#) => return None,
                (None, None) => Err(Error::Malformed("an answer with no result")),
            };
            return Some(Self::Answer(id, outcome));
        };
        Some(if id.is_null() {
            let params = tree_of(envelope.params, MAX_MEMBER_BYTES);
            Self::Notification { method, params }
        } else {
            // A question for the model may hold images, so only the transport's limit bounds it.
            let params = tree_of(envelope.params, usize::MAX);
            Self::Request { id, method, params }
        })
    }
}

/// The number of one of our requests. Some servers send it back as a string.
pub(crate) fn number_in(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

pub(crate) fn notification(method: &str, params: Value) -> Vec<u8> {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
        .to_string()
        .into()
}

pub(crate) fn reply(id: &Value, outcome: Result<Value, (i32, String)>) -> Vec<u8> {
    let message = match outcome {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err((code, message)) => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
    };
    message.to_string().into()
}
