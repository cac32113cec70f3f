//! The operator's `[network]`, and the HTTP clients that follow it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use http::header::{LOCATION, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Empty, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::CertificateDer;
use url::Url;

use crate::roots::{Roots, read_certificates, system_roots, trusting};
use crate::{BoxError, Connector, NetGrant};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const FETCH_TIME: Duration = Duration::from_secs(10);
const DOWNLOAD_TIME: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 5;
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// An HTTP client that opens its connections with `C`, and sends bodies of type `B`.
pub type Client<C, B> = hyper_util::client::legacy::Client<HttpsConnector<C>, B>;

/// Why `[network]` cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NetworkError {
    /// The file that `ca` names holds no usable certificates.
    #[error("`network.ca` ({}): {source}", path.display())]
    Ca {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: BoxError,
    },
    /// `proxy` is not an HTTP proxy.
    #[error("`network.proxy` must be an http:// URL")]
    Proxy,
    /// The system's certificates could not be read. Trying later may help.
    #[error("the system's certificates could not be read: {0}")]
    SystemRoots(#[source] BoxError),
}

/// How outgoing requests travel: whom to trust, and through which proxy.
#[derive(Default)]
pub struct Network {
    extra_roots: Roots,
    proxy: Option<Tunnel<HttpConnector>>,
    /// The roots and the TLS config are made at first use, since reading the system's roots is slow.
    roots: OnceLock<Roots>,
    tls: OnceLock<rustls::ClientConfig>,
}

impl Network {
    /// Trusts the certificates in the PEM file `ca` besides the system's, and tunnels through `proxy`.
    pub fn new(ca: Option<&Path>, proxy: Option<&Url>) -> Result<Self, NetworkError> {
        let read_roots = |path: &Path| {
            read_certificates(path).map_err(|error| NetworkError::Ca {
                path: path.into(),
                source: error.into(),
            })
        };
        let extra_roots = ca.map(read_roots).transpose()?.unwrap_or_default();
        let proxy = proxy.map(|url| tunnel(url).ok_or(NetworkError::Proxy)).transpose()?;
        Ok(Self {
            extra_roots,
            proxy,
            roots: OnceLock::new(),
            tls: OnceLock::new(),
        })
    }

    /// The certificates that are trusted besides the system's.
    pub fn extra_roots(&self) -> &[CertificateDer<'static>] {
        &self.extra_roots
    }

    /// Every certificate that is trusted.
    pub fn roots(&self) -> Result<&[CertificateDer<'static>], NetworkError> {
        if let Some(roots) = self.roots.get() {
            return Ok(roots);
        }
        let system = system_roots().map_err(|error| NetworkError::SystemRoots(error.into()))?;
        Ok(self.roots.get_or_init(|| [system, self.extra_roots.clone()].concat()))
    }

    pub(crate) fn tls(&self) -> Result<&rustls::ClientConfig, NetworkError> {
        let roots = self.roots()?;
        Ok(self.tls.get_or_init(|| trusting(roots.iter().cloned())))
    }

    /// Opens connections to what these grants reach, and to nothing else.
    pub fn connector(&self, grants: Vec<NetGrant>) -> Connector {
        Connector {
            grants: grants.into(),
            proxy: self.proxy.clone(),
            is_public_only: false,
        }
    }

