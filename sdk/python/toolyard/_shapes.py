"""From a type annotation to its JSON Schema, and to a function that reads JSON as that type.

The schemas are those that every client accepts: no `$ref`, and no array without `items`.
"""

import base64
import collections.abc as abc
import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

from . import _models
from ._json import Object, decode, encode, present

REQUIRED: Any = inspect.Parameter.empty
# May be left out, and has no default to show.
OPTIONAL: Any = object()

_KINDS: dict[Any, str] = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_COLLECTIONS: dict[Any, Any] = {
    list: list,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    abc.Sequence: list,
    abc.Iterable: list,
    abc.Set: frozenset,
}
_WRITTEN_AS_TEXT: dict[Any, tuple[Object, Callable[[str], object]]] = {
    # Python 3.10 does not know the `Z`.
    datetime: ({"format": "date-time"}, lambda text: datetime.fromisoformat(text.replace("Z", "+00:00"))),
    date: ({"format": "date"}, date.fromisoformat),
    time: ({}, time.fromisoformat),
    UUID: ({"format": "uuid"}, UUID),
    Decimal: ({}, Decimal),
    Path: ({}, Path),
    PurePosixPath: ({}, PurePosixPath),
    bytes: ({"contentEncoding": "base64"}, functools.partial(base64.b64decode, validate=True)),
}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Field:
    """Describes and bounds a value: `Annotated[int, Field(description="How many", ge=1)]`.

    The host holds a tool's arguments to the bounds. `extra` adds any other JSON Schema keyword.
    """

    description: str | None = None
    title: str | None = None
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    extra: Object = dataclasses.field(default_factory=dict)

    def _keywords(self, schema: Object) -> Object:
        unit = "Items" if "items" in schema else "Length"
        return self.extra | present(
            {
                "description": self.description,
                "title": self.title,
                "minimum": self.ge,
                "exclusiveMinimum": self.gt,
                "maximum": self.le,
                "exclusiveMaximum": self.lt,
                f"min{unit}": self.min_length,
                f"max{unit}": self.max_length,
                "pattern": self.pattern,
            }
        )


class Mismatch(Exception):
    """A value does not have its type. `path` leads to it."""

    def __init__(self, problem: str, *path: object) -> None:
        self.problem = problem
        self.path = path

    def describe(self, *root: str) -> str:
        place = ".".join(map(str, (*root, *self.path)))
        return f"`{place}`: {self.problem}" if place else self.problem


class Shape(NamedTuple):
    schema: Object
    parse: Callable[[Any], Any]


class Member(NamedTuple):
    name: str
    annotation: Any
    default: Any


def shape_of(annotation: Any, enclosing: tuple[type, ...] = ()) -> Shape:
    """`enclosing` holds the classes whose members are being described, by which recursion is noticed."""
    annotation = type(None) if annotation is None else annotation
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation in (Any, object, REQUIRED) or annotation in enclosing and not isinstance(annotation, type):
        return Shape({}, lambda value: value)
    if origin is Annotated:
        return _annotated(shape_of(arguments[0], enclosing), arguments[1:])
    if origin in _KINDS:
        return _scalar(origin)
    # In a model, Pydantic reads and writes these, and its forms differ from the SDK's.
    if origin in (Decimal, bytes) and any(map(_models.is_model, enclosing)):
        return Shape(_models.schema_of(origin), _validated_as(origin))
    if origin in _WRITTEN_AS_TEXT:
        return _written_as_text(origin)
    if origin is Literal:
        return _choice([(choice.value if isinstance(choice, Enum) else choice, choice) for choice in arguments])
    if origin in (typing.Union, types.UnionType):
        return _union([shape_of(argument, enclosing) for argument in arguments])
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        return _tuple([shape_of(argument, enclosing) for argument in arguments])
    if origin in _COLLECTIONS:
        return _collection(_COLLECTIONS[origin], shape_of(arguments[0] if arguments else Any, enclosing))
    if origin in (dict, abc.Mapping) and arguments[:1] in ((), (str,), (Any,)):
        return _mapping(shape_of(arguments[1] if arguments else Any, enclosing))
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _choice([(member.value, member) for member in origin])
    if _models.is_model(origin):
        return _model(origin, enclosing)
    if _models.is_constrained(origin):
        return Shape(_models.schema_of(origin), _validated_as(origin))
    if dataclasses.is_dataclass(origin) or hasattr(origin, "__required_keys__"):
        return _class(origin, enclosing)
    if _marker(annotation):
        return shape_of(arguments[0], enclosing)
    # A `NewType`, or an alias made by the `type` statement.
    if meaning := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        return shape_of(meaning, (*enclosing, annotation))
    raise TypeError(f"{annotation!r} has no JSON form; use a dataclass, a TypedDict, a container or a simple type")


@functools.cache
def shape_of_class(cls: type) -> Shape:
    return shape_of(cls)


def record(members: Iterable[Member], enclosing: tuple[type, ...] = ()) -> Shape:
    """An object with these members, read as a dict. Members that it does not know are dropped."""
    properties, parsers, required = {}, {}, []
    for name, annotation, default in members:
        properties[name], parsers[name] = shape_of(annotation, enclosing)
        if default is REQUIRED:
            required.append(name)
        elif default is not OPTIONAL and default is not None:
            properties[name] = properties[name] | {"default": decode(encode(default))}

    def parse(value: Any) -> Object:
        _expect(value, dict, "an object")
        for name in required:
            if name not in value:
                raise Mismatch("it is missing", name)
        return {name: _within(name, parsers[name], item) for name, item in value.items() if name in parsers}

    return Shape({"type": "object", "properties": properties} | ({"required": required} if required else {}), parse)


def _expect(value: object, kind: type, what: str) -> None:
    if type(value) is not kind:
        raise Mismatch(f"expected {what}")


