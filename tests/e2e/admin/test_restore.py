"""`toolyard restore` puts a backup in place without giving back rights that were taken away since."""

import json
import re
import shutil

import pytest

from support.harness import CACHE, PATIENCE, eventually, payload, receipt
from support.protected_packages import tree
from support.sandboxed import code, configure, folder, said
from support.sign_in_flow import Flow, refusal
from support.stored_journal import calls, damage, request_ids, segments
from support.write_load import create

ONLY = ("--only", "echo")


@pytest.fixture
def backup(tmp_path):
    """Where a test keeps its backup."""
    return tmp_path / "monday"


def restore(home, backup):
    """What it says that it kept, and what it warns of."""
    printed = home.run("restore", backup).stdout
    return ["\n".join(re.findall(rf"(?m)^{label}: (.*)$", printed)) for label in ["Kept", "Warning"]]


def admitted(home, **tokens):
    """The names of those tokens that a new host accepts."""
    server = home.http(*ONLY)
    statuses = {name: server.status_for(token) for name, token in tokens.items()}
    assert server.stop() == 0 and set(statuses.values()) <= {200, 401}
    return {name for name, status in statuses.items() if status == 200}


def checks(home):
    findings = home.findings(*ONLY)
    return {finding["check"]: finding["severity"] for finding in findings}


def post(home, title):
    return home.call("create_posts", {"fields": {"title": title}}, "--only", "collections")


def titles(home):
    return [row["title"] for row in payload(home.call("list_posts", {}, "--only", "collections"))]


@pytest.fixture
def tokens(home, backup):
    """Two keys that are in the backup, of which `stolen` has been revoked since."""
    tokens = {name: home.drop("echo").key(name) for name in ["laptop", "stolen"]}
    home.run("backup", backup)
    home.run("key", "revoke", "stolen")
    return tokens


def test_the_backup_takes_the_homes_place_and_what_was_there_is_set_aside(home, backup):
    post(home.drop("echo").configure("# Monday\n[plugins.echo]\n"), "monday")
    home.run("backup", backup)
    saved = tree(backup)
    post(home.drop("probe").configure("# Tuesday\n[plugins.echo]\n"), "tuesday")

    assert restore(home, backup) == ["", ""]
    assert titles(home) == ["monday"] and "# Monday" in home.config_text()
    assert [path.name for path in home.path.glob("plugins/*")] == ["echo.wasm"]
    [replaced] = home.path.glob("replaced/*")
    assert "# Tuesday" in (replaced / "toolyard.toml").read_text()
    assert (replaced / "plugins/probe.wasm").exists() and (replaced / "data/collections.db").exists()
    assert tree(backup) == saved


def test_the_log_of_a_killed_hosts_database_is_not_applied_to_the_restored_one(home, backup):
    post(home, "monday")
    home.run("backup", backup)
    server = home.stdio("--only", "collections")
    payload(create(server, "tuesday"))
    server.kill()
    restore(home, backup)
    assert titles(home) == ["monday"]


def test_a_second_restore_sets_aside_its_own_and_still_keeps_the_revocation(home, backup, tokens):
    for _ in range(2):
        assert "stolen" in restore(home, backup)[0]
    assert len(list(home.path.glob("replaced/*"))) == 2
    assert admitted(home, **tokens) == {"laptop"}


def test_the_homes_journal_goes_on_and_records_the_restore(home, backup):
    results = [post(home, "monday")]
    home.run("backup", backup)
    results.append(post(home, "tuesday"))
    (checkpoint := backup.with_name("checkpoint.json")).write_text(home.run("receipts", "checkpoint").stdout)
    restore(home, backup)
    results.append(post(home, "wednesday"))
    assert request_ids(calls(home)) == [receipt(result)["request_id"] for result in results]
    assert len(home.entries("--kind", "restored")) == 1 and damage(home, "--checkpoint", checkpoint) == []


@pytest.mark.parametrize("journal", ["damaged", "another home's"])
def test_a_journal_that_cannot_go_on_gives_way_to_the_backups(home, make_home, backup, journal):
    monday = post(home, "monday")
    home.run("backup", backup)
    target = home if journal == "damaged" else make_home()
    post(target, "tuesday")
    if journal == "damaged":
        segments(home)[0].unlink()
    restore(target, backup)
    assert request_ids(calls(target)) == [receipt(monday)["request_id"]]
    assert len(target.entries("--kind", "restored")) == 1 and damage(target) == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_nothing_is_restored_under_a_running_host(home, backup, tokens, transport):
    server = getattr(home, transport)(*ONLY)
    assert server.tools(**{"token": tokens["laptop"]} if transport == "http" else {})
    done = home.run("restore", backup, check=False, timeout=PATIENCE)
    assert done.returncode == 1 and "host" in done.stderr, done.stderr
    assert not (home.path / "replaced").exists() and "stolen" not in home.run("key", "list").stdout
    server.stop()
    restore(home, backup)


