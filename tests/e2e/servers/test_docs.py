"""The pages on local servers and on importing say what the product does."""

import json
import re

import pytest

from support.doc_blocks import blocks, example, named_rows, rows, run_page, run_script
from support.harness import ROOT, program, text
from support.npm_components import BUILD_SECONDS

SERVERS, IMPORT = "docs/guides/servers.md", "docs/guides/import.md"
SCRIPT = """
import json, os, sys

for message in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": "env", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(dict(os.environ))}]},
    }
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}), flush=True)
"""


@pytest.fixture
def user(tmp_path):
    """The reader's own folder, with the scripts and the folder that the pages name."""
    program("bwrap")
    for name in ["mine", "weather", "notes"]:
        (tmp_path / "me" / name).mkdir(parents=True)
    for name in ["mine", "weather"]:
        (tmp_path / "me" / name / "server.py").write_text(SCRIPT)
    return tmp_path / "me"


def run_as(user, home, page, language, **env):
    env |= {"HOME": str(user), "CLAUDE_CONFIG_DIR": str(user)}
    return run_page(page, home, user / "project", env, language)


def write_client_config(user, without=None):
    config = json.loads(example(IMPORT, "json").replace("/home/me", str(user)))
    config["mcpServers"].pop(without, None)
    (file := user / ".claude.json").write_text(json.dumps(config))
    return file


def test_published_servers_are_installed_called_and_updated(home, user):
    for needed in ["npm", "uv"]:
        program(needed)
    # npm and uv need the real HOME for their settings, so the page's folder is replaced instead.
    script = re.sub(r"(~|\$HOME)/notes", str(user / "notes"), "\n".join(blocks(SERVERS, "sh")))
    printed = run_script(script, home, user, seconds=600)
    assert (user / "notes/ideas.md").read_text() == "Plant tulips"
    assert printed.count("time is current") == 2
    receipts = [entry["receipt"] for entry in home.entries("--kind", "tool_call")]
    assert [(made["runtime"], made["action"]) for made in receipts] == [("process", "write"), ("process", "read")]


@pytest.mark.timeout(BUILD_SECONDS)
def test_a_published_server_is_installed_as_a_component_and_runs_without_node(home, user):
    program("npm")
    script = re.sub(r"(~|\$HOME)/notes", str(user / "notes"), example("docs/guides/component-servers.md", "sh"))
    assert "It runs as a component" in run_script(script, home, user, seconds=BUILD_SECONDS)
    receipts = [entry["receipt"] for entry in home.entries("--kind", "tool_call")]
    assert [(made["runtime"], made["action"]) for made in receipts] == [("component", "write"), ("component", "read")]
    read = home.call("filesystem-read_text_file", {"path": str(user / "notes/ideas.md")}, env={"PATH": ""})
    assert text(read) == "Plant tulips"


def test_a_command_gets_a_placeholder_and_only_the_secret_that_is_handed_over(home, user):
    def variables():
        return json.loads(text(home.call("mine-env", env={"HOME": str(user), "MINE_TOKEN": "t0ken"})))

    config = example(SERVERS, "toml")
    home.configure(config.replace("env = { REGION", 'env = { PASSWORD = { secret = "password" }, REGION'))
    assert "t0ken" not in json.dumps(variables())
    run_as(user, home, SERVERS, "sh secrets", MINE_TOKEN="t0ken", DB_PASSWORD="hunter2")
    seen = variables()
    assert (seen["REGION"], seen["PASSWORD"], "placeholder" in seen["API_TOKEN"]) == ("north", "hunter2", True)
    assert (home.path / "data/servers/mine/homes/local").is_dir()


def test_the_documented_limits_are_the_defaults(home, user):
    def limits(config):
        return json.loads(home.configure(config).run("inspect", "mine", "--json", env={"HOME": str(user)}).stdout)

    config = example(SERVERS, "toml")
    documented = "\n".join(f"limits.{row[0]} = {row[1]}" for row in rows(SERVERS, "Limits")).replace("`", "")
    assert limits(config + documented)["limits"] == limits(config)["limits"]


def test_the_commands_for_ubuntu_are_those_that_the_error_gives():
    source = re.sub(r"\\\n *", "", (ROOT / "host/process/src/linux/bubblewrap.rs").read_text())
    assert [line for line in example(SERVERS, "sh ubuntu").splitlines() if f"`{line}`" not in source] == []


def test_the_plan_is_as_shown_and_changes_nothing(home, user):
    before = (file := write_client_config(user)).read_text()
    assert example(IMPORT, "text").replace("/home/me", str(user)) in run_as(user, home, IMPORT, "sh plan")
    assert file.read_text() == before and not (home.path / "data/servers").exists()


def test_a_server_is_moved_and_moved_back(home, user):
    before = (file := write_client_config(user, without="files")).read_text()
    run_as(user, home, IMPORT, "sh write")
    entry = json.loads(file.read_text())["mcpServers"]["weather"]
    assert entry["args"] == ["serve", "--home", str(home.path), "--only", "weather"]
    assert "abc123" not in file.read_text() + text(home.call("env", {}, "--only", "weather"))
    assert home.settings()["plugins"]["weather"]["net"] == ["api.example.com"]
    [backup] = home.path.glob("data/imports/*/*")
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (before, 0o600)
    run_as(user, home, IMPORT, "sh undo")
    assert (file.read_text(), backup.exists()) == (before, False)


def test_the_readmes_commands_move_a_server(home, user):
    servers = {"mine": {"command": "python3", "args": [str(user / "mine/server.py")]}}
    (user / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
    assert "mine is moved" in run_as(user, home, "README.md", "sh import")


def test_each_client_is_looked_for_where_the_page_says(home, user):
    unset = {"HOME": str(user), "CLAUDE_CONFIG_DIR": "", "CODEX_HOME": "", "XDG_CONFIG_HOME": ""}
    for client, cells in named_rows(IMPORT, "The files that it reads").items():
        complaint = home.run("import", client, check=False, env=unset, cwd=user / "notes").stderr
        files = [cell.split("`")[1].replace("~", str(user)) for cell in cells if cell]
        assert " or ".join(str(user / "notes" / file) for file in files) in complaint


def test_every_option_of_import_is_documented(home):
    options = re.findall(r"(?m)^ +(--[\w-]+)", home.run("import", "-h").stdout.split("Global options")[0])
    assert sorted(row[0].strip("`").split()[0] for row in rows(IMPORT, "Options")) == sorted(options)
