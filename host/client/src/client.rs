//! MCP's handshake and methods, in whichever era the server speaks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::{HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use toolyard_protocol::json::{ObjectWriter, check_bounds};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::{Method, Revision, headers};
use toolyard_sandbox::Observer;

use crate::Error;
use crate::http::{Endpoint, Session};
use crate::message::{Outgoing, notification};
use crate::pipe::Pipe;

const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 32 << 20;
/// A server may hand back its state, with no question, this often in one request.
const MAX_ROUNDS: usize = 16;

/// A connection to one server. Any number of requests may use it at once.
pub struct Client {
    transport: Transport,
    /// This is `None` until the handshake, and again once an HTTP session has ended.
    greeting: Mutex<Option<Arc<Greeting>>>,
    last_id: AtomicU64,
}

enum Transport {
    Pipe(Pipe),
    Http(Arc<Endpoint>),
}

/// What a server has said of itself.
#[derive(Default)]
pub struct Greeting {
    /// Its capabilities.
    pub capabilities: Value,
    /// Its version.
    pub version: Option<String>,
    session: Session,
}

impl Greeting {
    fn is_modern(&self) -> bool {
        self.session.version.as_deref() == Some(Revision::NEWEST.date())
    }
}

/// What belongs to the call that a request is made for.
#[derive(Clone, Copy, Default)]
pub struct CallContext<'a> {
    /// Hears of progress.
    pub observer: Option<&'a Arc<dyn Observer>>,
    /// The caller's `Authorization` header, for a secret that forwards it.
    pub forwarded: Option<&'a HeaderValue>,
}

#[derive(Clone)]
struct Request<'a> {
    method: &'a str,
    params: Value,
    /// A tool's arguments, as JSON text.
    arguments: Option<&'a str>,
    context: CallContext<'a>,
}

impl<'a> Request<'a> {
    fn new(method: &'a str, params: Value, context: CallContext<'a>) -> Self {
        Self {
            method,
            params,
            arguments: None,
            context,
        }
    }
}

fn client_info() -> Value {
    json!({ "name": "toolyard", "version": env!("CARGO_PKG_VERSION") })
}

fn parse(result: &str) -> Result<Map<String, Value>, Error> {
    check_bounds(result).map_err(|_| Error::TooLarge)?;
    serde_json::from_str(result).map_err(|_| Error::Malformed("a result that is not an object"))
}

impl Client {
    /// A client of a server that is a process.
    pub fn over_pipe(pipe: Pipe) -> Self {
        Self::new(Transport::Pipe(pipe))
    }

    /// A client of a server at a URL, with a session of its own.
    pub fn over_http(endpoint: Arc<Endpoint>) -> Self {
        Self::new(Transport::Http(endpoint))
    }

    fn new(transport: Transport) -> Self {
        Self {
            transport,
            greeting: Mutex::default(),
            last_id: AtomicU64::new(0),
        }
    }

    /// Whether a request could still be answered.
    pub fn is_open(&self) -> bool {
        match &self.transport {
            Transport::Pipe(pipe) => pipe.is_open(),
            Transport::Http(_) => true,
        }
    }

    /// Tells a process that no more requests will come.
    pub fn close(&self) {
        if let Transport::Pipe(pipe) = &self.transport {
            pipe.close();
        }
    }

    /// Does the handshake, unless that has been done.
    pub async fn greet(&self, context: CallContext<'_>) -> Result<Arc<Greeting>, Error> {
        let mut known = self.greeting.lock().await;
        if let Some(greeting) = &*known {
            return Ok(greeting.clone());
        }
        let context = CallContext {
            observer: None,
            ..context
        };
        let greeting = match self.transport {
            // Many older processes exit, or say nothing, when the first message is not `initialize`.
            Transport::Pipe(_) => match Box::pin(self.initialize(context)).await {
                Err(refusal) if refusal.is_an_answer() => Box::pin(self.discover(context)).await.or(Err(refusal)),
                outcome => outcome,
            },
            Transport::Http(_) => match Box::pin(self.discover(context)).await {
                Err(refusal) if refusal.is_an_answer() => Box::pin(self.initialize(context)).await,
                outcome => outcome,
            },
        };
        Ok(known.insert(Arc::new(greeting?)).clone())
    }

