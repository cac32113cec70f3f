//! The Streamable HTTP transport.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use serde_json::Value;
use toolyard_protocol::headers::MirroredArgument;
use toolyard_sandbox::{Outbound, RedactedBody};
use url::Url;

use crate::Error;
use crate::events::Events;
use crate::message::{Incoming, Listener, Outgoing};

const MAX_REDIRECTS: usize = 10;
const MAX_ERROR_BYTES: usize = 64 << 10;
const USUAL_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// A server's URL and the way to it, which all of its clients share.
pub struct Endpoint {
    url: Url,
    outbound: Outbound,
    limit: usize,
    listener: Arc<dyn Listener>,
    /// For each tool, the arguments that it wants as headers too.
    mirrored: Mutex<HashMap<String, Vec<MirroredArgument>>>,
}

/// The headers that every request has after the handshake.
#[derive(Clone, Default)]
pub(crate) struct Session {
    pub version: Option<String>,
    pub id: Option<HeaderValue>,
}

impl Endpoint {
    /// No answer may be larger than `limit` bytes.
    pub fn new(url: Url, outbound: Outbound, limit: u64, listener: Arc<dyn Listener>) -> Self {
        Self {
            url,
            outbound,
            limit: limit.try_into().unwrap_or(usize::MAX),
            listener,
            mirrored: Mutex::default(),
        }
    }

    pub(crate) fn learn_headers(&self, tools: &[Value]) {
        let marked_in = |tool: &Value| {
            let marked = MirroredArgument::find_all(&tool["inputSchema"])
                .ok()
                .filter(|all| !all.is_empty())?;
            Some((tool["name"].as_str()?.to_owned(), marked))
        };
        *self.mirrored.lock() = tools.iter().filter_map(marked_in).collect();
    }

    pub(crate) fn headers_for(&self, tool: &str, arguments: &str) -> Vec<(String, String)> {
        let mirrored = self.mirrored.lock();
        let Some(marked) = mirrored.get(tool) else {
            return Vec::new();
        };
        let arguments = serde_json::from_str(arguments).unwrap_or_default();
        marked
            .iter()
            .filter_map(|argument| argument.header_for(&arguments))
            .collect()
    }

    /// Sends a notification, or a reply.
    pub(crate) async fn notify(
        &self,
        session: &Session,
        json: Vec<u8>,
        forwarded: Option<&HeaderValue>,
    ) -> Result<(), Error> {
        self.send(Method::POST, session, &[], json.into(), forwarded)
            .await
            .map(drop)
    }

