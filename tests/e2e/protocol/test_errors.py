"""The table of errors, receipts, batches and message limits, on both transports."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest

from support.harness import MODERN, REVISIONS, error, guest, lasting_home, receipt, request, text
from support.mcp_fixtures import stage_puppet, steps, tool
from support.mcp_wire import TRANSPORTS, Client, notification, serve

MESSAGE_LIMIT = 16 << 20
PING = request("ping")


@pytest.fixture(scope="module", params=TRANSPORTS)
def host(request, tmp_path_factory):
    home = lasting_home(tmp_path_factory).drop("echo")
    nested = {"type": "object", "properties": {"to": {"type": "object", "properties": {"zip": {"type": "integer"}}}}}
    tools = [tool("raw"), tool("nested", nested), tool("undeclared", annotations={})]
    stage_puppet(home, tools, 'limits = { time = "2s", result = "1MiB" }')
    yield serve(home, request.param)
    home.close()


def exchange(server, body):
    """Sends bytes or JSON as one message. Returns the answer, and the status on HTTP."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    if not hasattr(server, "url"):
        server.send(body + b"\n")
        return server.receive(), None
    response = server.fetch("POST", "/mcp", body)
    return response.json(), response.status


def padded_ping(size):
    return json.dumps(PING).encode().ljust(size)


def nested_ping(depth):
    return b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":%s%s}}' % (b"[" * (depth - 2), b"]" * (depth - 2))


BAD_MESSAGES = {
    "not JSON": (b"hello", -32700, 400),
    "cut short": (b'{"jsonrpc":"2.0","id":1', -32700, 400),
    "two messages": (json.dumps(PING).encode() * 2, -32700, 400),
    "not UTF-8": (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', -32700, 400),
    "a number": (b"7", -32600, 400),
    "no jsonrpc": ({"id": 1, "method": "ping"}, -32600, 400),
    "JSON-RPC 1.0": (PING | {"jsonrpc": "1.0"}, -32600, 400),
    "no method": ({"jsonrpc": "2.0", "id": 1}, -32600, 400),
    "null id": (PING | {"id": None}, -32600, 400),
    "empty batch": ([], -32600, 400),
    "batch of 101": ([PING] * 101, -32600, 400),
    "initialize in a batch": ([request("initialize")], -32600, 400),
    "2026-07-28 in a batch": ([request("tools/list", revision=MODERN)], -32600, 400),
    "101 levels": (nested_ping(101), -32600, 400),
    "100,000 levels": (nested_ping(100_000), -32600, 400),
    "too many values": (request("ping", {"a": [0] * 1_000_001}), -32600, 400),
    "one byte too long": (padded_ping(MESSAGE_LIMIT + 1), -32600, 413),
    "far too long": (padded_ping(MESSAGE_LIMIT + 100_000), -32600, 413),
    "unknown method": (request("tools/destroy"), -32601, 200),
    "params as a list": (PING | {"params": []}, -32602, 200),
    "no tool name": (request("tools/call"), -32602, 200),
    "tool name is a number": (request("tools/call", {"name": 1}), -32602, 200),
    "unknown tool": (request("tools/call", {"name": "echo-nothing"}), -32602, 200),
    "tool without its prefix": (request("tools/call", {"name": "echo"}), -32602, 200),
    "unknown log level": (request("logging/setLevel", {"level": "loud"}), -32602, 200),
}


@pytest.mark.parametrize("case", BAD_MESSAGES)
def test_a_bad_message_gets_its_error_and_the_next_is_served(host, case):
    body, code, status = BAD_MESSAGES[case]
    answer, got_status = exchange(host, body)
    assert answer["error"]["code"] == code
    assert got_status in (None, status)
    if isinstance(body, dict) and case != "too many values":
        assert answer.get("id") == body["id"]
    assert exchange(host, PING)[0] == {"jsonrpc": "2.0", "id": PING["id"], "result": {}}


def test_a_message_at_each_limit_is_served(host):
    assert exchange(host, padded_ping(MESSAGE_LIMIT))[0]["result"] == {}
    assert exchange(host, nested_ping(100))[0]["result"] == {}
    assert len(exchange(host, [request("ping") for _ in range(100)])[0]) == 100


@pytest.mark.parametrize("id", [0, -1, 2**53 + 1, "", "7", 'é"\n'])
def test_an_id_comes_back_as_it_was_sent(host, id):
    assert exchange(host, PING | {"id": id})[0]["id"] == id


def test_a_request_with_no_handshake_and_no_version_is_served_as_in_2025_03_26(host):
    answer, _ = exchange(host, request("tools/call", {"name": "echo-echo", "arguments": {"text": "hi"}}))
    assert text(answer["result"]) == "hi"
    assert "resultType" not in answer["result"]


@pytest.mark.parametrize(
    "message",
    [
        notification("unheard-of"),
        notification("cancelled", {"requestId": "never sent"}),
        [notification("a"), notification("b")],
        {"jsonrpc": "2.0", "id": "never asked", "result": {}},
        {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "echo-echo", "arguments": {"text": "a"}}},
    ],
)
def test_what_is_no_request_gets_no_answer(host, message):
    if hasattr(host, "url"):
        response = host.fetch("POST", "/mcp", message)
        assert (response.status, response.body) == (202, b"")
    else:
        host.send(message)
        assert exchange(host, PING)[0]["id"] == PING["id"]


