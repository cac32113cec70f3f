//! Which names and URLs stand for this machine.

use std::net::IpAddr;

use url::Url;

/// The address that a URL's host spells, if it is not a name.
pub fn as_address(name: &str) -> Option<IpAddr> {
    name.trim_matches(['[', ']']).parse().ok()
}

/// Whether a URL leads to this machine.
pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback_name)
}

/// Whether a URL's host is this machine.
pub fn is_loopback_name(name: &str) -> bool {
    name == "127.0.0.1"
        || name.eq_ignore_ascii_case("localhost")
        || as_address(name).is_some_and(|address| address.is_loopback())
}
