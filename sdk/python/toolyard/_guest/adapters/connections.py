"""Gives an `HttpSocket` to the connections of `http.client`, and to those of the libraries that extend it."""

import errno
import functools
import importlib
import ssl
from typing import Any

from .hops import NO_CLIENT_CERTIFICATES, NO_PROXIES
from .http_socket import HttpSocket, was_never_sent


def _connect(connection: Any, scheme: str) -> None:
    if connection._tunnel_host or getattr(connection, "proxy", None) or getattr(connection, "proxy_info", None):
        raise OSError(errno.ENOTSUP, NO_PROXIES)
    if getattr(connection, "cert_file", None):
        raise ssl.SSLError(NO_CLIENT_CERTIFICATES)
    if getattr(connection, "assert_fingerprint", None):
        raise ssl.SSLError("a plugin cannot check a certificate's fingerprint, since the host makes its connections")
    connection.sock = HttpSocket(scheme, connection.host, connection.port, connection.timeout)
    # The host verifies every certificate, and urllib3 warns unless it is told so.
    connection.is_verified = scheme == "https"


def _replace_connect(plain: Any, secure: Any) -> None:
    plain.connect = functools.partialmethod(_connect, "http")
    secure.connect = functools.partialmethod(_connect, "https")


def adapt_http_client(client: Any) -> None:
    _replace_connect(client.HTTPConnection, client.HTTPSConnection)
    # Every host name is encoded with this, which would else be compiled anew in each instance.
    importlib.import_module("encodings.idna")


def adapt_httplib2(httplib2: Any) -> None:
    _replace_connect(httplib2.HTTPConnectionWithTimeout, httplib2.HTTPSConnectionWithTimeout)


def adapt_urllib(request: Any) -> None:
    do_open = request.AbstractHTTPHandler.do_open

    def open_or_explain(*arguments: Any, **named: Any) -> Any:
        try:
            return do_open(*arguments, **named)
        except OSError as error:
            if was_never_sent(error):
                raise request.URLError(error) from None
            raise

    request.AbstractHTTPHandler.do_open = open_or_explain


def adapt_urllib3(connection: Any) -> None:
    _replace_connect(connection.HTTPConnection, connection.HTTPSConnection)
    getresponse = connection.HTTPConnection.getresponse

    def respond_or_explain(self: Any) -> Any:
        try:
            return getresponse(self)
        except OSError as error:
            if was_never_sent(error) and not isinstance(error, ssl.SSLError):
                raise connection.NewConnectionError(self, error.strerror) from error
            raise

    connection.HTTPConnection.getresponse = respond_or_explain
    # Nothing arrives before a request is whole, not even the `100 Continue` that botocore waits for.
    for module in (connection, importlib.import_module("urllib3.util")):
        vars(module)["wait_for_read"] = lambda sock, timeout=None: False
    # requests imports this at its first request.
    importlib.import_module("netrc")
