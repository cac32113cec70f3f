"""Approval for clients that cannot ask a person: the `approved` argument."""

import json

import pytest

from support.harness import MODERN, REVISIONS, error, eventually, payload, receipt, request, text
from support.stored_journal import entry_for

TOOLS = """
[[plugins.puppet.config.tools]]
name = "declared"
inputSchema = { type = "object", additionalProperties = false, properties = { n = { type = "integer" } } }
_meta = { "toolyard/approval" = true }

[[plugins.puppet.config.tools]]
name = "undeclared"
inputSchema = { type = "object" }
"""
ARGUMENTS = {"read": {"steps": []}, "write": {"steps": []}, "declared": {}, "undeclared": {}}


def serve(home, config=""):
    return home.drop("puppet").configure(config + TOOLS).stdio("--only", "puppet")


@pytest.mark.parametrize(
    ("config", "guarded"),
    [
        ("", "declared"),
        ("[plugins.puppet]\napprove = []", "declared"),
        ('[plugins.puppet]\napprove = ["puppet-r*"]', "declared read"),
        ('[plugins.puppet]\napprove = "writes"', "declared write undeclared"),
        ('approve = "writes"', "declared write undeclared"),
        ('approve = ["*-read"]\n[plugins.puppet]\napprove = ["*-write"]', "declared read write"),
    ],
)
def test_exactly_the_tools_that_need_approval_gain_the_argument_and_demand_it(home, config, guarded):
    server = serve(home, config)
    tools = server.tools()
    for name, arguments in ARGUMENTS.items():
        schema, result = tools[f"puppet-{name}"]["inputSchema"], server.call(f"puppet-{name}", arguments)
        if name in guarded.split():
            assert schema["properties"]["approved"]["type"] == "boolean"
            assert "approved" not in schema.get("required", [])
            assert error(result)["code"] == "APPROVAL_REQUIRED"
            assert receipt(server.call(f"puppet-{name}", arguments | {"approved": True}))["ok"]
        else:
            assert "approved" not in schema.get("properties", {}) and receipt(result)["ok"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_no_guest_code_runs_until_approved_is_true(home, tmp_path, revision):
    (folder := tmp_path / "out").mkdir()
    grant = f'dirs = [{{ host = "{folder}", guest = "/out", write = true }}]'
    server = serve(home, f'[plugins.puppet]\napprove = "writes"\n{grant}')
    steps = {"steps": [{"write": ["/out/ran", "yes"]}]}
    for extra in ({}, {"approved": False}):
        refused = server.call("puppet-write", steps | extra, revision=revision)
        assert error(refused)["code"] == "APPROVAL_REQUIRED" and "approved: true" in error(refused)["message"]
    for almost in ("true", 1, None, [True]):
        params = {"name": "puppet-write", "arguments": steps | {"approved": almost}}
        answer = server.rpc("tools/call", params, revision=revision)
        assert "error" in answer or answer["result"]["isError"]
    assert list(folder.iterdir()) == []
    assert (entry := entry_for(home, refused))["outcome"] == "refused" and "approval" not in entry

    approved = server.call("puppet-write", steps | {"approved": True}, revision=revision)
    assert (folder / "ran").read_text() == "yes"
    assert entry_for(home, approved)["approval"] == "argument"
    assert error(server.call("puppet-write", steps, revision=revision))["code"] == "APPROVAL_REQUIRED"


def test_the_plugin_is_not_handed_an_argument_that_the_host_added(home):
    server = serve(home)
    assert payload(server.call("puppet-declared", {"n": 1, "approved": True})) == {"n": 1}
    own = server.call("puppet-undeclared", {"approved": True})
    assert json.loads(text(own)) == {"approved": True} and "approval" not in entry_for(home, own)


def test_approved_given_twice_is_refused(home):
    server = serve(home)
    sent = request("tools/call", {"name": "puppet-declared", "arguments": "@"}, MODERN)
    server.send(json.dumps(sent).replace('"@"', '{"approved":false,"approved":true}').encode() + b"\n")
    assert error(server.answer_to(sent)["result"])["code"] == "INVALID_ARGUMENTS"


def test_a_new_approve_rule_binds_a_running_host(home):
    server = serve(home)
    assert receipt(server.call("puppet-write", {"steps": []}))["ok"]
    home.configure('approve = "writes"' + TOOLS)
    eventually(lambda: server.call("puppet-write", {"steps": []}).get("isError"))


def test_the_command_line_needs_approval_too(home):
    home.drop("puppet").configure(TOOLS)
    assert error(home.call("puppet-declared", {}, "--only", "puppet"))["code"] == "APPROVAL_REQUIRED"
    assert payload(home.call("puppet-declared", {"approved": True}, "--only", "puppet")) == {}
