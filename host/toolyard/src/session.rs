//! What the host remembers of a client between its requests.

mod id;
mod registry;
mod relay;

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use futures_util::poll;
pub(crate) use id::SessionId;
use parking_lot::{Mutex, MutexGuard};
pub(crate) use registry::{Lookup, Sessions};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{broadcast, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolyard_protocol::notification::Interests;
use toolyard_protocol::params::Initialize;
use toolyard_protocol::{ClientInfo, Id, LogLevel, Revision};

use crate::servers::Unasked;

/// The client's `result`, or its `error`.
type Answer = Result<Box<RawValue>, Box<RawValue>>;

/// One stdio connection, or one HTTP session.
pub(crate) struct Session {
    /// How the journal names it.
    pub id: Arc<str>,
    /// How the hosts of a cluster name it to each other. Only an HTTP session has one.
    key: Option<String>,
    pub client: OnceLock<ClientInfo>,
    state: Mutex<State>,
    pub ended: CancellationToken,
    unasked: OnceLock<broadcast::Sender<Unasked>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub revision: Option<Revision>,
    pub capabilities: Option<Arc<str>>,
    pub log_level: Option<LogLevel>,
    pub interests: Interests,
    /// What follows each resource of a server that the client has subscribed to.
    pub watches: HashMap<String, AbortOnDropHandle<()>>,
    running: HashMap<Id, CancellationToken>,
    questions: HashMap<Id, Question>,
}

/// A question that the client has yet to answer.
struct Question {
    waiting: oneshot::Sender<Answer>,
    /// The pieces of its answer that another host has passed on so far, by their place.
    pieces: BTreeMap<usize, String>,
}

impl Session {
    /// A session that ends, at the latest, when `parent` is cancelled.
    pub fn within(parent: &CancellationToken) -> Self {
        Self {
            id: hex::encode(rand::random::<[u8; 6]>()).into(),
            key: None,
            client: OnceLock::new(),
            state: Mutex::default(),
            ended: parent.child_token(),
            unasked: OnceLock::new(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Takes what servers have for the client between its requests, to whichever stream it has open.
    pub fn unasked(&self) -> &broadcast::Sender<Unasked> {
        self.unasked.get_or_init(Unasked::channel)
    }

    /// Keeps what a handshake said.
    pub fn begin(&self, revision: Revision, offer: &Initialize) {
        const MAX_CAPABILITY_BYTES: usize = 1024;
        // Only what can be asked is kept, so that a session is small whatever the client sent.
        let mut declared: serde_json::Map<String, Value> = offer
            .capabilities
            .as_ref()
            .and_then(|raw| serde_json::from_str(raw.get()).ok())
            .unwrap_or_default();
        declared.retain(|key, value| {
            ["elicitation", "sampling", "roots", "extensions"].contains(&key.as_str())
                && value.to_string().len() <= MAX_CAPABILITY_BYTES
        });
        if let Some(client) = offer.client_info.as_deref().and_then(ClientInfo::read) {
            _ = self.client.set(client);
        }
        let mut state = self.state();
        state.capabilities = (!declared.is_empty()).then(|| Value::from(declared).to_string().into());
        state.revision = Some(revision);
        state.interests = Interests::every_list();
    }

    /// Runs a request unless the client cancels it.
    pub async fn cancellable<T>(&self, id: &Id, mut work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        // Most requests end without ever waiting, and then there is nothing to register.
        if let std::task::Poll::Ready(done) = poll!(work.as_mut()) {
            return Some(done);
        }
        let token = CancellationToken::new();
        self.state().running.insert(id.clone(), token.clone());
        scopeguard::defer! { self.state().running.remove(id); }
        token.run_until_cancelled(work).await.filter(|_| !token.is_cancelled())
    }

    /// Cancels a request, and says whether it was running in this process.
    fn cancel(&self, id: &Id) -> bool {
        let state = self.state();
        let Some(token) = state.running.get(id) else {
            return false;
        };
        token.cancel();
        true
    }

    /// Waits for the answer to the request that `send` puts to the client under this id.
    pub async fn ask(&self, id: &Id, send: impl Future<Output = bool>) -> Option<Answer> {
        let (waiting, receiver) = oneshot::channel();
        let pieces = BTreeMap::new();
        self.state().questions.insert(id.clone(), Question { waiting, pieces });
        scopeguard::defer! { self.state().questions.remove(id); }
        self.ended
            .run_until_cancelled(async { if send.await { receiver.await.ok() } else { None } })
            .await
            .flatten()
    }

    fn take_question(&self, id: &Id) -> Option<Question> {
        self.state().questions.remove(id)
    }
}
