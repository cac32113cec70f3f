//! The endpoints of the host's own OAuth sign-in, and its consent page.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, RawQuery, Request};
use axum::middleware::{Next, from_fn};
use axum::routing::{get, post};
use bytes::Bytes;
use html_escape::encode_safe as escape;
use http::{Response, StatusCode};
use serde_json::{Value, json};
use toolyard_journal::Counted;
use url::Url;

use crate::access::{Begun, Client, Denied, Issuer, Presented, SignIn, denied};
use crate::error::Error;
use crate::http::{Body, Refused, RouteContext, pages};
use crate::state::HostState;
use crate::token::random_text;

/// It is relative, since the site may have a path of its own.
const STYLESHEET: &str = "page.css";
const MAX_BODY_BYTES: usize = 16 << 10;

/// A query or a form, in which no name is repeated.
struct Fields(HashMap<String, String>);

impl Fields {
    fn parse(text: &[u8]) -> Result<Self, Denied> {
        let mut fields: HashMap<String, String> = HashMap::new();
        for (name, value) in url::form_urlencoded::parse(text) {
            if value.is_empty() {
                continue;
            }
            let earlier = fields.insert(name.into(), value.into());
            if earlier.is_some() {
                return Err(denied("invalid_request", "a parameter is given twice"));
            }
        }
        Ok(Self(fields))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn required(&self, name: &str) -> Result<String, Denied> {
        self.0
            .get(name)
            .cloned()
            .ok_or_else(|| Denied("invalid_request", format!("`{name}` is missing")))
    }
}

fn answer_in_json(status: StatusCode, outcome: Result<Value, Denied>) -> Response<Body> {
    let (status, json) = match outcome {
        Ok(json) => (status, json),
        Err(Denied(code, why)) => (
            StatusCode::BAD_REQUEST,
            json!({ "error": code, "error_description": why }),
        ),
    };
    pages::json(status, json.to_string())
}

fn unavailable(error: Error) -> Denied {
    tracing::error!("a sign-in could not be stored: {error}");
    denied("server_error", "the host could not store the sign-in")
}

pub(crate) fn router() -> Router {
    let stylesheet = include_str!("../assets/dashboard/page.css");
    let not_found = async || Refused::new(StatusCode::NOT_FOUND, "there is no such OAuth endpoint");
    Router::new()
        .route(
            "/oauth/page.css",
            get(async move || pages::typed(StatusCode::OK, "text/css", stylesheet)),
        )
        .route("/oauth/authorize", get(show_consent).post(take_decision))
        .route("/oauth/token", post(token))
        .route("/oauth/register", post(register))
        .method_not_allowed_fallback(not_found)
        .fallback(not_found)
        .layer(from_fn(admit))
}

/// The host as an authorization server, for one request.
#[derive(Clone)]
struct Authority {
    host: Arc<HostState>,
    issuer: Arc<Issuer>,
}

/// Lets a request through if the host is its own issuer and knows its keys.
async fn admit(
    Extension(context): Extension<RouteContext>,
    mut request: Request,
    next: Next,
) -> Result<axum::response::Response, Refused> {
    let issuer = context
        .auth
        .tokens
        .as_ref()
        .and_then(|tokens| tokens.issuer())
        .ok_or_else(Refused::unknown_path)?;
    let host = context.host();
    host.access.key_changes.settled().await;
    if !issuer.is_ready() || !host.access.keyring.is_trusted() {
        return Err(Refused::keys_in_doubt());
    }
    context.throttle_as_anonymous()?;
    request.extensions_mut().insert(Authority {
        host: host.clone(),
        issuer: issuer.clone(),
    });
    context.read_body(request, MAX_BODY_BYTES, "anonymous", next).await
}

async fn show_consent(Extension(authority): Extension<Authority>, RawQuery(query): RawQuery) -> Response<Body> {
    authority
        .authorize(&query.unwrap_or_default(), None)
        .await
        .inspect_err(|denied| authority.log(denied))
        .unwrap_or_else(error_page)
}

async fn take_decision(
    Extension(authority): Extension<Authority>,
    RawQuery(query): RawQuery,
    form: Bytes,
) -> Response<Body> {
    authority
        .authorize(&query.unwrap_or_default(), Some(&form))
        .await
        .inspect_err(|denied| authority.log(denied))
        .unwrap_or_else(error_page)
}

async fn token(Extension(authority): Extension<Authority>, form: Bytes) -> Response<Body> {
    let tokens = authority.token(&form).await;
    answer_in_json(StatusCode::OK, tokens.inspect_err(|denied| authority.log(denied)))
}

async fn register(Extension(authority): Extension<Authority>, metadata: Bytes) -> Response<Body> {
    let metadata = serde_json::from_slice(&metadata).unwrap_or_default();
    let registered = authority.issuer.register(&metadata);
    answer_in_json(
        StatusCode::CREATED,
        registered.inspect_err(|denied| authority.log(denied)),
    )
}

fn error_page(Denied(_, why): Denied) -> Response<Body> {
    let body = format!(r#"<p class="error">{}</p>"#, escape(&why));
    pages::page(StatusCode::BAD_REQUEST, STYLESHEET, "This sign-in cannot go on", &body)
}

impl Authority {
    fn log(&self, Denied(code, why): &Denied) {
        // A parser's error can quote what a stranger sent.
        let why = toolyard_protocol::json::excerpt(why, 300).escape_debug();
        let message = format_args!("a sign-in was refused with {code}: {why}");
        self.issuer.refusals.note(code, message);
    }

    /// Until the redirect is known to be the client's, an error is shown on our own page and not sent to the redirect.
    async fn authorize(&self, query: &str, form: Option<&[u8]>) -> Result<Response<Body>, Denied> {
        let issuer = &self.issuer;
        let query = Fields::parse(query.as_bytes())?;
        let client_id = query.required("client_id")?;
        let redirect_uri = query.required("redirect_uri")?;
        let client = issuer.client(&client_id).await?;
        let redirect = client.redirect(&redirect_uri).ok_or_else(|| {
            denied(
                "invalid_request",
                "`redirect_uri` is not one that this client registered",
            )
        })?;
        // Anyone can register, so later errors are not sent to the redirect either: that would be an open redirect.
        let has_pkce = query.get("code_challenge_method") == Some("S256")
            && query
                .get("code_challenge")
                .is_some_and(|challenge| challenge.len() == 43);
        if query.get("response_type") != Some("code") || !has_pkce {
            return Err(denied(
                "invalid_request",
                "the client must ask for a code, with PKCE and S256",
            ));
        }
        issuer.check_resource(query.get("resource"))?;

        let send_back = |name: &str, value: &str| {
            let mut target = redirect.clone();
            target
                .query_pairs_mut()
                .append_pair(name, value)
                .extend_pairs(query.get("state").map(|state| ("state", state)))
                .append_pair("iss", &issuer.site);
            pages::redirect(target.as_str())
        };
        let Some(form) = form.map(Fields::parse).transpose()? else {
            return Ok(consent_page(&client, &client_id, &redirect, None));
        };
        if form.get("decision") == Some("deny") {
            return Ok(send_back("error", "access_denied"));
        }
        self.host.access.key_changes.settled().await;
        let Some((key, caller)) = self
            .host
            .access
            .keyring
            .reference(form.get("key").unwrap_or_default().trim())
        else {
            self.host.recorder.count(Counted::FailedSignIn);
            return Ok(consent_page(
                &client,
                &client_id,
                &redirect,
                Some("That key is not valid here."),
            ));
        };
        let sign_in = SignIn {
            key,
            client: client_id,
            challenge: query.required("code_challenge")?,
            redirect_uri,
            page: form.get("page").map_or_else(random_text, Into::into),
        };
        let code = match issuer.begin(&sign_in).await.map_err(unavailable)? {
            Begun::New(code) => code,
            Begun::Repeated(code) => return Ok(send_back("code", &code)),
            Begun::Used => {
                return Err(denied(
                    "invalid_request",
                    "this page has been used; start again in the client",
                ));
            }
        };
        let key_name = caller.label.as_ref().map(|(_, name)| name);
        let place = toolyard_protocol::json::excerpt(redirect.as_str(), 300);
        self.host.recorder.record_event("client_signed_in", |entry| {
            entry
                .value("name", &key_name)
                .value("now", &json!({ "client": client.client_name, "redirect": place }));
        });
        Ok(send_back("code", &code))
    }

    async fn token(&self, form: &[u8]) -> Result<Value, Denied> {
        let form = Fields::parse(form)?;
        self.issuer.check_resource(form.get("resource"))?;
        let (secret, proof) = match form.get("grant_type") {
            Some("authorization_code") => (
                form.required("code")?,
                Some((
                    form.required("code_verifier")?,
                    form.get("redirect_uri").map(Into::into),
                )),
            ),
            Some("refresh_token") => (form.required("refresh_token")?, None),
            _ => {
                return Err(denied(
                    "unsupported_grant_type",
                    "`grant_type` is authorization_code or refresh_token",
                ));
            }
        };
        let presented = Presented {
            secret,
            client: form.required("client_id")?,
            proof,
        };
        // A key that has yet to be read must not be taken for one that is gone.
        self.host.access.key_changes.settled().await;
        self.issuer
            .exchange(&self.host.access.keyring, &presented)
            .await
            .map_err(unavailable)?
    }
}

fn consent_page(client: &Client, client_id: &str, redirect: &Url, error: Option<&str>) -> Response<Body> {
    let name = escape(client.client_name.as_deref().unwrap_or("An unnamed client"));
    let known_by = match Url::parse(client_id).ok().as_ref().and_then(Url::host_str) {
        Some(host) => format!("described by {}", escape(host)),
        None => "a name that it chose itself".into(),
    };
    let page = random_text();
    let (status, error) = match error {
        Some(error) => (
            StatusCode::FORBIDDEN,
            format!(r#"<p class="error" role="alert">{error}</p>"#),
        ),
        None => (StatusCode::OK, String::new()),
    };
    let body = format!(
        r#"<p>It will be able to call whatever your key can, until that key is revoked. Go on only if you started this, and know the address below.</p>
<dl><dt>Client</dt><dd>{name} ({known_by})</dd><dt>Redirects to</dt><dd>{}</dd></dl>
{error}
<form method="post">
<input type="hidden" name="page" value="{page}">
<label for="key">Your Toolyard key</label>
<input id="key" name="key" type="password" autocomplete="current-password" placeholder="yard_…" required autofocus>
<div class="actions">
<button name="decision" value="allow">Allow</button>
<button name="decision" value="deny" class="secondary" formnovalidate>Deny</button>
</div>
</form>"#,
        html_escape::encode_text(redirect.as_str())
    );
    pages::page(status, STYLESHEET, &format!("Connect {name} to Toolyard?"), &body)
}
