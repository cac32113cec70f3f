"""Taking a right away needs no room on the disk."""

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
    assert [entry["name"] for entry in small.entries("--kind", "key_removed")] == ["stolen"]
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
