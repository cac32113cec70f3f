"""How many tasks a host keeps, and for how long."""

import contextlib
import sqlite3

import pytest

from support.harness import eventually
from support.mcp_fixtures import stage_puppet, steps
from support.mcp_wire import serve
from support.postgres_server import query
from support.sandboxed import FOREVER, said
from support.task_clients import LONG_RUNNING, UNKNOWN, TaskClient

pytestmark = pytest.mark.engines("sqlite", "postgres")


def start(home, env=None):
    """Two callers of one host."""
    stage_puppet(home, settings=LONG_RUNNING)
    tokens = [home.key(name) for name in ("ann", "bob")]
    server = serve(home, "http", keys=True, env=env)
    return [TaskClient(server, token) for token in tokens]


def sql(home, statement):
    if home.engine == "postgres":
        return query(home.cluster, statement)
    with contextlib.closing(sqlite3.connect(home.path / "data/host/records.db", timeout=60)) as database, database:
        return database.execute(statement).fetchall()


def waits(client):
    """Whether a call gets its result in place of a task."""
    result = client.result("tools/call", steps({"text": 1}))
    return result["resultType"] != "task" and said(result) == "x"


def test_past_sixteen_running_tasks_a_caller_waits_and_others_do_not(home):
    ann, bob = start(home)
    tasks = [ann.run(FOREVER) for _ in range(16)]
    assert waits(ann) and not waits(bob)
    ann.cancel(tasks[0])
    ann.when(tasks[0], "cancelled")
    assert not waits(ann)


@pytest.mark.parametrize(
    ("owner", "count", "size", "bob_waits"),
    [
        pytest.param("owner", 998, 0, False, id="a caller's number"),
        pytest.param("'nobody'", 1, 2 << 30, True, id="everyone's bytes"),
        pytest.param("owner", 1, 256 << 20, False, id="a caller's bytes"),
        pytest.param("'nobody'", 19_998, 0, True, id="everyone's number"),
    ],
)
def test_past_what_may_be_kept_a_caller_waits_and_loses_no_result(home, owner, count, size, bob_waits):
    ann, bob = start(home)
    first, second = ann.run({"text": 2}), ann.run()
    ann.outcome(first)
    ann.outcome(second)
    sql(
        home,
        f"""WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
        INSERT INTO tasks SELECT 'copy' || n, {owner}, server, tool, request, created, updated, expires, lease,
        is_unwanted, {size}, status, message, answers, '{{}}' FROM numbers, tasks WHERE id = '{first}'""",
    )
    assert waits(ann) and waits(bob) == bob_waits
    assert ann.said(first) == "xx"


def test_a_task_is_kept_for_a_day_after_it_ends_and_then_deleted(home, clock):
    ann, _ = start(home, clock.env)
    ann.outcome(task := ann.run({"text": 1}))
    clock.set("+23h")
    assert ann.said(task) == "x"
    clock.set("+25h")
    assert ann.refusals(task) == [UNKNOWN] * 3
    newer = ann.run()
    eventually(lambda: sql(home, "SELECT id FROM tasks") == [(newer,)])


def test_a_running_task_outlasts_a_clock_that_jumps_ahead(home, clock):
    """A laptop that wakes from sleep sees such a jump."""
    ann, _ = start(home, clock.env)
    task = ann.run({"progress": [1, 1]}, FOREVER)
    clock.set("+2h")
    eventually(lambda: ann.when(task, "working").get("statusMessage"))
    ann.cancel(task)
    ann.when(task, "cancelled")
