"""Nothing but SQLite opens a database that the host has open.

Closing any descriptor of a file drops all of the process's POSIX locks on it. Another program then takes itself for
the database's last user and deletes its log, and rows are lost. Here the test's own process is that other program.
"""

import os
import sys
from pathlib import Path

import pytest

from support.collection_homes import Rows, point_at
from support.engine_homes import SqliteDatabase
from support.harness import error, eventually, payload
from support.mcp_fixtures import logged
from support.protected_packages import INDEX, PREFIX, Workspace, tree
from support.protected_packages import write as write_files
from support.sandboxed import code, configure, folder, read, said, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/locks")

OPEN_FILES = ["shop.db", "shop.db-wal", "shop.db-shm"]
ONLY = ("--only", "puppet,other")
COUNT = {"sql": "SELECT count(*) AS orders FROM orders"}
USES = {
    "read": lambda path: {"read": path},
    "overwrite": lambda path: {"write": [path, "x"]},
    "append": lambda path: {"hold": [path, 1]},
    "truncate": lambda path: {"truncate": [path, 0]},
    "touch": lambda path: {"touch": path},
    "rename": lambda path: {"rename": [path, "/data/moved"]},
    "replace": lambda path: {"rename": ["/data/notes.txt", path]},
    "link": lambda path: {"hard_link": [path, "/data/linked"]},
    "remove": lambda path: {"remove": path},
}


@pytest.fixture
def shop(tmp_path):
    """An application's database, in WAL mode, in the application's own folder."""
    write_files(project := tmp_path / "project", {"notes.txt": "plain"})
    database = SqliteDatabase(project / "shop.db")
    database.execute("PRAGMA journal_mode = WAL; CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)")
    return database


def locked_files(server, database):
    """The names of the database's files on which the host has a lock."""
    # A lock is listed as `1: POSIX ADVISORY READ <pid> <major>:<minor>:<inode> <start> <end>`.
    locks = [line.split()[-4:-2] for line in Path("/proc/locks").read_text().splitlines()]
    inodes = {int(file.rpartition(":")[2]) for pid, file in locks if pid == str(server.process.pid)}
    return {path.name for path in database.path.parent.glob(f"{database.path.name}*") if path.stat().st_ino in inodes}


def assert_still_locked(server, shop):
    assert locked_files(server, shop) == {"shop.db", "shop.db-shm"}


def assert_refused(result):
    assert code(result) == "PERMISSION_DENIED" and "database" in error(result)["message"], result


def serve_both(home, shop, granted, database=None):
    """`other` has the database open, and `puppet` may write the folder `granted`."""
    home.drop("puppet").drop("puppet", "other")
    configure(home, puppet={"dirs": [folder(granted, write=True)]}, other={"sql": database or shop.path})
    server = home.stdio(*ONLY)
    said(write(server, {"sql": "INSERT INTO orders (item) VALUES ('tulips')"}, plugin="other"))
    assert_still_locked(server, shop)
    return server


class ShopWorkspace(Workspace):
    """The application's folder under protect, while collections serves its database."""

    def __init__(self, home, shop, **package):
        write_files(shop.path.parent, {"package.json": {"name": "shop", "version": "1.0.0", **package}, **INDEX})
        super().__init__(point_at(home, shop), shop.path.parent)

    def start(self):
        self.server = self.home.stdio("--only", "collections,protect", "--workspace", self.root)
        eventually(lambda: {"create_orders", PREFIX + "plan"} <= self.server.tools().keys())
        self.tools = self.server.tools()
        self.orders = Rows(self.server, "orders")


def test_an_application_loses_no_row_when_protect_analyzes_its_folder(home, shop):
    workspace = ShopWorkspace(home, shop)
    workspace.orders.create(item="host's first")
    workspace.call("analyze", path=".")
    shop.execute("INSERT INTO orders (item) VALUES ('application''s')")
    workspace.orders.create(item="host's second")
    workspace.server.stop()
    assert shop.query("SELECT * FROM orders") == [(1, "host's first"), (2, "application's"), (3, "host's second")]


