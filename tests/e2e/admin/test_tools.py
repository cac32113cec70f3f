"""The server `yard`: who gets it, what its tools do, and what they keep to themselves."""

import json

import pytest

from support.harness import error, eventually, payload, receipt
from support.mcp_wire import without_bundled
from support.sandboxed import code, configure, folder, logged, read, said
from support.stored_journal import entry_for

READS = ["list_servers", "get_server", "overview", "read_logs", "health_check", "list_keys", "security_check"]
WRITES = ["restart_server", "enable_server", "disable_server", "set_title", "reload_config"]
WHOLE_HOST = {"yard-list_keys", "yard-security_check", "yard-reload_config"}
DATABASE = "postgres://ann:hunter2-db@db.example.com/x"


def dropped(home):
    return "--only", ",".join(file.stem for file in (home.path / "plugins").glob("*.wasm"))


def admin_tools(server, **options):
    return {name: tool for name, tool in server.tools(**options).items() if name.startswith("yard-")}


def ask(host, tool, token=None, **arguments):
    return payload(host.call(f"yard-{tool}", arguments, **({"token": token} if token else {})))


def states(host, token=None):
    return {server["name"]: server["state"] for server in ask(host, "list_servers", token)["servers"]}


def log(message, times=1):
    return {"log": ["info", message, times]}


def break_plugin(home):
    (home.path / "plugins/broken.wasm").write_bytes(b"not a component")


def ways_to_call(tool, server):
    """Arguments for a tool, from its schema: those that it needs, and each further one that could name `server`."""
    schema = tool["inputSchema"]
    needed = dict.fromkeys(schema.get("required", []), "x")
    needed |= {"server": server} if "server" in needed else {}
    optional = {"server", "contains"} & (schema.get("properties", {}).keys() - needed.keys())
    return [needed, *(needed | {name: server} for name in sorted(optional))]


@pytest.fixture
def host(home):
    return home.drop("puppet", "notes").drop("puppet", "payroll").stdio("--admin", *dropped(home))


def test_on_stdio_they_are_off_without_the_flag(home):
    server = home.drop("echo").stdio("--only", "echo")
    assert "echo-echo" in server.tools() and not admin_tools(server)
    assert "error" in server.rpc("tools/call", {"name": "yard-list_servers"})


def test_only_a_scope_that_names_yard_has_them(home):
    keys = {servers: home.key(f"k{n}", "--servers", servers) for n, servers in enumerate(["*", "yard", "yard,*"])}
    server = home.drop("echo").http("--only", "echo")
    assert not admin_tools(server, token=keys["*"])
    assert "error" in server.rpc("tools/call", {"name": "yard-list_servers"}, token=keys["*"])
    assert "echo-echo" not in server.tools(token=keys["yard"])
    for servers in ["yard", "yard,*"]:
        assert admin_tools(server, token=keys[servers]).keys() >= WHOLE_HOST
        assert list(states(server, keys[servers])) == ["echo"]
    assert not admin_tools(home.http("--only", "echo", "--no-auth"))


def test_the_config_removes_them_for_everyone(home, host):
    token, over_http = home.key("admin", "--servers", "yard"), home.http(*dropped(home))
    assert admin_tools(host) and admin_tools(over_http, token=token)
    home.configure("admin_tools = false\n")
    eventually(lambda: not admin_tools(host) and not admin_tools(over_http, token=token))
    assert "error" in over_http.rpc("tools/call", {"name": "yard-list_servers"}, token=token)


def test_each_says_whether_it_writes_and_has_a_receipt(home, host):
    tools = admin_tools(host)
    for name in READS + WRITES:
        tool = tools[f"yard-{name}"]
        assert tool.get("annotations", {}).get("readOnlyHint", False) == (name in READS), name
        result = host.call(tool["name"], ways_to_call(tool, "notes")[0])
        assert not result.get("isError"), result
        assert (receipt(result)["server"], receipt(result)["action"]) == ("yard", "read" if name in READS else "write")
    assert entry_for(home, result)["receipt"] == receipt(result)


def test_a_plugin_that_failed_to_load_is_listed_as_unhealthy(home):
    host = without_bundled(home).drop("puppet", "notes").drop("puppet", "payroll").stdio("--admin")
    assert ask(host, "health_check")["healthy"]
    break_plugin(home)
    assert "broken" in [server["name"] for server in ask(host, "reload_config")["servers"]]
    report = ask(host, "health_check")
    assert not report["healthy"]
    assert {server["name"]: server["healthy"] for server in report["servers"]} == {
        "broken": False,
        "notes": True,
        "payroll": True,
        **dict.fromkeys(["collections", "commerce", "protect", "receipt-log"], True),
    }
    assert ask(host, "get_server", server="broken")["server"]["problem"]


