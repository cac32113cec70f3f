"""A tool that needs approval gets it through `toolbox-call`, and never from a script."""

import pytest

from support.harness import MODERN, error, eventually, payload, receipt, text
from support.mcp_fixtures import tool
from support.mcp_wire import CAN_ANSWER, ERAS, KEY, TRANSPORTS, YES, Client
from support.stored_journal import calls
from support.terminal import Terminal
from support.toolbox_hosts import call, forward, returned, run, writing

GUARDED = {"name": "vault-write", "arguments": writing("guarded", "for the person to read")}
ASKING = {"name": "toolbox-call", "arguments": GUARDED}
CLAIMING = GUARDED["arguments"] | {"approved": True}
REVIEW = tool("review", {"type": "object", "properties": {"approved": {"type": "boolean"}}})


@pytest.fixture(scope="module")
def server(module_yard):
    showing = {"config": {"tools": [tool("show"), REVIEW]}}
    return module_yard.configure(puppet=showing).stdio()


def child_of(home, result):
    parent = receipt(result)["request_id"]
    [child] = eventually(lambda: [each for each in calls(home) if each["receipt"].get("parent") == parent])
    return child


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("revision", ERAS)
def test_the_person_is_asked_about_the_inner_call(server, emptied, transport, revision):
    client = Client(emptied.stdio() if transport == "stdio" else emptied.http("--no-auth"), revision, CAN_ANSWER)
    claimed = {"name": "toolbox-call", "arguments": GUARDED | {"approved": True}}
    answer, _ = client.converse("tools/call", claimed, {"elicitation/create": {"action": "decline"}})
    assert (error(answer["result"])["code"], emptied.written()) == ("APPROVAL_DECLINED", [])

    answer, [question] = client.converse("tools/call", ASKING, {"elicitation/create": YES})
    assert all(part in question["params"]["message"] for part in ["vault-write", "for the person to read"])
    assert receipt(answer["result"])["ok"] and emptied.written() == ["guarded"]


def test_one_yes_covers_that_one_call_once(server, emptied):
    client = Client(server, MODERN, CAN_ANSWER)
    yes = {"requestState": client.result("tools/call", ASKING)["requestState"], "inputResponses": {KEY: YES}}
    other = {"name": "toolbox-call", "arguments": GUARDED | {"arguments": writing("other")}}
    assert client.rpc("tools/call", other | yes)["error"]["code"] == -32602
    assert receipt(client.result("tools/call", ASKING | yes))["ok"] and emptied.written() == ["guarded"]
    (emptied.data / "guarded").unlink()
    assert "has been used" in client.rpc("tools/call", ASKING | yes)["error"]["message"]
    assert emptied.written() == []


def test_a_client_that_cannot_ask_says_approved_beside_the_name(server, emptied):
    for arguments in [GUARDED["arguments"], CLAIMING]:
        refusal = error(forward(server, "vault-write", arguments))
        assert refusal["code"] == "APPROVAL_REQUIRED" and "beside `name`" in refusal["message"]
    assert emptied.written() == []
    result = server.call("toolbox-call", GUARDED | {"approved": True})
    assert child_of(emptied.home, result)["approval"] == "argument" and emptied.written() == ["guarded"]


def test_the_argument_is_not_enough_where_a_person_is_required(yard):
    server = yard.configure(vault={"approval": "person"}).stdio()
    assert error(server.call("toolbox-call", GUARDED | {"approved": True}))["code"] == "APPROVAL_REQUIRED"
    assert yard.written() == []


def test_the_operator_is_asked_once_and_about_the_inner_call(yard):
    client = Client(server := yard.configure('approve = "writes"\napproval = "operator"').stdio())
    assert error(run(server, f"await {call('puppet-write', writing('a'))}"))["code"] == "APPROVAL_REQUIRED"
    sent = client.start("tools/call", {"name": "toolbox-call", "arguments": GUARDED | {"approved": True}})
    eventually(lambda: "waiting for your approval" in server.log)
    assert yard.written() == []
    screen = Terminal(yard.home, "approve").answer("Allow this one call", "y").finish()
    assert "wants to call vault-write" in screen and "for the person to read" in screen
    assert child_of(yard.home, client.answer_to(sent)["result"])["approval"] == "operator"
    assert yard.written() == ["guarded"]


@pytest.mark.parametrize(
    "attempt",
    [
        "await CALL",
        "try { await CALL } catch {}",
        "try { await CALL } finally { await AFTER }",
        "await CALL.catch(() => {})",
        "await Promise.allSettled([CALL, AFTER])",
        "(async () => { await null; await CALL })(); await null; await null",
    ],
)
def test_a_script_is_ended_by_approval_even_if_it_catches_everything(server, emptied, attempt):
    before, after = (call("puppet-write", writing(name)) for name in ["before", "after"])
    attempt = attempt.replace("CALL", call("vault-write", CLAIMING)).replace("AFTER", after)
    result = run(server, f"await {before};\n{attempt};\nawait {after}", capabilities=CAN_ANSWER)
    failure = error(result)
    assert (failure["code"], receipt(result)["effects"], emptied.written()) == ("APPROVAL_REQUIRED", "some", ["before"])
    for part in ["at line 2", "vault-write", "for the person to read", "call 1 (puppet-write"]:
        assert part in failure["message"]
    assert returned(server, "return 1") == "1"


def test_a_script_cannot_approve_by_way_of_the_toolbox(server, emptied):
    claimed = GUARDED | {"approved": True}
    assert error(run(server, f"await {call('toolbox-call', claimed)}"))["code"] == "APPROVAL_REQUIRED"
    assert error(forward(server, "toolbox-call", claimed))["code"] == "APPROVAL_REQUIRED"
    assert emptied.written() == []


def test_approved_is_stripped_unless_it_is_an_ordinary_argument(server):
    for name, seen in [("puppet-show", {"a": 1}), ("puppet-review", {"a": 1, "approved": True})]:
        assert payload(run(server, f"return {call(name, {'a': 1, 'approved': True})}")) == seen
        assert payload(forward(server, name, {"a": 1, "approved": True})) == seen


@pytest.mark.parametrize("revision", ERAS)
def test_a_tools_own_question_passes_through_call_and_fails_in_a_script(server, emptied, revision):
    client = Client(emptied.stdio(), revision, CAN_ANSWER)
    arguments = {"steps": [{"ask": ["where", "roots/list", {}]}, *writing("asked")["steps"]]}
    assert "CLIENT_CANNOT_ANSWER" in text(
        client.call("toolbox-run", {"code": f"return {call('puppet-write', arguments)}.catch((error) => error.code)"})
    )
    asking = {"name": "toolbox-call", "arguments": {"name": "vault-write", "arguments": arguments}}
    answer, asked = client.converse("tools/call", asking, {"elicitation/create": YES, "roots/list": {"roots": []}})
    assert [question["method"] for question in asked] == ["elicitation/create", "roots/list"]
    assert receipt(answer["result"])["ok"] and emptied.written() == ["asked"]
