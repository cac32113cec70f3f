//! Sign-in links, which are files in the home, and the sessions that they start.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use http::HeaderMap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::access::random_text;
use crate::error::AtPath;
use crate::{Error, Home, disk};

const LINK_TIME: Duration = Duration::from_secs(300);
const SESSION_TIME: Duration = Duration::from_secs(12 * 3600);

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Home {
    fn links(&self) -> PathBuf {
        self.data().join("host/links")
    }

    /// The address of a dashboard that is being served on this home.
    pub fn running_dashboard(&self) -> Option<String> {
        self.listeners().into_iter().find_map(|listener| listener.dashboard)
    }

    /// A link that signs one browser in to the dashboard at `site`, once and within five minutes.
    pub fn dashboard_link(&self, site: &str) -> Result<String, Error> {
        self.remove_old_links();
        let token = random_text();
        disk::open_append(&self.links().join(hash(&token))).at(&self.links())?;
        Ok(format!("{site}/dashboard/sign-in?token={token}"))
    }

    fn remove_old_links(&self) {
        let is_fresh = |link: &std::fs::DirEntry| {
            link.metadata()
                .and_then(|link| link.modified())
                .is_ok_and(|made| made.elapsed().is_ok_and(|age| age < LINK_TIME))
        };
        disk::entries(self.links())
            .filter(|link| !is_fresh(link))
            .for_each(|link| _ = std::fs::remove_file(link.path()));
    }

    /// Only one of two who race can remove the file.
    pub(super) fn redeem_link(&self, token: &str) -> bool {
        self.remove_old_links();
        std::fs::remove_file(self.links().join(hash(token))).is_ok()
    }
}

/// The browsers that are signed in.
pub(in crate::http) struct Operators {
    /// Browsers do not keep cookies apart by port, so each server's has its own name.
    cookie: String,
    /// By the cookie's hash: when it started, and its CSRF token.
    sessions: Mutex<HashMap<String, (Instant, String)>>,
}

impl Operators {
    pub fn new() -> Self {
        Self { cookie: format!("toolyard_{}", hex::encode(rand::random::<[u8; 4]>())), sessions: Mutex::default() }
    }

    /// Starts a session, and returns its `Set-Cookie`.
    pub(super) fn admit(&self, is_https: bool) -> String {
        let (secret, mut sessions) = (random_text(), self.sessions.lock());
        sessions.retain(|_, (started, _)| started.elapsed() < SESSION_TIME);
        sessions.insert(hash(&secret), (Instant::now(), random_text()));
        format!(
            "{}={secret}; Path=/dashboard; Max-Age={}; HttpOnly; SameSite=Strict{}",
            self.cookie,
            SESSION_TIME.as_secs(),
            if is_https { "; Secure" } else { "" }
        )
    }

    fn session_in(&self, headers: &HeaderMap) -> Option<String> {
        let mut cookies = headers
            .get_all(http::header::COOKIE)
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'));
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&self.cookie)?.strip_prefix('=')).map(hash)
    }

    /// The session's CSRF token, if the request is signed in.
    pub(super) fn csrf_token(&self, headers: &HeaderMap) -> Option<String> {
        self.sessions
            .lock()
            .get(&self.session_in(headers)?)
            .filter(|(started, _)| started.elapsed() < SESSION_TIME)
            .map(|(_, csrf)| csrf.clone())
    }

    pub(super) fn dismiss(&self, headers: &HeaderMap) {
        self.session_in(headers).map(|session| self.sessions.lock().remove(&session));
    }
}
