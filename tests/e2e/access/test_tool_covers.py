"""A tool that says, with `toolyard/covers`, that it can do the work of others."""

import pytest

from support.harness import error, eventually, payload
from support.mcp_fixtures import stage_puppet, tool

TOOLS = [tool("orders"), tool("other"), tool("search", _meta={"toolyard/covers": ["orders"]})]
ONLY = ("--only", "puppet")


def can_search(server, **options):
    answer = server.rpc("tools/call", {"name": "puppet-search"}, **options)
    assert ("result" in answer) == ("puppet-search" in server.tools(**options))
    return "result" in answer


@pytest.mark.parametrize(
    "flags, expected",
    [
        ((), True),
        (("--deny", "puppet-ord*"), False),
        (("--deny", "puppet-other"), True),
        (("--allow", "puppet-search"), True),
        (("--allow", "puppet-orders"), False),
    ],
)
def test_a_key_that_is_denied_a_covered_tool_loses_the_covering_one(home, flags, expected):
    stage_puppet(home, TOOLS)
    token = home.key("agent", *flags)
    assert can_search(home.http(*ONLY), token=token) == expected


def test_the_operators_filter_does_the_same_in_a_running_host(home):
    stage_puppet(home, TOOLS)
    server = home.stdio(*ONLY)
    assert can_search(server) and "_meta" not in server.tools()["puppet-search"]
    stage_puppet(home, TOOLS, 'tools = { deny = ["puppet-orders"] }')
    eventually(lambda: "puppet-orders" not in server.tools())
    assert not can_search(server)


def test_approval_of_a_covered_tool_extends_to_the_covering_one(home):
    stage_puppet(home, TOOLS, 'approve = ["puppet-orders"]')
    server = home.stdio(*ONLY)
    assert error(server.call("puppet-search"))["code"] == "APPROVAL_REQUIRED"
    assert payload(server.call("puppet-search", {"approved": True})) == payload(server.call("puppet-other")) == {}
