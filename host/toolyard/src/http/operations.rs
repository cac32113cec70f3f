//! What a monitor and a proxy need: health, metrics, and the client's address.

use std::fmt::Write;
use std::net::IpAddr;

use http::{HeaderMap, StatusCode};
use ipnet::IpNet;

use super::{Answer, Endpoint, HttpRequest, pages};
use crate::access::Refusal;

impl Endpoint {
    /// The health check needs no credential, so it says only whether calls, writes or keys would be refused.
    pub(super) fn health(&self) -> http::Response<super::Body> {
        let host = &self.host;
        let problem = if host.access.keyring.problem.load().is_some() {
            "the keys cannot be read\n"
        } else if !host.access.keyring.is_trusted() {
            "the cluster's database is away\n"
        } else if host.catalog.current().is_config_unread {
            "the config cannot be read\n"
        } else if host.recorder.is_failing() {
            "the journal cannot be written\n"
        } else {
            return pages::typed(StatusCode::OK, "text/plain", "ok\n");
        };
        pages::typed(StatusCode::SERVICE_UNAVAILABLE, "text/plain", problem)
    }

    /// The metrics of the tools that the caller may use or manages.
    pub(super) async fn metrics(&self, request: HttpRequest) -> Answer {
        let caller = self.authenticate(&request.head, &request.auth).await?;
        if caller.id().is_none() {
            return Err(self.refuse_credential(&request.auth, Refusal::NoCredential));
        }
        self.throttle(&caller, request.peer, 1)?;
        self.claim(&request.connection, &caller)?;
        let metrics = &self.host.recorder.metrics;
        let mut text = metrics.exposition(|server, tool| caller.manages(server) || caller.may_use(server, tool));
        text += "# HELP toolyard_plugin_up Whether a plugin is serving.\n# TYPE toolyard_plugin_up gauge\n";
        let catalog = self.host.catalog.current();
        for server in catalog.plugins() {
            let name = server.name();
            if caller.manages(name) || caller.has_server(name) {
                let up = u8::from(server.serving().is_some());
                _ = writeln!(text, r#"toolyard_plugin_up{{server="{name}"}} {up}"#);
            }
        }
        Ok(pages::typed(StatusCode::OK, "text/plain; version=0.0.4", text))
    }
}

/// The nearest address in `X-Forwarded-For` that is not a trusted proxy's. What lies beyond it is only the client's word.
pub(super) fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let is_trusted = |address: &IpAddr| trusted.iter().any(|proxies| proxies.contains(&address.to_canonical()));
    let parse = |hop: &str| {
        hop.trim().parse().ok().or_else(|| {
            hop.trim()
                .parse::<std::net::SocketAddr>()
                .ok()
                .map(|with_port| with_port.ip())
        })
    };
    let mut hops = headers
        .get_all("x-forwarded-for")
        .iter()
        .rev()
        .flat_map(|line| line.to_str().unwrap_or_default().rsplit(','))
        .map(parse);
    let mut client = peer;
    while is_trusted(&client) {
        let Some(next) = hops.next().flatten() else { break };
        client = next;
    }
    client
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_can_name_the_client() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, forwarded, client) in [
            ("192.0.2.1", "198.51.100.7", "192.0.2.1"),
            ("10.0.0.1", "198.51.100.7", "198.51.100.7"),
            (
                "::ffff:10.0.0.1",
                "203.0.113.9, 198.51.100.7:443, 10.0.0.2",
                "198.51.100.7",
            ),
            ("10.0.0.1", "198.51.100.7, unknown", "10.0.0.1"),
        ] {
            let headers = HeaderMap::from_iter([("x-forwarded-for".parse().unwrap(), forwarded.parse().unwrap())]);
            assert_eq!(
                client_address(peer.parse().unwrap(), &headers, &trusted).to_string(),
                client
            );
        }
    }
}
