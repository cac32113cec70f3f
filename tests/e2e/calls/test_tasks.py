"""A long-running tool as a task: its time limit, its questions, cancelling it, and its one receipt."""

import json
from datetime import datetime

import pytest

from support.harness import MODERN, error, eventually, receipt, text
from support.mcp_fixtures import marking, outcomes, stage_puppet, steps, tool
from support.mcp_wire import CAN_ANSWER, ERAS, KEY, TRANSPORTS, YES, Client, serve
from support.sandboxed import FOREVER, code, said
from support.stored_journal import calls, damage, entry_for
from support.task_clients import HOLD, LONG_RUNNING, ROOTS, TAKES_TASKS, TaskClient

MARK = "toolyard/long-running"
DAY_MS = 24 * 3600 * 1000
FORM = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
MARKS = {"marked": True, "options": {}, "required": {"required": True}, "false": False, "text": "true"}


def staged(home, settings="", transport="stdio", marks=LONG_RUNNING):
    """A client, and the folder that the puppet may write in."""
    files = stage_puppet(home, settings=marks + settings)
    return TaskClient(serve(home, transport)), files


@pytest.fixture(scope="module")
def client(module_home):
    tools = [tool(name, _meta={MARK: mark}) for name, mark in MARKS.items()] + [tool("plain")]
    stage_puppet(module_home, tools, LONG_RUNNING)
    return TaskClient(serve(module_home, "http"))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_task_is_answered_at_once_and_later_gives_its_result_with_one_receipt(home, transport):
    client, files = staged(home, transport=transport)
    created = client.result("tools/call", steps(HOLD, {"write": ["/files/a", "x"]}, {"text": 3}, tool="puppet-write"))
    assert (created["resultType"], created["status"], created["ttlMs"]) == ("task", "working", DAY_MS)
    client.answer(created["taskId"])
    ended = client.when(created["taskId"], "completed")

    assert (said(ended["result"]), (files / "a").read_text()) == ("xxx", "x")
    assert datetime.fromisoformat(ended["lastUpdatedAt"]) > datetime.fromisoformat(created["createdAt"])
    assert client.get(created["taskId"]) == ended
    entry = entry_for(home, ended["result"])
    assert (entry["outcome"], entry["receipt"]) == ("ok", receipt(ended["result"]))
    assert client.server.stop() == 0
    assert (calls(home), damage(home)) == ([entry], [])


@pytest.mark.parametrize(
    ("name", "kind"),
    [("marked", "task"), ("options", "task"), ("required", "task")]
    + [(name, "complete") for name in ("false", "text", "plain")],
)
def test_a_plugin_marks_a_tool_in_its_meta_and_the_mark_is_not_listed(client, name, kind):
    assert client.result("tools/call", {"name": f"puppet-{name}"})["resultType"] == kind
    assert MARK not in json.dumps(client.server.tools()[f"puppet-{name}"])


@pytest.mark.parametrize("revision", ERAS)
def test_a_client_without_tasks_waits_and_is_asked_as_usual(client, revision):
    waiting = Client(client.server, revision, CAN_ANSWER)
    answer, asked = waiting.converse("tools/call", steps(HOLD, {"progress": [1, 1]}, _meta={"progressToken": 7}))
    assert "taskId" not in answer["result"] and receipt(answer["result"])["ok"]
    assert [question["method"] for question in asked] == ["roots/list"]
    assert [notice["progressToken"] for notice in waiting.notices("progress")] == [7]


def test_an_older_client_gets_no_task_whatever_it_declares_or_the_tool_requires(client):
    older = Client(client.server, "2025-11-25", TAKES_TASKS | {"tasks": {}})
    assert said(older.call("puppet-required", task={"ttl": 1000})) == "{}"


def test_a_tool_that_requires_a_task_refuses_a_client_that_could_have_declared_them(client):
    refusal = client.server.rpc("tools/call", {"name": "puppet-required"})["error"]
    assert (refusal["code"], refusal["data"]["requiredCapabilities"]) == (-32021, TAKES_TASKS)


def test_bad_arguments_are_refused_before_there_is_a_task(client):
    assert code(client.result("tools/call", {"name": "puppet-read", "arguments": {"steps": 1}})) == "INVALID_ARGUMENTS"


@pytest.mark.parametrize("takes_tasks", [True, False])
def test_a_long_running_tool_has_the_longer_time_limit_and_other_tools_do_not(home, takes_tasks):
    client, _ = staged(home, 'limits = { time = "1s" }', marks='long_running = ["*-read"]\n')
    slow = [{"sleep": 1500}, {"text": 1}]
    result = client.outcome(client.run(*slow)) if takes_tasks else client.server.call("puppet-read", {"steps": slow})
    assert said(result) == "x"
    assert code(client.result("tools/call", steps(*slow, tool="puppet-write"))) == "TIMEOUT"


@pytest.mark.parametrize("step", [FOREVER, "spin"])
def test_a_task_that_passes_its_limit_names_the_setting(home, step):
    client, _ = staged(home, 'limits = { task_time = "300ms" }')
    failure = error(client.outcome(client.run(step)))
    assert failure["code"] == "TIMEOUT" and "plugins.puppet.limits.task_time" in failure["message"]


def test_a_task_waits_for_an_instance_for_as_long_as_another_task_holds_it(home):
    client, files = staged(home, 'limits = { time = "500ms", instances = 1 }')
    client.start(marking({"sleep": 1500}))
    eventually((files / "begun").exists)
    assert client.said(client.run({"text": 1})) == "x"


def test_a_question_that_nobody_answers_ends_the_task(home):
    client, _ = staged(home, 'limits = { task_time = "1s" }')
    assert code(client.outcome(client.run(HOLD))) == "NO_ANSWER"


