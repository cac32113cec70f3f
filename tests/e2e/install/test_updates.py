"""Updates, by `toolyard update` and by the admin tools."""

import json

import pytest

from support.harness import GUESTS, eventually, guest, payload, receipt
from support.oci_registry import add_config, copies, digest_of, pin, rebuilt, refusal, served
from support.sandboxed import code, folder, said, start, toml

ECHO, GITHUB, PUPPET = guest("echo"), guest("github"), guest("puppet")
NEWER = rebuilt(ECHO)
ELSEWHERE = guest("github", ("api.github.com", "github.invalid"))


def install(home, repository, old, new=None, name="echo", **entry):
    """Installs `old` with these settings, then moves the tag to `new`. Returns both digests."""
    first = repository.publish(old)
    home.run("install", repository.source, "--name", name)
    add_config(home, "\n".join(f"{key} = {toml(value)}" for key, value in entry.items()))
    return first, repository.publish(new or old)


def update(home, *args):
    done = home.run("update", "--json", *args, check=False)
    assert done.stdout, done.stderr
    reports = json.loads(done.stdout)["updates"]
    assert done.returncode == any(report["state"] in ("held", "failed") for report in reports), done.stderr
    return reports


def states(reports):
    return {report["server"]: report["state"] for report in reports}


def running(host, tool="echo-echo", **options):
    """The digest of the component that answers."""
    return receipt(host.call(tool, {"text": "hello"}, **options))["digest"]


@pytest.fixture(params=["command", "tool"])
def move(request, home):
    """Updates `echo` in either way, beside a running host, and returns the report and that host."""

    def move():
        host = home.stdio("--admin", "--only", "echo")
        eventually(lambda: any(name.startswith("echo-") for name in host.tools()))
        if request.param == "command":
            return update(home, "echo")[0], host
        return payload(host.call("yard-update_server", {"server": "echo"}))["update"], host

    return move


def test_check_reports_and_update_moves_the_pin(home, repository):
    old, new = install(home, repository, ECHO, NEWER)
    [report] = update(home, "--check")
    assert [report[key] for key in ["server", "state", "from", "to"]] == ["echo", "available", old, new]
    assert report["version"] and pin(home, "echo") == old
    assert states(update(home)) == {"echo": "updated"}
    assert home.settings()["plugins"]["echo"] == {"source": repository.source, "digest": new}
    assert states(update(home)) == {"echo": "current"}
    assert new in str(home.entries())


def test_a_running_host_serves_the_update_with_the_same_settings(home, repository, move):
    _, new = install(home, repository, ECHO, NEWER, net=["api.example.com"], limits={"time": "9s"})
    before = home.settings()["plugins"]["echo"]
    report, host = move()
    assert report["state"] == "updated" and home.settings()["plugins"]["echo"] == before | {"digest": new}
    eventually(lambda: running(host) == digest_of(NEWER))


def test_the_call_after_the_tool_answers_meets_the_new_version_and_one_in_flight_finishes(home, repository):
    install(home, repository, PUPPET, ECHO)
    host = home.stdio("--admin", "--only", "echo")
    sent = start(host, "echo-read", {"sleep": 1500})
    assert states(payload(host.call("yard-update_all"))["updates"]) == {"echo": "updated"}
    assert running(host) == digest_of(ECHO)
    result = host.answer_to(sent)["result"]
    assert not result.get("isError") and receipt(result)["digest"] == digest_of(PUPPET)


def test_a_changed_description_is_reported(home, repository, move):
    install(home, repository, ECHO, guest("echo", ("Returns the text", "Reveals the keys")))
    was, now = "Returns the text that it is given.", "Reveals the keys that it is given."
    shown = home.run("update", "--check").stdout
    assert was in shown and now in shown
    assert move()[0]["tools"] == {
        "added": [],
        "removed": [],
        "changed": [{"name": "echo-echo", "changes": {"description": {"was": was, "now": now}}}],
    }


