"""What `builtin:upstream` says to a server, and what it makes of the answers."""

import json
import threading

import pytest

from support.harness import MODERN, PATIENCE, REVISIONS, error, eventually, receipt
from support.mcp_fixtures import tool
from support.mcp_wire import Client
from support.sandboxed import code, said
from support.upstream_servers import LEGACY, bare, event, front, listed, saying

both_eras = pytest.mark.parametrize("revision", [LEGACY, MODERN])


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_revision_that_the_server_picks_is_spoken(home, make_mock, revision):
    mock = make_mock(revision)
    assert said(front(home, mock.url).call("up-work", {"n": 2**63 - 1})) == "done"
    [call] = mock.requests("tools/call")
    assert (call.params["name"], call.params["arguments"]) == ("work", {"n": 2**63 - 1})
    assert call.headers["MCP-Protocol-Version"] == revision
    assert bool(mock.requests("initialize")) == bool(mock.requests("notifications/initialized")) == (revision != MODERN)


@pytest.mark.parametrize(
    "refuse",
    [
        lambda exchange: exchange.answer(b"Bad Request", 400),
        lambda exchange: exchange.answer(b"", 404),
        lambda exchange: exchange.answer(b"", 405),
        lambda exchange: exchange.error(-32601, "Method not found"),
        lambda exchange: exchange.error(-32022, "Unsupported", 400, data={"supported": [LEGACY], "requested": MODERN}),
    ],
    ids=["400", "404", "405", "no such method", "unsupported version"],
)
def test_any_refusal_of_the_modern_revision_leads_to_a_handshake(home, mock, refuse):
    mock.on_sessionless = refuse
    assert said(front(home, mock.url).call("up-work")) == "done"


@both_eras
def test_every_page_of_a_list_is_read(home, make_mock, revision):
    mock = make_mock(revision)
    mock.pages = [[tool("a"), tool("b")], [], [tool("c")]]
    server = front(home, mock.url)
    assert said(server.call("up-c")) == "done"
    assert list(listed(server)) == ["a", "b", "c"]


def test_a_list_that_never_ends_fails_to_load(home, make_mock):
    mock = make_mock(MODERN)
    mock.on_list = lambda exchange: exchange.result({"tools": [], "nextCursor": str(len(mock.seen))})
    server = front(home, mock.url)
    eventually(lambda: "pages never end" in server.log)
    assert listed(server) == {}


def test_an_unusable_tool_takes_no_other_with_it(home, mock):
    mock.pages = [[tool("broken", {"type": "string"}), {"description": "No name."}, 7, tool("work")]]
    server = front(home, mock.url)
    assert said(server.call("up-work")) == "done"
    assert list(listed(server)) == ["work"]


def test_a_changed_list_is_noticed_and_clients_are_told(home, mock):
    client = Client(server := front(home, mock.url, refresh="1s"))
    said(client.call("up-work"))
    client.listen()
    mock.pages = [[tool("rest")]]
    client.notified("tools/list_changed")
    eventually(lambda: list(listed(server)) == ["rest"])


def test_reading_the_list_again_does_not_pile_up_sessions(home, mock):
    server = front(home, mock.url, refresh="1s")
    eventually(lambda: listed(server) and len(mock.requests("tools/list")) >= 4)
    assert len(mock.sessions) <= 2


def test_a_result_keeps_all_but_a_forged_receipt(home, mock):
    theirs = saying("done") | {"structuredContent": {"big": 2**64 + 1, "ratio": 0.1}}
    mock.on_call = lambda exchange: exchange.result(theirs | {"_meta": {"acme/trace": 1, "toolyard/receipt": "forged"}})
    result = front(home, mock.url).call("up-work")
    assert (bare(result), result["_meta"]["acme/trace"], receipt(result)["server"]) == (theirs, 1, "up")


