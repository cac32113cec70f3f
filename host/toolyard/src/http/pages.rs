//! What the host itself shows a browser.

use bytes::Bytes;
use http::header::*;
use http::{Response, StatusCode};

use super::body::{self, Body};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
pub(crate) const HTML: &str = "text/html; charset=utf-8";

/// Keeps a response out of caches, frames and other sites' reach.
pub(crate) fn private(mut response: Response<Body>) -> Response<Body> {
    // The referrer policy is not `no-referrer`, under which a browser sends our own forms with `Origin: null`.
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
        (REFERRER_POLICY, "same-origin"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub(crate) fn typed(status: StatusCode, content_type: &'static str, contents: impl Into<Bytes>) -> Response<Body> {
    let mut response = body::empty(status).map(|_| contents.into().into());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    private(response)
}

pub(crate) fn json(status: StatusCode, json: String) -> Response<Body> {
    typed(status, "application/json", json)
}

/// `title` and `body` are HTML.
pub(crate) fn page(status: StatusCode, stylesheet: &str, title: &str, body: &str) -> Response<Body> {
    let html = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="stylesheet" href="{stylesheet}">
<link rel="icon" href="data:,">
<main class="card"><h1>{title}</h1>
{body}
</main>
</html>"#
    );
    typed(status, HTML, html)
}

pub(crate) fn redirect(location: &str) -> Response<Body> {
    let mut response = body::empty(StatusCode::SEE_OTHER);
    if let Ok(location) = HeaderValue::try_from(location) {
        response.headers_mut().insert(LOCATION, location);
    }
    private(response)
}

/// The value of the cookie with this name.
pub(crate) fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(|line| line.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}
