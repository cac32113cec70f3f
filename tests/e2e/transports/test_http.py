"""What is particular to HTTP: methods, headers, origins, and how the server ends."""

import base64
import contextlib
import json
import socket
import time

import pytest

from support.harness import MODERN, PATIENCE, eventually, lasting_home, request, text
from support.mcp_fixtures import CONFORMANCE, marking, stage_puppet, tool
from support.mcp_wire import Client, Exchange, serve

SITE = """
[http]
public_url = "https://tools.example.com"
allowed_origins = ["https://app.example.com"]
"""
MIRRORED = {
    "type": "object",
    "properties": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "count": {"type": "integer", "x-mcp-header": "Count"},
        "options": {"type": "object", "properties": {"dry": {"type": "boolean", "x-mcp-header": "Dry"}}},
    },
}
ECHO = {"name": "echo-echo", "arguments": {"text": "hi"}}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    home = lasting_home(tmp_path_factory).drop("echo").drop("conformance")
    stage_puppet(home, [tool("mirrored", MIRRORED)], rest=SITE + CONFORMANCE)
    yield serve(home, "http", env={"MCP_ALLOWED_ORIGINS": "https://a.example.com, http://b.example.com:3000"})
    home.close()


def wrapped(value):
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


@pytest.mark.parametrize("accept", [None, "*/*", "application/json", "application/json, text/event-stream"])
def test_with_nothing_to_stream_the_answer_is_plain_json(host, accept):
    call = request("tools/call", ECHO | {"_meta": {"progressToken": 1}})
    response = host.fetch("POST", "/mcp", json.dumps(call), {"Accept": accept} if accept else {})
    assert response.headers["Content-Type"] == "application/json"
    assert text(response.json()["result"]) == "hi"


@pytest.mark.parametrize(
    ("accept", "content_type", "count"),
    [("application/json, text/event-stream", "text/event-stream", 4), ("application/json", "application/json", 1)],
)
def test_progress_is_streamed_only_to_a_client_that_accepts_a_stream(host, accept, content_type, count):
    call = request("tools/call", {"name": "test_tool_with_progress", "_meta": {"progressToken": 1}})
    exchange = Exchange(host, "POST", call, {"Accept": accept})
    messages = list(exchange.messages())
    assert (exchange.response.headers["Content-Type"], len(messages)) == (content_type, count)
    assert messages[-1]["id"] == call["id"]


@pytest.mark.parametrize("method", ["GET", "DELETE", "PUT", "PATCH", "HEAD", "OPTIONS"])
@pytest.mark.parametrize("headers", [{}, {"Mcp-Session-Id": "stray"}])
def test_every_method_but_post_gets_405(host, method, headers):
    response = host.fetch(method, "/mcp", headers=headers)
    assert (response.status, response.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize("path", ["/", "/sse", "/mcp/more"])
def test_another_path_gets_404_and_is_told_where_mcp_is(host, path):
    response = host.fetch("POST", path, request("ping"))
    assert response.status == 404 and b"/mcp" in response.body


@pytest.mark.parametrize(
    ("header", "value", "is_accepted"),
    [
        ("MCP-Protocol-Version", None, False),
        ("MCP-Protocol-Version", "2025-11-25", False),
        ("Mcp-Method", None, False),
        ("Mcp-Method", "tools/list", False),
        ("Mcp-Method", "TOOLS/CALL", False),
        ("Mcp-Name", None, False),
        ("Mcp-Name", "test_simple_text", False),
        ("Mcp-Name", wrapped("test_simple_text"), False),
        ("Mcp-Name", wrapped("echo-echo"), True),
        ("Mcp-Name", "  echo-echo ", True),
        ("Mcp-Session-Id", "stray", True),
    ],
)
def test_headers_must_agree_with_the_body(host, header, value, is_accepted):
    call = request("tools/call", ECHO, MODERN)
    headers = {name: given for name, given in (host.headers_for(call, MODERN) | {header: value}).items() if given}
    response = host.fetch("POST", "/mcp", call, headers)
    outcome = (response.status, response.json().get("error", {}).get("code"), response.json()["id"])
    assert outcome == ((200, None, call["id"]) if is_accepted else (400, -32020, call["id"]))


def test_an_older_client_needs_no_mirrored_header_but_may_not_send_a_false_one(host):
    assert host.post("tools/call", ECHO, "2025-11-25").status == 200
    assert host.post("tools/call", ECHO, "2025-11-25", headers={"Mcp-Name": "other"}).status == 400


def test_a_modern_header_needs_a_modern_body(host):
    call = request("tools/list")
    response = host.fetch("POST", "/mcp", call, host.headers_for(call, MODERN))
    assert (response.status, response.json()["error"]["code"]) == (400, -32602)


@pytest.mark.parametrize(
    ("arguments", "headers", "is_accepted"),
    [
        ({}, {}, True),
        ({}, {"Region": "eu"}, False),
        ({"region": "eu"}, {"Region": "eu"}, True),
        ({"region": "eu"}, {"Region": "EU"}, False),
        ({"region": "eu"}, {}, False),
        ({"region": " Zürich\n"}, {"Region": wrapped(" Zürich\n")}, True),
        ({"region": "Hello"}, {"Region": "=?base64?SGVsbG8?="}, False),
        ({"region": "=?BASE64?SGk=?="}, {"Region": "=?BASE64?SGk=?="}, True),
        ({"count": 42}, {"Count": "42"}, True),
        ({"count": 42}, {"Count": "43"}, False),
        ({"count": 2**53 + 1}, {"Count": str(2**53)}, False),
        ({"options": {"dry": True}}, {"Dry": "true"}, True),
        ({"options": {"dry": True}}, {"Dry": "false"}, False),
    ],
)
def test_a_marked_argument_must_be_mirrored_in_its_header(host, arguments, headers, is_accepted):
    headers = {f"Mcp-Param-{name}": value for name, value in headers.items()}
    response = host.post("tools/call", {"name": "puppet-mirrored", "arguments": arguments}, headers=headers)
    outcome = (response.status, response.json().get("error", {}).get("code"))
    assert outcome == ((200, None) if is_accepted else (400, -32020))


@pytest.mark.parametrize(
    ("origin", "is_allowed"),
    [
        ("http://127.0.0.1:{port}", True),
        ("http://localhost:{port}", True),
        ("https://tools.example.com", True),
        ("https://app.example.com", True),
        ("https://a.example.com", True),
        ("http://b.example.com:3000", True),
        ("http://localhost:1", False),
        ("http://app.example.com", False),
        ("https://app.example.com:8443", False),
        ("https://app.example.com.other.example", False),
        ("https://other.example", False),
        ("null", False),
    ],
)
def test_only_this_site_and_allowed_origins_get_in_and_get_cors(host, origin, is_allowed):
    origin = origin.format(port=host.port)
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "mcp-param-region"}
    preflight = host.fetch("OPTIONS", "/mcp", headers={"Origin": origin} | asking)
    response = host.post("tools/list", headers={"Origin": origin})
    assert (preflight.status, response.status) == ((204, 200) if is_allowed else (403, 403))
    for headers in (preflight.headers, response.headers):
        assert headers["Access-Control-Allow-Origin"] == (origin if is_allowed else None)
    if is_allowed:
        assert preflight.headers["Access-Control-Allow-Headers"] == "mcp-param-region"
        assert "mcp-session-id" in response.headers["Access-Control-Expose-Headers"]


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("localhost:{port}", 200),
        ("[::1]:{port}", 200),
        ("tools.example.com", 200),
        ("other.example:{port}", 403),
        ("localhost.other.example", 403),
        ("app.example.com", 403),
    ],
)
def test_on_loopback_the_host_header_is_local_or_the_public_one(host, name, status):
    assert host.post("tools/list", headers={"Host": name.format(port=host.port)}).status == status


