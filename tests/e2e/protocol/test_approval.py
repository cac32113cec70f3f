"""Approval by a person, through a client that can ask one."""

import json

import pytest

from support.harness import MODERN, REVISIONS, error, text
from support.mcp_fixtures import stage_puppet, steps, tool
from support.mcp_wire import CAN_ANSWER, ERAS, KEY, TRANSPORTS, YES, Client, serve

WRITE = steps({"write": ["/files/done", "for the person to read"]}, tool="puppet-write")
CLAIMED = WRITE | {"arguments": WRITE["arguments"] | {"approved": True}}


@pytest.fixture
def done(home):
    """The file that `WRITE` makes, in a home where writes need approval."""
    return stage_puppet(home, [tool("show", annotations={})], rest='approve = "writes"') / "done"


def saying(answer):
    return {"elicitation/create": answer, "roots/list": {"roots": []}}


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("revision", REVISIONS[2:])
def test_the_person_is_shown_the_call_and_asked_each_time(home, done, transport, revision):
    client = Client(serve(home, transport), revision, CAN_ANSWER)
    for _ in range(2):
        answer, [question] = client.converse("tools/call", CLAIMED, saying(YES))
        assert not answer["result"].get("isError")
        assert all(part in question["params"]["message"] for part in ["puppet-write", "for the person to read"])
        done.unlink()
    assert client.converse("tools/call", steps())[1] == []


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize(
    "reply",
    [
        {"action": "decline"},
        {"action": "cancel", "content": {"approved": True}},
        {"action": "accept", "content": {"approved": False}},
        {"action": "accept", "content": {"approved": "false"}},
        {},
    ],
)
def test_without_a_yes_the_models_word_is_not_enough(home, done, revision, reply):
    answer, _ = Client(serve(home, "stdio"), revision, CAN_ANSWER).converse("tools/call", CLAIMED, saying(reply))
    assert error(answer["result"])["code"] == "APPROVAL_DECLINED"
    assert not done.exists()


def test_a_yes_that_was_not_asked_for_does_not_count(home, done):
    client = Client(serve(home, "stdio"), MODERN, CAN_ANSWER)
    assert client.result("tools/call", CLAIMED | {"inputResponses": {KEY: YES}})["resultType"] == "input_required"
    assert not done.exists()


def test_one_yes_covers_that_one_call_once(home, done):
    client = Client(serve(home, "http"), MODERN, CAN_ANSWER)
    yes = {"requestState": client.result("tools/call", WRITE)["requestState"], "inputResponses": {KEY: YES}}
    other = steps({"write": ["/files/done", "something else"]}, tool="puppet-write")
    assert client.rpc("tools/call", other | yes)["error"]["code"] == -32602
    assert not done.exists()
    racing = [client.start("tools/call", WRITE | yes) for _ in range(8)]
    assert sum("result" in client.answer_to(call) for call in racing) == 1
    assert done.read_text() == "for the person to read"


def test_a_yes_lasts_through_the_plugins_own_questions_and_is_then_spent(home, done):
    client = Client(serve(home, "stdio"), MODERN, CAN_ANSWER)
    call = steps({"ask": ["where", "roots/list", {}]}, *WRITE["arguments"]["steps"], tool="puppet-write")
    _, asked = client.converse("tools/call", call, saying(YES))
    assert [question["method"] for question in asked] == ["elicitation/create", "roots/list"]
    done.unlink()
    last = {"requestState": client.heard[-2]["result"]["requestState"], "inputResponses": {"where": {"roots": []}}}
    assert "has been used" in client.rpc("tools/call", call | last)["error"]["message"]
    assert not done.exists()


@pytest.mark.parametrize(("revision", "capabilities"), [(MODERN, {}), ("2025-11-25", {}), ("2025-03-26", CAN_ANSWER)])
def test_a_client_that_cannot_ask_may_use_the_argument_unless_a_person_is_required(home, done, revision, capabilities):
    client = Client(serve(home, "stdio"), revision, capabilities)
    assert error(client.result("tools/call", WRITE))["code"] == "APPROVAL_REQUIRED"
    assert text(client.call("puppet-show", {"a": 1, "approved": True})) == '{"a":1}'

    stage_puppet(home, rest='approve = "writes"\napproval = "person"')
    refusal = error(Client(serve(home, "stdio"), revision, capabilities).result("tools/call", CLAIMED))
    assert refusal["code"] == "APPROVAL_REQUIRED" and "person" in refusal["message"]
    assert not done.exists()


def test_no_argument_can_hide_another_from_the_person(home, done):
    arguments = {"long": "x" * 100_000, "many": list(range(1000)), "turned": "a\u202eb", "last": "in sight"}
    asked = Client(serve(home, "stdio"), MODERN, CAN_ANSWER).call("puppet-show", arguments)
    shown = asked["inputRequests"][KEY]["params"]["message"]
    assert len(shown) < 5000 and "\u202e" not in shown
    assert all(part in shown for part in ["cannot see here", "99000 more characters", "950 more items", "in sight"])


def test_the_person_sees_all_of_arguments_of_a_usual_size(home, done):
    arguments = {"script": " " * 20_000 + "rm -r notes", "many": list(range(1000))}
    asked = Client(serve(home, "stdio"), MODERN, CAN_ANSWER).call("puppet-show", arguments)
    question, shown = asked["inputRequests"][KEY]["params"]["message"].split("\n\n", 1)
    assert (question, json.loads(shown)) == ("Allow this call to puppet-show?", arguments)
