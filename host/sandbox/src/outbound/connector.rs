//! A plugin's HTTP client, whose connections count against its descriptors for as long as they are open.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use toolyard_net::{BoxError, Connector, NetGrant, Network};
use tower_service::Service;

use crate::{Budgets, Failure, Lease, Owner};

pub(crate) type CountedClient<B> = toolyard_net::Client<CountedConnector, B>;

#[derive(Clone)]
pub(crate) struct CountedConnector {
    inner: Connector,
    plugin: Arc<str>,
    /// Each socket takes a lease with the same owners as this one.
    descriptors: Arc<Lease>,
}

impl CountedConnector {
    pub fn new(plugin: &Arc<str>, network: &Network, grants: &[NetGrant], budgets: &Budgets) -> Self {
        Self {
            inner: network.connector(grants.to_vec()),
            plugin: plugin.clone(),
            descriptors: Arc::new(budgets.descriptors.lease(&[Owner::Plugin(plugin.clone())])),
        }
    }
}

impl Service<Uri> for CountedConnector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Socket, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let mut connector = self.clone();
        Box::pin(async move {
            let lease = connector.descriptors.sibling();
            if !lease.grow(1) {
                return Err(Failure::short_of_descriptors(&connector.plugin).into());
            }
            Ok(Socket {
                stream: connector.inner.call(uri).await?,
                _lease: lease,
            })
        })
    }
}

/// A connection that counts against its plugin's descriptors.
pub struct Socket {
    stream: TokioIo<TcpStream>,
    _lease: Lease,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        self.stream.connected()
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
