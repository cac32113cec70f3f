"""Connections and a plugin's queue are shared fairly between callers."""

import contextlib
import resource
import socket
import sys

import pytest

from support.bounded_hosts import HANG_SECONDS, limit, many_open_files, promptly
from support.harness import MODERN, eventually, payload, request
from support.mcp_fixtures import steps
from support.mcp_wire import EVERY_LIST, Client, Exchange
from support.sandboxed import announced, code, configure, read, said

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")


@pytest.fixture
def opened():
    """Holds a test's connections, and lets it have thousands."""
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096:
        pytest.skip("this user may not open 4,096 files")
    with many_open_files(), contextlib.ExitStack() as stack:
        yield stack


def serve(home, open_files):
    home.drop("echo").configure('[http]\nrequest_time = "10m"\nanonymous = { servers = ["echo"] }\n')
    return limit(home, "nofile", open_files).http("--only", "echo")


def assert_served(server, token):
    assert said(promptly(lambda: server.call("echo-echo", {"text": "hi"}, token=token))) == "hi"


def listen(server, token, opened):
    """Opens a stream, and returns its status. One that was refused is closed."""
    message = request("subscriptions/listen", {"notifications": EVERY_LIST}, MODERN)
    exchange = Exchange(server, "POST", message, Client(server, token=token).headers(message))
    opened.callback(exchange.connection.close)
    if (status := opened.enter_context(exchange.response).status) != 200:
        exchange.response.close()
        exchange.connection.close()
    return status


def listen_until_refused(server, token, opened, at_most):
    """How many streams the caller got."""
    for count in range(at_most):
        if (status := listen(server, token, opened)) != 200:
            assert status == 429
            return count
    return at_most


@pytest.mark.parametrize(("flooder", "open_files"), [("key", 4096), ("anonymous", 120)])
def test_one_callers_listen_streams_leave_a_third_of_the_connections_for_others(home, opened, flooder, open_files):
    token, other = home.key("flooder") if flooder == "key" else None, home.key("other")
    server, connections = serve(home, open_files), open_files // 2
    held = listen_until_refused(server, token, opened, connections)
    assert_served(server, other)
    assert connections / 2 < held <= connections * 2 / 3 + 1

    opened.close()
    eventually(lambda: listen(server, token, opened) == 200)


def test_each_further_caller_gets_two_thirds_of_the_connections_that_are_left(home, opened):
    *flooders, last = (home.key(f"key{index}") for index in range(4))
    server, left = serve(home, 540), 270
    for token in flooders:
        held = listen_until_refused(server, token, opened, left)
        assert left / 2 < held <= left * 2 / 3 + 1
        left -= held
    assert_served(server, last)


@pytest.mark.parametrize("start", [b"", b"POST /mcp HTTP/1.1\r\nX-Slow: "], ids=["silent", "in mid-request"])
def test_the_oldest_connection_without_a_credential_is_closed_for_a_newcomer(home, opened, start):
    early, late = home.key("early"), home.key("late")
    server = serve(home, 256)
    listener = Client(server, token=early)
    listener.listen()
    strangers = []
    for _ in range(128):
        strangers.append(opened.enter_context(socket.create_connection(("127.0.0.1", server.port), HANG_SECONDS)))
        strangers[-1].sendall(start)

    assert_served(server, late)
    with contextlib.suppress(ConnectionResetError):
        assert strangers[0].recv(1) == b""
    home.configure('[http]\nrequest_time = "10m"\n[plugins.echo]\nprefix = "renamed-"\n')
    promptly(lambda: listener.notified("tools/list_changed"))


def test_a_plugins_queue_takes_turns_between_callers_even_when_one_has_filled_it(home):
    limits, init = {"instances": 1, "queue": 8, "time": "10m"}, [{"migrate": ["CREATE TABLE turns (caller)"]}]
    configure(home.drop("puppet"), puppet={"sql": True, "limits": limits, "config": {"init": init}})
    tokens = {name: home.key(name) for name in ("first", "second")}
    server = home.http("--only", "puppet")
    blocker = Client(server, token=tokens["first"])
    blocker.send(announced("puppet-read", {"sleep": 600_000}))
    blocker.notified("progress")

    # A refusal shows that the rest of a caller's calls have taken their places.
    clients = {name: Client(server, token=token) for name, token in tokens.items()}
    for name, client in clients.items():
        for _ in range(9):
            client.start("tools/call", steps({"sql": f"INSERT INTO turns VALUES ('{name}')"}, tool="puppet-write"))
        assert code(client.receive()["result"]) == "BUSY"
    blocker.exchanges[0].hang_up()
    for client in clients.values():
        for _ in range(8):
            client.receive()

    rows = payload(read(server, {"sql": "SELECT caller FROM turns ORDER BY rowid"}, token=tokens["first"]))
    assert {row["caller"] for row in rows[:3]} == {"first", "second"}, rows
