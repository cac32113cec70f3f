use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderValue, Uri};
use http_body_util::{BodyExt, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tower_service::Service;
use url::Url;
use wasmtime_wasi_http::WasiBody;

use super::NetGrant;
use super::address::Reach;
use super::socket::Socket;
use crate::{Failure, Lease};

const CONNECT_TIME: Duration = Duration::from_secs(10);

type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Client = hyper_util::client::legacy::Client<HttpsConnector<Connector>, WasiBody>;

/// How outgoing requests travel: whom to trust, and through which proxy.
#[derive(Default)]
pub struct Network {
    extra_roots: Vec<CertificateDer<'static>>,
    proxy: Option<Tunnel<HttpConnector>>,
    /// Made at first use, since reading the system's roots is slow.
    tls: OnceLock<rustls::ClientConfig>,
}

impl Network {
    /// Trusts the certificates in the PEM file `ca` besides the system's, and tunnels through `proxy`.
    pub fn new(ca: Option<&Path>, proxy: Option<&Url>) -> Result<Self, String> {
        let read_roots = |path: &Path| {
            read_certificates(path).map_err(|problem| format!("`network.ca` ({}): {problem}", path.display()))
        };
        let extra_roots = ca.map(read_roots).transpose()?.unwrap_or_default();
        let proxy = proxy.map(|url| tunnel(url).ok_or("`network.proxy` must be an http:// URL")).transpose()?;
        Ok(Self { extra_roots, proxy, tls: OnceLock::new() })
    }

    /// The certificates that are trusted besides the system's.
    pub fn extra_roots(&self) -> &[CertificateDer<'static>] {
        &self.extra_roots
    }

    pub(crate) fn tls(&self) -> Result<&rustls::ClientConfig, String> {
        if let Some(tls) = self.tls.get() {
            return Ok(tls);
        }
        let system = rustls_native_certs::load_native_certs();
        // Roots that a passing error kept from being read would otherwise stay missing for good.
        let may_pass = |error: &&rustls_native_certs::Error| {
            use io::ErrorKind::{InvalidData, NotFound, PermissionDenied};
            matches!(&error.kind, rustls_native_certs::ErrorKind::Io { inner, .. }
                if !matches!(inner.kind(), NotFound | PermissionDenied | InvalidData))
        };
        if let Some(error) = system.errors.iter().find(may_pass).filter(|_| system.certs.is_empty()) {
            return Err(format!("the system's certificates could not be read: {error}"));
        }
        Ok(self.tls.get_or_init(|| trusting(system.certs.into_iter().chain(self.extra_roots.clone()))))
    }

    /// Each plugin has its own pool, since a connection was checked against one plugin's grants.
    pub(super) fn client(&self, plugin: Arc<str>, grants: Vec<NetGrant>, descriptors: Lease) -> Result<Client, String> {
        self.client_through(Connector {
            plugin,
            grants: grants.into(),
            proxy: self.proxy.clone(),
            is_public_only: false,
            descriptors: Some(Arc::new(descriptors)),
        })
    }

    fn client_through(&self, connector: Connector) -> Result<Client, String> {
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls()?.clone())
            .https_or_http()
            .enable_http1()
            .wrap_connector(connector);
        let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        Ok(builder
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(30))
            .pool_max_idle_per_host(32)
            .build(connector))
    }

    /// Fetches a small document for the host itself, from a URL that the operator chose.
    pub async fn get(&self, url: &Url) -> Result<Bytes, BoxError> {
        self.fetch(url, false).await
    }

    /// Like [`Self::get`], for a URL that a stranger chose: it must lead to a public address.
    pub async fn get_public(&self, url: &Url) -> Result<Bytes, BoxError> {
        self.fetch(url, true).await
    }

    async fn fetch(&self, url: &Url, is_public_only: bool) -> Result<Bytes, BoxError> {
        let grants = [url.origin().ascii_serialization().parse()?].into();
        let client = self.client_through(Connector {
            plugin: "the host".into(),
            grants,
            proxy: self.proxy.clone(),
            is_public_only,
            descriptors: None,
        })?;
        let fetch = async {
            let response = client.request(http::Request::get(url.as_str()).body(WasiBody::default())?).await?;
            if !response.status().is_success() {
                return Err(format!("the answer was {}", response.status()).into());
            }
            Ok(Limited::new(response.into_body(), 1 << 20).collect().await?.to_bytes())
        };
        tokio::time::timeout(CONNECT_TIME, fetch).await?
    }
}

pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = crate::read_file(path).map_err(|error| error.to_string())?;
    let read = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>();
    Some(read.map_err(|error| error.to_string())?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| "it holds no PEM certificate".into())
}

pub(crate) fn trusting(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("aws-lc has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

fn tunnel(proxy: &Url) -> Option<Tunnel<HttpConnector>> {
    let uri = proxy.origin().ascii_serialization().parse().ok().filter(|_| proxy.scheme() == "http")?;
    let tunnel = Tunnel::new(uri, HttpConnector::new());
    if proxy.username().is_empty() {
        return Some(tunnel);
    }
    let login = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
    let login = BASE64_STANDARD.encode(percent_encoding::percent_decode_str(&login).collect::<Vec<u8>>());
    Some(tunnel.with_auth(HeaderValue::try_from(format!("Basic {login}")).ok()?))
}

/// Resolves a name once, and connects only to an address that its grant admits.
#[derive(Clone)]
pub(crate) struct Connector {
    plugin: Arc<str>,
    grants: Arc<[NetGrant]>,
    proxy: Option<Tunnel<HttpConnector>>,
    is_public_only: bool,
    /// The model for each socket's lease. The host's own requests have none.
    descriptors: Option<Arc<Lease>>,
}

impl Connector {
    async fn connect(mut self, uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
        let url = Url::parse(&uri.to_string())?;
        let reach = super::grant::reach(&self.grants, &url).ok_or("no grant covers this origin")?;
        let reach = if self.is_public_only { Reach::Public } else { reach };
        // Behind a proxy, outside names often do not resolve here. The certificate vouches for these.
        if let (Some(proxy), Reach::PublicOrPrivate) = (&mut self.proxy, reach) {
            return through(proxy, uri).await;
        }
        let resolved: Vec<SocketAddr> = tokio::net::lookup_host((
            url.host_str().unwrap_or_default().trim_matches(['[', ']']),
            url.port_or_known_default().unwrap_or_default(),
        ))
        .await?
        .collect();
        let admitted: Vec<SocketAddr> = resolved.iter().copied().filter(|address| reach.admits(address.ip())).collect();
        if let ([], [refused, ..]) = (&admitted[..], &resolved[..]) {
            let attempt = format_args!(
                "reach {}, which resolves to the non-public address {}, except by that address",
                super::grant::narrowest(&url),
                refused.ip()
            );
            return Err(Failure::not_granted(
                &self.plugin,
                attempt,
                &["net", &format!("{}://{refused}", url.scheme())],
            )
            .into());
        }
        let mut last_error: BoxError = "the name has no address".into();
        for address in &admitted {
            let attempt = async {
                match &mut self.proxy {
                    Some(proxy) => through(proxy, format!("{}://{address}", url.scheme()).parse()?).await,
                    None => Ok::<_, BoxError>(TokioIo::new(TcpStream::connect(address).await?)),
                }
            };
            // An address that never answers leaves time for the others.
            match tokio::time::timeout(CONNECT_TIME / admitted.len().min(4) as u32, attempt)
                .await
                .unwrap_or_else(|elapsed| Err(elapsed.into()))
            {
                Ok(stream) => return Ok(stream.inner().set_nodelay(true).map(|()| stream)?),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}

async fn through(proxy: &mut Tunnel<HttpConnector>, target: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    proxy.call(target).await.map_err(|error| format!("the proxy in `network.proxy` failed or refused ({error})").into())
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let lease = self.descriptors.as_ref().map(|model| model.sibling());
        let connector = self.clone();
        Box::pin(async move {
            if lease.as_ref().is_some_and(|lease| !lease.grow(1)) {
                return Err(Failure::short_of_descriptors(&connector.plugin).into());
            }
            let stream = tokio::time::timeout(CONNECT_TIME, connector.connect(uri)).await??;
            Ok(Socket { stream, _lease: lease })
        })
    }
}