@pytest.mark.parametrize("package", [{}, {"files": ["*"]}], ids=["by default", "chosen by files"])
def test_protect_leaves_a_served_database_out_of_the_package_and_says_so(home, shop, package):
    workspace = ShopWorkspace(home, shop, **package)
    workspace.orders.create(item="tulips")
    left_out = {file["path"] for file in workspace.call("plan", path=".")["left_out"]}
    assert left_out >= set(OPEN_FILES)
    assert set(tree(workspace.protect("."))) == {"package.json", "index.js", "notes.txt"}
    workspace.orders.create(item="roses")
    assert not workspace.call("status")["packages"][0]["sources_changed"]
    assert_still_locked(workspace.server, shop)


@pytest.mark.parametrize("use", USES)
def test_a_guest_can_do_nothing_to_a_served_database_or_its_side_files(home, shop, use):
    server = serve_both(home, shop, shop.path.parent)
    for name in OPEN_FILES:
        assert_refused(write(server, USES[use](f"/data/{name}")))
    assert_still_locked(server, shop)
    assert sorted(os.listdir(shop.path.parent)) == sorted([*OPEN_FILES, "notes.txt"])
    assert shop.query("SELECT item FROM orders") == [("tulips",)]


def test_a_guest_cannot_open_the_database_that_it_is_granted_itself(home, shop):
    configure(home.drop("puppet"), puppet={"dirs": [folder(shop.path.parent)], "sql": shop.path})
    server = home.stdio("--only", "puppet")
    assert_refused(read(server, COUNT, {"read": "/data/shop.db"}))
    assert_still_locked(server, shop)


@pytest.mark.parametrize(
    "step",
    [
        {"write": ["/data/shop.db-journal", "x"]},
        {"write": ["/data/dangling", "x"]},
        {"rename": ["/data/notes.txt", "/data/shop.db-journal"]},
        {"hard_link": ["/data/notes.txt", "/data/shop.db-journal"]},
        {"symlink": ["notes.txt", "shop.db-journal"]},
        {"make_dir": "/data/shop.db-journal"},
    ],
    ids=["write", "write through a symlink", "rename", "hard link", "symlink", "folder"],
)
def test_a_guest_cannot_make_a_side_file_that_is_not_there(home, shop, step):
    (shop.path.parent / "dangling").symlink_to("shop.db-journal")
    assert_refused(write(serve_both(home, shop, shop.path.parent), step))
    assert not os.path.lexists(f"{shop.path}-journal")


@pytest.mark.parametrize("path", ["symlink", "hard-link", "inner/../{}", "here/{}"])
def test_no_other_path_leads_a_guest_to_those_files(home, shop, path):
    project = shop.path.parent
    server = serve_both(home, shop, project)
    (project / "inner").mkdir()
    (project / "here").symlink_to(".")
    for name in OPEN_FILES:
        (project / "symlink").symlink_to(name)
        (project / "hard-link").hardlink_to(project / name)
        assert_refused(read(server, {"read": f"/data/{path.format(name)}"}))
        (project / "symlink").unlink()
        (project / "hard-link").unlink()
    assert_still_locked(server, shop)


def test_a_database_that_is_granted_through_a_symlink_is_guarded_where_it_really_is(home, shop, tmp_path):
    (link := tmp_path / "current.db").symlink_to(shop.path)
    server = serve_both(home, shop, shop.path.parent, database=link)
    for name in OPEN_FILES:
        assert_refused(read(server, {"read": f"/data/{name}"}))
    assert_still_locked(server, shop)


