//! MCP over HTTP, and plugins' own routes.

mod body;
mod body_budget;
mod connections;
mod detachable;
mod discovery;
mod mcp;
#[cfg(any(feature = "dashboard", feature = "oauth"))]
mod mount;
mod operations;
mod options;
mod origin;
pub(crate) mod pages;
mod refusal;
mod routes;
mod server;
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
use http::{Request, Response, StatusCode};
#[cfg(any(feature = "dashboard", feature = "oauth"))]
pub(crate) use mount::{RouteContext, mount};
pub use options::{HttpOptions, Rejection};
pub(crate) use refusal::Refused;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolyard_journal::Counted;

use crate::access::{HttpAuth, Refusal};
use crate::caller::Caller;
use crate::error::Error;
use crate::state::HostState;

/// A host as a `tower::Service`. It answers `/mcp`, `/plugins/<name>/…`, `/healthz`, `/metrics`
/// and what OAuth needs.
///
/// Put the client's [`SocketAddr`] in a request's extensions to have anonymous callers limited
/// each by their own address.
///
/// ```no_run
/// # async fn serve(host: toolyard::Host) -> Result<(), Box<dyn std::error::Error>> {
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
/// let service = host.http_service(toolyard::HttpOptions::default().listening_on(listener.local_addr()?))?;
/// service.serve(listener, std::future::pending()).await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HttpService(Arc<Endpoint>);

impl std::fmt::Debug for HttpService {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("HttpService")
            .field("options", &self.0.options)
            .finish_non_exhaustive()
    }
}

/// Routes that belong to a layer above this one.
pub(crate) struct Mounted(Box<Handler>);

type Handler = dyn Fn(Arc<Endpoint>, HttpRequest) -> BoxFuture<'static, Response<Body>> + Send + Sync;

/// What a service is made of, besides its options.
pub(crate) struct ServiceParts {
    pub host: Arc<HostState>,
    /// All of a host's services share these.
    pub bodies: Arc<BodyBudgets>,
    /// The host runs for as long as its service does.
    pub keep_alive: Arc<DropGuard>,
    /// Answers under `/dashboard`, in a build that has it.
    pub dashboard: Option<Mounted>,
    /// Answers under `/oauth/`, in a build that has it.
    pub oauth: Option<Mounted>,
}

struct Endpoint {
    host: Arc<HostState>,
    bodies: Arc<BodyBudgets>,
    options: HttpOptions,
    local: Arc<Caller>,
    dashboard: Option<Mounted>,
    oauth: Option<Mounted>,
    tls: Option<tokio_rustls::TlsAcceptor>,
    /// Ends the streams that would otherwise never finish.
    closing: CancellationToken,
    _keep_alive: Arc<DropGuard>,
}

pub(crate) type Answer = Result<Response<Body>, Refused>;

/// One request on its way through.
struct HttpRequest {
    head: Parts,
    body: Unread,
    peer: Option<IpAddr>,
    connection: Arc<Connection>,
    auth: Arc<HttpAuth>,
}

