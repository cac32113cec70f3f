//! Sessions for HTTP clients from before 2026-07-28. One is never required, and never a credential.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolyard_store::Store;

use super::relay::Event;
use super::{Session, SessionId, id};
use crate::caller::Caller;
use crate::storage::Storage;

const MAX_SESSIONS: usize = 10_000;
/// The limit for each caller, so that no caller can push out everyone else's sessions.
const MAX_SESSIONS_EACH: usize = 1000;

/// The sessions that this process has met, by their keys. One that it has dropped is taken up again from its id.
pub(crate) struct Sessions {
    entries: Mutex<Entries>,
    /// The store through which the other hosts of a cluster are reached.
    pub(super) cluster: Option<Arc<dyn Store>>,
}

type Entries = HashMap<String, Entry>;

struct Entry {
    session: Arc<Session>,
    owner: Arc<str>,
    used: Instant,
    is_deleted: bool,
    /// Ends the session's GET stream when another takes its place.
    stream: Option<DropGuard>,
    _end_on_removal: DropGuard,
}

/// What a session's id stands for, to the caller who sent it.
pub(crate) enum Lookup {
    Own(Arc<Session>),
    /// The client has ended it.
    Deleted,
    /// It is another caller's, or none of ours.
    Foreign,
}

fn make_room(entries: &mut Entries, caller: &Caller) {
    let is_own = |entry: &Entry| entry.owner == caller.identity;
    let has_too_many = entries.len() >= MAX_SESSIONS_EACH
        && entries.values().filter(|entry| is_own(entry)).count() >= MAX_SESSIONS_EACH;
    if has_too_many || entries.len() >= MAX_SESSIONS {
        let oldest = entries
            .iter()
            .filter(|(_, entry)| !has_too_many || is_own(entry))
            .min_by_key(|(_, entry)| entry.used)
            .map(|(key, _)| key.clone());
        if let Some(oldest) = oldest {
            entries.remove(&oldest);
        }
    }
}

fn insert(entries: &mut Entries, key: &str, caller: &Caller, closing: &CancellationToken) -> Arc<Session> {
    make_room(entries, caller);
    let session = Arc::new(Session {
        // The journal has only the name, since it may be handed to others.
        id: id::name_in(key).into(),
        key: Some(key.into()),
        ..Session::within(closing)
    });
    let entry = Entry {
        session: session.clone(),
        owner: caller.identity.clone(),
        used: Instant::now(),
        is_deleted: false,
        stream: None,
        _end_on_removal: session.ended.clone().drop_guard(),
    };
    entries.insert(key.into(), entry);
    session
}

impl Sessions {
    pub fn new(storage: Option<&Storage>) -> Self {
        let shared = storage.filter(|storage| storage.is_in_cluster());
        Self {
            entries: Mutex::default(),
            cluster: shared.map(|storage| storage.store.clone()),
        }
    }

    pub fn open(&self, caller: &Caller, closing: &CancellationToken) -> Arc<Session> {
        insert(&mut self.entries.lock(), &id::new_key(caller), caller, closing)
    }

    pub fn find(&self, id: SessionId, caller: &Caller, closing: &CancellationToken) -> Lookup {
        let mut entries = self.entries.lock();
        match entries.get_mut(id.key) {
            Some(entry) if entry.owner != caller.identity => return Lookup::Foreign,
            Some(entry) if entry.is_deleted => return Lookup::Deleted,
            // It has ended if the listener that it came through has closed.
            Some(entry) if !entry.session.ended.is_cancelled() => {
                entry.used = Instant::now();
                return Lookup::Own(entry.session.clone());
            }
            _ => {}
        }
        let Some((revision, offer)) = id.handshake().filter(|_| id.belongs_to(caller)) else {
            return Lookup::Foreign;
        };
        let session = insert(&mut entries, id.key, caller, closing);
        session.begin(revision, &offer);
        Lookup::Own(session)
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<Session>> {
        self.entries.lock().get(key).map(|entry| entry.session.clone())
    }

    /// Ends a session at its client's wish, on every host that has it.
    pub fn delete(&self, session: &Session) {
        self.delete_here(session);
        self.relay(session, [Event::Deleted]);
    }

    pub(super) fn delete_here(&self, session: &Session) {
        self.change(session, |entry| entry.is_deleted = true);
        session.ended.cancel();
        session.state().watches.clear();
    }

    /// A token that ends with the session, or when a newer stream opens.
    pub fn claim_stream(&self, session: &Session) -> CancellationToken {
        let token = session.ended.child_token();
        self.change(session, |entry| entry.stream = Some(token.clone().drop_guard()));
        token
    }

    fn change(&self, session: &Session, change: impl FnOnce(&mut Entry)) {
        let mut entries = self.entries.lock();
        if let Some(entry) = session.key.as_ref().and_then(|key| entries.get_mut(key)) {
            change(entry);
        }
    }
}
