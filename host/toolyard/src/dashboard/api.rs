//! The dashboard's JSON API. Each change goes through the same code as the command that makes it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, FromRequestParts, Request};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{get, post};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use toolyard_journal::Filter;
use toolyard_protocol::MAX_MESSAGE_BYTES;
use toolyard_store::blocking;

use super::plugins;
use super::sign_in::Operators;
use crate::caller::Caller;
use crate::error::Error;
use crate::globs::Globs;
use crate::http::{Answer, Refused, RouteContext, pages};
use crate::key_file::Key;
use crate::keys::{Keys, NewKey};
use crate::lifecycle::on_own_thread;
use crate::log::{Log, LogFilter};
use crate::metrics::Range;
use crate::rate::Rate;
use crate::scope::{Scope, ToolFilter};
use crate::security::JournalCheck;
use crate::state::HostState;
use crate::storage::Storage;
use crate::{call, security};

const MAX_UPLOAD_BYTES: usize = 128 << 20;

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
        .route("/plugins/{name}/upload", post(plugins::upload))
        .route("/call", post(try_tool))
        .route("/receipts", get(receipts))
        .route("/verify", get(verify))
        .route("/keys", get(list_keys).post(create_key))
        .route("/keys/revoke", post(revoke_key))
        .route("/logs", get(logs))
        .method_not_allowed_fallback(not_found)
        .fallback(not_found)
        .layer(from_fn(admit))
}

/// A request of a browser that is signed in. Only [`admit`] makes one.
#[derive(Clone)]
pub(super) struct Operator {
    pub host: Arc<HostState>,
    pub storage: Storage,
    csrf_token: String,
}

/// Lets a request through if it is signed in and came from the dashboard's own page. Only then is its body read.
async fn admit(
    Extension(context): Extension<RouteContext>,
    Extension(operators): Extension<Arc<Operators>>,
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
    let storage = host.required_storage()?.clone();
    request.extensions_mut().insert(Operator {
        host,
        storage,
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

    fn limit(&self, usual: usize) -> usize {
        self.0
            .get("limit")
            .and_then(|limit| limit.parse().ok())
            .unwrap_or(usual)
            .clamp(1, 1000)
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

async fn try_tool(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct CallForm {
        tool: String,
        arguments: String,
    }
    let CallForm { tool, arguments } = parse(&body)?;
    let caller = Arc::new(Caller {
        label: Some(("via", "dashboard".into())),
        ..Caller::local()
    });
    let result = call::call_directly(&operator.host, &caller, &tool, &arguments).await;
    Ok(pages::json(
        StatusCode::OK,
        result.map_err(|error| Error::invalid_value(error.message))?,
    ))
}

async fn receipts(Extension(operator): Extension<Operator>, query: Query) -> Answer {
    let until = query.get("before").map(|time| time.parse()).transpose();
    let until = until.map_err(|_| Error::invalid_value("`before` is an entry's `at`"))?;
    let filter = Filter {
        until,
        server: query.get("server"),
        outcome: query.get("outcome"),
        ..Filter::default()
    };
    let text = query.get("q").unwrap_or_default();
    let journal = operator.storage.journal();
    let limit = query.limit(50);
    let entries = on_own_thread(async move { journal.newest(&filter, &text, limit).await })
        .await
        .map_err(Error::from)?;
    let lines: Vec<String> = entries.into_iter().map(|entry| entry.json).collect();
    Ok(pages::json(
        StatusCode::OK,
        format!(r#"{{"entries":[{}]}}"#, lines.join(",")),
    ))
}

async fn verify(Extension(operator): Extension<Operator>) -> Answer {
    let journal = operator.storage.journal();
    let report = on_own_thread(async move { journal.verify(None, None).await }).await;
    reply(json!(report.map_err(Error::from)?))
}

async fn list_keys(Extension(operator): Extension<Operator>) -> Answer {
    let describe = |key: &Key| {
        let mut described = key.describe();
        described["hasExpired"] = key.has_expired().into();
        described
    };
    reply(json!({ "keys": Keys::of(&operator.storage).list().await?.iter().map(describe).collect::<Value>() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyForm {
    name: String,
    servers: Option<Vec<String>>,
    allow: Option<Globs>,
    #[serde(default)]
    deny: Globs,
    #[serde(default)]
    routes: Vec<String>,
    user: Option<String>,
    expires: Option<String>,
    rate: Option<Rate>,
}

impl KeyForm {
    fn into_key(self) -> Result<NewKey, Error> {
        let Self {
            name,
            servers,
            allow,
            deny,
            routes,
            user,
            expires,
            rate,
        } = self;
        let lifetime = expires
            .map(|time| humantime::parse_duration(&time))
            .transpose()
            .map_err(|_| Error::invalid_value("the expiry is a time such as 90d"))?;
        Ok(NewKey {
            name,
            user,
            scope: Scope {
                servers: servers.unwrap_or(Scope::all().servers),
                tools: ToolFilter { allow, deny },
            },
            routes,
            lifetime,
            rate,
        })
    }
}

async fn create_key(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    let key = parse::<KeyForm>(&body)?.into_key()?;
    reply(json!({ "token": Keys::of(&operator.storage).create(key).await? }))
}

async fn revoke_key(Extension(Operator { host, storage, .. }): Extension<Operator>, body: Bytes) -> Answer {
    Keys::of(&storage).revoke(&parse::<KeyForm>(&body)?.name).await?;
    host.access.key_changes.report();
    host.access.key_changes.settled().await;
    reply(json!({}))
}

async fn logs(Extension(operator): Extension<Operator>, query: Query) -> Answer {
    let filter = LogFilter {
        kind: query.get("kind"),
        server: query.get("server"),
        contains: query.get("contains"),
        limit: query.limit(200),
    };
    let log = Log::of(&operator.storage.home);
    reply(json!({ "logs": blocking(move || log.read().map(|records| filter.apply(records))).await? }))
}
