"""`toolyard doctor` finds each risk, and gives a fix that works."""

import fcntl
import json
import re

import pytest

from support.doc_blocks import run_script
from support.harness import eventually, payload
from support.sandboxed import configure, folder
from support.stored_journal import replace_json

ONLY = ("--only", "puppet")


@pytest.fixture
def home(make_home):
    """With nothing amiss, whatever the umask."""
    home = make_home().drop("puppet").configure("")
    for path in [home.path, *home.path.glob("*"), *home.path.glob("plugins/*")]:
        path.chmod(path.stat().st_mode & ~0o022)
    return home


def findings(home, check, only=ONLY):
    found = home.findings(*only)
    assert all(finding["message"] and finding["fix"] for finding in found), found
    return [finding for finding in found if finding["check"] == check]


def follow(home, finding):
    """Runs the command that a fix starts with."""
    run_script(finding["fix"].split(", and ")[0], home, home.path)


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


def test_a_new_home_with_the_bundled_plugins_has_no_errors(home):
    assert home.run("doctor", *ONLY).stdout == "Nothing is amiss.\n"
    assert "error" not in [finding["severity"] for finding in json.loads(home.run("doctor", "--json").stdout)]


def test_the_command_and_the_tool_agree_and_put_the_worst_first(home):
    home.key("laptop")
    (home.path / "plugins/puppet.wasm").write_bytes(b"not a component")
    found = home.findings(*ONLY)
    assert [(finding["severity"], finding["check"], finding.get("server")) for finding in found] == [
        ("error", "failed_to_load", "puppet"),
        ("warning", "key_never_expires", None),
        ("note", "key_unused", None),
    ]
    assert payload(home.call("yard-security_check", {}, "--admin", *ONLY))["findings"] == found
    printed = home.run("doctor", *ONLY, check=False).stdout
    assert re.findall(r"(?m)^(\w+): .*\n    fix: ", printed) == ["error", "warning", "note"]


def test_the_tool_does_not_mask_the_hosts_own_words(home):
    configure(home, puppet={"config": {"words": ["never", "revoke"]}}).key("laptop")
    assert (
        findings(home, "key_never_expires")[0]
        in payload(home.call("yard-security_check", {}, "--admin", *ONLY))["findings"]
    )


def test_a_listener_with_no_keys_is_reported_while_it_runs(home):
    home.http(*ONLY)
    open_to_all = home.http("--no-auth", *ONLY)
    [finding] = eventually(lambda: findings(home, "listener"))
    assert f"127.0.0.1:{open_to_all.port}" in finding["message"]
    open_to_all.kill()
    assert findings(home, "listener") == []


@pytest.mark.parametrize(("is_tls", "severity"), [(False, "warning"), (True, "note")])
def test_a_listener_beyond_loopback_is_reported(home, is_tls, severity):
    # Announced as a host would, so that the test opens no port to the network.
    (home.path / "data").mkdir(mode=0o700)
    (home.path / "data/listeners").mkdir()
    with (home.path / "data/listeners/test.json").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(json.dumps({"address": "0.0.0.0:8080", "is_tls": is_tls, "no_auth": False}), file=file, flush=True)
        assert [finding["severity"] for finding in findings(home, "listener")] == [severity]


def test_anonymous_writes_and_admin_tools_are_reported(home):
    for scope, severities in {
        'servers = ["puppet"], tools = { allow = ["*-read"] }': [],
        'servers = ["puppet"]': ["warning"],
        'servers = ["yard"]': ["error"],
    }.items():
        home.configure(f"[http]\nanonymous = {{ {scope} }}\n")
        assert [finding["severity"] for finding in findings(home, "anonymous")] == severities, scope


def test_loose_file_modes_are_reported(home):
    home.key("laptop")
    home.run("secret", "set", "puppet", "token", "--to", "api.example.com", input="value")
    assert findings(home, "file_mode") == []
    modes = {"keys.json": 0o644, "secrets/puppet.token": 0o640, "toolyard.toml": 0o666, "plugins/puppet.wasm": 0o646}
    for name, mode in modes.items():
        (home.path / name).chmod(mode)
    found = findings(home, "file_mode")
    assert {finding["message"].split()[0]: finding["severity"] for finding in found} == {
        str(home.path / name): "error" if mode & 0o007 else "warning" for name, mode in modes.items()
    }
    for finding in found:
        follow(home, finding)
    assert findings(home, "file_mode") == []


def test_wide_grants_are_reported(home, tmp_path, monkeypatch):
    (user := tmp_path / "ann").mkdir()
    monkeypatch.setenv("HOME", str(user))
    for name in ["notes", ".ssh"]:
        (user / name).mkdir()
    for grant in [{"dirs": [folder(user)]}, {"dirs": [folder("~/.ssh")]}, {"net": ["*.example.com"]}]:
        configure(home, puppet=grant)
        [finding] = findings(home, "wide_grant")
        follow(home, finding)
        assert findings(home, "wide_grant") == [], finding
    configure(home, puppet={"dirs": [folder(user / "notes")], "net": ["api.example.com"]})
    assert [finding["severity"] for finding in findings(home, "wide_grant")] == ["note"]


def test_keys_that_are_idle_expired_or_misspelt_are_reported(home):
    for name, servers in {"idle": "*", "expired": "*", "misspelt": "pupet", "sound": "yard,puppet"}.items():
        home.key(name, "--expires", "90d", "--servers", servers)
    stored = json.loads((home.path / "keys.json").read_text())
    keys = {key["name"]: key for key in stored["keys"]}
    for key in keys.values():
        key["lastUsed"] = key["created"]
    keys["idle"]["lastUsed"] = keys["expired"]["expires"] = "2020-01-01T00:00:00Z"
    replace_json(home.path / "keys.json", stored)
    for check, name in {"key_scope": "misspelt", "key_expired": "expired", "key_unused": "idle"}.items():
        [finding] = findings(home, check)
        assert f"`{name}`" in finding["message"]
    follow(home, finding)
    assert findings(home, "key_unused") == []


def test_a_writable_collection_with_no_owner_is_reported(home):
    columns = {"columns": {"title": "text"}}
    declared = {"shared": columns, "owned": columns | {"owner": "user"}, "frozen": columns | {"read_only": True}}
    configure(home, collections={"config": {"collections": declared}})
    [finding] = findings(home, "plugin_says", ("--only", "collections"))
    assert "collection shared" in finding["message"] and "`owner`" in finding["fix"]


def test_names_and_schemas_that_clients_reject_are_reported(home):
    tools = [tool("x" * 50), tool("has space"), tool("listy", inputSchema={"type": "array"}), tool("fine")]
    found = findings(configure(home, puppet={"config": {"tools": tools}}), "catalog")
    reported = [each["name"] for each in tools if any(each["name"] in finding["message"] for finding in found)]
    assert reported == ["x" * 50, "has space", "listy"]


def test_a_secret_with_no_value_is_reported(home):
    configure(home, puppet={"secrets": {"token": {"env": "TOOLYARD_TEST_UNSET", "to": ["api.example.com"]}}})
    [finding] = findings(home, "secret")
    assert "TOOLYARD_TEST_UNSET" in finding["fix"]


def test_a_mistake_in_the_config_is_an_error_with_its_line(home):
    done = home.configure("\nunheard_of = 1\n").run("doctor", *ONLY, check=False)
    assert done.returncode == 1 and re.search(r"\b2\b.*unheard_of", done.stdout + done.stderr, re.DOTALL)
