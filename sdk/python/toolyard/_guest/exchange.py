"""One outgoing request over `wasi:http`, for callers that block and for those that await.

Each step is a generator, which yields whenever it must wait for the exchange's `pollable`.
"""

import gc
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from componentize_py_types import Err
from wit_world.imports import monotonic_clock, outgoing_handler, poll, streams
from wit_world.imports import wasi_http_types as wasi

from .. import _host, _refusals
from ..http import ConnectionError, Denied, RequestException, Timeout

T = TypeVar("T")
Steps = Generator[None, None, T]
RawHeaders = list[tuple[str, bytes]]

CHUNK = 1 << 16
# An exchange holds up to four handles, and the host allows an instance 256 by default.
_MOST_OPEN = 48
_PROBLEMS = {"HttpResponseIncomplete": "the response broke off", "HttpResponseBodySize": "the body is too large"}

# Each open exchange's handles, oldest first. The host traps if one is dropped before those that were made from it,
# so they are kept here, where the garbage collector cannot drop them in an order of its own.
_open: dict[int, list[Any]] = {}


class Unreachable(ConnectionError):
    """No connection was made, so nothing was sent."""


class Refused(Unreachable):
    """Nothing listens at the address."""


class Untrusted(Unreachable):
    """The host did not accept the server's certificate."""


class Incomplete(ConnectionError):
    """The server hung up in the middle of the body."""


class Head(NamedTuple):
    status: int
    headers: RawHeaders


class Exchange:
    """`timeout` is how many seconds the server may stay silent."""

    def __init__(self, method: str, url: str, headers: RawHeaders, body: bytes, timeout: float | None) -> None:
        self._method, self._url, self._headers, self._body, self._timeout = method, url, headers, body, timeout
        self._handles: list[Any] = []
        self._stream: Any = None
        self._has_ended = False

    def __del__(self) -> None:
        self.close()

    @property
    def pollable(self) -> Any:
        """What the current step waits for, or None once the exchange is closed."""
        return self._handles[-1] if self._handles else None

    def send(self) -> Steps[Head]:
        _host.current()
        # Responses that were abandoned give their handles back when they are collected.
        if is_crowded():
            gc.collect()
        _open[id(self)] = self._handles
        try:
            return (yield from self._send())
        except BaseException:
            self.close()
            raise

    def read(self) -> Steps[bytes]:
        """The next piece of the body, which is empty at its end."""
        try:
            while self._handles:
                if piece := self._stream.read(CHUNK):
                    return bytes(piece)
                yield
        except Err as error:
            problem = stream_failure(self._url, error)
            self.close()
            if problem:
                raise problem from None
            self._has_ended = True
        if not self._has_ended:
            raise ConnectionError(f"{_failed(self._url)}: its response was closed, or belongs to an earlier call")
        return b""

    def close(self) -> None:
        _drop(self._handles)
        _open.pop(id(self), None)

    def block(self, steps: Steps[T]) -> T:
        try:
            while True:
                next(steps)
                self.pollable.block()
        except StopIteration as end:
            result: T = end.value
            return result

    def _hold(self, handle: Any) -> Any:
        self._handles.append(handle)
        return handle

    def _send(self) -> Steps[Head]:
        has_body = bool(self._body) or self._method in ("POST", "PUT", "PATCH")
        request = self._request(has_body)
        body = request.body() if has_body else None
        try:
            pending = self._hold(outgoing_handler.handle(request, _options(self._timeout)))
        except Err as error:
            raise _failure(self._url, error.value, self._method) from None
        if body:
            yield from self._write(self._hold(body))
        self._hold(pending.subscribe())
        while (answer := pending.get()) is None:
            yield
        _drop(self._handles)
        if isinstance(answer.value, Err):
            raise _failure(self._url, answer.value.value, self._method)
        with answer.value.value as response:
            self._stream = self._hold(self._hold(response.consume()).stream())
            self._hold(self._stream.subscribe())
            return Head(response.status(), headers_of(response))

    def _request(self, has_body: bool) -> Any:
        headers = [header for header in self._headers if header[0].lower() != "content-length"]
        if has_body:
            headers.append(("content-length", b"%d" % len(self._body)))
        request = wasi.OutgoingRequest(fields(headers))
        scheme, authority, path, query, _ = urlsplit(self._url)
        try:
            request.set_method(wasi.Method_Other(self._method))
            request.set_scheme(wasi.Scheme_Https() if scheme == "https" else wasi.Scheme_Http())
            request.set_authority(authority)
            request.set_path_with_query(f"{path}?{query}" if query else path)
        except Err:
            raise RequestException(f"{self._method} {self._url} is not a valid request", "INVALID_ARGUMENTS") from None
        return request

    def _write(self, body: Any) -> Steps[None]:
        older = len(self._handles) - 1
        try:
            stream, sent = self._hold(body.write()), 0
            self._hold(stream.subscribe())
            while sent < len(self._body):
                if room := stream.check_write():
                    stream.write(self._body[sent : sent + room])
                    sent += room
                else:
                    yield
            _drop(self._handles, older + 1)
            wasi.OutgoingBody.finish(self._handles.pop(), None)
        except Err:
            # The response, or its error, says why the body could not be sent.
            _drop(self._handles, older)