def test_get_server_counts_grants_without_naming_them(home, tmp_path):
    (private := tmp_path / "private-folder").mkdir()
    configure(home.drop("puppet", "notes"), notes={"dirs": [folder(private)], "net": ["inner.example.com"]})
    detail = ask(home.stdio("--admin", *dropped(home)), "get_server", server="notes")["server"]
    assert (detail["grants"]["dirs"], detail["grants"]["net"]) == (1, 1)
    assert {tool["name"] for tool in detail["tools"]} == {"notes-read", "notes-write"}
    assert "private-folder" not in json.dumps(detail) and "inner.example.com" not in json.dumps(detail)


def test_the_overview_counts_the_calls_and_errors_of_every_process(home, host):
    for step in [{"text": 1}, {"text": 1}, {"fail": ["NO", "no"]}]:
        read(host, step, plugin="notes")
    home.call("payroll-write", {"steps": []}, *dropped(home))
    for period in ["1h", "24h", "7d", "30d"]:
        tools = {row["tool"]: row for row in ask(host, "overview", range=period)["tools"] if row["server"] != "yard"}
        counts = {name: (row["calls"], row["errors"]) for name, row in tools.items()}
        assert counts == {"notes-read": (3, 1), "payroll-write": (1, 0)}
        assert tools["notes-read"]["mean_ms"] > 0


def test_read_logs_filters_and_bounds_the_newest_lines(host):
    read(host, log("Filler", 600), plugin="notes")
    read(host, {"try": {"http": {"method": "GET", "url": "http://ungranted.invalid/"}}}, log("last"), plugin="payroll")

    def lines(**query):
        return ask(host, "read_logs", **query)["logs"]

    eventually(lambda: lines(server="payroll", contains="last"))
    assert [len(lines(**query)) for query in [{}, {"limit": 3}, {"limit": 9999}]] == [50, 3, 500]
    assert lines(limit=1)[0]["message"] == "last"
    assert {line["server"] for line in lines(contains="fILLER")} == {"notes"}
    assert [line["server"] for line in lines(kind="denial")] == ["payroll"]


def test_list_keys_shows_no_token_or_hash(home, host):
    token = home.key("laptop", "--servers", "notes")
    [key] = ask(host, "list_keys")["keys"]
    assert (key["name"], key["servers"]) == ("laptop", ["notes"])
    assert "hash" not in key and token.split("_", 2)[2] not in json.dumps(key)


def test_a_restart_clears_a_plugins_memory(home):
    host = home.drop("probe").stdio("--admin", "--only", "probe")
    host.call("probe-remember", {"text": "milk"})
    assert said(host.call("probe-recall")) == "milk"
    ask(host, "restart_server", server="probe")
    assert said(host.call("probe-recall")) == ""


def test_switches_and_titles_are_shared_journaled_and_survive_a_restart(home, host):
    other = home.stdio(*dropped(home))
    assert "notes-read" in other.tools()
    assert ask(host, "disable_server", server="notes")["server"]["state"] == "disabled"
    assert "notes-read" not in host.tools()
    eventually(lambda: "notes-read" not in other.tools())
    ask(host, "set_title", server="notes", title="My notes")
    host.stop()
    assert json.loads((home.path / "switches.json").read_text()) == {
        "version": 1,
        "servers": {"notes": {"disabled": True, "title": "My notes"}},
    }
    assert not (home.path / "toolyard.toml").exists()

    host = home.stdio("--admin", *dropped(home))
    notes = ask(host, "get_server", server="notes")["server"]
    assert (notes["state"], notes["title"]) == ("disabled", "My notes")
    ask(host, "enable_server", server="notes")
    assert "notes-read" in host.tools()
    assert ask(host, "set_title", server="notes", title="")["server"]["title"] is None
    host.stop()
    other.stop()
    kinds = [entry["kind"] for entry in home.entries() if entry["kind"].startswith("switch_")]
    assert kinds == ["switch_added", "switch_changed", "switch_changed", "switch_removed"]


def test_what_the_operator_disabled_stays_disabled(home):
    host = configure(home.drop("puppet", "notes"), notes={"enabled": False}).stdio("--admin", *dropped(home))
    assert code(host.call("yard-enable_server", {"server": "notes"})) == "PERMISSION_DENIED"
    host.call("yard-restart_server", {"server": "notes"})
    assert states(host) == {"notes": "disabled"} and "notes-read" not in host.tools()


def test_bad_arguments_change_nothing(home, host):
    for tool, arguments, expected in [
        ("disable_server", {"server": "absent"}, "NOT_FOUND"),
        ("disable_server", {"server": "yard"}, "NOT_FOUND"),
        ("disable_server", {}, "INVALID_ARGUMENTS"),
        ("set_title", {"server": "notes", "title": "two\nlines"}, "INVALID_ARGUMENTS"),
        ("set_title", {"server": "notes", "title": "x" * 201}, "INVALID_ARGUMENTS"),
        ("overview", {"range": "1y"}, "INVALID_ARGUMENTS"),
    ]:
        assert code(host.call(f"yard-{tool}", arguments)) == expected, (tool, arguments)
    assert not (home.path / "switches.json").exists()


