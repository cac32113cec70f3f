"""The headers that are about one connection. The host makes the connections, so it sets these itself."""

from ...http import RequestException
from ..exchange import RawHeaders

_HOP_BY_HOP = {"connection", "keep-alive", "te", "transfer-encoding", "expect", "host"}
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}

NO_PROXIES = "a plugin cannot use a proxy of its own; the operator sets `network.proxy`"
NO_CLIENT_CERTIFICATES = "a plugin cannot send a client certificate, since the host makes its TLS connections"


def end_to_end(headers: RawHeaders, scheme: str, authority: str) -> RawHeaders:
    def plain(host: str) -> str:
        return host.lower().removesuffix(_DEFAULT_PORTS[scheme]).removesuffix(".")

    for name, value in headers:
        if name.lower() == "host" and plain(value.decode("latin-1")) != plain(authority):
            raise RequestException("the header `Host` must name the host of the URL", "INVALID_ARGUMENTS")
    return [header for header in headers if header[0].lower() not in _HOP_BY_HOP]