def is_crowded() -> bool:
    return len(_open) >= _MOST_OPEN


def close_all() -> None:
    """The host ends a call's requests with the call, and this frees their handles."""
    while _open:
        _drop(_open.popitem()[1])


def ready(exchanges: Sequence[Exchange], timeout: float | None) -> list[int]:
    """Waits until some of them can go on, or for `timeout` seconds, and returns their indexes."""
    pollables = [each.pollable for each in exchanges]
    if closed := [index for index, pollable in enumerate(pollables) if pollable is None]:
        return closed
    if timeout is None:
        return list(poll.poll(pollables))
    with monotonic_clock.subscribe_duration(_nanoseconds(timeout)) as timer:
        return [index for index in poll.poll([*pollables, timer]) if index < len(pollables)]


def fields(headers: Iterable[tuple[str, bytes]]) -> Any:
    made = wasi.Fields()
    for name, value in headers:
        try:
            made.append(name, value)
        except Err:
            raise RequestException(f"the header `{name}` cannot be sent", "INVALID_ARGUMENTS") from None
    return made


def headers_of(message: Any) -> RawHeaders:
    with message.headers() as held:
        return list(held.entries())


def case(variant: object) -> str:
    return type(variant).__name__.partition("_")[2]


def stream_failure(url: str, error: Err) -> RequestException | None:
    """Why a body could not be read, or None if it has simply ended."""
    if not isinstance(error.value, streams.StreamError_LastOperationFailed):
        return None
    with error.value.value as cause:
        return _failure(url, wasi.http_error_code(cause) or wasi.ErrorCode_InternalError(cause.to_debug_string()))


def _drop(handles: list[Any], keeping: int = 0) -> None:
    while len(handles) > keeping:
        handles.pop().__exit__(None, None, None)


def _nanoseconds(seconds: float) -> int:
    return int(min(max(seconds, 0), 1e9) * 1e9)


def _options(timeout: float | None) -> Any:
    if timeout is None:
        return None
    options = wasi.RequestOptions()
    options.set_first_byte_timeout(_nanoseconds(timeout))
    options.set_between_bytes_timeout(_nanoseconds(timeout))
    return options


def _failed(url: str) -> str:
    return "the request to {}://{} failed".format(*urlsplit(url))


def _failure(url: str, code: Any, method: str = "GET") -> RequestException:
    name, failed = case(code), _failed(url)
    if name.endswith("Timeout"):
        return Timeout(f"{failed}: the server did not answer in time")
    if name == "HttpRequestDenied":
        return Denied(f"{failed}: {_refusals.explain(method)}")
    if name == "ConnectionRefused":
        return Refused(f"{failed}: the connection was refused")
    detail = (code.value if name == "InternalError" else _PROBLEMS.get(name)) or name
    kind = Incomplete if name == "HttpResponseIncomplete" else ConnectionError
    if detail.startswith("could not connect"):
        kind = Untrusted if "certificate" in detail else Unreachable
    return kind(f"{failed}: {detail}")
