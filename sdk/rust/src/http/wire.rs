//! Between `wasi:http` and ordinary Rust.

use std::io::{self, Read};
use std::time::Duration;

use ::http::{HeaderMap, StatusCode};
use url::{Position, Url};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme, http_error_code,
};
use wasip2::io::streams::{InputStream, StreamError};

use super::Incoming;
use crate::{Error, Result};

fn describe(code: ErrorCode) -> String {
    match code {
        // The host adds which grant is missing to the call's result.
        ErrorCode::HttpRequestDenied => "the host refused it".into(),
        ErrorCode::ConnectionRefused => "the connection was refused".into(),
        ErrorCode::HttpResponseTimeout | ErrorCode::ConnectionReadTimeout => "the server did not answer in time".into(),
        ErrorCode::HttpResponseIncomplete => "the response broke off".into(),
        ErrorCode::HttpResponseBodySize(_) => "the body is too large".into(),
        ErrorCode::InternalError(Some(cause)) => cause,
        other => other.to_string(),
    }
}

pub(super) fn send(
    method: &str,
    url: &Url,
    headers: &[(String, Vec<u8>)],
    body: &[u8],
    timeout: Option<Duration>,
) -> Result<Incoming> {
    let failed = |code| {
        let is_denial = matches!(code, ErrorCode::HttpRequestDenied);
        let mut error = Error::from(format!(
            "the request to {} failed: {}",
            url.origin().ascii_serialization(),
            describe(code)
        ));
        error.is_denial = is_denial;
        error
    };
    let fields =
        Fields::from_list(headers).map_err(|error| Error::invalid(format!("a header cannot be sent: {error}")))?;
    let has_body = !body.is_empty() || matches!(method, "POST" | "PUT" | "PATCH");
    if has_body {
        _ = fields.set("content-length", &[body.len().to_string().into_bytes()]);
    }
    let request = OutgoingRequest::new(fields);
    let scheme = match url.scheme() {
        "https" => Scheme::Https,
        "http" => Scheme::Http,
        other => {
            return Err(Error::invalid(format!(
                "only http and https URLs can be fetched, not {other}"
            )));
        }
    };
    let invalid = |()| Error::invalid(format!("{method} {url} is not a valid request"));
    request
        .set_method(&Method::Other(method.to_uppercase()))
        .map_err(invalid)?;
    request.set_scheme(Some(&scheme)).map_err(invalid)?;
    request
        .set_authority(Some(&url[Position::BeforeHost..Position::AfterPort]))
        .map_err(invalid)?;
    request
        .set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery]))
        .map_err(invalid)?;
    let options = RequestOptions::new();
    let nanoseconds = timeout.map(|timeout| timeout.as_nanos() as u64);
    _ = options.set_first_byte_timeout(nanoseconds);
    _ = options.set_between_bytes_timeout(nanoseconds);
    let outgoing = if has_body { request.body().ok() } else { None };
    let pending = outgoing_handler::handle(request, Some(options)).map_err(failed)?;
    // If the body cannot be sent, the response, or its error, says why.
    if let Some(outgoing) = outgoing {
        write_body(outgoing, body);
    }
    pending.subscribe().block();
    let response = pending
        .get()
        .and_then(Result::ok)
        .ok_or("the host gave no response")?
        .map_err(failed)?;
    let body = BodyReader::new(response.consume()).ok_or("the response has no body")?;
    Ok(Incoming {
        status: StatusCode::from_u16(response.status())?,
        url: url.clone(),
        headers: header_map(&response.headers()),
        body,
    })
}

pub(super) fn header_map(fields: &Fields) -> HeaderMap {
    fields
        .entries()
        .into_iter()
        .filter_map(|(name, value)| Some((name.parse().ok()?, value.try_into().ok()?)))
        .collect()
}

pub(super) fn write_body(body: OutgoingBody, mut bytes: &[u8]) {
    let Ok(stream) = body.write() else { return };
    while !bytes.is_empty() {
        stream.subscribe().block();
        let Ok(room) = stream.check_write() else {
            return drop(stream);
        };
        let (now, later) = bytes.split_at(bytes.len().min(room as usize));
        if stream.write(now).is_err() {
            return drop(stream);
        }
        bytes = later;
    }
    drop(stream);
    _ = OutgoingBody::finish(body, None);
}

/// The stream comes first, because it must be dropped before the body that it belongs to.
pub(super) struct BodyReader(
    InputStream,
    #[expect(dead_code, reason = "held until the stream is dropped")] IncomingBody,
);

impl BodyReader {
    pub fn new(body: Result<IncomingBody, ()>) -> Option<Self> {
        let body = body.ok()?;
        Some(Self(body.stream().ok()?, body))
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.blocking_read(buffer.len() as u64) {
                Ok(bytes) if bytes.is_empty() && !buffer.is_empty() => {}
                Ok(bytes) => return bytes.as_slice().read(buffer),
                Err(StreamError::Closed) => return Ok(0),
                Err(StreamError::LastOperationFailed(error)) => {
                    return Err(io::Error::other(
                        http_error_code(&error).map_or_else(|| error.to_debug_string(), describe),
                    ));
                }
            }
        }
    }
}
