"""An inner call has no right that its caller or the plugin's `calls` grant lacks."""

import json

import pytest

from support.harness import error, eventually, receipt
from support.mcp_wire import Client
from support.sandboxed import code, remedy
from support.stored_journal import calls
from support.toolbox_hosts import TOOLBOX, call, code_of, forward, hits, returned, run, writing

NOTHING = {"steps": []}
EVERY_TOOL = ["puppet-read", "puppet-write", "vault-read", "vault-write"]


@pytest.fixture(scope="module")
def server(module_yard):
    narrow, reader = TOOLBOX | {"calls": ["puppet-r*", "toolbox-run"]}, TOOLBOX | {"read_only": ["reader-*"]}
    return module_yard.configure(narrow=narrow, reader=reader).http()


@pytest.fixture(scope="module")
def token(server, module_yard):
    return module_yard.home.key("all")


def puppets(server, **options):
    return sorted(name for name in hits(server, "steps", 50, **options) if name in EVERY_TOOL)


def test_each_caller_finds_and_calls_only_what_its_scope_admits(server, emptied, token):
    scoped = emptied.home.key("scoped", "--servers", "toolbox,puppet", "--deny", "*-write")
    assert puppets(server, token=token) == EVERY_TOOL
    assert puppets(server, token=scoped) == ["puppet-read"]
    assert "vault" not in json.dumps(server.call("toolbox-search", {"query": "zebra"}, token=scoped))
    assert "vault-read" not in hits(server, "vault-read", token=scoped)
    assert returned(server, code_of("puppet-read", NOTHING), token=scoped) == "ok"
    for name in ["puppet-write", "vault-read", "no-such"]:
        assert returned(server, code_of(name, writing("a")), token=scoped) == "NOT_FOUND"
        assert code(forward(server, name, writing("a"), token=scoped)) == "NOT_FOUND"
    assert "vault-read" not in error(forward(server, "vault-reed", token=scoped))["message"]
    assert emptied.written() == []


def test_the_grant_narrows_the_scope_through_every_plugin_on_the_way(server, emptied, token):
    options = {"plugin": "narrow", "token": token}
    assert puppets(server, **options) == ["puppet-read"]
    for name, outcome in [("puppet-read", "ok"), ("puppet-write", "NOT_FOUND")]:
        script = code_of(name, NOTHING)
        assert returned(server, script, **options) == outcome
        assert returned(server, f"return {call('toolbox-run', {'code': script})}", **options) == outcome


def test_the_admin_tools_are_never_reached(yard):
    server = yard.configure(toolbox={"calls": ["*", "yard-*"]}).stdio("--admin")
    assert not server.call("yard-read_logs").get("isError")
    assert not [name for name in hits(server, "yard read logs", 50) if name.startswith("yard-")]
    assert returned(server, code_of("yard-read_logs")) == "NOT_FOUND"
    assert code(forward(server, "yard-read_logs")) == "NOT_FOUND"


def test_the_grant_is_taken_and_given_by_command(yard):
    home = yard.configure().home

    def attempt(name):
        return home.call("toolbox-call", {"name": name, "arguments": NOTHING}, *yard.only)

    home.run("grant", "toolbox", "calls", "*", "--revoke")
    assert code(refusal := attempt("puppet-read")) == "PERMISSION_DENIED"
    assert remedy(refusal) == ["grant", "toolbox", "calls", "*"]
    home.run("grant", "toolbox", "calls", "puppet-*")
    assert receipt(attempt("puppet-read"))["ok"] and code(attempt("vault-read")) == "NOT_FOUND"


def test_a_read_only_call_makes_only_reads(server, emptied, token):
    options = {"plugin": "reader", "token": token}
    assert returned(server, code_of("puppet-read", NOTHING), **options) == "ok"
    assert returned(server, code_of("puppet-write", writing("a")), **options) == "READ_ONLY"
    assert returned(server, code_of("toolbox-run", {"code": code_of("puppet-write", writing("a"))}), **options) == (
        "READ_ONLY"
    )
    forwarded = server.call("reader-call", {"name": "puppet-write", "arguments": writing("a")}, token=token)
    assert code(forwarded) == "READ_ONLY" and emptied.written() == []


@pytest.mark.parametrize("arguments", [{}, {"steps": "none"}])
def test_an_inner_call_is_validated_as_a_direct_one_is(server, token, arguments):
    direct = error(server.call("puppet-read", arguments, token=token))
    assert direct["code"] == "INVALID_ARGUMENTS"
    assert error(forward(server, "puppet-read", arguments, token=token)) == direct
    script = f"return {call('puppet-read', arguments)}.catch(({{ code, message }}) => ({{ code, message }}))"
    assert json.loads(returned(server, script, token=token)) == direct


def test_arguments_beside_the_name_are_refused_and_not_dropped(server, token):
    refusal = error(server.call("toolbox-call", {"name": "puppet-read", "arguments": NOTHING, "limit": 1}, token=token))
    assert refusal["code"] == "INVALID_ARGUMENTS" and "limit" in refusal["message"]


@pytest.mark.parametrize("arguments", ["'text'", "[1]", "() => {}"])
def test_arguments_that_are_no_object_fail_the_script(server, token, arguments):
    assert code(run(server, f"await tools.call('puppet-read', {arguments})", token=token)) == "SCRIPT_ERROR"


def test_each_inner_call_counts_against_the_callers_rate(server, module_yard):
    limited = module_yard.home.key("limited", "--rate", "4/hour")
    script = (
        f"const all = []; while (all.length < 5) all.push(await (() => {{ {code_of('puppet-read', NOTHING)} }})());"
    )
    assert json.loads(returned(server, script + "return all", token=limited)) == ["ok"] * 3 + ["RATE_LIMITED"] * 2
    assert server.status_for(limited) == 429


@pytest.mark.parametrize("loss", ["key", "grant", "inner plugin's folder"])
def test_a_right_that_is_lost_midway_stops_the_script(yard, loss):
    token = yard.configure().home.key("laptop")
    client = Client(yard.http(), token=token)
    slow = {"steps": [*writing("begun")["steps"], {"sleep": 600_000}]}
    script = f"await {call('puppet-write', slow)}.catch(() => {{}});\nawait {call('puppet-write', writing('after'))}"
    client.start("tools/call", {"name": "toolbox-run", "arguments": {"code": script}})
    eventually(yard.written)
    commands = {
        "key": ["key", "revoke", "laptop"],
        "grant": ["grant", "toolbox", "calls", "*", "--revoke"],
        "inner plugin's folder": ["grant", "puppet", "dir", yard.data, "--revoke"],
    }
    yard.home.run(*commands[loss])

    def ended():
        entries = calls(yard.home)
        return [each for each in entries if each["receipt"]["tool"] == "toolbox-run" and each["outcome"] != "running"]

    [outer] = eventually(ended)
    assert outer["code"] == ("SCRIPT_ERROR" if "folder" in loss else "REVOKED")
    assert outer["receipt"]["effects"] != "none" and yard.written() == ["begun"]
