"""The stated limits at their defaults: just below is served, and far above is refused without costing more."""

import contextlib
import json
import os
import socket
import sys

import pytest

from support.bounded_hosts import limit, run_under
from support.delivery_receipts import Party, countersigned, publish, verify
from support.harness import MODERN, PATIENCE, error, payload, request
from support.mcp_fixtures import stage_puppet, tool
from support.process_usage import peak_mib
from support.protected_packages import Workspace
from support.sandboxed import code, configure, folder, http, said, serve, write

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"), pytest.mark.timeout(2 * PATIENCE)]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
PING = json.dumps(request("ping")).encode()


@pytest.fixture
def home(home):
    """Its processes cannot take the machine's memory, should a limit not hold."""
    return limit(run_under(home, "env", "MALLOC_ARENA_MAX=2"), "as", 6 * GIB)


def sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    ("below", "above", "expected"),
    [
        ({"text": 16 * MIB - 100}, {"text": 40 * MIB}, "RESULT_LIMIT"),
        ({"random": 64 * MIB}, {"random": 2**63 - 1}, "TRANSFER_LIMIT"),
        ({"hold": ["/data/file", 120]}, {"hold": ["/data/file", 10**9]}, "HANDLE_LIMIT"),
        ({"truncate": ["/data/file", 256 * MIB]}, {"truncate": ["/data/file", 2**40]}, "WRITE_LIMIT"),
        ({"sql": f"{ENDLESS} SELECT i FROM n LIMIT 100000"}, {"sql": f"{ENDLESS} SELECT i FROM n"}, "SQL_ROW_LIMIT"),
        (
            {"sql": f"SELECT length(randomblob({16 * MIB}))"},
            {"sql": f"SELECT length(randomblob({GIB}))"},
            "SQL_VALUE_LIMIT",
        ),
        ({"sql": "SELECT 1"}, {"sql": f"{ENDLESS} SELECT zeroblob(16000000) FROM n"}, "TRANSFER_LIMIT"),
    ],
    ids=["result", "transfer", "handles", "write", "sql_rows", "sql_value", "endless wide rows"],
)
def test_a_guest_has_its_whole_default_limit_and_no_more(home, tmp_path, below, above, expected):
    (data := tmp_path / "data").mkdir()
    (data / "file").touch()
    server = serve(home, "puppet", dirs=[folder(data, write=True)], sql=True)
    said(write(server, below))
    assert code(write(server, above)) == expected
    assert said(write(server, {"text": 1})) == "x"
    assert peak_mib(server.process) < 512


def test_a_guest_has_its_whole_memory_and_no_more(make_home):
    # With no cap, since under one the host has no instance pool and copies a memory as it grows.
    server = serve(make_home(), "probe")
    said(server.call("probe-allocate", {"mib": 240}))
    assert code(server.call("probe-allocate", {"mib": 4000})) == "MEMORY_LIMIT"
    assert peak_mib(server.process) < 512


def test_sqlite_has_1_gib_of_memory_at_most(home):
    server = serve(home, "puppet", sql=True)
    # Each value is within `sql_value`, and SQLite holds them all at once.
    columns = ", ".join(f"zeroblob(16000000) || i AS c{index}" for index in range(100))
    assert "memory" in error(write(server, {"sql": f"SELECT {columns} FROM (SELECT random() AS i)"}))["message"]
    assert payload(write(server, {"sql": "SELECT 1 AS one"})) == [{"one": 1}]
    assert peak_mib(server.process) < 1024 + 256


def test_an_endless_response_is_cut_off_at_the_default_limit(home, origin):
    origin.routes["/"] = lambda handler: handler.stream(iter(lambda: b"x" * MIB, None))
    # The guest's buffer doubles, and must not run out first.
    server = serve(home, "puppet", net=[origin.url], limits={"memory": "512MiB"})
    assert code(write(server, http("GET", f"{origin.url}/"))) == "HTTP_BODY_LIMIT"
    assert peak_mib(server.process) < 512


def test_a_message_of_nearly_a_million_values_is_served(home):
    assert serve(home, "echo").rpc("ping", {"a": [0] * 999_980}, revision=None)["result"] == {}


def test_a_line_far_past_the_limit_is_skipped_without_being_held(home):
    server = serve(home, "echo")
    said(server.call("echo-echo", {"text": "loaded"}))
    before = peak_mib(server.process)
    for _ in range(256):
        server.send(b"x" * MIB)
    server.send(b"\n" + PING + b"\n")
    assert (server.receive()["error"]["code"], server.receive()["result"]) == (-32600, {})
    assert peak_mib(server.process) < before + 64


def status_for(server, target=b"/mcp", headers=b"", length=None):
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n" % (target, length or len(PING))
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(head + headers + b"\r\n" + PING)
        return int(connection.recv(12).split()[1])


@pytest.mark.parametrize(
    ("parts", "statuses"),
    [
        ({"headers": b"X: %s\r\n" % (b"x" * 32 * KIB)}, [200]),
        ({"headers": b"X: %s\r\n" % (b"x" * 200 * KIB)}, [431]),
        ({"headers": b"X: x\r\n" * 90}, [200]),
        ({"headers": b"X: x\r\n" * 5000}, [431]),
        ({"target": b"/mcp?" + b"x" * 8 * KIB}, [200]),
        ({"target": b"/mcp?" + b"x" * 200 * KIB}, [414, 431]),
        ({"length": 2**60}, [413]),
    ],
    ids=["long header", "huge header", "90 headers", "5,000 headers", "long URL", "huge URL", "huge Content-Length"],
)
def test_a_requests_head_is_bounded(home, parts, statuses):
    server = home.drop("echo").http("--only", "echo", "--no-auth")
    assert status_for(server, **parts) in statuses
    assert status_for(server) == 200


