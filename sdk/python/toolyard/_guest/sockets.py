"""Makes sockets fail with an ordinary error. Left alone, the C library would trap."""

import _socket
import errno
from typing import NoReturn

_REASON = "a plugin has no sockets, and reaches the network only by HTTP, as with requests, httpx or urllib"
_LOOKUPS = ("getaddrinfo", "getnameinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr")


class _Socket(_socket.socket):
    __slots__ = ()

    def __init__(self, *arguments: object, **named: object) -> None:
        raise OSError(errno.ENOTSUP, _REASON)


def _look_up(*arguments: object, **named: object) -> NoReturn:
    raise _socket.gaierror(_socket.EAI_FAIL, _REASON)


def refuse() -> None:
    vars(_socket).update(dict.fromkeys(_LOOKUPS, _look_up), socket=_Socket, SocketType=_Socket)
