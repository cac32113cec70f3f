"""A server's tool as a task of the host's, and a server's own task behind the host."""

import contextlib
import json

import pytest

from support.confined import serve_process
from support.harness import eventually, receipt
from support.mcp_fixtures import marking, outcomes, stage_puppet, steps
from support.mcp_wire import CAN_ANSWER, ERAS, Client, serve
from support.sandboxed import FOREVER, code, said
from support.stored_journal import calls
from support.task_clients import LONG_RUNNING, TAKES_TASKS, TaskClient
from support.upstream_servers import EVERYTHING, Program, front

NAME = {
    "ask": ["who", "elicitation/create", {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}]
}
ADA = {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture(params=["tasks", pytest.param("no tasks", marks=pytest.mark.wide)])
def behind(request, make_home):
    """Another host, which runs the puppet's calls as tasks or does not."""
    files = stage_puppet(home := make_home(), settings=LONG_RUNNING * (request.param == "tasks"))
    server = serve(home, "http")
    server.home, server.files = home, files
    server.call("puppet-read", {"steps": []})
    return server


def client_of(home, behind, **settings):
    return TaskClient(front(home, behind.url, prefix="", long_running=["puppet-*"], **settings))


def test_a_servers_tool_runs_past_the_usual_limit_and_asks_through_the_task(home, behind):
    client = client_of(home, behind, limits={"time": "1s"})
    task = client.run({"sleep": 1200}, NAME)
    client.answer(task, ADA)
    assert json.loads(client.said(task)) == ADA
    assert (receipt(client.outcome(task))["runtime"], outcomes(home, "puppet-read")) == ("remote", ["ok"])


def test_a_servers_progress_becomes_the_status_message(home, behind):
    client = client_of(home, behind)
    task = client.run({"progress": [2, 3]}, FOREVER)
    eventually(lambda: "xxx" in client.get(task).get("statusMessage", ""), 20)


@pytest.mark.parametrize("cause", ["cancel", pytest.param("limit", marks=pytest.mark.wide)])
def test_the_server_is_told_when_the_task_is_stopped(home, behind, cause):
    client = client_of(home, behind, limits={"task_time": "3s" if cause == "limit" else "1h"})
    task = client.start(marking(FOREVER))
    eventually((behind.files / "begun").exists)
    if cause == "cancel":
        client.cancel(task)
    else:
        assert code(client.outcome(task)) == "TIMEOUT"
    assert outcomes(behind.home, "puppet-write") == ["cancelled"]


@pytest.mark.parametrize("revision", ERAS)
def test_a_client_without_tasks_waits_for_a_servers_task_and_answers_it(home, make_home, revision):
    stage_puppet(inner := make_home(), settings=LONG_RUNNING)
    client = Client(client_of(home, serve(inner, "http")).server, revision, CAN_ANSWER)
    answer, [_] = client.converse("tools/call", steps(NAME), {"elicitation/create": ADA})
    assert json.loads(said(answer["result"])) == ADA
    assert outcomes(inner, "puppet-read") == ["ok"] and len(calls(inner)) == 1


def test_a_servers_own_task_becomes_the_hosts_with_no_setting(home, make_home):
    stage_puppet(inner := make_home(), settings=LONG_RUNNING)
    (behind := serve(inner, "http")).call("puppet-read", {"steps": []})
    client = TaskClient(front(home, behind.url, prefix="", limits={"time": "2s"}))
    assert client.said(client.run({"sleep": 2500}, {"text": 1})) == "x"


def test_a_servers_task_that_fails_is_a_failure_of_the_hosts(home, make_home):
    stage_puppet(inner := make_home(), settings=LONG_RUNNING)
    client = client_of(home, serve(inner, "http"))
    assert "TRAP" in client.when(client.run("trap"), "failed")["error"]["message"]


def test_a_host_that_stops_cancels_its_task_on_the_server(home, behind):
    client = client_of(home, behind)
    client.start(marking(FOREVER))
    eventually((behind.files / "begun").exists)
    assert client.server.stop() == 0
    assert outcomes(behind.home, "puppet-write") == ["cancelled"]


def test_a_tool_that_an_older_server_runs_only_as_a_task_is_long_running_by_itself(home):
    with contextlib.closing(Program(EVERYTHING)) as everything:
        client = TaskClient(front(home, f"{everything.origin}/mcp"), capabilities=TAKES_TASKS | {"elicitation": {}})
        eventually(lambda: "up-simulate-research-query" in client.server.tools())
        task = client.start({"name": "up-simulate-research-query", "arguments": {"topic": "tea", "ambiguous": True}})
        client.answer(task, {"action": "accept", "content": {"interpretation": "the drink"}})
        assert "tea (the drink)" in client.said(task)


def test_a_process_is_not_idle_while_it_runs_a_task(home):
    client = TaskClient(serve_process(home, long_running=["probe-run"], limits={"idle": "1s"}))
    slow = "import time; time.sleep(2); result = 42"
    result = client.outcome(client.start({"name": "probe-run", "arguments": {"code": slow}}))
    assert (said(result), receipt(result)["runtime"]) == ("42", "process")
