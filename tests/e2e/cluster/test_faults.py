"""Hosts that die, and a database that stops, crashes or hangs."""

import contextlib
import signal
import subprocess
import time

import pytest

from support.clustered_hosts import Cluster, together
from support.harness import MODERN, PATIENCE, error, eventually, payload, receipt, text
from support.mcp_fixtures import logged, steps
from support.mcp_wire import CAN_ANSWER, KEY, YES, Client
from support.postgres_server import Postgres, password, query
from support.stored_journal import calls, damage, entry_for
from support.write_load import WriteLoad, assert_nothing_is_lost, create, titles

pytestmark = pytest.mark.xdist_group("cluster-faults")

ONLY = ("--only", "collections")
TRUSTING = 'trust_keys = "10m"'
WARY = 'trust_keys = "2s"'
UNAVAILABLE = {"JOURNAL_UNAVAILABLE", "SQL_UNAVAILABLE"}
# Well short of a plugin's time limit, which is where a call that hangs would end.
QUICKLY = 20
outages = pytest.mark.parametrize("outage", [Postgres.stopped, Postgres.paused], ids=["stopped", "paused"])


@pytest.fixture(name="postgres", scope="module")
def postgres_of_its_own():
    """Other modules' hosts would not care for these outages."""
    with contextlib.closing(Postgres()) as server:
        yield server


@pytest.fixture
def cluster(postgres, tmp_path):
    with Cluster(postgres, tmp_path, ["puppet"]) as cluster:
        cluster.operator = cluster.home()
        cluster.token = cluster.operator.key("app", "--servers", "*,yard")
        yield cluster


def ready(cluster, count, guest="echo", **options):
    hosts = cluster.hosts(count, "--only", f"collections,{guest}", guests=[guest], **options)
    for host in hosts:
        assert payload(host.call("list_posts", token=cluster.token)) == []
        host.tools(token=cluster.token)
    return hosts


def quickly(work):
    start = time.monotonic()
    result = work()
    assert time.monotonic() - start < QUICKLY
    return result


def recovered(host, token):
    def works():
        is_up = host.health() == 200 and "create_posts" in host.tools(token=token)
        return is_up and not create(host, f"after {time.monotonic()}", token=token).get("isError")

    eventually(works)


def test_killing_a_host_under_load_loses_no_answered_write(cluster):
    hosts = ready(cluster, 3)
    with WriteLoad(cluster.balancer(hosts), cluster.token, clients=6) as load:
        for host in hosts[:2]:
            load.advance()
            host.kill()
        load.advance()
    stored = titles(hosts[2], token=cluster.token)
    assert_nothing_is_lost(load.done, stored, cluster.operator)
    assert set(load.failures) <= {502}
    assert damage(cluster.operator) == []
    # A write that took effect and was never answered has still left its mark.
    eventually(lambda: not calls(cluster.operator, "--outcome", "running"))
    assert len(calls(cluster.operator, "--tool", "create_posts")) >= len(stored)


@pytest.mark.parametrize("crash", [False, True], ids=["in good order", "after a crash"])
def test_restarting_postgresql_under_load_loses_no_answered_write(cluster, postgres, crash):
    hosts = ready(cluster, 3, settings=TRUSTING)
    with WriteLoad(cluster.balancer(hosts), cluster.token, clients=6) as load:
        for _ in range(2):
            load.advance()
            failed = len(load.failures)
            with postgres.stopped(crash):
                eventually(lambda: len(load.failures) > failed)  # noqa: B023
        load.advance()
    for host in hosts:
        recovered(host, cluster.token)
    assert_nothing_is_lost(load.done, titles(hosts[0], token=cluster.token), cluster.operator)
    assert set(load.failures) <= UNAVAILABLE
    assert [host.stop() for host in hosts] == [0] * 3
    assert damage(cluster.operator) == []


def test_a_pause_under_load_loses_and_repeats_nothing(cluster, postgres):
    """What was sent before the pause is committed after the host has given up on it."""
    [host] = ready(cluster, 1, settings=TRUSTING)
    with WriteLoad(host, cluster.token) as load:
        load.advance()
        with postgres.paused():
            eventually(lambda: len(load.failures) >= 4)
        load.advance()
    assert_nothing_is_lost(load.done, titles(host, token=cluster.token), cluster.operator)
    assert set(load.failures) <= UNAVAILABLE
    assert host.stop() == 0 and damage(cluster.operator) == []


