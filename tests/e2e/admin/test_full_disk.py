"""A disk that is really full, or read-only: clear errors, reads go on, and no restart is needed afterwards."""

import re

import pytest

from support.harness import error, eventually, payload, receipt
from support.sandboxed import code, folder, read, said, serve, write
from support.small_disk import home_with_small_disk
from support.stored_journal import boundary, damage, entry_for

POST = {"fields": {"title": "kept", "body": "x"}}
NO_ROOM = re.compile(r"disk.*full|no space", re.IGNORECASE)
# How a disk goes wrong, how it is put right, and what the log then says.
TROUBLES = {
    "full": (lambda disk: disk.fill(), lambda disk: disk.free(), "No space left on device"),
    "read-only": (lambda disk: disk.remount("ro"), lambda disk: disk.remount("rw"), "Read-only file system"),
}


@pytest.fixture
def roomy(tmp_path):
    """A home beside the small disk, so that its journal has room."""
    with home_with_small_disk(tmp_path / "disk", elsewhere=tmp_path / "home") as home:
        yield home


def write_until_refused(server, token=None):
    """The last page of a file has room for a few more entries."""
    results = []
    while not (result := server.call("create_posts", POST, token=token)).get("isError"):
        results.append(result)
        assert len(results) < 100, "writes are still taken"
    return results, result


def test_while_the_disk_is_full_writes_are_refused_and_afterwards_nothing_is_missing(small_home):
    token = small_home.key("laptop")
    server = small_home.http("--only", "collections")
    written = [server.call("create_posts", POST, token=token)]

    small_home.disk.fill()
    written += write_until_refused(server, token)[0]
    eventually(lambda: code(server.call("create_posts", POST, token=token)) == "JOURNAL_UNAVAILABLE")
    eventually(lambda: "No space left on device" in server.log and server.health() == 503)
    listed = server.call("list_posts", token=token)
    assert payload(listed)[: len(written)] == [payload(result) for result in written]
    assert damage(small_home) == []

    small_home.disk.free()
    eventually(lambda: server.health() == 200)
    written.append(server.call("create_posts", POST, token=token))
    assert {entry_for(small_home, result)["outcome"] for result in [listed, *written]} == {"ok"}
    assert damage(small_home) == []


def test_a_host_that_is_stopped_on_a_full_disk_leaves_no_damage(small_home):
    server = small_home.http("--only", "collections", "--no-auth")
    first = server.call("create_posts", POST)
    small_home.disk.fill()
    write_until_refused(server)
    server.stop()
    small_home.disk.free()
    assert payload(small_home.call("get_posts", {"id": 1}, "--only", "collections")) == payload(first)
    assert damage(small_home) == []


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("age", ["new", "used"])
def test_a_host_that_starts_on_a_bad_disk_serves_reads_and_recovers_by_itself(small_home, trouble, age):
    spoil, mend, cause = TROUBLES[trouble]
    flags = ("--only", "probe,collections")
    small_home.drop("probe")
    if age == "used":
        payload(small_home.call("create_posts", POST, *flags))
    spoil(small_home.disk)

    server = small_home.http(*flags, "--no-auth")
    early = server.call("probe-whoami")
    assert said(early) == "local"
    assert code(server.call("probe-remember", {"text": "x"})) == "JOURNAL_UNAVAILABLE"
    eventually(lambda: cause in server.log and server.health() == 503)

    mend(small_home.disk)
    eventually(lambda: server.health() == 200)
    assert receipt(server.call("probe-remember", {"text": "x"}))["ok"]
    assert entry_for(small_home, early)["outcome"] == "ok"
    eventually(lambda: "create_posts" in server.tools(), 20)
    assert payload(server.call("create_posts", POST))["id"] == (2 if age == "used" else 1)
    assert damage(small_home) == []


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_command_that_cannot_save_says_why_and_leaves_every_file_whole(small_home, trouble):
    spoil, mend, cause = TROUBLES[trouble]
    small_home.drop("echo").configure("# Mine\n").key("laptop")

    def files():
        return {path.name: path.read_bytes() for path in small_home.path.iterdir() if path.is_file()}

    before = files()
    spoil(small_home.disk)
    # A full disk is no obstacle to revoking.
    revocations = [] if trouble == "full" else ["key revoke laptop"]
    for command in ["key create other", *revocations, "grant echo sql", "secret set echo token --to a.example"]:
        done = small_home.run(*command.split(), check=False, input="value")
        assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), (command, done.stderr)
    assert files() == before
    assert "laptop" in small_home.run("key", "list").stdout and damage(small_home) == []

    mend(small_home.disk)
    small_home.run("key", "revoke", "laptop")


def test_pruning_frees_a_disk_that_the_journal_has_filled(small_home):
    server = small_home.drop("echo").stdio("--only", "echo")
    for _ in range(100):
        server.call("echo-echo", {"text": "x"})
    server.stop()
    now = boundary()
    small_home.disk.fill()
    small_home.run("receipts", "prune", "--before", now)
    assert small_home.entries("--kind", "tool_call") == [] and damage(small_home) == []


def test_a_plugin_that_is_dropped_loads_although_its_code_cannot_be_cached(tmp_path):
    with home_with_small_disk(tmp_path / "disk", shared_cache=False) as small_home:
        small_home.drop("echo").disk.fill()
        assert said(small_home.call("echo-echo", {"text": "hi"}, "--only", "echo")) == "hi"
        assert list(small_home.path.glob("cache/*")) == []


@pytest.mark.parametrize(
    "step",
    [{"fill": ["/data/file", 1 << 20]}, {"sql": "INSERT INTO t VALUES (zeroblob(1 << 20))"}],
    ids=["file", "database"],
)
@pytest.mark.parametrize("when", ["while open", "before the start"])
def test_a_plugin_whose_own_disk_is_full_is_told_so_and_loses_nothing(roomy, step, when):
    (roomy.disk.path / "files").mkdir()
    grants = {"dirs": [folder(roomy.disk.mount_point / "files", write=True)], "sql": roomy.disk.mount_point / "app.db"}
    server = serve(roomy, "puppet", **grants)
    said(write(server, {"sql": "CREATE TABLE t AS SELECT 'kept' AS a"}))
    if when == "before the start":
        server.stop()
    roomy.disk.fill()
    if when == "before the start":
        server = roomy.stdio("--only", "puppet")

    message = error(write(server, step))["message"]
    assert NO_ROOM.search(message) and "limits." not in message, message
    assert said(write(server, {"text": 1})) == "x"

    roomy.disk.free()
    assert payload(read(server, {"sql": "SELECT a FROM t"})) == [{"a": "kept"}]
    said(write(server, step))
