//! The listener.

use std::net::{Ipv4Addr, SocketAddr};
use std::task::Poll;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;

use super::body::Unread;
use super::connections::Connections;
use super::socket::Socket;
use super::{Endpoint, HttpService};
use crate::presence::{Listener, Presence};

/// Once calls have had their whole time limit, how long a client may take to read the answer.
const CLOSING_GRACE: Duration = Duration::from_secs(5);

const MAX_HEADER_BYTES: usize = 64 << 10;

/// Goes to the back of the run queue. Under load, answers are then written one after another, which
/// wakes a client once for many. `yield_now` would also poll the system for events each time.
async fn yield_to_run_queue() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if has_waited {
            return Poll::Ready(());
        }
        has_waited = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

impl HttpService {
    /// The address that a client on this machine uses, such as `https://127.0.0.1:8080`.
    pub fn local_url(&self, address: SocketAddr) -> String {
        self.0.local_url(address)
    }

    /// `https` or `http`.
    pub fn scheme(&self) -> &'static str {
        self.0.scheme()
    }

    /// Serves connections until `stop` resolves, and then finishes the requests in flight.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let endpoint = self.0;
        let connections = GracefulShutdown::new();
        let mut stop = std::pin::pin!(stop);
        let mut builder = http1::Builder::new();
        let auth = endpoint.host.access.auth();
        let (request_time, idle_time) = (auth.config.request_time, auth.config.idle_time);
        drop(auth);
        builder
            .writev(true)
            .max_header_size(MAX_HEADER_BYTES)
            .timer(TokioTimer::new())
            .header_read_timeout(idle_time.max(request_time));
        let _announced = endpoint.announce(&listener);
        let most = endpoint.host.budgets.connections.total();
        let mut slots = Connections::new(most);
        let mut has_warned = false;
        loop {
            if slots.is_full() && !has_warned {
                has_warned = true;
                tracing::warn!(
                    "new connections wait, because {most} are open; raise the limit on open files to serve more"
                );
            }
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = &mut stop => break,
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                // The process has most likely run out of descriptors. The open connections go on being served.
                Err(error) => {
                    tracing::warn!("a connection could not be accepted: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            let connection = tokio::select! {
                connection = slots.open() => connection,
                () = &mut stop => break,
            };
            let stream = Socket::new(stream, request_time);
            let phase = stream.phase.clone();
            let endpoint = endpoint.clone();
            let tls = endpoint.tls.clone();
            let for_requests = connection.clone();
            let service = service_fn(move |request| {
                let endpoint = endpoint.clone();
                let connection = for_requests.clone();
                let phase = phase.clone();
                phase.begin_answer();
                Box::pin(async move {
                    let response = endpoint
                        .respond(Unread::within(request), Some(peer.ip()), connection)
                        .await;
                    yield_to_run_queue().await;
                    phase.end_answer();
                    response
                })
            });
            let builder = builder.clone();
            let watcher = connections.watcher();
            let task = tokio::spawn(async move {
                match tls {
                    None => {
                        _ = watcher
                            .watch(builder.serve_connection(TokioIo::new(stream), service))
                            .await
                    }
                    Some(tls) => {
                        if let Ok(Ok(stream)) = tokio::time::timeout(request_time, tls.accept(stream)).await {
                            _ = Box::pin(watcher.watch(builder.serve_connection(TokioIo::new(stream), service))).await;
                        }
                    }
                }
            });
            _ = connection.task.set(task.abort_handle());
        }
        drop(listener);
        endpoint.closing.cancel();
        let longest_call = endpoint.longest_time_limit();
        _ = tokio::time::timeout(longest_call.saturating_add(CLOSING_GRACE), connections.shutdown()).await;
    }
}

impl Endpoint {
    fn local_url(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("{}://{address}", self.scheme())
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    fn longest_time_limit(&self) -> Duration {
        let catalog = self.host.catalog.current();
        catalog
            .servers
            .values()
            .map(|server| server.plan.terms.config.limits.time)
            .max()
            .unwrap_or_default()
    }

    /// Lets `toolyard dashboard` and the security check find this listener.
    fn announce(&self, listener: &TcpListener) -> Option<std::fs::File> {
        let address = listener.local_addr().ok()?;
        let auth = self.host.access.auth();
        let is_in_cluster = self.host.storage.as_ref()?.is_in_cluster();
        let dashboard = self.has_dashboard(&auth).then(|| {
            auth.config
                .site()
                // A sign-in is valid on one host, and a cluster's public address may lead to any of its hosts.
                .filter(|_| !self.options.is_dashboard_only && !is_in_cluster)
                .map_or_else(|| self.local_url(address), Into::into)
        });
        let listener = Listener {
            address,
            is_tls: self.tls.is_some(),
            no_auth: self.options.no_auth,
            dashboard,
        };
        Presence(self.host.home()?).announce(&listener).ok()
    }
}
