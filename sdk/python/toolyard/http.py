"""HTTP in the style of `requests`, to the hosts that the operator granted.

    user = http.get("https://api.example.com/me", timeout=10).json()

The host adds any secret that is bound to the origin, so a plugin sets no credentials itself.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import parse_qsl, quote, urlencode, urljoin, urlsplit

from . import _host
from ._errors import ToolError
from ._json import decode, encode

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class RequestException(ToolError):
    """A request failed."""


class ConnectionError(RequestException):
    """The server could not be reached."""


class Denied(ConnectionError):
    """The host refused the request. If the tool fails with this, the host adds what would allow it."""


class Timeout(RequestException):
    """The server did not answer in time."""


class HTTPError(RequestException):
    """The status was 400 or more."""

    def __init__(self, response: Response) -> None:
        super().__init__(f"the server answered {response.status_code}: {response.text[:500]}", "HTTP_ERROR")
        self.response = response


class Headers(Mapping[str, str]):
    """Headers, whose names match in any case. The values of a repeated one are joined with commas."""

    def __init__(self, headers: Mapping[str, str] | Iterable[tuple[str, str]] = ()) -> None:
        pairs = headers.pairs if isinstance(headers, Headers) else headers
        self.pairs: list[tuple[str, str]] = [
            (name.lower(), value) for name, value in (pairs.items() if isinstance(pairs, Mapping) else pairs)
        ]

    def __getitem__(self, name: str) -> str:
        if not (values := [value for each, value in self.pairs if each == name.lower()]):
            raise KeyError(name)
        return ", ".join(values)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.pairs))

    def __len__(self) -> int:
        return len(dict(self.pairs))

    def __repr__(self) -> str:
        return f"Headers({self.pairs})"


@dataclass
class Request:
    """A request on its way out, or one to the plugin's own routes, where `url` starts at the path."""

    method: str
    url: str
    headers: Headers = field(default_factory=Headers)
    body: bytes = b""

    @property
    def path(self) -> str:
        """The path, as it was sent."""
        return self.url.partition("?")[0] if self.url.startswith("/") else urlsplit(self.url).path

    @property
    def params(self) -> dict[str, str]:
        """The query's parameters."""
        return dict(parse_qsl(self.url.partition("?")[2], keep_blank_values=True))

    def json(self) -> Any:
        """The body, as JSON."""
        return decode(self.body.decode())


class Response:
    """A server's response, or one that a route makes: `Response("text")`, `Response(json=data, status_code=201)`."""

    def __init__(
        self,
        body: str | bytes | Iterator[bytes] = b"",
        status_code: int = 200,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        *,
        json: object = None,
    ) -> None:
        self.status_code = status_code
        self.headers = Headers(headers)
        self.url = ""
        body = body if json is None else encode(json)
        if isinstance(body, str):
            if "content-type" not in self.headers:
                kind = "text/plain; charset=utf-8" if json is None else "application/json"
                self.headers.pairs.append(("content-type", kind))
            body = body.encode()
        self._chunks = iter([body]) if isinstance(body, bytes) else body

    @property
    def ok(self) -> bool:
        """Whether the status is below 400."""
        return self.status_code < 400

    @cached_property
    def content(self) -> bytes:
        """The body."""
        return b"".join(self._chunks)

    @property
    def text(self) -> str:
        """The body, in the charset that it declares, or else UTF-8."""
        declared = re.search(r'charset="?([\w-]+)', self.headers.get("content-type", ""), re.IGNORECASE)
        try:
            return self.content.decode(declared[1] if declared else "utf-8", "replace")
        except LookupError:
            return self.content.decode(errors="replace")

    def json(self) -> Any:
        """The body, as JSON."""
        try:
            return decode(self.content.removeprefix(codecs.BOM_UTF8).decode())
        except ValueError as error:
            raise RequestException(f"the response is not JSON: {error}", "HTTP_ERROR") from None

    def iter_content(self, chunk_size: int = 65536) -> Iterator[bytes]:
        """The body in pieces of at most `chunk_size`. With `stream=True`, they are fetched as they are read."""
        for chunk in [self.content] if "content" in vars(self) else self._chunks:
            for start in range(0, len(chunk), chunk_size):
                yield chunk[start : start + chunk_size]

    def raise_for_status(self) -> None:
        """Makes a status of 400 or more an `HTTPError`."""
        if not self.ok:
            raise HTTPError(self)