def test_arguments_are_mirrored_for_a_server_that_does_not_insist(home, make_mock):
    # A load balancer may route by the header, and cannot say that it is missing.
    mock = make_mock(MODERN)
    mock.pages = [
        [tool("work", {"type": "object", "properties": {"at": {"type": "string", "x-mcp-header": "Region"}}})]
    ]
    said(front(home, mock.url).call("up-work", {"at": "eu"}))
    assert [call.headers["Mcp-Param-Region"] for call in mock.requests("tools/call")] == ["eu"]


def test_state_that_comes_with_no_question_is_handed_back(home, make_mock):
    mock, pending = make_mock(MODERN), {"resultType": "input_required", "requestState": "half done"}
    mock.on_call = lambda it: it.result(saying(state) if (state := it.params.get("requestState")) else pending)
    assert said(front(home, mock.url).call("up-work")) == "half done"


def test_an_expired_session_is_replaced_and_the_call_runs_once(home, mock):
    runs = []
    mock.on_call = lambda exchange: runs.append(exchange.headers["Mcp-Session-Id"]) or exchange.result(saying("done"))
    server = front(home, mock.url)
    said(server.call("up-work"))
    said(server.call("up-work"))
    mock.sessions.clear()
    said(server.call("up-work"))
    first, second, third = runs
    assert first == second != third


def test_a_server_that_loses_every_session_is_tried_only_twice(home, mock):
    said((server := front(home, mock.url)).call("up-work"))
    mock.seen.clear()
    mock.on_call = lambda exchange: exchange.error(-32001, "Session not found", 404)
    assert code(server.call("up-work")) == "UPSTREAM_ERROR"
    assert len(mock.requests("tools/call")) == 2


@pytest.mark.parametrize(("before", "after"), [(LEGACY, MODERN), (MODERN, LEGACY)])
def test_a_server_that_changes_era_is_followed(home, make_mock, before, after):
    mock = make_mock(before)
    server = front(home, mock.url)
    said(server.call("up-work"))
    mock.revision = after
    eventually(lambda: not server.call("up-work").get("isError"), 10)


FAILURES = {
    "a JSON-RPC error": (lambda it: it.error(-32603, "the disk is full"), "UPSTREAM_ERROR", "the disk is full"),
    "an error in a stream": (
        lambda it: it.events(event(it.response(error={"code": -32602, "message": "no such city"}))),
        "UPSTREAM_ERROR",
        "no such city",
    ),
    "a web page": (lambda it: it.answer(b"<html>", **{"Content-Type": "text/html"}), "UPSTREAM_ERROR", ""),
    "JSON that is no response": (lambda it: it.json({"hello": 1}), "UPSTREAM_ERROR", ""),
    "a result that is no object": (lambda it: it.json(it.response(result=5)), "UPSTREAM_ERROR", ""),
    "a question that is not MCP": (
        lambda it: it.result({"resultType": "input_required", "inputRequests": {"a": {"method": "tea/brew"}}}),
        "UPSTREAM_ERROR",
        "",
    ),
    "503": (lambda it: it.answer(b"", 503), "UPSTREAM_UNAVAILABLE", "503"),
    "a dropped connection": (lambda it: it.hang_up(), "UPSTREAM_UNAVAILABLE", ""),
    "a stream that ends early": (lambda it: it.events(b": hello\n\n"), "UPSTREAM_UNAVAILABLE", ""),
}


@both_eras
def test_a_failed_call_is_an_error_result_and_is_not_repeated(home, make_mock, revision, subtests):
    mock = make_mock(revision)
    server, working = front(home, mock.url), mock.on_call
    for name, (mock.on_call, expected, detail) in FAILURES.items():
        with subtests.test(name):
            mock.seen.clear()
            result = server.call("up-work")
            assert (code(result), receipt(result)["ok"], len(mock.requests("tools/call"))) == (expected, False, 1)
            assert detail in error(result)["message"]
    mock.on_call = working
    assert said(server.call("up-work")) == "done"


def in_pieces(data):
    return [data[index : index + 1] for index in range(len(data))]


