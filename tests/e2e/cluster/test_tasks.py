"""A task runs on one host of a cluster, and is there on all of them."""

import json
import signal

import pytest

from support.harness import eventually
from support.mcp_fixtures import outcomes
from support.sandboxed import FOREVER
from support.stored_journal import calls
from support.task_clients import HOLD, LONG_RUNNING, ROOTS, UNKNOWN, TaskClient

CONFIG, ONLY = f"[plugins.puppet]\n{LONG_RUNNING}", ("--only", "puppet")


@pytest.fixture
def clients(cluster):
    """One caller's client of each of two hosts."""
    token = cluster.home().key("ann")
    return [TaskClient(host, token) for host in cluster.hosts(2, *ONLY, toml=CONFIG, guests=["puppet"])]


def test_another_host_shows_a_task_takes_its_answer_and_keeps_its_result(clients):
    here, there = clients
    task = here.run(HOLD)
    assert there.get(task)["taskId"] == task
    bob = there.server.home.key("bob")
    eventually(lambda: there.server.status_for(bob) == 200)
    assert TaskClient(there.server, bob).refusals(task) == [UNKNOWN] * 3
    there.answer(task)
    ended = here.when(task, "completed")
    assert here.server.stop() == 0
    assert there.get(task) == ended and json.loads(there.said(task)) == ROOTS
    assert [entry["outcome"] for entry in calls(there.server.home)] == ["ok"]


def test_another_host_cancels_a_task(clients):
    here, there = clients
    there.cancel(task := here.run(FOREVER, tool="puppet-write"))
    assert there.when(task, "cancelled") == here.get(task)
    assert outcomes(there.server.home, "puppet-write") == ["cancelled"]


def test_a_host_that_falls_silent_loses_its_task_for_good_and_a_live_one_keeps_its_own(clients):
    here, there = clients
    alive, lost = there.run(FOREVER), here.run(FOREVER, tool="puppet-write")
    here.server.process.send_signal(signal.SIGSTOP)
    failed = there.when(lost, "failed")
    here.server.process.send_signal(signal.SIGCONT)
    assert "cut off" in failed["statusMessage"]
    assert outcomes(there.server.home, "puppet-write") == ["cancelled"]
    assert there.get(alive)["status"] == "working"
    # A host that has been frozen may briefly take its database to be away.
    eventually(lambda: here.rpc("tasks/get", {"taskId": lost}).get("result") == failed)


def test_a_task_outlasts_the_loss_of_its_hosts_connections_to_the_database(cluster, clients):
    here, there = clients
    task = here.run({"sleep": 1500}, {"text": 1})
    cluster.postgres.query(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{cluster.name}'")
    eventually(lambda: "result" in there.rpc("tasks/get", {"taskId": task}))
    assert there.said(task) == "x"


def test_db_copy_carries_tasks_to_their_callers(cluster):
    home = cluster.outsider().drop("puppet").configure(CONFIG)
    token = home.key("ann")
    before = TaskClient(home.http(*ONLY), token)
    tasks = [before.when(before.run(step), status) for step, status in [({"text": 3}, "completed"), ("trap", "failed")]]
    assert before.server.stop() == 0
    home.run("db", "copy", cluster.url)
    [host] = cluster.hosts(1, *ONLY, toml=CONFIG, guests=["puppet"])
    assert [TaskClient(host, token).get(task["taskId"]) for task in tasks] == tasks
