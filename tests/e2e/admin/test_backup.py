"""`toolyard backup` of a single-machine home."""

import contextlib
import sqlite3
import subprocess
import time

import pytest

from support.harness import CACHE, PATIENCE, Home, payload
from support.sign_in_flow import Flow
from support.stored_journal import calls, damage
from support.write_load import WriteLoad, assert_nothing_is_lost, create, titles

ONLY = ("--only", "collections")


@pytest.fixture
def restore(make_home):
    """Takes a backup's folder as a home."""

    def take(folder):
        home = make_home()
        home.path = folder
        if not (folder / "cache").exists():
            (folder / "cache").symlink_to(CACHE)
        return home

    return take


def test_backups_under_write_load_hold_every_write_answered_before_and_verify(home, restore, tmp_path):
    token, backups = home.key("app"), {}
    with WriteLoad(home.http(*ONLY), token) as load:
        for number in range(3):
            load.advance()
            backups[folder := tmp_path / f"backup{number}"] = dict(load.done)
            home.run("backup", folder)
        load.advance()
    assert load.failures == [] and damage(home) == []

    for folder, answered in backups.items():
        assert damage(copy := restore(folder)) == []
        with contextlib.closing(sqlite3.connect(folder / "data/collections.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        server = copy.http(*ONLY)
        stored = titles(server, token=token)
        assert_nothing_is_lost(answered, stored, copy)
        # No row is in the copy without an entry for the call that made it.
        assert len(calls(copy, "--tool", "create_posts")) >= len(stored)
        assert calls(copy, "--outcome", "running") == []
        assert payload(create(server, "restored", token=token))["id"] > len(stored)
        assert server.stop() == 0 and damage(copy) == []


def test_a_backup_has_the_homes_settings_code_secrets_and_sign_ins(home, restore, tmp_path):
    flow = Flow(home)
    tokens = flow.sign_in()
    home.run("secret", "set", "probe", "token", "--to", "api.example.com", input="hunter2-hunter2")
    home.call("yard-disable_server", {"server": "echo"}, "--admin", "--only", "echo")
    (checkpoint := tmp_path / "checkpoint.json").write_text(home.run("receipts", "checkpoint").stdout)
    home.run("backup", tmp_path / "backup")

    flow.home = copy = restore(tmp_path / "backup")
    assert damage(copy, "--checkpoint", checkpoint) == []
    assert copy.config_text() == home.config_text()
    flow.start()
    assert flow.admits(tokens) and flow.admits(flow.refresh(tokens).json())
    assert copy.run("tools", "--only", "echo,probe").stdout == home.run("tools", "--only", "echo,probe").stdout
    findings = copy.findings("--only", "probe")
    assert not {"secret", "file_mode"} & {finding["check"] for finding in findings}


def test_a_backup_is_private_and_leaves_out_compiled_code(make_home, tmp_path):
    home = make_home(shared_cache=False).drop("echo")
    home.call("echo-echo", {"text": "hello"}, "--only", "echo")
    home.run("backup", folder := tmp_path / "backup")
    assert folder.stat().st_mode & 0o077 == 0
    assert list((home.path / "cache").iterdir()) and not list(folder.glob("cache/*"))


@pytest.mark.parametrize("name", ["home", "my home", "100%41", "what?mode=rw", "no#1"])
def test_plain_files_named_like_a_databases_are_kept_and_copied_under_any_path(tmp_path, name):
    home, backup = Home(tmp_path / name), tmp_path / f"{name} backup"
    notes = {f"work{end}": f"Notes on work{end}\n" * 100 for end in ["", "-journal", "-wal", "-shm"]}
    (home.path / "notes").mkdir()
    for file, content in notes.items():
        (home.path / "notes" / file).write_text(content)
    # While it is open, its table is only in its log, which a plain copy would miss.
    with contextlib.closing(sqlite3.connect(home.path / "live.db")) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7")
        home.run("backup", backup)
    for folder in [home.path, backup]:
        assert {path.name: path.read_text("latin-1") for path in (folder / "notes").iterdir()} == notes
    assert [path.name for path in backup.glob("live.db*")] == ["live.db"]
    with contextlib.closing(sqlite3.connect(backup / "live.db")) as copy:
        assert copy.execute("SELECT * FROM t").fetchall() == [(7,)]


@pytest.mark.parametrize("place", ["taken", "home0", "home0/data/backup"])
def test_a_backup_goes_only_to_an_empty_place_outside_the_home(home, tmp_path, place):
    home.key("app")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/keys.json").write_text("someone else's")
    before = sorted(tmp_path.rglob("*"))
    done = home.run("backup", tmp_path / place, check=False, timeout=PATIENCE)
    assert done.returncode == 1 and done.stderr
    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / "taken/keys.json").read_text() == "someone else's"


def test_a_clusters_home_is_sent_to_postgresqls_own_tools(cluster, tmp_path):
    done = cluster.home().run("backup", tmp_path / "backup", check=False)
    assert done.returncode == 1 and "pg_dump" in done.stderr


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_servers_database_is_copied_whole_while_it_is_written(home, tmp_path, mode):
    inside = "data/servers/mine/homes/shared/state.db"
    (home.path / inside).parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(home.path / inside, isolation_level=None)) as database:
        database.executescript(f"""
            PRAGMA journal_mode = {mode};
            PRAGMA synchronous = off;
            PRAGMA wal_autocheckpoint = 1;
            CREATE TABLE pages (id INTEGER PRIMARY KEY, mark, filler);
            WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 5000)
                INSERT INTO pages SELECT n, 0, zeroblob(3000) FROM up;
        """)
        with subprocess.Popen(home.command("backup", tmp_path / "backup")) as backup:
            # The writer stops after a while, so that a slow machine gets its quiet moment too.
            for early in range(1, 501):
                if backup.poll() is None:
                    database.execute("UPDATE pages SET mark = 1 WHERE id IN (?, ?)", [early, early + 4500])
                    time.sleep(0.001)
    assert backup.returncode == 0
    with contextlib.closing(sqlite3.connect(tmp_path / "backup" / inside)) as copy:
        (early,), (late,) = copy.execute("SELECT sum(mark) FROM pages GROUP BY id > 2500")
    assert early == late