def test_a_batch_gets_one_answer_for_each_request(host):
    call = request("tools/call", {"name": "echo-echo", "arguments": {"text": "hi"}})
    answers, _ = exchange(host, [call, notification("a"), request("nothing"), 7, PING])
    assert [answer.get("error", {}).get("code") for answer in answers] == [None, -32601, -32600, None]
    assert (answers[0]["id"], text(answers[0]["result"])) == (call["id"], "hi")


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("revision", REVISIONS[:-1])
def test_after_a_handshake_only_2025_03_26_has_batches(home, transport, revision):
    server = serve(home.drop("echo"), transport)
    client = Client(server, revision)
    answer = server.fetch("POST", "/mcp", [PING], client.headers()).json() if client.is_http else None
    answer = answer or exchange(server, [PING])[0]
    assert answer[0]["result"] == {} if revision == "2025-03-26" else answer["error"]["code"] == -32600


@pytest.mark.parametrize("revision", [None, *REVISIONS])
@pytest.mark.parametrize(
    ("name", "arguments", "field"),
    [("echo-echo", {}, "text"), ("echo-echo", {"text": 1}, "text"), ("puppet-nested", {"to": {"zip": "a"}}, "to.zip")],
)
def test_bad_arguments_are_reported_in_the_revisions_way_and_name_the_field(host, revision, name, arguments, field):
    params = {"name": name, "arguments": arguments}
    if revision and revision != MODERN and not hasattr(host, "url"):
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": revision,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    answer = host.rpc("tools/call", params, revision=revision)
    if revision and revision >= "2025-11-25":
        problem = error(answer["result"])
        assert (problem["code"], receipt(answer["result"])["ok"]) == ("INVALID_ARGUMENTS", False)
    else:
        problem = answer["error"]
        assert problem["code"] == -32602
    assert field in problem["message"]


def test_an_argument_given_twice_is_refused(host):
    call = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo-echo","arguments":%s}}'
    assert exchange(host, call % b'{"text":1,"text":"a"}')[0]["error"]["code"] == -32602


def raw(result):
    return {"name": "puppet-raw", "arguments": {"raw": result}}


@pytest.mark.parametrize(
    ("params", "code"),
    [
        (steps({"fail": ["OUT_OF_TEA", "none left"]}), "OUT_OF_TEA"),
        (steps("trap"), "TRAP"),
        (steps({"sleep": 60_000}), "TIMEOUT"),
        (steps({"text": 2 << 20}), "RESULT_LIMIT"),
        (raw("not JSON"), "BAD_RESULT"),
        (raw("[]"), "BAD_RESULT"),
        (raw("{}"), "BAD_RESULT"),
        (raw('{"content":[{"type":"video"}]}'), "BAD_RESULT"),
        (raw('{"content":[{"type":"text"}]}'), "BAD_RESULT"),
        (raw('{"content":[],"isError":"yes"}'), "BAD_RESULT"),
        (raw('{"content":[]}}\n{"jsonrpc":"2.0","id":1,"result":{}'), "BAD_RESULT"),
    ],
)
def test_a_failed_tool_gives_an_error_result_with_a_receipt_and_the_host_stays_up(host, params, code):
    result = host.rpc("tools/call", params)["result"]
    assert error(result).keys() == {"code", "message"}
    assert (error(result)["code"], receipt(result)["ok"]) == (code, False)
    assert not host.call("puppet-raw").get("isError")


def test_a_receipt_says_who_ran_which_code_and_when(host):
    first, second = (receipt(host.call("echo-echo", {"text": "a"})) for _ in range(2))
    assert first.pop("request_id") != second["request_id"]
    at = datetime.fromisoformat(first.pop("at"))
    assert at.utcoffset() == timedelta(0) and abs(datetime.now(UTC) - at) < timedelta(minutes=5)
    digest = hashlib.sha256(guest("echo")).hexdigest()
    expected = {"tool": "echo-echo", "action": "read", "ok": True, "server": "echo", "caller": "local"}
    assert first == expected | {"digest": f"sha256:{digest}", "runtime": "component"}


def test_a_tool_that_declares_nothing_counts_as_a_write(host):
    assert receipt(host.call("puppet-undeclared"))["action"] == "write"


@pytest.mark.parametrize("key", ["toolyard/receipt", r"toolyard\/receipt", r"\u0074oolyard/receipt"])
def test_a_plugin_speaks_neither_for_the_host_nor_for_the_protocol(host, key):
    forged = f'{{"content":[],"resultType":"task","_meta":{{"{key}":{{"caller":"forged"}},"toolyard/salt":"forged"}}}}'
    result = host.rpc("tools/call", raw(forged))["result"]
    assert "forged" not in json.dumps(result)
    assert (result["resultType"], receipt(result)["caller"]) == ("complete", "local")


def test_once_a_batchs_answer_is_too_large_the_rest_is_refused_without_running(home):
    files = stage_puppet(home)
    large = [request("tools/call", steps({"text": 3 << 20})) for _ in range(30)]
    last = request("tools/call", steps({"write": ["/files/ran", ""]}, tool="puppet-write"))
    answers, _ = exchange(serve(home, "http"), [*large, last])
    assert [answer["id"] for answer in answers] == [call["id"] for call in [*large, last]]
    assert 11 <= sum("result" in answer for answer in answers) <= 11 + 8
    assert answers[-1]["error"]["code"] == -32600 and not (files / "ran").exists()


def test_arguments_are_checked_before_any_guest_code_runs(home):
    files = stage_puppet(home)
    call = steps({"write": ["/files/ran", ""]}, tool="puppet-write")
    server = serve(home, "stdio")
    assert error(server.call("puppet-write", {"steps": call["arguments"]["steps"][0]}))["code"] == "INVALID_ARGUMENTS"
    assert not (files / "ran").exists()
    server.rpc("tools/call", call)
    assert (files / "ran").exists()
