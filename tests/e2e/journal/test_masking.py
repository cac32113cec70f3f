"""The names of an argument's members can be as private as its values."""

import pytest

from support.harness import error
from support.mcp_fixtures import tool
from support.sandboxed import configure
from support.stored_journal import calls, entry_for, stored_bytes

ADDRESS = "marigold.quince@patients.example"
SCHEMA = {
    "type": "object",
    "properties": {
        "scores": {"type": "object", "additionalProperties": {"type": "integer"}},
        "visits": {
            "type": "array",
            "items": {"properties": {"ward": {"type": "integer"}}, "additionalProperties": False},
        },
    },
    "additionalProperties": False,
}
QUOTING = {
    "unexpected at the top": ("puppet-report", {ADDRESS: 1}),
    "unexpected in an array": ("puppet-report", {"visits": [{ADDRESS: 1}]}),
    "in the path of a wrong value": ("puppet-report", {"scores": {ADDRESS: True}}),
    "in a plugin's own error": ("puppet-read", {"steps": [{ADDRESS: 1}]}),
    "as a collection's field": ("create_posts", {"fields": {"title": "t", ADDRESS: 1}}),
}


@pytest.fixture
def server(home):
    configure(home.drop("puppet"), puppet={"config": {"tools": [tool("report", SCHEMA)]}})
    return home.stdio("--only", "puppet,collections")


@pytest.mark.parametrize(("name", "arguments"), QUOTING.values(), ids=QUOTING)
def test_a_member_name_reaches_the_caller_and_not_the_journal(home, server, name, arguments):
    assert ADDRESS in error(server.call(name, arguments))["message"]
    server.rpc("tools/call", {"name": name, "arguments": arguments}, revision="2025-03-26")
    server.stop()
    assert [word for word in (b"marigold", b"quince", b"patients") if word in stored_bytes(home)] == []
    assert ["***" in entry["error"] for entry in calls(home)] == [True, True]


def test_names_that_the_schema_declares_stay_readable(home, server):
    for arguments, path in [
        ({"visits": [{"ward": True}]}, "visits.0.ward"),
        ({"scores": {"quince": True}}, "scores.***"),
    ]:
        assert f"`{path}`" in entry_for(home, server.call("puppet-report", arguments))["error"]
