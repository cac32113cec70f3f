"""Stands in for the native half of `ssl`, which this Python lacks, so that HTTP libraries can be imported.

A context only holds settings. The host makes every TLS connection, and verifies it against its own roots.
"""

import os
import warnings
from typing import Any, NoReturn

OPENSSL_VERSION = "Toolyard, whose host makes the TLS connections"
OPENSSL_VERSION_INFO, OPENSSL_VERSION_NUMBER = (3, 0, 0, 0, 15), 0x3000000F
_OPENSSL_API_VERSION, _DEFAULT_CIPHERS = OPENSSL_VERSION_INFO, "DEFAULT"
warnings.filterwarnings("ignore", message="urllib3 v2.* only supports OpenSSL")

HAS_SNI = HAS_ECDH = HAS_ALPN = HAS_TLSv1_2 = HAS_TLSv1_3 = True
HAS_NPN = HAS_SSLv2 = HAS_SSLv3 = HAS_TLSv1 = HAS_TLSv1_1 = HAS_PSK = HAS_PHA = False
PROTOCOL_TLS, PROTOCOL_TLSv1, PROTOCOL_TLSv1_1, PROTOCOL_TLSv1_2 = 2, 3, 4, 5
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17
PROTO_MINIMUM_SUPPORTED, PROTO_MAXIMUM_SUPPORTED = -2, -1
PROTO_SSLv3, PROTO_TLSv1, PROTO_TLSv1_1, PROTO_TLSv1_2, PROTO_TLSv1_3 = range(0x300, 0x305)
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
VERIFY_DEFAULT, VERIFY_X509_STRICT, VERIFY_X509_TRUSTED_FIRST, VERIFY_X509_PARTIAL_CHAIN = 0, 0x20, 0x8000, 0x80000
OP_NO_SSLv2, OP_LEGACY_SERVER_CONNECT, OP_NO_TICKET, OP_NO_COMPRESSION, OP_ALL = 0, 0x4, 0x4000, 0x20000, 0x80000050
OP_NO_SSLv3, OP_NO_TLSv1, OP_NO_TLSv1_2, OP_NO_TLSv1_1, OP_NO_TLSv1_3 = (1 << bit for bit in range(25, 30))
OP_NO_RENEGOTIATION = 1 << 30
SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE = 1, 2, 3
SSL_ERROR_SYSCALL, SSL_ERROR_ZERO_RETURN, SSL_ERROR_EOF = 5, 6, 8
ALERT_DESCRIPTION_HANDSHAKE_FAILURE = 40

_PURPOSES = {"1.3.6.1.5.5.7.3.1": (129, "serverAuth"), "1.3.6.1.5.5.7.3.2": (130, "clientAuth")}


class SSLError(OSError):
    library = reason = None


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLZeroReturnError(SSLError):
    pass


class SSLWantReadError(SSLError):
    pass


class SSLWantWriteError(SSLError):
    pass


class SSLSyscallError(SSLError):
    pass


class SSLEOFError(SSLError):
    pass


def _unsupported(name: str) -> Any:
    def fail(*arguments: object, **named: object) -> NoReturn:
        raise SSLError(SSL_ERROR_SSL, f"`ssl` cannot do {name} in a plugin, since the host makes the TLS connections")

    return fail


def _setting(name: str, default: object) -> property:
    """`ssl.SSLContext` reaches these through their descriptors."""
    return property(lambda self: vars(self).get(name, default), lambda self, value: vars(self).update({name: value}))


def _left_to_the_host(*arguments: object, **named: object) -> None:
    pass


class _SSLContext:
    protocol = _setting("protocol", PROTOCOL_TLS_CLIENT)
    options = _setting("options", OP_ALL)
    verify_mode = _setting("verify_mode", CERT_REQUIRED)
    verify_flags = _setting("verify_flags", VERIFY_DEFAULT)
    minimum_version = _setting("minimum_version", PROTO_TLSv1_2)
    maximum_version = _setting("maximum_version", PROTO_MAXIMUM_SUPPORTED)
    check_hostname, post_handshake_auth = True, None

    load_verify_locations = set_default_verify_paths = set_ciphers = _set_alpn_protocols = _left_to_the_host
    load_cert_chain = _unsupported("client certificates")
    _wrap_socket = _wrap_bio = _unsupported("a handshake")

    def __new__(cls, protocol: int) -> "_SSLContext":
        context = super().__new__(cls)
        vars(context)["protocol"] = protocol
        return context


class MemoryBIO:
    __init__ = _unsupported("`MemoryBIO`")


class SSLSession:
    pass


def txt2obj(oid: str, name: bool = False) -> tuple[int, str, str, str]:
    number, title = _PURPOSES[oid]
    return number, title, title, oid


def get_default_verify_paths() -> tuple[str, str, str, str]:
    return "SSL_CERT_FILE", "", "SSL_CERT_DIR", ""


nid2obj, RAND_add, RAND_status = _unsupported("`nid2obj`"), _unsupported("`RAND_add`"), _unsupported("`RAND_status`")
RAND_bytes = os.urandom