    /// A client with a pool of its own, since each of its connections was checked against its own connector's grants.
    pub fn client<C, B>(&self, connector: C) -> Result<Client<C, B>, NetworkError>
    where
        HttpsConnector<C>: Connect + Clone,
        B: hyper::body::Body<Data: Send> + Send,
    {
        Ok(hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(30))
            .pool_max_idle_per_host(32)
            .build(self.with_tls(connector)?))
    }

    fn with_tls<C>(&self, connector: C) -> Result<HttpsConnector<C>, NetworkError> {
        Ok(HttpsConnectorBuilder::new()
            .with_tls_config(self.tls()?.clone())
            .https_or_http()
            .enable_http1()
            .wrap_connector(connector))
    }

    /// Sends one request to a service that the operator has chosen, at any address. HTTPS goes through the configured
    /// proxy, or else the environment's. Plain HTTP goes through neither, which would see a password in the clear.
    pub async fn send(&self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>, BoxError> {
        request
            .headers_mut()
            .insert(USER_AGENT, HeaderValue::from_static("toolyard"));
        let mut direct = HttpConnector::new();
        direct.enforce_http(false);
        direct.set_connect_timeout(Some(CONNECT_TIME));
        let is_https = request.uri().scheme_str() == Some("https");
        let response = match (&self.proxy, Matcher::from_env().intercept(request.uri())) {
            (Some(proxy), _) if is_https => self.client(proxy.clone())?.request(request),
            (None, Some(inherited)) if is_https => {
                let mut tunnel = Tunnel::new(inherited.uri().clone(), self.with_tls(direct)?);
                if let Some(login) = inherited.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                self.client(tunnel)?.request(request)
            }
            _ => self.client(direct)?.request(request),
        };
        Ok(response.await?)
    }

    /// Fetches a small document for the host itself, from a URL that the operator chose.
    pub async fn get(&self, url: &Url) -> Result<Bytes, BoxError> {
        self.get_small(url, false).await
    }

    /// Like [`Self::get`], for a URL that a stranger chose: it must lead to a public address.
    pub async fn get_public(&self, url: &Url) -> Result<Bytes, BoxError> {
        self.get_small(url, true).await
    }

    async fn get_small(&self, url: &Url, is_public_only: bool) -> Result<Bytes, BoxError> {
        let fetch = async { read_body(self.request(url, is_public_only).await?, MAX_DOCUMENT_BYTES).await };
        tokio::time::timeout(FETCH_TIME, fetch).await?
    }

    /// Like [`Self::get`], for a file of up to `limit` bytes. It follows redirects, but to another origin only if that is
    /// public and has HTTPS.
    pub async fn download(&self, chosen: &Url, limit: usize) -> Result<Bytes, BoxError> {
        let download = async {
            let mut url = chosen.clone();
            for _ in 0..=MAX_REDIRECTS {
                let response = self.request(&url, url.origin() != chosen.origin()).await?;
                match response
                    .headers()
                    .get(LOCATION)
                    .filter(|_| response.status().is_redirection())
                {
                    Some(location) => url = url.join(location.to_str()?)?,
                    None => return read_body(response, limit).await,
                }
                if url.origin() != chosen.origin() && url.scheme() != "https" {
                    return Err(format!("it redirects to {url}, which is not HTTPS").into());
                }
            }
            Err(format!("there were more than {MAX_REDIRECTS} redirects").into())
        };
        tokio::time::timeout(DOWNLOAD_TIME, download).await?
    }

    async fn request(&self, url: &Url, is_public_only: bool) -> Result<Response<Incoming>, BoxError> {
        let grant = url.origin().ascii_serialization().parse()?;
        let client = self.client(Connector {
            is_public_only,
            ..self.connector(vec![grant])
        })?;
        let request = Request::get(url.as_str()).header(USER_AGENT, "toolyard");
        Ok(client.request(request.body(Empty::<Bytes>::new())?).await?)
    }
}

async fn read_body(response: Response<Incoming>, limit: usize) -> Result<Bytes, BoxError> {
    if !response.status().is_success() {
        return Err(format!("the answer was {}", response.status()).into());
    }
    match Limited::new(response.into_body(), limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(format!("it is larger than the limit of {} MiB", limit >> 20).into())
        }
        Err(error) => Err(error),
    }
}

fn tunnel(proxy: &Url) -> Option<Tunnel<HttpConnector>> {
    if proxy.scheme() != "http" {
        return None;
    }
    let uri = proxy.origin().ascii_serialization().parse().ok()?;
    let tunnel = Tunnel::new(uri, HttpConnector::new());
    if proxy.username().is_empty() {
        return Some(tunnel);
    }
    let login = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
    let login = BASE64_STANDARD.encode(percent_encoding::percent_decode_str(&login).collect::<Vec<u8>>());
    Some(tunnel.with_auth(HeaderValue::try_from(format!("Basic {login}")).ok()?))
}
