//! Requests to the server, in whichever era of the protocol it speaks.

use std::cell::{Cell, RefCell};
use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use toolyard_sdk::http::{self, Incoming, Outgoing, Url};
use toolyard_sdk::serde::{self, Deserialize};
use toolyard_sdk::{Error, Value, changes, json};

use crate::events::{self, Position};

pub const UNAVAILABLE: &str = "UPSTREAM_UNAVAILABLE";
pub const HEADER_MISMATCH: i64 = -32020;
const MODERN: &str = "2026-07-28";
const NEWEST_LEGACY: &str = "2025-11-25";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const MAX_ERROR_BYTES: u64 = 64 << 10;

pub enum Failure {
    /// The request was not sent, or its answer was lost or made no sense.
    Other(Error),
    /// An HTTP status that is not success, and what came with it.
    Status(u16, String),
    Rpc(i64, String),
}

impl Failure {
    pub fn into_error(self) -> Error {
        match self {
            Self::Other(error) => error,
            Self::Status(408 | 429 | 500.., message) => Error::new(UNAVAILABLE, message),
            Self::Status(401 | 403, message) => {
                Error::new("UPSTREAM_ERROR", format!("{message}; check this plugin's secret"))
            }
            Self::Status(_, message) => Error::new("UPSTREAM_ERROR", message),
            Self::Rpc(code, message) => Error::new(
                "UPSTREAM_ERROR",
                format!("the upstream server answered with the error {code}: {message}"),
            ),
        }
    }
}

pub fn bad_response(what: &str) -> Failure {
    Failure::Other(Error::new("UPSTREAM_ERROR", format!("the upstream server sent {what}")))
}

fn unavailable(cause: impl std::fmt::Display) -> Failure {
    Failure::Other(Error::new(
        UNAVAILABLE,
        format!("the upstream server is unavailable: {cause}"),
    ))
}

#[derive(Clone)]
struct Connection {
    /// The protocol version, or `None` until the handshake has settled it.
    version: Option<String>,
    session: Option<String>,
}

