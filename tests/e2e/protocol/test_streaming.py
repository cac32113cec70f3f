"""While a call runs: progress, log messages, cancellation, and clients that stop reading."""

import json
import subprocess
import sys

import pytest

from support.harness import MODERN, REVISIONS, eventually, request
from support.mcp_fixtures import marking, outcomes, stage_puppet, steps
from support.mcp_wire import CAN_ANSWER, ERAS, TRANSPORTS, Client, Exchange, notification, serve
from support.process_usage import peak_mib

both_transports = pytest.mark.parametrize("transport", TRANSPORTS)
LOGS = [{"log": [level, level, 1]} for level in ["debug", "info", "warning", "error"]]


@both_transports
@pytest.mark.parametrize("revision", REVISIONS)
def test_progress_comes_before_the_result_and_only_if_asked_for(home, transport, revision):
    stage_puppet(home)
    client = Client(serve(home, transport), revision)
    client.result("tools/call", steps({"progress": [3, 1]}))
    assert client.notices("progress") == []
    client.result("tools/call", steps({"progress": [50, 1]}, _meta={"progressToken": 7}))
    more = {"message": "x"} if revision >= "2025-03-26" else {}
    assert client.notices("progress") == [{"progressToken": 7, "progress": n, "total": 50} | more for n in range(1, 51)]


@pytest.mark.parametrize("between", [[], [{"ask": ["where", "roots/list", {}]}]], ids=["restarted", "run again"])
def test_progress_only_ever_rises(home, between):
    stage_puppet(home)
    client = Client(serve(home, "stdio"), "2025-11-25", CAN_ANSWER)
    client.converse(
        "tools/call", steps({"progress": [2, 0]}, *between, {"progress": [3, 0]}, _meta={"progressToken": 1})
    )
    assert [notice["progress"] for notice in client.notices("progress")] == [1, 2, 3]


@both_transports
@pytest.mark.parametrize("revision", ["2024-11-05", *ERAS])
def test_log_messages_are_sent_from_the_level_asked_for(home, transport, revision):
    stage_puppet(home)
    client = Client(serve(home, transport), revision)
    client.result("tools/call", steps(*LOGS))
    assert client.notices("message") == []
    client.result("tools/call", steps(*LOGS, _meta=client.set_log_level("warning")))
    expected = [{"level": level, "logger": "puppet", "data": level} for level in ["warning", "error"]]
    assert client.notices("message") == expected
    client.result("tools/call", steps(*LOGS))
    assert client.notices("message") == expected * (1 if revision == MODERN else 2)


@both_transports
@pytest.mark.parametrize("revision", ["2024-11-05", *ERAS])
@pytest.mark.parametrize("work", ["spin", {"sleep": 600_000}], ids=["busy", "waiting"])
def test_a_cancelled_call_stops_and_is_never_answered(home, transport, revision, work):
    files = stage_puppet(home, settings='limits = { time = "20m", instances = 1 }')
    client = Client(serve(home, transport), revision)
    call = client.start("tools/call", marking(work))
    eventually((files / "begun").exists)
    if client.is_http and revision == MODERN:
        client.exchanges[-1].hang_up()
    else:
        client.send(notification("cancelled", {"requestId": call["id"]}))
    # There is one instance, so this runs only once the other has stopped.
    assert not client.result("tools/call", steps()).get("isError")
    assert outcomes(home, "puppet-write") == ["cancelled"]
    assert client.unclaimed == [] and not (files / "ended").exists()


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}], ids=["plain", "streamed"])
def test_an_older_client_that_hangs_up_has_not_cancelled(home, meta):
    files = stage_puppet(home)
    client = Client(serve(home, "http"), "2025-11-25")
    client.start("tools/call", marking({"progress": [1, 0]}, {"sleep": 500}, {"progress": [99, 0]}) | {"_meta": meta})
    eventually((files / "begun").exists)
    client.exchanges[-1].hang_up()
    assert outcomes(home, "puppet-write") == ["ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@both_transports
def test_a_client_that_stops_reading_holds_up_only_its_own_call(home, transport):
    stage_puppet(home, settings='limits = { time = "3s" }')
    home.run("tools", "--only", "puppet")
    # 400 MB of messages, which an unbounded buffer would take within the time limit.
    flood = request("tools/call", steps({"progress": [50_000, 8000]}, _meta={"progressToken": 1}))

    def check(process):
        assert outcomes(home, "puppet-read") == ["error"]
        assert peak_mib(process) < 195

    if transport == "http":
        server = serve(home, "http")
        unread = Exchange(server, "POST", flood, {"Accept": "text/event-stream"})
        check(server.process)
        assert not server.rpc("tools/call", steps())["result"].get("isError")
        assert "TIMEOUT" in json.dumps(list(unread.messages())[-1])
        return
    command = home.command("serve", "--only", "puppet")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(json.dumps(flood), file=process.stdin, flush=True)
        check(process)
        assert "TIMEOUT" in process.communicate()[0].splitlines()[-1]
