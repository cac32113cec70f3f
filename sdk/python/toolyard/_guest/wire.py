"""Between `wasi:http` and the types of `toolyard.http`.

Leaving a `with` block drops a handle. The host traps if one is dropped before those that were made from it.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from componentize_py_types import Err, Ok
from wit_world.imports import wasi_http_types as wasi

from ..http import Headers, Request, Response
from .exchange import CHUNK, Exchange, RawHeaders, case, fields, headers_of, stream_failure


def send(request: Request, timeout: float | None) -> Response:
    exchange = Exchange(request.method, request.url, _encoded(request.headers), request.body, timeout)
    head = exchange.block(exchange.send())
    return Response(iter(lambda: exchange.block(exchange.read()), b""), head.status, _decoded(head.headers))


def receive(incoming: Any) -> Request:
    with incoming:
        method = incoming.method()
        name = getattr(method, "value", None) or case(method).upper()
        request = Request(name, incoming.path_with_query() or "/", _decoded(headers_of(incoming)))
        request.body = b"".join(_read(request, incoming.consume()))
    return request


def prepare(response: Response) -> Callable[[Any], None]:
    """Does all that can fail, and returns the function that answers a route's request."""
    content, outgoing = response.content, wasi.OutgoingResponse(fields(_encoded(response.headers)))
    outgoing.set_status_code(response.status_code)

    def answer(out: Any) -> None:
        body = outgoing.body()
        wasi.ResponseOutparam.set(out, Ok(outgoing))
        _write(body, content)

    return answer


def _encoded(headers: Headers) -> RawHeaders:
    return [(name, str(value).encode()) for name, value in headers.pairs]


def _decoded(headers: RawHeaders) -> Headers:
    return Headers((name, value.decode(errors="replace")) for name, value in headers)


def _write(body: Any, data: bytes) -> None:
    # A client that has gone needs no more of the answer.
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
                yield stream.blocking_read(CHUNK)
        except Err as error:
            if problem := stream_failure(request.url, error):
                raise problem from None
