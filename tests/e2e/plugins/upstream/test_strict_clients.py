"""The official clients reject a list or a result whole for one wrong part, so no server's mistake may reach them."""

import json

import pytest

from support.harness import MODERN, run_client
from support.mcp_fixtures import tool
from support.sandboxed import configure
from support.upstream_servers import LEGACY

CLIENTS = {"sdk": LEGACY, "client": MODERN}
KEPT = {"type": "text", "text": "kept"}


def matching(pattern):
    return {"type": "object", "properties": {"value": {"type": "string", "pattern": pattern}}}


ODD_TOOLS = [
    tool("go", {"type": "object", "properties": None, "required": None}),
    tool("php", {"type": "object", "properties": []}),
    tool("number", {"type": "object", "properties": 5}),
    tool("shorthand", {"type": "object", "properties": {"name": "string"}}),
    tool("required", {"type": "object", "required": True}),
    tool("no-schema", inputSchema=None, outputSchema=None),
    tool("python-pattern", outputSchema=matching(r"(?P<word>\w+)\Z")),
    tool("lax-pattern", outputSchema=matching(r"^[\w-.]+$")),
    tool("dangling", outputSchema={"type": "object", "properties": {"value": {"$ref": "#/gone"}}}),
    tool("listing", outputSchema={"type": "array"}),
    tool("hints", annotations={"destructiveHint": "yes"}),
]
ODD_RESULTS = [
    {"content": [KEPT, {"type": "image", "mimeType": "image/png", "data": "data:image/png;base64,AAAA"}]},
    {"content": [KEPT, {"type": "resource", "resource": {"uri": "test://a", "blob": "not base64!"}}]},
    {"content": [KEPT, {"type": "resource", "resource": {"uri": "test://a", "text": "a", "mimeType": None}}]},
    {"content": [KEPT, {"type": "resource_link", "uri": "test://a", "name": "a", "description": None}]},
    {"content": [KEPT, KEPT | {"annotations": None, "_meta": None}]},
    {"content": [KEPT, KEPT | {"annotations": {"priority": 5, "audience": "user"}}]},
    {"content": [KEPT], "structuredContent": None, "isError": None},
    {"content": [KEPT], "structuredContent": [1]},
]


def visit(home, library, calls=()):
    command, *args = home.command("serve", "--only", "up")
    target = {"library": library, "revision": CLIENTS[library], "command": command, "args": args, "calls": calls}
    return run_client("list-and-call.js", json.dumps(target))


@pytest.mark.parametrize("library", CLIENTS)
def test_an_odd_tool_costs_a_client_no_other(home, make_scripted, library):
    server = make_scripted("remote")
    configure(home, up=server.settings)

    def names_beside(*odd):
        server.offer("tools/list", {"tools": [tool("work"), *odd]})
        return {tool["name"] for tool in visit(home, library)["list"].get("tools", [])}

    names = names_beside(*ODD_TOOLS)
    assert "up-work" in names, [odd["name"] for odd in ODD_TOOLS if not names_beside(odd)]
    assert {f"up-{name}" for name in ("go", "php", "no-schema", "python-pattern", "lax-pattern", "dangling")} <= names


@pytest.mark.parametrize("library", CLIENTS)
def test_an_odd_block_breaks_no_call(home, make_scripted, library):
    configure(home, up=make_scripted("remote").settings)
    calls = [{"name": "up-work", "arguments": {"result": result}} for result in ODD_RESULTS]
    results = zip(ODD_RESULTS, visit(home, library, calls)["results"], strict=True)
    broken = [sent for sent, got in results if KEPT not in got.get("content", [])]
    assert not broken, "\n".join(map(json.dumps, broken))
