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
