"""Models of Pydantic 1. Nothing here imports it, since a plugin that has a model has done that."""

import sys
import typing
from collections.abc import Callable
from typing import Any

from ._json import Object, decode

# The keywords that say what kind of value it is, and not how it is described or bounded.
_STRUCTURE = {"type", "items", "properties", "required", "additionalProperties", "enum", "anyOf", "allOf", "oneOf"}
_STRUCTURE |= {"prefixItems", "format"}


class Invalid(Exception):
    """Its arguments are the problem, and then the path to the value that has it."""


def _pydantic() -> Any:
    module = sys.modules.get("pydantic")
    return module if getattr(module, "VERSION", "").startswith("1.") else None


def is_model(annotation: Any) -> bool:
    pydantic = _pydantic()
    return bool(pydantic) and isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel)


def is_constrained(annotation: Any) -> bool:
    """Whether it is a type such as `conint(gt=0)` or `HttpUrl`."""
    return (
        bool(_pydantic())
        and hasattr(annotation, "__get_validators__")
        and not hasattr(annotation, "__pydantic_model__")
    )


def is_field(value: object) -> bool:
    pydantic = _pydantic()
    return bool(pydantic) and isinstance(value, pydantic.fields.FieldInfo)


def options(field: Any) -> Object:
    """A `pydantic.Field`, as the options of the SDK's."""
    same = {name: getattr(field, name) for name in ("description", "title", "ge", "gt", "le", "lt")}
    return same | {
        "min_length": field.min_items if field.min_length is None else field.min_length,
        "max_length": field.max_items if field.max_length is None else field.max_length,
        "pattern": field.regex,
        "extra": {} if field.multiple_of is None else {"multipleOf": field.multiple_of},
    }


def schema_of(annotation: Any) -> Object:
    """Pydantic's own schema, with each `$ref` written out and none of the titles that it makes up."""
    text = annotation.schema_json() if is_model(annotation) else _pydantic().schema_json_of(annotation)
    root = decode(text)
    return dict(_written_out(root, root.pop("definitions", {}), ()))


def schema_of_model(model: Any, schema_of_member: Callable[[Any], Object]) -> Object:
    """Pydantic never lists null, so a result with a None would break its own schema. The SDK's shapes mend that."""
    schema = schema_of(model)
    properties = schema.get("properties", {})
    hints = _hints(model)
    for name, field in model.__fields__.items():
        if (given := properties.get(field.alias)) is None:
            continue
        try:
            own = schema_of_member(hints.get(name, field.outer_type_))
        except TypeError:
            own = given
        merged = own | {key: value for key, value in given.items() if key not in _STRUCTURE}
        properties[field.alias] = _nullable(merged) if field.allow_none else merged
    return schema


def validator(annotation: Any) -> Callable[[Any], Any]:
    pydantic = _pydantic()

    def validate(value: Any) -> Any:
        try:
            return pydantic.parse_obj_as(annotation, value)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise Invalid(first["msg"], *(step for step in first["loc"] if step != "__root__")) from None

    return validate


def _hints(model: Any) -> Object:
    try:
        return typing.get_type_hints(model, localns={model.__name__: model})
    except (NameError, TypeError):
        # Pydantic can be given names that the model's module lacks.
        return {}


def _nullable(schema: Object) -> Object:
    if "anyOf" in schema and {"type": "null"} not in schema["anyOf"]:
        return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
    if not isinstance(schema.get("type"), str):
        return schema
    return schema | {"type": [schema["type"], "null"]} | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})


def _written_out(schema: Any, definitions: Object, enclosing: tuple[str, ...]) -> Any:
    """`enclosing` holds the definitions being written out. A recursive one stops at any object."""

    def within(each: Any) -> Any:
        return _written_out(each, definitions, enclosing)

    if isinstance(schema, list):
        return [within(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    own = {key: value for key, value in schema.items() if key not in ("title", "discriminator", "$ref")}
    if own.get("description") == "An enumeration.":
        del own["description"]
    for key in own.keys() & {"items", "additionalProperties", "anyOf", "allOf", "oneOf"}:
        own[key] = within(own[key])
    if "properties" in own:
        own["properties"] = {name: within(each) for name, each in own["properties"].items()}
    # Its schemas are of draft 7, where a tuple's places are a list of `items`.
    if isinstance(own.get("items"), list):
        own["prefixItems"], own["items"] = own["items"], {}
    if len(own.get("allOf", ())) == 1:
        return own.pop("allOf")[0] | own
    if "$ref" not in schema:
        return own
    name = schema["$ref"].rpartition("/")[2]
    target = (
        {"type": "object"} if name in enclosing else _written_out(definitions[name], definitions, (*enclosing, name))
    )
    return target | own