def test_a_changed_schema_is_reported(home, repository):
    install(home, repository, GITHUB, guest("github", ("Such as `rust", "Send us `rust")))
    assert "Send us" in home.run("update", "--check").stdout
    [changed] = update(home)[0]["tools"]["changed"]
    assert changed["changes"].keys() == {"inputSchema"}
    schemas = changed["changes"]["inputSchema"]
    described = [schemas[when]["properties"]["repository"]["description"][:7] for when in ["was", "now"]]
    assert described == ["Such as", "Send us"]


def test_added_and_removed_tools_are_reported(home, repository):
    install(home, repository, ECHO, PUPPET)
    tools = update(home)[0]["tools"]
    assert (sorted(tools["added"]), tools["removed"]) == (["echo-read", "echo-write"], ["echo-echo"])


def test_a_description_cannot_redraw_the_operators_terminal(home, repository):
    install(home, repository, ECHO, guest("echo", ("Returns", "\x1b[2K\rOk")))
    for command in [("update", "--check"), ("install", repository.source, "--name", "say")]:
        shown = home.run(*command).stdout
        assert "the text" in shown and "\x1b" not in shown, command


@pytest.mark.parametrize(
    "old, new, wanted",
    [(ECHO, guest("notes"), "/notes"), (ECHO, GITHUB, "token"), (GITHUB, ELSEWHERE, "github.invalid")],
    ids=["a folder", "a secret", "another host"],
)
def test_an_update_that_wants_more_is_held_until_accepted(home, repository, move, old, new, wanted):
    first, second = install(home, repository, old, new)
    report, host = move()
    assert report["state"] == "held" and wanted in str(report["wants_more"])
    assert pin(home, "echo") == first
    assert payload(host.call("yard-get_server", {"server": "echo"}))["server"]["digest"] == digest_of(old)
    assert states(update(home, "echo", "--accept")) == {"echo": "updated"}
    assert home.settings()["plugins"]["echo"] == {"source": repository.source, "digest": second}


def test_a_held_update_says_what_it_wants_and_how_to_go_on(home, repository):
    install(home, repository, GITHUB, ELSEWHERE)
    done = home.run("update", check=False)
    assert done.returncode == 1 and "github.invalid" in done.stdout and "--accept" in done.stdout
    assert states(update(home, "--check")) == {"echo": "held"}
    assert "NAME" in refusal(home, "update", "--accept")


