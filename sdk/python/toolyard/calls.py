"""Other plugins' tools, used as the caller. The plugin needs the `calls` grant.

    result = calls.call("notes-read", {"name": "plans"})

Each such call is checked and journaled like any other, and a read-only tool can call only tools that read. A failure
is a `ToolError` with the tool's own code, or with one such as `NOT_FOUND` or `APPROVAL_REQUIRED`.
"""

import builtins
from collections.abc import Mapping
from dataclasses import dataclass

from . import _host
from ._content import ToolResult
from ._json import Object, encode

__all__ = ["Summary", "call", "describe", "forward", "list"]


@dataclass(frozen=True)
class Summary:
    """A tool, in brief. `name` is the one to call it by, and `arguments` holds its arguments' names."""

    name: str
    plugin: str
    title: str
    description: str
    arguments: builtins.list[str]


def list() -> builtins.list[Summary]:
    """The tools that both the plugin's grant and the caller's scope admit, apart from the plugin's own."""
    return [
        Summary(tool["name"], tool["plugin"], tool["title"], tool["description"], tool["arguments"])
        for tool in _host.current().list_tools()
    ]


def describe(name: str) -> Object:
    """A tool's MCP definition."""
    return _host.current().describe_tool(name)


def call(name: str, arguments: Mapping[str, object] | None = None) -> Object:
    """Calls a tool, and returns its MCP result. A result with `isError` raises, and so does a need for approval."""
    return _host.current().call_tool(name, encode(arguments or {}))


def forward(name: str, arguments: Mapping[str, object] | None = None) -> ToolResult:
    """Return this from a tool that has written nothing, and the host answers with another tool's result.

    That tool may ask for approval, and may ask questions.
    """
    _host.current().forward(name, encode(arguments or {}))
    return ToolResult([])
