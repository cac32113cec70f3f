use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::json::{Object, ObjectWriter, Outline, check_bounds};
use crate::{ErrorKind, Method, Params, Request, Revision, RpcError};

/// The largest message accepted, on any transport.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The most messages in one batch.
const MAX_BATCH: usize = 100;

/// A request id or progress token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    /// An integer.
    Number(serde_json::Number),
    /// A string.
    Text(String),
}

/// What one line or HTTP body holds.
#[derive(Debug)]
pub enum Incoming {
    /// A single message.
    One(Message),
    /// An array of messages.
    Batch(Vec<Message>),
}

impl Incoming {
    /// The one message, or those of the batch.
    pub fn messages(&self) -> &[Message] {
        match self {
            Self::One(message) => std::slice::from_ref(message),
            Self::Batch(messages) => messages,
        }
    }
}

/// Refuses a batch where the revision has none. The other arguments are as for [`Request::revision`].
pub fn check_batch(messages: &[Message], header: Option<&str>, negotiated: Option<Revision>) -> Result<(), RpcError> {
    let revision = header.map(Revision::parse).transpose()?.or(negotiated).unwrap_or(Revision::UNSTATED);
    let stands_alone = |message: &Message| {
        let Message::Request(request) = message else { return false };
        request.method == Method::Initialize || request.params.meta.version.is_some()
    };
    match revision.has_batches() && !messages.iter().any(stands_alone) {
        true => Ok(()),
        false => Err(RpcError::invalid_request(
            "only revision 2025-03-26 has batches, and they cannot hold `initialize`; send each message by itself",
        )),
    }
}

/// One message from a client.
#[derive(Debug)]
pub enum Message {
    /// A request, to be answered.
    Request(Box<Request>),
    /// The client no longer wants the answer to this request.
    Cancelled(Id),
    /// The client has finished its handshake.
    Initialized,
    /// Any other notification.
    Notification,
    /// The client's answer to our request: its `result`, or its `error`.
    Response(Id, Result<Box<RawValue>, Box<RawValue>>),
    /// Something that is no valid message.
    Invalid(Rejected),
}

/// A message that could not be read, with its id if that much could be.
#[derive(Debug)]
pub struct Rejected {
    /// The id to answer under.
    pub id: Option<Id>,
    /// Why it was rejected.
    pub error: RpcError,
}

#[derive(Deserialize)]
struct Envelope<'a, P = &'a RawValue> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    params: Option<P>,
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

pub(crate) fn even_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

fn reject(id: Option<Id>, error: RpcError) -> Message {
    Message::Invalid(Rejected { id, error })
}

/// Reads one line or HTTP body.
pub fn decode(bytes: &[u8]) -> Incoming {
    decode_text(bytes).unwrap_or_else(|error| Incoming::One(reject(None, error)))
}

fn decode_text(bytes: &[u8]) -> Result<Incoming, RpcError> {
    let text = str::from_utf8(bytes)
        .map_err(|error| RpcError::new(ErrorKind::Parse, format!("the message is not UTF-8: {error}")))?;
    let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
    let outline = Outline::new(text);
    check_bounds(outline.hollow()).map_err(|problem| RpcError::invalid_request(format!("the message {problem}")))?;
    if !text.starts_with('[') {
        return Ok(Incoming::One(decode_large_call(&outline).unwrap_or_else(|| decode_one(text))));
    }
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(not_json)?;
    match items.len() {
        1..=MAX_BATCH => Ok(Incoming::Batch(items.iter().map(|item| decode_one(item.get())).collect())),
        length => Err(RpcError::invalid_request(format!("a batch holds 1 to {MAX_BATCH} messages, not {length}"))),
    }
}

/// Reads a request whose long strings are all among its arguments.
fn decode_large_call(outline: &Outline) -> Option<Message> {
    let hollow = Some(outline.hollow()).filter(|_| outline.left_out() > 0)?;
    let params: crate::json::Members =
        serde_json::from_str(serde_json::from_str::<Envelope>(hollow).ok()?.params?.get()).ok()?;
    let arguments = params.get("arguments")?.get();
    let whole = Some(outline.restore(arguments)).filter(|whole| whole.len() - arguments.len() == outline.left_out())?;
    let Message::Request(mut request) = decode_one(hollow) else { return None };
    request.params.whole_arguments = Some(whole.into());
    Some(Message::Request(request))
}

fn not_json(error: serde_json::Error) -> RpcError {
    RpcError::new(ErrorKind::Parse, format!("the message is not JSON: {error}"))
}

