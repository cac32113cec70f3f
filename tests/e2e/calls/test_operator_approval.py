"""`approval = "operator"`: a call waits for one yes from a terminal or the dashboard."""

import getpass
import json

import pytest

from support.harness import MODERN, error, eventually, receipt
from support.mcp_wire import Client
from support.sandboxed import cancel, configure, folder, logged
from support.stored_journal import calls, entry_for
from support.terminal import Terminal, on_terminal

TOP = 'approve = "writes"\napproval = "operator"\n'
QUESTION = "Allow this one call"


@pytest.fixture
def data(tmp_path):
    (path := tmp_path / "data").mkdir()
    return path


def prepare(home, data, top=""):
    return configure(home.drop("puppet"), TOP + top, puppet={"dirs": [folder(data, True)]})


def writing(text="x", *first, **more):
    return {"name": "puppet-write", "arguments": {"steps": [*first, {"write": ["/data/a", text]}], **more}}


def wait_until_asked(server, count=1):
    eventually(lambda: server.log.count("waiting for your approval") >= count)


def decide(home, answer):
    return Terminal(home, "approve").answer(QUESTION, answer).finish()


@pytest.mark.engines("sqlite", "postgres")
@pytest.mark.parametrize(
    ("revision", "capabilities"),
    [("2024-11-05", {}), ("2025-11-25", {"elicitation": {}}), (MODERN, {"elicitation": {}})],
)
def test_one_yes_runs_one_call_whatever_the_client(home, data, revision, capabilities):
    client = Client(server := prepare(home, data).stdio("--only", "puppet"), revision, capabilities)
    text = "long " * 2000 + "\u202e\x1b[2J end"
    sent = client.start("tools/call", writing(text, approved=True))
    wait_until_asked(server)
    assert not (data / "a").exists()
    screen = decide(home, "y")
    assert "long " * 2000 + r"\u{202e}\u001b[2J end" in screen and "local wants to call puppet-write" in screen
    result = client.answer_to(sent)["result"]
    assert (data / "a").read_text() == text
    entry = entry_for(home, result)
    assert (entry["approval"], entry["approved_by"]["user"]) == ("operator", getpass.getuser())

    sent = client.start("tools/call", writing("again"))
    wait_until_asked(server, 2)
    decide(home, "no")
    assert error(client.answer_to(sent)["result"])["code"] == "APPROVAL_DECLINED"
    assert (data / "a").read_text() == text
    assert not [message for message in client.heard if "method" in message and "id" in message]


def test_a_call_expires_and_the_model_is_never_told_how_to_approve(home, data):
    server = prepare(home, data, 'approval_time = "300ms"').stdio("--only", "puppet", "--admin")
    result = server.call(*writing().values())
    assert error(result)["code"] == "APPROVAL_EXPIRED" and not (data / "a").exists()
    eventually(lambda: logged(home, "--kind", "approval"))
    assert "toolyard approve" in logged(home, "--kind", "approval")[0]["message"]
    assert "toolyard approve" in home.run("doctor", "--only", "puppet").stdout
    told = [result, server.tools(), server.call("yard-read_logs"), server.call("yard-security_check")]
    assert not [word for word in ["toolyard approve", "dashboard"] if word in json.dumps(told)]
    assert "No call is waiting" in on_terminal(home, "approve")


@pytest.mark.parametrize("ending", ["the client leaves", "the host stops"])
def test_a_call_that_nobody_waits_for_can_no_longer_be_approved(home, data, ending):
    server = prepare(home, data).http("--only", "puppet", "--no-auth")
    connection = server.connect()
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": writing()}
    connection.request("POST", "/mcp", json.dumps(message), {"Content-Type": "application/json"})
    wait_until_asked(server)
    connection.close() if ending == "the client leaves" else server.process.terminate()
    assert [entry["code"] for entry in eventually(lambda: calls(home))] == ["STOPPED"]
    assert "No call is waiting" in on_terminal(home, "approve") and not (data / "a").exists()


def test_an_approve_rule_that_matches_no_tool_is_warned_of(home):
    configure(home.drop("puppet"), 'approve = ["write"]', puppet={"approve": ["puppet-rite"]})
    said = home.run("doctor", check=False).stdout
    assert "the approve rule `write` matches no tool, so it guards nothing" in said and "`*write*`" in said
    assert "the approve rule `puppet-rite` matches no tool" in said


def test_only_a_person_at_a_terminal_can_answer_and_only_what_they_have_seen(home, data):
    client = Client(server := prepare(home, data).stdio("--only", "puppet"))
    follower = Terminal(home, "approve", "--follow").answer("Waiting for calls", "y")
    sent = client.start("tools/call", writing())
    eventually(lambda: QUESTION in follower.screen)
    piped = home.run("approve", input="y\n", check=False)
    assert piped.returncode == 1 and "needs a person" in piped.stderr
    assert "a call is waiting" in home.run("doctor", "--only", "puppet").stdout

    cancel(server, sent)
    eventually(lambda: calls(home, "--outcome", "cancelled"))
    eventually(lambda: "No call is waiting" in on_terminal(home, "approve") or None)
    follower.type("y")
    eventually(lambda: "no longer waits" in follower.screen)
    assert not (data / "a").exists()


def test_a_right_that_is_lost_while_waiting_ends_the_call(home, data):
    token = prepare(home, data).key("laptop", "--servers", "puppet")
    client = Client(server := home.http("--only", "puppet"), token=token)
    client.start("tools/call", writing())
    wait_until_asked(server)
    asking = Terminal(home, "approve")
    eventually(lambda: "laptop wants to call puppet-write, from 127.0.0.1" in asking.screen)
    home.run("key", "revoke", "laptop")
    eventually(lambda: [entry for entry in calls(home) if entry["code"] == "REVOKED"])
    asking.answer(QUESTION, "y").finish()
    assert not (data / "a").exists()


def test_a_tool_that_asks_a_question_is_approved_once(home, data):
    client = Client(server := prepare(home, data).stdio("--only", "puppet"), MODERN, {"elicitation": {}})
    form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    call = writing("x", {"ask": ["sure", "elicitation/create", form]})
    sent = client.start("tools/call", call)
    wait_until_asked(server)
    decide(home, "y")
    state = client.answer_to(sent)["result"]["requestState"]
    again = call | {"requestState": state, "inputResponses": {"sure": {"action": "accept", "content": {}}}}
    assert receipt(client.result("tools/call", again))["ok"]
    assert "has been used" in client.rpc("tools/call", again)["error"]["message"]


def test_one_caller_cannot_fill_the_operators_list(home, data):
    client = Client(server := prepare(home, data).stdio("--only", "puppet"))
    for _ in range(16):
        client.start("tools/call", writing())
    wait_until_asked(server, 16)
    assert error(client.result("tools/call", writing()))["code"] == "BUSY"
    server.process.stdin.close()
    assert server.process.wait(30) == 0
    assert "No call is waiting" in on_terminal(home, "approve")


def test_any_home_of_a_cluster_can_approve(cluster, data):
    client = Client(server := cluster.home(TOP, ["probe"]).stdio("--only", "probe"))
    sent = client.start("tools/call", {"name": "probe-remember", "arguments": {"text": "x"}})
    wait_until_asked(server)
    decide(cluster.home(), "y")
    assert receipt(client.answer_to(sent)["result"])["ok"]