def test_without_no_auth_a_stranger_gets_401_but_a_preflight_passes(home):
    server = serve(home.drop("echo").configure(SITE), "http", keys=True)
    origin = {"Origin": "https://app.example.com"}
    response = server.post("tools/list", headers=origin)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (401, origin["Origin"])
    assert response.headers["WWW-Authenticate"].startswith("Bearer")
    assert server.fetch("OPTIONS", "/mcp", headers=origin | {"Access-Control-Request-Method": "POST"}).status == 204


@pytest.mark.parametrize(("value", "status"), [("0", 404), ("false", 404), ("1", 200), ("", 200)])
def test_mcp_enabled_turns_the_endpoint_off(home, value, status):
    assert serve(home.drop("echo"), "http", env={"MCP_ENABLED": value}).post("tools/list").status == status


def test_a_chunked_body_is_held_to_the_size_limit(host):
    assert host.fetch("POST", "/mcp", iter([json.dumps(request("ping")).encode(), b" "])).status == 200
    assert host.fetch("POST", "/mcp", (b" " * (1 << 20) for _ in range(17))).status == 413


@pytest.mark.parametrize("rest", [b"", b"Content-Length: 100\r\n\r\n{"])
def test_a_request_that_is_never_finished_is_cut_off(home, rest):
    server = serve(home.drop("echo").configure('[http]\nrequest_time = "300ms"'), "http")
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n" + rest)
        said = connection.makefile("rb").read()
    assert said.startswith(b"HTTP/1.1 408") if rest else said == b""


def test_a_connection_may_idle_for_longer_than_a_request_may_take(home):
    server = serve(home.drop("echo").configure('[http]\nrequest_time = "300ms"'), "http")
    with contextlib.closing(server.connect()) as connection:
        for pause in (1, 0):
            connection.request("GET", "/healthz")
            assert connection.getresponse().read()
            time.sleep(pause)
        connection.sock.settimeout(20)
        connection.sock.sendall(b"GET /healthz HTTP/1.1\r\n")
        assert connection.sock.recv(100) == b""


def test_an_idle_connection_outlasts_a_load_balancers_minute_and_is_closed_in_the_end(home, clock):
    server = home.drop("echo").http("--only", "echo", env=clock.env | {"FAKETIME_DONT_FAKE_MONOTONIC": "0"})
    with contextlib.closing(server.connect()) as connection:
        for offset in ("+65", "+200"):
            connection.request("GET", "/healthz")
            assert connection.getresponse().read()
            clock.set(offset)
            # Another connection wakes the host, whose timers then see the new time.
            assert server.health() == 200
            time.sleep(0.2)
        connection.sock.settimeout(20)
        assert connection.sock.recv(100) == b""


@pytest.mark.parametrize("revision", ["2025-11-25", MODERN])
def test_sigterm_finishes_calls_and_closes_streams(home, revision):
    files = stage_puppet(home)
    client = Client(serve(home, "http"), revision)
    stream = client.listen()
    idle = client.server.connect()
    idle.connect()
    call = client.start("tools/call", marking({"sleep": 500}))
    eventually((files / "begun").exists)
    client.server.process.terminate()
    assert not client.answer_to(call)["result"].get("isError")
    assert stream.ended.wait(PATIENCE)
    # Well short of the 30 seconds for which an idle connection could hold it.
    assert client.server.process.wait(20) == 0
    idle.close()
