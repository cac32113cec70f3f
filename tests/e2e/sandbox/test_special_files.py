"""Guests open only regular files and folders, since opening anything else can block a thread for ever."""

import os
import stat
import sys

import pytest

from support.harness import error, payload
from support.sandboxed import code, configure, folder, read, said, serve, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it makes pipes and sockets, and reads /proc")

# A guest that does get stuck fails its test soon.
LIMITS = {"time": "3s"}


@pytest.fixture
def files(tmp_path):
    (files := tmp_path / "files").mkdir()
    os.mkfifo(files / "pipe")
    os.mknod(files / "socket", stat.S_IFSOCK | 0o600)
    (files / "link").symlink_to("pipe")
    return files


def assert_refused(result):
    assert code(result) == "PERMISSION_DENIED" and "regular file" in error(result)["message"], result


def threads(server):
    return len(os.listdir(f"/proc/{server.process.pid}/task"))


@pytest.mark.parametrize("name", ["pipe", "link", "socket"])
def test_what_is_no_regular_file_cannot_be_opened_in_any_mode(home, files, name):
    server, path = serve(home, "puppet", dirs=[folder(files, write=True)], limits=LIMITS), f"/data/{name}"
    assert_refused(read(server, {"read": path}))
    for step in [{"write": [path, "x"]}, {"hold": [path, 1]}, {"truncate": [path, 0]}, {"touch": path}]:
        assert_refused(write(server, step))


def test_a_pipe_whose_other_end_is_open_is_refused_and_keeps_what_it_holds(home, files):
    server = serve(home, "puppet", dirs=[folder(files, write=True)], limits=LIMITS)
    with open(os.open(files / "pipe", os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as pipe:
        pipe.write(b"for another program")
        assert_refused(write(server, {"write": ["/data/pipe", "x"]}))
        assert_refused(read(server, {"read": "/data/pipe"}))
        assert pipe.read(100) == b"for another program"


def test_a_pipe_can_still_be_listed_and_removed(home, files):
    server = serve(home, "puppet", dirs=[folder(files, write=True)], limits=LIMITS)
    assert sorted(payload(read(server, {"list": "/data"}))) == ["link", "pipe", "socket"]
    said(write(server, {"remove": "/data/pipe"}))
    assert sorted(os.listdir(files)) == ["link", "socket"]


def test_hundreds_of_reads_of_a_pipe_leak_no_thread_and_stop_neither_sql_nor_revoking(home, files):
    configure(home.drop("puppet"), puppet={"dirs": [folder(files)], "sql": True, "limits": LIMITS})
    token = home.key("laptop")
    server = home.http("--only", "puppet")
    said(read(server, {"sql": "SELECT 1"}, token=token))
    before = threads(server)
    for _ in range(544):
        assert_refused(read(server, {"read": "/data/pipe"}, token=token))
    assert threads(server) < before + 32
    said(write(server, {"sql": "CREATE TABLE t (a)"}, token=token))
    home.run("key", "revoke", "laptop")
    assert server.status_for(token) == 401