fn decode_one(text: &str) -> Message {
    if let Ok(Object(envelope)) = serde_json::from_str::<Object<Envelope<Object<Params>>>>(text) {
        return open(envelope, |params| Ok(params.map(|Object(params)| params).unwrap_or_default()));
    }
    // Again, a level at a time, to find what is wrong and the id to say so under.
    match serde_json::from_str::<Object<Envelope>>(text) {
        Ok(Object(envelope)) => open(envelope, Params::parse),
        Err(_) => {
            let not_an_object = || RpcError::invalid_request("a message is a JSON object that gives each member once");
            reject(None, serde_json::from_str::<&RawValue>(text).map_or_else(not_json, |_| not_an_object()))
        }
    }
}

fn open<P>(envelope: Envelope<P>, read_params: impl FnOnce(Option<P>) -> Result<Params, RpcError>) -> Message {
    let id = match envelope.id.map(parse_id) {
        Some(None) if envelope.error.is_some() => return Message::Notification,
        Some(None) => return reject(None, RpcError::invalid_request("`id` must be a string or an integer")),
        id => id.flatten(),
    };
    if text_of(envelope.jsonrpc).as_deref() != Some("2.0") {
        return reject(id, RpcError::invalid_request("`jsonrpc` must be \"2.0\""));
    }
    let Some(method) = text_of(envelope.method) else {
        return match (id, envelope.result.map(Ok).or(envelope.error.map(Err))) {
            (Some(id), Some(outcome)) if envelope.method.is_none() => Message::Response(id, outcome),
            (id, _) => reject(id, RpcError::invalid_request("`method` must be a string")),
        };
    };
    match (id, read_params(envelope.params)) {
        (Some(id), Ok(params)) => Message::Request(Box::new(Request { id, method: Method::parse(&method), params })),
        (Some(id), Err(error)) => reject(Some(id), error),
        (None, Ok(Params { request_id: Some(id), .. })) if method == "notifications/cancelled" => {
            Message::Cancelled(id)
        }
        (None, _) if method == "notifications/initialized" => Message::Initialized,
        (None, _) => Message::Notification,
    }
}

fn text_of(raw: Option<&RawValue>) -> Option<Cow<'_, str>> {
    let json = raw?.get();
    let plain = json.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|text| !text.contains('\\'));
    plain.map(Cow::Borrowed).or_else(|| serde_json::from_str(json).ok().map(Cow::Owned))
}

fn parse_id(raw: &RawValue) -> Option<Id> {
    match raw.get().starts_with('"') {
        true => serde_json::from_str(raw.get()).ok().map(Id::Text),
        false => raw.get().parse().ok().filter(|number: &serde_json::Number| !number.is_f64()).map(Id::Number),
    }
}

/// Writes the response to request `id`, given its result as JSON or its error.
pub fn respond(id: Option<&Id>, outcome: Result<Vec<u8>, &RpcError>, revision: Revision) -> Vec<u8> {
    let mut head = Vec::with_capacity(64);
    let mut response = ObjectWriter::new(&mut head);
    response.text("jsonrpc", "2.0").optional("id", id);
    match &outcome {
        Ok(_) => _ = response.key("result"),
        Err(error) => _ = response.value("error", &error.to_json(revision)),
    }
    drop(response);
    let Ok(mut result) = outcome else { return head };
    // In the result's own buffer, since it may be large.
    result.extend(head.pop());
    let length = result.len();
    result.extend_from_slice(&head);
    result.copy_within(..length, head.len());
    result[..head.len()].copy_from_slice(&head);
    result
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn error_code(text: &[u8]) -> Option<i32> {
        match decode(text) {
            Incoming::One(Message::Invalid(rejected)) => Some(rejected.error.code(Revision::UNSTATED)),
            _ => None,
        }
    }

    #[test]
    fn each_malformed_message_gets_its_code() {
        for (text, code) in [
            ("{", Some(-32700)),
            ("7", Some(-32600)),
            ("[]", Some(-32600)),
            (r#"{"id":1,"method":"ping"}"#, Some(-32600)),
            (r#"{"jsonrpc":"2.0","id":1}"#, Some(-32600)),
            (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Some(-32600)),
            (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, Some(-32600)),
            (r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"ping"}"#, Some(-32600)),
            (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["a"]}"#, Some(-32602)),
            ("\u{feff} {\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"ping\"}\r", None),
        ] {
            assert_eq!(error_code(text.as_bytes()), code, "{text}");
        }
    }

    #[test]
    fn a_mutated_message_is_a_parse_error_exactly_when_it_is_not_json() {
        let sample =
            br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":[1,"c"]}}}"#;
        let mut rng = StdRng::seed_from_u64(2);
        for _ in 0..5000 {
            let mut bytes = sample.to_vec();
            for _ in 0..rng.random_range(1..3) {
                *bytes.choose_mut(&mut rng).unwrap() = *b"{}[]\",:\\1a \xff".choose(&mut rng).unwrap();
            }
            let is_json = serde_json::from_slice::<serde_json::Value>(&bytes).is_ok();
            assert_eq!(error_code(&bytes) != Some(-32700), is_json, "{}", bytes.escape_ascii());
        }
    }
}
