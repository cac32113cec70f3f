//! `/mcp`.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt};
use http::header::{ACCEPT, ALLOW};
use http::{HeaderMap, Method, Response, StatusCode};
use tokio::sync::mpsc;
use toolyard_protocol::headers::Headers;
use toolyard_protocol::{Incoming, Message, decode};

use super::body::{self, Body};
use super::body_budget::{BodyPermit, charge_answer};
use super::connections::Connection;
use super::detachable::Detachable;
use super::{Answer, Endpoint, HttpRequest, Refused};
use crate::caller::Caller;
use crate::dispatch::Reply;
use crate::link::{HttpHeaders, Link};
use crate::session::{Lookup, Session, SessionId};
use crate::{dispatch, subscription};

/// The official clients try twice to reopen a stream, by default within 2.5 seconds, which a restart can outlast.
const RETRY_EVENT: &str = "retry: 5000\n\n";
/// Messages that may wait for a slow reader before the plugin itself has to.
const STREAM_BUFFER: usize = 16;

fn accepts_events(HttpHeaders(headers): &HttpHeaders) -> bool {
    headers
        .get_all(ACCEPT)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .any(|value| value.to_ascii_lowercase().contains("text/event-stream"))
}

impl Endpoint {
    fn plain(&self, reply: Option<Reply>, caller: &Caller) -> Response<Body> {
        let Some(Reply { json, status }) = reply else {
            return body::empty(StatusCode::ACCEPTED);
        };
        let json = charge_answer(&self.host.budgets.memory, caller, json);
        body::json(StatusCode::from_u16(status).unwrap_or_default(), json)
    }

    pub(super) async fn mcp(self: &Arc<Self>, request: HttpRequest) -> Answer {
        let HttpRequest {
            head,
            body,
            peer,
            connection,
            auth,
        } = request;
        let not_allowed =
            || Refused::new(StatusCode::METHOD_NOT_ALLOWED, "send MCP messages with POST").with(ALLOW, "POST");
        let is_about_a_session =
            matches!(head.method, Method::GET | Method::DELETE) && SessionId::in_headers(&head.headers).is_some();
        if head.method != Method::POST && !is_about_a_session {
            return Err(not_allowed());
        }
        let caller = self.authenticate(&head, &auth).await?;
        self.throttle(&caller, peer, 1)?;
        self.claim(&connection, &caller)?;
        if is_about_a_session {
            let session = self.session_of(&head.headers, &caller)?.ok_or_else(not_allowed)?;
            if head.method == Method::GET {
                return Ok(self.stream_changes(caller, session, connection));
            }
            self.host.sessions.delete(&session);
            return Ok(body::empty(StatusCode::OK));
        }
        let read = body
            .read(&self.bodies, &caller.identity, auth.config.request_time)
            .await;
        let (incoming, permit) = read.map(|(bytes, permit)| (decode(&bytes), permit))?;
        self.throttle(&caller, peer, incoming.messages().len() - 1)?;
        self.post(HttpHeaders(head.headers), caller, peer, incoming, (permit, connection))
            .await
    }

    /// The caller's session that the headers name. Anyone else's id is ignored.
    fn session_of(&self, headers: &HeaderMap, caller: &Caller) -> Result<Option<Arc<Session>>, Refused> {
        let Some(id) = SessionId::in_headers(headers) else {
            return Ok(None);
        };
        match self.host.sessions.find(id, caller, &self.closing) {
            Lookup::Own(session) => Ok(Some(session)),
            Lookup::Foreign => Ok(None),
            Lookup::Deleted => Err(Refused::new(
                StatusCode::NOT_FOUND,
                "this session has ended; send `initialize` again",
            )),
        }
    }

