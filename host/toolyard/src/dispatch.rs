//! From a decoded message to its answer, for every transport.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::stream::{self, StreamExt};
use tokio::sync::{mpsc, watch};
use toolyard_protocol::headers::{self, Headers};
use toolyard_protocol::listing::{self, Kind};
use toolyard_protocol::result::Caching;
use toolyard_protocol::{Id, Incoming, Message, Method, Params, Request, Revision, RpcError, handshake, respond};

use crate::host::Shared;
use crate::session::Session;
use crate::{Caller, call, subscription};

/// A dropped plugin should show within a second, even to a client that only caches.
const LIST_TTL_MS: u64 = 1000;
/// A batch's answer is held whole, so its requests run a few at a time and stop at a size.
const BATCH_WIDTH: usize = 8;
const MAX_BATCH_ANSWER_BYTES: usize = 32 << 20;

/// Messages for the client that come before an answer. It is bounded, so a sender waits for a slow reader.
pub(crate) type Outbox = mpsc::Sender<Vec<u8>>;

/// Who sent a message, and the ways back to them.
#[derive(Clone)]
pub(crate) struct Link {
    pub caller: Arc<Caller>,
    pub session: Option<Arc<Session>>,
    pub outbox: Option<Outbox>,
    pub headers: Option<HttpHeaders>,
    /// Whether the client has too many answers still to read, where that is the host's to watch.
    pub is_behind: Option<watch::Receiver<bool>>,
}

#[derive(Clone)]
pub(crate) struct HttpHeaders(pub http::HeaderMap);

impl Headers for HttpHeaders {
    fn get(&self, name: &str) -> Option<Option<&str>> {
        // A request has few headers, so comparing their names is quicker than parsing and hashing this one.
        let mut values = self.0.iter().filter(|(given, _)| given.as_str() == name).map(|(_, value)| value);
        values.next().map(|value| value.to_str().ok().filter(|_| values.next().is_none()).map(str::trim))
    }
}

/// A JSON-RPC response, with the HTTP status that suits it.
pub(crate) struct Reply {
    pub json: Vec<u8>,
    pub status: u16,
}

impl Reply {
    pub fn error(id: Option<&Id>, error: &RpcError, revision: Revision) -> Self {
        Self { json: respond(id, Err(error), revision), status: error.http_status(revision) }
    }
}

impl Link {
    pub fn direct(caller: Arc<Caller>) -> Self {
        Self { caller, session: None, outbox: None, headers: None, is_behind: None }
    }

    fn version_header(&self) -> Option<&str> {
        self.headers.as_ref()?.get("mcp-protocol-version").map(Option::unwrap_or_default)
    }

    fn negotiated(&self) -> Option<Revision> {
        self.session.as_ref()?.state().revision
    }

    /// Whether answering could involve any message but the answer.
    pub fn may_stream(&self, incoming: &Incoming) -> bool {
        let may_stream = |message: &Message| {
            let Message::Request(request) = message else { return false };
            let runs_a_plugin = matches!(
                request.method,
                Method::CallTool | Method::ReadResource | Method::GetPrompt | Method::Complete
            );
            let has_use = |session: &Arc<Session>| {
                let state = session.state();
                state.log_level.is_some() || state.capabilities.is_some()
            };
            let meta = &request.params.meta;
            request.method == Method::Listen
                || runs_a_plugin
                    && (meta.progress_token.is_some()
                        || meta.log_level.is_some()
                        || self.session.as_ref().is_some_and(has_use))
        };
        incoming.messages().iter().any(may_stream)
    }
}

/// Handles one line or HTTP body. Notifications and cancelled requests get no reply.
pub(crate) async fn handle(host: &Arc<Shared>, link: &Link, incoming: Incoming) -> Option<Reply> {
    match incoming {
        Incoming::One(message) => handle_one(host, link, message).await,
        Incoming::Batch(messages) => Box::pin(handle_batch(host, link, messages)).await,
    }
}

