"""Taking a right away needs no room on the disk."""

import json

import pytest

from support.harness import eventually
from support.sandboxed import code, read, said
from support.stored_journal import damage

ONLY = ("--only", "puppet")
LIST = {"list": "/data"}


@pytest.fixture
def small(small_home, tmp_path):
    (tmp_path / "files").mkdir()
    small_home.drop("puppet").run("grant", "puppet", "dir", tmp_path / "files", "--guest", "/data")
    small_home.run("secret", "set", "puppet", "token", "--to", "api.example.com", input="hunter2-hunter2")
    return small_home


def secrets(home):
    return home.settings()["plugins"].get("puppet", {}).get("secrets", {})


def test_a_running_host_obeys_each_revocation_and_journals_them_once_there_is_room(small, tmp_path):
    laptop, stolen = small.key("laptop"), small.key("stolen")
    server = small.http(*ONLY)
    for token in [laptop, stolen]:
        said(read(server, LIST, token=token))

    # Whatever filled the disk goes on taking the room that comes free.
    small.disk.fill()
    small.run("key", "revoke", "stolen")
    eventually(lambda: server.status_for(stolen) == 401)
    small.disk.fill()
    small.run("grant", "puppet", "dir", tmp_path / "files", "--revoke")
    assert code(read(server, LIST, token=laptop)) == "PERMISSION_DENIED"
    small.disk.fill()
    small.run("secret", "remove", "puppet", "token")
    assert secrets(small) == {}

    small.disk.free()
    eventually(lambda: small.entries("--kind", "key_removed"))
    server.stop()
    assert [entry["name"] for entry in small.entries("--kind", "key_removed")] == ["stolen"]
    assert damage(small) == []


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_change_that_waited_in_a_hosts_queue_is_journaled_once(small, hosts):
    # These are more entries than the last block of a segment has room for.
    names = [f"stolen-{number}" for number in range(30)]
    laptop, *_ = map(small.key, ["laptop", *names])
    servers = [small.http(*ONLY) for _ in range(hosts)]
    for server in servers:
        said(read(server, LIST, token=laptop))
    eventually(lambda: len(small.entries("--kind", "tool_call")) == hosts)

    small.disk.fill()
    keys = small.path / "keys.json"
    stored = json.loads(keys.read_text())
    stored["keys"] = [key for key in stored["keys"] if key["name"] == "laptop"]
    with keys.open("r+") as file:
        file.write(json.dumps(stored).ljust(keys.stat().st_size))
    eventually(lambda: all("could not be journaled" in server.log for server in servers))

    small.disk.free()
    small.key("spare")
    eventually(lambda: "spare" in [entry["name"] for entry in small.entries("--kind", "key_added")])
    for server in servers:
        server.stop()
    assert sorted(entry["name"] for entry in small.entries("--kind", "key_removed")) == sorted(names)
    assert damage(small) == []


@pytest.mark.parametrize("right", ["key", "grant", "secret"])
def test_a_revocation_with_no_host_running_holds_for_the_next_and_takes_nothing_else(small, tmp_path, right):
    laptop, stolen = small.key("laptop"), small.key("stolen")
    commands = {
        "key": ["key", "revoke", "stolen"],
        "grant": ["grant", "puppet", "dir", tmp_path / "files", "--revoke"],
        "secret": ["secret", "remove", "puppet", "token"],
    }
    small.disk.fill()
    small.run(*commands[right])
    server = small.http(*ONLY)
    gone = {
        "key": server.status_for(stolen) == 401,
        "grant": read(server, LIST, token=laptop).get("isError"),
        "secret": not secrets(small),
    }
    assert [name for name, is_gone in gone.items() if is_gone] == [right]
