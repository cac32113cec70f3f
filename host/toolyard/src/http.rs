//! MCP over HTTP, and plugins' own routes.

mod body;
mod body_budget;
mod connections;
mod consent;
mod dashboard;
mod mcp;
mod operations;
mod origin;
mod pages;
mod refusal;
mod routes;
mod server;
mod sessions;
mod socket;
mod tls;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};

pub use body::Body;
use body::Unread;
pub(crate) use body_budget::BodyBudgets;
use connections::Connection;
use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, CONNECTION, ORIGIN};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use refusal::Refused;
use sessions::Sessions;
use tokio_util::sync::CancellationToken;

use crate::access::{Door, Refusal};
use crate::config::Origin;
use crate::host::Shared;
use crate::journal::Counted;
use crate::{Caller, Error, Host};

type Authenticator = Arc<dyn Fn(Parts) -> BoxFuture<'static, Option<Caller>> + Send + Sync>;

/// How a host is served over HTTP, beyond what `[http]` says.
#[derive(Clone, Default)]
pub struct HttpOptions {
    authenticator: Option<Authenticator>,
    no_auth: bool,
    is_mcp_off: bool,
    has_dashboard: bool,
    is_dashboard_only: bool,
    is_on_loopback: bool,
    allowed_origins: Vec<Origin>,
}

impl HttpOptions {
    /// Lets everyone in as the user `local`. This is allowed on loopback only.
    pub fn no_auth(mut self, no_auth: bool) -> Self {
        self.no_auth = no_auth;
        self
    }

    /// Lets the application recognise its own users, such as by their sign-in cookie. A request
    /// that it returns none for needs a key or a token as usual.
    pub fn authenticator<F>(mut self, recognise: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Caller>> + Send + 'static,
    {
        self.authenticator = Some(Arc::new(move |head| Box::pin(recognise(head))));
        self
    }

    /// Whether to serve `/mcp`, as is the default.
    pub fn mcp(mut self, is_on: bool) -> Self {
        self.is_mcp_off = !is_on;
        self
    }

    /// Whether to serve `/dashboard`, which is off by default. It needs a home, and the root of a site.
    pub fn dashboard(mut self, is_on: bool) -> Self {
        self.has_dashboard = is_on;
        self
    }

    /// Serves the dashboard and nothing else, whatever `[http] dashboard` says.
    pub fn dashboard_only(mut self) -> Self {
        (self.has_dashboard, self.is_dashboard_only) = (true, true);
        self
    }

    /// Adds to the config's `allowed_origins`.
    pub fn allow_origin(mut self, origin: &str) -> Result<Self, Error> {
        self.allowed_origins.push(origin.parse()?);
        Ok(self)
    }

    /// Says where the server listens. On loopback, `Host` is checked against DNS rebinding.
    pub fn listening_on(mut self, address: SocketAddr) -> Self {
        self.is_on_loopback = address.ip().to_canonical().is_loopback();
        self
    }
}

/// A host as a `tower::Service`. It answers `/mcp`, `/plugins/<name>/…`, `/healthz`, `/metrics`
/// and what OAuth needs.
///
/// Put the client's [`SocketAddr`] in a request's extensions to have anonymous callers limited
/// each by their own address.
#[derive(Clone)]
pub struct HttpService(Arc<Site>);

struct Site {
    host: Host,
    options: HttpOptions,
    local: Arc<Caller>,
    sessions: Sessions,
    operators: dashboard::Operators,
    tls: Option<tokio_rustls::TlsAcceptor>,
    /// Ends the streams that would otherwise never finish.
    closing: CancellationToken,
}

type Answer = Result<Response<Body>, Refused>;

/// One request on its way through.
struct Visit {
    head: Parts,
    body: Unread,
    peer: Option<IpAddr>,
    connection: Arc<Connection>,
    door: Arc<Door>,
}

impl Host {
    /// This host as a service, to mount in axum or hyper.
    pub fn http_service(&self, options: HttpOptions) -> Result<HttpService, Error> {
        if options.no_auth && !options.is_on_loopback {
            return Err(Error::Invalid(
                "--no-auth is allowed on loopback only; listen on 127.0.0.1, or make a key with `toolyard key create`"
                    .into(),
            ));
        }
        let tls = self
            .shared
            .door
            .load()
            .config
            .tls
            .as_ref()
            .map(|tls| tls::acceptor(tls, self.shared.home.as_ref()))
            .transpose()?;
        let closing = self.shared.closing.child_token();
        Ok(HttpService(Arc::new(Site {
            host: self.clone(),
            options,
            local: Arc::new(Caller::local()),
            sessions: Sessions::default(),
            operators: dashboard::Operators::new(),
            tls,
            closing,
        })))
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: hyper::body::Body<Data = bytes::Bytes> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let peer = request.extensions().get::<SocketAddr>().map(SocketAddr::ip);
        Box::pin(self.0.clone().respond(Unread::within(request), peer, Arc::default()))
    }
}

impl Site {
    fn shared(&self) -> &Arc<Shared> {
        &self.host.shared
    }

