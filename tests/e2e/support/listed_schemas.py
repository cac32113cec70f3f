"""Finds what makes some clients reject a whole list of tools."""

import re

HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
HOLD_UNNAMED = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
}


def subschemas(schema, place):
    """`schema` and every schema inside it, each with its place."""
    yield place, schema
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword in HOLD_NAMED or keyword in HOLD_UNNAMED and isinstance(value, list):
            for key, each in value.items() if keyword in HOLD_NAMED else enumerate(value):
                yield from subschemas(each, f"{place}.{keyword}.{key}")
        elif keyword in HOLD_UNNAMED:
            yield from subschemas(value, f"{place}.{keyword}")


def schema_oddities(schema, root):
    if schema.get("type") != "object":
        yield f"{root} is not of type object"
    if {"oneOf", "anyOf", "allOf"} & schema.keys():
        yield f"{root} is a choice"
    for place, part in subschemas(schema, root):
        if not isinstance(part, dict):
            yield f"{place} is {part}"
        elif {"$ref", "$defs"} & part.keys():
            yield f"{place} has references"
        elif "array" in part.get("type", "") and not isinstance(part.get("items"), dict):
            yield f"{place} has no items"


def oddities(tools):
    """A line for each, given the tools by name."""
    found = []
    for name, tool in tools.items():
        if not re.fullmatch(r"[\w-]{1,64}", f"mcp__toolyard__{name}", re.ASCII):
            found.append(f"{name} is an odd name")
        for argument in tool["inputSchema"].get("properties", {}):
            if not re.fullmatch(r"[\w.-]{1,64}", argument, re.ASCII):
                found.append(f"{name} has the odd argument {argument}")
        for side in {"inputSchema", "outputSchema"} & tool.keys():
            found.extend(schema_oddities(tool[side], f"{name}.{side}"))
    return found