@pytest.mark.parametrize("source", ["absent", "empty", "papers", "papers/letter.txt", "home0"])
def test_what_is_no_backup_is_refused_and_nothing_moves(home, tmp_path, source):
    (tmp_path / "empty").mkdir()
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/letter.txt").write_text("Dear Ann")
    home.key("laptop")
    keys = (home.path / "keys.json").read_text()
    done = home.run("restore", tmp_path / source, check=False)
    assert done.returncode == 1 and source in done.stderr, done.stderr
    assert not (home.path / "replaced").exists() and (home.path / "keys.json").read_text() == keys


@pytest.mark.parametrize("keys_file", ["whole", "lost", "damaged"])
def test_a_key_that_was_revoked_since_stays_revoked(home, backup, tokens, keys_file):
    if keys_file == "lost":
        (home.path / "keys.json").unlink()
    elif keys_file == "damaged":
        (home.path / "keys.json").write_text('{"version": 1, "keys": [{"id"')
    kept, _ = restore(home, backup)
    assert "stolen" in kept and "laptop" not in kept
    assert admitted(home, **tokens) == {"laptop"}


def test_a_revoked_key_stays_revoked_although_a_new_one_has_its_name(home, backup, tokens):
    home.key("stolen")
    assert "stolen" in restore(home, backup)[0]
    assert admitted(home, **tokens) == {"laptop"}


@pytest.mark.parametrize("target", ["a new home", "a home that lost its keys and journal"])
def test_where_revocations_cannot_be_seen_it_names_the_keys_that_work_again(home, make_home, backup, tokens, target):
    if target == "a new home":
        home = make_home()
    else:
        (home.path / "keys.json").unlink()
        shutil.rmtree(home.path / "data")
    _, warnings = restore(home, backup)
    assert "stolen" in warnings and "laptop" in warnings
    assert admitted(home, **tokens) == {"laptop", "stolen"}


def test_grants_and_secrets_that_were_taken_away_since_stay_away(home, backup, tmp_path):
    for name in ["kept", "gone"]:
        (tmp_path / name).mkdir()
        home.drop("puppet").run("grant", "puppet", "dir", tmp_path / name, "--guest", f"/{name}")
        home.run("grant", "puppet", "net", f"{name}.example.com")
        home.run("secret", "set", "puppet", name, "--to", f"{name}.example.com", input=f"value-of-{name}")
    home.run("grant", "puppet", "sql")
    home.run("grant", "puppet", "sampling")
    home.run("backup", backup)
    for grant in [["dir", tmp_path / "gone"], ["net", "gone.example.com"], ["sql"], ["sampling"]]:
        home.run("grant", "puppet", *grant, "--revoke")
    home.run("secret", "remove", "puppet", "gone")
    home.run("grant", "puppet", "net", "later.example.com")

    assert "puppet" in restore(home, backup)[0]
    puppet = home.settings()["plugins"]["puppet"]
    assert (puppet["net"], list(puppet["secrets"])) == (["kept.example.com"], ["kept"]) and not puppet.get("sampling")
    assert list(tree(home.path / "secrets").values()) == [b"value-of-kept"]
    said(home.call("puppet-read", {"steps": [{"list": "/kept"}]}))
    for step in [{"list": "/gone"}, {"sql": "SELECT 1"}]:
        assert code(home.call("puppet-read", {"steps": [step]})) == "PERMISSION_DENIED"


def test_a_folder_that_was_made_read_only_since_cannot_be_written(home, backup, tmp_path):
    (files := tmp_path / "files").mkdir()
    configure(home.drop("puppet"), puppet={"dirs": [folder(files, write=True)]}).run("backup", backup)
    configure(home, puppet={"dirs": [folder(files)]})
    assert "puppet" in restore(home, backup)[0]
    assert code(home.call("puppet-write", {"steps": [{"write": ["/data/file", "x"]}]})) == "PERMISSION_DENIED"


def test_a_bundled_plugins_default_grant_that_was_revoked_since_stays_revoked(home, backup):
    post(home, "monday")
    home.run("backup", backup)
    home.run("grant", "collections", "sql", "--revoke")
    assert "collections" in restore(home, backup)[0]
    assert "create_posts" not in home.run("tools", "--only", "collections", check=False).stdout