def test_a_tools_error_is_a_result_and_its_crash_is_a_failure(client):
    assert code(client.outcome(client.run({"fail": ["OUT_OF_PAPER", "none left"]}))) == "OUT_OF_PAPER"
    crashed = client.when(client.run({"write": ["/files/a", ""]}, "trap", tool="puppet-write"), "failed")
    assert "result" not in crashed and crashed["error"]["code"] == -32603
    assert crashed["statusMessage"] == crashed["error"]["message"]
    assert "TRAP" in crashed["statusMessage"] and "had already taken effect" in crashed["statusMessage"]


def test_progress_becomes_the_tasks_status_message(client):
    task = client.run({"progress": [3, 2]}, FOREVER)
    eventually(lambda: client.get(task).get("statusMessage") == "xx (3 of 3)")
    client.cancel(task)


def test_each_question_has_a_new_key_and_other_answers_are_ignored(client):
    task = client.run(HOLD, {"ask": ["who", "elicitation/create", FORM]})
    [first] = asked = client.questions(task)
    client.update(task, {"never-asked": ROOTS})
    assert client.questions(task) == asked
    client.update(task, {first: ROOTS})

    [(second, question)] = client.questions(task).items()
    assert second != first and (question["method"], question["params"]["message"]) == ("elicitation/create", "Name?")
    answer = {"action": "accept", "content": {"name": "Ada"}}
    client.update(task, {first: {"roots": []}, second: answer})
    assert json.loads(client.said(task)) == answer


@pytest.mark.parametrize("answer", [None, 7, "yes", []])
def test_an_answer_that_is_not_an_object_is_refused_and_the_question_stays(client, answer):
    task = client.run(HOLD)
    [key] = client.questions(task)
    assert client.rpc("tasks/update", {"taskId": task, "inputResponses": {key: answer}})["error"]["code"] == -32602
    client.answer(task)
    assert json.loads(client.said(task)) == ROOTS


@pytest.mark.parametrize(
    ("capabilities", "script", "expected"),
    [
        ({}, [HOLD], "CLIENT_CANNOT_ANSWER"),
        (CAN_ANSWER, [{"ask": ["m", "sampling/createMessage", {"messages": [], "maxTokens": 1}]}], "PERMISSION_DENIED"),
        (CAN_ANSWER, [{"write": ["/files/a", ""]}, HOLD], "ASKED_AFTER_WRITE"),
    ],
)
def test_a_task_may_ask_only_what_a_call_may(client, capabilities, script, expected):
    client = TaskClient(client.server, capabilities=capabilities | TAKES_TASKS)
    assert code(client.outcome(client.run(*script, tool="puppet-write"))) == expected


def test_approval_comes_before_the_task_and_covers_one(home):
    client, files = staged(home, 'approve = "writes"')

    def reply(answer):
        asked = client.result("tools/call", marking())
        assert (asked["resultType"], list(asked["inputRequests"])) == ("input_required", [KEY])
        return marking() | {"inputResponses": {KEY: answer}, "requestState": asked["requestState"]}

    assert code(client.result("tools/call", reply({"action": "decline"}))) == "APPROVAL_DECLINED"
    approved = reply(YES)
    assert not (files / "begun").exists()
    result = client.outcome(client.start(approved))
    assert (files / "ended").exists() and entry_for(home, result)["approval"] == "person"
    assert "has been used" in client.rpc("tools/call", approved)["error"]["message"]


@pytest.mark.parametrize("step", [FOREVER, "spin"])
def test_cancelling_stops_a_task_and_names_its_receipt(home, step):
    client, files = staged(home)
    task = client.start(marking(step))
    eventually((files / "begun").exists)
    client.cancel(task)
    message = client.when(task, "cancelled")["statusMessage"]

    assert outcomes(home, "puppet-write") == ["cancelled"] and not (files / "ended").exists()
    [entry] = calls(home)
    assert entry["receipt"]["effects"] == "some" and entry["receipt"]["request_id"] in message


def test_a_task_that_is_cancelled_while_it_asks_takes_no_answer(client):
    task = client.run(HOLD)
    [key] = client.questions(task)
    client.cancel(task)
    cancelled = client.when(task, "cancelled")
    client.update(task, {key: ROOTS})
    assert "inputRequests" not in cancelled and client.get(task) == cancelled


def test_cancelling_a_task_that_has_ended_changes_nothing(client):
    ended = client.when(task := client.run({"text": 1}), "completed")
    client.cancel(task)
    assert client.get(task) == ended


def test_cancelling_the_request_does_not_cancel_its_task(home):
    client, _ = staged(home)
    wire = Client(client.server, MODERN, client.capabilities)
    sent = wire.start("tools/call", steps(HOLD))
    task = wire.answer_to(sent)["result"]["taskId"]
    wire.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent["id"]}})
    client.answer(task)
    assert json.loads(client.said(task)) == ROOTS


@pytest.mark.engines("sqlite", "postgres")
def test_a_result_is_kept_whole_whatever_it_holds(home):
    stage_puppet(home, [tool("raw", _meta={MARK: True})], LONG_RUNNING)
    client = TaskClient(serve(home, "stdio"))
    odd = 'a\0é🌍"\\\n'
    raw = json.dumps({"content": [{"type": "text", "text": odd}], "structuredContent": {"n": 2**70}})
    result = client.outcome(client.start({"name": "puppet-raw", "arguments": {"raw": raw}}))
    assert (text(result), result["structuredContent"]) == (odd, {"n": 2**70})
    assert len(client.said(client.run({"text": 4_000_000}))) == 4_000_000
