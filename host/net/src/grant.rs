use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Position, Url};

use crate::address::Reach;

/// A host (HTTPS only), a `*.` wildcard, a full origin, or `*` for any public HTTPS host.
///
/// An origin may also be `tcp://host:port`, which only a process can use.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct NetGrant(Hosts);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Origin(Url),
    Subdomains(Url),
    AnyPublic,
}

/// Text that is not a [`NetGrant`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a host (api.example.com), a wildcard (*.example.com, or *) or an origin with no path (http://127.0.0.1:9000)"
)]
pub struct InvalidNetGrant(String);

fn parse_origin(scheme: &str, authority: &str) -> Option<Url> {
    let url = Url::parse(&format!("{scheme}://{authority}")).ok()?;
    let is_bare = url[Position::BeforePath..] == *"/" && url[Position::BeforeUsername..Position::BeforeHost].is_empty();
    (is_bare && !authority.contains('*')).then_some(url)
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        match (&*scheme.to_lowercase(), rest.strip_prefix("*.")) {
            ("https", None) if rest == "*" => Some(Self::AnyPublic),
            ("https", Some(parent)) => parse_origin(scheme, parent)
                .filter(|url| url.domain().is_some())
                .map(Self::Subdomains),
            ("http" | "https", None) => parse_origin(scheme, rest).map(Self::Origin),
            ("tcp", None) => {
                // Only a scheme that the URL standard knows gives each host one spelling.
                let host = parse_origin("http", rest)?.host()?.to_owned();
                let port = Url::parse(text).ok()?.port()?;
                Url::parse(&format!("tcp://{host}:{port}/")).ok().map(Self::Origin)
            }
            _ => None,
        }
    }
}

impl FromStr for NetGrant {
    type Err = InvalidNetGrant;

    fn from_str(text: &str) -> Result<Self, InvalidNetGrant> {
        Hosts::parse(text.trim())
            .map(Self)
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
        match &self.0 {
            Hosts::Origin(origin) => formatter.write_str(&Self::narrowest_for(origin)),
            Hosts::Subdomains(parent) => write!(formatter, "*.{}", &parent[Position::BeforeHost..Position::AfterPort]),
            Hosts::AnyPublic => formatter.write_str("*"),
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
        let has_scheme_and_port = |origin: &Url| origin.scheme() == url.scheme() && origin.port() == url.port();
        match &self.0 {
            Hosts::Origin(origin) => origin.host() == url.host() && has_scheme_and_port(origin),
            Hosts::Subdomains(parent) => {
                let labels = url.domain().and_then(|host| host.strip_suffix(parent.domain()?));
                labels.is_some_and(|labels| labels.len() > 1 && labels.ends_with('.')) && has_scheme_and_port(parent)
            }
            Hosts::AnyPublic => url.scheme() == "https" && url.port().is_none(),
        }
    }

    /// Whether this is `*`.
    pub fn is_any_host(&self) -> bool {
        self.0 == Hosts::AnyPublic
    }

    /// Whether it is for plain HTTP, which anyone on the way can read.
    pub fn is_cleartext(&self) -> bool {
        matches!(&self.0, Hosts::Origin(origin) if origin.scheme() == "http")
    }

    fn reach(&self) -> Reach {
        let Hosts::Origin(origin) = &self.0 else {
            return Reach::Public;
        };
        match Host::parse(origin.host_str().unwrap_or_default()) {
            Ok(Host::Ipv4(address)) => Reach::Exactly(address.into()),
            Ok(Host::Ipv6(address)) => Reach::Exactly(address.into()),
            Ok(Host::Domain(name)) if name == "localhost" => Reach::Loopback,
            _ if origin.scheme() == "https" => Reach::PublicOrPrivate,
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
            ("*", "https://any.example/", Some(Reach::Public)),
            ("*", "https://10.0.0.1/", Some(Reach::Public)),
            ("*", "http://any.example/", None),
            ("*", "https://any.example:8443/", None),
            ("TCP://DB.example:80", "tcp://db.example:80/", Some(Reach::Public)),
            ("tcp://db.example:80", "http://db.example/", None),
            ("tcp://0x7f.1:5432", "tcp://127.0.0.1:5432/", loopback),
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
            "http://*",
            "tcp://db.example",
            "tcp://*.example.com:1",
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