@pytest.mark.parametrize(
    ("setting", "before", "after"),
    [
        ("plugins.echo.tools", None, '{ deny = ["echo-echo"] }'),
        ("plugins.echo.tools", '{ allow = ["*"] }', '{ allow = ["echo-e*"] }'),
        ("plugins.echo.enabled", None, "false"),
        ("plugins.echo.read_only", None, '["echo-*"]'),
        ("plugins.echo.approve", None, '["echo-*"]'),
        ("plugins.echo.approval", None, '"person"'),
        ("approve", None, '"writes"'),
        ("approval", '"auto"', '"person"'),
        ("admin_tools", None, "false"),
        ("http.anonymous", '{ servers = ["*"] }', None),
        ("http.allowed_origins", '["https://a.example", "https://b.example"]', '["https://a.example"]'),
        ('sources."registry.example".plain_http', "true", "false"),
    ],
)
def test_a_setting_that_was_tightened_since_stays_so(home, backup, setting, before, after):
    def set_to(value):
        return home.configure('plugins.echo.prefix = "echo-"\n' + (f"{setting} = {value}\n" if value else ""))

    def current():
        value = home.settings()
        for quoted, bare in re.findall(r'"([^"]+)"|(\w+)', setting):
            value = value.get(quoted or bare, {})
        return value

    home.drop("echo")
    set_to(before).run("backup", backup)
    set_to(after)
    tightened = current()
    kept, _ = restore(home, backup)
    assert current() == tightened and kept


@pytest.mark.parametrize("config", ["lost", "damaged"])
def test_without_a_config_to_compare_with_it_restores_the_backups_and_warns(home, backup, config):
    home.drop("echo").run("grant", "echo", "net", "api.example.com")
    home.run("backup", backup)
    if config == "lost":
        (home.path / "toolyard.toml").unlink()
    else:
        home.configure("[plugins.echo")
    assert restore(home, backup)[1]
    assert home.settings()["plugins"]["echo"]["net"] == ["api.example.com"]


def test_a_plugin_that_was_switched_off_since_stays_off(home, backup):
    home.drop("echo").run("backup", backup)
    said(home.call("yard-disable_server", {"server": "echo"}, "--admin", *ONLY))
    assert "echo" in restore(home, backup)[0]
    assert "echo-echo" not in home.stdio(*ONLY).tools()


def test_a_longer_retention_stays_and_older_plugin_settings_get_a_warning(home, backup):
    home.configure('[journal]\nkeep = "1d"').run("backup", backup)
    home.configure('[journal]\nkeep = "7y"\n[plugins.collections.config]\nread_only = true')
    kept, warnings = restore(home, backup)
    assert "`journal`" in kept and "plugins.collections.config" in warnings
    assert '"7y"' in home.config_text()


def test_a_sign_in_that_has_ended_since_stays_ended(home, backup):
    flow = Flow(home)
    ended, lasting = flow.sign_in(), flow.sign_in()
    home.run("backup", backup)
    # A refresh token that comes twice ends its sign-in.
    flow.end(ended)
    flow.server.stop()
    assert restore(home, backup)[0]
    flow.start()
    assert not flow.admits(ended) and refusal(flow.refresh(ended)) == "invalid_grant"
    assert flow.admits(lasting)


def test_a_backup_that_is_used_as_a_home_works_and_warns_of_what_it_may_revive(make_home, backup, tokens):
    assert json.loads((backup / "backup.json").read_text())
    (copy := make_home()).path = backup
    (backup / "cache").symlink_to(CACHE)
    assert checks(copy).get("restored_by_hand") == "warning"
    server = copy.http(*ONLY)
    assert said(server.call("echo-echo", {"text": "hi"}, token=tokens["laptop"])) == "hi"
    eventually(lambda: re.search(r"(?i)warn.*\b(backup|restored?)\b", server.log))


def test_a_home_that_the_command_restored_has_no_such_warning(home, backup, tokens):
    before = checks(home)
    restore(home, backup)
    assert checks(home) == before and "restored_by_hand" not in before


def test_backup_names_each_database_that_it_leaves_out_and_no_password(home, backup, postgres, tmp_path):
    url = postgres.database()
    databases = {
        "own": True,
        "inside": "app.db",
        "outside": tmp_path / "shop.db",
        "remote": url,
        "hidden": {"env": "DB"},
    }
    for name in databases:
        home.drop("puppet", name)
    configure(home, **{name: {"sql": database} for name, database in databases.items()})
    for name in ["own", "inside", "outside"]:
        said(home.call(f"{name}-write", {"steps": [{"sql": "CREATE TABLE t (a)"}]}, "--only", name))
    done = home.run("backup", backup, env={"DB": url})
    left_out = dict(re.findall(r"(?m)^Left out: ([\w-]+): (.*)$", done.stderr))
    assert left_out.keys() == {"outside", "remote", "hidden"}
    assert str(tmp_path / "shop.db") in left_out["outside"] and url.partition("@")[2] in left_out["remote"]
    assert "password-of" not in done.stdout + done.stderr
