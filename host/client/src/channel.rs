//! One open way to a server, whichever transport it is.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use tokio::time::timeout;

use crate::message::Outgoing;
use crate::old_sse::OldSse;
use crate::streamable::Streamable;
use crate::{Error, Pipe};

/// How long a message that nobody waits for may take to be sent.
pub(crate) const PARTING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) enum Channel {
    Pipe(Arc<Pipe>),
    Streamable(Arc<Streamable>),
    OldSse(Arc<OldSse>),
}

impl Channel {
    pub async fn exchange(&self, request: Outgoing<'_>) -> Result<String, Error> {
        match self {
            Self::Pipe(pipe) => pipe.exchange(request).await,
            Self::Streamable(session) => Box::pin(session.exchange(request)).await,
            Self::OldSse(session) => Box::pin(session.exchange(request)).await,
        }
    }

    pub async fn notify(&self, json: Vec<u8>, forwarded: Option<&HeaderValue>) -> Result<(), Error> {
        match self {
            Self::Pipe(pipe) => pipe.send(json).await,
            Self::Streamable(session) => session.notify(json, forwarded).await,
            Self::OldSse(session) => session.notify(json, forwarded).await,
        }
    }

    /// Whether an HTTP session is over, so that a new one is needed.
    pub fn has_expired(&self) -> bool {
        match self {
            Self::Pipe(_) => false,
            Self::Streamable(session) => session.inbox.has_ended(),
            Self::OldSse(session) => session.inbox.has_ended(),
        }
    }

    /// Resolves once nothing more can come by it.
    pub async fn ended(&self) {
        match self {
            Self::Pipe(pipe) => pipe.closed().await,
            Self::Streamable(session) => session.inbox.ended.cancelled().await,
            Self::OldSse(session) => session.inbox.ended.cancelled().await,
        }
    }

    /// Ends an HTTP session. A pipe belongs to its process, and stays as it is.
    pub async fn end_session(&self, forwarded: Option<&HeaderValue>) {
        match self {
            Self::Streamable(session) if !self.has_expired() => {
                let _in_any_case = scopeguard::guard(session, |session| session.inbox.end(&Error::session_ended()));
                _ = timeout(PARTING_TIME, session.delete(forwarded)).await;
            }
            Self::OldSse(session) => session.inbox.end(&Error::session_ended()),
            Self::Streamable(_) | Self::Pipe(_) => {}
        }
    }
}

/// Runs `work` in the background, from a destructor too. Without a runtime it is left undone.
pub(crate) fn in_background(work: impl Future<Output = impl Sized> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async { _ = timeout(PARTING_TIME, work).await });
    }
}
