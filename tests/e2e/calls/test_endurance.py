"""Calls that end badly leave nothing behind."""

import contextlib
import json
import sys

import pytest

from support.harness import MODERN, eventually, request
from support.process_usage import descriptors, private_mib
from support.sandboxed import FOREVER, announced, code, configure, folder

WIDTH = 100
# Whatever ends the call, it has a database connection and an open transaction by then.
BUSY_WORK = [{"read": "/data/file"}, {"sql": "BEGIN"}, {"sql": "SELECT 1"}]


def send(server, connection, message):
    headers = {"Content-Type": "application/json", **server.headers_for(message, MODERN)}
    connection.request("POST", "/mcp", json.dumps(message), headers)


def fail_together(server, connections, tool, steps, expected):
    for connection in connections:
        send(server, connection, request("tools/call", {"name": tool, "arguments": {"steps": steps}}, MODERN))
    for connection in connections:
        assert code(json.load(connection.getresponse())["result"]) == expected


def fill_every_slot_and_hang_up(server, plugin):
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(contextlib.closing(server.connect())) for _ in range(WIDTH)]
        for connection in connections:
            send(server, connection, announced(f"{plugin}-read", *BUSY_WORK, FOREVER))
        for connection in connections:
            response = stack.enter_context(connection.getresponse())
            assert "notifications/progress" in next(line for line in response if b"jsonrpc" in line).decode()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_ten_thousand_bad_endings_leak_no_memory_descriptor_or_slot(home, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "file").touch()
    grants = {"dirs": [folder(data)], "sql": True}
    configure(
        home.drop("puppet").drop("puppet", "hasty"),
        f"limits.instances = {WIDTH}",
        puppet={**grants, "limits": {"instances": WIDTH, "time": "10m"}},
        hasty={**grants, "limits": {"instances": WIDTH, "time": "300ms"}},
    )
    server = home.http("--no-auth", "--only", "puppet,hasty")
    connections = [server.connect() for _ in range(WIDTH)]

    def five_hundred_bad_endings():
        # With one slot lost, the last of these calls would never start.
        for _ in range(2):
            fill_every_slot_and_hang_up(server, "puppet")
        for _ in range(2):
            fail_together(server, connections, "puppet-read", [*BUSY_WORK, "trap"], "TRAP")
        fail_together(server, connections, "hasty-read", [*BUSY_WORK, FOREVER], "TIMEOUT")

    for _ in range(3):
        five_hundred_bad_endings()
    mib, open_files = private_mib(server.process), descriptors(server.process)
    for _ in range(17):
        five_hundred_bad_endings()
    fill_every_slot_and_hang_up(server, "puppet")
    eventually(lambda: descriptors(server.process) <= open_files + 16)
    assert private_mib(server.process) <= mib + 32
