"""The operator's side of grants: `grant`, `inspect`, `logs`, and what a denial tells them."""

import contextlib
import hashlib
import json
import re
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import GUESTS, error, eventually, guest
from support.sandboxed import code, folder, http, logged, read, remedy, said, serve, start, write


@pytest.fixture
def data(tmp_path):
    (data := tmp_path / "Zoë's $files; & more").mkdir()
    (data / "file").write_text("text")
    return data


def settings(home, plugin="puppet"):
    return home.settings()["plugins"][plugin]


@pytest.mark.parametrize("attempt", ["read", "list", "write", "net", "sql"])
def test_a_denials_command_allows_the_next_call_and_revoking_refuses_the_next(home, data, origin, attempt):
    step = {
        "read": {"read": f"{data}/file"},
        "list": {"list": str(data)},
        "write": {"write": [f"{data}/new", "x"]},
        "net": http("GET", f"{origin.url}/path?query"),
        "sql": {"sql": "SELECT 1"},
    }[attempt]
    server = serve(home, "puppet")
    command = remedy(write(server, step))
    for _ in range(3):
        home.run(*command)
        said(write(server, step))
        home.run(*command, "--revoke")
        assert code(write(server, step)) == "PERMISSION_DENIED"
    denial = eventually(lambda: logged(home, "--kind", "denial", "--server", "puppet"))[0]
    assert shlex.split(re.search("`toolyard (.*)`", denial["message"])[1]) == command


def test_a_denial_in_a_read_only_folder_gives_the_command_that_makes_it_writable(home, data):
    server, step = serve(home, "puppet", dirs=[folder(data)]), {"write": ["/data/new", "x"]}
    home.run(*remedy(write(server, step)))
    said(write(server, step))
    assert settings(home)["dirs"] == [folder(str(data), write=True)]


def test_a_want_grants_nothing_and_shapes_the_suggested_command(home, data):
    server, note = serve(home, "notes"), {"name": "a", "text": "b"}
    command = remedy(server.call("notes-add", note))
    assert command == ["grant", "notes", "dir", "FOLDER", "--guest", "/notes", "--write"]
    home.run(*[data if word == "FOLDER" else word for word in command])
    said(server.call("notes-add", note))


def test_a_guest_cannot_put_a_second_command_in_the_suggestion(home):
    refused = read(serve(home, "puppet"), {"read": "/a`; echo b\n$(echo c)/file"})
    assert remedy(refused)[:3] == ["grant", "puppet", "dir"]
    assert len(remedy(refused)) == 4
    assert "\n" not in re.search("`toolyard [^`]*`$", error(refused)["message"])[0]


def test_a_denial_that_the_guest_swallows_is_still_logged(home):
    said(read(serve(home, "puppet"), {"try": {"sql": "SELECT 1"}}))
    eventually(lambda: "toolyard grant puppet sql" in home.run("logs").stdout)


def test_revoking_takes_away_handles_that_an_instance_holds(home, data):
    server = serve(home, "puppet", dirs=[folder(data, write=True)])
    said(write(server, {"hold": ["/data/file", 1]}))
    said(write(server, {"write_held": " before"}))
    home.run("grant", "puppet", "dir", data, "--revoke")
    assert write(server, {"write_held": " after"})["isError"]
    assert (data / "file").read_text() == "text before"