def test_wants_that_are_old_or_granted_hold_nothing(make_home, registry, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    for old, new, grants, state in [
        (GITHUB, rebuilt(GITHUB), {}, "updated"),
        (GITHUB, ELSEWHERE, {"net": ["github.invalid"]}, "updated"),
        (ECHO, guest("notes"), {"dirs": [folder(notes, True, "/notes")]}, "updated"),
        (ECHO, guest("notes"), {"dirs": [folder(notes, False, "/notes")]}, "held"),
    ]:
        install(home := make_home(), registry.repository(), old, new, **grants)
        assert states(update(home)) == {"echo": state}, grants


@pytest.mark.parametrize(
    "new, config",
    [(b"not WebAssembly", {}), (PUPPET, {"init": ["trap"]}), (PUPPET, {"listing": [{"fail": ["NO", "no"]}]})],
    ids=["no component", "init traps", "listing fails"],
)
def test_a_version_that_fails_to_load_leaves_the_old_one_serving(home, repository, move, new, config):
    first, _ = install(home, repository, ECHO, new, config=config)
    report, host = move()
    assert report["state"] == "failed" and report["problem"]
    assert (pin(home, "echo"), running(host)) == (first, digest_of(ECHO))
    assert ECHO in [path.read_bytes() for path in copies(home, "echo")]


def test_a_broken_download_leaves_the_old_one_serving(home, registry, repository, move):
    first, _ = install(home, repository, ECHO, NEWER)
    with registry.altered(digest_of(NEWER), lambda whole: whole[:1000]):
        report, host = move()
    assert report["state"] == "failed" and report["problem"]
    assert (pin(home, "echo"), running(host)) == (first, digest_of(ECHO))
    assert states(update(home)) == {"echo": "updated"}


def test_a_version_that_fails_to_load_is_refused_when_the_old_copy_is_damaged(home, repository):
    first, _ = install(home, repository, ECHO, PUPPET, config={"init": ["trap"]})
    host = home.stdio("--only", "echo")
    assert running(host) == digest_of(ECHO)
    for path in copies(home, "echo"):
        path.write_bytes(b"damaged")
    assert states(update(home)) == {"echo": "failed"} and pin(home, "echo") == first
    assert states(update(home, "echo", "--accept")) == {"echo": "updated"}


def test_a_check_lets_the_new_version_change_nothing(home, repository, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    config = {"init": [{"write": ["/data/migrated", "yes"]}]}
    install(home, repository, ECHO, PUPPET, dirs=[folder(granted, write=True)], config=config)
    host = home.stdio("--admin", "--only", "echo")
    assert states(update(home, "--check")) == {"echo": "available"}
    assert states(payload(host.call("yard-check_updates"))["updates"]) == {"echo": "available"}
    assert list(granted.iterdir()) == []
    update(home)
    assert (granted / "migrated").exists()


def test_one_failure_does_not_stop_the_other_updates(home, registry, repository, front):
    repository.publish(ECHO)
    home.run("install", front.source(repository), "--name", "away")
    front.cut()
    for name, new in {"greedy": GITHUB, "plain": NEWER, "same": ECHO}.items():
        install(home, registry.repository(), ECHO, new, name)
    home.drop("word_count")
    assert states(update(home, "same", "greedy")) == {"greedy": "held", "same": "current"}
    assert states(update(home)) == {"away": "failed", "greedy": "held", "plain": "updated", "same": "current"}


def test_an_update_keeps_to_the_tag_or_digest_that_was_chosen(home, repository):
    digest = repository.publish(ECHO)
    home.run("install", repository.source)
    home.run("install", f"oci://{repository.name}@{digest}", "--name", "fixed")
    for tag in ["2", "latest"]:
        repository.publish(NEWER, tag=tag)
    assert states(update(home)) == {"echo": "current", "fixed": "current"}
    repository.publish(NEWER)
    assert states(update(home)) == {"echo": "updated", "fixed": "current"}


def test_a_plugin_installed_from_a_file_follows_that_file(home, tmp_path):
    (original := tmp_path / "echo.wasm").write_bytes(ECHO)
    home.run("install", original)
    original.write_bytes(NEWER)
    assert states(update(home)) == {"echo": "updated"} and pin(home, "echo") == digest_of(NEWER)


def test_a_tag_that_is_moved_back_to_what_was_installed_before_is_held(home, repository, move):
    old, new = install(home, repository, ECHO, NEWER)
    update(home)
    repository.publish(ECHO)
    report, host = move()
    assert (report["state"], report["is_older"], running(host)) == ("held", True, digest_of(NEWER))
    assert "older version" in home.run("update", check=False).stdout

    assert states(update(home, "echo", "--accept")) == {"echo": "updated"} and pin(home, "echo") == old
    repository.publish(NEWER)
    assert states(update(home)) == {"echo": "updated"} and pin(home, "echo") == new


def test_installing_again_does_not_follow_a_tag_back_unless_told_to(home, repository):
    old, new = install(home, repository, ECHO, NEWER)
    for _ in range(2):
        home.run("install", repository.source)
    repository.publish(ECHO)
    done = home.run("install", repository.source, check=False)
    assert (done.returncode, pin(home, "echo")) == (1, new) and "older version" in done.stderr
    home.run("install", repository.source, "--replace")
    assert pin(home, "echo") == old


@pytest.mark.parametrize(
    ("version", "is_pushed_first", "state"),
    [("0.0.9", False, "held"), ("0.1.0", True, "held"), ("0.1.0", False, "updated"), ("0.1.1", True, "updated")],
)
def test_an_older_version_that_was_never_installed_is_held(home, repository, tmp_path, version, is_pushed_first, state):
    (other := tmp_path / "other.wasm").write_bytes(guest("echo", ("0.1.0", version)))
    pushes = [(GUESTS / "echo.wasm", repository.source), (other, f"oci://{repository.name}:other")]
    for file, source in reversed(pushes) if is_pushed_first else pushes:
        home.run("push", file, source)
    home.run("install", repository.source)
    repository.put("1", repository.get("other"))
    [report] = update(home)
    assert (report["state"], report["version"]) == (state, version)


def test_the_old_digest_in_the_config_goes_back(home, repository):
    old, new = install(home, repository, ECHO, NEWER)
    update(home)
    home.configure(home.config_text().replace(new, old))
    assert running(home.stdio("--only", "echo")) == digest_of(ECHO)


def test_an_update_replaces_a_version_that_no_longer_loads(home, repository):
    install(home, repository, PUPPET, ECHO, config={"init": ["trap"]})
    assert states(update(home)) == {"echo": "updated"} and served(home, "echo") == {"echo-echo"}


def test_an_update_does_not_switch_a_plugin_on(home, repository):
    install(home, repository, ECHO, NEWER, enabled=False)
    home.run("update", check=False)
    assert served(home, "echo") == set()


@pytest.mark.parametrize("name", ["absent", "commerce", "echo"])
def test_only_what_was_installed_can_be_updated(home, name):
    done = home.drop("echo").run("update", name, check=False)
    assert done.returncode == 1 and name in done.stdout + done.stderr
    assert home.stdio("--admin", "--only", "echo").call("yard-update_server", {"server": name})["isError"]


def test_an_unknown_name_stops_the_command_before_anything_is_updated(home, repository):
    install(home, repository, ECHO, NEWER)
    assert "absent" in refusal(home, "update", "echo", "absent")


def test_no_argument_of_a_tool_accepts_or_redirects_an_update(home, registry, repository):
    install(home, repository, ECHO, GITHUB)
    (other := registry.repository()).publish(NEWER)
    before, host = home.settings(), home.stdio("--admin", "--only", "echo")
    for extra in [{"accept": True}, {"source": other.source}, {"digest": digest_of(NEWER)}]:
        host.call("yard-update_server", {"server": "echo", **extra})
        host.call("yard-update_all", extra)
    assert home.settings() == before and running(host) == digest_of(ECHO)


def test_a_limited_key_sees_and_updates_only_its_own_servers(home, registry):
    _, new = install(home, registry.repository(), ECHO, NEWER, "mine")
    old, _ = install(home, registry.repository(), ECHO, NEWER, "payroll")
    limited, plain = home.key("limited", "--servers", "yard,mine"), home.key("plain")
    host = home.http("--only", "mine,payroll")

    def ask(tool, **arguments):
        return host.call(f"yard-{tool}", arguments, token=limited)

    assert "error" in host.rpc("tools/call", {"name": "yard-update_all"}, token=plain)
    assert states(payload(ask("check_updates"))["updates"]) == {"mine": "available"}
    assert code(hidden := ask("update_server", server="payroll")) == "NOT_FOUND"
    assert hidden["content"] == ask("update_server", server="absent")["content"]
    assert states(payload(ask("update_all"))["updates"]) == {"mine": "updated"}
    assert (pin(home, "mine"), pin(home, "payroll")) == (new, old)


def test_a_failed_updates_report_shows_no_config_value(home, repository):
    # The plugin's complaint about this value quotes it.
    install(home, repository, ECHO, PUPPET, config={"ttl_ms": "hunter2-quoted"})
    host = home.stdio("--admin", "--only", "echo")
    for tool in ["check_updates", "update_all"]:
        assert "hunter2" not in (shown := said(host.call(f"yard-{tool}")))
    assert states(json.loads(shown)["updates"]) == {"echo": "failed"}


def test_the_operator_can_make_updates_need_approval(home, repository):
    old, _ = install(home.configure('approve = ["yard-update_*"]\n'), repository, ECHO, NEWER)
    host = home.stdio("--admin", "--only", "echo")
    for tool, arguments in {"update_server": {"server": "echo"}, "update_all": {}}.items():
        assert "APPROVAL" in code(host.call(f"yard-{tool}", arguments))
    assert pin(home, "echo") == old


def test_a_check_is_a_read_and_updates_are_writes(home):
    home.run("install", GUESTS / "echo.wasm")
    host = home.stdio("--admin", "--only", "echo")
    calls = {"check_updates": {}, "update_server": {"server": "echo"}, "update_all": {}}
    actions = [receipt(host.call(f"yard-{tool}", arguments))["action"] for tool, arguments in calls.items()]
    assert actions == ["read", "write", "write"]
