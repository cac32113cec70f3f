use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::{Object, ObjectWriter, Outline, check_bounds, even_if_null};
use crate::request::named_revision;
use crate::{ErrorKind, Id, Method, Request, Revision, RpcError};

/// The most messages in one batch.
const MAX_BATCH: usize = 100;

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
    let revision = header
        .map(named_revision)
        .transpose()?
        .or(negotiated)
        .unwrap_or(Revision::UNSTATED);
    let stands_alone = |message: &Message| {
        let Message::Request(request) = message else {
            return false;
        };
        request.method == Method::Initialize || request.meta.version.is_some()
    };
    if !revision.has_batches() || messages.iter().any(stands_alone) {
        return Err(RpcError::invalid_request(
            "only revision 2025-03-26 has batches, and they cannot hold `initialize`; send each message by itself",
        ));
    }
    Ok(())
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
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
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
        return Ok(Incoming::One(decode_one(outline.hollow(), &outline)));
    }
    let items: Vec<&RawValue> = serde_json::from_str(outline.hollow()).map_err(|_| explain_malformed(text))?;
    match items.len() {
        1..=MAX_BATCH => Ok(Incoming::Batch(
            items.iter().map(|item| decode_one(item.get(), &outline)).collect(),
        )),
        length => Err(RpcError::invalid_request(format!(
            "a batch holds 1 to {MAX_BATCH} messages, not {length}"
        ))),
    }
}

/// Reads the text as it was sent, so that the error's line and column are right.
fn explain_malformed(text: &str) -> RpcError {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(_) => RpcError::invalid_request("a message is a JSON object that gives each member once"),
        Err(error) => RpcError::new(ErrorKind::Parse, format!("the message is not JSON: {error}")),
    }
}

/// Reads one message, whose `text` is all or a part of the outline.
fn decode_one(text: &str, outline: &Outline) -> Message {
    let Ok(Object(envelope)) = serde_json::from_str::<Object<Envelope>>(text) else {
        return reject(None, explain_malformed(outline.restore(text)));
    };
    let whole = |member: Option<&RawValue>| member.map(|raw| outline.restore(raw.get()));
    let id = match whole(envelope.id).map(Id::parse) {
        Some(None) if envelope.error.is_some() => return Message::Notification,
        Some(None) => return reject(None, RpcError::invalid_request("`id` must be a string or an integer")),
        id => id.flatten(),
    };
    if whole(envelope.jsonrpc).and_then(text_of).as_deref() != Some("2.0") {
        return reject(id, RpcError::invalid_request("`jsonrpc` must be \"2.0\""));
    }
    let Some(method) = whole(envelope.method).and_then(text_of) else {
        let owned = |member| RawValue::from_string(whole(member)?.into()).ok();
        let outcome = owned(envelope.result)
            .map(Ok)
            .or_else(|| owned(envelope.error).map(Err));
        return match (id, outcome) {
            (Some(id), Some(outcome)) if envelope.method.is_none() => Message::Response(id, outcome),
            (id, _) => reject(id, RpcError::invalid_request("`method` must be a string")),
        };
    };
    let Some(id) = id else {
        return read_notification(&method, whole(envelope.params));
    };
    match Request::read(
        id.clone(),
        Method::parse(&method),
        envelope.params.map(RawValue::get),
        outline,
    ) {
        Ok(request) => Message::Request(Box::new(request)),
        Err(error) => reject(Some(id), error),
    }
}

fn read_notification(method: &str, params: Option<&str>) -> Message {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cancelled {
        request_id: Id,
    }
    match method {
        "notifications/initialized" => Message::Initialized,
        "notifications/cancelled" => match serde_json::from_str(params.unwrap_or_default()) {
            Ok(Object(Cancelled { request_id })) => Message::Cancelled(request_id),
            Err(_) => Message::Notification,
        },
        _ => Message::Notification,
    }
}

fn text_of(json: &str) -> Option<Cow<'_, str>> {
    let plain = json
        .strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'))
        .filter(|text| !text.contains('\\'));
    plain
        .map(Cow::Borrowed)
        .or_else(|| serde_json::from_str(json).ok().map(Cow::Owned))
}

/// Writes the response to request `id`, given its result as JSON or its error.
pub fn respond(id: Option<&Id>, outcome: Result<Vec<u8>, &RpcError>, revision: Revision) -> Vec<u8> {
    let mut head = Vec::with_capacity(64);
    let mut response = ObjectWriter::new(&mut head);
    response.text("jsonrpc", "2.0").optional("id", id);
    let mut result = match outcome {
        Ok(result) => result,
        Err(error) => {
            response.value("error", &error.to_json(revision));
            drop(response);
            return head;
        }
    };
    response.key("result");
    drop(response);
    // The response is made in the result's own buffer, since it may be large.
    let closing_brace = head.pop();
    result.extend(closing_brace);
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
            (
                r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"ping"}"#,
                Some(-32600),
            ),
            (
                r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["a"]}"#,
                Some(-32602),
            ),
            (
                "\u{feff} {\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"ping\"}\r",
                None,
            ),
        ] {
            assert_eq!(error_code(text.as_bytes()), code, "{text}");
        }
    }

    #[test]
    fn long_strings_arrive_whole_wherever_they_stand() {
        let long = "é\n".repeat(300);
        for (id, state, argument) in [
            ("a", "b", "c"),
            (&long, "b", "c"),
            ("a", &long, &long),
            ("a", "b", &long),
        ] {
            let arguments = serde_json::json!({ "text": argument });
            let params = serde_json::json!({ "name": "echo", "arguments": arguments, "requestState": state });
            let message = serde_json::json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            for text in [format!("{message}"), format!("[{message},{message}]")] {
                for message in decode(text.as_bytes()).messages() {
                    let Message::Request(request) = message else {
                        panic!("{message:?}")
                    };
                    let Ok(crate::Params::CallTool(call)) = &request.params else {
                        panic!("{request:?}")
                    };
                    assert_eq!(request.id, Id::Text(id.into()));
                    assert_eq!(call.resumption.request_state.as_deref(), Some(state));
                    assert_eq!(call.arguments.text(), arguments.to_string());
                }
            }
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
