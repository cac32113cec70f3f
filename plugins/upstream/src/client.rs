//! Requests to the server, in whichever era of the protocol it speaks.

use std::cell::{Cell, RefCell};
use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use toolyard_sdk::http::{self, Incoming, Outgoing, Url};
use toolyard_sdk::serde::{self, Deserialize};
use toolyard_sdk::{Error, Value, changes, json};

use crate::events::{self, Place};

pub const UNAVAILABLE: &str = "UPSTREAM_UNAVAILABLE";
pub const HEADER_MISMATCH: i64 = -32020;
const MODERN: &str = "2026-07-28";
const NEWEST_LEGACY: &str = "2025-11-25";
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const MAX_ERROR_BYTES: u64 = 64 << 10;

pub enum Failed {
    /// The request was not sent, or its answer was lost or made no sense.
    Other(Error),
    /// An HTTP status that is not success, and what came with it.
    Status(u16, String),
    Rpc(i64, String),
}

impl Failed {
    pub fn into_error(self) -> Error {
        match self {
            Self::Other(error) => error,
            Self::Status(408 | 429 | 500.., message) => Error::new(UNAVAILABLE, message),
            Self::Status(401 | 403, message) => {
                Error::new("UPSTREAM_ERROR", format!("{message}; check this plugin's secret"))
            }
            Self::Status(_, message) => Error::new("UPSTREAM_ERROR", message),
            Self::Rpc(code, message) => {
                Error::new("UPSTREAM_ERROR", format!("the upstream server answered with the error {code}: {message}"))
            }
        }
    }
}

pub fn broken(what: &str) -> Failed {
    Failed::Other(Error::new("UPSTREAM_ERROR", format!("the upstream server sent {what}")))
}

fn away(cause: impl std::fmt::Display) -> Failed {
    Failed::Other(Error::new(UNAVAILABLE, format!("the upstream server is unavailable: {cause}")))
}

#[derive(Clone)]
struct Link {
    /// None until the handshake has settled it.
    version: Option<String>,
    session: Option<String>,
}

// An instance serves one caller, so no two callers share a session.
thread_local! {
    static LINK: RefCell<Option<Link>> = const { RefCell::new(None) };
    static LAST_ID: Cell<u64> = const { Cell::new(0) };
}

#[derive(Deserialize)]
#[serde(crate = "serde")]
struct Message {
    #[serde(default)]
    id: Value,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    result: Option<Box<RawValue>>,
    error: Option<Value>,
}

fn rpc_error(error: &Value) -> Failed {
    let data = error.get("data").map(|data| format!(" ({data})")).unwrap_or_default();
    Failed::Rpc(
        error["code"].as_i64().unwrap_or_default(),
        error["message"].as_str().map_or_else(|| error.to_string(), |message| format!("{message}{data}")),
    )
}

impl Link {
    fn is_modern(&self) -> bool {
        self.version.as_deref() == Some(MODERN)
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: Url,
    /// Without one, only the call's own time limit applies.
    pub deadline: Option<Instant>,
}

impl Client {
    /// Returns the result. `arguments` are JSON text, which passes through digit for digit.
    pub fn request(
        &self,
        method: &str,
        params: &Value,
        arguments: Option<&str>,
        mirrored: &[(String, String)],
    ) -> Result<Box<RawValue>, Failed> {
        let send = |mut link: Link| {
            let answer = self.exchange(&mut link, method, params.clone(), arguments, mirrored);
            LINK.set(Some(link));
            answer
        };
        let was_legacy = !self.is_modern();
        match LINK.take().map(send) {
            // The session has expired, or the server was replaced. Many say 400 for that. Either way nothing ran.
            None | Some(Err(Failed::Status(400 | 404, _))) => {
                LINK.take();
                send(self.connect()?)
            }
            // Only a modern server says this, so one has taken the old one's place.
            Some(Err(Failed::Rpc(HEADER_MISMATCH, _))) if was_legacy => {
                LINK.take();
                send(self.connect()?)
            }
            Some(answer) => answer,
        }
    }

    fn is_modern(&self) -> bool {
        LINK.with_borrow(|link| link.as_ref().is_some_and(Link::is_modern))
    }

    /// Whether the server takes arguments as headers too, as it may from 2026-07-28 on.
    pub fn may_mirror(&self) -> Result<bool, Failed> {
        if LINK.with_borrow(Option::is_none) {
            LINK.set(Some(self.connect()?));
        }
        Ok(self.is_modern())
    }

    fn connect(&self) -> Result<Link, Failed> {
        let client = Self { deadline: self.deadline.or(Some(Instant::now() + HANDSHAKE_TIME)), ..self.clone() };
        let parse = |result: Box<RawValue>| serde_json::from_str::<Value>(result.get()).unwrap_or_default();
        let mut modern = Link { version: Some(MODERN.into()), session: None };
        match client.exchange(&mut modern, "server/discover", json!({}), None, &[]).map(parse) {
            Ok(found) if found["supportedVersions"].as_array().is_some_and(|all| all.contains(&json!(MODERN))) => {
                return Ok(modern);
            }
            Err(Failed::Other(error)) if error.code() != "UPSTREAM_ERROR" => return Err(Failed::Other(error)),
            _ => {}
        }
        let (mut link, hello) = (
            Link { version: None, session: None },
            json!({ "protocolVersion": NEWEST_LEGACY, "capabilities": {}, "clientInfo": about() }),
        );
        let agreed = parse(client.exchange(&mut link, "initialize", hello, None, &[])?);
        link.version = Some(
            agreed["protocolVersion"].as_str().ok_or_else(|| broken("a handshake with no `protocolVersion`"))?.into(),
        );
        client.post(&link, json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string(), &[])?;
        Ok(link)
    }

