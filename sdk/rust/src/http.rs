//! HTTP requests to the hosts that the operator granted, and the plugin's own routes.
//!
//! ```no_run
//! # fn main() -> toolyard_sdk::Result<()> {
//! let user: toolyard_sdk::Value = toolyard_sdk::http::get("https://api.example.com/me").send()?.json()?;
//! # Ok(()) }
//! ```
//!
//! The host adds any secret that is bound to the origin, so a plugin sets no credentials itself.

pub(crate) mod routes;
mod wire;

use std::io::Read;
use std::time::Duration;

pub use ::http::{HeaderMap, Method, Request, Response, StatusCode, header};
pub use routes::Handler;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use url::Url;

use crate::{Error, Result};

const MAX_REDIRECTS: usize = 10;

/// Starts a GET request.
pub fn get(url: &str) -> Outgoing {
    request("GET", url)
}

/// Starts a POST request.
pub fn post(url: &str) -> Outgoing {
    request("POST", url)
}

/// Starts a request with any method.
pub fn request(method: &str, url: &str) -> Outgoing {
    let url = Url::parse(url).map_err(|error| Error::invalid(format!("`{url}` is not a URL: {error}")));
    Outgoing {
        method: method.into(),
        url,
        headers: Vec::new(),
        body: Ok(Vec::new()),
        timeout: None,
        follows_redirects: true,
    }
}

/// A request that has not been sent.
#[must_use]
pub struct Outgoing {
    method: String,
    url: Result<Url>,
    headers: Vec<(String, Vec<u8>)>,
    body: Result<Vec<u8>>,
    timeout: Option<Duration>,
    follows_redirects: bool,
}

impl Outgoing {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_lowercase(), value.into()));
        self
    }

    /// Adds a query parameter.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        if let Ok(url) = &mut self.url {
            url.query_pairs_mut().append_pair(name, value);
        }
        self
    }

    /// Sends these bytes.
    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            body: Ok(bytes.into()),
            ..self
        }
    }

    /// Sends this as JSON.
    pub fn json(self, value: &impl Serialize) -> Self {
        Self {
            body: serde_json::to_vec(value).map_err(Error::from),
            ..self
        }
        .header("content-type", "application/json")
    }

    /// Gives up if the server is silent for this long. The call's time limit applies anyway.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Has the host leave out the secrets that are bound to the origin.
    pub fn without_secrets(self) -> Self {
        self.header("toolyard-no-secrets", "1")
    }

    /// Returns a redirect instead of following it.
    pub fn no_redirects(self) -> Self {
        Self {
            follows_redirects: false,
            ..self
        }
    }

    /// Sends it, following redirects. A status such as 404 is a response, not an error.
    pub fn send(self) -> Result<Incoming> {
        crate::host::require("HTTP")?;
        let mut method = self.method;
        let mut url = self.url?;
        let mut headers = self.headers;
        let mut body = self.body?;
        if !headers.iter().any(|(name, _)| name == "user-agent") {
            headers.push(("user-agent".into(), b"toolyard".into()));
        }
        for _ in 0..=MAX_REDIRECTS {
            let response = wire::send(&method, &url, &headers, &body, self.timeout)?;
            let is_redirect = self.follows_redirects && matches!(response.status.as_u16(), 301..=303 | 307 | 308);
            let next = match response.header("location") {
                Some(location) if is_redirect => url.join(location)?,
                _ => return Ok(response),
            };
            if response.status == 303 && method != "HEAD" || response.status.as_u16() < 303 && method == "POST" {
                method = "GET".into();
                body = Vec::new();
                headers.retain(|(name, _)| !name.starts_with("content-"));
            }
            headers.retain(|(name, _)| next.origin() == url.origin() || name != "authorization" && name != "cookie");
            url = next;
        }
        Err(Error::new(
            "HTTP_ERROR",
            format!("there were more than {MAX_REDIRECTS} redirects"),
        ))
    }
}

/// A response. Its body is fetched as it is read.
pub struct Incoming {
    /// The status.
    pub status: StatusCode,
    /// Where it came from, after any redirects.
    pub url: Url,
    /// The headers.
    pub headers: HeaderMap,
    body: wire::BodyReader,
}

impl Incoming {
    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Makes a status of 400 or more an error, with the start of the body.
    pub fn ok(self) -> Result<Self> {
        if self.status.as_u16() < 400 {
            return Ok(self);
        }
        let status = self.status;
        let mut start = Vec::new();
        _ = self.take(500).read_to_end(&mut start);
        Err(Error::new(
            "HTTP_ERROR",
            format!("the server answered {status}: {}", String::from_utf8_lossy(&start)),
        ))
    }

    /// The body.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The body, as UTF-8.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// The body, as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_slice(&self.bytes()?)
            .map_err(|error| Error::new("HTTP_ERROR", format!("the response is not the JSON expected: {error}")))
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.body.read(buffer)
    }
}
