"""`toolyard.toml` is read as people write it, and a mistake in it is pointed out."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from support.harness import BINARY, GUESTS, Home, eventually
from support.mcp_fixtures import logged
from support.sandboxed import configure, said


def limits(home, **written):
    configure(home.drop("echo"), echo={"limits": written})
    return json.loads(home.run("inspect", "echo", "--json").stdout)["limits"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_config_is_read_as_editors_save_it(home, tmp_path, encoding, ending):
    (notes := tmp_path / "Mes notes d'été").mkdir()
    (notes / "à faire.txt").write_text("found")
    config = '[plugins.probe]\n# Été\ndirs = [{ host = "~/Mes notes d\'été/", guest = "/mes notes/" }]'
    (home.path / "toolyard.toml").write_text(config, encoding=encoding, newline=ending)
    result = home.drop("probe").call("probe-read_file", {"path": "/mes notes/à faire.txt"}, env={"HOME": str(tmp_path)})
    assert said(result) == "found"


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("time", "30 s", "30s"),
        ("time", "45 seconds", "45s"),
        ("time", "2M", "2m"),
        ("time", "1.5s", "1s 500ms"),
        ("time", "1 min 30 sec", "1m 30s"),
        ("time", "30\u00a0s", "30s"),
        ("memory", "256mb", "244.1 MiB"),
        ("memory", "64 MiB", "64.0 MiB"),
        ("memory", "1.5gib", "1.5 GiB"),
        ("memory", "256Mi", "256.0 MiB"),
    ],
)
def test_times_and_sizes_are_read_as_people_type_them(home, key, typed, meant):
    assert limits(home, **{key: typed})[key] == meant


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("dir = []", "`dirs`"),
        ('limits = { memroy = "1MiB" }', "`memory`"),
        ("limits.time = 30", '"30s"'),
        ('limits.time = "30"', '"30s"'),
        ('limits.time = "0s"', '"30s"'),
        ("limits.memory = 256", "MiB"),
        ('limits.memory = "lots"', "MiB"),
        ('limits.memory = "1,5 GiB"', "MiB"),
        ("limits.instances = 0", "from 1"),
        ('dirs = [{ host = "C:\\Users\\me" }]', "single quotes"),
        ('dirs = ["~/notes"]', "host"),
        ('isolation = "none"', "`caller`"),
        ('sql = "true"', "true"),
        ("limits.time = 30s", "quot"),
        ("limits.queue = -1", "whole number"),
        ("limits.instances = 100000", "65535"),
        ('net = "api.example.com"', "list"),
        ("prefix = \u201cmy-\u201d", "straight quotes"),
        ("\u00a0\u00a0enabled = true", "no-break space"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_a_way_out(home, line, advice):
    done = home.drop("echo").configure(f"# Mine\n[plugins.echo]\n{line}\n").run("tools", "--only", "echo", check=False)
    assert done.returncode == 1
    assert "toolyard.toml:3" in done.stderr.replace(", line ", ":")
    assert advice in done.stderr


@pytest.mark.parametrize(("encoding", "clue"), [("utf-16", "UTF-16"), ("cp1252", "toolyard.toml:2")])
def test_a_config_in_another_encoding_says_how_to_save_it(home, encoding, clue):
    (home.path / "toolyard.toml").write_text("[plugins.echo]\n# Été\n", encoding=encoding)
    done = home.run("tools", check=False)
    assert done.returncode == 1
    assert [words for words in ["toolyard.toml", clue, "save it as UTF-8"] if words not in done.stderr] == []


def test_a_running_host_follows_a_config_that_is_saved_from_windows(home):
    server = home.drop("echo").stdio("--only", "echo")
    assert "echo-echo" in server.tools()
    (home.path / "toolyard.toml").write_text('[plugins.echo]\nprefix = "my-"', encoding="utf-8-sig", newline="\r\n")
    eventually(lambda: "my-echo" in server.tools())
    (home.path / "toolyard.toml").write_text("[plugins.echo]\n", encoding="utf-16")
    logged(server, "toolyard.toml", "UTF-8")
    assert "my-echo" in server.tools()


@pytest.mark.skipif(sys.platform == "win32", reason="there they are paths")
@pytest.mark.parametrize("line", [r"sql = 'C:\data\app.db'", r"dirs = [{ host = 'C:\Users\me', guest = '/me' }]"])
def test_a_windows_path_is_not_taken_for_a_file_in_the_home(home, line):
    home.drop("probe").configure(f"[plugins.probe]\n{line}\n")
    done = home.run("call", "probe-sql", '{"query": "SELECT 1"}', "--only", "probe", check=False)
    assert (done.returncode, "Windows path" in done.stdout + done.stderr) == (1, True)
    assert list(home.path.glob("C:*")) == []


def test_the_home_and_every_path_may_have_a_tilde_spaces_and_accents(tmp_path):
    with contextlib.closing(Home(tmp_path / "Zoë's yard #1 (100%?)")) as home:
        (files := tmp_path / "Données perso").mkdir()
        shutil.copy(GUESTS / "probe.wasm", files / "ma sonde.wasm")
        plugin = {"source": "~/Données perso/ma sonde.wasm", "sql": "~/Données perso/été ?#.db"}
        configure(home.drop("probe"), probe={"sql": True}, other=plugin)
        env = os.environ | {"HOME": str(tmp_path), "TOOLYARD_HOME": f"~/{home.path.name}"}
        for name in ["probe", "other"]:
            command = [BINARY, "call", f"{name}-sql", '{"query": "CREATE TABLE t (a)"}', "--only", name]
            subprocess.run(command, env=env, cwd=tmp_path, check=True)
        assert (home.path / "data/probe.db").exists() and (files / "été ?#.db").exists()
        assert len(home.entries("--kind", "tool_call")) == 2


def test_a_time_that_is_meant_as_never_breaks_nothing(home):
    never = '"500000000000 years"'
    home.drop("echo").configure(f"http.request_time = {never}\n[plugins.echo]\nlimits.time = {never}\n")
    refusal = home.run("tools", "--only", "echo", check=False).stderr
    # Refusing it will do as well.
    if "toolyard.toml:1" not in refusal:
        assert said(home.http("--only", "echo", "--no-auth").call("echo-echo", {"text": "hi"})) == "hi"


def test_the_config_table_reaches_the_guest_unchanged(home):
    config = {"greeting": "héllo", "retries": 3, "nested": {"ratio": 0.5, "flags": [True, False]}}
    configure(home.drop("puppet"), puppet={"config": config})
    assert json.loads(said(home.call("puppet-read", {"steps": ["config"]}))) == config
