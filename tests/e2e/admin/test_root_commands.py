"""What root makes in a service user's home belongs to that user."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.harness import BINARY, GUESTS, Home, payload, program
from support.sandboxed import said
from support.stored_journal import boundary, damage, segments

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")

# No account needs to have these.
USER, GROUP = 61234, 61235
POST = {"fields": {"title": "Hello"}}
ONLY = ("--only", "collections")


class ServiceHome(Home):
    """A home whose commands run as its owner, except within `sudo`."""

    def __init__(self, path, binary):
        super().__init__(path, shared_cache=False)
        (self.path / "plugins").rmdir()
        self.path.chmod(0o700)
        for each in (self.path, self.path.parent):
            os.chown(each, USER, GROUP)
        self._binary = binary
        self._wrapper = [program("setpriv"), f"--reuid={USER}", f"--regid={GROUP}", "--clear-groups"]

    def command(self, *args):
        return [*self._wrapper, str(self._binary), "--home", str(self.path), *map(str, args)]

    @contextlib.contextmanager
    def sudo(self):
        wrapper, self._wrapper = self._wrapper, []
        try:
            yield self
        finally:
            self._wrapper = wrapper

    def not_the_users(self):
        owners = {path: path.lstat() for path in self.path.rglob("*")}
        return [str(path) for path, owner in owners.items() if (owner.st_uid, owner.st_gid) != (USER, GROUP)]


@pytest.fixture(scope="module")
def public():
    """A folder that any user can enter, unlike pytest's own, with a copy of the binary."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        os.chmod(shutil.copy(BINARY, Path(folder, "toolyard")), 0o755)
        yield Path(folder)


@pytest.fixture
def home(public):
    with contextlib.closing(ServiceHome(Path(tempfile.mkdtemp(dir=public), "home"), public / "toolyard")) as home:
        yield home


def assert_usable(home):
    assert damage(home) == []
    home.run("backup", tempfile.mktemp(dir=home.path.parent))
    assert payload(home.call("create_posts", POST, *ONLY))["title"] == "Hello"
    assert home.not_the_users() == []


COMMANDS = {
    "key create": ["key", "create", "laptop"],
    "grant": ["grant", "collections", "net", "api.example.com"],
    "secret set": ["secret", "set", "collections", "token", "--to", "api.example.com"],
    "call": ["call", "create_posts", '{"fields": {"title": "By root"}}', *ONLY],
    "a switch": ["call", "yard-set_title", '{"server": "collections", "title": "Rows"}', "--admin", *ONLY],
    "install": ["install", GUESTS / "echo.wasm"],
    "prune": ["receipts", "prune", "--before", "now"],
    "serve": ["serve", *ONLY],
}
# Each case compiles the bundled plugins anew, since the cache's owner is tested too.
SAMPLE = ["key create", "call"]


@pytest.mark.parametrize("age", ["new", "used"])
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(words, id=name, marks=[] if name in SAMPLE else pytest.mark.wide)
        for name, words in COMMANDS.items()
    ],
)
def test_the_service_user_can_go_on_after_a_command_of_roots(home, command, age):
    if age == "used":
        home.key("earlier")
        payload(home.call("create_posts", POST, *ONLY))
    with home.sudo():
        home.run(*command, input="value\n")
    assert_usable(home)


def test_a_running_service_follows_the_keys_that_root_makes_and_revokes(home):
    server = home.http(*ONLY)
    with home.sudo():
        token = home.key("laptop")
    assert payload(server.call("create_posts", POST, token=token))["title"] == "Hello"
    with home.sudo():
        home.run("key", "revoke", "laptop")
    assert server.status_for(token) == 401
    assert_usable(home)


def test_a_host_of_roots_shares_the_home_while_it_runs_and_after_it_is_killed(home):
    with home.sudo():
        server = home.http(*ONLY, "--no-auth")
    said(server.call("create_posts", POST))
    assert_usable(home)
    server.kill()
    assert_usable(home)


def test_root_can_mend_the_journal_and_restore_a_backup(home):
    home.key("first")
    home.run("backup", backup := home.path.with_name("backup"))
    home.key("second")
    segments(home)[-1].unlink()
    with home.sudo():
        home.run("receipts", "acknowledge", "--reason", "deleted by mistake")
        home.run("receipts", "prune", "--before", boundary())
    assert_usable(home)
    with home.sudo():
        home.run("restore", backup)
    assert_usable(home)


def test_root_gives_away_nothing_that_a_link_in_the_home_points_at(home, public):
    home.key("earlier")
    outside = Path(tempfile.mkdtemp(dir=public))
    (private := outside / "private").write_text("root's own")
    (home.path / "data/folder").symlink_to(outside)
    (home.path / "data/file").symlink_to(private)
    (home.path / "data/hard").hardlink_to(private)
    with home.sudo():
        home.key("laptop")
    assert (outside.stat().st_uid, private.stat().st_uid) == (0, 0)
    assert (home.path / "keys.json").stat().st_uid == USER
