"""Elicitation, sampling and roots, and the state that the host seals between rounds."""

import pytest

from support.harness import MODERN, REVISIONS, error, lasting_home, text
from support.mcp_fixtures import CONFORMANCE, stage_puppet, steps
from support.mcp_wire import ANSWERS, CAN_ANSWER, ERAS, TRANSPORTS, Client, serve

NAME = {"name": "test_input_required_result_elicitation"}
FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}
ASK = {"ask": ["who", "elicitation/create", FORM]}
REPLY = {"who": {"action": "accept", "content": {}}}
both_eras = pytest.mark.parametrize("revision", ERAS)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    home = lasting_home(tmp_path_factory).drop("conformance")
    stage_puppet(home, rest=CONFORMANCE)
    tokens = home.key("ada"), home.key("twin", "--user", "ada")
    server = serve(home, "http", keys=True)
    server.home, (server.ada, server.twin) = home, tokens
    yield server
    home.close()


def client_of(host, revision=MODERN, capabilities=CAN_ANSWER):
    return Client(host, revision, capabilities, host.ada)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("revision", REVISIONS[2:])
def test_tools_and_prompts_get_their_answers_over_any_number_of_rounds(home, transport, revision):
    client = Client(serve(home.drop("conformance").configure(CONFORMANCE), transport), revision, CAN_ANSWER)
    for name, expected, count in [
        ("multi_round", "Ada likes green.", 2),
        ("multiple_inputs", "Paris Ada has 1 roots.", 3),
        ("request_state", "state-ok: true", 1),
    ]:
        answer, asked = client.converse("tools/call", {"name": f"test_input_required_result_{name}"})
        assert (text(answer["result"]), len(asked)) == (expected, count)
    answer, _ = client.converse("prompts/get", {"name": "test_input_required_result_prompt"})
    assert answer["result"]["messages"][0]["content"]["text"] == "Bear in mind: be brief"
    assert any("method" in message for message in client.heard) == (revision != MODERN)


@both_eras
@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_the_plugin_learns_that_the_person_declined(host, revision, action):
    answer, _ = client_of(host, revision).converse("tools/call", NAME, {"elicitation/create": {"action": action}})
    assert error(answer["result"])["code"] == "DECLINED"


def test_a_client_that_answers_with_an_error_fails_the_call(host):
    client = client_of(host, "2025-11-25")
    call = client.start("tools/call", NAME)
    question = client.receive(lambda message: "method" in message)
    client.send({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "no window"}})
    problem = error(client.answer_to(call)["result"])
    assert problem["code"] == "NO_ANSWER" and "no window" in problem["message"]


@pytest.mark.parametrize(
    ("question", "capabilities", "required"),
    [
        (["elicitation/create", FORM], {}, {"elicitation": {}}),
        (["elicitation/create", FORM], {"elicitation": {"url": {}}}, {"elicitation": {}}),
        (
            ["elicitation/create", {"mode": "url", "message": "Sign in.", "url": "https://example.com"}],
            {"elicitation": {}},
            {"elicitation": {"url": {}}},
        ),
        (["roots/list", {}], {"elicitation": {}}, {"roots": {}}),
    ],
)
def test_a_client_is_asked_only_what_it_has_declared(host, question, capabilities, required):
    call = steps({"ask": ["key", *question]})
    response = host.post("tools/call", call, capabilities=capabilities, token=host.ada)
    problem = response.json()["error"]
    assert (response.status, problem["code"], problem["data"]) == (400, -32021, {"requiredCapabilities": required})
    assert (
        error(client_of(host, "2025-11-25", capabilities).result("tools/call", call))["code"] == "CLIENT_CANNOT_ANSWER"
    )


@both_eras
def test_sampling_needs_a_grant(home, revision):
    client = Client(serve(home.drop("conformance"), "stdio"), revision, CAN_ANSWER)
    call = {"name": "conformance-test_input_required_result_sampling"}
    answer, asked = client.converse("tools/call", call)
    assert asked == [] and "`toolyard grant conformance sampling`" in error(answer["result"])["message"]
    home.run("grant", "conformance", "sampling")
    assert text(client.converse("tools/call", call)[0]["result"]) == "Paris"


@both_eras
def test_asking_after_a_write_is_an_error_but_writing_after_asking_is_not(host, revision):
    client, write = client_of(host, revision), {"write": ["/files/note", "a"]}
    answer, asked = client.converse("tools/call", steps(write, ASK, tool="puppet-write"))
    assert (error(answer["result"])["code"], asked) == ("ASKED_AFTER_WRITE", [])
    answer, asked = client.converse("tools/call", steps(ASK, write, tool="puppet-write"))
    assert (answer["result"].get("isError"), len(asked)) == (None, 1)


@pytest.mark.parametrize("question", [["key", "tools/call", {}], ["toolyard/approval", "elicitation/create", FORM]])
def test_a_plugin_can_ask_nothing_else_and_not_in_the_hosts_name(host, question):
    assert error(client_of(host).result("tools/call", steps({"ask": question})))["code"] == "BAD_RESULT"


def test_a_plugin_that_never_stops_asking_is_stopped(host):
    unusable = {"elicitation/create": {"action": "accept", "content": {}}}
    answer, asked = client_of(host, "2025-11-25").converse("tools/call", NAME, unusable)
    assert answer["result"]["isError"] and 1 < len(asked) <= 65


@pytest.mark.parametrize(
    ("responses", "outcome"),
    [
        ({"user_name": ANSWERS["elicitation/create"]}, "complete"),
        ({"user_name": ANSWERS["elicitation/create"], "unasked": {}}, "complete"),
        ({}, "input_required"),
        ({"other": ANSWERS["elicitation/create"]}, "input_required"),
        ({"user_name": {"action": "accept", "content": {"name": 1}}}, "input_required"),
        ({"user_name": 12345}, -32602),
        (None, -32602),
    ],
)
def test_missing_answers_are_asked_again_and_malformed_ones_refused(host, responses, outcome):
    answer = client_of(host).rpc("tools/call", NAME | {"inputResponses": responses})
    assert (answer["result"]["resultType"] if "result" in answer else answer["error"]["code"]) == outcome


def test_state_is_good_only_unaltered_for_its_own_caller_request_and_host(host):
    client, call = client_of(host), steps(ASK)
    asked = client.result("tools/call", call)
    assert "ttlMs" not in asked
    state = asked["requestState"]
    again = call | {"requestState": state, "inputResponses": REPLY}
    other_host = Client(serve(host.home, "http", keys=True), MODERN, CAN_ANSWER, host.ada)
    for sender, params in [
        *[(client, again | {"requestState": bad}) for bad in ["", state[:-1], state + "A", "A" + state[1:]]],
        (client, again | steps(ASK, {"text": 1})),
        (client, again | {"name": "puppet-write"}),
        (Client(host, MODERN, CAN_ANSWER, host.twin), again),
        (other_host, again),
    ]:
        problem = sender.rpc("tools/call", params)["error"]
        assert problem["code"] == -32602 and "requestState" in problem["message"]
    assert client.result("tools/call", again)["resultType"] == "complete"
