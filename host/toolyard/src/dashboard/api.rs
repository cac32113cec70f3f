//! The dashboard's JSON API. Each change goes through the same code as the command that makes it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, FromRequestParts, Request};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{get, post};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use toolyard_protocol::MAX_MESSAGE_BYTES;
use toolyard_store::blocking;

use super::sign_in::Operators;
use super::{calls, installing, keys, logins, plugins};
use crate::author::Author;
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::http::{Answer, Refused, RouteContext, pages};
use crate::install::Installer;
use crate::log::{Log, LogFilter};
use crate::metrics::Range;
use crate::security;
use crate::security::JournalCheck;
use crate::settings::Settings;
use crate::state::HostState;
use crate::storage::Storage;

const MAX_UPLOAD_BYTES: usize = 128 << 20;
const MAX_LOG_LINES: usize = 50_000;

pub(super) fn router() -> Router {
    let not_found = async || Refused::new(StatusCode::NOT_FOUND, "there is no such route");
    Router::new()
        .route("/session", get(session))
        .route("/sign-out", post(sign_out))
        .route("/overview", get(overview))
        .route("/security", get(security_findings))
        .route("/plugins", get(plugins::list))
        .route("/plugins/{name}", get(plugins::describe))
        .route("/plugins/{name}/grant", post(plugins::grant))
        .route("/plugins/{name}/secret", post(plugins::secret))
        .route("/plugins/{name}/settings", post(plugins::settings))
        .route("/plugins/{name}/upload", post(installing::upload))
        .route("/plugins/{name}/check-filter", post(plugins::check_filter))
        .route("/plugins/{name}/remove", post(installing::remove))
        .route("/plugins/{name}/update", post(installing::update))
        .route("/plugins/{name}/accept", post(installing::accept))
        .route("/plugins/{name}/login", get(logins::state).post(logins::begin))
        .route("/plugins/{name}/login/paste", post(logins::paste))
        .route("/plugins/{name}/logout", post(logins::end))
        .route("/install", post(installing::install))
        .route("/call", post(calls::try_tool))
        .route("/receipts", get(calls::receipts))
        .route("/receipts/{id}", get(calls::receipt))
        .route("/verify", get(calls::verify))
        .route("/approvals", get(calls::approvals))
        .route("/approvals/decide", post(calls::decide))
        .route("/tasks", get(calls::tasks))
        .route("/tasks/cancel", post(calls::cancel_task))
        .route("/keys", get(keys::list).post(keys::create))
        .route("/keys/preview", post(keys::preview))
        .route("/keys/revoke", post(keys::revoke))
        .route("/logs", get(logs))
        .method_not_allowed_fallback(not_found)
        .fallback(not_found)
        .layer(from_fn(admit))
}

/// A request of a browser that is signed in. Only [`admit`] makes one.
#[derive(Clone)]
pub(super) struct Operator {
    pub host: Arc<HostState>,
    /// Changes through this are journaled as this browser's.
    pub storage: Storage,
    pub address: Option<IpAddr>,
    pub settings: Arc<Settings>,
    csrf_token: String,
}

impl Operator {
    pub fn installer(&self) -> Installer {
        Installer::new(self.settings.clone(), self.storage.clone())
    }

    pub fn editor(&self) -> ConfigEditor {
        ConfigEditor::with_storage(&self.storage)
    }

    /// Answers once the host has taken up a change.
    pub async fn applied(&self, answer: Value) -> Answer {
        self.host.catalog.reload().await;
        reply(answer)
    }
}