class Options(TypedDict, total=False):
    """What every request takes. `timeout` is how many seconds the server may stay silent."""

    params: Mapping[str, Any] | None
    headers: Mapping[str, str] | None
    data: str | bytes | Mapping[str, Any] | None
    json: object
    timeout: float | None
    allow_redirects: bool
    stream: bool


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    """Sends a request, following redirects. A status such as 404 is a response, not an error."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unknown option `{min(unknown)}`; the options are {', '.join(Options.__annotations__)}")
    body, content_type = _body(options.get("data"), options.get("json"))
    headers = {"user-agent": "toolyard"} | content_type | dict(Headers(options.get("headers") or {}))
    outgoing = Request(method.upper(), _address(url, options.get("params")), Headers(headers), body)
    for _ in range(_MAX_REDIRECTS + 1):
        response = _host.current().send(outgoing, options.get("timeout"))
        response.url = outgoing.url
        is_redirect = response.status_code in _REDIRECTS and "location" in response.headers
        if not (is_redirect and options.get("allow_redirects", True)):
            if not options.get("stream"):
                response.content  # noqa: B018 - reading it now frees the connection
            return response
        outgoing = _redirected(outgoing, response)
    raise RequestException(f"there were more than {_MAX_REDIRECTS} redirects", "HTTP_ERROR")


def get(url: str, **options: Unpack[Options]) -> Response:
    """Sends a GET request."""
    return request("GET", url, **options)


def head(url: str, **options: Unpack[Options]) -> Response:
    """Sends a HEAD request."""
    return request("HEAD", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    """Sends a POST request."""
    return request("POST", url, **options)


def put(url: str, **options: Unpack[Options]) -> Response:
    """Sends a PUT request."""
    return request("PUT", url, **options)


def patch(url: str, **options: Unpack[Options]) -> Response:
    """Sends a PATCH request."""
    return request("PATCH", url, **options)


def delete(url: str, **options: Unpack[Options]) -> Response:
    """Sends a DELETE request."""
    return request("DELETE", url, **options)


def _form(fields: Mapping[str, Any]) -> str:
    return urlencode({name: value for name, value in fields.items() if value is not None}, doseq=True)


def _body(data: str | bytes | Mapping[str, Any] | None, json: object) -> tuple[bytes, dict[str, str]]:
    if isinstance(data, Mapping):
        return _form(data).encode(), {"content-type": "application/x-www-form-urlencoded"}
    if data is None and json is not None:
        return encode(json).encode(), {"content-type": "application/json"}
    return data.encode() if isinstance(data, str) else data or b"", {}


def _address(url: str, params: Mapping[str, Any] | None = None) -> str:
    """`url` with `params`, as it goes on the wire."""
    try:
        parts = urlsplit(url)
        authority = parts.netloc if parts.netloc.isascii() else parts.netloc.encode("idna").decode()
    except ValueError as error:
        raise RequestException(f"`{url}` is not a URL: {error}", "INVALID_ARGUMENTS") from None
    if parts.scheme not in ("http", "https") or not authority:
        raise RequestException(f"`{url}` is not an http or https URL", "INVALID_ARGUMENTS")
    query = "&".join(filter(None, [parts.query, _form(params or {})]))
    target = (parts.path or "/") + (f"?{query}" if query else "")
    return f"{parts.scheme}://{authority}" + quote(target, safe="!$%&'()*+,/:;=?@[]")


def _redirected(sent: Request, response: Response) -> Request:
    url, status = _address(urljoin(sent.url, response.headers["location"])), response.status_code
    headers = sent.headers.pairs
    if urlsplit(url)[:2] != urlsplit(sent.url)[:2]:
        headers = [header for header in headers if header[0] not in ("authorization", "cookie")]
    if status == 303 and sent.method != "HEAD" or status < 303 and sent.method == "POST":
        return Request("GET", url, Headers(header for header in headers if not header[0].startswith("content-")))
    return Request(sent.method, url, Headers(headers), sent.body)