@outages
def test_without_the_database_only_calls_that_need_it_fail_and_all_recovers(cluster, postgres, outage):
    [host], token = ready(cluster, 1, settings=TRUSTING), cluster.token
    with outage(postgres):
        echoed = quickly(lambda: host.call("echo-echo", {"text": "still here"}, token=token))
        assert text(echoed) == "still here"
        assert error(quickly(lambda: host.call("list_posts", token=token)))["code"] == "SQL_UNAVAILABLE"
        assert error(quickly(lambda: create(host, "refused", token=token)))["code"] == "JOURNAL_UNAVAILABLE"
        eventually(lambda: host.health() == 503, QUICKLY)
    recovered(host, token)
    assert "refused" not in titles(host, token=token)
    assert entry_for(cluster.operator, echoed)["outcome"] == "ok"
    assert damage(cluster.operator) == []


@outages
def test_a_host_that_cannot_confirm_its_keys_stops_admitting_them(cluster, postgres, outage):
    [host] = ready(cluster, 1, settings=WARY, toml='[http]\nanonymous = { servers = ["echo"] }')
    with outage(postgres):
        eventually(lambda: host.status_for(cluster.token) != 200, QUICKLY)
        refused = host.post("tools/list", token=cluster.token)
        assert refused.status == 503 and b"database" in refused.body
        assert host.health() == 503
        assert text(host.call("echo-echo", {"text": "no key needed"})) == "no key needed"
    recovered(host, cluster.token)


def test_a_host_that_was_cut_off_learns_what_it_missed(cluster, postgres):
    [host] = ready(cluster, 1, settings=TRUSTING)
    revoked = cluster.operator.key("revoked")
    stream = Client(host, token=revoked).listen()
    # The host is frozen while its connections end, so that no notification can reach it.
    with frozen(host):
        postgres.restart()
        cluster.operator.run("key", "revoke", "revoked")
        member = cluster.home(guests=["echo"])
        payload(member.call("yard-disable_server", {"server": "echo"}, "--admin", "--only", "echo"))
    assert stream.ended.wait(PATIENCE)
    assert host.status_for(revoked) == 401
    eventually(lambda: "echo-echo" not in host.tools(token=cluster.token))


@contextlib.contextmanager
def frozen(host):
    host.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        host.process.send_signal(signal.SIGCONT)


@outages
def test_a_host_that_starts_without_the_database_serves_once_it_is_back(cluster, postgres, outage):
    with outage(postgres):
        [host] = quickly(lambda: cluster.hosts(1, *ONLY))
        assert quickly(lambda: host.fetch("GET", "/healthz")).status == 503
        assert quickly(lambda: host.post("tools/list", token=cluster.token)).status == 503
    recovered(host, cluster.token)
    assert damage(cluster.operator) == []


@outages
def test_commands_and_a_stopping_host_do_not_hang_without_the_database(cluster, postgres, outage):
    [host] = ready(cluster, 1, settings=TRUSTING)
    commands = [["key", "list"], ["key", "create", "late"], ["receipts", "verify"], ["receipts", "list"]]
    with outage(postgres):
        host.call("echo-echo", {"text": "hello"}, token=cluster.token)
        host.process.terminate()
        for done in together(lambda words: cluster.operator.run(*words, check=False, timeout=QUICKLY), commands):
            assert (done.returncode, done.stdout) == (1, "") and "database" in done.stderr
            assert password(cluster.url) not in done.stderr
        host.process.wait(PATIENCE)
    assert damage(cluster.operator) == []