    async fn discover(&self, context: CallContext<'_>) -> Result<Greeting, Error> {
        let newest = Revision::NEWEST.date();
        let mut greeting = Greeting::default();
        greeting.session.version = Some(newest.into());
        let (result, _) = self
            .exchange(&greeting, Request::new("server/discover", json!({}), context))
            .await?;
        let mut found = Value::from(parse(&result)?);
        if !found["supportedVersions"]
            .as_array()
            .is_some_and(|all| all.contains(&json!(newest)))
        {
            return Err(Error::Malformed("no revision that this client speaks"));
        }
        let version = &found["_meta"]["io.modelcontextprotocol/serverInfo"]["version"];
        greeting.version = version.as_str().map(Into::into);
        greeting.capabilities = found["capabilities"].take();
        Ok(greeting)
    }

    async fn initialize(&self, context: CallContext<'_>) -> Result<Greeting, Error> {
        let offer =
            json!({ "protocolVersion": Revision::V2025_11.date(), "capabilities": {}, "clientInfo": client_info() });
        let (result, id) = self
            .exchange(&Greeting::default(), Request::new("initialize", offer, context))
            .await?;
        let mut agreed = Value::from(parse(&result)?);
        let version = agreed["protocolVersion"].as_str();
        let version = version.ok_or(Error::Malformed("a handshake with no `protocolVersion`"))?;
        let session = Session {
            version: Some(version.into()),
            id,
        };
        let initialized = notification("notifications/initialized", json!({}));
        match &self.transport {
            Transport::Pipe(pipe) => pipe.send(initialized).await?,
            Transport::Http(endpoint) => endpoint.notify(&session, initialized, context.forwarded).await?,
        }
        Ok(Greeting {
            version: agreed["serverInfo"]["version"].as_str().map(Into::into),
            capabilities: agreed["capabilities"].take(),
            session,
        })
    }

    /// The headers that repeat a request's method, its target and its marked arguments.
    fn mirror(&self, request: &Request) -> Vec<(String, String)> {
        let Transport::Http(endpoint) = &self.transport else {
            return Vec::new();
        };
        let mut mirrored = vec![("mcp-method".into(), request.method.into())];
        if let Some(target) = request.params["name"].as_str().or(request.params["uri"].as_str()) {
            mirrored.push(("mcp-name".into(), headers::wrap(target)));
            if let Some(arguments) = request.arguments {
                mirrored.extend(endpoint.headers_for(target, arguments));
            }
        }
        mirrored
    }

    async fn exchange(
        &self,
        greeting: &Greeting,
        mut request: Request<'_>,
    ) -> Result<(String, Option<HeaderValue>), Error> {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let mut mirrored = Vec::new();
        if greeting.is_modern() {
            mirrored = self.mirror(&request);
            request.params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": Revision::NEWEST.date(),
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
        }
        let CallContext { observer, forwarded } = request.context;
        if observer.is_some() {
            request.params["_meta"]["progressToken"] = id.into();
        }
        let outgoing = Outgoing {
            id,
            method: request.method,
            json: encode(id, &request),
            mirrored,
            observer,
            forwarded,
        };
        match &self.transport {
            Transport::Pipe(pipe) => Ok((pipe.exchange(outgoing).await?, None)),
            Transport::Http(endpoint) => Box::pin(endpoint.exchange(&greeting.session, outgoing)).await,
        }
    }

    /// Sends a request a second time only if the server has said that it did not run it.
    async fn send(&self, request: &Request<'_>) -> Result<String, Error> {
        let greeting = self.greet(request.context).await?;
        let error = match self.exchange(&greeting, request.clone()).await {
            Ok((result, _)) => return Ok(result),
            Err(error) => error,
        };
        let is_outdated = match &error {
            // The session has expired, or the server was replaced. Many servers say 400 for that.
            Error::Status { status, .. } => matches!(*status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND),
            // Only a modern server says this, so one has taken the old one's place.
            _ => matches!(self.transport, Transport::Http(_)) && error.is_header_mismatch() && !greeting.is_modern(),
        };
        if !is_outdated {
            return Err(error);
        }
        self.greeting
            .lock()
            .await
            .take_if(|known| Arc::ptr_eq(known, &greeting));
        let greeting = self.greet(request.context).await?;
        Ok(self.exchange(&greeting, request.clone()).await?.0)
    }

