//! Finding out which era and which transport a server speaks.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, select_ok};
use http::HeaderValue;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::timeout;
use toolyard_protocol::abilities::SKILLS;
use toolyard_protocol::{LogLevel, Method, Revision};

use super::{Client, Request, Transport, client_info, parse};
use crate::Error;
use crate::channel::{Channel, in_background};
use crate::inbox::Inbox;
use crate::message::notification;
use crate::old_sse::OldSse;
use crate::streamable::Streamable;

/// An older server may say nothing at all to a request that it does not know.
pub(super) const PROBE_TIME: Duration = Duration::from_secs(3);

/// What a server has said of itself, and the session in which it did.
pub struct Greeting {
    /// Its capabilities.
    pub capabilities: Value,
    /// How it wants to be used.
    pub instructions: Option<String>,
    pub(super) is_modern: bool,
    /// Whether it is of 2024-11-05, where a server has completions without saying so.
    pub(super) is_oldest: bool,
    pub(super) channel: Channel,
    /// The header that the session was opened with, for a secret that forwards it.
    pub(super) forwarded: Option<HeaderValue>,
    /// The lowest level of log message that the session has been asked for.
    pub(super) log_level: Mutex<Option<LogLevel>>,
    /// How many subscriptions the session has to each resource.
    pub(super) subscribed: Mutex<HashMap<String, usize>>,
}

impl Greeting {
    fn new(channel: Channel, forwarded: Option<&HeaderValue>) -> Self {
        Self {
            capabilities: Value::Null,
            instructions: None,
            is_modern: false,
            is_oldest: false,
            channel,
            forwarded: forwarded.cloned(),
            log_level: Mutex::default(),
            subscribed: Mutex::default(),
        }
    }

    fn take_in(&mut self, mut result: Value) {
        self.capabilities = result["capabilities"].take();
        self.instructions = result["instructions"].as_str().map(Into::into);
    }

    fn set_version(&self, version: &str) {
        if let Channel::Streamable(session) = &self.channel {
            session.version.get_or_init(|| version.into());
        }
    }

    /// Makes sure that what an older server sends outside any request is heard.
    pub(super) async fn listen(&self) {
        if let Channel::Streamable(session) = &self.channel {
            session.listen().await;
        }
    }

    /// Whether it has said that it has this method, of those that a server may lack.
    pub(super) fn declares(&self, method: &Method) -> bool {
        let skills = &self.capabilities["extensions"][SKILLS];
        match method {
            Method::Complete => self.is_oldest || self.capabilities["completions"].is_object(),
            Method::GetSkill => skills.is_object(),
            Method::ReadDirectory => skills["directoryRead"] == true,
            _ => true,
        }
    }
}

impl Drop for Greeting {
    fn drop(&mut self) {
        let channel = self.channel.clone();
        let forwarded = self.forwarded.take();
        if !matches!(channel, Channel::Pipe(_)) && !channel.has_expired() {
            in_background(async move { channel.end_session(forwarded.as_ref()).await });
        }
    }
}

/// Whether a server may yet speak the other era. One that wants a token or a pause would want it there too.
fn leaves_room(error: &Error) -> bool {
    error.is_an_answer() && !error.has_status(&[401, 403, 429])
}

impl Client {
    /// Does the handshake, unless that has been done.
    pub async fn greet(&self, forwarded: Option<&HeaderValue>) -> Result<Arc<Greeting>, Error> {
        let mut known = self.greeting.lock().await;
        if let Some(greeting) = known.as_ref().filter(|greeting| !greeting.channel.has_expired()) {
            return Ok(greeting.clone());
        }
        let greeting = Box::pin(self.shake_hands(forwarded)).await?;
        if let Some(endpoint) = self.endpoint() {
            endpoint.is_legacy.store(!greeting.is_modern, Relaxed);
        }
        Ok(known.insert(Arc::new(greeting)).clone())
    }

    async fn shake_hands(&self, forwarded: Option<&HeaderValue>) -> Result<Greeting, Error> {
        // Many older processes exit, or say nothing, when the first message is not `initialize`.
        if self.endpoint().is_none_or(|endpoint| endpoint.is_legacy.load(Relaxed)) {
            return match self.initialize_anyhow(forwarded).await {
                Err(refusal) if leaves_room(&refusal) => self.discover(forwarded).await.or(Err(refusal)),
                outcome => outcome,
            };
        }
        let mut discovery = Box::pin(self.discover(forwarded));
        match timeout(PROBE_TIME, &mut discovery).await {
            Ok(Err(error)) if leaves_room(&error) || matches!(error, Error::Lost(_)) => {
                self.initialize_anyhow(forwarded).await
            }
            Ok(outcome) => outcome,
            // The server may be one that is only slow, so its answer is still taken if it comes first.
            Err(_) => {
                let eras: [BoxFuture<_>; 2] = [Box::pin(self.initialize_anyhow(forwarded)), discovery];
                Ok(select_ok(eras).await?.0)
            }
        }
    }

