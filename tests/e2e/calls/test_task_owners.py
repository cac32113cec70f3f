"""A task belongs to the credential that started it, and holds no more rights than that has."""

import contextlib
import json
import time

import pytest

from support.harness import MODERN, eventually, receipt
from support.held_calls import WRITE, Stage
from support.mcp_fixtures import stage_puppet, steps
from support.mcp_wire import Client, serve
from support.oauth_issuer import EdKey, Issuer
from support.sandboxed import code, said
from support.stored_keys import edit_key
from support.task_clients import HOLD, LONG_RUNNING, ROOTS, TAKES_TASKS, UNKNOWN, TaskClient

WITHDRAWALS = {
    "folder": lambda stage: stage.home.run("grant", "puppet", "dir", stage.files, "--revoke"),
    "deny": lambda stage: stage.edit(tools={"deny": ["puppet-write"]}),
    "switch": Stage.switch_off,
}


@pytest.fixture
def stage(home, origin):
    return Stage(home, origin, long_running=["puppet-*"])


@pytest.fixture
def ann(stage):
    return TaskClient(stage.server, stage.ann)


def test_nobody_else_can_see_answer_cancel_or_follow_a_task(stage, ann):
    second = stage.home.key("anns-phone", "--user", "ann")
    admin = stage.home.key("admin", "--servers", "*,yard")
    eventually(lambda: stage.server.status_for(admin) == 200)
    local = TaskClient(stage.home.stdio("--only", "other"))
    others = [local, *(TaskClient(stage.server, token) for token in (stage.bob, second, admin))]
    ended, task = ann.run({"text": 1}), ann.run(HOLD)
    [key] = asked = ann.questions(task)
    assert ann.said(ended) == "x"

    for other in others:
        assert other.refusals(task, {key: {"roots": []}}) == other.refusals(ended) == [UNKNOWN] * 3
        wire = Client(other.server, MODERN, TAKES_TASKS, other.token)
        wire.start("subscriptions/listen", {"notifications": {"taskIds": [task, ended]}})
        assert not wire.notified("subscriptions/acknowledged")["notifications"].get("taskIds")

    assert ann.questions(task) == asked
    ann.answer(task)
    assert (json.loads(ann.said(task)), receipt(ann.outcome(task))["caller"]) == (ROOTS, "ann")


@pytest.mark.parametrize("doing", ["working", "input_required"])
def test_revoking_a_key_stops_its_task_and_a_new_key_of_that_name_does_not_get_it(stage, ann, doing):
    task = ann.run(stage.gate if doing == "working" else HOLD, WRITE, tool="puppet-write")
    ann.when(task, doing)
    stage.home.run("key", "revoke", "ann")
    [entry] = stage.journaled()
    stage.open_gate()
    assert entry["code"] == "REVOKED" and not stage.done.exists()

    again = stage.home.key("ann")
    eventually(lambda: stage.server.status_for(again) == 200)
    assert TaskClient(stage.server, again).refusals(task) == [UNKNOWN] * 3


def test_a_narrowed_scope_stops_a_task_and_hides_that_tools_results(stage, ann):
    hidden, kept = ann.run({"text": 1}, tool="puppet-write"), ann.run({"text": 2})
    assert (ann.said(hidden), ann.said(kept)) == ("x", "xx")
    running = ann.run(stage.gate, WRITE, tool="puppet-write")
    stage.wait_at_gate()

    edit_key(stage.home, "ann", tools={"deny": ["puppet-write"]})
    assert stage.journaled(2)[1]["code"] == "REVOKED"
    stage.open_gate()
    assert ann.refusals(hidden) == ann.refusals(running) == [UNKNOWN] * 3
    assert ann.said(kept) == "xx" and not stage.done.exists()


@pytest.mark.parametrize("withdrawal", WITHDRAWALS)
def test_a_task_stops_when_its_plugin_loses_a_right(stage, ann, withdrawal):
    task = ann.run(HOLD, WRITE, tool="puppet-write")
    ann.questions(task)
    WITHDRAWALS[withdrawal](stage)
    assert code(ann.outcome(task)) == "REVOKED" and not stage.done.exists()


def test_a_task_outlasts_a_change_that_takes_nothing_away(stage, ann):
    task = ann.run(stage.gate, WRITE, tool="puppet-write")
    stage.wait_at_gate()
    stage.edit(config={"tools": [{"name": "new"}]})
    eventually(lambda: "puppet-new" in stage.tools())
    stage.open_gate()
    assert receipt(ann.outcome(task))["ok"] and stage.done.exists()


def test_a_task_outlasts_its_access_token_and_is_answered_with_the_next(home):
    site = "https://tools.example.com"
    with contextlib.ExitStack() as stack:
        stack.callback((issuer := Issuer(EdKey("key"))).stop)
        oauth = f'[http]\npublic_url = "{site}"\n[http.oauth]\nissuer = "{issuer.url}"\n'
        stage_puppet(home, settings=LONG_RUNNING, rest=oauth + 'scopes."tools:probe" = { servers = ["puppet"] }')
        renewed = TaskClient(server := serve(home, "http", keys=True), issuer.token(f"{site}/mcp"))
        renewed.outcome(renewed.run())
        first = TaskClient(server, issuer.token(f"{site}/mcp", exp=(expiry := int(time.time()) + 4)))
        task = first.run(HOLD)
        eventually(lambda: time.time() > expiry + 1)
        assert TaskClient(server, issuer.token(f"{site}/mcp", sub="bob")).refusals(task) == [UNKNOWN] * 3
        renewed.answer(task)
        assert json.loads(renewed.said(task)) == ROOTS


def test_an_anonymous_caller_waits_and_has_no_tasks(home):
    stage_puppet(home, settings=LONG_RUNNING, rest='[http]\nanonymous = { servers = ["puppet"] }')
    token = home.key("ann")
    anonymous = TaskClient(server := serve(home, "http", keys=True))
    assert said(anonymous.result("tools/call", steps({"text": 1}))) == "x"
    assert anonymous.refusals(TaskClient(server, token).run()) == [UNKNOWN] * 3
