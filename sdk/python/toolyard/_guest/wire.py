"""Between `wasi:http` and the types of `toolyard.http`.

Leaving a `with` block drops a handle. The host traps if one is dropped before those that were made from it.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams
from wit_world.imports import wasi_http_types as wasi

from ..http import ConnectionError, Denied, Headers, Request, RequestException, Response, Timeout

_CHUNK = 1 << 16
_PROBLEMS = {
    "ConnectionRefused": "the connection was refused",
    "HttpResponseIncomplete": "the response broke off",
    "HttpResponseBodySize": "the body is too large",
}


def send(request: Request, timeout: float | None) -> Response:
    has_body = bool(request.body) or request.method in ("POST", "PUT", "PATCH")
    outgoing = _outgoing(request, has_body)
    body = outgoing.body() if has_body else None
    try:
        pending = outgoing_handler.handle(outgoing, None if timeout is None else _options(timeout))
    except Err as error:
        raise _failure(request, error.value) from None
    with pending:
        if body:
            _write(body, request.body)
        with pending.subscribe() as readiness:
            readiness.block()
        outcome = pending.get().value
    if isinstance(outcome, Err):
        raise _failure(request, outcome.value)
    with outcome.value as response:
        return Response(_read(request, response.consume()), response.status(), _headers(response))


def receive(incoming: Any) -> Request:
    with incoming:
        method = incoming.method()
        name = getattr(method, "value", None) or _case(method).upper()
        request = Request(name, incoming.path_with_query() or "/", _headers(incoming))
        request.body = b"".join(_read(request, incoming.consume()))
    return request


def prepare(response: Response) -> Callable[[Any], None]:
    """Does all that can fail, and returns the function that answers a route's request."""
    content, outgoing = response.content, wasi.OutgoingResponse(_fields(response.headers.pairs))
    outgoing.set_status_code(response.status_code)

    def answer(out: Any) -> None:
        body = outgoing.body()
        wasi.ResponseOutparam.set(out, Ok(outgoing))
        _write(body, content)

    return answer


def _outgoing(request: Request, has_body: bool) -> Any:
    headers = [header for header in request.headers.pairs if header[0] != "content-length"]
    outgoing = wasi.OutgoingRequest(
        _fields(headers + ([("content-length", str(len(request.body)))] if has_body else []))
    )
    scheme, authority, path, query, _ = urlsplit(request.url)
    try:
        outgoing.set_method(wasi.Method_Other(request.method))
        outgoing.set_scheme(wasi.Scheme_Https() if scheme == "https" else wasi.Scheme_Http())
        outgoing.set_authority(authority)
        outgoing.set_path_with_query(f"{path}?{query}" if query else path)
    except Err:
        raise RequestException(f"{request.method} {request.url} is not a valid request", "INVALID_ARGUMENTS") from None
    return outgoing


def _options(timeout: float) -> Any:
    options, nanoseconds = wasi.RequestOptions(), int(min(max(timeout, 0), 1e9) * 1e9)
    options.set_first_byte_timeout(nanoseconds)
    options.set_between_bytes_timeout(nanoseconds)
    return options


def _fields(headers: list[tuple[str, str]]) -> Any:
    fields = wasi.Fields()
    for name, value in headers:
        try:
            fields.append(name, str(value).encode())
        except Err:
            raise RequestException(f"the header `{name}` cannot be sent", "INVALID_ARGUMENTS") from None
    return fields


def _headers(message: Any) -> Headers:
    with message.headers() as fields:
        return Headers((name, value.decode(errors="replace")) for name, value in fields.entries())


def _write(body: Any, data: bytes) -> None:
    # If the body cannot be sent, the response, or its error, says why.
    with contextlib.suppress(Err):
        with body.write() as stream, stream.subscribe() as room:
            sent = 0
            while sent < len(data):
                room.block()
                piece = data[sent : sent + stream.check_write()]
                stream.write(piece)
                sent += len(piece)
        wasi.OutgoingBody.finish(body, None)


def _read(request: Request, body: Any) -> Iterator[bytes]:
    with body, body.stream() as stream:
        try:
            while True:
                yield stream.blocking_read(_CHUNK)
        except Err as error:
            if isinstance(error.value, streams.StreamError_LastOperationFailed):
                with error.value.value as cause:
                    code = wasi.http_error_code(cause) or wasi.ErrorCode_InternalError(cause.to_debug_string())
                raise _failure(request, code) from None


def _case(variant: object) -> str:
    return type(variant).__name__.partition("_")[2]


def _failure(request: Request, code: Any) -> RequestException:
    case, failed = _case(code), "the request to {}://{} failed".format(*urlsplit(request.url))
    if case.endswith("Timeout"):
        return Timeout(f"{failed}: the server did not answer in time")
    if case == "HttpRequestDenied":
        return Denied(f"{failed}: the host refused it")
    detail = code.value if case == "InternalError" else _PROBLEMS.get(case)
    return ConnectionError(f"{failed}: {detail or case}")