    fn send(&self, link: &Link, mut request: Outgoing) -> Result<Incoming, Failed> {
        for (name, value) in [("mcp-protocol-version", &link.version), ("mcp-session-id", &link.session)] {
            request = value.iter().fold(request, |request, value| request.header(name, value));
        }
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let response = left.into_iter().fold(request, Outgoing::timeout).send();
        let response = response.map_err(|error| {
            if error.is_denial() || error.code() == "INVALID_ARGUMENTS" { Failed::Other(error) } else { away(error) }
        })?;
        if response.status.is_success() {
            return Ok(response);
        }
        let (status, mut body) = (response.status, Vec::new());
        _ = response.take(MAX_ERROR_BYTES).read_to_end(&mut body);
        Err(
            match serde_json::from_slice::<Message>(&body)
                .ok()
                .and_then(|message| message.error)
                .as_ref()
                .map(rpc_error)
            {
                Some(mismatch @ Failed::Rpc(HEADER_MISMATCH, _)) => mismatch,
                Some(Failed::Rpc(code, message)) => Failed::Status(
                    status.as_u16(),
                    format!("the upstream server answered {status}, with the error {code}: {message}"),
                ),
                _ => Failed::Status(status.as_u16(), format!("the upstream server answered {status}")),
            },
        )
    }

    fn post(&self, link: &Link, body: String, headers: &[(String, String)]) -> Result<Incoming, Failed> {
        let request = http::post(self.url.as_str())
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream");
        self.send(link, headers.iter().fold(request, |request, (name, value)| request.header(name, value)).body(body))
    }

    fn exchange(
        &self,
        link: &mut Link,
        method: &str,
        mut params: Value,
        arguments: Option<&str>,
        mirrored: &[(String, String)],
    ) -> Result<Box<RawValue>, Failed> {
        let (id, mut headers) = (LAST_ID.replace(LAST_ID.get() + 1) + 1, Vec::new());
        if link.is_modern() {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": about(),
            });
            headers = [mirrored, &[("mcp-method".into(), method.into())]].concat();
        }
        arguments.iter().for_each(|_| params["_meta"]["progressToken"] = id.into());
        let params = params.to_string();
        let params =
            arguments.map_or(params.clone(), |arguments| format!(r#"{{"arguments":{arguments},{}"#, &params[1..]));
        let response = self.post(
            link,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#),
            &headers,
        )?;
        if method == "initialize" {
            link.session = response.header("mcp-session-id").map(Into::into);
        }
        let answer = match response
            .header("content-type")
            .is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
        {
            true => self.await_answer(link, response, id)?,
            false => serde_json::from_slice(&response.bytes().map_err(lost)?)
                .map_err(|_| broken("something other than JSON-RPC; check `config.url`"))?,
        };
        match answer {
            Message { error: Some(error), .. } => Err(rpc_error(&error)),
            Message { result: Some(result), id: answered, .. } if answered == id => Ok(result),
            _ => Err(broken("no answer to the request")),
        }
    }

    fn await_answer(&self, link: &Link, mut response: Incoming, id: u64) -> Result<Message, Failed> {
        let mut place = Place::default();
        loop {
            let mut stream = BufReader::with_capacity(64 << 10, response);
            let ending = loop {
                match events::next(&mut stream, &mut place)
                    .map(|data| data.map(|data| serde_json::from_str::<Message>(&data)))
                {
                    Ok(Some(Ok(message))) if message.method.is_none() && (message.id == id || message.id.is_null()) => {
                        return Ok(message);
                    }
                    Ok(Some(message)) => message.into_iter().for_each(|message| self.hear(link, message)),
                    Ok(None) => break "the stream ended".to_owned(),
                    Err(error) => break error.to_string(),
                }
                if self.deadline.is_some_and(|deadline| deadline < Instant::now()) {
                    return Err(away("it did not answer in time"));
                }
            };
            let Some(last_id) = place.last_id.as_ref().filter(|_| !link.is_modern()) else { return Err(lost(ending)) };
            std::thread::sleep(place.retry.unwrap_or(Duration::from_millis(250)).min(LONGEST_RETRY));
            let request =
                http::get(self.url.as_str()).header("accept", "text/event-stream").header("last-event-id", last_id);
            response = self.send(link, request).map_err(|_| lost(ending))?;
        }
    }

    /// Takes a message that comes before the answer.
    fn hear(&self, link: &Link, Message { id, method, params, .. }: Message) {
        match method.as_deref() {
            Some("notifications/progress") => {
                let (done, total) = (params["progress"].as_f64().unwrap_or_default(), params["total"].as_f64());
                toolyard_sdk::fractional_progress(done, total, params["message"].as_str().unwrap_or_default());
            }
            // While listing, it would only have the host list again.
            Some("notifications/tools/list_changed") if self.deadline.is_none() => changes::tools(),
            Some(method) if !id.is_null() => {
                let mut reply = json!({ "jsonrpc": "2.0", "id": id });
                match method {
                    "ping" => reply["result"] = json!({}),
                    _ => reply["error"] = json!({ "code": -32601, "message": "this client cannot be asked anything" }),
                }
                _ = self.post(link, reply.to_string(), &[]);
            }
            _ => {}
        }
    }
}

fn lost(cause: impl std::fmt::Display) -> Failed {
    away(format_args!("its answer was lost ({cause}), so the call may or may not have taken effect"))
}

fn about() -> Value {
    json!({ "name": "toolyard", "version": env!("CARGO_PKG_VERSION") })
}
