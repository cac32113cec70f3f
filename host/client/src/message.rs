//! The messages that go to a server, and those that come from it.

use std::sync::Arc;

use http::HeaderValue;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolyard_sandbox::{Event, Observer};

use crate::Error;

/// A member that the client reads for itself is ignored if it is larger, since its tree would take far more memory.
const MAX_MEMBER_BYTES: usize = 64 << 10;

/// Hears what a server sends that belongs to no request.
pub trait Listener: Send + Sync {
    /// The server says that one of its lists has changed.
    fn list_changed(&self);

    /// The server wrote something that is no message.
    fn stray_line(&self, line: &str);
}

/// A request, ready to be sent.
pub(crate) struct Outgoing<'a> {
    pub id: u64,
    pub method: &'a str,
    pub json: Vec<u8>,
    /// The headers that repeat parts of it over HTTP.
    pub mirrored: Vec<(String, String)>,
    pub observer: Option<&'a Arc<dyn Observer>>,
    pub forwarded: Option<&'a HeaderValue>,
}

pub(crate) enum Incoming {
    /// The result of the request with this id as JSON text, or its error.
    Answer(Value, Result<String, Error>),
    /// How far the request with this token has come.
    Progress(Value, Event),
    ListChanged,
    /// A request of the server's, with the reply that it gets.
    Question(Vec<u8>),
    OtherNotification,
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

fn tree_of(member: Option<&RawValue>) -> Value {
    let json = member.map(RawValue::get).filter(|json| json.len() <= MAX_MEMBER_BYTES);
    json.and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}

impl Incoming {
    /// Gives `None` for what is no JSON-RPC message.
    pub fn parse(text: &str) -> Option<Self> {
        let envelope: Envelope = serde_json::from_str(text).ok()?;
        let id = tree_of(envelope.id);
        let Some(method) = envelope.method else {
            let outcome = match envelope.error {
                Some(_) => Err(Error::from_rpc(&tree_of(envelope.error))),
                None => Ok(envelope.result?.get().to_owned()),
            };
            return Some(Self::Answer(id, outcome));
        };
        Some(match &*method {
            "notifications/progress" => {
                let mut params = tree_of(envelope.params);
                let message = params["message"].as_str().map(Into::into);
                let event = Event::Progress(params["progress"].as_f64()?, params["total"].as_f64(), message);
                Self::Progress(params["progressToken"].take(), event)
            }
            "notifications/tools/list_changed"
            | "notifications/prompts/list_changed"
            | "notifications/resources/list_changed" => Self::ListChanged,
            _ if id.is_null() => Self::OtherNotification,
            "ping" => Self::Question(json!({ "jsonrpc": "2.0", "id": id, "result": {} }).to_string().into()),
            _ => {
                let error = json!({ "code": -32601, "message": "this client cannot be asked anything" });
                Self::Question(json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string().into())
            }
        })
    }
}

pub(crate) fn notification(method: &str, params: Value) -> Vec<u8> {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
        .to_string()
        .into()
}
