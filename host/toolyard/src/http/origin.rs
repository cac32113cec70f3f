//! `Host`, `Origin` and CORS: what keeps a web page from using the host behind its user's back.

use http::header::*;
use http::request::Parts;
use http::{Method, Response, StatusCode};
use toolyard_net::loopback::{as_address, is_loopback_name};
use url::{Position, Url};

use super::body::{self, Body};
use super::{HttpOptions, Refused};
use crate::config::HttpConfig;

fn split_port(authority: &str) -> (&str, Option<&str>) {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or((authority, None), |(name, port)| (name, Some(port)))
}

/// With `is_shared`, the origins that the operator allows pass too, and not just our own.
pub(super) fn check(head: &Parts, config: &HttpConfig, options: &HttpOptions, is_shared: bool) -> Result<(), Refused> {
    let public = config.public_url.as_ref().map(|url| &url.0);
    let authority = head
        .headers
        .get(HOST)
        .and_then(|host| host.to_str().ok())
        .or(head.uri.authority().map(|authority| authority.as_str()));
    let (name, port) = split_port(authority.unwrap_or_default());
    if options.is_on_loopback
        && !is_loopback_name(name)
        && !public
            .and_then(Url::host_str)
            .is_some_and(|host| host.eq_ignore_ascii_case(name))
    {
        return Err(Refused::new(
            StatusCode::FORBIDDEN,
            "this `Host` is not allowed; behind a proxy, set `public_url` under `[http]`",
        ));
    }
    let Some(origin) = head.headers.get(ORIGIN) else {
        return Ok(());
    };
    let is_allowed = |url: Url| {
        let origin = &url[..Position::AfterPort];
        let (origin_name, origin_port) = split_port(&url[Position::BeforeHost..Position::AfterPort]);
        // A name that merely agrees with `Host` proves nothing: under DNS rebinding the two do agree.
        let is_same_machine = is_loopback_name(origin_name) && is_loopback_name(name)
            || origin_name == name && as_address(name).is_some();
        let is_own = is_same_machine && origin_port == port && matches!(url.scheme(), "http" | "https");
        let mut listed = config.allowed_origins.iter().chain(&options.allowed_origins);
        is_own
            || public.is_some_and(|public| public.origin() == url.origin())
            || is_shared && listed.any(|allowed| allowed.0 == origin)
    };
    if origin
        .to_str()
        .ok()
        .and_then(|text| Url::parse(text).ok())
        .is_some_and(is_allowed)
    {
        return Ok(());
    }
    Err(Refused::new(
        StatusCode::FORBIDDEN,
        "this `Origin` is not allowed; add it to `allowed_origins` under `[http]`",
    ))
}

pub(super) fn is_preflight(head: &Parts) -> bool {
    head.method == Method::OPTIONS
        && head.headers.contains_key(ORIGIN)
        && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

pub(super) fn preflight(head: &Parts, is_mcp: bool) -> Response<Body> {
    let mut response = body::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(
        ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static(if is_mcp {
            "POST, GET, DELETE"
        } else {
            "GET, POST, PUT, PATCH, DELETE"
        }),
    );
    // The requested headers are allowed as they are, since `Mcp-Param-*` headers cannot be listed ahead.
    let usual = HeaderValue::from_static(
        "authorization, content-type, mcp-protocol-version, mcp-method, mcp-name, mcp-session-id",
    );
    headers.insert(
        ACCESS_CONTROL_ALLOW_HEADERS,
        head.headers
            .get(ACCESS_CONTROL_REQUEST_HEADERS)
            .cloned()
            .unwrap_or(usual),
    );
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    response
}

/// Lets a page from an origin that passed [`check`] read the response.
pub(super) fn allow(response: &mut Response<Body>, origin: HeaderValue) {
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("mcp-session-id, www-authenticate, retry-after"),
    );
    headers.append(VARY, HeaderValue::from_static("Origin"));
}
