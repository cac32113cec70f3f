"""The real host."""

import logging
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from componentize_py_types import Err
from wit_world.imports import calls, changes, config, context, sql
from wit_world.imports import logging as host_logging

from .. import _host
from .._errors import ToolError
from .._json import Object, decode, encode
from ..http import Request, Response
from . import wire

_LEVELS = [
    (logging.CRITICAL, "critical"),
    (logging.ERROR, "error"),
    (logging.WARNING, "warning"),
    (logging.INFO, "info"),
]


def well_formed(text: str) -> str:
    """A lone surrogate in a string for the host would crash the instance."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Imports:
    def caller(self) -> str | None:
        caller: str | None = context.caller()
        return caller

    def forwards_credential(self) -> bool:
        return bool(context.forwards_credential())

    def request_id(self) -> str:
        return str(context.request_id())

    def client_capabilities(self) -> Object:
        return dict(decode(context.client_capabilities()))

    def answers(self) -> Object:
        return dict(decode(context.answers()))

    def config(self) -> Object:
        return dict(decode(config.get()))

    def folders(self) -> list[Object]:
        return list(decode(config.folders()))

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        context.progress(done, total, None if message is None else well_formed(str(message)))

    def log(self, level: str, message: str) -> None:
        host_logging.log(host_logging.Level[level.upper()], well_formed(message))

    def list_changed(self, kind: str) -> None:
        changes.list_changed(kind)

    def resource_updated(self, uri: str) -> None:
        changes.resource_updated(well_formed(str(uri)))

    def list_tools(self) -> list[Object]:
        return list(decode(_checked(calls.list_tools, ""))["tools"])

    def describe_tool(self, name: str) -> Object:
        return dict(decode(_checked(calls.describe_tool, well_formed(name))))

    def call_tool(self, name: str, arguments: str) -> Object:
        return dict(decode(_checked(calls.call_tool, well_formed(name), well_formed(arguments))))

    def forward(self, name: str, arguments: str) -> None:
        _checked(calls.forward, well_formed(name), well_formed(arguments))

    def database(self) -> Object:
        return dict(decode(_checked(sql.describe)))

    def query(self, statement: str, params: Sequence[object]) -> _host.Rows:
        result = _checked(sql.query, well_formed(statement), [_to_value(param) for param in params])
        cells, width = [_from_value(cell) for cell in result.cells], len(result.columns) or 1
        rows = [cells[start : start + width] for start in range(0, len(cells), width)]
        return _host.Rows(result.columns, rows, result.changed)

    def begin(self) -> None:
        _checked(sql.begin)

    def commit(self) -> None:
        _checked(sql.commit)

    def rollback(self) -> None:
        _checked(sql.rollback)

    def send(self, request: Request, timeout: float | None) -> Response:
        return wire.send(request, timeout)


class LogHandler(logging.Handler):
    """Sends what the `logging` module gets to the host."""

    def emit(self, record: logging.LogRecord) -> None:
        if _host.installed is None:
            print(self.format(record), file=sys.stderr)
        else:
            level = next((name for least, name in _LEVELS if record.levelno >= least), "debug")
            _host.installed.log(level, self.format(record))


def _checked(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except Err as error:
        raise ToolError(error.value.message, error.value.code) from None


def _to_value(param: object) -> object:
    match param:
        case None:
            return sql.Value_Null()
        case bool():
            return sql.Value_Boolean(param)
        case int() if -(2**63) <= param < 2**63:
            return sql.Value_Integer(param)
        case int() | Decimal():
            return sql.Value_Decimal(f"{Decimal(param):f}")
        case float():
            return sql.Value_Real(param)
        case str():
            return sql.Value_Text(well_formed(param))
        case bytes():
            return sql.Value_Blob(param)
    return sql.Value_Json(well_formed(encode(param)))


def _from_value(cell: Any) -> object:
    if isinstance(cell, sql.Value_Decimal):
        return Decimal(cell.value)
    if isinstance(cell, sql.Value_Json):
        return decode(cell.value)
    return getattr(cell, "value", None)
