//! MCP's methods, in whichever era the server speaks.

mod calls;
mod handshake;
mod lists;
mod subscriptions;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use calls::Answer;
pub use handshake::Greeting;
use http::HeaderValue;
use serde_json::{Map, Value, json};
pub use subscriptions::Subscription;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::abilities::{Abilities, TASKS};
use toolyard_protocol::json::{ObjectWriter, check_bounds};
use toolyard_protocol::{LogLevel, Method, Revision, headers};

use crate::channel::{Channel, in_background};
use crate::endpoint::Route;
use crate::message::{Outgoing, notification};
use crate::{Asides, Credentials, Endpoint, Error, Listener, Pipe};

/// A connection to one server. Any number of requests may use it at once.
pub struct Client {
    transport: Transport,
    /// What a server from before 2026-07-28 is told, once, that this client can do.
    declared: Abilities,
    /// This is `None` until the handshake, and again once an HTTP session has ended.
    greeting: Mutex<Option<Arc<Greeting>>>,
    last_id: AtomicU64,
}

enum Transport {
    Pipe(Arc<Pipe>),
    Http {
        route: Route,
        listener: Arc<dyn Listener>,
        is_shared: bool,
    },
}

/// One request, with what belongs to the call that it is made for.
#[derive(Clone)]
pub struct Request {
    method: Method,
    params: Value,
    /// A tool's arguments, as JSON text.
    arguments: Option<String>,
    /// The members of `_meta` that the caller's client has for the server.
    pub own_meta: Map<String, Value>,
    /// What the caller's client can do.
    pub abilities: Abilities,
    /// Hears of the server's progress, log messages and questions.
    pub asides: Option<Asides>,
    /// Whether the caller wants to hear of progress.
    pub wants_progress: bool,
    /// The lowest level of log message that the caller wants.
    pub log_level: Option<LogLevel>,
    /// Whether the server may run it as a task, which this client then waits for.
    pub takes_a_task: bool,
    /// This is cancelled once the server has made a task of it.
    pub became_a_task: CancellationToken,
    /// Whether a server of 2025-11-25 runs it only as a task.
    pub needs_a_task: bool,
    /// The caller's `Authorization` header, for a secret that forwards it.
    pub forwarded: Option<HeaderValue>,
}

impl Request {
    /// `params` is an object.
    pub fn new(method: Method, params: Value) -> Self {
        Self {
            method,
            params,
            arguments: None,
            own_meta: Map::new(),
            abilities: Abilities::default(),
            asides: None,
            wants_progress: false,
            log_level: None,
            takes_a_task: false,
            became_a_task: CancellationToken::new(),
            needs_a_task: false,
            forwarded: None,
        }
    }

    /// A call of a tool, with arguments that are JSON text.
    pub fn call_tool(name: &str, arguments: &str) -> Self {
        Self {
            arguments: Some(arguments.into()),
            ..Self::new(Method::CallTool, json!({ "name": name }))
        }
    }

    /// Brings the answers to the server's last questions, and the state that came with those.
    pub fn resume(&mut self, answers: Map<String, Value>, state: Option<String>) {
        if let Some(params) = self.params.as_object_mut() {
            params.retain(|key, _| key != "inputResponses" && key != "requestState");
            if !answers.is_empty() {
                params.insert("inputResponses".into(), answers.into());
            }
            params.extend(state.map(|state| ("requestState".into(), state.into())));
        }
    }

    /// Another request for the same call.
    fn follow_up(&self, method: Method, params: Value) -> Self {
        Self {
            abilities: self.abilities,
            takes_a_task: self.takes_a_task,
            forwarded: self.forwarded.clone(),
            ..Self::new(method, params)
        }
    }

    fn meta(&self, id: u64, is_modern: bool) -> Map<String, Value> {
        let mut meta = self.own_meta.clone();
        if is_modern {
            let mut capabilities = self.abilities.to_json();
            if self.takes_a_task {
                capabilities["extensions"][TASKS] = json!({});
            }
            let members = [
                ("protocolVersion", Some(Revision::NEWEST.date().into())),
                ("clientCapabilities", Some(capabilities)),
                ("clientInfo", Some(client_info())),
                ("logLevel", self.log_level.map(|level| json!(level))),
            ];
            for (key, value) in members {
                meta.extend(value.map(|value| (format!("io.modelcontextprotocol/{key}"), value)));
            }
        }
        if self.wants_progress {
            meta.insert("progressToken".into(), id.into());
        }
        meta
    }

    fn encode(&self, id: u64, is_modern: bool) -> Vec<u8> {
        let mut json = Vec::with_capacity(400 + self.arguments.as_ref().map_or(0, String::len));
        let mut message = ObjectWriter::new(&mut json);
        message
            .text("jsonrpc", "2.0")
            .value("id", &id)
            .text("method", self.method.name());
        let mut params = ObjectWriter::new(message.key("params"));
        for (key, value) in self.params.as_object().into_iter().flatten() {
            if is_modern || key != "inputResponses" {
                params.value(key, value);
            }
        }
        if self.needs_a_task && !is_modern {
            params.raw("task", "{}");
        }
        let meta = self.meta(id, is_modern);
        if !meta.is_empty() {
            params.value("_meta", &meta);
        }
        if let Some(arguments) = &self.arguments {
            params.raw("arguments", arguments);
        }
        drop(params);
        drop(message);
        json
    }

    /// Whether the server runs something for the caller.
    pub fn is_a_call(&self) -> bool {
        matches!(self.method, Method::CallTool | Method::ReadResource | Method::GetPrompt)
            || self.method.name() == tasks::OLD_RESULT
    }
}

