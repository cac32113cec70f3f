"""An upstream that is down, or hangs, troubles only its own callers, and only for that long."""

import pytest

from support.confined import process
from support.harness import MODERN, error, eventually, request
from support.mcp_fixtures import logged
from support.sandboxed import cancel, code, configure, said
from support.upstream_servers import LEGACY, front, listed, upstream


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_known_tools_stay_listed_and_fail_until_the_server_is_back(home, make_mock, revision):
    mock = make_mock(revision)
    server = front(home, mock.url, refresh="1s")
    said(server.call("up-work"))
    mock.down()
    assert code(server.call("up-work")) == "UPSTREAM_UNAVAILABLE"
    logged(server, "up keeps its old lists")
    assert list(listed(server)) == ["work"]
    assert code(server.call("up-work")) == "UPSTREAM_UNAVAILABLE"
    mock.up()
    assert said(server.call("up-work")) == "done"


@pytest.mark.parametrize("outage", ["refuses", "answers 503", "hangs"])
def test_a_server_that_was_away_at_the_start_is_listed_once_it_is_up(home, mock, outage):
    if outage == "refuses":
        mock.down()
    else:
        mock.instead = lambda exchange: exchange.hang() if outage == "hangs" else exchange.answer(b"", 503)
    server = front(home, mock.url, limits={"time": "3s"})
    logged(server, "up (builtin:upstream) is skipped")
    assert listed(server) == {}
    mock.instead = None
    if outage == "refuses":
        mock.up()
    eventually(lambda: listed(server))
    assert said(server.call("up-work")) == "done"


def beside_others(home, slow, quick, **settings):
    plugins = {"slow": upstream(slow.url, limits={"time": "10m"}, **settings), "quick": upstream(quick.url)}
    return configure(home.drop("echo"), **plugins).stdio("--only", "slow,quick,echo")


def others_answer(server):
    answers = said(server.call("quick-work")), said(server.call("echo-echo", {"text": "here"}))
    return answers == ("done", "here") and {"quick-work", "echo-echo"} <= set(server.tools())


def test_a_server_that_hangs_at_the_start_holds_up_no_other(home, make_mock):
    slow = make_mock()
    slow.instead = lambda exchange: exchange.hang()
    server = beside_others(home, slow, make_mock())
    eventually(lambda: slow.seen)
    assert others_answer(server)


def test_a_server_that_hangs_while_listing_holds_up_no_other(home, make_mock):
    server = beside_others(home, slow := make_mock(), make_mock(), refresh="1s")
    said(server.call("slow-work"))
    hung = []
    slow.instead = lambda exchange: hung.append(exchange) or exchange.hang()
    eventually(lambda: server.tools() and hung)
    assert others_answer(server)
    assert "slow-work" in server.tools()


def test_calls_that_hang_hold_up_no_other(home, make_mock):
    server = beside_others(home, slow := make_mock(), make_mock())
    working, slow.on_call = slow.on_call, lambda exchange: exchange.hang()
    for _ in range(8):
        server.send(request("tools/call", {"name": "slow-work"}, MODERN))
    eventually(lambda: len(slow.requests("tools/call")) == 8)
    assert others_answer(server)
    slow.on_call = working
    assert said(server.call("slow-work")) == "done"


def test_a_call_that_hangs_ends_at_the_time_limit(home, mock):
    server = front(home, mock.url, limits={"time": "3s"})
    working, mock.on_call = mock.on_call, lambda exchange: exchange.hang()
    assert code(server.call("up-work")) == "TIMEOUT"
    assert len(mock.requests("tools/call")) == 1
    mock.on_call = working
    assert said(server.call("up-work")) == "done"


def test_cancelling_a_call_closes_its_connection(home, make_mock):
    mock, left = make_mock(MODERN), []
    mock.on_call = lambda exchange: left.append(exchange.rfile.read(1))
    server = front(home, mock.url, limits={"time": "10m"})
    server.send(sent := request("tools/call", {"name": "up-work"}, MODERN))
    eventually(lambda: mock.requests("tools/call"))
    cancel(server, sent)
    assert eventually(lambda: left) == [b""]


def test_a_plugin_that_is_down_says_so_to_those_who_could_use_it(home, mock):
    mock.down()
    home.put("broken", b"not a component")
    plugins = {
        "up": upstream(mock.url, rename={"work": "toil"}, tools={"deny": ["up-wipe"]}),
        "dead": process() | {"args": ["-c", "raise SystemExit('no luck')"]},
        "off": upstream(mock.url, enabled=False),
    }
    wide, narrow = configure(home, **plugins).key("wide"), home.key("narrow", "--allow", "other-*")
    host = home.http()
    down = dict.fromkeys(["up-rest", "toil", "dead-run"], "UPSTREAM_UNAVAILABLE") | {"broken-a": "PLUGIN_UNAVAILABLE"}
    for name, expected in down.items():
        failure = error(host.call(name, token=wide))
        assert (failure["code"], "is unavailable" in failure["message"]) == (expected, True)
        assert not any(private in failure["message"] for private in (str(home.path), mock.origin, "no luck"))
    for name, key in [*((name, narrow) for name in down), ("up-wipe", wide), ("off-work", wide), ("nobody-work", wide)]:
        assert host.rpc("tools/call", {"name": name}, token=key)["error"]["message"] == f"Unknown tool: {name}"
    assert "unavailable" in host.rpc("prompts/get", {"name": "up-greet"}, token=wide)["error"]["message"]
