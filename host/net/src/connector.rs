//! Opening TCP connections within a set of grants.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower_service::Service;
use url::Url;

use crate::address::Reach;
use crate::{BoxError, NetGrant, grant};

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// A granted name led to an address that its grant does not admit.
#[derive(Debug, thiserror::Error)]
#[error("{} resolves to the non-public address {}", NetGrant::narrowest_for(url), address.ip())]
pub struct NonPublicAddress {
    /// What was asked for.
    pub url: Url,
    /// The first address that it resolved to.
    pub address: SocketAddr,
}

/// Resolves a name once, and connects only to an address that its grant admits.
#[derive(Clone)]
pub struct Connector {
    pub(crate) grants: Arc<[NetGrant]>,
    pub(crate) proxy: Option<Tunnel<HttpConnector>>,
    pub(crate) is_public_only: bool,
}

impl Connector {
    async fn connect(mut self, uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
        let url = Url::parse(&uri.to_string())?;
        let reach = grant::reach(&self.grants, &url).ok_or("no grant covers this origin")?;
        let reach = if self.is_public_only { Reach::Public } else { reach };
        // Behind a proxy, outside names often do not resolve here. The server's certificate vouches for such a name.
        if let (Some(proxy), Reach::PublicOrPrivate) = (&mut self.proxy, reach) {
            return through(proxy, uri).await;
        }
        let addresses = resolve(&url, reach).await?;
        let mut last_error: BoxError = "the name has no address".into();
        for address in &addresses {
            // An address that never answers leaves time for the others.
            let time = CONNECT_TIME / addresses.len().min(4) as u32;
            match timeout(time, self.connect_to(url.scheme(), *address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => last_error = error,
                Err(elapsed) => last_error = elapsed.into(),
            }
        }
        Err(last_error)
    }

    async fn connect_to(&mut self, scheme: &str, address: SocketAddr) -> Result<TokioIo<TcpStream>, BoxError> {
        let stream = match &mut self.proxy {
            Some(proxy) => through(proxy, format!("{scheme}://{address}").parse()?).await?,
            None => TokioIo::new(TcpStream::connect(address).await?),
        };
        stream.inner().set_nodelay(true)?;
        Ok(stream)
    }
}

/// The addresses of the URL's host that `reach` admits.
async fn resolve(url: &Url, reach: Reach) -> Result<Vec<SocketAddr>, BoxError> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let resolved = tokio::net::lookup_host((host, url.port_or_known_default().unwrap_or_default())).await?;
    let (admitted, refused): (Vec<_>, Vec<_>) = resolved.partition(|address| reach.admits(address.ip()));
    match refused.first() {
        Some(&address) if admitted.is_empty() => Err(NonPublicAddress {
            url: url.clone(),
            address,
        }
        .into()),
        _ => Ok(admitted),
    }
}

async fn through(proxy: &mut Tunnel<HttpConnector>, target: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    proxy
        .call(target)
        .await
        .map_err(|error| format!("the proxy in `network.proxy` failed or refused ({error})").into())
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { timeout(CONNECT_TIME, connector.connect(uri)).await? })
    }
}
