"""What becomes of tasks when their client leaves or their host stops."""

import json

import pytest

from support.harness import PATIENCE, eventually
from support.mcp_fixtures import marking, stage_puppet
from support.mcp_wire import serve
from support.sandboxed import FOREVER
from support.stored_journal import calls, damage
from support.task_clients import HOLD, LONG_RUNNING, ROOTS, TaskClient


def terminate(server):
    assert server.stop() == 0


def close_stdin(server):
    server.process.stdin.close()
    assert server.process.wait(PATIENCE) == 0


ENDS = {
    "SIGTERM": ("http", terminate),
    "SIGKILL": ("http", lambda server: server.kill()),
    "end of input": ("stdio", close_stdin),
}


@pytest.fixture
def files(home):
    return stage_puppet(home, settings=LONG_RUNNING)


@pytest.mark.parametrize("end", ENDS)
def test_a_result_outlives_its_host_and_a_task_that_was_cut_off_says_so(home, files, end):
    transport, stop = ENDS[end]
    before = TaskClient(serve(home, transport))
    ended = before.when(before.run({"text": 3}), "completed")
    asking, running = before.run(HOLD), before.start(marking(FOREVER))
    before.questions(asking)
    eventually((files / "begun").exists)
    stop(before.server)

    after = TaskClient(serve(home, transport))
    assert after.get(ended["taskId"]) == ended
    for task in (asking, running):
        failed = after.when(task, "failed")
        assert "cut off" in failed["error"]["message"] and "inputRequests" not in failed
    [entry] = calls(home, "--tool", "puppet-write")
    assert entry["receipt"]["request_id"] in failed["statusMessage"] and entry["outcome"] not in ("ok", "running")
    assert not (files / "ended").exists() and damage(home) == []


@pytest.mark.parametrize("end", ["SIGTERM", "end of input"])
def test_a_task_that_is_nearly_done_is_given_time_to_finish(home, files, end):
    transport, stop = ENDS[end]
    before = TaskClient(serve(home, transport))
    task = before.start(marking({"sleep": 300}))
    eventually((files / "begun").exists)
    stop(before.server)
    assert not TaskClient(serve(home, transport)).outcome(task).get("isError") and (files / "ended").exists()


def test_another_stdio_host_of_the_home_answers_a_task_and_gets_its_result(home, files):
    first, second = (TaskClient(serve(home, "stdio")) for _ in range(2))
    second.answer(task := first.run(HOLD))
    assert json.loads(second.said(task)) == ROOTS


def test_a_task_that_nobody_polls_runs_to_its_end(home, files):
    client = TaskClient(serve(home, "http"))
    task = client.start(marking({"sleep": 300}))
    eventually((files / "ended").exists)
    assert not client.outcome(task).get("isError")