fn client_info() -> Value {
    json!({ "name": "toolyard", "version": env!("CARGO_PKG_VERSION") })
}

fn parse(result: &str) -> Result<Value, Error> {
    check_bounds(result).map_err(|_| Error::TooLarge)?;
    let parsed = serde_json::from_str(result).ok().filter(Value::is_object);
    parsed.ok_or(Error::Malformed("a result that is not an object"))
}

impl Client {
    /// A client of a server that is a process.
    pub fn over_pipe(pipe: Pipe, declared: Abilities) -> Arc<Self> {
        Self::new(Transport::Pipe(Arc::new(pipe)), declared)
    }

    /// A client of a server at a URL, with a session of its own. `is_shared` says that several callers will use it.
    pub fn over_http(
        endpoint: Arc<Endpoint>,
        credentials: Option<Arc<dyn Credentials>>,
        listener: Arc<dyn Listener>,
        is_shared: bool,
        declared: Abilities,
    ) -> Arc<Self> {
        let transport = Transport::Http {
            route: Route { endpoint, credentials },
            listener,
            is_shared,
        };
        Self::new(transport, declared)
    }

    fn new(transport: Transport, declared: Abilities) -> Arc<Self> {
        Arc::new(Self {
            transport,
            declared,
            greeting: Mutex::default(),
            last_id: AtomicU64::new(0),
        })
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        match &self.transport {
            Transport::Pipe(_) => None,
            Transport::Http { route, .. } => Some(&route.endpoint),
        }
    }

    /// Whether a request could still be answered.
    pub fn is_open(&self) -> bool {
        match &self.transport {
            Transport::Pipe(pipe) => pipe.is_open(),
            Transport::Http { .. } => true,
        }
    }

    /// Tells a process that no more requests will come.
    pub fn close(&self) {
        if let Transport::Pipe(pipe) = &self.transport {
            pipe.close();
        }
    }

    /// Ends the session with a server at a URL. Dropping the client does so too, in the background.
    pub async fn end_session(&self) {
        // A handshake that is under way has no session to end yet.
        let greeting = self.greeting.try_lock().ok().and_then(|mut greeting| greeting.take());
        if let Some(greeting) = greeting {
            greeting.channel.end_session(greeting.forwarded.as_ref()).await;
        }
    }

    /// The headers that repeat a request's method, its target and its marked arguments.
    fn mirror(&self, request: &Request) -> Vec<(String, String)> {
        let Some(endpoint) = self.endpoint() else {
            return Vec::new();
        };
        let mut mirrored = vec![("mcp-method".into(), request.method.name().into())];
        let target = match request.method {
            Method::CallTool | Method::GetPrompt => "name",
            Method::ReadResource => "uri",
            _ => "taskId",
        };
        if let Some(target) = request.params[target].as_str() {
            mirrored.push(("mcp-name".into(), headers::wrap(target)));
            if let Some(arguments) = &request.arguments {
                mirrored.extend(endpoint.headers_for(target, arguments));
            }
        }
        mirrored
    }

    /// Sends a request once. If this future is dropped, the server is told.
    async fn exchange(&self, channel: &Channel, is_modern: bool, request: &Request) -> Result<String, Error> {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let outgoing = Outgoing {
            id,
            json: request.encode(id, is_modern),
            mirrored: if is_modern { self.mirror(request) } else { Vec::new() },
            is_a_call: request.is_a_call(),
            asides: request.asides.as_ref(),
            forwarded: request.forwarded.as_ref(),
        };
        let if_dropped = scopeguard::guard((), |()| {
            // From 2026-07-28 on, closing its HTTP response is what cancels a request.
            let closing_says_it = is_modern && self.endpoint().is_some();
            if !closing_says_it && request.method != Method::Initialize {
                let channel = channel.clone();
                let forwarded = request.forwarded.clone();
                let cancelled = notification("notifications/cancelled", json!({ "requestId": id }));
                in_background(async move { channel.notify(cancelled, forwarded.as_ref()).await });
            }
        });
        let outcome = channel.exchange(outgoing).await;
        scopeguard::ScopeGuard::into_inner(if_dropped);
        outcome
    }

    async fn exchange_in(&self, greeting: &Greeting, request: &Request) -> Result<String, Error> {
        if !greeting.is_modern && request.asides.is_some() {
            let was_open = self.is_open();
            Box::pin(self.prepare_for_asides(greeting, request)).await;
            if was_open && !self.is_open() {
                return Err(Error::ExitedAtLogLevel);
            }
        }
        self.exchange(&greeting.channel, greeting.is_modern, request).await
    }

    /// Sends a request a second time only if the server has said that it did not run it.
    async fn send(&self, request: &Request) -> Result<String, Error> {
        let greeting = self.greet(request.forwarded.as_ref()).await?;
        let error = match self.exchange_in(&greeting, request).await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        // The session has expired, or the server was replaced. Many servers say 400 for that.
        let has_expired = error.has_status(&[400, 404]);
        let has_changed_era = self.endpoint().is_some() && error.is_of_another_era(greeting.is_modern);
        if !has_expired && !has_changed_era {
            return Err(error);
        }
        self.greeting
            .lock()
            .await
            .take_if(|known| Arc::ptr_eq(known, &greeting));
        let greeting = self.greet(request.forwarded.as_ref()).await?;
        Box::pin(self.exchange_in(&greeting, request)).await
    }
}