    /// Returns the result, and the id of the session if the server has just started one.
    pub(crate) async fn exchange(
        &self,
        session: &Session,
        mut request: Outgoing<'_>,
    ) -> Result<(String, Option<HeaderValue>), Error> {
        let body = std::mem::take(&mut request.json).into();
        let response = self
            .send(Method::POST, session, &request.mirrored, body, request.forwarded)
            .await?;
        let started = response.headers().get("mcp-session-id").cloned();
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        if kind.is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream")) {
            let session = Session {
                id: session.id.clone().or(started.clone()),
                ..session.clone()
            };
            return Ok((
                self.read_stream(&session, &request, response.into_body()).await?,
                started,
            ));
        }
        match Incoming::parse(&read_text(response, self.limit).await?) {
            Some(Incoming::Answer(id, outcome)) if id == request.id || outcome.is_err() => Ok((outcome?, started)),
            Some(_) => Err(Error::Malformed("no answer to the request")),
            None => Err(Error::Malformed("something other than JSON-RPC; check `config.url`")),
        }
    }

    async fn read_stream(
        &self,
        session: &Session,
        request: &Outgoing<'_>,
        mut body: RedactedBody,
    ) -> Result<String, Error> {
        let mut events = Events::default();
        loop {
            while let Some(data) = events.ready.pop_front() {
                if let Some(outcome) = self.take_event(session, request, &data).await {
                    return outcome;
                }
            }
            let ending = match body.frame().await {
                Some(Ok(frame)) => {
                    let chunk = frame.into_data().unwrap_or_default();
                    events.feed(&chunk);
                    let largest = events
                        .ready
                        .iter()
                        .map(String::len)
                        .fold(events.unfinished(), usize::max);
                    if largest > self.limit {
                        return Err(Error::TooLarge);
                    }
                    continue;
                }
                Some(Err(error)) => Error::Lost(error.to_string()),
                None => Error::Lost("the stream ended".into()),
            };
            // Only a request from before 2026-07-28 mirrors nothing, and only those revisions resume.
            let Some(last_id) = events.last_id.clone().filter(|_| request.mirrored.is_empty()) else {
                return Err(ending);
            };
            tokio::time::sleep(events.retry.unwrap_or(USUAL_RETRY).min(LONGEST_RETRY)).await;
            let position = [("last-event-id".into(), last_id)];
            let resumed = self
                .send(Method::GET, session, &position, Bytes::new(), request.forwarded)
                .await;
            body = resumed.map_err(|_| ending)?.into_body();
            events.resume();
        }
    }

    /// Gives the request's outcome, if this event holds it.
    async fn take_event(&self, session: &Session, request: &Outgoing<'_>, data: &str) -> Option<Result<String, Error>> {
        match Incoming::parse(data)? {
            Incoming::Answer(id, outcome) if id == request.id || id.is_null() => return Some(outcome),
            Incoming::Progress(_, event) => request.observer?.observe(event).await,
            // Passing this on during a listing would only make the host list again.
            Incoming::ListChanged if request.method == "tools/call" => self.listener.list_changed(),
            Incoming::Question(reply) => _ = self.notify(session, reply, request.forwarded).await,
            Incoming::Answer(..) | Incoming::ListChanged | Incoming::OtherNotification => {}
        }
        None
    }

    /// Follows the redirects that keep a request as it is. Each hop is checked against the grants.
    async fn send(
        &self,
        method: Method,
        session: &Session,
        headers: &[(String, String)],
        body: Bytes,
        forwarded: Option<&HeaderValue>,
    ) -> Result<Response<RedactedBody>, Error> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::builder()
                .method(&method)
                .uri(url.as_str())
                .header("user-agent", "toolyard");
            request = match method {
                Method::GET => request.header("accept", "text/event-stream"),
                _ => request
                    .header("accept", "application/json, text/event-stream")
                    .header(CONTENT_TYPE, "application/json"),
            };
            if let Some(version) = &session.version {
                request = request.header("mcp-protocol-version", version);
            }
            if let Some(id) = &session.id {
                request = request.header("mcp-session-id", id);
            }
            for (name, value) in headers {
                request = request.header(name, value);
            }
            let request = request
                .body(body.clone())
                .map_err(|_| Error::Malformed("a value that no header can hold"))?;
            let response = self.outbound.send(request, forwarded).await?;
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|location| location.to_str().ok());
            match (response.status(), location.and_then(|location| url.join(location).ok())) {
                (StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT, Some(next)) => url = next,
                (status, _) if status.is_success() => return Ok(response),
                _ => return Err(refusal_in(response).await),
            }
        }
        Err(Error::Malformed("one redirect after another"))
    }
}

async fn read_text(response: Response<RedactedBody>, limit: usize) -> Result<String, Error> {
    match Limited::new(response.into_body(), limit).collect().await {
        Ok(body) => Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned()),
        Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge),
        Err(error) => Err(Error::Lost(error.to_string())),
    }
}

async fn refusal_in(response: Response<RedactedBody>) -> Error {
    let status = response.status();
    let text = read_text(response, MAX_ERROR_BYTES).await.unwrap_or_default();
    let detail = match Incoming::parse(&text) {
        Some(Incoming::Answer(_, Err(mismatch))) if mismatch.is_header_mismatch() => return mismatch,
        Some(Incoming::Answer(_, Err(Error::Rpc { code, message }))) => format!(", with the error {code}: {message}"),
        _ => String::new(),
    };
    Error::Status { status, detail }
}
