//! The Streamable HTTP transport.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Response};
use tokio::sync::{OnceCell, oneshot};
use tokio::time::{sleep, timeout};
use toolyard_sandbox::RedactedBody;

use crate::Error;
use crate::endpoint::{Letter, Route, header, is_a_stream, read_text};
use crate::events::Events;
use crate::inbox::{Delivery, Inbox};
use crate::message::{Incoming, Outgoing, number_in};

const USUAL_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Some servers send the head of their own stream only with its first event.
const OPENING_TIME: Duration = Duration::from_millis(250);

/// One session, or from 2026-07-28 on just the way to the server.
pub(crate) struct Streamable {
    route: Route,
    pub inbox: Arc<Inbox>,
    pub version: OnceLock<String>,
    session: OnceLock<String>,
    is_listening: OnceCell<()>,
}

impl Streamable {
    pub fn new(route: Route, inbox: Arc<Inbox>) -> Arc<Self> {
        Arc::new(Self {
            route,
            inbox,
            version: OnceLock::new(),
            session: OnceLock::new(),
            is_listening: OnceCell::new(),
        })
    }

    async fn send(
        &self,
        method: Method,
        mut headers: Vec<(String, String)>,
        body: Bytes,
        forwarded: Option<&HeaderValue>,
    ) -> Result<Response<RedactedBody>, Error> {
        for (name, value) in [
            ("mcp-protocol-version", &self.version),
            ("mcp-session-id", &self.session),
        ] {
            headers.extend(value.get().map(|value| (name.into(), value.clone())));
        }
        let letter = Letter {
            method,
            url: &self.route.endpoint.url,
            headers,
            body,
            forwarded,
        };
        self.route.send(letter).await
    }

    /// Sends a notification, or a reply.
    pub async fn notify(&self, json: Vec<u8>, forwarded: Option<&HeaderValue>) -> Result<(), Error> {
        self.send(Method::POST, Vec::new(), json.into(), forwarded).await?;
        Ok(())
    }

    /// Tells the server that the session is no longer needed.
    pub async fn delete(&self, forwarded: Option<&HeaderValue>) {
        if self.session.get().is_some() {
            _ = self.send(Method::DELETE, Vec::new(), Bytes::new(), forwarded).await;
        }
    }

    pub async fn exchange(self: &Arc<Self>, mut request: Outgoing<'_>) -> Result<String, Error> {
        let awaited = self.inbox.expect(&request)?;
        // Only a request from before 2026-07-28 mirrors nothing, and only those revisions resume.
        let may_resume = request.mirrored.is_empty();
        let headers = std::mem::take(&mut request.mirrored);
        let body = std::mem::take(&mut request.json).into();
        let response = self.send(Method::POST, headers, body, request.forwarded).await?;
        if let Some(id) = header(&response, "mcp-session-id").filter(|_| may_resume) {
            self.session.get_or_init(|| id.into());
        }
        if is_a_stream(&response) {
            self.read_stream(&request, response.into_body(), may_resume).await?;
            return awaited.answer().await;
        }
        match Incoming::parse(&read_text(response, self.route.endpoint.limit).await?) {
            Some(Incoming::Answer(id, outcome)) if number_in(&id) == Some(request.id) || outcome.is_err() => outcome,
            Some(_) => Err(Error::Malformed("no answer to the request")),
            None => Err(Error::Malformed("something other than JSON-RPC; check `config.url`")),
        }
    }

    /// Delivers a stream's messages until the answer to `request` is among them, or else says how the stream ended.
    async fn read_events(
        self: &Arc<Self>,
        events: &mut Events,
        mut body: RedactedBody,
        request: Option<&Outgoing<'_>>,
    ) -> Result<(), Error> {
        let stream = request.map(|request| request.id);
        loop {
            let data = events.next(&mut body, self.route.endpoint.limit).await?;
            let Some(message) = Incoming::parse(&data) else {
                continue;
            };
            match self.inbox.deliver(message, stream).await {
                Delivery::Answered(id) if Some(id) == stream => return Ok(()),
                Delivery::Asked(reply) => {
                    let this = self.clone();
                    let forwarded = request.and_then(|request| request.forwarded.cloned());
                    reply.send_with(async move |message| this.notify(message, forwarded.as_ref()).await);
                }
                Delivery::Answered(_) | Delivery::Done => {}
            }
        }
    }

    /// Opens the session's own stream, or the rest of one that has ended.
    async fn open_stream(&self, events: &mut Events, forwarded: Option<&HeaderValue>) -> Result<RedactedBody, Error> {
        events.resume();
        let position = events.last_id.clone().map(|id| ("last-event-id".into(), id));
        let response = self
            .send(Method::GET, Vec::from_iter(position), Bytes::new(), forwarded)
            .await?;
        if !is_a_stream(&response) {
            return Err(Error::Malformed("something other than a stream"));
        }
        Ok(response.into_body())
    }

    async fn read_stream(
        self: &Arc<Self>,
        request: &Outgoing<'_>,
        mut body: RedactedBody,
        may_resume: bool,
    ) -> Result<(), Error> {
        let mut events = Events::default();
        loop {
            let ending = match self.read_events(&mut events, body, Some(request)).await {
                Err(ending @ Error::Lost(_)) if may_resume && events.last_id.is_some() => ending,
                outcome => return outcome,
            };
            sleep(events.retry.unwrap_or(USUAL_RETRY).min(LONGEST_RETRY)).await;
            body = self.open_stream(&mut events, request.forwarded).await.or(Err(ending))?;
        }
    }

    /// From now on, hears what the server sends outside any request. Before 2026-07-28 that has a stream of its own.
    pub async fn listen(self: &Arc<Self>) {
        let start = async || {
            let (opened, is_open) = oneshot::channel();
            let following = self.clone().follow(opened);
            tokio::spawn(self.inbox.ended.clone().run_until_cancelled_owned(following));
            _ = timeout(OPENING_TIME, is_open).await;
        };
        self.is_listening.get_or_init(start).await;
    }

    /// `opened` is dropped once the first try has been answered.
    async fn follow(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let mut opened = Some(opened);
        let mut events = Events::default();
        let mut has_been_open = false;
        let mut pause = USUAL_RETRY;
        loop {
            let stream = self.open_stream(&mut events, None).await;
            opened.take();
            match stream {
                Ok(body) => {
                    has_been_open = true;
                    let started = std::time::Instant::now();
                    _ = self.read_events(&mut events, body, None).await;
                    if started.elapsed() > LONGEST_RETRY {
                        pause = USUAL_RETRY;
                    }
                }
                Err(error) if has_been_open && error.has_status(&[400, 404]) => {
                    return self.inbox.end(&Error::session_ended());
                }
                // This server has no such stream.
                Err(error) if !has_been_open && error.is_an_answer() => return,
                Err(_) => {}
            }
            sleep(events.retry.unwrap_or_default().clamp(pause, LONGEST_RETRY)).await;
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }
}
