"""Popular npm packages, built into one plugin and used. The API clients talk to a mock on loopback."""

import base64
import contextlib
import gzip
import hmac
import json
import shutil
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

import pytest

from support.harness import error, lasting_home, payload
from support.outside_servers import Origin
from support.sdk_projects import BUILD_SECONDS, ENV, FIXTURES, lend_tools

# `test_languages.py` has the sample that `make test` runs.
pytestmark = [pytest.mark.wide, pytest.mark.xdist_group("sdk-js"), pytest.mark.timeout(BUILD_SECONDS)]


def signed_token() -> str:
    def encoded(data: bytes) -> bytes:
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    signed = encoded(b'{"alg":"HS256"}') + b"." + encoded(b'{"sub":"ada"}')
    return (signed + b"." + encoded(hmac.digest(b"a key that is only for this test", signed, "sha256"))).decode()


JSON_ECHO = {"type": "application/json", "body": '{"a":1}'}
EXPECTED = {
    "ajv": [True, False, "must be >= 0"],
    "cheerio": ["Café", "/b"],
    "date-fns": ["Monday, 4th March 2024", "3 days"],
    "fast-xml-parser": [{"a": {"b": [1, "2 & 3"], "@_id": "x"}}, '<a id="x"><b>1</b><b>2 &amp; 3</b></a>'],
    "graphql": {"data": {"double": 42}},
    "handlebars": "<Ada><A&amp;B>",
    "jose": [signed_token(), {"sub": "ada"}],
    "marked": "<h1>Köln</h1>\n<p><em>«fine»</em> day</p>\n",
    "papaparse": [{"name": "Lovelace, Ada", "age": 36}],
    "semver": ["1.10.1", "1.3.0"],
    "turndown": "# Title\n\n[a **link**](/a)",
    "uuid": [str(uuid.uuid5(uuid.NAMESPACE_DNS, "example.com")), 4, True],
    "yaml": [{"web": 80, "also": 80, "names": ["a"]}, "# Ports\nweb: &port 80\nalso: *port\nnames:\n  - a\n"],
    "anthropic": "Grüße!",
    "axios": [{"q": ["a b"]}, JSON_ECHO, {"type": "application/x-www-form-urlencoded", "body": "b=c+d"}, True, 404],
    "graphql-request": {"operation": "Who"},
    "ky": [JSON_ECHO, 404],
    "node-fetch": {},
    "notion": [[{"query": "plans"}], "object_not_found"],
    "octokit": [["First", "Second"], "Third", 404],
    "openai": ["Grüße!", True],
    "slack": {"channel": ["C1"], "text": ["Grüße"]},
    "stripe": ["name=Ada&metadata[a]=b", "StripeInvalidRequestError"],
}


def reply(handler: Any, data: object, status: int = 200, **headers: str) -> None:
    """Answers with JSON, which is compressed if the client allows, as real APIs do."""
    body = json.dumps(data).encode()
    if "gzip" in handler.headers.get("Accept-Encoding", ""):
        body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
    handler.answer(body, status, **{"Content-Type": "application/json", **headers})


def sent(handler: Any) -> str:
    return handler.server.origin.seen[-1].body.decode()


def echo(handler: Any) -> None:
    reply(handler, {"type": handler.headers["Content-Type"].split(";")[0], "body": sent(handler)})


def busy_once(handler: Any) -> None:
    if sum(seen.path == handler.path for seen in handler.server.origin.seen) == 1:
        return reply(handler, {}, 503)
    return echo(handler)


def issues(handler: Any) -> None:
    if handler.command == "POST":
        return reply(handler, json.loads(sent(handler)), 201)
    if handler.path.endswith("page=2"):
        return reply(handler, [{"title": "Second"}])
    return reply(handler, [{"title": "First"}], Link=f'<{handler.server.origin.url}{handler.path}?page=2>; rel="next"')


def events(handler: Any, text: str) -> None:
    """Streams server-sent events in pieces that cut through lines and characters."""
    data = text.encode()
    handler.stream(data[start : start + 7] for start in range(0, len(data), 7))


def openai_stream(handler: Any) -> None:
    chunks = [json.dumps({"choices": [{"delta": {"content": text}}]}, ensure_ascii=False) for text in ("Grüße", "!")]
    events(handler, "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]))


def anthropic_stream(handler: Any) -> None:
    steps = [
        ("message_start", {"message": {"role": "assistant", "content": [], "usage": {}}}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": t}}) for t in ("Grüße", "!")),
        ("content_block_stop", {"index": 0}),
        ("message_stop", {}),
    ]
    events(handler, "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **more})}\n\n" for kind, more in steps))


ROUTES = {
    "/compressed": lambda handler: reply(handler, parse_qs(handler.path.partition("?")[2])),
    "/echo": echo,
    "/busy-once": busy_once,
    "/missing": lambda handler: reply(handler, {"message": "Not Found"}, 404),
    "/graphql": lambda handler: reply(handler, {"data": {"operation": json.loads(sent(handler))["operationName"]}}),
    "/repos/ada/engine/issues": issues,
    "/chat.postMessage": lambda handler: reply(handler, {"ok": True, "message": parse_qs(sent(handler))}),
    "/v1/chat/completions": openai_stream,
    "/v1/files": echo,
    "/v1/messages": anthropic_stream,
    "/v1/search": lambda handler: reply(handler, {"results": [json.loads(sent(handler))]}),
    "/v1/users/nobody": lambda handler: reply(handler, {"code": "object_not_found", "message": "No user"}, 404),
    "/v1/customers": echo,
    "/v1/customers/nobody": lambda handler: reply(handler, {"error": {"type": "invalid_request_error"}}, 404),
}


@pytest.fixture(scope="module")
def api() -> Iterator[Origin]:
    with contextlib.closing(Origin(None)) as origin:
        origin.routes |= ROUTES
        yield origin


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory, api: Origin) -> Iterator[Any]:
    with contextlib.closing(lasting_home(tmp_path_factory)) as home:
        home.run("new", project := home.path.parent / "libraries", "--lang", "js", env=ENV)
        shutil.copytree(FIXTURES / "js-libraries", project, dirs_exist_ok=True)
        lend_tools(project, "js", tmp_path_factory)
        home.run("build", project, env=ENV)
        yield home.configure(f'[plugins.libraries]\nprefix = ""\nnet = ["{api.url}"]').stdio("--only", "libraries")


@pytest.mark.parametrize("library", EXPECTED)
def test_a_library_works(server: Any, api: Origin, library: str) -> None:
    # The second call finds whatever the library kept from the first.
    for _ in range(2):
        assert payload(server.call(library, {"url": api.url})) == EXPECTED[library], server.log


def test_a_library_that_needs_intl_names_it(server: Any) -> None:
    assert "Intl" in error(server.call("luxon"))["message"]
