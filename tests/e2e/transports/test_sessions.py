"""Sessions of HTTP clients from before 2026-07-28."""

import json

import pytest

from support.harness import MODERN, PATIENCE, error, request, text
from support.mcp_wire import ANSWERS, CAN_ANSWER, Client, serve

OLD = "2025-11-25"
ASKING = {"name": "conformance-test_input_required_result_elicitation"}


@pytest.fixture
def host(home):
    tokens = home.key("ada"), home.key("bob")
    server = serve(home.drop("conformance"), "http", keys=True)
    server.ada, server.bob = tokens
    return server


def status(host, method, session, token):
    body = request("ping") if method == "POST" else None
    return host.fetch(method, "/mcp", body, {"Mcp-Session-Id": session}, token).status


def test_a_session_is_never_required(host):
    Client(host, OLD, token=host.ada)
    response = host.post("tools/list", revision=OLD, token=host.ada)
    assert (response.status, response.headers["Mcp-Session-Id"]) == (200, None)


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_a_session_is_never_a_credential(host, method):
    assert status(host, method, Client(host, OLD, token=host.ada).session, None) == 401


def test_a_session_remembers_the_revision(host):
    session = {"Mcp-Session-Id": Client(host, "2024-11-05", token=host.ada).session}
    listed = host.tools(revision=None, token=host.ada, headers=session)
    assert "annotations" not in listed["conformance-test_simple_text"]


def test_someone_elses_session_is_ignored(host):
    ada = Client(host, OLD, CAN_ANSWER, host.ada)
    assert [status(host, method, ada.session, host.bob) for method in ["POST", "GET", "DELETE"]] == [200, 405, 405]
    borrowed = host.rpc("tools/call", ASKING, revision=OLD, token=host.bob, headers={"Mcp-Session-Id": ada.session})
    assert error(borrowed["result"])["code"] == "CLIENT_CANNOT_ANSWER"
    assert ada.result("ping") == {}


def test_no_one_else_can_answer_or_cancel_in_a_session(host):
    ada = Client(host, OLD, CAN_ANSWER, host.ada)
    call = ada.start("tools/call", ASKING)
    question = ada.receive(lambda message: "method" in message)
    for message in [
        {"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"name": "Bob"}}},
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}},
    ]:
        assert host.fetch("POST", "/mcp", message, {"Mcp-Session-Id": ada.session}, host.bob).status == 202
    ada.send({"jsonrpc": "2.0", "id": question["id"], "result": ANSWERS["elicitation/create"]})
    assert text(ada.answer_to(call)["result"]) == "Hello, Ada!"


def test_delete_ends_a_session_and_its_stream(host):
    ada = Client(host, OLD, token=host.ada)
    stream = ada.listen()
    assert status(host, "DELETE", ada.session, host.ada) == 200
    assert stream.ended.wait(PATIENCE)
    assert [status(host, method, ada.session, host.ada) for method in ["POST", "GET", "DELETE"]] == [404] * 3
    assert (
        host.post("tools/list", revision=MODERN, token=host.ada, headers={"Mcp-Session-Id": ada.session}).status == 200
    )


def test_after_a_restart_an_old_session_gets_404_and_initialize_gives_a_new_one(home, host):
    old = {"Mcp-Session-Id": Client(host, OLD, token=host.ada).session}
    restarted = serve(home, "http", keys=True)
    assert restarted.post("ping", revision=OLD, token=host.ada, headers=old).status == 404
    response = restarted.post("initialize", {"protocolVersion": OLD}, OLD, token=host.ada, headers=old)
    assert response.headers["Mcp-Session-Id"] not in (None, old["Mcp-Session-Id"])


def test_a_new_stream_takes_the_place_of_the_old(host):
    ada = Client(host, OLD, token=host.ada)
    first, second = ada.listen(), ada.listen()
    assert first.ended.wait(PATIENCE)
    ada.call("conformance-test_trigger_tool_change")
    ada.notified("tools/list_changed")
    assert not second.ended.is_set()


def test_a_caller_with_too_many_sessions_loses_only_its_own_oldest(host):
    bobs, first = Client(host, OLD, token=host.bob).session, Client(host, OLD, token=host.ada).session
    connection = host.connect()
    for _ in range(1000):
        connection.request("POST", "/mcp", json.dumps(request("initialize")), {"Authorization": f"Bearer {host.ada}"})
        response = connection.getresponse()
        response.read()
    connection.close()
    assert status(host, "POST", first, host.ada) == 404
    assert status(host, "POST", response.headers["Mcp-Session-Id"], host.ada) == 200
    assert status(host, "POST", bobs, host.bob) == 200
