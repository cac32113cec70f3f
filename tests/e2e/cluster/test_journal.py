"""Every `receipts` command, on a journal that is in a cluster's database."""

import json
import subprocess
from collections import Counter

import pytest

from support.clustered_hosts import Cluster, together
from support.harness import eventually
from support.postgres_server import password
from support.stored_journal import NOTE, boundary, calls, damage, folder, remember, request_ids, saved, write_eras

ONLY = ("--only", "probe")


def serve(cluster, count=2):
    return cluster.hosts(count, "--no-auth", *ONLY, guests=["probe"])


@pytest.fixture
def eras(cluster):
    """Two stopped hosts' writes in three eras, and the two times between those."""
    cluster.home().key("old")
    ids, times = write_eras(hosts := serve(cluster))
    assert not any(folder(host.home).exists() for host in hosts)
    return ids, times


def test_any_member_lists_proves_and_exports_every_hosts_calls(cluster, eras, tmp_path):
    (ids, (since, until)), home, auditor = eras, cluster.home(), cluster.outsider()
    everything = sum(ids, [])
    assert sorted(request_ids(calls(home))) == sorted(everything)
    assert sorted(request_ids(calls(home, "--since", since, "--until", until))) == sorted(ids[1])
    assert damage(home) == []

    key = ("--public-key", json.loads(home.run("receipts", "checkpoint").stdout)["public_key"])
    for request_id in ids[0][:2]:
        assert damage(auditor, "--proof", proof := saved(tmp_path, home, "prove", request_id), *key) == []
        assert request_id in proof.read_text()
    export = saved(tmp_path, home, "export", "--since", since, "--until", until)
    assert [each for each in everything if each in export.read_text()] == ids[1]
    assert damage(auditor, "--export", export, *key) == []

    stored = b"".join(chunk for (chunk,) in cluster.query("SELECT bytes FROM journal_chunks")).decode()
    assert NOTE not in stored and password(cluster.url) not in stored


def test_pruning_frees_the_rows_and_the_rest_still_verifies(cluster, eras, tmp_path):
    (ids, times), home = eras, cluster.home()
    for era, time in enumerate(times, 1):
        home.run("receipts", "prune", "--before", time)
        assert sorted(request_ids(calls(home))) == sorted(sum(ids[era:], [])) and damage(home) == []
        assert not any(chunk_with(cluster, request_id) for request_id in ids[era - 1])
    assert damage(home, "--proof", saved(tmp_path, home, "prove", ids[2][0])) == []
    home.run("receipts", "prune", "--before", boundary())
    assert calls(home) == [] and damage(home) == []
    assert [entry["name"] for entry in home.entries("--kind", "key_current")] == ["old"]


def test_running_hosts_write_on_after_a_prune_even_if_a_restart_has_taken_their_locks(make_postgres, tmp_path):
    with Cluster(make_postgres(), tmp_path) as cluster:
        hosts, home = serve(cluster), cluster.home()
        ids = [remember(host) for host in hosts]
        for interlude in [lambda: None, cluster.postgres.restart]:
            interlude()
            for host in hosts:
                eventually(lambda: host.health() == 200)  # noqa: B023
            home.run("receipts", "prune", "--before", boundary())
            ids += [remember(host) for host in hosts]
            assert damage(home) == []
            assert set(ids[-2:]) <= set(request_ids(calls(home)))
        assert [host.stop() for host in hosts] == [0, 0] and damage(home) == []


def test_prunes_and_verifies_that_race_writers_find_no_damage(cluster, eras):
    hosts, (_, times) = serve(cluster), eras
    homes = [host.home for host in hosts]
    jobs = [lambda host=host: [remember(host) for _ in range(40)] for host in hosts]
    jobs += [lambda home=home: home.run("receipts", "prune", "--before", times[1]) and [] for home in homes]
    *written, found = together(lambda job: job(), [*jobs, lambda: sum(map(damage, homes * 3), [])])
    assert found == []
    assert sorted(request_ids(calls(homes[0]))) == sorted(sum(written, eras[0][2]))
    assert damage(homes[0]) == []


def chunk_with(cluster, request_id):
    """The key of the row that has this call's outcome."""
    found = "SELECT file, start FROM journal_chunks WHERE convert_from(bytes, 'UTF8') LIKE %s ORDER BY start DESC"
    return next(iter(cluster.query(found, [f"%{request_id}%"])), None)


