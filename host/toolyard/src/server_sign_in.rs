//! The pages on which a user of a shared host signs in to a remote server as themselves.
//!
//! A link holds no secret. Its browser must first sign in to the host as the link's user, and gets a cookie without
//! which the issuer's answer is not taken. So a link that is passed on gives nothing to anyone.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, Path, RawQuery, Request};
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use bytes::Bytes;
use html_escape::encode_safe as escape;
use http::header::{ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use toolyard_client::oauth::Registration;
use toolyard_journal::Counted;
use url::Url;

use crate::caller::Caller;
use crate::error::Error;
use crate::http::{Answer, Body, Refused, RouteContext, pages};
use crate::servers::{Owner, SignIns};
use crate::token::random_text;

const MAX_BODY_BYTES: usize = 16 << 10;
const COOKIE_NAME: &str = "toolyard_sign_in";

pub(crate) fn router() -> Router {
    let stylesheet = include_str!("../assets/dashboard/page.css");
    Router::new()
        .route("/oauth/servers/{plugin}", get(show_form).post(take_form))
        .route("/oauth/servers/{plugin}/callback", get(take_answer))
        .route("/oauth/servers/{plugin}/client.json", get(describe_client))
        .route(
            "/oauth/servers.css",
            get(async move || pages::typed(StatusCode::OK, "text/css", stylesheet)),
        )
        .route_layer(from_fn(admit))
}

async fn admit(
    Extension(context): Extension<RouteContext>,
    request: Request,
    next: Next,
) -> Result<axum::response::Response, Refused> {
    context.throttle_as_anonymous()?;
    context.read_body(request, MAX_BODY_BYTES, "anonymous", next).await
}

/// The pages of one plugin, for one request.
struct Pages {
    context: RouteContext,
    plugin: String,
    sign_ins: Arc<SignIns>,
    site: String,
}

fn field(form: &[u8], name: &str) -> String {
    let mut fields = url::form_urlencoded::parse(form);
    fields.find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
}

impl Pages {
    async fn of(context: RouteContext, plugin: String, headers: &HeaderMap) -> Result<Self, Refused> {
        let catalog = context.host().catalog.once_loaded(|loading| loading.is(&plugin)).await;
        let runtime = catalog.servers.get(&*plugin).and_then(|server| server.serving());
        let sign_ins = runtime.and_then(|runtime| runtime.proxy()?.sign_ins());
        let sign_ins = sign_ins.filter(|sign_ins| sign_ins.config().is_for_each_user());
        Ok(Self {
            sign_ins: sign_ins.ok_or_else(Refused::unknown_path)?.clone(),
            site: context
                .auth
                .config
                .site_for(headers)
                .ok_or_else(Refused::unknown_path)?,
            context,
            plugin,
        })
    }

    /// Each plugin has its own, so that one server's issuer cannot collect a code that another's has given.
    fn url(&self, page: &str) -> Result<Url, Refused> {
        let url = format!("{}/oauth/servers/{}/{page}", self.site, self.plugin);
        Url::parse(&url).map_err(|_| Refused::unknown_path())
    }

    fn page(&self, status: StatusCode, title: &str, body: &str) -> Response<Body> {
        let stylesheet = format!(
            "{}/oauth/servers.css",
            html_escape::encode_double_quoted_attribute(&self.site)
        );
        pages::page(status, &stylesheet, title, body)
    }

    fn error_page(&self, why: &str) -> Response<Body> {
        let body = format!(r#"<p class="error" role="alert">{}</p>"#, escape(why));
        self.page(StatusCode::BAD_REQUEST, "This sign-in cannot go on", &body)
    }

    fn failure_page(&self, error: &Error) -> Response<Body> {
        tracing::warn!(
            server = &*self.plugin,
            "a user could not sign in to {}: {error}",
            self.plugin
        );
        match error {
            Error::SignIn(why) => self.error_page(why),
            _ => self.error_page("The host could not store the sign-in, and its log says why."),
        }
    }

    fn form(&self, error: Option<&str>) -> Response<Body> {
        let plugin = &self.plugin;
        let status = if error.is_some() {
            StatusCode::FORBIDDEN
        } else {
            StatusCode::OK
        };
        let error = error.map(|error| format!(r#"<p class="error" role="alert">{error}</p>"#));
        let body = format!(
            r#"<p>First show who you are here. You then go on to {plugin}, and your calls to it will use the account that you choose there.</p>
<p>Use only your own key. If someone has sent you theirs, they would get your account.</p>
{}
<form method="post">
<label for="key">Your Toolyard key</label>
<input id="key" name="key" type="password" autocomplete="current-password" placeholder="yard_…" autofocus>
<div class="actions"><button>Go on to {plugin}</button></div>
</form>"#,
            error.unwrap_or_default()
        );
        self.page(status, &format!("Sign in to {plugin}"), &body)
    }

    async fn still_admits(&self, key: &str) -> bool {
        let access = &self.context.host().access;
        access.key_changes.settled().await;
        let caller = access.keyring.by_reference(key);
        caller.is_some_and(|caller| caller.has_server(&self.plugin))
    }

    /// Whoever the form's credential names, or else whoever the application knows the browser as.
    async fn caller(&self, head: &http::request::Parts, key: &str) -> Option<Arc<Caller>> {
        if key.is_empty() {
            return self.context.recognise(head).await;
        }
        let header = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
        let access = &self.context.host().access;
        access.authenticate(&self.context.auth, Some(&header)).await.ok()
    }
}

async fn show_form(
    Extension(context): Extension<RouteContext>,
    Path(plugin): Path<String>,
    headers: HeaderMap,
) -> Answer {
    Ok(Pages::of(context, plugin, &headers).await?.form(None))
}

async fn take_form(
    Extension(context): Extension<RouteContext>,
    Path(plugin): Path<String>,
    head: http::request::Parts,
    form: Bytes,
) -> Answer {
    let pages = Pages::of(context, plugin, &head.headers).await?;
    let redirect = pages.url("callback")?;
    // Another site could otherwise sign this browser in as its own user, who would then get its person's account.
    let own_origin = redirect.origin().ascii_serialization();
    if head.headers.get(ORIGIN).is_some_and(|origin| *origin != own_origin) {
        return Err(Refused::new(
            StatusCode::FORBIDDEN,
            "this form is taken only from its own page",
        ));
    }
    let tag = field(head.uri.query().unwrap_or_default().as_bytes(), "user");
    let key = field(&form, "key");
    let caller = pages.caller(&head, key.trim()).await;
    let reference = pages.context.host().access.keyring.reference(key.trim());
    let reference = reference.map(|(reference, _)| reference);
    let owner = caller
        .filter(|caller| caller.has_server(&pages.plugin))
        .and_then(|caller| Owner::of(&caller, pages.sign_ins.config()));
    let Some(Owner::User(user)) = owner.filter(|owner| owner.tag() == tag) else {
        pages.context.host().recorder.count(Counted::FailedSignIn);
        return Ok(pages.form(Some(
            "That key is not valid here, or this link was made for someone else.",
        )));
    };
    let cookie = random_text();
    let document = Some(pages.url("client.json")?).filter(|document| document.scheme() == "https");
    let begin = async {
        let owner = Owner::User(user.clone());
        let document = document.as_ref().map(Url::as_str);
        let (pending, url) = pages.sign_ins.begin(&owner, None, redirect.clone(), document).await?;
        pages
            .sign_ins
            .keep_for_browser(&user, reference, &cookie, pending)
            .await?;
        Ok(url)
    };
    let mut response = match begin.await {
        Ok(url) => pages::redirect(url.as_str()),
        Err(error) => return Ok(pages.failure_page(&error)),
    };
    let secure = if redirect.scheme() == "https" { "; Secure" } else { "" };
    let path = redirect.path();
    let cookie = format!("{COOKIE_NAME}={tag}.{cookie}; Path={path}; Max-Age=600; HttpOnly; SameSite=Lax{secure}");
    response
        .headers_mut()
        .extend(cookie.try_into().map(|cookie| (SET_COOKIE, cookie)));
    Ok(response)
}

async fn take_answer(
    Extension(context): Extension<RouteContext>,
    Path(plugin): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Answer {
    let pages = Pages::of(context, plugin, &headers).await?;
    let query = query.unwrap_or_default();
    let (tag, cookie) = pages::cookie(&headers, COOKIE_NAME)
        .and_then(|cookie| cookie.split_once('.'))
        .unwrap_or_default();
    let finish = async {
        let Some(visit) = pages.sign_ins.take_for_browser(tag, cookie, &query).await? else {
            return Ok(None);
        };
        if let Some(key) = &visit.key
            && !pages.still_admits(key).await
        {
            return Err(Error::SignIn(
                "The key that it was started with is no longer valid.".into(),
            ));
        }
        let user = visit.user;
        pages
            .sign_ins
            .finish(&Owner::User(user.as_str().into()), visit.pending, &query)
            .await?;
        Ok(Some(user))
    };
    Ok(match finish.await {
        Ok(Some(user)) => {
            pages.context.host().recorder.record_event("server_signed_in", |entry| {
                entry.value("name", &pages.plugin).value("user", &user);
            });
            let title = format!("You are signed in to {}", pages.plugin);
            pages.page(StatusCode::OK, &title, "<p>You can close this page.</p>")
        }
        Ok(None) => pages.error_page("It was started in another browser, or too long ago. Open your link again."),
        Err(error) => pages.failure_page(&error),
    })
}

/// The document by which an issuer knows this host, with no registration.
async fn describe_client(
    Extension(context): Extension<RouteContext>,
    Path(plugin): Path<String>,
    headers: HeaderMap,
) -> Answer {
    let pages = Pages::of(context, plugin, &headers).await?;
    let mut document = Registration::describe(&pages.url("callback")?);
    document["client_id"] = pages.url("client.json")?.as_str().into();
    Ok(pages::json(StatusCode::OK, document.to_string()))
}