    fn new_channel(&self) -> Channel {
        match &self.transport {
            Transport::Pipe(pipe) => Channel::Pipe(pipe.clone()),
            Transport::Http {
                route,
                listener,
                is_shared,
            } => Channel::Streamable(Streamable::new(route.clone(), Inbox::new(listener.clone(), *is_shared))),
        }
    }

    async fn discover(&self, forwarded: Option<&HeaderValue>) -> Result<Greeting, Error> {
        let newest = Revision::NEWEST.date();
        let mut greeting = Greeting::new(self.new_channel(), forwarded);
        greeting.is_modern = true;
        greeting.set_version(newest);
        let mut request = Request::new(Method::Discover, json!({}));
        request.abilities = self.declared;
        request.forwarded = forwarded.cloned();
        let found = match self.exchange(&greeting.channel, true, &request).await {
            Err(error) if error.suggests(newest) => self.exchange(&greeting.channel, true, &request).await,
            outcome => outcome,
        };
        let found = parse(&found?)?;
        let versions = found["supportedVersions"].as_array();
        if !versions.is_some_and(|versions| versions.contains(&json!(newest))) {
            return Err(Error::Malformed("no revision that this client speaks"));
        }
        greeting.take_in(found);
        Ok(greeting)
    }

    /// Sends `initialize`, by the old HTTP+SSE binding if the server takes no POST at its URL.
    async fn initialize_anyhow(&self, forwarded: Option<&HeaderValue>) -> Result<Greeting, Error> {
        let refusal = match self.initialize(self.new_channel(), forwarded).await {
            Err(refusal) if refusal.has_status(&[400, 404, 405]) => refusal,
            outcome => return outcome,
        };
        let Transport::Http {
            route,
            listener,
            is_shared,
        } = &self.transport
        else {
            return Err(refusal);
        };
        let opening = OldSse::open(route.clone(), Inbox::new(listener.clone(), *is_shared), forwarded);
        match timeout(PROBE_TIME, opening).await {
            Ok(Ok(session)) => self.initialize(Channel::OldSse(session), forwarded).await,
            Ok(Err(error)) if matches!(error, Error::Denied(_)) || error.has_status(&[401]) => Err(error),
            _ => Err(refusal),
        }
    }

    async fn initialize(&self, channel: Channel, forwarded: Option<&HeaderValue>) -> Result<Greeting, Error> {
        let mut greeting = Greeting::new(channel, forwarded);
        let offer = json!({
            "protocolVersion": Revision::V2025_11.date(),
            "capabilities": self.declared.to_json(),
            "clientInfo": client_info(),
        });
        let mut request = Request::new(Method::Initialize, offer);
        request.forwarded = forwarded.cloned();
        let agreed = parse(&self.exchange(&greeting.channel, false, &request).await?)?;
        let version = agreed["protocolVersion"].as_str();
        let version = version.ok_or(Error::Malformed("a handshake with no `protocolVersion`"))?;
        greeting.set_version(version);
        greeting.is_oldest = version == Revision::V2024_11.date();
        greeting.take_in(agreed);
        let initialized = notification("notifications/initialized", json!({}));
        match greeting.channel.notify(initialized, forwarded).await {
            // Some servers refuse every notification, and work all the same.
            Err(error) if !leaves_room(&error) => Err(error),
            _ => Ok(greeting),
        }
    }

    /// Before 2026-07-28, log messages are asked for once for the session, and questions may come by its own stream.
    pub(super) async fn prepare_for_asides(&self, greeting: &Greeting, request: &Request) {
        if request.abilities.can_be_asked() || request.log_level.is_some() {
            greeting.listen().await;
        }
        let Some(level) = request
            .log_level
            .filter(|_| greeting.capabilities["logging"].is_object())
        else {
            return;
        };
        if greeting.log_level.lock().is_some_and(|asked| asked <= level) {
            return;
        }
        let setting = request.follow_up(Method::SetLogLevel, json!({ "level": level }));
        _ = timeout(PROBE_TIME, self.exchange(&greeting.channel, false, &setting)).await;
        *greeting.log_level.lock() = Some(level);
    }
}
