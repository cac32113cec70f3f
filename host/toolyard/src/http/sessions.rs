//! Sessions for clients from before 2026-07-28. One is never required, and never a credential.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Refused;
use crate::caller::Caller;
use crate::session::Session;

pub(super) const HEADER: &str = "mcp-session-id";
/// Tells our ids from those of other servers, even after a restart.
const PREFIX: &str = "yard-session-";
const MAX_SESSIONS: usize = 10_000;
/// The limit for each caller, so that no caller can push out everyone else's sessions.
const MAX_SESSIONS_EACH: usize = 1000;
const IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Entry>>);

struct Entry {
    session: Arc<Session>,
    owner: Arc<str>,
    used: Instant,
    /// Ends the session's GET stream when another takes its place.
    stream: Option<DropGuard>,
    _end_on_removal: DropGuard,
}

pub(super) fn id_in(headers: &HeaderMap) -> Option<&str> {
    headers.get(HEADER)?.to_str().ok().filter(|id| id.starts_with(PREFIX))
}

impl Sessions {
    /// Starts a session, and returns it with its id.
    pub fn open(&self, caller: &Caller, closing: &CancellationToken) -> (String, Arc<Session>) {
        let session = Arc::new(Session::within(closing));
        // The journal has only the start, since it may be handed to others.
        let id = format!("{PREFIX}{}{}", session.id, hex::encode(rand::random::<[u8; 16]>()));
        let mut sessions = self.0.lock();
        let is_own = |entry: &Entry| entry.owner == caller.identity;
        let has_too_many = sessions.len() >= MAX_SESSIONS_EACH
            && sessions.values().filter(|entry| is_own(entry)).count() >= MAX_SESSIONS_EACH;
        if has_too_many || sessions.len() >= MAX_SESSIONS {
            let oldest = sessions
                .iter()
                .filter(|(_, entry)| !has_too_many || is_own(entry))
                .min_by_key(|(_, entry)| entry.used)
                .map(|(id, _)| id.clone());
            if let Some(oldest) = oldest {
                sessions.remove(&oldest);
            }
        }
        let _end_on_removal = session.ended.clone().drop_guard();
        sessions.insert(
            id.clone(),
            Entry {
                session: session.clone(),
                owner: caller.identity.clone(),
                used: Instant::now(),
                stream: None,
                _end_on_removal,
            },
        );
        (id, session)
    }

    /// The caller's session that the headers name. Anyone else's id is ignored.
    pub fn find(&self, headers: &HeaderMap, caller: &Caller) -> Result<Option<Arc<Session>>, Refused> {
        let Some(id) = id_in(headers) else { return Ok(None) };
        let mut sessions = self.0.lock();
        match sessions.get_mut(id).filter(|entry| entry.used.elapsed() < IDLE_TIMEOUT) {
            Some(entry) if entry.owner == caller.identity => {
                entry.used = Instant::now();
                Ok(Some(entry.session.clone()))
            }
            Some(_) => Ok(None),
            None => {
                sessions.remove(id);
                Err(Refused::new(
                    StatusCode::NOT_FOUND,
                    "this session has ended; send `initialize` again",
                ))
            }
        }
    }

    pub fn close(&self, headers: &HeaderMap) {
        if let Some(id) = id_in(headers) {
            self.0.lock().remove(id);
        }
    }

    /// A token that ends with the session, or when a newer stream opens.
    pub fn claim_stream(&self, headers: &HeaderMap, session: &Session) -> CancellationToken {
        let token = session.ended.child_token();
        if let Some(entry) = self.0.lock().get_mut(id_in(headers).unwrap_or_default()) {
            entry.stream = Some(token.clone().drop_guard());
        }
        token
    }
}
