"""Clients that sit idle, send slowly or stop reading cost little, are cut off, and hold up no one else."""

import contextlib
import json
import resource
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bounded_hosts import limit, many_open_files
from support.harness import PATIENCE, eventually, request, text
from support.mcp_fixtures import logged, steps
from support.process_usage import descriptors, peak_mib, private_mib
from support.sandboxed import configure, read, said, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

HEAD = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
LARGE = 12_000_000


@pytest.fixture
def connect():
    """Opens a connection with a small window, sends some bytes, and closes it after the test."""
    with many_open_files(), contextlib.ExitStack() as stack:

        def open_one(server, data=b""):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
            connection.settimeout(PATIENCE)
            connection.connect(("127.0.0.1", server.port))
            connection.sendall(data)
            return connection

        yield open_one


def serve(home, request_time="10m", open_files=None, idle_time="10m"):
    """`open_files` is the soft and hard limit that the host starts with."""
    times = f'http.request_time = "{request_time}"\nhttp.idle_time = "{idle_time}"'
    configure(home.drop("puppet"), times, puppet={"sql": True})
    if open_files:
        limit(home, "nofile", open_files)
    server = home.http("--only", "puppet", "--no-auth")
    assert_serving(server)
    return server


def assert_serving(server):
    assert said(write(server, {"text": 1})) == "x"


def posted(step, tool="puppet-read"):
    body = json.dumps(request("tools/call", steps(step, tool=tool))).encode()
    return HEAD + b"Content-Length: %d\r\nConnection: close\r\n\r\n%s" % (len(body), body)


def answer_on(connection):
    with connection.makefile("rb") as response:
        return json.loads(response.read().partition(b"\r\n\r\n")[2])["result"]


def test_5000_idle_connections_leave_others_served_and_nothing_behind(home, connect):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 6000:
        pytest.skip("this user may not open 6,000 files")
    # The soft limit that shells and systemd give.
    server = serve(home, open_files="1024:")
    open_before, mib_before = descriptors(server.process), private_mib(server.process)
    idle = [connect(server) for _ in range(5000)]
    eventually(lambda: descriptors(server.process) > 5000)
    assert_serving(server)
    assert private_mib(server.process) < mib_before + 100

    idle[0].sendall(posted({"text": 1}))
    assert said(answer_on(idle[0])) == "x"
    for connection in idle:
        connection.close()
    eventually(lambda: descriptors(server.process) <= open_before)


def test_out_of_descriptors_the_host_says_so_serves_those_it_has_and_recovers(home, connect):
    server = serve(home, open_files="200:200")
    early = connect(server)
    idle = [connect(server) for _ in range(250)]
    logged(server, "WARN", "connection")
    early.sendall(posted({"sql": "CREATE TABLE t (a)"}, "puppet-write"))
    said(answer_on(early))

    for connection in idle:
        connection.close()
    said(read(server, {"sql": "SELECT * FROM t"}))


@pytest.mark.parametrize("first", [b"", HEAD + b"Content-Length: 0\r\n\r\n"], ids=["new", "kept alive"])
def test_an_idle_connection_is_closed(home, connect, first):
    with connect(serve(home, "2s", idle_time="3s" if first else "10m"), first).makefile("rb") as response:
        assert response.read().count(b"HTTP/1.1 ") == bool(first)


@pytest.mark.parametrize("start", [HEAD + b"X-Slow: ", HEAD + b"Content-Length: 99999\r\n\r\n"], ids=["head", "body"])
def test_a_trickle_of_bytes_buys_no_more_time(home, connect, start):
    server = serve(home, "2s")
    slow = [connect(server, start) for _ in range(100)]
    assert_serving(server)

    def is_cut_off(connection):
        try:
            connection.send(b"x")
        except ConnectionError:
            return True

    eventually(lambda: all([is_cut_off(connection) for connection in slow]), 30)


def test_a_request_that_comes_byte_by_byte_in_time_is_served(home, connect):
    connection = connect(serve(home))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in posted({"text": 1}):
        connection.sendall(bytes([byte]))
        time.sleep(0.001)
    assert said(answer_on(connection)) == "x"