def test_a_hard_link_does_not_lead_to_a_plugins_own_database(home, tmp_path):
    (files := tmp_path / "files").mkdir()
    server = configure(home.drop("puppet"), puppet={"dirs": [folder(files)], "sql": True}).stdio("--only", "puppet")
    said(write(server, {"sql": "CREATE TABLE t (a)"}))
    (files / "linked").hardlink_to(home.path / "data/puppet.db")
    assert_refused(read(server, {"read": "/data/linked"}))


@pytest.mark.parametrize("moved", ["outer/project", "outer"])
def test_a_guest_cannot_rename_a_folder_that_holds_a_served_database(home, shop, tmp_path, moved):
    (tmp_path / "files/outer").mkdir(parents=True)
    shop = SqliteDatabase(shop.path.parent.rename(tmp_path / "files/outer/project") / "shop.db")
    server = serve_both(home, shop, tmp_path / "files")
    assert_refused(write(server, {"rename": [f"/data/{moved}", "/data/moved"]}))
    assert_still_locked(server, shop)


def test_the_rest_of_the_folder_is_the_guests_to_use(home, shop):
    server = serve_both(home, shop, shop.path.parent)
    SqliteDatabase(shop.path.with_name("unserved.db")).execute("CREATE TABLE t (a)")
    assert set(payload(read(server, {"list": "/data"}))) == {*OPEN_FILES, "notes.txt", "unserved.db"}
    said(write(server, {"make_dir": "/data/inner"}, {"hold": ["/data/unserved.db", 1]}))
    for name in ["shop.db.bak", "shop.db-walnut", "notes.txt-wal", "inner/shop.db", "inner/shop.db-wal"]:
        assert said(write(server, {"write": [f"/data/{name}", "mine"]}, {"read": f"/data/{name}"})) == "mine"
    said(write(server, {"rename": ["/data/inner", "/data/moved"]}, {"remove": "/data/unserved.db"}))
    assert_still_locked(server, shop)


def test_closing_a_handle_from_before_the_database_was_granted_drops_no_lock(home, shop):
    puppet = {"dirs": [folder(shop.path.parent, write=True)]}
    server = configure(home.drop("puppet").drop("puppet", "other"), puppet=puppet).stdio(*ONLY)
    said(write(server, {"hold": ["/data/shop.db", 1]}))
    configure(home, puppet=puppet, other={"sql": shop.path})
    said(read(server, COUNT, plugin="other"))
    assert_still_locked(server, shop)
    # The instance that holds the handle is thrown away.
    assert code(write(server, "trap")) == "TRAP"
    said(write(server, {"text": 1}))
    assert_still_locked(server, shop)


# Each makes the host read a file for the plugin `puppet`, or for all plugins.
SETTINGS = {
    "secret": '[plugins.puppet]\nsecrets.token = {{ file = "{}", to = ["api.example.com"] }}',
    "source": '[plugins.puppet]\nsource = "{}"',
    "database's URL": '[plugins.puppet]\nsql = {{ file = "{}" }}',
    "certificates": '[network]\nca = "{}"',
}


@pytest.mark.parametrize("setting", [*SETTINGS, "link in plugins"])
@pytest.mark.parametrize("name", ["hard-link", "shop.db-shm"])
def test_the_host_does_not_read_a_served_database_that_its_config_names_as_a_file(home, shop, setting, name):
    server = configure(home.drop("puppet", "other"), other={"sql": shop.path}).stdio()
    said(read(server, COUNT, plugin="other"))
    # A database that the config names as such a file by its own path is not granted at all.
    shop.path.with_name("hard-link").hardlink_to(shop.path)
    if setting in SETTINGS:
        home.drop("puppet")
        configure(home, SETTINGS[setting].format(shop.path.with_name(name)), other={"sql": shop.path})
    else:
        (home.path / "plugins/puppet.wasm").symlink_to(shop.path.with_name(name))
        logged(server, "puppet.wasm", "skipped")
    # A list waits for the config to be applied, and for plugins to load.
    server.tools()
    assert_still_locked(server, shop)
    said(read(server, COUNT, plugin="other"))