def _within(step: object, parse: Callable[[Any], Any], value: object) -> Any:
    try:
        return parse(value)
    except Mismatch as mismatch:
        raise Mismatch(mismatch.problem, step, *mismatch.path) from None


def _marker(annotation: Any) -> str | None:
    """`Required` or `NotRequired`, by name because Python 3.10 has them only in `typing_extensions`."""
    name = getattr(typing.get_origin(annotation), "_name", None)
    return name if name in ("Required", "NotRequired") else None


def _annotated(shape: Shape, notes: tuple[object, ...]) -> Shape:
    schema = dict(shape.schema)
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, Field):
            schema |= note._keywords(schema)
        elif _models.is_field(note):
            schema |= Field(**_models.options(note))._keywords(schema)
    return Shape(schema, shape.parse)


def _scalar(kind: type) -> Shape:
    def parse(value: Any) -> Any:
        if type(value) is kind:
            return value
        # JSON has one kind of number.
        if kind is float and type(value) is int or kind is int and type(value) is float and value.is_integer():
            return kind(value)
        raise Mismatch(f"expected {_KINDS[kind]}")

    return Shape({"type": _KINDS[kind]}, parse)


def _written_as_text(kind: type) -> Shape:
    keywords, read = _WRITTEN_AS_TEXT[kind]

    def parse(value: Any) -> Any:
        # A cell of a SQL row may have the type already.
        if isinstance(value, kind):
            return value
        # SQLite has no decimals, and a whole sum is an integer on either engine.
        if kind is Decimal and type(value) in (int, float):
            return Decimal(repr(value))
        _expect(value, str, "string")
        try:
            return read(value)
        except (ValueError, ArithmeticError):
            raise Mismatch(f"it is not a valid {keywords.get('contentEncoding', kind.__name__)} value") from None

    return Shape({"type": "string"} | keywords, parse)


def _choice(choices: list[tuple[Any, Any]]) -> Shape:
    written = [json for json, _ in choices]
    kinds = {_KINDS[type(json)] for json in written}

    def parse(value: Any) -> Any:
        if value not in written:
            raise Mismatch(f"expected one of {encode(written)}")
        return choices[written.index(value)][1]

    return Shape(({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": written}, parse)


def _union(options: list[Shape]) -> Shape:
    def parse(value: Any) -> Any:
        # An option of just the value's type goes first, so that `float | int` leaves 1 an int.
        if {"type": _KINDS.get(type(value))} in schemas:
            return value
        mismatches = []
        for option in options:
            try:
                return option.parse(value)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        raise max(mismatches, key=lambda mismatch: len(mismatch.path))

    schemas = [option.schema for option in options]
    others = [schema for schema in schemas if schema != {"type": "null"}]
    if len(others) != 1 or not isinstance(others[0].get("type"), str):
        return Shape({"anyOf": schemas}, parse)
    nullable = others[0] | {"type": [others[0]["type"], "null"]}
    return Shape(nullable | ({"enum": [*nullable["enum"], None]} if "enum" in nullable else {}), parse)


def _tuple(places: list[Shape]) -> Shape:
    def parse(value: Any) -> Any:
        if type(value) is not list or len(value) != len(places):
            raise Mismatch(f"expected an array of {len(places)}")
        return tuple(_within(index, place.parse, value[index]) for index, place in enumerate(places))

    size = {"minItems": len(places), "maxItems": len(places)}
    return Shape({"type": "array", "prefixItems": [place.schema for place in places], "items": {}} | size, parse)


def _collection(make: Callable[[Iterable[Any]], Any], item: Shape) -> Shape:
    def parse(value: Any) -> Any:
        _expect(value, list, "an array")
        return make(_within(index, item.parse, each) for index, each in enumerate(value))

    return Shape({"type": "array", "items": item.schema}, parse)


def _mapping(item: Shape) -> Shape:
    def parse(value: Any) -> Any:
        _expect(value, dict, "an object")
        return {key: _within(key, item.parse, each) for key, each in value.items()}

    return Shape({"type": "object", "additionalProperties": item.schema}, parse)


def _class(cls: Any, enclosing: tuple[type, ...]) -> Shape:
    if cls in enclosing:
        # Without `$ref` the schema must stop here. What lies below is checked as it is read.
        return Shape({"type": "object"}, lambda value: shape_of_class(cls).parse(value))
    fields = record(_members(cls), (*enclosing, cls))
    return Shape(fields.schema, lambda value: cls(**fields.parse(value)))


def _model(cls: Any, enclosing: tuple[type, ...]) -> Shape:
    def schema_of_member(annotation: Any) -> Object:
        return shape_of(annotation, (*enclosing, cls)).schema

    schema = {"type": "object"} if cls in enclosing else _models.schema_of_model(cls, schema_of_member)
    return Shape(schema, _validated_as(cls))


def _validated_as(kind: Any) -> Callable[[Any], Any]:
    validate = _models.validator(kind)

    def parse(value: Any) -> Any:
        try:
            return validate(value)
        except _models.Invalid as invalid:
            raise Mismatch(*invalid.args) from None

    return parse


def _members(cls: Any) -> Iterable[Member]:
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    if not dataclasses.is_dataclass(cls):
        for name, hint in hints.items():
            # `__required_keys__` misses the markers in annotations that are strings.
            is_required = _marker(hint) == "Required" if _marker(hint) else name in cls.__required_keys__
            yield Member(name, hint, REQUIRED if is_required else OPTIONAL)
        return
    for field in dataclasses.fields(cls):
        absent = REQUIRED if field.default_factory is dataclasses.MISSING else OPTIONAL
        if field.init:
            yield Member(
                field.name, hints[field.name], absent if field.default is dataclasses.MISSING else field.default
            )
