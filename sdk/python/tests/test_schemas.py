from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NewType, TypedDict

import pytest

from toolyard import Field, Plugin, ToolError
from toolyard.testing import Host


class Colour(Enum):
    RED = "red"


class Options(TypedDict, total=False):
    depth: int


@dataclass
class Node:
    below: list["Node"] = field(default_factory=list)


def tool_taking(annotation):
    plugin, received = Plugin(), []

    def take(value):
        received.append(value)

    take.__annotations__["value"] = annotation
    plugin.tool()(take)
    return Host(plugin), received


TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
CASES = [
    (Any, {}, [1], [1]),
    (int, INTEGER, 2.0, 2),
    (float, {"type": "number"}, 2, 2.0),
    (NewType("Id", int), INTEGER, 2, 2),
    (bytes, TEXT | {"contentEncoding": "base64"}, "AP8=", b"\x00\xff"),
    (Decimal, TEXT, "0.10", Decimal("0.10")),
    (date, TEXT | {"format": "date"}, "2020-02-03", date(2020, 2, 3)),
    (datetime, TEXT | {"format": "date-time"}, "2020-02-03T00:00:00Z", datetime(2020, 2, 3, tzinfo=timezone.utc)),
    (Colour | None, {"type": ["string", "null"], "enum": ["red", None]}, "red", Colour.RED),
    (Literal[1, "a"], {"enum": [1, "a"]}, 1, 1),
    (float | int, {"anyOf": [{"type": "number"}, INTEGER]}, 1, 1),
    (list, {"type": "array", "items": {}}, [1], [1]),
    (set[int], {"type": "array", "items": INTEGER}, [1, 1], {1}),
    (tuple[int, ...], {"type": "array", "items": INTEGER}, [1], (1,)),
    (dict[str, int], {"type": "object", "additionalProperties": INTEGER}, {"a": 1}, {"a": 1}),
    (dict, {"type": "object", "additionalProperties": {}}, {"a": 1}, {"a": 1}),
    (Annotated[Any, Field(extra={"not": False})], {"not": {"not": {}}}, 1, 1),
    (Options, {"type": "object", "properties": {"depth": INTEGER}}, {}, {}),
    (
        Node,
        {"type": "object", "properties": {"below": {"type": "array", "items": {"type": "object"}}}},
        {"below": [{}]},
        Node([Node()]),
    ),
    (Annotated[list[str], Field(min_length=1)], {"type": "array", "items": TEXT, "minItems": 1}, ["a"], ["a"]),
    (Annotated[str, "Why", Field(max_length=3)], TEXT | {"description": "Why", "maxLength": 3}, "a", "a"),
]


@pytest.mark.parametrize("annotation, schema, given, expected", CASES, ids=[str(case[0]) for case in CASES])
def test_an_annotation_gives_a_schema_and_a_value_of_its_type(annotation, schema, given, expected):
    host, received = tool_taking(annotation)
    assert host.tools()["take"]["inputSchema"]["properties"]["value"] == schema
    host.call("take", value=given)
    assert received == [expected] and type(received[0]) is type(expected)


@pytest.mark.parametrize(
    "annotation, given, message",
    [
        (int, True, "`value`: expected integer"),
        (date, "soon", "`value`: it is not a valid date value"),
        (Node | None, {"below": [{"below": 1}]}, "`value.below.0.below`: expected an array"),
        (tuple[int, str], [1], "`value`: expected an array of 2"),
    ],
)
def test_a_mismatch_names_its_place(annotation, given, message):
    with pytest.raises(ToolError) as raised:
        tool_taking(annotation)[0].call("take", value=given)
    assert (raised.value.code, raised.value.message) == ("INVALID_ARGUMENTS", message)


@pytest.mark.parametrize("annotation", [complex, dict[int, str]])
def test_a_type_with_no_json_form_is_refused_at_once(annotation):
    with pytest.raises(TypeError, match="in the parameters of `take`: .* has no JSON form"):
        tool_taking(annotation)


def listed(**options):
    plugin = Plugin()

    @plugin.tool(**options)
    def take(value: int) -> dict[str, Any]:
        return {}

    return Host(plugin).tools()["take"]


def test_a_strict_tool_is_closed_without_a_boolean():
    tool = listed(strict=True)
    assert tool["inputSchema"]["additionalProperties"] == {"not": {}}
    assert tool["outputSchema"] == {"type": "object", "additionalProperties": {}}


NAME = {"$ref": "#/$defs/Name"}
WRITTEN = {
    "true": (True, {}),
    "false": (False, {"not": {}}),
    "a closed object": ({"additionalProperties": False}, {"additionalProperties": {"not": {}}}),
    "an array of anything": ({"type": ["array", "null"]}, {"type": ["array", "null"], "items": {}}),
    "booleans that are data": ({"default": {"items": False}, "const": True},) * 2,
    "a reference": ({"anyOf": [NAME | {"title": "A"}, True]}, {"anyOf": [TEXT | {"title": "A"}, {}]}),
    "a reference beside a rule": (NAME | {"maxLength": 3}, {"maxLength": 3, "allOf": [TEXT]}),
}


@pytest.mark.parametrize("written, expected", WRITTEN.values(), ids=WRITTEN)
def test_a_written_schema_is_listed_in_forms_that_every_client_takes(written, expected):
    tool = listed(input_schema={"type": "object", "properties": {"value": written}, "$defs": {"Name": TEXT}})
    assert tool["inputSchema"] == {"type": "object", "properties": {"value": expected}}


def test_a_written_schema_keeps_the_recursion_that_only_the_host_checks():
    tree = {"type": "object", "properties": {"value": {"$ref": "#/$defs/Tree"}}}
    tool = listed(input_schema=tree | {"$defs": {"Tree": tree | {"additionalProperties": False}}})
    assert tool["inputSchema"] == tree | {"$defs": {"Tree": tree | {"additionalProperties": {"not": {}}}}}
