"""Real descriptions from packages, under the default limits. Their operations go to a mock."""

import json
import re

import pytest

from support.api_descriptions import PUBLISHED, operation_of, operations_in, published
from support.harness import text
from support.listed_schemas import oddities

SAMPLE = ["github", "rclone"]


def install_against(home, name, mock, *flags):
    done = home.run("install", f"openapi:{published(name)}", "--name", name, f"--config=base_url={mock.url}", *flags)
    home.run("grant", name, "net", mock.url)
    return done


def all_tools(host):
    pages = [host.rpc("tools/list")["result"]]
    while cursor := pages[-1].get("nextCursor"):
        pages.append(host.rpc("tools/list", {"cursor": cursor})["result"])
    return {tool["name"]: tool for page in pages for tool in page["tools"]}


def least(schema):
    """A small value that a listed schema admits."""
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        choice = schema["anyOf"][0]
        merged = {key: value for key, value in schema.items() if key != "anyOf"} | choice
        merged["properties"] = choice.get("properties", {}) | schema.get("properties", {})
        return least(merged | {"required": schema.get("required", []) + choice.get("required", [])})
    kind = schema.get("type", "object" if schema.get("required") else "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object" if {"filename", "text", "base64"} <= schema.get("properties", {}).keys():
            return {"text": "a"}
        case "object":
            return {name: least(schema.get("properties", {}).get(name, {})) for name in schema.get("required", [])}
        case "array":
            return [least(schema["items"])] * max(1, schema.get("minItems", 1))
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    return "a" * max(1, schema.get("minLength", 1))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in SAMPLE else pytest.mark.wide) for name in PUBLISHED]
)
def test_every_operation_becomes_a_tool_that_clients_take_and_that_can_be_called(home, origin, name):
    done = install_against(home, name, origin)
    host = home.stdio("--only", name)
    tools = all_tools(host)
    assert sorted(map(operation_of, tools.values())) == sorted(operations_in(published(name)))
    assert oddities(tools) == []
    assert not re.search("which some clients reject|some clients take|left out", done.stdout + done.stderr + host.log)
    for tool in tools.values():
        method, path = operation_of(tool).split(" ", 1)
        approval = {"approved": True} if method == "DELETE" else {}
        result = host.call(tool["name"], least(tool["inputSchema"]) | approval)
        assert not result.get("isError"), (tool["name"], result)
        seen = origin.seen.pop()
        pattern = "[^/{}]+".join(map(re.escape, re.split(r"\{.*?\}", path)))
        assert seen.method == method and re.fullmatch(pattern, seen.path.split("?")[0]), (path, seen.path)


def test_behind_the_toolbox_github_costs_a_client_under_4_kb(home, origin):
    install_against(home, "github", origin, "--unlisted")
    home.run("install", "builtin:toolbox")
    host = home.stdio("--only", "github,toolbox")
    assert len(json.dumps(host.rpc("tools/list"), separators=(",", ":"))) < 4000
    assert "github-issues_create(" in text(host.call("toolbox-search", {"query": "create an issue"}))
    arguments = {"owner": "ada", "repo": "notes", "title": "Tulips", "labels": ["garden"]}
    assert text(host.call("toolbox-call", {"name": "github-issues_create", "arguments": arguments})) == "hello"
    [seen] = origin.seen
    assert (seen.method, seen.path) == ("POST", "/repos/ada/notes/issues")
    assert json.loads(seen.body) == {"title": "Tulips", "labels": ["garden"]}
    root = {"name": "github-repos_get-content", "arguments": {"owner": "ada", "repo": "notes", "path": ""}}
    assert text(host.call("toolbox-call", root)) == "hello"
    assert origin.seen[-1].path.rstrip("/") == "/repos/ada/notes/contents"
