//! `/plugins/<name>/…`, for plugins that export `wasi:http/incoming-handler`.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::*;
use http::{Method, Request, Response, StatusCode};
use serde_json::json;
use toolyard_protocol::ClientInfo;
use toolyard_sandbox::{Export, Failure};

use super::body::{self, Body};
use super::body_budget::charge_answer;
use super::detachable::Detachable;
use super::{Answer, Endpoint, HttpRequest, Refused};
use crate::access::Refusal;
use crate::call::{Ending, Record, RequestKind};
use crate::caller::Caller;
use crate::catalog::Runtime;
use crate::state::HostState;

/// The headers that a plugin's response may set. Others could set cookies, loosen CORS, or steer a proxy.
const RESPONSE_HEADERS: [HeaderName; 11] = [
    CONTENT_TYPE,
    CONTENT_LANGUAGE,
    CONTENT_DISPOSITION,
    CACHE_CONTROL,
    ETAG,
    LAST_MODIFIED,
    EXPIRES,
    LOCATION,
    ALLOW,
    RETRY_AFTER,
    WWW_AUTHENTICATE,
];

/// Whether a router could read the path as another one, which a `public` glob does not cover.
fn is_ambiguous(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded
        .split(['/', '\\', ';'])
        .any(|segment| matches!(segment, "." | ".."))
}

/// Whether a request header could hold the caller's credential, for us or for a proxy in front.
fn is_credential(name: &HeaderName) -> bool {
    ["auth", "cookie", "token", "api-key", "session", "jwt"]
        .iter()
        .any(|word| name.as_str().contains(word))
}

impl Endpoint {
    pub(super) async fn plugin_route(self: &Arc<Self>, request: HttpRequest) -> Answer {
        let HttpRequest {
            mut head,
            body,
            peer,
            connection,
            auth,
        } = request;
        let rest = &head.uri.path()["/plugins/".len()..];
        let (name, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        if is_ambiguous(path) {
            return Err(Refused::new(
                StatusCode::BAD_REQUEST,
                "the path may not hold `.` or `..`",
            ));
        }
        let catalog = self.host.catalog.once_loaded(|loading| loading.is(name)).await;
        let runtime = catalog
            .servers
            .get(name)
            .and_then(|server| server.serving())
            .filter(|runtime| runtime.exporting(Export::HandleRoute).is_some())
            .cloned();
        let is_public = runtime
            .as_ref()
            .is_some_and(|runtime| runtime.plan.terms.config.public.matches(path));

        let has_credential = head.headers.contains_key(AUTHORIZATION);
        let signed_in = match self.recognise(&head).await? {
            None if has_credential => Some(self.check_credential(&head, &auth).await?),
            known => known,
        };
        let caller = match signed_in.filter(|caller| caller.id().is_some()) {
            Some(caller) if caller.may_route_to(name) => caller,
            // A key without the route gains nothing here, not even its user id.
            _ if is_public => auth.anonymous.clone(),
            Some(_) => {
                return Err(Refused::new(
                    StatusCode::FORBIDDEN,
                    "this credential may not use that plugin's routes; make a key with `--routes <plugin>`",
                ));
            }
            None => return Err(self.refuse_credential(&auth, Refusal::NoCredential)),
        };
        self.throttle(&caller, peer, 1)?;
        self.claim(&connection, &caller)?;
        let runtime =
            runtime.ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "no plugin of that name serves HTTP routes"))?;

        let label = format!("{} {path}", head.method);
        let target = head
            .uri
            .query()
            .map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
        head.uri = target
            .parse()
            .map_err(|_| Refused::new(StatusCode::BAD_REQUEST, "the path is malformed"))?;
        let (body, permit) = body
            .read(&self.bodies, &caller.identity, auth.config.request_time)
            .await?;
        let credentials: Vec<HeaderName> = head
            .headers
            .keys()
            .filter(|name| is_credential(name))
            .cloned()
            .collect();
        for name in credentials {
            head.headers.remove(name);
        }
        head.headers
            .entry(HOST)
            .or_insert(HeaderValue::from_static("localhost"));
        let host = self.host.clone();
        let work = async move {
            let _held = (permit, connection);
            run(&host, &caller, peer, &runtime, &label, Request::from_parts(head, body)).await
        };
        Ok(Detachable::new(work, Some(self.host.lifecycle.tasks.clone())).await)
    }
}

async fn run(
    host: &Arc<HostState>,
    caller: &Arc<Caller>,
    address: Option<IpAddr>,
    runtime: &Arc<Runtime>,
    label: &str,
    request: Request<Bytes>,
) -> Response<Body> {
    let writes = !matches!(*request.method(), Method::GET | Method::HEAD | Method::OPTIONS);
    let kind = if writes {
        RequestKind::HttpRequest
    } else {
        RequestKind::Unjournaled
    };
    let mut record = Record::new(host, caller, kind, label, "{}");
    let user_agent = request
        .headers()
        .get(http::header::USER_AGENT)
        .and_then(|value| value.to_str().ok());
    record.sender.client = user_agent.and_then(ClientInfo::of_user_agent).map(Cow::Owned);
    record.sender.address = address;
    record.set_route_target(runtime, writes);
    let authority = record.authority();
    let plugin = runtime.exporting(Export::HandleRoute);
    let steps = async {
        record.begin().await?;
        plugin
            .expect("it was chosen for having routes")
            .handle_route(record.call(), request)
            .await
            .result
    };
    let response = match authority.guard(steps).await {
        Ok(response) => confine(response.map(|body| charge_answer(&host.budgets.memory, caller, body))),
        Err(failure) => failed(&record.with_effects(failure)),
    };
    let status = response.status();
    // Only the status is journaled, since an error's text could quote the request's body.
    let failure = (status.as_u16() >= 400).then(|| Failure::new("HTTP_ERROR", status.to_string()));
    record.detail = Some(("status", status.as_u16().into()));
    let receipt = record.receipt(Some(failure.is_none()));
    let recorded = record
        .finish(&receipt, failure.as_ref().map_or(Ending::Ok, Ending::Failed))
        .await;
    match recorded {
        Ok(()) => response,
        Err(unrecorded) => failed(&unrecorded),
    }
}

fn failed(Failure { code, message, .. }: &Failure) -> Response<Body> {
    let status = match &**code {
        "BUSY" | "STOPPED" | "JOURNAL_UNAVAILABLE" | "CONFIG_UNAVAILABLE" | "KEYS_UNAVAILABLE" => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        "REVOKED" => StatusCode::FORBIDDEN,
        "TIMEOUT" => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    body::json(
        status,
        json!({ "error": { "code": code, "message": message } })
            .to_string()
            .into_bytes(),
    )
}

/// A plugin's response shares our origin, so it may neither keep state there nor run script.
fn confine(response: Response<Bytes>) -> Response<Body> {
    let (head, bytes) = response.into_parts();
    let status = if head.status.is_informational() {
        StatusCode::BAD_GATEWAY
    } else {
        head.status
    };
    let mut response = body::empty(status).map(|_| bytes.into());
    let headers = response.headers_mut();
    for name in RESPONSE_HEADERS {
        if let Some(value) = head.headers.get(&name) {
            headers.insert(name, value.clone());
        }
    }
    // With `nosniff`, this keeps the response from being loaded as a script or a service worker.
    if headers.get(CONTENT_TYPE).is_none_or(|kind| {
        String::from_utf8_lossy(kind.as_bytes())
            .to_lowercase()
            .contains("script")
    }) {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    }
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(
        CONTENT_SECURITY_POLICY,
        HeaderValue::from_static("sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"),
    );
    response
}
