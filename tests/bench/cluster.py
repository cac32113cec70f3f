"""What a call costs a cluster's PostgreSQL."""

import contextlib
import os
import re
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from measure import SECONDS, in_turns, on_core, report

from support.clustered_hosts import Cluster
from support.harness import eventually, payload
from support.postgres_server import Postgres

NEW_POST = {"fields": {"title": "New"}}
# The tool, its arguments, and how many connections call it.
CALLS = {
    "a read with no SQL": ("echo-echo", {"text": "New"}, 32),
    "a read of one row": ("get_posts", {"id": 1}, 32),
    "a write of one row": ("create_posts", NEW_POST, 32),
    "a write of one row, one at a time": ("create_posts", NEW_POST, 1),
}
TOTALS = """
    SELECT (SELECT sum(xact_commit + xact_rollback) FROM pg_stat_database), pg_current_wal_insert_lsn() - '0/0',
           (SELECT coalesce(sum(length(bytes)), 0) FROM journal_chunks), pg_total_relation_size('journal_chunks')
"""


def cpu_seconds(postgres):
    """Of the server and all its backends, living or ended."""
    server, ticks = postgres.process.pid, 0
    for process in [server, *Path(f"/proc/{server}/task/{server}/children").read_text().split()]:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            ticks += sum(map(int, Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def totals(cluster):
    # A backend may keep its counts to itself until it ends.
    others = "SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    eventually(lambda: not cluster.postgres.query(others))
    return dict(zip(["transactions", "wal", "journal", "stored"], map(float, cluster.query(TOTALS)[0]), strict=True))


def calls_so_far(host, token):
    metrics = host.fetch("GET", "/metrics", token=token).body.decode()
    return sum(map(int, re.findall(r'(?m)^toolyard_calls_total\{.*outcome="ok".*\} (\d+)$', metrics)))


def trial(bench, cluster, home, token, tool, arguments, connections):
    """One run of a host. Its start is left out of the CPU time, and is a small part of the other figures."""
    before = totals(cluster)
    with on_core(0):
        host = home.http("--only", "echo,collections")
    load = bench.load(host.port, tool, arguments, "New", [token], connections, seconds=3 * SECONDS)
    warming, cpu = calls_so_far(host, token), cpu_seconds(cluster.postgres)
    per_second = load()["per_second"]
    calls, cpu = calls_so_far(host, token), cpu_seconds(cluster.postgres) - cpu
    assert host.stop() == 0, host.log
    each = {name: (total - before[name]) / calls for name, total in totals(cluster).items()}
    return each | {"per_second": per_second, "cpu": cpu / (calls - warming)}


def database_cost(bench):
    # The database shares wrk's core. /tmp may be in memory, where a sync costs nothing.
    with on_core(1), mock.patch.object(tempfile, "tempdir", "/var/tmp"):
        postgres = bench.enter_context(contextlib.closing(Postgres(fsync="on", shared_buffers="128MB")))
    cluster = bench.enter_context(Cluster(postgres, bench.path("cluster")))
    home = cluster.home(guests=["echo"])
    token = home.key("bench")
    payload(home.call("create_posts", NEW_POST, "--only", "echo,collections"))

    trials = {label: partial(trial, bench, cluster, home, token, *call) for label, call in CALLS.items()}
    for label, cost in in_turns(**trials).items():
        report(f"{label}, through one host", f"{cost['per_second']:,.0f} a second")
        report(
            "  the database's CPU time", f"{cost['cpu'] * 1e6:,.1f} µs, so {1 / cost['cpu']:,.0f} a second for a core"
        )
        report("  transactions and WAL", f"{cost['transactions']:.3f} and {cost['wal']:,.0f} bytes")
        report("  journal", f"{cost['journal']:,.0f} bytes, stored in {cost['stored']:,.0f}")