// An instance serves one caller, so no two callers share a session.
thread_local! {
    static CONNECTION: RefCell<Option<Connection>> = const { RefCell::new(None) };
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

fn rpc_error(error: &Value) -> Failure {
    let data = error.get("data").map(|data| format!(" ({data})")).unwrap_or_default();
    Failure::Rpc(
        error["code"].as_i64().unwrap_or_default(),
        error["message"]
            .as_str()
            .map_or_else(|| error.to_string(), |message| format!("{message}{data}")),
    )
}

impl Connection {
    fn is_modern(&self) -> bool {
        self.version.as_deref() == Some(MODERN)
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: Url,
    /// Without a deadline, only the call's own time limit applies.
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
    ) -> Result<Box<RawValue>, Failure> {
        let send = |mut connection: Connection| {
            let answer = self.exchange(&mut connection, method, params.clone(), arguments, mirrored);
            CONNECTION.set(Some(connection));
            answer
        };
        let was_legacy = !self.is_modern();
        if let Some(connection) = CONNECTION.take() {
            match send(connection) {
                // The session has expired, or the server was replaced. Many servers say 400 for that. Either
                // way nothing ran.
                Err(Failure::Status(400 | 404, _)) => {}
                // Only a modern server says this, so one has taken the old one's place.
                Err(Failure::Rpc(HEADER_MISMATCH, _)) if was_legacy => {}
                answer => return answer,
            }
            CONNECTION.set(None);
        }
        send(self.connect()?)
    }

    fn is_modern(&self) -> bool {
        CONNECTION.with_borrow(|connection| connection.as_ref().is_some_and(Connection::is_modern))
    }

    /// Whether the server takes arguments as headers too, as it may from 2026-07-28 on.
    pub fn may_mirror(&self) -> Result<bool, Failure> {
        if CONNECTION.with_borrow(Option::is_none) {
            CONNECTION.set(Some(self.connect()?));
        }
        Ok(self.is_modern())
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let client = Self {
            deadline: self.deadline.or(Some(Instant::now() + HANDSHAKE_TIMEOUT)),
            ..self.clone()
        };
        let parse = |result: Box<RawValue>| serde_json::from_str::<Value>(result.get()).unwrap_or_default();
        let mut modern = Connection {
            version: Some(MODERN.into()),
            session: None,
        };
        match client
            .exchange(&mut modern, "server/discover", json!({}), None, &[])
            .map(parse)
        {
            Ok(found)
                if found["supportedVersions"]
                    .as_array()
                    .is_some_and(|all| all.contains(&json!(MODERN))) =>
            {
                return Ok(modern);
            }
            Err(Failure::Other(error)) if error.code() != "UPSTREAM_ERROR" => return Err(Failure::Other(error)),
            _ => {}
        }
        let mut connection = Connection {
            version: None,
            session: None,
        };
        let hello = json!({ "protocolVersion": NEWEST_LEGACY, "capabilities": {}, "clientInfo": client_info() });
        let agreed = parse(client.exchange(&mut connection, "initialize", hello, None, &[])?);
        connection.version = Some(
            agreed["protocolVersion"]
                .as_str()
                .ok_or_else(|| bad_response("a handshake with no `protocolVersion`"))?
                .into(),
        );
        let initialized = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
        client.post(&connection, initialized.to_string(), &[])?;
        Ok(connection)
    }

    fn send(&self, connection: &Connection, mut request: Outgoing) -> Result<Incoming, Failure> {
        for (name, value) in [
            ("mcp-protocol-version", &connection.version),
            ("mcp-session-id", &connection.session),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        if let Some(deadline) = self.deadline {
            request = request.timeout(deadline.saturating_duration_since(Instant::now()));
        }
        let response = request.send().map_err(|error| {
            if error.is_denial() || error.code() == "INVALID_ARGUMENTS" {
                Failure::Other(error)
            } else {
                unavailable(error)
            }
        })?;
        if response.status.is_success() {
            return Ok(response);
        }
        let status = response.status;
        let mut body = Vec::new();
        _ = response.take(MAX_ERROR_BYTES).read_to_end(&mut body);
        let error = serde_json::from_slice::<Message>(&body)
            .ok()
            .and_then(|message| message.error);
        Err(match error.as_ref().map(rpc_error) {
            Some(mismatch @ Failure::Rpc(HEADER_MISMATCH, _)) => mismatch,
            Some(Failure::Rpc(code, message)) => Failure::Status(
                status.as_u16(),
                format!("the upstream server answered {status}, with the error {code}: {message}"),
            ),
            _ => Failure::Status(status.as_u16(), format!("the upstream server answered {status}")),
        })
    }

    fn post(&self, connection: &Connection, body: String, headers: &[(String, String)]) -> Result<Incoming, Failure> {
        let mut request = http::post(self.url.as_str())
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream");
        for (name, value) in headers {
            request = request.header(name, value);
        }
        self.send(connection, request.body(body))
    }

    fn exchange(
        &self,
        connection: &mut Connection,
        method: &str,
        mut params: Value,
        arguments: Option<&str>,
        mirrored: &[(String, String)],
    ) -> Result<Box<RawValue>, Failure> {
        let id = LAST_ID.get() + 1;
        LAST_ID.set(id);
        let mut headers = Vec::new();
        if connection.is_modern() {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
            headers = [mirrored, &[("mcp-method".into(), method.into())]].concat();
        }
        if arguments.is_some() {
            params["_meta"]["progressToken"] = id.into();
        }
        let params = params.to_string();
        let params = arguments.map_or(params.clone(), |arguments| {
            format!(r#"{{"arguments":{arguments},{}"#, &params[1..])
        });
        let response = self.post(
            connection,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#),
            &headers,
        )?;
        if method == "initialize" {
            connection.session = response.header("mcp-session-id").map(Into::into);
        }
        let is_stream = response
            .header("content-type")
            .is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"));
        let answer = match is_stream {
            true => self.await_answer(connection, response, id)?,
            false => serde_json::from_slice(&response.bytes().map_err(lost)?)
                .map_err(|_| bad_response("something other than JSON-RPC; check `config.url`"))?,
        };
        match answer {
            Message { error: Some(error), .. } => Err(rpc_error(&error)),
            Message {
                result: Some(result),
                id: answered,
                ..
            } if answered == id => Ok(result),
            _ => Err(bad_response("no answer to the request")),
        }
    }

    fn await_answer(&self, connection: &Connection, mut response: Incoming, id: u64) -> Result<Message, Failure> {
        let mut position = Position::default();
        loop {
            let mut stream = BufReader::with_capacity(64 << 10, response);
            let ending = loop {
                match events::next(&mut stream, &mut position) {
                    Ok(Some(data)) => {
                        if let Ok(message) = serde_json::from_str::<Message>(&data) {
                            if message.method.is_none() && (message.id == id || message.id.is_null()) {
                                return Ok(message);
                            }
                            self.handle_message(connection, message);
                        }
                    }
                    Ok(None) => break "the stream ended".to_owned(),
                    Err(error) => break error.to_string(),
                }
                if self.deadline.is_some_and(|deadline| deadline < Instant::now()) {
                    return Err(unavailable("it did not answer in time"));
                }
            };
            let Some(last_id) = position.last_id.as_ref().filter(|_| !connection.is_modern()) else {
                return Err(lost(ending));
            };
            std::thread::sleep(position.retry.unwrap_or(Duration::from_millis(250)).min(LONGEST_RETRY));
            let request = http::get(self.url.as_str())
                .header("accept", "text/event-stream")
                .header("last-event-id", last_id);
            response = self.send(connection, request).map_err(|_| lost(ending))?;
        }
    }

    /// Handles a message that comes before the answer.
    fn handle_message(&self, connection: &Connection, Message { id, method, params, .. }: Message) {
        match method.as_deref() {
            Some("notifications/progress") => {
                let done = params["progress"].as_f64().unwrap_or_default();
                let total = params["total"].as_f64();
                toolyard_sdk::fractional_progress(done, total, params["message"].as_str().unwrap_or_default());
            }
            // Only a listing has a deadline, and passing this on during one would only make the host list again.
            Some("notifications/tools/list_changed") if self.deadline.is_none() => changes::tools(),
            Some(method) if !id.is_null() => {
                let mut reply = json!({ "jsonrpc": "2.0", "id": id });
                match method {
                    "ping" => reply["result"] = json!({}),
                    _ => reply["error"] = json!({ "code": -32601, "message": "this client cannot be asked anything" }),
                }
                _ = self.post(connection, reply.to_string(), &[]);
            }
            _ => {}
        }
    }
}

fn lost(cause: impl std::fmt::Display) -> Failure {
    unavailable(format_args!(
        "its answer was lost ({cause}), so the call may or may not have taken effect"
    ))
}

fn client_info() -> Value {
    json!({ "name": "toolyard", "version": env!("CARGO_PKG_VERSION") })
}
