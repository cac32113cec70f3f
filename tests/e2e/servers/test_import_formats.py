"""`toolyard import` on each client's files: their places, syntax, variables and other keys."""

import json

import pytest

from support.client_configs import (
    CLIENTS,
    ONLINE,
    SCRIPT_TOOLS,
    TOKEN,
    about,
    files_in,
    is_moved,
    parsed,
    put,
    reason_for,
    servers_in,
)
from support.sandboxed import said

JSONC = """// My servers
{
\t"note": "é // not a comment", /* kept */
\t"servers": {
\t\t// The one that I wrote
\t\t"mine": {
\t\t\t"type": "stdio",
\t\t\t"command": "python3", // not python
\t\t\t"args": ["SCRIPT",],
\t\t\t"env": {"REGION": "north",},
\t\t},
\t\t/* "old": {"command": "old"}, */
\t\t"box": {"command": "docker", /* left */ "args": ["run", "box"]},
\t},
\t"inputs": [],
}
// The end"""
TABLES = """# My servers
model = 'é'   # kept

# The one that I wrote
[mcp_servers.mine]
command = "python3"  # not python
args = [
  'SCRIPT',
]
startup_timeout_sec = 20.5

[mcp_servers.mine.env]
REGION = "north"

[mcp_servers.mine.tools.write]
approval_mode = "prompt"

# Left
[mcp_servers.box]
command   = "docker"

[projects."/some/where"]
trust_level = "trusted"
# The end
"""
SCATTERED = """[mcp_servers.mine]
command = "python3"
args = ["SCRIPT"]

# The end
[tui]
theme = "dark"

[mcp_servers.mine.env]
REGION = "north"
"""
INLINE = """[mcp_servers]
mine = { command = "python3", args = ["SCRIPT"], env = { REGION = "north" } }
# The end
"""
DOTTED = """mcp_servers.mine.command = "python3"
mcp_servers.mine.args = ["SCRIPT"]
mcp_servers.mine.env.REGION = "north"
# The end
"""
ONE_LINE = '{"servers":{"mine":{"command":"python3","args":["SCRIPT"],"env":{"REGION":"north"}}}}'


def as_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_clients_name_moves_the_users_servers_and_the_projects(user, client):
    scopes = [False, True] if CLIENTS[client].project_file else [False]
    files = [user.configure({"mine": user.script(args=[scope])}, client, scope) for scope in scopes]
    before = [file.read_bytes() for file in files]
    user.write(client)
    for scope, file in zip(scopes, files, strict=True):
        server = user.start(entry := servers_in(file)["mine"])
        assert is_moved(entry)
        assert (list(server.tools()), about(server)["args"]) == (SCRIPT_TOOLS, [str(scope)])
    user.plan(client, "--undo")
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize("client", CLIENTS)
def test_a_path_moves_that_file_alone(user, client):
    usual = user.configure({"mine": user.script()}, client)
    before = usual.read_bytes()
    copy = put(user.project / f"copy{usual.suffix}", before)
    user.write(copy.name)
    assert is_moved(servers_in(copy)["mine"]) and usual.read_bytes() == before


@pytest.mark.parametrize(
    ("client", "variable", "file"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("claude-desktop", "XDG_CONFIG_HOME", "Claude/claude_desktop_config.json"),
        ("vscode", "XDG_CONFIG_HOME", "Code/User/mcp.json"),
        ("codex", "CODEX_HOME", "config.toml"),
    ],
)
def test_a_clients_variable_for_its_folder_is_followed(user, client, variable, file):
    file = put(user.root / "elsewhere" / file, user.configure({"mine": user.script()}, client).read_bytes())
    assert user.plan(client, env={variable: str(user.root / "elsewhere")}).startswith(f"{file}\n\nmine\n")


def test_claude_codes_servers_for_one_project_move(user):
    user.script(path="project/server.py")
    project = {
        "allowedTools": ["mcp__mine__about"],
        "mcpServers": {"mine": {"command": "python3", "args": ["server.py"]}},
    }
    file = user.configure({}, "claude-code", numStartups=7, projects={str(user.project): project})
    user.write("claude-code")
    after = parsed(file)["projects"][str(user.project)]
    assert is_moved(after["mcpServers"]["mine"]) and after["allowedTools"] == project["allowedTools"]
    assert list(user.start(after["mcpServers"]["mine"]).tools()) == SCRIPT_TOOLS


