//! Sending one HTTP request to a server: its token, its redirects, and the pauses that it asks for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use toolyard_protocol::headers::MirroredArgument;
use toolyard_sandbox::{Failure, Outbound, RedactedBody};
use url::Url;

use crate::Error;
use crate::message::Incoming;

const MAX_REDIRECTS: usize = 10;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// A request waits this long for a pause to end. If the pause is longer, it fails at once.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// How often one request is sent to a server that says that it has too many.
const MAX_TRIES: usize = 3;

/// A server's URL and the way to it, which all of its clients share.
pub struct Endpoint {
    pub(crate) url: Url,
    outbound: Outbound,
    pub(crate) limit: usize,
    /// For each tool, the arguments that it wants as headers too.
    mirrored: Mutex<HashMap<String, Vec<MirroredArgument>>>,
    /// When the pause that the server has asked for ends, for each token that it was sent.
    pauses: Mutex<HashMap<Option<HeaderValue>, Instant>>,
    /// The server's last handshake was `initialize`, so the next one starts with that.
    pub(crate) is_legacy: AtomicBool,
}

/// Gives the token of whoever a client works for.
pub trait Credentials: Send + Sync {
    /// The `Authorization` header, if there is a token.
    fn header(&self) -> BoxFuture<'_, Result<Option<HeaderValue>, Failure>>;

    /// Gets a better token, or says why there is none.
    fn renew(&self, refusal: Refusal) -> BoxFuture<'_, Result<(), Failure>>;
}

/// A server's answer that a token is missing, is not valid, or allows too little.
#[derive(Debug)]
pub struct Refusal {
    /// The header that was sent.
    pub sent: Option<HeaderValue>,
    /// The answer's `WWW-Authenticate` header, or else nothing.
    pub challenge: String,
    /// Whether the token is valid, and lacks a scope.
    pub lacks_scope: bool,
    /// Whether this request has had its token renewed already, so that trying again would not help.
    pub is_repeated: bool,
}

/// The way to a server for one client.
#[derive(Clone)]
pub(crate) struct Route {
    pub endpoint: Arc<Endpoint>,
    pub credentials: Option<Arc<dyn Credentials>>,
}

/// One HTTP request.
pub(crate) struct Letter<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// The caller's `Authorization` header, for a secret that forwards it.
    pub forwarded: Option<&'a HeaderValue>,
}

impl Endpoint {
    /// No answer may be larger than `limit` bytes.
    pub fn new(url: Url, outbound: Outbound, limit: u64) -> Self {
        Self {
            url,
            outbound,
            limit: limit.try_into().unwrap_or(usize::MAX),
            mirrored: Mutex::default(),
            pauses: Mutex::default(),
            is_legacy: AtomicBool::new(false),
        }
    }