def test_large_bodies_that_stall_are_bounded_in_sum(home, connect):
    server = serve(home)
    unfinished = HEAD + b"Content-Length: 16000000\r\n\r\n" + bytes(15_000_000)

    def stall(connection):
        # The host may refuse the body, or leave it unread.
        connection.settimeout(3)
        with contextlib.suppress(OSError):
            connection.sendall(unfinished)

    stalled = [connect(server) for _ in range(48)]
    with ThreadPoolExecutor(len(stalled)) as pool:
        list(pool.map(stall, stalled))
    assert_serving(server)
    assert peak_mib(server.process) < 512

    for connection in stalled:
        connection.close()
    eventually(lambda: server.post("ping", {"padding": " " * 15_000_000}, revision=None).status == 200)


def test_one_callers_stalled_uploads_leave_room_for_anothers(home, connect):
    stalling, other = home.key("stalling"), home.key("other")
    server = home.drop("echo").configure('http.request_time = "10m"').http("--only", "echo")
    for _ in range(40):
        connect(server, HEAD + f"Authorization: Bearer {stalling}\r\nContent-Length: 16000000\r\n\r\n{{".encode())
    for size in (1, 200_000):
        assert len(said(server.call("echo-echo", {"text": "x" * size}, token=other))) == size


@pytest.mark.parametrize(("path", "status"), [("/mcp", 401), ("/nowhere", 404)])
def test_a_large_request_that_is_turned_away_unread_sees_why(home, path, status):
    server = home.drop("echo").http("--only", "echo")
    for _ in range(5):
        with contextlib.closing(server.connect()) as connection:
            connection.request("POST", path, b" " * 12_000_000, {"Authorization": "Bearer yard_expired"})
            assert connection.getresponse().status == status


def test_a_client_that_stops_reading_its_answer_is_cut_off(home, connect):
    server = serve(home, "2s")
    open_before = descriptors(server.process)
    stalled = [connect(server, posted({"text": LARGE})) for _ in range(3)]
    assert [connection.recv(4) for connection in stalled] == [b"HTTP"] * 3
    assert_serving(server)
    eventually(lambda: descriptors(server.process) <= open_before, 20)


def test_a_client_that_reads_slowly_but_steadily_gets_all_of_its_answer(home, connect):
    connection, received = connect(serve(home, "2s"), posted({"text": LARGE})), bytearray()
    while chunk := connection.recv(1 << 20):
        received += chunk
        # About three seconds in all.
        time.sleep(3 * len(chunk) / LARGE)
    assert len(text(json.loads(received.partition(b"\r\n\r\n")[2])["result"])) == LARGE


def test_a_connection_does_not_keep_the_memory_of_an_answer_that_it_has_sent(home):
    server, mib = serve(home), []
    with contextlib.ExitStack() as stack:
        for _ in range(24):
            connection = stack.enter_context(contextlib.closing(server.connect()))
            connection.request("POST", "/mcp", json.dumps(request("tools/call", steps({"text": LARGE // 2}))))
            assert len(connection.getresponse().read()) > LARGE // 2
            mib.append(private_mib(server.process))
    assert mib[-1] < mib[0] + 72


def test_on_stdio_answers_that_are_not_read_do_not_pile_up(home):
    configure(home.drop("puppet"), puppet={"limits": {"instances": 4, "time": "10m"}})
    home.run("tools", "--only", "puppet")
    # The sleep makes each call finish after the last request has been read.
    calls = [request("tools/call", steps({"sleep": 1}, {"text": 1_000_000})) for _ in range(300)]
    command = home.command("serve", "--only", "puppet")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1 << 20) as process:
        process.stdin.write(b"".join(json.dumps(call).encode() + b"\n" for call in calls))
        process.stdin.close()
        finished = [0]

        def has_stopped():
            time.sleep(0.5)
            finished.append(len(home.entries("--kind", "tool_call")))
            return 0 < finished[-1] == finished[-2]

        eventually(has_stopped)
        peak = peak_mib(process)
        assert sum(len(line) > 1_000_000 for line in process.stdout) == len(calls)
    assert peak < 200
