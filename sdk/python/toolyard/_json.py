"""Python values as JSON text."""

import base64
import dataclasses
import json
from collections.abc import Mapping, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

Object = dict[str, Any]


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _simplify(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Enum():
            return value.value
        case date() | time():
            return value.isoformat()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case bytes():
            return to_base64(value)
        case Mapping():
            return dict(value)
        case Set():
            return list(value)
    # A model of Pydantic 1, which may have encoders of its own.
    if hasattr(value, "__json_encoder__") and hasattr(value, "json"):
        return decode(value.json(by_alias=True))
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


# `json.dumps` with options would make an encoder for each call.
encode = json.JSONEncoder(default=_simplify, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode
decode = json.JSONDecoder().decode


def present(members: Object) -> Object:
    """The members that are not None."""
    return {name: value for name, value in members.items() if value is not None}
