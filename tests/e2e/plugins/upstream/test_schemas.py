"""No schema costs a server its tool, and the operator hears of each shape that some client rejects."""

import json

import pytest

from support.harness import payload
from support.mcp_fixtures import logged, stage_puppet, tool
from support.sandboxed import code, configure, said
from support.upstream_servers import front, listed, upstream

LARGE = r"^\S.{0,4095}$"
STRING = {"type": "string"}
# Each with a value that a server in JavaScript or Python would take.
LEFT_TO_THE_SERVER = [
    (STRING | {"pattern": r"^(?!\.)[a-z.]+(?<!\.)@[a-z]+$"}, "a.b@c"),
    (STRING | {"pattern": r"^[\w-.]+$"}, "a-b.c"),
    (STRING | {"pattern": r"^(a+)b\1$"}, "aabaa"),
    (STRING | {"pattern": r"^\w+$"}, "Köln"),
    (STRING | {"pattern": LARGE}, "x" * 4096),
    (STRING | {"format": "uri"}, "https://example.com/wiki/Köln"),
    (STRING | {"format": "date-time"}, "2026-07-28 09:00"),
    ({"oneOf": [STRING | {"pattern": "^a"}, STRING | {"pattern": "^b"}]}, "a"),
    ({"type": "object", "patternProperties": {"^(?!_)": STRING}, "additionalProperties": False}, {"a": "b"}),
]


def taking(value, **root):
    return {"type": "object", "properties": {"value": value}, **root}


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}], ids=["2020-12", "7"])
def test_patterns_and_formats_are_listed_whole_and_left_to_the_server(home, make_scripted, carrier, dialect):
    schemas = [taking(schema, **dialect) for schema, _ in LEFT_TO_THE_SERVER]
    tools = [tool(f"t{number}", schema, outputSchema=schema) for number, schema in enumerate(schemas)]
    host = make_scripted(carrier, results={"tools/list": {"tools": tools}}).front(home)
    assert [served["inputSchema"] for served in listed(host).values() if "outputSchema" in served] == schemas
    for number, (_, value) in enumerate(LEFT_TO_THE_SERVER):
        assert payload(host.call(f"up-t{number}", {"value": value}))["arguments"] == {"value": value}
        assert code(host.call(f"up-t{number}", {"value": [[]]})) == "INVALID_ARGUMENTS"


def test_a_component_keeps_its_checks_and_may_have_a_large_pattern(home):
    schemas = {"large": LARGE, "ahead": "^(?!-)"}
    stage_puppet(home, [tool(name, taking(STRING | {"pattern": pattern})) for name, pattern in schemas.items()])
    host = home.stdio("--only", "puppet")
    assert payload(host.call("puppet-large", {"value": "ö" * 4096})) == {"value": "ö" * 4096}
    for value in ("x" * 4097, " x"):
        assert code(host.call("puppet-large", {"value": value})) == "INVALID_ARGUMENTS"
    logged(host, "`puppet-ahead`", "is withheld", "look-around")


def test_an_argument_with_a_default_may_be_left_out(home, mock):
    mock.pages = [[tool("work", taking(STRING | {"default": "x"}, required=["value"]))]]
    assert said(front(home, mock.url).call("up-work")) == "done"


def test_a_schema_that_the_host_cannot_check_by_costs_no_tool(home, mock):
    schemas = {
        "dangling": taking({"$ref": "#/definitions/gone"}),
        "draft-4": taking({"type": "number", "minimum": 0, "exclusiveMinimum": True}),
        "unknown-type": taking({"type": "int"}),
        "unknown-dialect": taking(STRING, **{"$schema": "urn:example:dialect"}),
        "untyped": {},
    }
    mock.pages = [[tool(name, schema) for name, schema in schemas.items()]]
    mock.pages[0] += [{"name": "bare"}, tool("output", outputSchema=schemas["dangling"])]
    host = front(home, mock.url)
    assert [said(host.call(f"up-{name}")) for name in [*schemas, "bare", "output"]] == ["done"] * 7
    assert "outputSchema" not in listed(host)["output"]
    logged(host, "`up-dangling`", "checked only by the server")


def test_a_bad_mark_for_a_header_costs_an_older_server_no_tool(home, mock):
    mock.pages = [[tool("work", taking({"type": "array", "items": STRING, "x-mcp-header": "Not a name"}))]]
    assert said(front(home, mock.url).call("up-work")) == "done"


ODDITIES = [
    *((tool(key, {"type": "object", key: [{}]}), f"`{key}`") for key in ("oneOf", "anyOf", "allOf")),
    (tool("ref", taking({"$ref": "#/$defs/a"}, **{"$defs": {"a": STRING}})), "`$ref`"),
    (tool("array", taking({"type": "array"})), "without `items`"),
    (tool("nullable", taking({"type": ["array", "null"]})), "without `items`"),
    (tool("output", outputSchema=taking({"type": "array"})), "output schema"),
    (tool("root", STRING), '"type": "object"'),
    (tool("boolean", taking({"type": "array", "items": True})), "a boolean"),
    (tool("with.dot"), "a dot"),
    (tool("odata", {"type": "object", "properties": {"$top": STRING}}), "`$top`"),
    (tool("wordy", {"type": "object", "properties": {"a" * 65: STRING}}), "1 to 64"),
    (tool("n" * 47), "64 characters"),
]


@pytest.mark.parametrize("runtime", ["remote", "component"])
def test_each_shape_that_some_client_rejects_is_warned_of(home, mock, runtime, subtests):
    plain = tool("plain", taking({"type": "array", "items": STRING}, additionalProperties=False))
    mock.pages = [[plain, tool("m" * 46), *(odd for odd, _ in ODDITIES)]]
    if runtime == "remote":
        configure(home, puppet=upstream(mock.url, prefix="up-"))
    else:
        stage_puppet(home, mock.pages[0], 'prefix = "up-"')
    warnings = home.run("tools", "--only", "puppet").stderr.splitlines()
    for odd, phrase in ODDITIES:
        with subtests.test(odd["name"]):
            assert [line for line in warnings if f"`up-{odd['name']}`" in line and phrase in line]
    assert [line for line in warnings if "up-plain" in line or "up-mmm" in line] == []


def test_what_the_host_can_put_right_it_does(home, mock):
    mock.pages = [[tool("work", {"properties": {"any": True}}, title=None)]]
    served = listed(front(home, mock.url))["work"]
    assert (served["inputSchema"], "null" in json.dumps(served)) == (
        {"type": "object", "properties": {"any": {}}},
        False,
    )


@pytest.mark.parametrize("count", [128, 129])
def test_more_tools_than_some_clients_take_are_warned_of(home, mock, count):
    mock.pages = [[tool(f"t{number}") for number in range(count)]]
    warnings = configure(home, up=upstream(mock.url)).run("tools", "--only", "up").stderr
    assert ("more than 128 tools" in warnings) == (count > 128)
