//! One client that sends a message on each line, whatever carries the lines.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::task::TaskTracker;
use toolyard_journal::Counted;
use toolyard_protocol::{ErrorKind, Incoming, MAX_MESSAGE_BYTES, Message, Revision, RpcError};

use super::Backlog;
use crate::caller::Caller;
use crate::dispatch::Reply;
use crate::link::{Link, Outbox};
use crate::session::Session;
use crate::state::HostState;
use crate::{dispatch, subscription};

/// The most of a line that is read: a message of the largest size, and its line break.
pub(crate) const MAX_LINE_BYTES: u64 = MAX_MESSAGE_BYTES as u64 + 2;
/// Messages that may wait for a slow reader before their sender has to.
const OUTBOX_SIZE: usize = 16;

/// What a line holds.
pub(crate) enum Line<'a> {
    Blank,
    Message(&'a [u8]),
    /// If it has no line break yet, the rest is still to be skipped.
    TooLarge,
}

impl<'a> Line<'a> {
    pub fn of(line: &'a [u8]) -> Self {
        let text = line
            .strip_suffix(b"\n")
            .map_or(line, |text| text.strip_suffix(b"\r").unwrap_or(text));
        if text.len() > MAX_MESSAGE_BYTES {
            Self::TooLarge
        } else if text.trim_ascii().is_empty() {
            Self::Blank
        } else {
            Self::Message(text)
        }
    }
}

pub(crate) struct Peer {
    host: Arc<HostState>,
    link: Link,
    pub session: Arc<Session>,
    pub outbox: Outbox,
    pub backlog: Arc<Backlog>,
    /// The requests that have not been answered yet.
    pub tasks: TaskTracker,
    is_relaying: bool,
}

impl Peer {
    /// Also returns the messages for the client. `is_behind` says when it has too many of those still to read.
    pub fn new(
        host: &Arc<HostState>,
        caller: Caller,
        is_behind: watch::Receiver<bool>,
    ) -> (Self, mpsc::Receiver<Vec<u8>>) {
        let session = Arc::new(Session::within(&host.lifecycle.closing));
        let (outbox, outgoing) = mpsc::channel(OUTBOX_SIZE);
        let peer = Self {
            host: host.clone(),
            link: Link {
                is_behind: Some(is_behind),
                ..Link::direct(Arc::new(caller)).in_session(Some(session.clone()))
            },
            session,
            outbox,
            backlog: Backlog::new(host.budgets.memory.total()),
            tasks: TaskTracker::new(),
            is_relaying: false,
        };
        (peer, outgoing)
    }

    pub fn too_large() -> Vec<u8> {
        Reply::error(None, &RpcError::too_large(), Revision::UNSTATED).json
    }

    /// Whether the backlog has room for a message. Answers and notifications always pass, since waiting requests may
    /// need them.
    pub fn has_room_for(&self, incoming: &Incoming, size: usize) -> bool {
        self.backlog.has_room(size)
            || !incoming
                .messages()
                .iter()
                .any(|message| matches!(message, Message::Request(_)))
    }

    /// The answer to requests that there is no room for.
    pub fn refuse(&self, incoming: &Incoming) -> Vec<u8> {
        self.host.recorder.count(Counted::RateLimited);
        let busy = "the host is busy: too many requests are waiting, so this one was not run; send it again when some have been answered";
        let id = if let Incoming::One(Message::Request(request)) = incoming {
            Some(&request.id)
        } else {
            None
        };
        Reply::error(id, &RpcError::new(ErrorKind::Internal, busy), Revision::UNSTATED).json
    }

    /// The work of answering, and whether that may put other messages in the outbox first.
    pub fn handle(&mut self, incoming: Incoming) -> (impl Future<Output = Option<Reply>> + Send + use<>, bool) {
        if matches!(incoming, Incoming::One(Message::Initialized)) && !self.is_relaying {
            self.is_relaying = true;
            self.relay_changes();
        }
        let host = self.host.clone();
        let mut link = self.link.clone();
        let streams = link.may_stream(&incoming);
        link.outbox = streams.then(|| self.outbox.clone());
        (async move { dispatch::handle(&host, &link, incoming).await }, streams)
    }

    /// Finishes the work on a message of this size in a task, and puts its answer in the outbox.
    pub fn answer_later(&self, work: impl Future<Output = Option<Reply>> + Send + 'static, size: usize) {
        let outbox = self.outbox.clone();
        let waiting = self.backlog.add(size);
        self.tasks.spawn(async move {
            let _waiting = waiting;
            if let Some(reply) = work.await {
                _ = outbox.send(reply.json).await;
            }
        });
    }

    fn relay_changes(&self) {
        let host = self.host.clone();
        let caller = self.link.caller.clone();
        let session = self.session.clone();
        let outbox = self.outbox.clone();
        self.tasks.spawn(async move {
            let relay = subscription::relay(&host, &caller, &outbox, None, &session);
            session.ended.run_until_cancelled(relay).await;
        });
    }
}