def test_an_approval_is_not_taken_while_its_use_cannot_be_recorded(cluster, postgres):
    [host] = ready(cluster, 1, settings=TRUSTING, toml='approve = ["echo-echo"]')
    client, call = Client(host, MODERN, CAN_ANSWER, cluster.token), {"name": "echo-echo", "arguments": {"text": "ran"}}
    yes = call | {"requestState": client.result("tools/call", call)["requestState"], "inputResponses": {KEY: YES}}
    with postgres.stopped():
        refused = client.rpc("tools/call", yes)
        assert "error" in refused or refused["result"]["isError"]
        assert "database" in str(refused)
    recovered(host, cluster.token)
    assert text(client.result("tools/call", yes)) == "ran"


SLOW_WRITE = steps(
    {"sql": "BEGIN"},
    {"sql": "INSERT INTO marks VALUES (1)"},
    {"progress": [1, 0]},
    {"sleep": 2000},
    {"sql": "COMMIT"},
    tool="puppet-write",
    _meta={"progressToken": 1},
)
INSERT = {"steps": [{"sql": "BEGIN"}, {"sql": "INSERT INTO marks VALUES (2)"}, {"sql": "COMMIT"}]}
MARKS = '[plugins.puppet]\nsql = true\nconfig.init = [{ migrate = ["CREATE TABLE marks (n integer)"] }]'


def start_slow_write(cluster, settings=""):
    [host] = ready(cluster, 1, settings=TRUSTING, toml=f"{MARKS}\n{settings}", guest="puppet")
    client = Client(host, token=cluster.token)
    call = client.start("tools/call", SLOW_WRITE)
    client.notified("progress")
    return client, call


def marks(cluster):
    return query(cluster.operator.plugin_url("puppet"), "SELECT n FROM marks")


def test_a_transaction_that_a_restart_cut_short_is_not_reported_as_done(cluster, postgres):
    client, call = start_slow_write(cluster)
    with frozen(client.server):
        postgres.restart(crash=True)
    result = client.answer_to(call)["result"]
    assert error(result)["code"] in UNAVAILABLE and not receipt(result)["ok"]
    assert marks(cluster) == []


def test_a_killed_hosts_write_is_rolled_back_frees_its_turn_and_shows_as_unknown(cluster):
    client, _ = start_slow_write(cluster)
    with frozen(client.server):
        assert [entry["outcome"] for entry in calls(cluster.operator, "--server", "puppet")] == ["running"]
        client.server.kill()
    eventually(lambda: calls(cluster.operator, "--server", "puppet", "--outcome", "unknown"))
    assert not cluster.home(MARKS, ["puppet"]).call("puppet-write", INSERT, "--only", "puppet").get("isError")
    assert marks(cluster) == [(2,)]


def test_a_host_that_hangs_in_a_write_does_not_hold_up_the_others_for_ever(cluster):
    [other] = ready(cluster, 1, toml=f'{MARKS}\nlimits.time = "4s"', guest="puppet")
    client, call = start_slow_write(cluster, 'limits.time = "4s"')
    with frozen(client.server):
        eventually(lambda: not other.call("puppet-write", INSERT, token=cluster.token).get("isError"), 2 * QUICKLY)
    assert client.answer_to(call)["result"]["isError"]
    assert marks(cluster) == [(2,)]


def test_hosts_go_on_after_a_failover_to_a_replica_that_lags(make_postgres, tmp_path):
    postgres = make_postgres()
    with Cluster(postgres, tmp_path) as cluster:
        [host], replica = cluster.hosts(1, *ONLY, settings=TRUSTING), postgres.folder / "replica"
        token = host.home.key("app")
        payload(create(host, "replicated", token=token))
        with postgres.stopped():
            subprocess.run(["cp", "-a", postgres.data, replica], check=True)
        recovered(host, token)
        lost = host.home.key("lost")
        with postgres.stopped():
            postgres.data = replica
        recovered(host, token)
        eventually(lambda: host.status_for(lost) == 401)
        assert titles(host, token=token)[0] == "replicated"
        assert host.stop() == 0 and damage(host.home) == []


def test_a_database_of_a_newer_release_is_left_alone(cluster):
    cluster.query("UPDATE format SET version = version + 1")
    assert "newer release" in cluster.operator.run("key", "list", check=False).stderr
    [host] = cluster.hosts(1, *ONLY)
    assert host.status_for(cluster.token) == 503
    logged(host, "newer release")
