//! From a decoded message to its answer, for every transport.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use toolyard_protocol::listing::{self, Kind};
use toolyard_protocol::result::Caching;
use toolyard_protocol::{Id, Incoming, Message, Params, Request, Revision, RpcError, handshake, headers, respond};

use crate::catalog::Loading;
use crate::link::{Link, RequestContext};
use crate::state::HostState;
use crate::{call, subscription};

/// A dropped plugin should show within a second, even to a client that only caches.
const LIST_TTL_MS: u64 = 1000;
/// Some clients wait only 1.5 seconds for the handshake.
const GREETING_TIME: Duration = Duration::from_secs(1);
/// A batch's answer is held whole, so its requests run a few at a time and stop at a size.
const BATCH_WIDTH: usize = 8;
const MAX_BATCH_ANSWER_BYTES: usize = 32 << 20;

/// A JSON-RPC response, with the HTTP status that suits it.
pub(crate) struct Reply {
    pub json: Vec<u8>,
    pub status: u16,
}

impl Reply {
    pub fn error(id: Option<&Id>, error: &RpcError, revision: Revision) -> Self {
        Self {
            json: respond(id, Err(error), revision),
            status: error.http_status(revision),
        }
    }
}

/// Handles one line or HTTP body. Notifications and cancelled requests get no reply.
pub(crate) async fn handle(host: &Arc<HostState>, link: &Link, incoming: Incoming) -> Option<Reply> {
    match incoming {
        Incoming::One(message) => handle_one(host, link, message).await,
        Incoming::Batch(messages) => Box::pin(handle_batch(host, link, messages)).await,
    }
}

async fn handle_batch(host: &Arc<HostState>, link: &Link, messages: Vec<Message>) -> Option<Reply> {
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
                    Some(Reply::error(
                        Some(&request.id),
                        &RpcError::invalid_request(error),
                        Revision::UNSTATED,
                    ))
                }
                message => handle_one(host, link, message).await,
            }
        }
    };
    let mut replies = stream::iter(messages).map(handle).buffered(BATCH_WIDTH);
    let mut json = Vec::new();
    while let Some(reply) = replies.next().await {
        if let Some(reply) = reply {
            json.push(if json.is_empty() { b'[' } else { b',' });
            json.extend_from_slice(&reply.json);
        }
        written.store(json.len(), Relaxed);
    }
    if json.is_empty() {
        return None;
    }
    json.push(b']');
    Some(Reply { json, status: 200 })
}

async fn handle_one(host: &Arc<HostState>, link: &Link, message: Message) -> Option<Reply> {
    let request = match (message, &link.session) {
        (Message::Request(request), _) => request,
        (Message::Invalid(rejected), _) => {
            return Some(Reply::error(rejected.id.as_ref(), &rejected.error, Revision::UNSTATED));
        }
        (Message::Cancelled(id), Some(session)) => {
            host.sessions.cancel(session, id);
            return None;
        }
        (Message::Response(id, answer), Some(session)) => {
            host.sessions.answer(session, id, answer);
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
        Ok(result) => Reply {
            json: respond(Some(&request.id), Ok(result), revision),
            status: 200,
        },
        Err(error) => Reply::error(Some(&request.id), &error, revision),
    })
}

async fn answer(
    host: &Arc<HostState>,
    link: &Link,
    request: &Request,
    revision: Revision,
) -> Result<Vec<u8>, RpcError> {
    if let Some(http) = &link.headers {
        headers::check(request, revision, http)?;
    }
    if !request.method.exists_in(revision) {
        return Err(request.method.not_found());
    }
    let context = RequestContext {
        host,
        link,
        meta: &request.meta,
        revision,
    };
    let empty = |()| b"{}".to_vec();
    // All but tool calls are boxed, which keeps the future of a tool call small.
    match request.params.as_ref().map_err(RpcError::clone)? {
        Params::CallTool(params) if revision.is_stateless() && request.meta.takes_tasks() => {
            Box::pin(call::call_tool_as_task(context, params)).await
        }
        Params::CallTool(params) => call::call_tool(context, params).await,
        Params::Task(id, action) => Box::pin(call::act_on_task(context, id, action)).await,
        Params::ListSkills(cursor) => Box::pin(call::list_skills(context, cursor.as_deref())).await,
        Params::GetSkill(uri) => Box::pin(call::get_skill(context, uri)).await,
        Params::ReadDirectory { uri, cursor } => Box::pin(call::read_directory(context, uri, cursor.as_deref())).await,
        Params::List { kind, cursor } => Box::pin(list(context, *kind, cursor.as_deref())).await,
        Params::ReadResource(params) => Box::pin(call::read_resource(context, params)).await,
        Params::GetPrompt(params) => Box::pin(call::get_prompt(context, params)).await,
        Params::Complete(params) => Box::pin(call::complete(context, params)).await,
        Params::Listen(interests) => Box::pin(subscription::listen(context, &request.id, interests)).await,
        Params::Subscribe(uri) => Box::pin(subscription::subscribe(context, uri)).await.map(empty),
        Params::Unsubscribe(uri) => {
            subscription::unsubscribe(link, uri);
            Ok(empty(()))
        }
        Params::Initialize(offer) => {
            if let Some(session) = &link.session {
                session.begin(revision, offer);
            }
            Ok(handshake::initialize(
                revision,
                Box::pin(instructions(context)).await.as_deref(),
            ))
        }
        Params::SetLogLevel(level) => {
            if let Some(session) = &link.session {
                session.state().log_level = Some(*level);
            }
            Ok(empty(()))
        }
        Params::Discover => {
            let instructions = Box::pin(instructions(context)).await;
            Ok(handshake::discover(instructions.as_deref(), caching_for(link)))
        }
        Params::Ping => Ok(empty(())),
    }
}

/// What is listed may change at any time, and may differ by credential.
fn caching_for(link: &Link) -> Caching {
    Caching {
        ttl_ms: LIST_TTL_MS,
        public: link.caller.is_everyone(),
    }
}

/// A client asks for these only once, so plugins that are loading are waited for, as long as any client allows.
async fn instructions(context: RequestContext<'_>) -> Option<String> {
    let catalog = &context.host.catalog;
    _ = tokio::time::timeout(GREETING_TIME, catalog.once_loaded(Loading::may_have_instructions)).await;
    catalog.current().instructions_for(&context.link.caller)
}

async fn list(context: RequestContext<'_>, kind: Kind, cursor: Option<&str>) -> Result<Vec<u8>, RpcError> {
    let RequestContext {
        host, link, revision, ..
    } = context;
    let catalog = host.catalog.listable().await;
    let own = catalog.own_items(kind, &context.party()).await;
    let items = catalog.shown(kind, &link.caller).map(|item| &**item).chain(&own);
    let items = items.map(|item| (&*item.name, item.rendered(revision)));
    listing::page(kind.member(), items, cursor, revision, caching_for(link))
}
