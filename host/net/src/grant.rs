use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

use crate::address::Reach;

/// A host (HTTPS only), a `*.` wildcard, or a full origin.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct NetGrant {
    origin: Url,
    subdomains: bool,
}

/// Text that is not a [`NetGrant`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a host (api.example.com), a wildcard (*.example.com) or an origin with no path (http://127.0.0.1:9000)"
)]
pub struct InvalidNetGrant(String);

impl FromStr for NetGrant {
    type Err = InvalidNetGrant;

    fn from_str(text: &str) -> Result<Self, InvalidNetGrant> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
        let (subdomains, rest) = rest.strip_prefix("*.").map_or((false, rest), |parent| (true, parent));
        let is_origin = |url: &Url| {
            let is_bare =
                url[Position::BeforePath..] == *"/" && url[Position::BeforeUsername..Position::BeforeHost].is_empty();
            let is_allowed = if subdomains {
                url.scheme() == "https" && url.domain().is_some()
            } else {
                matches!(url.scheme(), "http" | "https")
            };
            is_bare && is_allowed && !rest.contains('*')
        };
        let origin = Url::parse(&format!("{scheme}://{rest}")).ok().filter(is_origin);
        origin
            .map(|origin| Self { origin, subdomains })
            .ok_or_else(|| InvalidNetGrant(text.into()))
    }
}

impl TryFrom<String> for NetGrant {
    type Error = InvalidNetGrant;

    fn try_from(text: String) -> Result<Self, InvalidNetGrant> {
        text.parse()
    }
}

impl From<NetGrant> for String {
    fn from(grant: NetGrant) -> Self {
        grant.to_string()
    }
}

impl fmt::Display for NetGrant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.subdomains {
            write!(
                formatter,
                "*.{}",
                &self.origin[Position::BeforeHost..Position::AfterPort]
            )
        } else {
            formatter.write_str(&Self::narrowest_for(&self.origin))
        }
    }
}

impl NetGrant {
    /// The text of the grant that covers `url` and no more.
    pub fn narrowest_for(url: &Url) -> String {
        let is_plain_https = url.scheme() == "https" && url.port().is_none();
        let start = if is_plain_https {
            Position::BeforeHost
        } else {
            Position::BeforeScheme
        };
        url[start..Position::AfterPort].to_owned()
    }

    /// Whether this grant lets a request go to `url`.
    pub fn covers(&self, url: &Url) -> bool {
        let has_host = match (self.origin.domain(), url.domain()) {
            (Some(parent), Some(host)) if self.subdomains => host
                .strip_suffix(parent)
                .is_some_and(|labels| labels.len() > 1 && labels.ends_with('.')),
            _ => !self.subdomains && self.origin.host() == url.host(),
        };
        has_host && self.origin.scheme() == url.scheme() && self.origin.port() == url.port()
    }

    fn reach(&self) -> Reach {
        match self.origin.host() {
            _ if self.subdomains => Reach::Public,
            Some(Host::Ipv4(address)) => Reach::Exactly(address.into()),
            Some(Host::Ipv6(address)) => Reach::Exactly(address.into()),
            Some(Host::Domain("localhost")) => Reach::Loopback,
            _ if self.origin.scheme() == "https" => Reach::PublicOrPrivate,
            _ => Reach::Public,
        }
    }
}

/// The addresses that `url` may resolve to, if any grant covers it.
pub(crate) fn reach(grants: &[NetGrant], url: &Url) -> Option<Reach> {
    grants
        .iter()
        .filter(|grant| grant.covers(url))
        .map(NetGrant::reach)
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_its_own_origin_and_no_other() {
        let loopback = Some(Reach::Exactly([127, 0, 0, 1].into()));
        for (grant, url, expected) in [
            (
                "API.example.com",
                "https://api.example.com:443/x",
                Some(Reach::PublicOrPrivate),
            ),
            ("api.example.com", "http://api.example.com/", None),
            ("api.example.com", "https://api.example.com:8443/", None),
            ("api.example.com", "https://api.example.com.evil.test/", None),
            ("*.example.com", "https://a.b.example.com/", Some(Reach::Public)),
            ("*.example.com", "https://example.com/", None),
            ("*.example.com", "https://badexample.com/", None),
            (
                "http://intranet.example/",
                "http://intranet.example/",
                Some(Reach::Public),
            ),
            ("http://localhost:9000", "http://localhost:9000/", Some(Reach::Loopback)),
            ("http://127.0.0.1:9000", "http://0x7f.1:9000/", loopback),
            ("http://127.0.0.1:9000", "http://127.0.0.1:9001/", None),
            ("http://127.0.0.1:9000", "http://[::ffff:127.0.0.1]:9000/", None),
        ] {
            let parsed: NetGrant = grant.parse().unwrap();
            assert_eq!(parsed.to_string().parse().as_ref(), Ok(&parsed));
            assert_eq!(reach(&[parsed], &url.parse().unwrap()), expected, "{grant} {url}");
        }
    }

    #[test]
    fn what_is_not_a_grant_is_refused() {
        for text in [
            "",
            "*",
            "*.",
            "a.*.com",
            "http://*.example.com",
            "example.com/v1",
            "ftp://example.com",
            "me@example.com",
            "*.1.2.3.4",
        ] {
            assert!(text.parse::<NetGrant>().is_err(), "{text}");
        }
    }
}
