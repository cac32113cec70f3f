"""Rewrites a JSON Schema, without changing what it accepts, into forms that every client takes."""

from collections.abc import Callable
from typing import Any

from ._json import Object

# Keywords that hold a subschema, or a list of them.
_HOLD_UNNAMED = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
}
_DEFINITIONS = {"$defs", "definitions"}
_HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "dependencies", *_DEFINITIONS}
_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema"}


class _ReferenceNeeded(Exception):
    """A `$ref` is recursive, or is not a plain pointer into its own schema."""


def portable(schema: Object) -> Object:
    """No boolean stands for a schema, every array has `items`, and each `$ref` is written out if all can be."""
    try:
        return dict(_spelled_out(_without_references(schema, schema, ())))
    except _ReferenceNeeded:
        return dict(_spelled_out(schema))


def _spelled_out(schema: Any) -> Any:
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    if not isinstance(schema, dict):
        return schema
    own = _map_subschemas(schema, _spelled_out)
    # With `items`, nothing would be left for `unevaluatedItems` to check.
    if "array" in own.get("type", ()) and "unevaluatedItems" not in own:
        own.setdefault("items", {})
    return own


def _without_references(schema: Any, root: Object, enclosing: tuple[str, ...]) -> Any:
    """`enclosing` holds the references being followed, by which recursion is noticed."""
    if not isinstance(schema, dict):
        return schema
    if "$dynamicRef" in schema or "$id" in schema and schema is not root:
        raise _ReferenceNeeded
    rest = {key: value for key, value in schema.items() if key != "$ref" and key not in _DEFINITIONS}
    own = _map_subschemas(rest, lambda each: _without_references(each, root, enclosing))
    if (reference := schema.get("$ref")) is None:
        return own
    if not reference.startswith("#/") or reference in enclosing:
        raise _ReferenceNeeded
    target = _spelled_out(_without_references(_resolve(reference, root), root, (*enclosing, reference)))
    if all(key in _ANNOTATIONS or key in target and target[key] == own[key] for key in own):
        return target | own
    return own | {"allOf": [*own.get("allOf", []), target]}


def _resolve(reference: str, root: Object) -> Any:
    found: Any = root
    try:
        for step in reference.split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise _ReferenceNeeded from None
    return found


def _map_subschemas(schema: Object, change: Callable[[Any], Any]) -> Object:
    own = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_NAMED and isinstance(value, dict):
            own[key] = {name: change(each) for name, each in value.items()}
        elif key in _HOLD_UNNAMED:
            own[key] = [change(each) for each in value] if isinstance(value, list) else change(value)
    return own
