"""Serves the probe server as a confined process, and runs Python inside its sandbox."""

import contextlib
import json
import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support.harness import BINARY, ROOT, Home, program, text
from support.sandboxed import configure, said

SERVER = ROOT / "tests/servers/probe_server.py"
USERS = ["root", "ordinary"]


def process(*flags, script=SERVER, python=sys.executable, dirs=(), **settings):
    """The settings of the probe server as a process."""
    program("bwrap")
    return {"command": python, "args": [script, *flags], "dirs": [{"host": script.parent}, *dirs]} | settings


def serve_process(home, *flags, top="", host_env=None, **settings):
    """A stdio host whose one plugin, `probe`, is that process."""
    return configure(home, top, probe=process(*flags, **settings)).stdio("--only", "probe", env=host_env)


def attempt(server, code, **options):
    return server.call("probe-run", {"code": code}, **options)


def inside(server, code, **options):
    """What Python `code` leaves in `result`, run in the sandbox."""
    return json.loads(said(attempt(server, code, **options)))


def complaint(result):
    """All the text of a failed result."""
    assert result.get("isError"), result
    return "\n".join(block["text"] for block in result["content"])


def error_inside(server, code):
    """The name of the exception that `code` raises in the sandbox."""
    result = attempt(server, code)
    assert result.get("isError"), result
    return text(result).partition(":")[0]


def descendants(pid):
    """The ids of a process's live children, and of theirs."""
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, listing.read_text().split())
    return [each for child in children if is_alive(child) for each in [child, *descendants(child)]]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class UsersPlace:
    """A folder in which hosts run as root, or as an ordinary user, who may not be able to read the checkout."""

    def __init__(self, user):
        is_root = os.geteuid() == 0
        if user == "root" and not is_root:
            pytest.skip("the tests are not run as root")
        self.account = pwd.getpwnam("nobody") if user == "ordinary" and is_root else None
        self.path = Path(tempfile.mkdtemp()).resolve()
        self.path.chmod(0o755)
        self.binary = shutil.copy(BINARY, self.path) if self.account else BINARY
        self.script = Path(shutil.copy(SERVER, self.folder()))
        self.python = shutil.which("python3", path="/usr/bin") if self.account else sys.executable
        self.cache, self.homes = self.folder(), []

    def own(self, path):
        if self.account:
            os.chown(path, self.account.pw_uid, self.account.pw_gid)
        return path

    def folder(self):
        return self.own(Path(tempfile.mkdtemp(dir=self.path)))

    def home(self):
        home = Home(self.folder(), shared_cache=False)
        self.own(home.path / "plugins")
        (home.path / "cache").symlink_to(self.cache)
        become = []
        if self.account:
            become = [program("setpriv"), f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}"]
            become += ["--clear-groups"]
        home.command = lambda *args: [*become, str(self.binary), "--home", str(home.path), *map(str, args)]
        self.homes.append(home)
        return home

    def serve(self, runtime, top="", host_env=None, **settings):
        """A stdio host with `probe` on this runtime."""
        home = self.home()
        if runtime == "component":
            home.drop("probe")
        else:
            settings = process(script=self.script, python=self.python, **settings)
        server = configure(home, top, probe=settings).stdio("--only", "probe", env=host_env)
        server.home = home
        return server

    def end_hosts(self):
        while self.homes:
            self.homes.pop().close()

    def close(self):
        self.end_hosts()
        shutil.rmtree(self.path)