    /// What is left of the longest pause that the server has asked for.
    pub fn pause(&self) -> Duration {
        let latest = self.pauses.lock().values().max().copied();
        latest.map_or(Duration::ZERO, |end| end.saturating_duration_since(Instant::now()))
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

    async fn wait_out_pause(&self, token: &Option<HeaderValue>) -> Result<(), Error> {
        let Some(end) = self.pauses.lock().get(token).copied() else {
            return Ok(());
        };
        let left = end.saturating_duration_since(Instant::now());
        if left > LONGEST_WAIT {
            return Err(Error::Paused(left));
        }
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        Ok(())
    }

    fn start_pause(&self, token: Option<HeaderValue>, length: Duration) {
        let now = Instant::now();
        let mut pauses = self.pauses.lock();
        pauses.retain(|_, end| *end > now);
        pauses.insert(token, now + length.min(LONGEST_PAUSE));
    }

    /// Follows the redirects that keep a request as it is. Each hop is checked against the grants.
    async fn send(&self, letter: &Letter<'_>, token: Option<&HeaderValue>) -> Result<Response<RedactedBody>, Error> {
        let mut next = None;
        for _ in 0..=MAX_REDIRECTS {
            let url = next.as_ref().unwrap_or(letter.url);
            let mut request = Request::builder()
                .method(&letter.method)
                .uri(url.as_str())
                .header("user-agent", "toolyard");
            request = match letter.method {
                Method::POST => request
                    .header("accept", "application/json, text/event-stream")
                    .header(CONTENT_TYPE, "application/json"),
                _ => request.header("accept", "text/event-stream"),
            };
            for (name, value) in &letter.headers {
                request = request.header(name, value);
            }
            let request = request
                .body(letter.body.clone())
                .map_err(|_| Error::Malformed("a value that no header can hold"))?;
            let response = self.outbound.send(request, token).await?;
            let keeps_the_method = matches!(
                response.status(),
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
            );
            match header(&response, LOCATION).and_then(|location| url.join(location).ok()) {
                Some(location) if keeps_the_method => next = Some(location),
                _ => return Ok(response),
            }
        }
        Err(Error::Malformed("one redirect after another"))
    }
}

impl Route {
    /// Gives a response of success. The request is sent again only if the server has said that it did not run it.
    pub async fn send(&self, letter: Letter<'_>) -> Result<Response<RedactedBody>, Error> {
        let mut has_renewed = false;
        let mut tries = 0;
        loop {
            let token = match &self.credentials {
                Some(credentials) => credentials.header().await.map_err(Error::Denied)?,
                None => letter.forwarded.cloned(),
            };
            self.endpoint.wait_out_pause(&token).await?;
            let response = self.endpoint.send(&letter, token.as_ref()).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let challenge = challenge_in(&response);
            let lacks_scope = status == StatusCode::FORBIDDEN && challenge.contains("insufficient_scope");
            if let Some(credentials) = &self.credentials
                && (lacks_scope || status == StatusCode::UNAUTHORIZED)
            {
                let refusal = Refusal {
                    sent: token,
                    challenge,
                    lacks_scope,
                    is_repeated: has_renewed,
                };
                credentials.renew(refusal).await.map_err(Error::Denied)?;
                if std::mem::replace(&mut has_renewed, true) {
                    return Err(refusal_in(response).await);
                }
                continue;
            }
            let is_busy = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
            let Some(pause) = header(&response, RETRY_AFTER).and_then(read_pause).filter(|_| is_busy) else {
                return Err(refusal_in(response).await);
            };
            self.endpoint.start_pause(token, pause);
            tries += 1;
            // A gateway also says 503 for a server that went away in the middle of the request.
            if status != StatusCode::TOO_MANY_REQUESTS || tries == MAX_TRIES {
                return Err(refusal_in(response).await);
            }
        }
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn read_pause(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let end = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
    Some(Timestamp::now().duration_until(end).try_into().unwrap_or_default())
}

pub(crate) fn header<B>(response: &Response<B>, name: impl http::header::AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn challenge_in<B>(response: &Response<B>) -> String {
    let values = response.headers().get_all(WWW_AUTHENTICATE);
    let values: Vec<&str> = values.iter().filter_map(|value| value.to_str().ok()).collect();
    values.join(", ")
}

pub(crate) fn is_a_stream<B>(response: &Response<B>) -> bool {
    header(response, CONTENT_TYPE).is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

pub(crate) async fn read_text(response: Response<RedactedBody>, limit: usize) -> Result<String, Error> {
    match Limited::new(response.into_body(), limit).collect().await {
        Ok(body) => Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned()),
        Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge),
        Err(error) => Err(Error::Lost(error.to_string())),
    }
}

async fn refusal_in(response: Response<RedactedBody>) -> Error {
    let status = response.status();
    let challenge = challenge_in(&response);
    let text = read_text(response, MAX_ERROR_BYTES).await.unwrap_or_default();
    let detail = match Incoming::parse(&text) {
        Some(Incoming::Answer(_, Err(error))) if error.is_modern() => return error,
        Some(Incoming::Answer(_, Err(Error::Rpc { code, message, .. }))) => {
            format!(", with the error {code}: {message}")
        }
        _ => String::new(),
    };
    Error::Status {
        status,
        detail,
        challenge,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_a_number_of_seconds_or_a_date() {
        assert_eq!(read_pause(" 2 "), Some(Duration::from_secs(2)));
        assert_eq!(read_pause("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(read_pause("Tue, 31 Dec 2999 23:59:59 GMT").unwrap() > LONGEST_PAUSE);
        for unreadable in ["-1", "soon", "NaN", "1e400"] {
            assert_eq!(read_pause(unreadable), None);
        }
    }
}
