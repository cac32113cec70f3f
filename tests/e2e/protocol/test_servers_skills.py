"""A server's skills, passed on."""

import contextlib
import hashlib
import json
import sys

import pytest

from support.harness import MODERN, ROOT, eventually, run_client
from support.mcp_fixtures import logged
from support.mcp_wire import Client
from support.protected_packages import write
from support.sandboxed import configure
from support.upstream_servers import Program, front, upstream

DIGEST = "sha256:" + hashlib.sha256(b"text").hexdigest()
CAPABILITIES = {"tools": {}, "resources": {}, "extensions": {"io.modelcontextprotocol/skills": {"directoryRead": True}}}


def file(uri, **changes):
    return {"uri": uri, "digest": DIGEST, "size": 4} | changes


def skill(name, description="Does a thing.", **changes):
    uri = f"skill://{name}/SKILL.md"
    frontmatter = {"name": name.rpartition("/")[2], "description": description}
    return {"uri": uri, "frontmatter": frontmatter, "resources": [file(uri)]} | changes


def with_skills(mock, listed, unlisted=()):
    """Has the mock serve these skills, whose files it does not list as resources."""
    usual = mock.dispatch

    def dispatch(method, exchange):
        uri = exchange.params.get("uri")
        found = [each for each in [*unlisted, *listed] if each.get("uri") == uri]
        results = {
            "server/discover": {"supportedVersions": [MODERN], "capabilities": CAPABILITIES},
            "resources/list": {"resources": []},
            "resources/read": {"contents": [{"uri": uri, "text": "text"}]},
            "resources/directory/read": {"resources": [{"uri": f"{uri}/today.md", "name": "today.md"}]},
            "skills/list": {"skills": listed},
            "skills/get": found and {"skill": found[0]},
        }
        return exchange.result(results[method]) if results.get(method) else usual(method, exchange)

    mock.dispatch = dispatch
    return mock


def test_the_python_sdks_skills_reach_the_npm_client_as_they_do_directly(home, tmp_path):
    files = {
        "tea/SKILL.md": "---\nname: tea\ndescription: Brews thé.\nmetadata: {version: '2'}\n---\n",
        "tea/notes/water temperature.md": "80 °C\r\n",
        "tea/cup.png": b"\x89PNG\0",
        "tea/green/SKILL.md": "---\nname: green\ndescription: Brews green tea.\n---\n",
    }
    write(tmp_path / "skills", files)
    command = [sys.executable, ROOT / "tests/clients/python_skills_server.py", tmp_path / "skills"]
    with contextlib.closing(Program(command)) as server:
        direct = run_client("mcp-skills.js", json.dumps({"url": (url := f"{server.origin}/mcp")}))
        host = configure(home, up=upstream(url)).http("--no-auth", "--only", "up")
        assert run_client("mcp-skills.js", json.dumps({"url": host.url})) == direct
    assert len(direct) == 2 and len(direct["skill://tea/SKILL.md"]["files"]) == 4


def test_dynamic_unlisted_and_changed_skills_are_the_servers_to_answer_for(home, make_mock):
    daily, plain, unlisted = skill("daily", resources="dynamic", _meta={"a/b": 1}), skill("plain"), []
    client = Client(front(home, with_skills(make_mock(MODERN), [daily, plain], unlisted).url))
    assert client.result("skills/list")["skills"] == [daily, plain]
    [child] = client.result("resources/directory/read", {"uri": "skill://daily"})["resources"]
    assert client.result("resources/read", {"uri": child["uri"]})["contents"][0]["text"] == "text"

    unlisted += [skill("hidden"), skill("plain", "Does another thing.")]
    assert [client.result("skills/get", {"uri": each["uri"]})["skill"] for each in unlisted] == unlisted


BAD = "skill://bad/SKILL.md"
REFUSED = {
    "nothing": {},
    "no frontmatter": skill("bad", frontmatter=None),
    "another name": skill("bad", frontmatter={"name": "worse", "description": "Text."}),
    "capitals": skill("Bad_Name"),
    "a long name": skill("b" * 65),
    "an empty description": skill("bad", ""),
    "a long description": skill("bad", "x" * 1025),
    "a number in metadata": skill("bad", frontmatter={"name": "bad", "description": "Text.", "metadata": {"v": 1}}),
    "odd compatibility": skill("bad", frontmatter={"name": "bad", "description": "Text.", "compatibility": 3}),
    "no files": skill("bad", resources=None),
    "no SKILL.md": skill("bad", resources=[file("skill://bad/a.md")]),
    "a file twice": skill("bad", resources=[file(BAD), file(BAD)]),
    "a file elsewhere": skill("bad", resources=[file(BAD), file("skill://good/a.md")]),
    "a file above": skill("bad", resources=[file(BAD), file("skill://bad/../a.md")]),
    "a bad digest": skill("bad", resources=[file(BAD, digest="md5:00")]),
    "a repeated skill": skill("good"),
}


@pytest.mark.parametrize("entry", REFUSED.values(), ids=REFUSED)
def test_an_entry_that_a_client_would_refuse_costs_only_itself(home, make_mock, entry):
    """npm's client gives up the whole list for one such entry."""
    server = front(home, with_skills(make_mock(MODERN), [skill("good"), entry]).url)
    assert Client(server).result("skills/list")["skills"] == [skill("good")]
    logged(server, "skill", "of up is withheld")


def test_each_skill_goes_to_its_own_server_and_only_within_the_scope(home, make_mock):
    mocks = {name: with_skills(make_mock(MODERN), [skill(f"{name}/guide")]) for name in ("one", "two")}
    configure(home, **{name: upstream(mock.url) for name, mock in mocks.items()})
    tokens = home.key("wide"), home.key("narrow", "--servers", "one")
    server = home.http("--only", "one,two")
    wide, narrow = (Client(server, token=token) for token in tokens)
    assert wide.result("skills/list")["skills"] == [skill("one/guide"), skill("two/guide")]
    assert narrow.result("skills/list")["skills"] == [skill("one/guide")]

    theirs = {"uri": "skill://two/guide/SKILL.md"}
    assert wide.result("resources/read", theirs)["contents"] and not mocks["one"].requests("resources/read")
    assert narrow.rpc("skills/get", theirs)["error"]["code"] == -32602
    narrow.rpc("resources/read", theirs)
    assert len(mocks["two"].requests("resources/read")) == 1 and not mocks["two"].requests("skills/get")


def test_of_two_skills_at_one_uri_the_first_is_served_and_the_log_says_so(home, make_mock):
    mocks = {name: with_skills(make_mock(MODERN), [skill("guide", name)]) for name in ("one", "two")}
    server = configure(home, **{name: upstream(mock.url) for name, mock in mocks.items()}).stdio("--only", "one,two")
    eventually(lambda: {"one-work", "two-work"} <= server.tools().keys())
    assert Client(server).result("skills/list")["skills"] == [skill("guide", "one")]
    logged(server, "skill://guide/SKILL.md", "two")