def test_servers_in_vs_codes_settings_move(user):
    settings = {"editor.tabSize": 2, "mcp": {"servers": {"mine": user.script()}}}
    user.write(file := put(user.project / ".vscode/settings.json", json.dumps(settings)))
    assert is_moved(parsed(file)["mcp"]["servers"]["mine"]) and parsed(file)["editor.tabSize"] == 2


@pytest.mark.parametrize(
    ("client", "text"),
    [
        pytest.param("vscode", JSONC, id="jsonc"),
        pytest.param("vscode", as_on_windows(JSONC), id="jsonc-windows"),
        pytest.param("vscode", ONE_LINE, id="one-line"),
        pytest.param("codex", TABLES, id="tables"),
        pytest.param("codex", as_on_windows(TABLES), id="tables-windows"),
        pytest.param("codex", SCATTERED, id="scattered"),
        pytest.param("codex", INLINE, id="inline"),
        pytest.param("codex", DOTTED, id="dotted"),
    ],
)
def test_all_else_in_a_file_stays_and_undo_gives_back_the_same_bytes(user, client, text):
    text = text.replace("SCRIPT", user.script()["args"][0])
    file, key = put(user.file_of(client), text), CLIENTS[client].key
    expected = parsed(file)
    output = user.write(client)
    entry, after = servers_in(file)["mine"], file.read_bytes().decode()
    assert is_moved(entry), output
    assert about(user.start(entry))["env"]["REGION"] == "north"
    del expected[key]["mine"]["env"]
    expected[key]["mine"] |= {"command": entry["command"], "args": entry["args"]}
    assert parsed(file) == expected
    kept = ["\ufeff", "My servers", "kept", "The one that I wrote", '"old"', "left", "Left", "command   =", "The end"]
    assert [part for part in kept if part in after] == [part for part in kept if part in text]
    assert after.count("\r\n") == (after.count("\n") if "\r\n" in text else 0)
    user.plan(client, "--undo")
    assert file.read_bytes().decode() == text


def test_undo_keeps_later_edits_to_a_toml_file(user):
    text = TABLES.replace("SCRIPT", user.script()["args"][0])
    file, first, last = put(user.file_of("codex"), text), "profile = 'new'\n", "\n[tui]\ntheme = 'dark'\n"
    user.write(file)
    put(file, first + file.read_text() + last)
    user.plan(file, "--undo")
    assert file.read_text() == first + text + last


@pytest.mark.parametrize(
    ("client", "settings"),
    [
        ("gemini", {"trust": True, "timeout": 30000, "includeTools": ["about"], "excludeTools": ["write"]}),
        ("codex", {"enabled": True, "tool_timeout_sec": 90, "enabled_tools": ["about"], "disabled_tools": ["write"]}),
    ],
)
def test_an_entrys_filters_and_timeouts_stay(user, client, settings):
    entry = user.move(user.configure({"mine": user.script(**settings)}, client))["mine"]
    assert {key: entry[key] for key in settings} == settings


@pytest.mark.parametrize(
    ("client", "settings"), [("gemini", {"timeout": 600_000}), ("codex", {"tool_timeout_sec": 600})]
)
def test_a_call_may_take_as_long_as_its_client_would_wait(user, client, settings):
    user.move(user.configure({"mine": user.script(**settings)}, client))
    assert user.plugins()["mine"]["limits"] == {"time": "600s"}