def test_reloading_a_bad_config_names_the_mistake_and_keeps_the_old(home, host):
    assert "notes-read" in host.tools()
    home.configure("[plugins.notes]\nunheard_of = 1\n")
    problem = error(host.call("yard-reload_config"))
    assert problem["code"] == "BAD_CONFIG" and "unheard_of" in problem["message"]
    assert "notes-read" in host.tools()


@pytest.mark.parametrize("mistake", ["", 'password = "hunter2-typo" oops\n'], ids=["sound", "with a syntax error"])
def test_no_tool_shows_a_secret_or_a_config_value(home, mistake):
    secret = {"env": "API_TOKEN", "to": ["api.example.com"]}
    configure(
        home.drop("puppet", "notes").drop("puppet", "payroll"),
        '[network]\nproxy = "http://ann:hunter2-proxy@127.0.0.1:9"',
        notes={"config": {"database": DATABASE}, "net": ["api.example.com"], "secrets": {"token": secret}},
        # The plugin's complaint about this value quotes it.
        payroll={"config": {"ttl_ms": "hunter2-quoted"}},
    )
    host = home.stdio("--admin", *dropped(home), env={"API_TOKEN": "hunter2-secret"})
    said(read(host, log(f"connecting to {DATABASE}"), plugin="notes"))
    eventually(lambda: ask(host, "read_logs", contains="connecting")["logs"])
    home.configure(home.config_text() + mistake)
    host.call("yard-reload_config")
    for name, tool in admin_tools(host).items():
        for arguments in ways_to_call(tool, "notes") + ways_to_call(tool, "payroll"):
            assert "hunter2" not in json.dumps(host.call(name, arguments)), (name, arguments)
    assert "hunter2" not in json.dumps(ask(host, "read_logs"))
    assert ask(host, "read_logs", contains="hunter2")["logs"] == []


def host_that_logged(home, message):
    configure(home.drop("puppet", "notes"), notes={"config": {"database": DATABASE}})
    host = home.stdio("--admin", *dropped(home))
    said(read(host, log(message), plugin="notes"))
    eventually(lambda: ask(host, "read_logs", kind="plugin")["logs"])
    return host


def test_a_config_value_stays_masked_in_the_log_after_it_changes(home):
    host = host_that_logged(home, f"connecting to {DATABASE}")
    home.configure("[plugins]")
    ask(host, "reload_config")
    assert "hunter2" not in json.dumps(ask(host, "read_logs"))


def test_the_password_in_a_configured_url_is_masked_on_its_own(home):
    host = host_that_logged(home, "the password hunter2-db was refused")
    assert "hunter2" not in json.dumps(ask(host, "read_logs"))


@pytest.mark.parametrize("is_removed", [False, True], ids=["with notes", "after notes is removed"])
def test_a_limited_key_learns_nothing_of_other_servers(home, is_removed):
    limited, full = home.key("limited", "--servers", "yard,notes"), home.key("treasurer", "--servers", "yard,*")
    break_plugin(home.drop("puppet", "notes").drop("puppet", "payroll"))
    # Both then offer `notes-read`, and the host's warning about that names both.
    clash = {"tools": [{"name": "notes-read", "inputSchema": {"type": "object"}}]}
    host = configure(home, payroll={"prefix": "", "config": clash}).http(*dropped(home))
    said(host.call("read", {"steps": [log("salaries")]}, token=full))
    said(read(host, log("groceries"), plugin="notes", token=full))
    ask(host, "set_title", full, server="payroll", title="Salaries")
    eventually(lambda: any(line["message"] == "groceries" for line in logged(home)))
    if is_removed:
        (home.path / "plugins/notes.wasm").unlink()
        ask(host, "reload_config", full)

    def answer(name, arguments):
        """Without the receipt and the id, which differ each time."""
        got = host.rpc("tools/call", {"name": name, "arguments": arguments}, token=limited)
        return got.get("error") or got["result"] | {"_meta": None}

    tools, offered = admin_tools(host, token=full), admin_tools(host, token=limited)
    assert offered and not offered.keys() & WHOLE_HOST
    for name, tool in tools.items():
        for arguments in ways_to_call(tool, "notes"):
            shown = json.dumps(answer(name, arguments)).lower()
            assert [word for word in ["payroll", "broken", "salaries", "treasurer"] if word in shown] == [], shown
            assert ("content" in answer(name, arguments)) == (name in offered), name
        for other in ["payroll", "broken"]:
            for real, absent in zip(ways_to_call(tool, other), ways_to_call(tool, "absent"), strict=True):
                assert real == absent or answer(name, real) == answer(name, absent), (name, real)

    assert list(states(host, limited)) == ([] if is_removed else ["notes"])
    assert ask(host, "health_check", limited)["healthy"]
    assert ask(host, "overview", limited)["totals"]["calls"] == 1
    assert {(line["kind"], line["server"]) for line in ask(host, "read_logs", limited)["logs"]} == {("plugin", "notes")}
    payroll = ask(host, "get_server", full, server="payroll")["server"]
    assert (payroll["title"], payroll["state"]) == ("Salaries", "running")
