"""Has the default transports of httpx, and of its fork httpx2, send through the host."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar

from ... import http
from ..._loop import Loop
from ..exchange import Exchange, Head, Incomplete, Steps, Unreachable, is_crowded
from .hops import NO_CLIENT_CERTIFICATES, NO_PROXIES, end_to_end

T = TypeVar("T")


def adapt_httpx(httpx: Any) -> None:
    """The classes themselves are changed, since clients subclass them and hold them by name."""

    class Body(httpx.SyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange) -> None:
            self._exchange = exchange

        def __iter__(self) -> Iterator[bytes]:
            with _as_errors_of(httpx):
                while piece := self._exchange.block(self._exchange.read()):
                    yield piece

        def close(self) -> None:
            self._exchange.close()

    class AsyncBody(httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: Exchange) -> None:
            self._exchange = exchange

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with _as_errors_of(httpx):
                while piece := await _finish(self._exchange, self._exchange.read()):
                    yield piece

        async def aclose(self) -> None:
            self._exchange.close()

    def handle_request(transport: Any, request: Any) -> Any:
        with _as_errors_of(httpx):
            exchange = _exchange(httpx, transport, request, b"".join(request.stream))
            return _response(httpx, exchange.block(exchange.send()), Body(exchange))

    async def handle_async_request(transport: Any, request: Any) -> Any:
        with _as_errors_of(httpx):
            exchange = _exchange(httpx, transport, request, b"".join([piece async for piece in request.stream]))
            await _wait_for_room(httpx, request)
            return _response(httpx, await _finish(exchange, exchange.send()), AsyncBody(exchange))

    httpx.HTTPTransport.__init__ = httpx.AsyncHTTPTransport.__init__ = _configure
    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
    # With no pool to open or close, the base classes' methods will do.
    for name in ("__enter__", "__exit__", "close"):
        delattr(httpx.HTTPTransport, name)
    for name in ("__aenter__", "__aexit__", "aclose"):
        delattr(httpx.AsyncHTTPTransport, name)
    _keep_from_pydantic(httpx.Timeout)


def _keep_from_pydantic(cls: Any) -> None:
    """Pydantic 1 rewrites the constructor of a dataclass in a model, unless the class has validators of its own.

    That would break httpx2's `Timeout`, which the clients of OpenAI and Anthropic have in their models.
    """

    def validate(value: object) -> object:
        if not isinstance(value, cls):
            raise TypeError(f"expected a {cls.__name__}")
        return value

    cls.__get_validators__ = staticmethod(lambda: [validate])


def _configure(transport: Any, verify: object = True, cert: object = None, *_: object, **options: object) -> None:
    """The host has the pool and checks certificates, so most options have nothing to act on."""
    if cert:
        raise ssl.SSLError(NO_CLIENT_CERTIFICATES)
    if options.get("uds"):
        raise ValueError("a plugin has no sockets, so it cannot use `uds`")
    transport._has_proxy = bool(options.get("proxy"))


def _exchange(httpx: Any, transport: Any, request: Any, body: bytes) -> Exchange:
    url = request.url
    if url.scheme not in ("http", "https"):
        raise httpx.UnsupportedProtocol("the URL must start with http:// or https://")
    if transport._has_proxy:
        raise httpx.ProxyError(NO_PROXIES)
    authority = url.netloc.decode()
    headers = end_to_end([(name.decode(), value) for name, value in request.headers.raw], url.scheme, authority)
    address = f"{url.scheme}://{authority}{url.raw_path.decode()}"
    return Exchange(request.method, address, headers, body, _timeout(request, "read"))


def _timeout(request: Any, kind: str) -> Any:
    return request.extensions.get("timeout", {}).get(kind)


def _response(httpx: Any, head: Head, body: object) -> Any:
    headers = [(name.encode(), value) for name, value in head.headers]
    return httpx.Response(head.status, headers=headers, stream=body, extensions={"http_version": b"HTTP/1.1"})


async def _wait_for_room(httpx: Any, request: Any) -> None:
    clock, limit = asyncio.get_running_loop().time, _timeout(request, "pool")
    started = clock()
    while is_crowded():
        if limit is not None and clock() - started > limit:
            raise httpx.PoolTimeout("too many other responses are still open")
        await asyncio.sleep(0.01)


async def _finish(exchange: Exchange, steps: Steps[T]) -> T:
    loop = asyncio.get_running_loop()
    if not isinstance(loop, Loop):
        raise RuntimeError("in a plugin, httpx needs asyncio's default event loop")
    with contextlib.closing(steps):
        try:
            while True:
                next(steps)
                await loop.until_ready(exchange)
        except StopIteration as end:
            result: T = end.value
            return result


@contextlib.contextmanager
def _as_errors_of(httpx: Any) -> Iterator[None]:
    try:
        yield
    except http.Timeout as error:
        raise httpx.ReadTimeout(error.message) from None
    except (http.Denied, Unreachable) as error:
        raise httpx.ConnectError(error.message) from None
    except Incomplete as error:
        raise httpx.RemoteProtocolError(error.message) from None
    except http.ConnectionError as error:
        raise httpx.ReadError(error.message) from None
    except http.RequestException as error:
        raise httpx.LocalProtocolError(error.message) from None