    async fn respond(
        self: Arc<Self>,
        request: Request<Unread>,
        peer: Option<IpAddr>,
        connection: Arc<Connection>,
    ) -> Result<Response<Body>, Infallible> {
        if !self.shared().config_changes.is_settled() {
            Box::pin(self.shared().config_changes.settled()).await;
        }
        let (head, body) = request.into_parts();
        // A monitor may know this server by any name.
        if head.uri.path() == "/healthz" {
            return Ok(self.health());
        }
        let door = self.shared().door.load_full();
        let peer = peer.map(|peer| operations::client_address(peer, &head.headers, &door.config.trusted_proxies));
        let visit = Visit { head, body, peer, connection, door };
        let is_dashboard =
            self.has_dashboard(&visit.door) && visit.head.uri.path().split('/').nth(1) == Some("dashboard");
        if let Err(refused) = origin::check(&visit.head, &visit.door.config, &self.options, !is_dashboard) {
            return Ok(refused.into());
        }
        if is_dashboard {
            return Ok(Box::pin(self.dashboard(visit)).await.unwrap_or_else(|refused| pages::private(refused.into())));
        }
        let origin = visit.head.headers.get(ORIGIN).cloned();
        let mut response = self.route(visit).await.unwrap_or_else(Into::into);
        origin.into_iter().for_each(|origin| origin::allow(&mut response, origin));
        Ok(response)
    }

    async fn route(self: &Arc<Self>, visit: Visit) -> Answer {
        let path = visit.head.uri.path();
        let is_mcp = matches!(path, "/mcp" | "/mcp/");
        match visit.door.issuer.as_ref() {
            _ if self.options.is_dashboard_only => {
                Err(Refused::new(StatusCode::NOT_FOUND, "only /dashboard is served here"))
            }
            _ if is_mcp && self.options.is_mcp_off => {
                Err(Refused::new(StatusCode::NOT_FOUND, "MCP is turned off on this host"))
            }
            _ if origin::is_preflight(&visit.head) => Ok(origin::preflight(&visit.head, is_mcp)),
            _ if is_mcp => self.mcp(visit).await,
            _ if path.starts_with("/plugins/") => Box::pin(self.plugin_route(visit)).await,
            _ if path == "/metrics" => Box::pin(self.metrics(visit)).await,
            Some(issuer) if path.starts_with("/oauth/") => Box::pin(self.oauth(issuer.clone(), visit)).await,
            issuer => {
                let document = match path.strip_prefix("/.well-known/").filter(|_| visit.head.method == Method::GET) {
                    Some("oauth-protected-resource" | "oauth-protected-resource/mcp") => visit.door.resource_metadata(),
                    Some("oauth-authorization-server") => issuer.map(|issuer| issuer.metadata()),
                    _ => None,
                };
                let response = document.map(|document| body::json(StatusCode::OK, document.to_string().into_bytes()));
                response
                    .ok_or_else(|| Refused::new(StatusCode::NOT_FOUND, "there is nothing at this path; MCP is at /mcp"))
            }
        }
    }

    fn has_dashboard(&self, door: &Door) -> bool {
        self.options.has_dashboard
            && self.shared().home.is_some()
            && (door.config.dashboard || self.options.is_dashboard_only)
    }

    async fn authenticate(&self, head: &Parts, door: &Door) -> Result<Arc<Caller>, Refused> {
        match self.recognise(head).await {
            Some(caller) => Ok(caller),
            None => self.check_credential(head, door).await,
        }
    }

    /// The caller, if it is known without a credential of ours.
    async fn recognise(&self, head: &Parts) -> Option<Arc<Caller>> {
        if self.options.no_auth {
            return Some(self.local.clone());
        }
        self.options.authenticator.as_ref()?(head.clone()).await.map(Arc::new)
    }

    async fn check_credential(&self, head: &Parts, door: &Door) -> Result<Arc<Caller>, Refused> {
        door.authenticate(self.shared(), head.headers.get(AUTHORIZATION))
            .await
            .map_err(|refusal| self.turn_away(door, refusal))
    }

    fn turn_away(&self, door: &Door, refusal: Refusal) -> Refused {
        if refusal != Refusal::KeysInDoubt {
            self.count(Counted::FailedSignIn);
        }
        Refused::unauthorized(refusal, &door.challenge(refusal))
    }

    /// Counts `requests` against the caller's rate.
    fn throttle(&self, caller: &Caller, peer: Option<IpAddr>, requests: usize) -> Result<(), Refused> {
        let checked = caller.limiter.iter().try_for_each(|limiter| (0..requests).try_for_each(|_| limiter.check(peer)));
        checked.inspect_err(|_| self.count(Counted::RateLimited)).map_err(Refused::too_many)
    }

    /// Counts a connection against the caller's share of them.
    fn claim(&self, connection: &Connection, caller: &Caller) -> Result<(), Refused> {
        if connection.claim(&self.shared().budgets.connections, caller) {
            return Ok(());
        }
        self.count(Counted::RateLimited);
        let message = "this caller has its share of the host's connections; close some, or have the host's limit on open files raised";
        Err(Refused::new(StatusCode::TOO_MANY_REQUESTS, message).with(CONNECTION, "close"))
    }

    fn count(&self, event: Counted) {
        self.shared().journal.iter().for_each(|journal| journal.count(event));
    }
}
