//! Who sent a message, and the ways back to them.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use toolyard_protocol::abilities::Abilities;
use toolyard_protocol::headers::Headers;
use toolyard_protocol::{ClientInfo, Incoming, Message, Meta, Method, Revision};

use crate::caller::Caller;
use crate::servers::Party;
use crate::session::Session;
use crate::state::HostState;

/// Messages for the client that come before an answer. It is bounded, so a sender waits for a slow reader.
pub(crate) type Outbox = mpsc::Sender<Vec<u8>>;

/// Who sent a message, and the ways back to them.
#[derive(Clone)]
pub(crate) struct Link {
    pub caller: Arc<Caller>,
    pub session: Option<Arc<Session>>,
    /// A task outlives its session, and its entry still names that.
    pub session_id: Option<Arc<str>>,
    pub address: Option<IpAddr>,
    pub outbox: Option<Outbox>,
    pub headers: Option<HttpHeaders>,
    /// Over HTTP, this is cancelled when the connection is lost or its listener closes.
    pub departed: Option<Arc<CancellationToken>>,
    /// Whether the client has too many answers still to read. Only stdio and other streams report this.
    pub is_behind: Option<watch::Receiver<bool>>,
}

#[derive(Clone)]
pub(crate) struct HttpHeaders(pub http::HeaderMap);

impl Headers for HttpHeaders {
    fn get(&self, name: &str) -> Option<Option<&str>> {
        // A request has few headers, so comparing their names is quicker than parsing and hashing this one.
        let mut values = self
            .0
            .iter()
            .filter(|(given, _)| given.as_str() == name)
            .map(|(_, value)| value);
        values
            .next()
            .map(|value| value.to_str().ok().filter(|_| values.next().is_none()).map(str::trim))
    }
}

impl Link {
    pub fn direct(caller: Arc<Caller>) -> Self {
        Self {
            address: caller.address,
            caller,
            session: None,
            session_id: None,
            outbox: None,
            headers: None,
            departed: None,
            is_behind: None,
        }
    }

    pub fn in_session(self, session: Option<Arc<Session>>) -> Self {
        Self {
            session_id: session.as_ref().map(|session| session.id.clone()),
            session,
            ..self
        }
    }

    /// Resolves once nobody is left to take an answer.
    pub async fn abandoned(&self) {
        let tokens = self
            .session
            .iter()
            .map(|session| &session.ended)
            .chain(self.departed.as_deref());
        let endings: Vec<_> = tokens.map(|token| Box::pin(token.cancelled())).collect();
        if endings.is_empty() {
            return std::future::pending().await;
        }
        futures_util::future::select_all(endings).await;
    }

    pub fn version_header(&self) -> Option<&str> {
        self.headers
            .as_ref()?
            .get("mcp-protocol-version")
            .map(Option::unwrap_or_default)
    }

    pub fn negotiated(&self) -> Option<Revision> {
        self.session.as_ref()?.state().revision
    }

    /// Whether answering could involve any message but the answer.
    pub fn may_stream(&self, incoming: &Incoming) -> bool {
        let may_stream = |message: &Message| {
            let Message::Request(request) = message else {
                return false;
            };
            let runs_a_plugin = matches!(
                request.method,
                Method::CallTool | Method::ReadResource | Method::GetPrompt | Method::Complete
            );
            let has_use = |session: &Arc<Session>| {
                let state = session.state();
                state.log_level.is_some() || state.capabilities.is_some()
            };
            let meta = &request.meta;
            request.method == Method::Listen
                || runs_a_plugin
                    && (meta.progress_token.is_some()
                        || meta.log_level.is_some()
                        || self.session.as_ref().is_some_and(has_use))
        };
        incoming.messages().iter().any(may_stream)
    }
}

/// Where a call comes from, for the journal.
#[derive(Default)]
pub(crate) struct Sender<'a> {
    pub client: Option<Cow<'a, ClientInfo>>,
    pub session: Option<&'a str>,
    pub address: Option<IpAddr>,
}

/// What every step of answering one request needs.
#[derive(Clone, Copy)]
pub(crate) struct RequestContext<'a> {
    pub host: &'a Arc<HostState>,
    pub link: &'a Link,
    pub meta: &'a Meta,
    pub revision: Revision,
}

impl<'a> RequestContext<'a> {
    pub fn sender(&self) -> Sender<'a> {
        let link = self.link;
        let of_session = || link.session.as_ref()?.client.get();
        let named = self
            .meta
            .client
            .as_ref()
            .or_else(of_session)
            .or(link.caller.client.as_ref());
        let user_agent = || ClientInfo::of_user_agent(link.headers.as_ref()?.get("user-agent")??).map(Cow::Owned);
        Sender {
            client: named.map(Cow::Borrowed).or_else(user_agent),
            session: link.session_id.as_deref(),
            address: link.address,
        }
    }

    /// What the client has declared, as JSON: on this request, or before 2026-07-28 for its session.
    pub fn capabilities(&self) -> Option<Arc<str>> {
        if !self.revision.is_stateless() {
            return self.link.session.as_ref()?.state().capabilities.clone();
        }
        let declared = self.meta.capabilities.as_deref().map(|raw| raw.get());
        declared.filter(|text| *text != "{}").map(Into::into)
    }

    /// Whom a server works for in this request.
    pub fn party(&self) -> Party {
        let capabilities = self.capabilities().and_then(|text| serde_json::from_str(&text).ok());
        let session = self.link.session.as_ref().filter(|_| !self.revision.is_stateless());
        Party {
            caller: self.link.caller.clone(),
            abilities: Abilities::read(&capabilities.unwrap_or_default()),
            unasked: session.map(|session| session.unasked().clone()),
        }
    }

    /// Where a browser finds this host, if the request came over HTTP.
    pub fn site(&self) -> Option<String> {
        self.host.access.auth().config.site_for(&self.link.headers.as_ref()?.0)
    }
}