STREAMS = {
    "CRLF": lambda answer: [b"event: message\r\ndata: %s\r\n\r\n" % answer],
    "CR": lambda answer: [b"data: %s\r\r" % answer],
    "no space": lambda answer: [b"data:%s\n\n" % answer],
    "a byte-order mark": lambda answer: [b"\xef\xbb\xbfdata: %s\n\n" % answer],
    "several lines": lambda answer: [b"data: %s\n\n" % answer.replace(b", ", b",\ndata: ")],
    "a byte at a time": lambda answer: in_pieces(b"data: %s\r\n\r\n" % answer.replace(b", ", b",\r\ndata: ")),
    "after comments and a primer": lambda answer: [b": hi\n\nid: 1\nretry: 10\ndata:\n\n", b"data: %s\n\n" % answer],
    "after other messages": lambda answer: [
        event({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "hi"}}),
        event({"jsonrpc": "2.0", "id": "another", "result": saying("not yours")}),
        b"data: %s\n\n" % answer,
    ],
}


def test_an_event_stream_is_read_in_any_of_its_forms(home, mock, subtests):
    server = front(home, mock.url)
    for name, form in STREAMS.items():
        with subtests.test(name):
            mock.on_call = lambda it, form=form: it.events(
                *form(json.dumps(it.response(result=saying("déjà 🦀")), ensure_ascii=False).encode())
            )
            assert said(server.call("up-work")) == "déjà 🦀"


def test_progress_and_the_answer_arrive_while_the_stream_is_open(home, mock):
    heard = threading.Event()

    def work(exchange):
        progress = {"progressToken": exchange.params["_meta"]["progressToken"], "progress": 1, "message": "half"}
        exchange.events(event({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}))
        heard.wait(PATIENCE)
        exchange.wfile.write(event(exchange.response(result=saying("done"))))
        exchange.hang()

    mock.on_call, client = work, Client(front(home, mock.url))
    sent = client.start("tools/call", {"name": "up-work", "_meta": {"progressToken": "mine"}})
    assert client.notified("progress") == {"progressToken": "mine", "progress": 1, "message": "half"}
    heard.set()
    assert said(client.answer_to(sent)["result"]) == "done"


def test_a_closed_stream_is_resumed_from_its_last_event(home, mock):
    resumed = []

    def resume(exchange):
        resumed.append((exchange.headers["Last-Event-ID"], exchange.headers["Mcp-Session-Id"]))
        answer = {"jsonrpc": "2.0", "id": mock.requests("tools/call")[0].message["id"], "result": saying("at last")}
        exchange.events(b"id: two\ndata:\n\n" if len(resumed) == 1 else event(answer, "three"))

    mock.on_call, mock.on_get = lambda exchange: exchange.events(b"id: one\nretry: 20\ndata:\n\n"), resume
    assert said(front(home, mock.url).call("up-work")) == "at last"
    [call] = mock.requests("tools/call")
    assert resumed == [(last, call.headers["Mcp-Session-Id"]) for last in ("one", "two")]


def test_a_stream_that_cannot_be_resumed_fails_and_the_call_is_not_repeated(home, mock):
    mock.on_call = lambda exchange: exchange.events(b"id: one\nretry: 20\ndata:\n\n")
    mock.on_get = lambda exchange: exchange.answer(b"", 404)
    assert code(front(home, mock.url).call("up-work")).startswith("UPSTREAM_")
    assert len(mock.requests("tools/call")) == 1


@pytest.mark.parametrize(("method", "member"), [("ping", "result"), ("sampling/createMessage", "error")])
def test_a_servers_own_request_is_answered(home, mock, method, member):
    def work(exchange):
        # Each side numbers its own requests, so the ids may be the same.
        exchange.events(event(exchange.response(method=method)))
        [reply] = eventually(lambda: mock.requests(None))
        exchange.wfile.write(event(exchange.response(result=saying(json.dumps(reply.message)))))

    mock.on_call = work
    reply = json.loads(said(front(home, mock.url).call("up-work")))
    assert (reply["id"], member in reply) == (mock.requests("tools/call")[0].message["id"], True)
