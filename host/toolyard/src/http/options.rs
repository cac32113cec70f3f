//! What the application says about serving over HTTP.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::StatusCode;
use http::request::Parts;

use crate::caller::Caller;
use crate::config::Origin;
use crate::error::Error;

type Authenticator = Arc<dyn Fn(Parts) -> BoxFuture<'static, Result<Option<Caller>, Rejection>> + Send + Sync>;

/// An authenticator's refusal of a request. The client sees the message.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl Rejection {
    /// A refusal with this status, such as 401 for a sign-in that has ended, or 503 while users cannot be looked up.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    /// A refusal with the status 403.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }
}

/// How a host is served over HTTP, beyond what `[http]` says.
///
/// ```
/// use toolyard::{Caller, HttpOptions, Rejection, Scope};
///
/// let options = HttpOptions::default().try_authenticator(|request| async move {
///     match request.headers.get("x-session").map(|session| session.as_bytes()) {
///         Some(b"known") => Ok(Some(Caller::user("u42", Scope::all()))),
///         Some(_) => Err(Rejection::forbidden("that session has ended")),
///         None => Ok(None),
///     }
/// });
/// ```
#[derive(Clone, Default)]
pub struct HttpOptions {
    pub(super) authenticator: Option<Authenticator>,
    pub(super) no_auth: bool,
    pub(super) is_mcp_off: bool,
    pub(super) has_dashboard: bool,
    pub(super) is_dashboard_only: bool,
    pub(super) is_on_loopback: bool,
    pub(super) allowed_origins: Vec<Origin>,
}

impl std::fmt::Debug for HttpOptions {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("HttpOptions")
            .field("has_authenticator", &self.authenticator.is_some())
            .field("no_auth", &self.no_auth)
            .field("has_dashboard", &self.has_dashboard)
            .finish_non_exhaustive()
    }
}

impl HttpOptions {
    /// Lets everyone in as the user `local`. This is allowed on loopback only.
    pub fn no_auth(mut self, no_auth: bool) -> Self {
        self.no_auth = no_auth;
        self
    }

    /// Lets the application recognise its own users, such as by their sign-in cookie. A request
    /// that it returns none for needs a key or a token as usual.
    pub fn authenticator<F>(self, recognise: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Caller>> + Send + 'static,
    {
        self.try_authenticator(move |head| recognise(head).map(Ok))
    }

    /// Like [`Self::authenticator`], for one that can also refuse. No key or token gets a refused request in.
    pub fn try_authenticator<F>(mut self, recognise: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Caller>, Rejection>> + Send + 'static,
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
        self.has_dashboard = true;
        self.is_dashboard_only = true;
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