def replacing(old, new):
    return (
        f"UPDATE journal_chunks SET bytes = convert_to(replace(convert_from(bytes, 'UTF8'), '{old}', '{new}'), 'UTF8')"
    )


ROW = "WHERE file = %(file)s AND start = %(start)s"
TAMPERING = {
    "an edited entry": (f"{replacing('local', 'other')} {ROW}", "was edited"),
    "a longer entry": (f"{replacing('local', 'someone else')} {ROW}", "was edited"),
    "a shorter entry": (f"{replacing('local', '')} {ROW}", "was edited"),
    "a removed row": (f"DELETE FROM journal_chunks {ROW}", "was removed"),
    "the first rows removed": ("DELETE FROM journal_chunks WHERE file = %(file)s AND start < %(start)s", "was removed"),
    "a repeated row": (
        f"INSERT INTO journal_chunks SELECT file, start + 1, written, bytes FROM journal_chunks {ROW}",
        "not follow",
    ),
    "a moved row": (f"UPDATE journal_chunks SET start = start + 10000000 {ROW}", "was removed"),
    "a removed stream": ("DELETE FROM journal_files WHERE name = %(file)s", "missing"),
    "an edited index": (replacing('"segment":1', '"segment":2') + " WHERE file = 'index.jsonl'", "index"),
    "no index": ("DELETE FROM journal_files WHERE name = 'index.jsonl'", "index"),
}


def test_tampering_in_the_database_is_found(cluster, eras):
    home, (file, start) = cluster.home(), chunk_with(cluster, eras[0][1][0])
    cluster.query("CREATE TABLE kept_files AS TABLE journal_files; CREATE TABLE kept_chunks AS TABLE journal_chunks")
    for case, (statement, told) in TAMPERING.items():
        cluster.query(statement, {"file": file, "start": start})
        found = damage(home)
        assert found and told in found[0], (case, found)
        cluster.query("""DELETE FROM journal_files; INSERT INTO journal_files TABLE kept_files;
                         INSERT INTO journal_chunks TABLE kept_chunks""")
    assert damage(home) == []

    cluster.query(TAMPERING["an edited entry"][0], {"file": file, "start": start})
    for command in (["prove", eras[0][1][0]], ["checkpoint"], ["export"], ["prune", "--before", "now"]):
        done = home.run("receipts", *command, check=False)
        assert (done.returncode, done.stdout) == (1, "") and "damaged" in done.stderr


def test_only_a_checkpoint_shows_that_the_newest_rows_were_removed(cluster, eras, tmp_path):
    home = cluster.home()
    checkpoint = saved(tmp_path, home, "checkpoint")
    cluster.query("DELETE FROM journal_chunks WHERE file = %s AND start >= %s", chunk_with(cluster, eras[0][2][0]))
    assert damage(home) == [] and damage(home, "--checkpoint", checkpoint)


def test_follow_prints_each_entry_once_from_old_and_new_hosts(cluster, tmp_path):
    [first] = serve(cluster, 1)
    ids = [remember(first)]

    def printed():
        return request_ids(map(json.loads, (tmp_path / "out").read_text().split("\n")[:-1]))

    with (tmp_path / "out").open("w") as out:
        command = cluster.home().command("receipts", "list", "--follow", "--json", "--kind", "tool_call")
        follower = subprocess.Popen(command, stdout=out)
    try:
        eventually(printed)
        for host in [first, *serve(cluster, 1), first]:
            ids.append(remember(host))
            eventually(lambda: len(printed()) >= len(ids))
    finally:
        follower.kill()
        follower.wait()
    assert printed() == ids


def test_what_is_shared_is_journaled_once_and_a_homes_own_by_each_home(cluster):
    (home := cluster.home(guests=["probe"])).key("app")
    home.call("yard-set_title", {"server": "probe", "title": "Probe"}, "--admin", *ONLY)
    for host in serve(cluster, 3):
        remember(host)
        host.stop()
    counts = Counter((entry["kind"], entry.get("name")) for entry in home.entries())
    assert (counts["key_added", "app"], counts["switch_added", "probe"], counts["plugin_added", "probe"]) == (1, 1, 4)
