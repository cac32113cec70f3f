"""Changes to keys, grants, config and plugins are entries, however they were made."""

import hashlib
import json

from support.harness import GUESTS, eventually, guest, receipt
from support.stored_journal import damage, folder, stored_bytes
from support.stored_keys import edit_keys


def changes(home, name):
    """The kinds of the entries about `name`, with what each says is now in force, or was."""
    entries = [entry for entry in home.entries() if entry.get("name") == name]
    return [(entry["kind"], entry.get("now", entry.get("was"))) for entry in entries]


def kinds(home, name):
    return [kind for kind, _ in changes(home, name)]


def test_a_revoked_keys_access_can_still_be_looked_up(home):
    home.key("temp", "--user", "ann", "--servers", "notes", "--deny", "notes-delete*", "--expires", "1d")
    home.run("key", "revoke", "temp")
    (added, terms), (removed, last_terms) = changes(home, "temp")
    assert (added, removed, terms) == ("key_added", "key_removed", last_terms)
    assert (terms["user"], terms["servers"], terms["tools"]) == ("ann", ["notes"], {"deny": ["notes-delete*"]})
    assert terms["expires"] and damage(home) == []


def test_grants_made_by_command_are_recorded(home):
    home.drop("probe")
    home.run("grant", "probe", "net", "api.example.com")
    home.run("grant", "probe", "sql")
    home.run("grant", "probe", "net", "api.example.com", "--revoke")
    granted = [(now.get("net") or None, now.get("sql")) for kind, now in changes(home, "probe") if "grants" in kind]
    assert granted == [(["api.example.com"], None), (["api.example.com"], True), (None, True)]


def test_secrets_and_plugin_settings_are_recorded_without_their_values(home):
    home.drop("probe").configure('[plugins.probe]\nconfig = { password = "swordfish" }\n')
    for value in ("marzipan", "tangerine"):
        home.run("secret", "set", "probe", "token", "--to", "api.example.com", input=value)
    assert kinds(home, "probe") == ["grants_added", "grants_changed"]
    assert "api.example.com" in json.dumps(changes(home, "probe")[0][1]["secrets"])

    config = home.config_text()
    home.configure(config.replace("swordfish", "periwinkle")).key("key")
    assert kinds(home, "plugins.probe") == ["config_added", "config_changed"]
    recorded = stored_bytes(home) + (home.path / "data/recorded.json").read_bytes()
    assert [word for word in (b"swordfish", b"marzipan", b"tangerine", b"periwinkle") if word in recorded] == []


def test_edits_by_hand_are_recorded_once_by_the_hosts_that_are_running(home):
    home.drop("probe").key("laptop", "--servers", "echo")
    servers = [home.stdio("--only", "probe"), home.http("--only", "probe"), home.http("--only", "probe")]
    servers[0].call("probe-recall")

    edit_keys(home, lambda keys: keys[0].update(servers=["*"]))
    eventually(lambda: kinds(home, "laptop") == ["key_added", "key_changed"])
    edit_keys(home, lambda keys: keys[0].update(hash="0" * 64))
    eventually(lambda: len(kinds(home, "laptop")) == 3)
    home.configure('[http]\nanonymous = { servers = ["probe"] }\n[plugins.probe]\nsql = true\n')
    eventually(lambda: "grants_added" in kinds(home, "probe"))
    for server in servers:
        server.stop()

    assert kinds(home, "laptop") == ["key_added", "key_changed", "key_changed"]
    assert changes(home, "laptop")[1][1]["servers"] == ["*"]
    assert changes(home, "host") == [("config_added", {"http": {"anonymous": {"servers": ["probe"]}}})]
    assert kinds(home, "probe").count("grants_added") == 1 and damage(home) == []


def test_edits_made_while_no_host_ran_are_recorded_when_one_starts(home):
    home.drop("probe").configure("[plugins.probe]\nsql = true\n").key("gone")
    edit_keys(home, lambda keys: keys[0].update(id="0123abcd", name="smuggled"))
    home.configure('approve = "writes"\n')
    home.call("probe-recall", {}, "--only", "probe")
    assert kinds(home, "gone") == ["key_added", "key_removed"] and kinds(home, "smuggled") == ["key_added"]
    assert "grants_removed" in kinds(home, "probe")
    assert changes(home, "host") == [("config_added", {"approve": "writes"})]


def test_a_short_lived_command_records_the_plugin_that_it_ran(make_home):
    for _ in range(10):
        home = make_home().drop("echo")
        digest = receipt(home.call("echo-echo", {"text": "hi"}, "--only", "echo"))["digest"]
        assert changes(home, "echo") == [("plugin_added", {"digest": digest})]


def test_plugins_are_recorded_by_digest_as_they_come_change_and_go(home):
    def digest(guest):
        return {"digest": "sha256:" + hashlib.sha256((GUESTS / f"{guest}.wasm").read_bytes()).hexdigest()}

    home.drop("echo", "mine").stdio("--only", "mine")
    eventually(lambda: kinds(home, "mine"))
    home.put("mine", guest("probe"))
    eventually(lambda: len(kinds(home, "mine")) == 2)
    (home.path / "plugins/mine.wasm").unlink()
    eventually(lambda: len(kinds(home, "mine")) == 3)
    assert changes(home, "mine") == [
        ("plugin_added", digest("echo")),
        ("plugin_changed", digest("probe")),
        ("plugin_removed", digest("probe")),
    ]


def test_nothing_is_recorded_when_nothing_has_changed(home):
    home.drop("echo").drop("probe").configure("[plugins.probe]\nsql = true\n")
    server = home.stdio("--only", "echo,probe")
    eventually(lambda: len(home.entries("--kind", "plugin_added")) == 2)
    server.stop()
    before = home.entries()
    home.configure("# A comment.\n[plugins.probe]\nsql=true\n")
    for only in ("echo", "probe", "echo,probe"):
        home.run("tools", "--only", only)
    assert home.entries() == before


def test_a_journal_started_anew_says_who_has_access(home):
    home.key("old")
    folder(home).rename(home.path / "archived")
    home.key("new")
    assert sorted(entry["name"] for entry in home.entries() if entry["kind"].startswith("key_")) == ["new", "old"]