impl HttpService {
    pub(crate) fn new(parts: ServiceParts, options: HttpOptions) -> Result<Self, Error> {
        if options.no_auth && !options.is_on_loopback {
            return Err(Error::NoAuthOffLoopback);
        }
        let ServiceParts {
            host,
            bodies,
            keep_alive,
            dashboard,
            oauth,
        } = parts;
        if options.has_dashboard && dashboard.is_none() {
            return Err(Error::MissingFeature("dashboard"));
        }
        let tls = host
            .access
            .auth()
            .config
            .tls
            .as_ref()
            .map(|tls| tls::acceptor(tls, host.home()))
            .transpose()?;
        Ok(Self(Arc::new(Endpoint {
            closing: host.lifecycle.closing.child_token(),
            local: Arc::new(Caller::local()),
            _keep_alive: keep_alive,
            host,
            bodies,
            options,
            dashboard,
            oauth,
            tls,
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

impl Endpoint {
    async fn respond(
        self: Arc<Self>,
        request: Request<Unread>,
        peer: Option<IpAddr>,
        connection: Arc<Connection>,
    ) -> Result<Response<Body>, Infallible> {
        if !self.host.catalog.changes.is_settled() {
            Box::pin(self.host.catalog.changes.settled()).await;
        }
        let (head, body) = request.into_parts();
        // A monitor may know this server by any name.
        if head.uri.path() == "/healthz" {
            return Ok(self.health());
        }
        let auth = self.host.access.auth();
        let peer = peer.map(|peer| operations::client_address(peer, &head.headers, &auth.config.trusted_proxies));
        let request = HttpRequest {
            head,
            body,
            peer,
            connection,
            auth,
        };
        let is_dashboard =
            self.has_dashboard(&request.auth) && request.head.uri.path().split('/').nth(1) == Some("dashboard");
        if let Err(refused) = origin::check(&request.head, &request.auth.config, &self.options, !is_dashboard) {
            return Ok(refused.into());
        }
        if let Some(Mounted(dashboard)) = self.dashboard.as_ref().filter(|_| is_dashboard) {
            return Ok(dashboard(self.clone(), request).await);
        }
        let origin = request.head.headers.get(ORIGIN).cloned();
        let mut response = self.route(request).await.unwrap_or_else(Into::into);
        if let Some(origin) = origin {
            origin::allow(&mut response, origin);
        }
        Ok(response)
    }

    async fn route(self: &Arc<Self>, request: HttpRequest) -> Answer {
        let path = request.head.uri.path();
        let is_mcp = matches!(path, "/mcp" | "/mcp/");
        if self.options.is_dashboard_only {
            return Err(Refused::new(StatusCode::NOT_FOUND, "only /dashboard is served here"));
        }
        if is_mcp && self.options.is_mcp_off {
            return Err(Refused::new(StatusCode::NOT_FOUND, "MCP is turned off on this host"));
        }
        if origin::is_preflight(&request.head) {
            return Ok(origin::preflight(&request.head, is_mcp));
        }
        if is_mcp {
            self.mcp(request).await
        } else if path.starts_with("/plugins/") {
            Box::pin(self.plugin_route(request)).await
        } else if path == "/metrics" {
            Box::pin(self.metrics(request)).await
        } else if let Some(Mounted(oauth)) = self.oauth.as_ref().filter(|_| path.starts_with("/oauth/")) {
            Ok(oauth(self.clone(), request).await)
        } else {
            discovery::document(&request)
        }
    }

    fn has_dashboard(&self, auth: &HttpAuth) -> bool {
        self.options.has_dashboard
            && self.host.storage.is_some()
            && (auth.config.dashboard || self.options.is_dashboard_only)
    }

    async fn authenticate(&self, head: &Parts, auth: &HttpAuth) -> Result<Arc<Caller>, Refused> {
        match self.recognise(head).await? {
            Some(caller) => Ok(caller),
            None => self.check_credential(head, auth).await,
        }
    }

    /// The caller, if it is known without a credential of ours.
    async fn recognise(&self, head: &Parts) -> Result<Option<Arc<Caller>>, Refused> {
        if self.options.no_auth {
            return Ok(Some(self.local.clone()));
        }
        let Some(authenticator) = &self.options.authenticator else {
            return Ok(None);
        };
        match authenticator(head.clone()).await {
            Ok(caller) => Ok(caller.map(Arc::new)),
            Err(Rejection { status, message }) => {
                self.host.recorder.count(Counted::FailedSignIn);
                Err(Refused::new(status, message))
            }
        }
    }

    async fn check_credential(&self, head: &Parts, auth: &HttpAuth) -> Result<Arc<Caller>, Refused> {
        let checked = self
            .host
            .access
            .authenticate(auth, head.headers.get(AUTHORIZATION))
            .await;
        checked.map_err(|refusal| self.refuse_credential(auth, refusal))
    }

    fn refuse_credential(&self, auth: &HttpAuth, refusal: Refusal) -> Refused {
        if !matches!(refusal, Refusal::KeysInDoubt | Refusal::IssuerAway) {
            self.host.recorder.count(Counted::FailedSignIn);
        }
        Refused::unauthorized(refusal, &auth.challenge(refusal))
    }

    /// Counts `requests` against the caller's rate.
    fn throttle(&self, caller: &Caller, peer: Option<IpAddr>, requests: usize) -> Result<(), Refused> {
        let Some(limiter) = &caller.limiter else { return Ok(()) };
        for _ in 0..requests {
            if let Err(wait) = limiter.check(peer) {
                self.host.recorder.count(Counted::RateLimited);
                return Err(Refused::too_many(wait));
            }
        }
        Ok(())
    }

    /// Counts a connection against the caller's share of them.
    fn claim(&self, connection: &Connection, caller: &Caller) -> Result<(), Refused> {
        if connection.claim(&self.host.budgets.connections, caller) {
            return Ok(());
        }
        self.host.recorder.count(Counted::RateLimited);
        let message = "this caller has its share of the host's connections; close some, or have the host's limit on open files raised";
        Err(Refused::new(StatusCode::TOO_MANY_REQUESTS, message).with(CONNECTION, "close"))
    }
}
