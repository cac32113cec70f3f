//! Sign-in links, which are files in the home, and the sessions that they start.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Extension, RawQuery};
use http::header::{HOST, SET_COOKIE};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_journal::Counted;
use toolyard_store::blocking;
use url::Url;

use crate::error::Error;
use crate::home::Home;
use crate::http::{Answer, RouteContext, pages};
use crate::presence::Presence;
use crate::token::random_text;

const LINK_LIFETIME: Duration = Duration::from_secs(300);
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn links_folder(home: &Home) -> PathBuf {
    home.data().join("host/links")
}

/// The address of a dashboard that is being served on this home. This blocks.
pub fn running_dashboard(home: &Home) -> Option<String> {
    Presence(home)
        .listeners()
        .into_iter()
        .find_map(|listener| listener.dashboard)
}

/// A link that signs one browser in to the home's dashboard at `site`, once and within five minutes. This blocks.
pub fn dashboard_link(home: &Home, site: &str) -> Result<String, Error> {
    let folder = links_folder(home);
    remove_old_links(&folder);
    let token = random_text();
    disk::open_private(&folder.join(hash(&token))).at(&folder)?;
    Ok(format!("{site}/dashboard/sign-in?token={token}"))
}

fn remove_old_links(folder: &Path) {
    for link in disk::entries(folder) {
        let age = link
            .metadata()
            .and_then(|link| link.modified())
            .ok()
            .and_then(|made| made.elapsed().ok());
        if age.is_none_or(|age| age >= LINK_LIFETIME) {
            _ = std::fs::remove_file(link.path());
        }
    }
}

/// Uses up a link, and starts a session.
pub(super) async fn redeem(
    Extension(context): Extension<RouteContext>,
    Extension(operators): Extension<Arc<Operators>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Answer {
    context.throttle_as_anonymous()?;
    let host = context.host();
    let folder = links_folder(&host.required_storage()?.home);
    let name = hash(
        query
            .as_deref()
            .and_then(|query| query.strip_prefix("token="))
            .unwrap_or_default(),
    );
    let is_redeemed = blocking(move || {
        remove_old_links(&folder);
        // If two requests race, only one can remove the file.
        std::fs::remove_file(folder.join(name)).is_ok()
    });
    if !is_redeemed.await {
        host.recorder.count(Counted::FailedSignIn);
        let advice =
            "<p>A link works once, and for a few minutes. Run <code>toolyard dashboard</code> for a new one.</p>";
        return Ok(pages::page(
            StatusCode::FORBIDDEN,
            "page.css",
            "This link no longer works",
            advice,
        ));
    }
    host.recorder.record_event("dashboard_signed_in", |entry| {
        entry.value("name", &context.peer);
    });
    let mut response = pages::redirect("./");
    if let Ok(cookie) = operators.start_session(is_https(&context, &headers)).try_into() {
        response.headers_mut().insert(SET_COOKIE, cookie);
    }
    Ok(response)
}

fn is_https(context: &RouteContext, headers: &HeaderMap) -> bool {
    let host = headers
        .get(HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let is_behind_https =
        |url: &Url| url.scheme() == "https" && url.host_str().is_some_and(|public| host.starts_with(public));
    let says_https = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    context.is_tls()
        || says_https
        || context
            .auth
            .config
            .public_url
            .as_ref()
            .is_some_and(|url| is_behind_https(&url.0))
}

/// The browsers that are signed in.
pub(super) struct Operators {
    /// Browsers do not keep cookies apart by port, so each server's has its own name.
    cookie: String,
    /// Each session's start and CSRF token, by the hash of its cookie.
    sessions: Mutex<HashMap<String, (Instant, String)>>,
}

impl Operators {
    pub fn new() -> Self {
        Self {
            cookie: format!("toolyard_{}", hex::encode(rand::random::<[u8; 4]>())),
            sessions: Mutex::default(),
        }
    }

    /// Starts a session, and returns its `Set-Cookie`. That names no `Path`, so the browser takes the link's folder, which
    /// is the dashboard's under whatever path a proxy serves it.
    fn start_session(&self, is_https: bool) -> String {
        let secret = random_text();
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, (started, _)| started.elapsed() < SESSION_LIFETIME);
        sessions.insert(hash(&secret), (Instant::now(), random_text()));
        format!(
            "{}={secret}; Max-Age={}; HttpOnly; SameSite=Strict{}",
            self.cookie,
            SESSION_LIFETIME.as_secs(),
            if is_https { "; Secure" } else { "" }
        )
    }

    fn session_in(&self, headers: &HeaderMap) -> Option<String> {
        pages::cookie(headers, &self.cookie).map(hash)
    }

    /// The session's CSRF token, if the request is signed in.
    pub(super) fn csrf_token(&self, headers: &HeaderMap) -> Option<String> {
        self.sessions
            .lock()
            .get(&self.session_in(headers)?)
            .filter(|(started, _)| started.elapsed() < SESSION_LIFETIME)
            .map(|(_, csrf)| csrf.clone())
    }

    pub(super) fn end_session(&self, headers: &HeaderMap) {
        if let Some(session) = self.session_in(headers) {
            self.sessions.lock().remove(&session);
        }
    }
}
