//! The small requests of OAuth.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{LOCATION, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use serde_json::Value;
use toolyard_sandbox::Outbound;
use url::Url;

use super::Error;
use crate::endpoint::{header, read_text};

const REQUEST_TIME: Duration = Duration::from_secs(15);
const MAX_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

/// Reads a URL that a server has named. Codes and tokens cross no network in the clear.
pub(super) fn secure_url(text: &str) -> Result<Url, Error> {
    let is_secure = |url: &Url| match url.scheme() {
        "http" => url.host_str().is_some_and(toolyard_net::loopback::is_loopback_name),
        scheme => scheme == "https",
    };
    Url::parse(text).ok().filter(is_secure).ok_or_else(|| {
        let shown = toolyard_protocol::json::excerpt(text, 200);
        Error::Invalid(format!("`{shown}` is not an HTTPS address, as OAuth needs"))
    })
}

/// Follows no redirect. An answer that says to try later is an error.
pub(super) async fn send(outbound: &Outbound, mut request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, Error> {
    let url = secure_url(&request.uri().to_string())?;
    let place = request.uri().authority().map(ToString::to_string).unwrap_or_default();
    let unavailable = |cause: String| Error::Unavailable {
        place: place.clone(),
        cause,
    };
    request
        .headers_mut()
        .insert(USER_AGENT, HeaderValue::from_static("toolyard"));
    let exchange = async {
        let (head, body) = outbound.send(request.map(Bytes::from), None).await?.into_parts();
        let text = read_text(Response::new(body), MAX_BYTES).await?;
        Ok(Response::from_parts(head, text.into_bytes()))
    };
    match tokio::time::timeout(REQUEST_TIME, exchange).await {
        Ok(Ok(response)) if matches!(response.status().as_u16(), 408 | 429 | 500..) => {
            Err(unavailable(format!("it answered {}", response.status())))
        }
        Ok(Ok(response)) => Ok(response),
        Ok(Err(crate::Error::Denied(denial))) => Err(Error::Denied(url.into(), denial)),
        Ok(Err(crate::Error::NotSent(cause) | crate::Error::Lost(cause))) => Err(unavailable(cause)),
        Ok(Err(error)) => Err(Error::Invalid(format!("{place} {error}"))),
        Err(_) => Err(unavailable("it did not answer in time".into())),
    }
}

/// Sends what the `oauth2` crate has made to this endpoint.
pub(super) struct Courier<'a> {
    outbound: &'a Outbound,
    endpoint: Url,
}

impl<'a> Courier<'a> {
    pub fn to(outbound: &'a Outbound, endpoint: &str) -> Result<Self, Error> {
        let endpoint = secure_url(endpoint)?;
        Ok(Self { outbound, endpoint })
    }
}

impl<'c> AsyncHttpClient<'c> for Courier<'_> {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse, Error>>;

    fn call(&'c self, mut request: HttpRequest) -> Self::Future {
        *request.uri_mut() = self.endpoint.as_str().parse().unwrap_or_default();
        Box::pin(send(self.outbound, request))
    }
}

pub(super) fn request(method: &str, url: &Url, kind: &str, body: Vec<u8>) -> Result<Request<Vec<u8>>, Error> {
    let mut request = Request::builder()
        .method(method)
        .uri(url.as_str())
        .header("accept", "application/json");
    if !body.is_empty() {
        request = request.header("content-type", kind);
    }
    request.body(body).map_err(|error| Error::Invalid(error.to_string()))
}

/// The JSON object at `url`, if there is one.
pub(super) async fn document(outbound: &Outbound, mut url: Url) -> Result<Option<Value>, Error> {
    for _ in 0..=MAX_REDIRECTS {
        let response = send(outbound, request("GET", &url, "", Vec::new())?).await?;
        let location = header(&response, LOCATION).filter(|_| response.status().is_redirection());
        match location.and_then(|location| url.join(location).ok()) {
            Some(next) => url = secure_url(next.as_str())?,
            None if response.status() == StatusCode::OK => {
                return Ok(serde_json::from_slice(response.body()).ok().filter(Value::is_object));
            }
            None => break,
        }
    }
    Ok(None)
}