async fn handle_batch(host: &Arc<Shared>, link: &Link, messages: Vec<Message>) -> Option<Reply> {
    if let Err(error) = toolyard_protocol::check_batch(&messages, link.version_header(), link.negotiated()) {
        return Some(Reply::error(None, &error, Revision::UNSTATED));
    }
    let written = AtomicUsize::new(0);
    let handle = |message| {
        let is_over_budget = written.load(Relaxed) > MAX_BATCH_ANSWER_BYTES;
        async move {
            match message {
                Message::Request(request) if is_over_budget => {
                    let error = format!(
                        "this request was not run, because the batch's answer has passed {} MiB; send it by itself",
                        MAX_BATCH_ANSWER_BYTES >> 20
                    );
                    Some(Reply::error(Some(&request.id), &RpcError::invalid_request(error), Revision::UNSTATED))
                }
                message => handle_one(host, link, message).await,
            }
        }
    };
    let (mut replies, mut json) = (stream::iter(messages).map(handle).buffered(BATCH_WIDTH), Vec::new());
    while let Some(reply) = replies.next().await {
        for reply in reply.iter() {
            json.push(if json.is_empty() { b'[' } else { b',' });
            json.extend_from_slice(&reply.json);
        }
        written.store(json.len(), Relaxed);
    }
    (!json.is_empty()).then(|| {
        json.push(b']');
        Reply { json, status: 200 }
    })
}

async fn handle_one(host: &Arc<Shared>, link: &Link, message: Message) -> Option<Reply> {
    let request = match (message, &link.session) {
        (Message::Request(request), _) => request,
        (Message::Invalid(rejected), _) => {
            return Some(Reply::error(rejected.id.as_ref(), &rejected.error, Revision::UNSTATED));
        }
        (Message::Cancelled(id), Some(session)) => {
            session.cancel(&id);
            return None;
        }
        (Message::Response(id, answer), Some(session)) => {
            session.answer(&id, answer);
            return None;
        }
        _ => return None,
    };
    let revision = match request.revision(link.version_header(), link.negotiated()) {
        Ok(revision) => revision,
        Err(error) => return Some(Reply::error(Some(&request.id), &error, Revision::NEWEST)),
    };
    let work = pin!(answer(host, link, &request, revision));
    let outcome = match &link.session {
        Some(session) => session.cancellable(&request.id, work).await?,
        None => work.await,
    };
    Some(match outcome {
        Ok(result) => Reply { json: respond(Some(&request.id), Ok(result), revision), status: 200 },
        Err(error) => Reply::error(Some(&request.id), &error, revision),
    })
}

async fn answer(host: &Arc<Shared>, link: &Link, request: &Request, revision: Revision) -> Result<Vec<u8>, RpcError> {
    let Request { id, method, params } = request;
    link.headers.iter().try_for_each(|http| headers::check(request, revision, http))?;
    let empty = |()| b"{}".to_vec();
    // All but tool calls are boxed, which keeps the future of a tool call small.
    match method {
        _ if !method.exists_in(revision) => Err(method.not_found()),
        Method::CallTool => call::call_tool(host, link, params, revision).await,
        Method::List(kind) => Box::pin(list(host, &link.caller, *kind, params, revision)).await,
        Method::ReadResource => Box::pin(call::read_resource(host, link, params, revision)).await,
        Method::GetPrompt => Box::pin(call::get_prompt(host, link, params, revision)).await,
        Method::Complete => Box::pin(call::complete(host, link, params, revision)).await,
        Method::Listen => Box::pin(subscription::listen(host, link, id, params)).await,
        Method::Subscribe | Method::Unsubscribe => {
            Box::pin(subscription::set(host, link, params, *method == Method::Subscribe)).await.map(empty)
        }
        Method::Initialize => {
            link.session.iter().for_each(|session| session.begin(revision, params.capabilities.as_deref()));
            Ok(handshake::initialize(revision))
        }
        Method::SetLogLevel => {
            let level = params.level.ok_or_else(|| RpcError::invalid_params("`level` is missing"))?;
            link.session.iter().for_each(|session| session.state().log_level = Some(level));
            Ok(empty(()))
        }
        Method::Discover => Ok(handshake::discover()),
        Method::Ping => Ok(empty(())),
        Method::Unknown(_) => Err(method.not_found()),
    }
}

async fn list(
    host: &Shared,
    caller: &Caller,
    kind: Kind,
    params: &Params,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    let catalog = host.listable().await;
    let items = catalog.visible(kind, caller).map(|item| (&*item.name, item.rendered(revision)));
    listing::page(
        kind,
        items,
        params.cursor.as_deref(),
        revision,
        Caching { ttl_ms: LIST_TTL_MS, public: caller.is_everyone() },
    )
}