def test_a_subscription_at_both_of_its_limits_is_taken(home):
    server, uris = serve(home, "echo"), [f"test://{index}/".ljust(2048, "x") for index in range(256)]
    server.send(request("subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}}, MODERN))
    assert server.receive()["params"]["notifications"]["resourceSubscriptions"] == uris


@pytest.mark.parametrize(("count", "loads"), [(10_000, True), (10_001, False), (50_000, False)])
def test_a_plugin_lists_10000_items_at_most(home, count, loads):
    # Two are the puppet's own.
    stage_puppet(home, [tool(f"t{index}") for index in range(count - 2)])
    done = home.run("call", "puppet-t0", "--only", "puppet", check=False)
    assert (done.returncode == 0, "more than 10000" in done.stderr) == (loads, not loads), done.stderr


@pytest.mark.parametrize("way", ["dropped", "inspected"])
@pytest.mark.parametrize(("size", "is_refused"), [(256 * MIB, False), (1024 * GIB, True)])
def test_a_file_too_large_for_a_component_is_not_read(home, way, size, is_refused):
    path = sparse(home.path / ("plugins/big.wasm" if way == "dropped" else "big.wasm"), size)
    complaint = home.run(*(["tools", "--only", "big"] if way == "dropped" else ["inspect", path]), check=False).stderr
    assert ("256 MiB" in complaint, "WebAssembly" in complaint) == (is_refused, not is_refused), complaint


def test_a_pipe_named_like_a_plugin_holds_up_nothing(home):
    os.mkfifo(home.path / "plugins/pipe.wasm")
    assert "echo-echo" in home.drop("echo").run("tools", "--only", "pipe,echo", timeout=PATIENCE).stdout


@pytest.mark.parametrize("kind", ["proof", "checkpoint", "export"])
def test_a_strangers_evidence_is_not_read_without_end(home, tmp_path, kind):
    done = home.run("receipts", "verify", f"--{kind}", sparse(tmp_path / "evidence", 1024 * GIB), check=False)
    assert done.returncode == 1 and "memory" not in done.stderr, done.stderr


@pytest.mark.parametrize(("size", "is_stored"), [(64 * KIB, True), (64 * MIB, False)])
def test_a_secret_has_64_kib_at_most(home, size, is_stored):
    done = home.drop("echo").run("secret", "set", "echo", "token", "--to", "a.example", input="x" * size, check=False)
    assert (done.returncode == 0, "64 KiB" in done.stderr) == (is_stored, not is_stored)


def test_collections_takes_a_list_of_1000_values(home):
    server = home.stdio("--only", "collections")
    post = payload(server.call("create_posts", {"fields": {"title": "a", "body": "b"}}))
    assert payload(server.call("list_posts", {"where": {"id": {"in": list(range(1000))}}})) == [post]
    assert "1000" in error(server.call("list_posts", {"where": {"id": {"in": [1] * 900_000}}}))["message"]


def test_receipt_log_takes_a_receipt_of_64_kib(home):
    server, parties = home.stdio("--only", "receipt-log"), (Party(), Party())
    room = 64 * KIB - len(json.dumps(countersigned(*parties, name="")))
    assert verify(server, countersigned(*parties, name="x" * room)) == ("countersigned", "")
    assert "64 KiB" in verify(server, countersigned(*parties, name="x" * 15 * MIB))[1]


@pytest.mark.parametrize(("before", "status"), [(2 * MIB - 100, "match"), (2 * MIB, "mismatch")])
def test_receipt_log_reads_the_first_2_mib_of_an_endless_page(home, origin, before, status):
    def page():
        yield b" " * before + seller.did.encode()
        yield from iter(lambda: b" " * MIB, None)

    seller, origin.routes["/"] = Party(), lambda handler: handler.stream(page())
    server = configure(home, **{"receipt-log": {"net": [origin.url]}}).stdio("--only", "receipt-log")
    entry = publish(server, countersigned(seller, Party()), seller_link=f"{origin.url}/")
    assert entry["seller_link"]["status"] == status


@pytest.mark.parametrize(("size", "status"), [(256 * KIB, 201), (15 * MIB, 413)])
def test_commerce_takes_a_body_of_256_kib(home, size, status):
    body = json.dumps({"name": "Shop"}).ljust(size)
    server = home.http("--only", "commerce", "--no-auth")
    response = server.fetch("POST", "/plugins/commerce/stores", body, {"Content-Type": "application/json"})
    assert response.status == status, response.body


def test_protect_traces_a_stack_of_1_mib(home, tmp_path):
    workspace = Workspace(home, tmp_path / "workspace")
    workspace.apply(path := workspace.package())
    frame = "    at answer (/app/node_modules/bulb/index.js:1:1)\n"
    assert workspace.call("trace", path=path, stack=frame.ljust(MIB))["frames"]
    assert workspace.refusal("trace", path=path, stack=frame * 100_000)["code"] == "TOO_LARGE"


def test_protect_refuses_a_huge_file_without_reading_it(home, tmp_path):
    workspace = Workspace(home, tmp_path / "workspace")
    sparse(workspace.root / (path := workspace.package()) / "video.mp4", 1024 * GIB)
    assert workspace.refusal("analyze", path=path)["code"] == "TOO_LARGE"
