"""`serve`, `tools`, `call` and `config`, the home that they use, and errors in its config."""

import json
import os
import socket
import subprocess
import sys
import tomllib

import pytest

from support.harness import BINARY, PATIENCE, Home, error, request, text
from support.mcp_wire import serve

CLIENTS = {
    "claude-code": "mcpServers",
    "claude-desktop": "mcpServers",
    "cursor": "mcpServers",
    "vscode": "servers",
    "codex": "mcp_servers",
}


def toolyard(*args, env=None, cwd=None):
    clean = {name: value for name, value in os.environ.items() if name not in ("TOOLYARD_HOME", "XDG_DATA_HOME")}
    return subprocess.run([BINARY, *args], env=clean | (env or {}), cwd=cwd, capture_output=True, text=True)


def entry_for(home, client, *flags, **options):
    printed = home.run("config", client, *flags, **options).stdout
    return (tomllib.loads if client == "codex" else json.loads)(printed)[CLIENTS[client]]["toolyard"]


def test_tools_lists_names_actions_and_descriptions(home):
    home.drop("echo").drop("probe")
    assert home.run("tools", "--only", "echo").stdout.split()[:3] == ["echo-echo", "read", "Returns"]
    [listed] = json.loads(home.run("tools", "--json", "--only", "echo").stdout)
    assert listed == serve(home, "stdio").tools()["echo-echo"]


def test_call_prints_the_result_and_exits_1_if_it_failed(home):
    home.drop("echo").drop("probe")
    assert text(json.loads(home.run("call", "echo-echo", '{"text":"hi"}').stdout)) == "hi"
    for args, code in [(["probe-trap"], "TRAP"), (["echo-echo", "{}"], "INVALID_ARGUMENTS")]:
        done = home.run("call", *args, check=False)
        assert (done.returncode, error(json.loads(done.stdout))["code"]) == (1, code)


@pytest.mark.parametrize(
    ("args", "phrase"),
    [
        (["call", "echo-ecko"], "toolyard tools"),
        (["call", "echo-echo", "{text:1}"], "JSON"),
        (["call", "echo-echo", "--only", "ecko"], "did you mean `echo`"),
        (["serve", "--no-auth"], "--http"),
        (["serve", "--http", "nowhere"], "127.0.0.1:8080"),
        (["serve", "--http", "0.0.0.0:0", "--no-auth"], "loopback"),
        (["config", "notepad"], "claude-code"),
    ],
)
def test_a_mistake_is_explained_on_stderr(home, args, phrase):
    done = home.drop("echo").run(*args, check=False, timeout=PATIENCE)
    assert done.returncode != 0 and done.stdout == ""
    assert phrase in done.stderr


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = home.run("serve", "--http", address, check=False, timeout=PATIENCE)
    assert done.returncode == 1 and f"cannot listen on {address}" in done.stderr


@pytest.mark.parametrize(
    ("config", "phrases"),
    [
        ('[plugins.echo]\nprefx = ""', ["prefx", "`prefix`"]),
        ("[http]\nalowed_origins = []", ["`allowed_origins`"]),
        ("\n[plugin.echo]", ["`plugins`"]),
        ('[plugins.echo]\nlimits = { memroy = "1MiB" }', ["`memory`"]),
        ('[plugins.echo]\nenabled = "yes"', ["boolean"]),
        ('[plugins.echo]\nlimits.time = "soon"', ["soon", "30s"]),
        ('[http]\nallowed_origins = ["*"]', ["https://app.example.com"]),
        ("\n[plugins.yard]", ["reserved"]),
        ("\n[plugins.echo", []),
    ],
)
def test_a_config_error_stops_the_start_and_gives_file_line_and_remedy(home, config, phrases):
    done = home.configure(config).run("serve", input="", check=False, timeout=PATIENCE)
    assert done.returncode == 1
    assert all(phrase in done.stderr for phrase in ["toolyard.toml:2", *phrases]), done.stderr


def test_the_home_flag_goes_anywhere_and_wins_over_the_variable(make_home):
    flagged, other = str(make_home().drop("echo").path), {"TOOLYARD_HOME": str(make_home().path)}
    assert "echo-echo" in toolyard("--home", flagged, "tools", "--only", "echo", env=other).stdout
    assert "echo-echo" in toolyard("tools", "--only", "echo", "--home", flagged, env=other).stdout
    assert "echo-echo" in toolyard("tools", "--only", "echo", env={"TOOLYARD_HOME": flagged}).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the per-user folder differs")
@pytest.mark.parametrize("env", [{}, {"TOOLYARD_HOME": ""}])
def test_the_default_home_is_per_user_and_never_the_current_folder(home, tmp_path, env):
    Home(tmp_path / ".local/share/toolyard").drop("echo", "mine")
    options = {"env": env | {"HOME": str(tmp_path)}, "cwd": home.drop("echo").path}
    assert "mine-echo" in toolyard("tools", "--only", "mine", **options).stdout
    done = toolyard("tools", "--only", "echo", **options)
    assert (done.returncode, done.stdout) == (1, "") and "no plugin named `echo`" in done.stderr


def test_several_processes_share_one_home(home):
    servers = [serve(home.drop("echo"), "stdio"), serve(home, "stdio"), serve(home, "http")]
    assert [text(server.call("echo-echo", {"text": "hi"})) for server in servers] == ["hi"] * 3
    assert [server.stop() for server in servers] == [0] * 3
    assert sum(entry.get("receipt", {}).get("tool") == "echo-echo" for entry in home.entries()) == 3


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stdio_entry_starts_the_host_from_any_folder_with_no_environment(home, tmp_path, client):
    (tmp_path / "my project").mkdir()
    entry = entry_for(home.drop("echo"), client, "--only", "echo", "--workspace", "my project", cwd=tmp_path)
    assert str(tmp_path / "my project") in entry["args"]
    listing = json.dumps(request("tools/list"))
    done = subprocess.run(
        [entry["command"], *entry["args"]], input=listing, capture_output=True, text=True, env={}, cwd="/"
    )
    assert [listed["name"] for listed in json.loads(done.stdout)["result"]["tools"]] == ["echo-echo"]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("place", "url"),
    [
        ([], "http://127.0.0.1:8080/mcp"),
        (["9000"], "http://127.0.0.1:9000/mcp"),
        (["https://tools.example.com/mcp/"], "https://tools.example.com/mcp"),
    ],
)
def test_an_http_entry_has_the_url_and_a_place_for_the_key(home, client, place, url):
    entry = entry_for(home, client, "--http", *place)
    assert url in [entry.get("url"), *entry.get("args", [])]
    assert "token" in json.dumps(entry).lower()
