"""Ordinary Python libraries in a plugin, unchanged: HTTP, time zones, data files, Pydantic and API clients."""

import contextlib
import gzip
import json
import socket
import threading
from types import SimpleNamespace

import jsonschema
import pytest

from support.harness import PATIENCE, error, eventually, lasting_home, payload, text
from support.outside_servers import Authority, Origin
from support.python_projects import build_fixture, serve
from support.sdk_projects import BUILD_SECONDS

pytestmark = [pytest.mark.xdist_group("sdk-python"), pytest.mark.timeout(BUILD_SECONDS)]

CLIENTS = ["urllib", "requests", "httpx", "async-httpx"]
each_client = pytest.mark.parametrize("client", CLIENTS)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One plugin for the whole file, and the servers that it is granted."""
    component, said = build_fixture("libraries", tmp_path_factory)
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(contextlib.closing(lasting_home(tmp_path_factory)))
        ours, other = (Authority(home.path.with_name(name)) for name in ("ours.pem", "other.pem"))
        plain, secure, untrusted = (
            stack.enter_context(contextlib.closing(Origin(authority and authority.server_context())))
            for authority in (None, ours, other)
        )
        # It is bound and does not listen, so it refuses every connection.
        deaf = stack.enter_context(socket.socket())
        deaf.bind(("127.0.0.1", 0))
        closed = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        urls = (plain.url, secure.url, untrusted.url, closed)
        server = serve(home, component, *urls, settings=f'network.ca = "{ours.path}"')
        origins = {"plain": plain, "secure": secure, "untrusted": untrusted, "closed": closed}
        yield SimpleNamespace(component=component, said=said, server=server, **origins)


@pytest.fixture
def call(site):
    return lambda tool, **arguments: site.server.call(tool, arguments)


@pytest.fixture
def api(site):
    site.plain.seen.clear()
    site.plain.routes.clear()
    return site.plain


def answer_json(api, path, value, **headers):
    headers = {"Content-Type": "application/json", **headers}
    api.routes[path] = lambda handler: handler.answer(json.dumps(value).encode(), **headers)


def test_the_build_warns_only_of_sockets_and_names_the_projects_data(site):
    [warning] = [line for line in site.said.splitlines() if line.startswith("warning")]
    assert "imports `socket`" in warning
    assert "Including the project's files late/greeting.txt\n" in site.said
    assert "Leaving out credentials.json, drafts/unannounced.md, private-ledger.csv; " in site.said


def test_a_file_that_was_left_out_says_how_to_include_it(call):
    seen = payload(call("left_out"))
    assert seen["found"] == [True, ["unannounced.md"]]
    for when, kind in [("early", "RuntimeError"), ("late", "FileNotFoundError")]:
        for failure in seen[when]:
            assert failure.startswith(kind) and "credentials.json" in failure
            assert "`include` under [tool.toolyard] in pyproject.toml" in failure


def test_the_component_has_no_trace_of_a_file_that_was_left_out(site):
    component = site.component.read_bytes()
    assert b"for the component" not in component and b"private-ledger" not in component


@each_client
def test_a_request_and_its_answer_cross_whole(call, api, client):
    body = "Grüße " * 200_000
    api.routes["/echo"] = lambda handler: handler.answer(api.seen[-1].body, 201)
    answer = payload(call("fetch", client=client, url=f"{api.url}/echo?q=a%20b", method="PUT", body=body))
    assert (answer["status"], answer["text"] == body) == (201, True)
    [seen] = api.seen
    assert (seen.method, seen.path, seen.headers["X-Word"]) == ("PUT", "/echo?q=a%20b", "sent")
    assert client.removeprefix("async-") in seen.headers["User-Agent"]


@each_client
def test_https_works(call, site, client):
    assert payload(call("fetch", client=client, url=site.secure.url))["text"] == "hello"


@each_client
def test_redirects_are_followed_and_answers_decompressed(call, api, client):
    api.redirect("/old", "/packed")
    api.routes["/packed"] = lambda handler: handler.answer(gzip.compress(b"unpacked"), **{"Content-Encoding": "gzip"})
    answer = payload(call("fetch", client=client, url=f"{api.url}/old"))
    assert answer == {"status": 200, "url": f"{api.url}/packed", "text": "unpacked"}


@each_client
def test_an_answer_may_have_no_body(call, api, client):
    api.routes["/gone"] = lambda handler: handler.begin(204, {})
    assert payload(call("fetch", client=client, url=api.url, method="HEAD"))["text"] == ""
    assert payload(call("fetch", client=client, url=f"{api.url}/gone", method="DELETE"))["status"] == 204


@each_client
def test_a_stream_is_read_as_it_comes(call, api, client):
    asked = threading.Semaphore(0)

    def lines():
        for line in (b"one\n", b"two\n"):
            yield line
            assert asked.acquire(timeout=PATIENCE)

    api.routes["/lines"] = lambda handler: handler.stream(lines())
    api.routes["/next"] = lambda handler: (asked.release(), handler.answer(b""))
    assert payload(call("follow", client=client, url=f"{api.url}/lines", next_url=f"{api.url}/next")) == ["one", "two"]


# What urllib, requests and httpx each raise, and a part of the message.
FAILURES = {
    "missing": ("HTTPError", "HTTPError", "HTTPStatusError", "Not Found"),
    "silent": ("TimeoutError", "ReadTimeout", "ReadTimeout", ""),
    "stalled": ("TimeoutError", "ConnectionError", "ReadTimeout", ""),
    "cut": ("ConnectionResetError", "ChunkedEncodingError", "RemoteProtocolError", "broke off"),
    "closed": ("URLError", "ConnectionError", "ConnectError", "the connection was refused"),
    "untrusted": ("URLError", "SSLError", "ConnectError", "certificate"),
}


@each_client
@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_is_the_librarys_own_exception(call, site, api, client, failure):
    def cut(handler):
        handler.begin(200, {"Content-Length": 9})
        handler.close_connection = True

    api.routes["/missing"] = lambda handler: handler.answer(b"", 404)
    api.routes["/silent"] = lambda handler: handler.hang()
    api.routes["/stalled"] = lambda handler: (handler.begin(200, {"Content-Length": 9}), handler.hang())
    api.routes["/cut"] = cut
    url = {"closed": site.closed, "untrusted": site.untrusted.url}.get(failure, f"{api.url}/{failure}")
    timeout = {"silent": 0.1, "stalled": 0.5}.get(failure, 20)
    failed = error(call("fetch", client=client, url=url, timeout=timeout))
    *names, fragment = FAILURES[failure]
    name = names[min(CLIENTS.index(client), 2)]
    assert (
        failed["code"] == "TOOL_ERROR" and failed["message"].startswith(f"{name}: ") and fragment in failed["message"]
    )


@pytest.mark.parametrize(
    "client, name", list(zip(CLIENTS, ["URLError", "ConnectionError", "ConnectError", "ConnectError"], strict=True))
)
def test_a_refusal_has_the_hosts_reason(call, api, origin, client, name):
    api.redirect("/away", origin.url)
    for url in (origin.url, f"{api.url}/away"):
        failed = error(call("fetch", client=client, url=url))
        assert failed["code"] == "PERMISSION_DENIED" and failed["message"].startswith(f"{name}: ")
        assert f"toolyard grant b net {origin.url}" in failed["message"]
    assert error(call("fetch_read_only", client=client, url=api.url, method="POST"))["code"] == "READ_ONLY"
    assert origin.seen == [] and len(api.seen) == 1


@each_client
def test_a_later_mistake_is_not_blamed_on_a_grant(call, site, client):
    failed = error(call("fetch_then_fail", client=client, url=site.secure.url))
    assert (failed["code"], failed["message"]) == ("TOOL_ERROR", "ValueError: a mistake of its own")


def test_a_failed_request_leaves_no_noise_in_the_log(call, site):
    assert error(call("fetch", client="urllib", url=f"{site.closed}/last"))["message"].startswith("URLError")
    call("import_late", name="the_last_failure", attribute="")
    eventually(lambda: "the_last_failure" in site.server.log)
    assert "Exception ignored" not in site.server.log


def test_async_requests_run_side_by_side(call, api):
    all_here = threading.Barrier(3, timeout=PATIENCE)
    api.routes["/meet"] = lambda handler: (all_here.wait(), handler.answer(handler.path.encode()))
    paths = [f"/meet?{number}" for number in range(3)]
    assert payload(call("fetch_together", urls=[api.url + path for path in paths])) == paths


def test_more_requests_than_handles_take_turns(call, api):
    assert payload(call("fetch_together", urls=[api.url] * 150)) == ["hello"] * 150


def test_a_request_can_be_cancelled(call, api):
    api.routes["/silent"] = lambda handler: handler.hang()
    assert text(call("give_up_then_fetch", slow_url=f"{api.url}/silent", url=api.url)) == "hello"


def test_unread_responses_do_not_use_up_the_handles(call, api):
    assert payload(call("abandon", url=api.url, count=70)) == 70


def test_a_session_retries_keeps_cookies_and_uploads(call, api):
    def sign_in(handler):
        handler.send_response(503 if len(api.seen) == 1 else 200)
        for name, value in [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Content-Length", 0)]:
            handler.send_header(name, value)
        handler.end_headers()

    api.routes["/sign-in"] = sign_in
    assert payload(call("use_a_session", url=api.url)) == ["a", "b"]
    _, signed_in, upload, pieces = api.seen
    assert signed_in.headers["Authorization"] == "Basic YWRhOndvcmQ="
    assert upload.headers["Cookie"] == "a=1; b=2" and b'filename="a.txt"\r\n\r\nwords' in upload.body
    assert pieces.body == b"one two"


def test_http_client_and_httplib2_work(call, api):
    assert payload(call("use_lower_layers", host="127.0.0.1", port=api.port)) == ["hello"] * 3
    assert [seen.path for seen in api.seen] == ["/first", "/second", "/unheeded", "/httplib2"]


@pytest.mark.parametrize(
    "what, reason",
    [
        ("requests-proxy", "network.proxy"),
        ("httpx-proxy", "network.proxy"),
        ("host", "`Host`"),
        ("certificate", "client certificate"),
        ("upgrade", "`Upgrade`"),
    ],
)
def test_what_the_host_cannot_do_fails_by_name(call, api, what, reason):
    assert reason in error(call("ask_too_much", what=what, url=api.url))["message"] and api.seen == []


@pytest.mark.parametrize("how", ["socket", "connect", "look up", "pair", "asyncio"])
def test_a_socket_is_an_ordinary_error(call, api, how):
    failed = error(call("use_a_socket", how=how, port=api.port))
    assert failed["code"] == "TOOL_ERROR" and "a plugin has no sockets" in failed["message"]


@pytest.mark.parametrize(
    "zone, at, expected",
    [
        ("Europe/Berlin", "2030-07-01T12:00:00Z", "+0200 CEST"),
        ("Europe/Berlin", "2030-01-01T12:00:00Z", "+0100 CET"),
        ("Asia/Kolkata", "2020-01-01T12:00:00Z", "+0530 IST"),
    ],
)
def test_time_zones_need_no_grant(call, zone, at, expected):
    assert payload(call("offsets", zone=zone, at=at)) == [expected] * 3


def test_an_unknown_zone_is_named(call):
    failed = error(call("offsets", zone="Nowhere/Town", at="2030-01-01T00:00:00Z"))
    assert failed["code"] == "TOOL_ERROR" and failed["message"].startswith("ZoneInfoNotFoundError")


def test_looking_for_a_systems_files_is_not_blamed_on_a_grant(call):
    assert error(call("look_around_then_fail"))["message"] == "ValueError: a mistake of its own"


def test_a_temporary_file_asks_for_a_grant_of_tmp(call):
    assert "dir /tmp --write" in error(call("make_a_temporary_file"))["message"]


def test_a_plugin_reads_its_own_files_in_every_usual_way(call):
    greeting = "Grüße, {{ name }}!\n"
    assert payload(call("own_files")) == {
        "texts": [greeting] * 5,
        "size": len(greeting.encode()),
        "glob": ["greeting.txt"],
        "walk": [["__init__.py", "greeting.txt"]],
        "as_bytes": True,
        "modules": ["formats", "late", "main", "models", "surroundings", "web"],
        "version": "2.34.2",
        "entry_point": "markdown.extensions.tables:TableExtension",
        "source": "def offsets",
    }


@pytest.mark.parametrize(
    "how, reason",
    [
        ("write", "cannot change its own files"),
        ("remove", "cannot change its own files"),
        ("missing", "FileNotFoundError"),
        ("folder", "IsADirectoryError"),
        ("descriptor", "`os.open`"),
    ],
)
def test_a_mistake_with_its_own_files_asks_for_no_grant(call, how, reason):
    failed = error(call("misuse_own_file", how=how))
    assert failed["code"] == "TOOL_ERROR" and reason in failed["message"]


def test_a_module_is_imported_in_a_handler_or_named(call):
    assert text(call("import_late", name="late", attribute="WORD")) == "late"
    assert text(call("import_late", name="xml.dom", attribute="XML_NAMESPACE")).endswith("/1998/namespace")
    failed = error(call("import_late", name="absent", attribute="x"))
    assert (failed["code"], failed["message"]) == ("TOOL_ERROR", "ModuleNotFoundError: No module named 'absent'")


ORDER = {"lines": [{"title": "Tea", "parts": [{"title": "Lid"}]}], "dueOn": "2030-01-01"}


def test_a_pydantic_model_is_described_without_references(site):
    tool = site.server.tools()["place"]
    order, copies, note, _ = tool["inputSchema"]["properties"].values()
    assert (tool["description"], tool["inputSchema"]["required"]) == ("Places an order.", ["order"])
    assert (order["description"], order["required"]) == ("What to send.", ["lines", "dueOn"])
    assert order["properties"]["lines"]["minItems"] == 1
    assert order["properties"]["lines"]["items"]["properties"] == {
        "title": {"type": "string", "description": "What it is", "minLength": 2},
        "count": {"type": "integer", "exclusiveMinimum": 0, "default": 1},
        "size": {"type": ["string", "null"], "enum": ["small", "large", None]},
        "parts": {"type": "array", "items": {"type": "object"}, "default": []},
    }
    assert copies == {"type": "integer", "description": "How many", "minimum": 1, "default": 1}
    assert note == {"type": "string", "description": "For the packer", "default": "none"}
    assert "$ref" not in json.dumps(tool)


def test_a_pydantic_model_is_an_argument_and_a_result(site, call):
    placed = payload(call("place", order=ORDER | {"within": 60}, copies=2))
    lid = {"title": "Lid", "count": 1, "size": None, "parts": []}
    tea = lid | {"title": "Tea", "parts": [lid]}
    assert placed == {"lines": [tea, tea], "dueOn": "2030-01-01", "within": 60, "tips": [0.5], "page": None}
    jsonschema.validate(placed, site.server.tools()["place"]["outputSchema"])


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"dueOn": "2030-01-05"}, "`order.dueOn`: it must be a weekday"),
        ({"lines": [{"title": "Tea", "parts": [{}]}]}, "`order.lines.0.parts.0.title`: field required"),
    ],
)
def test_a_models_validators_name_the_argument(call, change, reason):
    failed = error(call("place", order=ORDER | change))
    assert (failed["code"], failed["message"]) == ("INVALID_ARGUMENTS", reason)


@pytest.mark.parametrize(
    "library, given, expected",
    [
        ("beautifulsoup4", "<b>no</b><p><b>yes &amp; no</b>", "yes & no"),
        ("jinja2", "Ada", "Grüße, Ada!"),
        ("markdown", "MCP\n\n*[MCP]: A protocol", '<p><abbr title="A protocol">MCP</abbr></p>'),
        ("python-dateutil", "1 Jan 2030", "2030-01-11"),
        ("pyyaml", "{b: [1], a: yes}", "a: true\nb:\n- 1\n"),
        ("tabulate", "x y", "| a   | b   |\n|-----|-----|\n| x   | y   |"),
    ],
)
def test_a_library_for_text_works(call, library, given, expected):
    assert text(call("use", library=library, text=given)) == expected


def test_feedparser_fetches_a_feed(call, api):
    feed = b'<rss version="2.0"><channel><item><title>News</title></item></channel></rss>'
    api.routes["/feed"] = lambda handler: handler.answer(feed)
    assert text(call("use", library="feedparser", text=f"{api.url}/feed")) == "News"


def test_gitlabs_client_follows_pages(call, api):
    answer_json(api, "/api/v4/projects", [{"id": 1, "name": "one"}], Link=f'<{api.url}/api/v4/more>; rel="next"')
    answer_json(api, "/api/v4/more", [{"id": 2, "name": "two"}])
    assert payload(call("list_gitlab_projects", url=api.url)) == ["one", "two"]


def test_slacks_client_posts(call, api):
    answer_json(api, "/api/chat.postMessage", {"ok": True, "ts": "1.5"})
    assert text(call("post_to_slack", url=api.url)) == "1.5"
    assert json.loads(api.seen[0].body) == {"channel": "C1", "text": "Hello"}
