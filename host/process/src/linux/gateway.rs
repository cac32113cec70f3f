//! A sandbox's only way out: it tells what each connection is for, and checks that against the grants.

use std::io::{self, Cursor};
use std::net::{SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::rustls::server::Acceptor;
use tokio_util::sync::CancellationToken;
use toolyard_sandbox::{Failure, Owner, SendError};
use url::Url;

use super::certificates::Authority;
use super::destinations::{Destination, Destinations};
use super::namespaces::Sockets;
use super::relay::Relay;
use crate::Launch;

const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HELLO_BYTES: usize = 64 << 10;
/// How long a connection may say nothing. A browser opens some before it needs them.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// The same where nothing is granted, and the wait is only to learn which grant to suggest.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The ports of common databases, which speak neither HTTP nor TLS from the first byte.
const DATABASE_PORTS: [u16; 5] = [1433, 3306, 5432, 6379, 27017];

pub(super) struct Gateway {
    launch: Arc<Launch>,
    authority: Option<Authority>,
    destinations: Mutex<Destinations>,
}

impl Gateway {
    /// Serves the sockets until `is_closed`, which also ends every connection.
    pub fn start(
        launch: Arc<Launch>,
        authority: Option<Authority>,
        sockets: Sockets,
        is_closed: CancellationToken,
    ) -> io::Result<Arc<Self>> {
        let gateway = Arc::new(Self {
            launch,
            authority,
            destinations: Mutex::default(),
        });
        let tcp = TcpListener::from_std(sockets.tcp)?;
        let dns = UdpSocket::from_std(sockets.dns)?;
        tokio::spawn(
            is_closed
                .clone()
                .run_until_cancelled_owned(gateway.clone().accept_all(tcp)),
        );
        tokio::spawn(is_closed.run_until_cancelled_owned(gateway.clone().answer_all(dns)));
        Ok(gateway)
    }

    /// Whether a connection to this address is meant for the outside. Loopback is the sandbox's own, but for granted ports.
    pub fn leads_outside(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        !(ip.is_loopback() || ip.is_unspecified()) || self.has_a_grant(&self.destinations.lock().at(address))
    }

    pub fn entrance_for(&self, address: SocketAddr) -> Option<SocketAddrV4> {
        self.destinations.lock().entrance_for(address)
    }

    /// Nothing in the sandbox listens on this loopback port, so the process probably meant the host's.
    pub fn note_unanswered(&self, address: SocketAddr) {
        let destination = self.destinations.lock().at(address);
        let scheme = if DATABASE_PORTS.contains(&address.port()) {
            "tcp"
        } else {
            "http"
        };
        self.refuse(&destination, scheme);
    }

    fn granted(&self, destination: &Destination, scheme: &str) -> Option<Url> {
        destination
            .urls(scheme)
            .find(|url| self.launch.outbound.check(url).is_ok())
    }

    fn has_a_grant(&self, destination: &Destination) -> bool {
        ["https", "http", "tcp"]
            .iter()
            .any(|scheme| self.granted(destination, scheme).is_some())
    }

    /// Logs the grant that would let this connection through.
    fn refuse(&self, destination: &Destination, scheme: &str) {
        if let Some(Err(denial)) = destination
            .urls(scheme)
            .next()
            .map(|url| self.launch.outbound.check(&url))
        {
            self.launch.output.deny(denial);
        }
    }

    async fn answer_all(self: Arc<Self>, socket: UdpSocket) {
        let mut query = [0; 1500];
        while let Ok((length, asker)) = socket.recv_from(&mut query).await {
            let reply = self.destinations.lock().answer(&query[..length]);
            if let Some(reply) = reply {
                _ = socket.send_to(&reply, asker).await;
            }
        }
    }

    async fn accept_all(self: Arc<Self>, listener: TcpListener) {
        let Launch {
            limits,
            budgets,
            output,
            ..
        } = &*self.launch;
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            let descriptor = budgets.descriptors.lease(&[Owner::Plugin(output.plugin().clone())]);
            if connections.len() >= limits.handles {
                let excess = format_args!("opened more than {} connections", limits.handles);
                output.deny(Failure::limit("HANDLE_LIMIT", output.plugin(), excess, "handles"));
            } else if !descriptor.grow(1) {
                output.deny(Failure::short_of_descriptors(output.plugin()));
            } else {
                let gateway = self.clone();
                connections.spawn(async move {
                    let _descriptor = descriptor;
                    _ = gateway.serve(stream).await;
                });
            }
        }
    }

    async fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(destination) = self.destinations.lock().behind(stream.local_addr()?.ip()) else {
            return Ok(());
        };
        if let Some(url) = self.granted(&destination, "tcp") {
            return self.tunnel(stream, &url, &[]).await;
        }
        let has_a_grant = self.has_a_grant(&destination);
        let mut first = [0];
        let patience = if has_a_grant { SILENCE_TIMEOUT } else { REFUSAL_TIMEOUT };
        let has_spoken = matches!(timeout(patience, stream.peek(&mut first)).await, Ok(Ok(1)));
        if first[0] == TLS_HANDSHAKE {
            let (hello, name) = timeout(SILENCE_TIMEOUT, read_hello(&mut stream)).await??;
            self.serve_tls(stream, destination, hello, name).await
        } else if first[0].is_ascii_uppercase() {
            Relay::new(self.launch.clone(), "http", destination).serve(stream).await
        } else {
            if has_spoken || !has_a_grant {
                let scheme = match destination.port {
                    443 if !has_spoken => "https",
                    80 if !has_spoken => "http",
                    _ => "tcp",
                };
                self.refuse(&destination, scheme);
            }
            Ok(())
        }
    }

    async fn serve_tls(
        &self,
        stream: TcpStream,
        mut destination: Destination,
        hello: Vec<u8>,
        name: Option<String>,
    ) -> io::Result<()> {
        let Launch { outbound, output, .. } = &*self.launch;
        let usual = destination.hosts[0].clone();
        // One address can serve many names, so the name in the handshake must be the one that is granted.
        let is_an_address = matches!(url::Host::parse(&usual), Ok(url::Host::Ipv4(_) | url::Host::Ipv6(_)));
        let Some(host) = name
            .clone()
            .or(is_an_address.then(|| usual.clone()))
            .filter(|host| destination.hosts.contains(host))
        else {
            let named = name.as_deref().unwrap_or("no host");
            let message = format!(
                "{} may not connect to {usual} and name {named} in the TLS handshake",
                output.plugin()
            );
            output.deny(Failure::new("PERMISSION_DENIED", message));
            return Ok(());
        };
        let Some(url) = destination.url("https", &host) else {
            return Ok(());
        };
        let gets_a_secret = outbound.check(&url).is_ok() && outbound.secret_origins().any(|origin| origin.covers(&url));
        let Some(authority) = self.authority.as_ref().filter(|_| gets_a_secret) else {
            return self.tunnel(stream, &url, &hello).await;
        };
        let acceptor = authority.acceptor_for(&host).map_err(io::Error::other)?;
        let (rest, writer) = stream.into_split();
        let replayed = tokio::io::join(Cursor::new(hello).chain(rest), writer);
        let stream = timeout(SILENCE_TIMEOUT, acceptor.accept(replayed))
            .await?
            .inspect_err(|error| {
                let message = format!(
                    "{} did not accept the certificate with which the host adds its secret for {host} ({error}); \
                 have it trust the file in SSL_CERT_FILE, or hand the secret over",
                    output.plugin()
                );
                output.deny(Failure::new("PERMISSION_DENIED", message));
            })?;
        destination.hosts = vec![host];
        Relay::new(self.launch.clone(), "https", destination)
            .serve(stream)
            .await
    }

    /// Passes bytes both ways without reading them, starting with those that have been read.
    async fn tunnel(&self, mut stream: TcpStream, url: &Url, first: &[u8]) -> io::Result<()> {
        let Launch { outbound, output, .. } = &*self.launch;
        let mut origin = match outbound.connect(url).await {
            Ok(origin) => origin,
            Err(SendError::Denied(denial)) => {
                output.deny(denial);
                return Ok(());
            }
            Err(SendError::NotSent(cause) | SendError::Lost(cause)) => {
                let message = format!("the host could not connect {} to {url}: {cause}", output.plugin());
                output.deny(Failure::new("HTTP_ERROR", message));
                return Ok(());
            }
        };
        origin.write_all(first).await?;
        tokio::io::copy_bidirectional(&mut stream, &mut origin).await.map(drop)
    }
}

/// Reads a TLS client's first message. Returns its bytes, and the server that it names.
async fn read_hello(stream: &mut TcpStream) -> io::Result<(Vec<u8>, Option<String>)> {
    let mut acceptor = Acceptor::default();
    let mut bytes = Vec::with_capacity(4096);
    while bytes.len() < MAX_HELLO_BYTES {
        let start = bytes.len();
        if stream.read_buf(&mut bytes).await? == 0 {
            break;
        }
        let mut fresh = &bytes[start..];
        while !fresh.is_empty() {
            acceptor.read_tls(&mut fresh)?;
            if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                let name = accepted.client_hello().server_name().map(str::to_lowercase);
                return Ok((bytes, name));
            }
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}