@pytest.mark.parametrize(
    ("client", "written", "meant"),
    [
        (
            "claude-code",
            ["${ZONE}", "${UNSET:-south}", "${ZONE:-south}", "$ZONE"],
            ["north", "south", "north", "$ZONE"],
        ),
        ("claude-desktop", ["${ZONE}"], ["${ZONE}"]),
        ("cursor", ["${env:ZONE}", "${workspaceFolderBasename}", "a${/}b"], ["north", "project", "a/b"]),
        ("cursor", ["${userHome}/mine", "--in=${workspaceFolder}"], ["HOME/mine", "--in=HOME/project"]),
        ("vscode", ["${env:ZONE}", "${workspaceFolder}${pathSeparator}"], ["north", "HOME/project/"]),
        ("codex", ["${ZONE}", "$ZONE"], ["${ZONE}", "$ZONE"]),
        ("gemini", ["$ZONE", "a-${ZONE}-b"], ["north", "a-north-b"]),
    ],
)
def test_variables_are_filled_in_as_the_client_does(user, client, written, meant):
    file = user.configure({"mine": user.script(args=written)}, client, bool(CLIENTS[client].project_file))
    server = user.start(user.move(file, env={"ZONE": "north"})["mine"])
    assert about(server)["args"] == [word.replace("HOME", str(user.folder)) for word in meant]


@pytest.mark.parametrize(
    ("client", "variable"),
    [("claude-code", "${UNSET}"), ("vscode", "${input:zone}"), ("cursor", "${workspaceFolder}"), ("gemini", "$UNSET")],
)
def test_a_variable_whose_value_is_not_known_leaves_its_server(user, client, variable):
    file = user.configure({"mine": user.script(args=[variable])}, client)
    assert variable in reason_for("mine", user.write(file))
    assert not is_moved(servers_in(file)["mine"])


@pytest.mark.parametrize(
    ("client", "settings"),
    [
        ("claude-code", {"env": {"API_TOKEN": "${API_TOKEN}"}}),
        ("cursor", {"env": {"API_TOKEN": "${env:API_TOKEN}"}}),
        ("vscode", {"env": {"API_TOKEN": "${input:token}"}}),
        ("codex", {"env_vars": ["API_TOKEN"]}),
        ("gemini", {"env": {"API_TOKEN": "$API_TOKEN"}}),
    ],
)
def test_a_scripts_token_still_comes_from_the_clients_variable(user, origin, client, settings):
    file = user.configure({"mine": user.script(ONLINE, **settings)}, client)
    entry = user.move(file, "--net", f"mine={origin.url}", env={"API_TOKEN": TOKEN})["mine"]
    server = user.start(entry, **{"API_TOKEN": "newer-token", "input:token": "newer-token"})
    said(server.call("get", {"url": origin.url}))
    assert origin.seen[-1].headers["Authorization"] == "Bearer newer-token"
    assert not any(TOKEN.encode() in content for content in files_in(user.root).values())


@pytest.mark.parametrize(
    ("client", "key", "settings"),
    [
        ("claude-code", "url", {"type": "http", "headers": {"Authorization": "Bearer ${MY_TOKEN}"}}),
        ("cursor", "url", {"headers": {"Authorization": "Bearer ${env:MY_TOKEN}"}}),
        ("codex", "url", {"bearer_token_env_var": "MY_TOKEN"}),
        ("codex", "url", {"env_http_headers": {"X-Api-Key": "MY_TOKEN"}}),
        ("gemini", "httpUrl", {"headers": {"X-Api-Key": "$MY_TOKEN"}}),
    ],
)
def test_a_url_servers_token_still_comes_from_the_clients_variable(user, mock, client, key, settings):
    file = user.configure({"remote": {key: mock.url, **settings}}, client)
    server = user.start(user.move(file, env={"MY_TOKEN": TOKEN})["remote"], MY_TOKEN="newer-token")
    assert said(server.call("work")) == "done"
    header, value = (
        ("X-Api-Key", "newer-token") if "X-Api-Key" in str(settings) else ("Authorization", "Bearer newer-token")
    )
    assert mock.requests("tools/call")[0].headers[header] == value
    assert not any(TOKEN.encode() in content for content in files_in(user.root).values())


