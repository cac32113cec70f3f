"""The skills that the host makes of a plugin's resources."""

import hashlib
import json

import pytest

from support.harness import eventually, guest
from support.mcp_fixtures import logged
from support.mcp_wire import Client, serve

ROOT = "skill://review"
MAIN, CHECKLIST = f"{ROOT}/SKILL.md", f"{ROOT}/references/checklist.md"
EXAMPLE = f"{ROOT}/references/examples/short.md"


@pytest.fixture(scope="module")
def server(module_home):
    return serve(module_home.drop("conformance").drop("echo"), "http", keys=True)


@pytest.fixture(scope="module")
def client_with(module_home, server):
    """Makes a client whose key has these options."""

    def make(*flags):
        token = module_home.key("key-" + hashlib.sha256(repr(flags).encode()).hexdigest()[:8], *flags)
        eventually(lambda: server.status_for(token) == 200)
        return Client(server, token=token)

    return make


@pytest.fixture(scope="module")
def client(client_with):
    client = client_with()
    client.call("conformance-greet", {"name": "Ada"})
    return client


def children(client, uri):
    listed = client.result("resources/directory/read", {"uri": uri})["resources"]
    return {child["uri"]: child["mimeType"] for child in listed}


def test_a_skill_lists_each_file_with_the_digest_and_size_of_what_is_read(client):
    listing = client.result("skills/list")
    [skill] = listing["skills"]
    assert (skill["uri"], skill["frontmatter"]) == (MAIN, {"name": "review", "description": "Reviews a change."})
    assert sorted(file["uri"] for file in skill["resources"]) == [MAIN, CHECKLIST, EXAMPLE]
    for file in skill["resources"]:
        data = client.result("resources/read", {"uri": file["uri"]})["contents"][0]["text"].encode()
        assert (file["digest"], file["size"]) == (f"sha256:{hashlib.sha256(data).hexdigest()}", len(data))
    assert client.result("skills/get", {"uri": MAIN})["skill"] == skill and listing["cacheScope"] == "private"


def test_a_folder_lists_what_is_directly_in_it(client):
    assert children(client, ROOT) == {MAIN: "text/markdown", f"{ROOT}/references": "inode/directory"}
    assert list(children(client, f"{ROOT}/references")) == [CHECKLIST, f"{ROOT}/references/examples"]


@pytest.mark.parametrize(
    ("method", "uri"),
    [("skills/get", uri) for uri in (ROOT, CHECKLIST, "skill://other/SKILL.md", "test://static-text")]
    + [("resources/directory/read", uri) for uri in (MAIN, f"{ROOT}/", f"{ROOT}/ref", "skill://rev", "skill:/")],
)
def test_what_is_not_a_skill_or_a_folder_is_unknown(client, method, uri):
    assert client.rpc(method, {"uri": uri})["error"]["code"] == -32602


def test_to_an_older_client_a_skills_files_are_resources(client):
    older = Client(client.server, "2025-11-25", token=client.token)
    assert {MAIN, CHECKLIST, EXAMPLE} <= {each["uri"] for each in older.result("resources/list")["resources"]}
    assert older.result("resources/read", {"uri": CHECKLIST})["contents"][0]["text"] == "- Is it tested?\n"


@pytest.mark.parametrize(
    "scope", [("--servers", "echo"), ("--deny", "conformance-review"), ("--allow", "conformance-greet")], ids=" ".join
)
def test_a_skill_outside_the_scope_looks_like_one_that_does_not_exist(client, client_with, scope):
    narrow = client_with(*scope)
    assert narrow.result("skills/list")["skills"] == []
    for method, uri in [("skills/get", MAIN), ("resources/directory/read", ROOT), ("resources/read", MAIN)]:
        hidden, absent = (narrow.rpc(method, {"uri": each})["error"] for each in (uri, uri.replace("review", "absent")))
        assert json.dumps(hidden).replace("review", "absent") == json.dumps(absent)


def test_nothing_is_told_of_a_file_outside_the_scope(client, client_with):
    narrow = client_with("--deny", "conformance-skill_checklist")
    assert narrow.rpc("resources/read", {"uri": CHECKLIST})["error"]["code"] == -32602
    asked = {"skills/list": {}, "skills/get": {"uri": MAIN}, "resources/directory/read": {"uri": f"{ROOT}/references"}}
    for method, params in asked.items():
        assert CHECKLIST not in json.dumps(narrow.rpc(method, params)), method


def test_a_new_version_of_the_plugin_brings_new_digests_and_a_broken_one_costs_only_the_skill(home):
    client = Client(server := serve(home.drop("conformance"), "stdio"))
    [before] = eventually(lambda: client.result("skills/list")["skills"])
    home.put("conformance", guest("conformance", ("Is it tested?", "Is it useful?")))
    [after] = eventually(lambda: [skill for skill in client.result("skills/list")["skills"] if skill != before])
    assert [file["uri"] for file in after["resources"] if file not in before["resources"]] == [CHECKLIST]

    home.put("conformance", guest("conformance", ("---\nname: review", "---\nname: revise")))
    logged(server, MAIN, "withheld", "name")
    eventually(lambda: client.result("skills/list")["skills"] == [])
    assert "conformance-greet" in server.tools() and client.result("resources/read", {"uri": MAIN})["contents"]
    assert any(MAIN in json.dumps(finding) for finding in home.findings())
