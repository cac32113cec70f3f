"""What `http.client` and the libraries above it get in place of a socket.

It takes one request as the bytes of HTTP/1.1, has the host send it, and gives the response back as such bytes. So the
library itself still does redirects, cookies, retries and decompression.
"""

import contextlib
import errno
import io
import socket
import ssl
from collections.abc import Generator, Iterator
from http import HTTPStatus
from typing import Any

from ... import http
from ..exchange import CHUNK, Exchange, Head, Refused, Unreachable, Untrusted
from .hops import NO_PROXIES, end_to_end

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class HttpSocket:
    def __init__(self, scheme: str, host: str, port: int, timeout: object) -> None:
        name = host if host.isascii() else host.encode("idna").decode()
        self._scheme, self._authority = scheme, f"[{name}]" if ":" in name else name
        if port != (443 if scheme == "https" else 80):
            self._authority += f":{port}"
        self._written = io.BytesIO()
        self.settimeout(timeout)

    def settimeout(self, timeout: object) -> None:
        # Each library has its own marker for the default.
        is_given = timeout is None or isinstance(timeout, int | float)
        self._timeout: Any = timeout if is_given else socket.getdefaulttimeout()

    def gettimeout(self) -> Any:
        return self._timeout

    def setsockopt(self, *option: object) -> None:
        """The host tunes its own connections."""

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def makefile(self, mode: str = "rb", buffering: int | None = None) -> io.BufferedReader:
        """The request is sent at the first read, since urllib3 sets its timeout for reading only after writing."""
        written, self._written = self._written, io.BytesIO()
        return io.BufferedReader(_Response(self._answer(written)), CHUNK)

    def close(self) -> None:
        """A request is sent even if nobody asks for its response."""
        if self._written.tell():
            # As on a real socket, closing reports nothing, and half a request has no effect.
            with contextlib.suppress(OSError, ValueError), self.makefile() as response:
                response.peek()

    def _answer(self, written: io.BytesIO) -> Generator[bytes, None, None]:
        try:
            method, exchange = self._parse(written)
            with contextlib.closing(exchange):
                yield from _serialized(method, exchange.block(exchange.send()), exchange)
        except http.RequestException as error:
            raise _os_error(error) from error

    def _parse(self, written: io.BytesIO) -> tuple[str, Exchange]:
        written.seek(0)
        method, target, _ = written.readline().decode("latin-1").split(" ")
        if not target.startswith("/"):
            raise http.RequestException(NO_PROXIES)
        headers = []
        while line := written.readline().rstrip(b"\r\n"):
            name, _, value = line.partition(b":")
            headers.append((name.decode("latin-1").lower(), value.strip()))
        framing = dict(headers)
        if framing.get("transfer-encoding", b"").lower() == b"chunked":
            body = b"".join(_chunks(written))
        else:
            body = written.read()
            if len(body) < int(framing.get("content-length", 0)):
                raise http.RequestException("the request's body is shorter than its `Content-Length`")
        headers = end_to_end(headers, self._scheme, self._authority)
        return method, Exchange(method, f"{self._scheme}://{self._authority}{target}", headers, body, self._timeout)


class _Response(io.RawIOBase):
    def __init__(self, pieces: Generator[bytes, None, None]) -> None:
        self._pieces, self._rest = pieces, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._rest or next(self._pieces, b"")
        count = min(len(piece), len(buffer))
        buffer[:count], self._rest = piece[:count], piece[count:]
        return count

    def close(self) -> None:
        self._pieces.close()
        super().close()


def was_never_sent(error: OSError) -> bool:
    """Libraries report such a failure as one to connect, and may try again."""
    return isinstance(error.__cause__, Unreachable | http.Denied)


def _chunks(written: io.BytesIO) -> Iterator[bytes]:
    while size := int(written.readline().partition(b";")[0], 16):
        yield written.read(size)
        written.readline()


def _serialized(method: str, head: Head, exchange: Exchange) -> Iterator[bytes]:
    has_body = method != "HEAD" and head.status not in (204, 304)
    # In chunks, a body of unknown length reaches the reader as it arrives.
    is_chunked = has_body and "content-length" not in dict(head.headers)
    lines = [f"HTTP/1.1 {head.status} {_PHRASES.get(head.status, '')}".encode(), b"connection: close"]
    lines += [name.encode() + b": " + value for name, value in head.headers]
    if is_chunked:
        lines.append(b"transfer-encoding: chunked")
    yield b"\r\n".join([*lines, b"", b""])
    while piece := exchange.block(exchange.read()):
        yield b"%x\r\n%b\r\n" % (len(piece), piece) if is_chunked else piece
    if is_chunked:
        yield b"0\r\n\r\n"


def _os_error(error: http.RequestException) -> OSError:
    match error:
        case http.Timeout():
            return TimeoutError(error.message)
        case http.Denied():
            return PermissionError(errno.EACCES, error.message)
        case Untrusted():
            return ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, error.message)
        case Refused():
            return ConnectionRefusedError(errno.ECONNREFUSED, error.message)
        case Unreachable():
            return OSError(errno.EHOSTUNREACH, error.message)
        case http.ConnectionError():
            return ConnectionResetError(errno.ECONNRESET, error.message)
    return OSError(errno.EINVAL, error.message)