@pytest.mark.parametrize(
    ("client", "key", "settings"),
    [
        ("claude-code", "url", {"type": "http", "headersHelper": "print-my-headers"}),
        ("claude-code", "url", {"type": "http", "oauth": {"clientId": "mine"}}),
        ("cursor", "url", {"auth": {"CLIENT_ID": "mine", "CLIENT_SECRET": TOKEN}}),
        ("codex", "url", {"oauth_resource": "mine"}),
        ("codex", "url", {"http_headers_helper": "print-my-headers"}),
        ("gemini", "httpUrl", {"oauth": {"enabled": True, "clientId": "mine", "clientSecret": TOKEN}}),
    ],
    ids=["claude-helper", "claude-oauth", "cursor-auth", "codex-oauth", "codex-helper", "gemini-oauth"],
)
def test_a_url_server_that_the_client_signs_in_to_stays(user, mock, client, key, settings):
    """Like many real servers, the mock lists its tools to anyone."""
    file = user.configure({"remote": {key: mock.url, **settings}}, client)
    reason_for("remote", user.write(file))


@pytest.mark.parametrize("client", ["codex", "gemini", "claude-code"])
def test_a_server_that_the_client_has_switched_off_stays(user, client):
    if client == "codex":
        user.configure({"mine": user.script(enabled=False)}, client)
    elif client == "gemini":
        user.configure({"mine": user.script()}, client, mcp={"excluded": ["mine"]})
    else:
        project = {"mcpServers": {"mine": user.script()}, "disabledMcpServers": ["mine"]}
        user.configure({}, client, projects={str(user.project): project})
    assert "switched off" in reason_for("mine", user.write(client))


def test_a_cwd_is_kept(user):
    user.script()
    put(user.folder / "mine/notes.txt", "tea")
    mine = {"command": "python3", "args": ["server.py"], "cwd": "${userHome}/mine"}
    server = user.start(user.move(user.configure({"mine": mine}, "vscode"))["mine"])
    assert said(server.call("read", {"path": "notes.txt"})) == "tea"


def test_cursors_whole_command_line_is_split(user):
    mine = {"command": f"python3 {user.script()['args'][0]} --zone 'far north'"}
    assert about(user.start(user.move(user.configure({"mine": mine}))["mine"]))["args"] == ["--zone", "far north"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.json", '{"mcpServers": {\n"a": {"env": {"API_TOKEN": "TOKEN_HERE', ":2:"),
        ("bare.json", '{"mcpServers": {\n"a": {"env": {"API_TOKEN": TOKEN_HERE}}}}', ":2:"),
        ("two.json", '{"mcpServers": {}}\n"TOKEN_HERE"', ":2:"),
        ("bare.toml", "[mcp_servers.a.env]\nAPI_TOKEN = TOKEN_HERE\n", ":2:"),
        ("twice.toml", '[mcp_servers.a.env]\nA = "TOKEN_HERE"\nA = "TOKEN_HERE"\n', ":3:"),
        ("wide.json", '{"mcpServers": {}}'.encode("utf-16"), "UTF-8"),
        ("deep.json", "[" * 100_000, ":1:"),
    ],
    ids=["cut", "bare", "two", "bare-toml", "twice", "wide", "deep"],
)
def test_a_bad_file_is_named_with_its_fault_and_never_quoted(user, name, content, message):
    file = put(user.project / name, content if isinstance(content, bytes) else content.replace("TOKEN_HERE", TOKEN))
    before = files_in(user.root)
    output = user.refused(file, "--write")
    assert name in output and message in output and TOKEN not in output
    assert files_in(user.root) == before


@pytest.mark.parametrize("content", ["", "{}", "[]", "null", "// none yet", '{"mcpServers": {}}', '{"projects": [1]}'])
def test_a_file_without_servers_says_so(user, content):
    file = put(user.project / "mcp.json", content)
    assert "has no servers" in user.write(file)
    assert file.read_text() == content


@pytest.mark.parametrize("settings", [{"args": "--verbose"}, {"env": ["REGION=north"]}], ids=["args", "env"])
def test_an_entry_with_a_setting_of_the_wrong_type_stays(user, settings):
    file = user.configure({"mine": user.script() | settings})
    assert next(iter(settings)) in reason_for("mine", user.plan(file))


@pytest.mark.parametrize(
    ("config", "message"),
    [("emacs", "claude-desktop"), ("gemini", ".gemini/settings.json"), ("gone.json", "gone.json"), (".", "not a file")],
)
def test_a_config_that_is_not_there_says_where_it_was_sought(user, config, message):
    assert message in user.refused(config)
