"""Sessions of HTTP clients from before 2026-07-28."""

import json

import pytest

from support.harness import MODERN, PATIENCE, error, request, run_client, text
from support.mcp_wire import ANSWERS, CAN_ANSWER, Client, serve
from support.stored_journal import entry_for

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


def test_a_session_goes_on_after_a_restart_with_what_its_client_said(home, host):
    ada = Client(host, "2025-06-18", CAN_ANSWER, host.ada)
    before = ada.call("conformance-test_simple_text")
    host.stop()
    ada.server = serve(home, "http", keys=True)
    assert status(ada.server, "GET", ada.session, host.bob) == 405

    answer, _ = ada.converse("tools/call", ASKING)
    assert text(answer["result"]) == "Hello, Ada!"
    first, second = (entry_for(home, result) for result in (before, answer["result"]))
    assert (second["session"], second["client"]) == (first["session"], first["client"])
    ada.listen()
    ada.call("conformance-test_trigger_tool_change")
    ada.notified("tools/list_changed")


def test_the_official_client_does_not_notice_a_restart(home, host):
    host.stop()
    command = home.command("serve", "--http", f"127.0.0.1:{host.port}", "--only", "conformance")
    seen = run_client("across-a-restart.js", host.url, host.ada, *command)
    assert seen["answers"] == ["Hello, Ada!"] * 2 and len(set(seen["sessions"])) == 1 and seen["isNotified"]


def test_a_caller_cannot_choose_the_name_of_its_session(home, host):
    name = slice(len("yard-session-"), len("yard-session-") + 12)
    ada, bob = (Client(host, OLD, token=token) for token in (host.ada, host.bob))
    bob.session = bob.session.replace(bob.session[name], ada.session[name])
    assert "session" not in entry_for(home, bob.call("conformance-test_simple_text"))


def test_a_sessions_id_stays_small_whatever_its_client_declares(host):
    large = {name: {"x": "y" * 1000} for name in ["elicitation", "sampling", "roots", "extensions"]}
    assert len(Client(host, OLD, large, host.ada).session) < 200


def test_a_new_stream_takes_the_place_of_the_old(host):
    ada = Client(host, OLD, token=host.ada)
    first, second = ada.listen(), ada.listen()
    assert first.ended.wait(PATIENCE)
    ada.call("conformance-test_trigger_tool_change")
    ada.notified("tools/list_changed")
    assert not second.ended.is_set()


def test_a_caller_with_too_many_sessions_loses_only_the_stream_of_its_own_oldest(host):
    clients = [Client(host, OLD, token=token) for token in (host.bob, host.ada)]
    bobs, first = (client.listen() for client in clients)
    connection = host.connect()
    for _ in range(1000):
        connection.request("POST", "/mcp", json.dumps(request("initialize")), {"Authorization": f"Bearer {host.ada}"})
        connection.getresponse().read()
    connection.close()
    assert first.ended.wait(PATIENCE) and not bobs.ended.is_set()
    assert [client.result("ping") for client in clients] == [{}, {}]