/// Lets a request through if it is signed in and came from the dashboard's own page. Only then is its body read.
async fn admit(
    Extension(context): Extension<RouteContext>,
    Extension(operators): Extension<Arc<Operators>>,
    Extension(settings): Extension<Arc<Settings>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let headers = request.headers();
    let signed_out = || {
        Refused::new(
            StatusCode::UNAUTHORIZED,
            "sign in with a link from `toolyard dashboard`",
        )
    };
    let csrf_token = operators.csrf_token(headers).ok_or_else(signed_out)?;
    let is_from_elsewhere = headers
        .get("sec-fetch-site")
        .is_some_and(|site| site != "same-origin" && site != "none");
    let has_token = headers
        .get("x-csrf-token")
        .is_some_and(|given| given.as_bytes().ct_eq(csrf_token.as_bytes()).into());
    if is_from_elsewhere || request.method() != Method::GET && !has_token {
        return Err(Refused::new(
            StatusCode::FORBIDDEN,
            "this request did not come from the dashboard; reload the page",
        ));
    }
    let host = context.host().clone();
    let storage = host.required_storage()?.used_by(Author::dashboard(context.peer));
    request.extensions_mut().insert(Operator {
        host,
        storage,
        address: context.peer,
        settings,
        csrf_token,
    });
    let limit = if request.uri().path().ends_with("/upload") {
        MAX_UPLOAD_BYTES
    } else {
        MAX_MESSAGE_BYTES
    };
    context.read_body(request, limit, "dashboard", next).await
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::File(_)
            | Error::Cluster(_)
            | Error::Store(_)
            | Error::Journal(_)
            | Error::DamagedKeys { .. }
            | Error::BlankConfig(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Error::Unconfirmed(_) | Error::NameTaken(_) | Error::TagWentBack(_) => StatusCode::CONFLICT,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.to_string())
    }
}

/// A query's fields. One that is empty counts as left out, as a form sends it.
pub(super) struct Query(HashMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let fields = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Ok(Self(
            fields.into_owned().filter(|(_, value)| !value.is_empty()).collect(),
        ))
    }
}

impl Query {
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn limit(&self, usual: usize, most: usize) -> usize {
        self.0
            .get("limit")
            .and_then(|limit| limit.parse().ok())
            .unwrap_or(usual)
            .clamp(1, most)
    }
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    // A person filled in a form, so a place in its JSON would mean nothing to them.
    let without_place = |error: serde_json::Error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        Error::invalid_value(error.to_string().trim_end_matches(&place))
    };
    serde_json::from_slice(body).map_err(without_place)
}

pub(super) fn reply(json: Value) -> Answer {
    Ok(pages::json(StatusCode::OK, json.to_string()))
}

async fn session(Extension(operator): Extension<Operator>) -> Answer {
    let home = operator.storage.home.path().to_string_lossy();
    reply(json!({ "csrf": operator.csrf_token, "home": home, "version": env!("CARGO_PKG_VERSION") }))
}

async fn sign_out(Extension(operators): Extension<Arc<Operators>>, headers: HeaderMap) -> Answer {
    operators.end_session(&headers);
    reply(json!({}))
}

async fn overview(Extension(Operator { host, storage, .. }): Extension<Operator>, query: Query) -> Answer {
    let range = query
        .get("range")
        .map(|range| Range::deserialize(json!(range)))
        .transpose();
    let range = range.map_err(Error::invalid_value)?.unwrap_or_default();
    reply(host.recorder.metrics.overview(&storage, range, |_| true).await?)
}

async fn security_findings(Extension(operator): Extension<Operator>) -> Answer {
    reply(json!({ "findings": security::check(&operator.host, JournalCheck::KeyOnly).await? }))
}

async fn logs(Extension(operator): Extension<Operator>, query: Query) -> Answer {
    let limit = query.limit(200, MAX_LOG_LINES);
    let filter = LogFilter {
        kind: query.get("kind"),
        server: query.get("server"),
        contains: query.get("contains"),
        limit: limit + 1,
    };
    let log = Log::of(&operator.storage.home);
    let lines = blocking(move || log.read(&filter)).await?;
    let older = lines.len().saturating_sub(limit);
    reply(json!({ "logs": lines[older..], "more": older > 0 }))
}