def test_a_revocation_holds_even_if_the_plugin_then_fails_to_load(home, data):
    server = serve(home, "puppet", dirs=[folder(data)], config={"init": [{"read": "/data/file"}]})
    said(read(server, {"read": "/data/file"}))
    home.run("grant", "puppet", "dir", data, "--revoke")
    answer = server.rpc("tools/call", {"name": "puppet-read", "arguments": {"steps": [{"read": "/data/file"}]}})
    assert "error" in answer or answer["result"]["isError"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(
    "config",
    [
        "# one\n# two",
        "\ufeff# one\n[plugins.puppet] # two\n# three\nsql = false # four\n\n# five\n[plugins.echo]\n# six\n",
        '[plugins.puppet]\nnet = [ # one\n  "{url}", # two\n  # three\n  "{named}" # four\n] # five\n',
        '# one\nplugins.puppet = {{ net = ["{url}"] }} # two\n',
        '# one\n[[plugins.puppet.dirs]] # two\nhost = "plugins/../../home0/kept" # three\n',
        '[plugins.puppet.secrets.token] # one\n# two\nenv = "T" # three\nto = ["{url}"] # four\n',
    ],
    ids=["comments only", "tables", "array", "inline", "array of tables", "secret"],
)
def test_edits_keep_comments_and_line_endings(home, data, origin, config, ending):
    path, before = home.path / "toolyard.toml", config.format(url=origin.url, named=origin.named_url)
    path.write_bytes(before.replace("\n", ending).encode())
    grants = [["net", origin.url], ["sql"], ["dir", data, "--write"]]
    for grant in grants:
        home.run("grant", "puppet", *grant)
    home.run("secret", "set", "puppet", "token", "--to", origin.url, input="value")
    granted = settings(home)
    assert (granted["net"].count(origin.url), granted["sql"]) == (1, True)
    assert {"host": str(data), "write": True} in granted["dirs"]
    for grant in grants:
        home.run("grant", "puppet", *grant, "--revoke")
    after = path.read_bytes().decode()
    assert re.findall(r"# \w+", after) == re.findall(r"# \w+", before), after
    assert after.count("\n") == after.count(ending)


def test_grants_made_at_once_are_all_kept(home, origin):
    names = [f"plugin{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: home.run("grant", name, "net", origin.url), names))
    assert [settings(home, name) for name in names] == [{"net": [origin.url]}] * 8


def test_a_relative_folder_is_stored_as_the_one_that_was_meant(home, data):
    home.run("grant", "puppet", "dir", data.name, cwd=data.parent)
    assert settings(home)["dirs"] == [{"host": str(data)}]


def test_a_mistaken_grant_is_explained_and_changes_nothing(home, data, origin):
    home.configure("# untouched\n")
    for arguments, complaint in [
        (["dir", data / "missing"], "cannot be granted"),
        (["dir", data / "file"], "not a folder"),
        (["net", f"{origin.url}/v1"], "no path"),
        (["net", "*.*"], "wildcard"),
        (["net", origin.url, "--revoke"], "no such grant"),
        (["dir", data, "--revoke"], "no such grant"),
    ]:
        done = home.run("grant", "puppet", *arguments, check=False)
        assert (done.returncode != 0, complaint in done.stderr) == (True, True), done.stderr
    assert home.config_text() == "# untouched\n"


def test_inspect_shows_tools_imports_wants_grants_and_digest(home, data):
    home.drop("notes").run("grant", "notes", "dir", data, "--guest", "/notes")
    digest = "sha256:" + hashlib.sha256(guest("notes")).hexdigest()
    shown = home.run("inspect", "notes").stdout
    for pattern in [digest, r"notes-list +read", r"notes-delete +write, needs approval", "wasi:filesystem/types"]:
        assert re.search(pattern, shown), shown
    info = json.loads(home.run("inspect", "notes", "--json").stdout)
    assert info["wants"] == {"dirs": [{"guest": "/notes", "write": True}]}
    assert info["grants"] == {"dirs": [{"host": str(data), "guest": "/notes"}]}

    of_file = json.loads(home.run("inspect", GUESTS / "notes.wasm", "--json").stdout)
    assert (of_file["digest"], of_file["wants"], of_file["grants"]) == (digest, info["wants"], {})


def test_inspect_explains_what_is_not_a_plugin(home, data):
    for target, complaint in [("nothing", "no plugin named"), (data / "file", "not a WebAssembly file")]:
        done = home.run("inspect", target, check=False)
        assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr


def test_logs_keeps_what_a_guest_printed_without_its_escape_codes(home):
    said(home.drop("probe").call("probe-print", {"text": "\x1b[2Jhello"}))
    shown = home.run("logs", "--server", "probe").stdout
    assert (shown.count("hello"), shown.count("[probe]"), "\x1b" in shown) == (2, 2, False)
    assert len(home.run("logs", "-n", 1).stdout.splitlines()) == 1
    assert logged(home, "--server", "other") == logged(home, "--kind", "denial") == []


def test_the_log_in_the_home_is_bounded(home):
    server = serve(home, "puppet", limits={"log": "8MiB"})
    for turn in range(6):
        said(read(server, {"log": ["info", "x" * 8000, 400]}, {"log": ["info", f"turn {turn}", 1]}))
        eventually(lambda turn=turn: f"turn {turn}" in home.run("logs", "-n", 1).stdout)
    assert sum(path.stat().st_size for path in (home.path / "data/logs").iterdir()) < 13 << 20


def test_a_running_call_loses_a_grant_that_is_revoked(home, data):
    server = serve(home, "puppet", sql=data / "app.db")
    with contextlib.closing(sqlite3.connect(data / "app.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE t (n); BEGIN IMMEDIATE")
        waiting = start(server, "puppet-write", {"sql": "INSERT INTO t VALUES (1)"})
        home.run("grant", "puppet", "sql", "--revoke")
        assert code(read(server, {"sql": "SELECT 1"})) == "PERMISSION_DENIED"
    assert code(server.answer_to(waiting)["result"]) == "REVOKED"
