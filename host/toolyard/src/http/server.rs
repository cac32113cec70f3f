//! The listener.

use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;

use super::HttpService;
use super::body::Unread;

/// Once calls have had their whole time limit, how long a client may take to read the answer.
const CLOSING_GRACE: Duration = Duration::from_secs(5);

impl HttpService {
    /// Serves connections until `stop` resolves, and then finishes the requests in flight.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let (site, connections, mut stop) = (self.0, GracefulShutdown::new(), std::pin::pin!(stop));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(site.shared().door.load().config.request_time);
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = &mut stop => break,
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                // Out of descriptors, most likely. Those that are open go on being served.
                Err(error) => {
                    tracing::warn!("a connection could not be accepted: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
            };
            _ = stream.set_nodelay(true);
            let site = site.clone();
            let service = service_fn(move |request| {
                Box::pin(site.clone().respond(http::Request::map(request, Unread::new), Some(peer.ip())))
            });
            tokio::spawn(connections.watch(builder.serve_connection(TokioIo::new(stream), service)));
        }
        drop(listener);
        site.closing.cancel();
        let longest_call = site
            .shared()
            .catalog
            .load()
            .servers
            .values()
            .map(|server| server.plan.config.limits.time)
            .max()
            .unwrap_or_default();
        _ = tokio::time::timeout(longest_call.saturating_add(CLOSING_GRACE), connections.shutdown()).await;
    }
}
