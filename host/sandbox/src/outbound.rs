//! The rules for a plugin's outgoing requests, whatever its runtime.

mod connector;
mod redactor;
mod secret;

use std::error::Error;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
pub(crate) use connector::{CountedClient, CountedConnector};
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
pub use redactor::RedactedBody;
pub(crate) use redactor::Redactor;
pub(crate) use secret::attach;
pub use secret::{Secret, SecretPlace, SecretValue, placeholder};
use toolyard_net::{NetGrant, Network, NonPublicAddress};
use tower_service::Service;
use url::Url;

use crate::{Budgets, Failure};

/// A connection to a granted origin, whose traffic the host does not read.
pub type Tunnel = TokioIo<connector::Socket>;

/// Why a request got no response.
#[derive(Debug)]
pub enum SendError {
    /// The host refused it, so it was not sent.
    Denied(Failure),
    /// No connection could be made, so it was not sent.
    NotSent(String),
    /// It may have been sent.
    Lost(String),
}

/// Checks a request's method, and its URL against the grants. Returns the URL.
pub(crate) fn check_target<B>(plugin: &str, grants: &[NetGrant], request: &mut Request<B>) -> Result<Url, Failure> {
    let refused = |what: &str| Failure::own("PERMISSION_DENIED", format!("{plugin} may not {what}"));
    // What is checked is what is sent: one spelling of the host, and no `..` in the path.
    let url = Url::parse(&request.uri().to_string())
        .ok()
        .filter(|url| url.username().is_empty() && url.password().is_none() && url.scheme() != "tcp");
    let (uri, url) = url
        .and_then(|url| Some((url.as_str().parse().ok()?, url)))
        .ok_or_else(|| refused("request a malformed URL, or one with a user name"))?;
    *request.uri_mut() = uri;
    check_grant(plugin, grants, &url)?;
    let method = request.method();
    if ["CONNECT", "TRACE"]
        .iter()
        .any(|banned| method.as_str().eq_ignore_ascii_case(banned))
    {
        return Err(refused(&format!("send {method} requests")));
    }
    Ok(url)
}

fn check_grant(plugin: &str, grants: &[NetGrant], url: &Url) -> Result<(), Failure> {
    if grants.iter().any(|grant| grant.covers(url)) {
        return Ok(());
    }
    let grant = NetGrant::narrowest_for(url);
    Err(Failure::not_granted(
        plugin,
        format_args!("reach {grant}"),
        &["net", &grant],
    ))
}

/// An error, and each of its causes.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |cause| (*cause).source())
}

/// The host's own refusal, if that is why a connection was not made.
pub(crate) fn denial_behind(plugin: &str, error: &(dyn Error + 'static)) -> Option<Failure> {
    if let Some(denial) = causes(error).find_map(|cause| cause.downcast_ref::<Failure>()) {
        return Some(denial.clone());
    }
    let NonPublicAddress { url, address } = causes(error).find_map(|cause| cause.downcast_ref())?;
    let attempt = format!(
        "reach {}, which resolves to the non-public address {}, except by that address",
        NetGrant::narrowest_for(url),
        address.ip()
    );
    let grant = format!("{}://{address}", url.scheme());
    Some(Failure::not_granted(plugin, attempt, &["net", &grant]))
}

/// The way out for a plugin that is no component: a process's traffic, or the host's requests to a remote server.
pub struct Outbound {
    plugin: Arc<str>,
    grants: Vec<NetGrant>,
    secrets: Vec<Secret>,
    network: Arc<Network>,
    connector: CountedConnector,
    client: OnceLock<CountedClient<Full<Bytes>>>,
}

impl Outbound {
    /// It reaches what `grants` cover, and nothing else.
    pub fn new(
        plugin: Arc<str>,
        grants: Vec<NetGrant>,
        secrets: Vec<Secret>,
        network: Arc<Network>,
        budgets: &Budgets,
    ) -> Self {
        Self {
            connector: CountedConnector::new(&plugin, &network, &grants, budgets),
            client: OnceLock::new(),
            plugin,
            grants,
            secrets,
            network,
        }
    }

    /// Whom its requests trust.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Whether it may reach anything at all.
    pub fn has_grants(&self) -> bool {
        !self.grants.is_empty()
    }

    /// Fails, with the command that would allow it, unless a grant covers `url`.
    pub fn check(&self, url: &Url) -> Result<(), Failure> {
        check_grant(&self.plugin, &self.grants, url)
    }

    /// The origins that some secret is sent to.
    pub fn secret_origins(&self) -> impl Iterator<Item = &NetGrant> {
        self.secrets.iter().flat_map(|secret| &secret.to)
    }

    /// Opens a connection to the origin of `url`.
    pub async fn connect(&self, url: &Url) -> Result<Tunnel, SendError> {
        self.check(url).map_err(SendError::Denied)?;
        let uri = url
            .as_str()
            .parse()
            .map_err(|error| SendError::NotSent(format!("{error}")))?;
        let socket = self.connector.clone().call(uri).await;
        socket
            .map(TokioIo::new)
            .map_err(|error| self.explain(&*error, SendError::NotSent))
    }

    /// Checks a request, adds its secrets and sends it. It follows no redirect.
    pub async fn send(
        &self,
        mut request: Request<Bytes>,
        forwarded: Option<&HeaderValue>,
    ) -> Result<Response<RedactedBody>, SendError> {
        let redactor = self.authorize(&mut request, forwarded).map_err(SendError::Denied)?;
        let sent = self.client()?.request(request.map(Full::new)).await;
        let mut response = sent.map_err(|error| {
            let ending = if error.is_connect() {
                SendError::NotSent
            } else {
                SendError::Lost
            };
            self.explain(&error, ending)
        })?;
        redactor
            .redact_head(&mut response)
            .map_err(|denial| SendError::Lost(denial.message))?;
        Ok(response.map(|body| RedactedBody::new(body, redactor)))
    }

    fn authorize(&self, request: &mut Request<Bytes>, forwarded: Option<&HeaderValue>) -> Result<Redactor, Failure> {
        let url = check_target(&self.plugin, &self.grants, request)?;
        secret::refuse_placeholders(&self.plugin, &self.secrets, &url, "the body", request.body())?;
        let redactor = attach(&self.plugin, &self.secrets, url, forwarded, request)?;
        if redactor.hides_anything() && request.headers().contains_key(http::header::UPGRADE) {
            let message = format!(
                "{} may not open a WebSocket to an origin that gets its secret, since the host could not check what comes back",
                self.plugin
            );
            return Err(Failure::own("PERMISSION_DENIED", message));
        }
        Ok(redactor)
    }

    /// The client is made at the first request, since that reads the system's certificates.
    fn client(&self) -> Result<&CountedClient<Full<Bytes>>, SendError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = self.network.client(self.connector.clone());
        let client = client.map_err(|error| SendError::NotSent(error.to_string()))?;
        Ok(self.client.get_or_init(|| client))
    }

    fn explain(&self, error: &(dyn Error + 'static), ending: fn(String) -> SendError) -> SendError {
        match denial_behind(&self.plugin, error) {
            Some(denial) => SendError::Denied(denial),
            None => ending(causes(error).last().unwrap_or(error).to_string()),
        }
    }
}