    /// What is `held` stays taken for as long as the work goes on, even after the client has left.
    async fn post(
        &self,
        headers: HttpHeaders,
        caller: Arc<Caller>,
        address: Option<IpAddr>,
        incoming: Incoming,
        held: (BodyPermit, Arc<Connection>),
    ) -> Answer {
        let request = if let Incoming::One(Message::Request(request)) = &incoming {
            Some(request)
        } else {
            None
        };
        let revision = request.map(|request| request.revision(headers.get("mcp-protocol-version").flatten(), None));
        let is_stateless = revision.is_some_and(|revision| revision.is_ok_and(|revision| revision.is_stateless()));
        let (opened, session) = match request.map(|request| &request.method) {
            // This session is not stored. It only lets the stream end when the server closes.
            Some(toolyard_protocol::Method::Listen) => (None, Some(Arc::new(Session::within(&self.closing)))),
            _ if is_stateless => (None, None),
            Some(toolyard_protocol::Method::Initialize) => {
                let session = self.host.sessions.open(&caller, &self.closing);
                (Some(session.clone()), Some(session))
            }
            _ => (None, self.session_of(&headers.0, &caller)?),
        };
        let departed = held.1.departed(&self.closing);
        let mut link = Link {
            address,
            departed: Some(departed.clone()),
            headers: Some(headers),
            ..Link::direct(caller.clone()).in_session(session)
        };
        let outgoing = if link.may_stream(&incoming) && link.headers.as_ref().is_some_and(accepts_events) {
            let (outbox, outgoing) = mpsc::channel(STREAM_BUFFER);
            link.outbox = Some(outbox);
            Some(outgoing)
        } else {
            None
        };

        // Only from 2026-07-28 on does a client's leaving cancel its request.
        let tasks = (!is_stateless).then(|| self.host.lifecycle.tasks.clone());
        let host = self.host.clone();
        let work = Detachable::new(
            async move {
                let _held = held;
                dispatch::handle(&host, &link, incoming).await
            },
            tasks,
        )
        .telling(departed);
        let mut response = match outgoing {
            Some(outgoing) => Box::pin(self.stream_if_needed(work, outgoing, caller)).await,
            None => self.plain(work.await, &caller),
        };
        if let Some(id) = opened.and_then(|session| session.id_for_client())
            && let Ok(id) = http::HeaderValue::try_from(id)
        {
            response
                .headers_mut()
                .insert(http::HeaderName::from_static(SessionId::HEADER), id);
        }
        Ok(response)
    }

    /// Answers in plain JSON unless some other message comes first.
    async fn stream_if_needed(
        &self,
        mut work: Detachable<Option<Reply>>,
        mut outgoing: mpsc::Receiver<Vec<u8>>,
        caller: Arc<Caller>,
    ) -> Response<Body> {
        let (first, work): (_, BoxFuture<_>) = tokio::select! {
            biased;
            reply = &mut work => match outgoing.try_recv() {
                Ok(first) => (first, Box::pin(async { reply })),
                Err(_) => return self.plain(reply, &caller),
            },
            Some(first) = outgoing.recv() => (first, Box::pin(work)),
        };
        // The work gets a task of its own, since hyper stops polling a body that the client does not read, and
        // the plugin's time limit must still run out.
        let task = tokio_util::task::AbortOnDropHandle::new(self.host.lifecycle.tasks.spawn(work));
        let notifications = stream::iter([first]).chain(stream::poll_fn(move |context| outgoing.poll_recv(context)));
        let reply = stream::once(task).filter_map(|reply| async { Some(reply.ok()??.json) });
        let memory = self.host.budgets.memory.clone();
        let reader = caller.clone();
        let messages = notifications
            .chain(reply)
            .take_until(async move { caller.ended().await });
        body::events(messages, move |event| charge_answer(&memory, &reader, event))
    }

    /// The GET stream of a session.
    fn stream_changes(
        &self,
        caller: Arc<Caller>,
        session: Arc<Session>,
        connection: Arc<Connection>,
    ) -> Response<Body> {
        let host = self.host.clone();
        let until = host.sessions.claim_stream(&session);
        let revision = session.state().revision;
        let (outbox, mut outgoing) = mpsc::channel(STREAM_BUFFER);
        tokio::spawn(until.run_until_cancelled_owned(async move {
            let _connection = connection;
            subscription::relay(&host, &caller, &outbox, None, &session).await
        }));
        let response = body::events(stream::poll_fn(move |context| outgoing.poll_recv(context)), Into::into);
        match revision {
            Some(revision) if revision.allows_empty_events() => response.map(|body| body.after(RETRY_EVENT)),
            _ => response,
        }
    }
}