    /// Sends a request, and again for as long as the server hands back its state with no question.
    async fn complete(&self, mut request: Request<'_>) -> Result<String, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            result_type: Option<String>,
            request_state: Option<String>,
            input_requests: Option<std::collections::HashMap<String, serde::de::IgnoredAny>>,
        }
        for _ in 0..MAX_ROUNDS {
            let result = self.send(&request).await?;
            let status: Status =
                serde_json::from_str(&result).map_err(|_| Error::Malformed("a result that is not an object"))?;
            if status.result_type.is_none_or(|kind| kind == "complete") {
                return Ok(result);
            }
            let asks_nothing = status.input_requests.is_none_or(|questions| questions.is_empty());
            let state = status.request_state.filter(|_| asks_nothing);
            let state = state.ok_or(Error::Malformed("a question or a task, which cannot be passed on"))?;
            request.params["requestState"] = state.into();
        }
        Err(Error::Malformed("its state again and again, and no result"))
    }

    /// Every item of one kind, from all pages.
    pub async fn list(&self, kind: Kind, context: CallContext<'_>) -> Result<Vec<Value>, Error> {
        let method = Method::List(kind);
        let mut request = Request::new(
            method.name(),
            json!({}),
            CallContext {
                observer: None,
                ..context
            },
        );
        let mut items = Vec::new();
        let mut bytes = 0;
        for _ in 0..MAX_PAGES {
            let page = self.send(&request).await?;
            bytes += page.len();
            if bytes > MAX_LIST_BYTES {
                return Err(Error::TooLarge);
            }
            let mut page = parse(&page)?;
            let Some(Value::Array(listed)) = page.remove(kind.member()) else {
                return Err(Error::Malformed("a list without its items"));
            };
            items.extend(listed.into_iter().filter(Value::is_object));
            // Many servers write an empty cursor on the last page.
            match page
                .get("nextCursor")
                .and_then(Value::as_str)
                .filter(|cursor| !cursor.is_empty())
            {
                Some(cursor) if request.params["cursor"] == cursor => break,
                Some(cursor) => request.params["cursor"] = cursor.into(),
                None => {
                    if let (Kind::Tool, Transport::Http(endpoint)) = (kind, &self.transport) {
                        endpoint.learn_headers(&items);
                    }
                    return Ok(items);
                }
            }
        }
        Err(Error::Malformed("a list whose pages never end"))
    }

    /// Calls a tool with arguments that are JSON text, and returns the result as JSON text.
    pub async fn call_tool(&self, name: &str, arguments: &str, context: CallContext<'_>) -> Result<String, Error> {
        let request = || Request {
            arguments: Some(arguments),
            ..Request::new("tools/call", json!({ "name": name }), context)
        };
        match self.complete(request()).await {
            // The tool has changed which arguments it wants as headers too.
            Err(error) if error.is_header_mismatch() && matches!(self.transport, Transport::Http(_)) => {
                Box::pin(self.list(Kind::Tool, context)).await?;
                Box::pin(self.complete(request())).await
            }
            outcome => outcome,
        }
    }

    /// Sends any other request, and returns the result as JSON text.
    pub async fn request(&self, method: &Method, params: Value, context: CallContext<'_>) -> Result<String, Error> {
        self.complete(Request::new(method.name(), params, context)).await
    }
}

fn encode(id: u64, request: &Request) -> Vec<u8> {
    let mut json = Vec::with_capacity(256 + request.arguments.map_or(0, str::len));
    let mut message = ObjectWriter::new(&mut json);
    message
        .text("jsonrpc", "2.0")
        .value("id", &id)
        .text("method", request.method);
    let mut params = ObjectWriter::new(message.key("params"));
    for (key, value) in request.params.as_object().into_iter().flatten() {
        params.value(key, value);
    }
    if let Some(arguments) = request.arguments {
        params.raw("arguments", arguments);
    }
    drop(params);
    drop(message);
    json
}
