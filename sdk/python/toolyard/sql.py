"""The database that the operator granted.

    @plugin.init()
    def migrate() -> None:
        sql.migrate("tasks", ["CREATE TABLE tasks (id INTEGER PRIMARY KEY, title TEXT, done BOOLEAN)"])

    task = sql.one("INSERT INTO tasks (title, done) VALUES ($1, $2) RETURNING *", [title, False], into=Task)

A row is a dict, or the dataclass given as `into`. A failure is a `ToolError` with a code such as `SQL_UNIQUE`.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeVar, overload
from uuid import UUID

from . import _host
from ._errors import ToolError
from ._json import Object, decode
from ._shapes import Mismatch, Shape, shape_of_class

__all__ = ["Database", "all", "database", "execute", "first", "migrate", "one", "quote", "transaction", "value"]

T = TypeVar("T")
Params = list[Any] | tuple[Any, ...]

_is_in_transaction = False


def execute(statement: str, params: Params = ()) -> int:
    """Runs a statement, with `$1`, `$2` and so on standing for `params`, and returns how many rows it changed."""
    return _query(statement, params).changed


@overload
def all(statement: str, params: Params = ()) -> list[Object]: ...
@overload
def all(statement: str, params: Params = (), *, into: type[T]) -> list[T]: ...
def all(statement: str, params: Params = (), *, into: type | None = None) -> list[Any]:
    """Every row."""
    columns, rows, _ = _query(statement, params)
    named = [dict(zip(columns, row, strict=True)) for row in rows]
    return [_read(shape_of_class(into), row) for row in named] if into else named


@overload
def first(statement: str, params: Params = ()) -> Object | None: ...
@overload
def first(statement: str, params: Params = (), *, into: type[T]) -> T | None: ...
def first(statement: str, params: Params = (), *, into: type | None = None) -> Any:
    """The first row, or None."""
    rows = all(statement, params)
    return None if not rows else _read(shape_of_class(into), rows[0]) if into else rows[0]


@overload
def one(statement: str, params: Params = ()) -> Object: ...
@overload
def one(statement: str, params: Params = (), *, into: type[T]) -> T: ...
def one(statement: str, params: Params = (), *, into: type | None = None) -> Any:
    """The first row. Without one, the error's code is `NOT_FOUND`."""
    if (row := first(statement, params)) is None:
        raise ToolError("there is no such row", "NOT_FOUND")
    return _read(shape_of_class(into), row) if into else row


def value(statement: str, params: Params = ()) -> Any:
    """The first cell of the first row, or None."""
    rows = _query(statement, params).rows
    return rows[0][0] if rows else None


@contextlib.contextmanager
def transaction() -> Iterator[None]:
    """Commits if the block ends without an exception. Inside another transaction, it is part of that."""
    global _is_in_transaction
    if _is_in_transaction:
        yield
        return
    host = _host.current()
    host.begin()
    _is_in_transaction = True
    try:
        yield
        host.commit()
    except BaseException:
        # Some errors have rolled back already, and it is they that the caller needs to see.
        with contextlib.suppress(ToolError):
            host.rollback()
        raise
    finally:
        _is_in_transaction = False


def migrate(name: str, steps: Sequence[str]) -> None:
    """Runs the steps that this database has not had yet, all or none.

    Call it from `init`, and only ever add steps at the end. `name` keeps apart the plugins that share a database.
    """
    with transaction():
        execute("CREATE TABLE IF NOT EXISTS _migrations (name TEXT PRIMARY KEY, version BIGINT NOT NULL)")
        version = value("SELECT version FROM _migrations WHERE name = $1", [name]) or 0
        if version > len(steps):
            problem = f"the data of {name} has version {version}, and this build knows only {len(steps)}"
            raise ToolError(f"{problem}; use a newer build", "NEWER_DATABASE")
        for number, step in enumerate(steps[version:], version + 1):
            try:
                execute(step)
            except ToolError as error:
                raise ToolError(f"migration {number}: {error}", error.code) from None
            execute(
                "INSERT INTO _migrations VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2", [name, number]
            )


@dataclass(frozen=True)
class Database:
    """`engine` is `sqlite` or `postgres`. `own` is false for a database that the operator named."""

    engine: str
    own: bool


def database() -> Database:
    """What kind of database was granted."""
    described = _host.current().database()
    return Database(described["engine"], described["own"])


def quote(name: str) -> str:
    """A table's or column's name, quoted so that it cannot be anything else."""
    return '"' + name.replace('"', '""') + '"'


def _query(statement: str, params: Params) -> _host.Rows:
    if not isinstance(params, list | tuple):
        raise TypeError("give the parameters as a list or a tuple")
    return _host.current().query(statement, [_bindable(param) for param in params])


def _bindable(param: object) -> object:
    match param:
        case Enum():
            return param.value
        case date() | time():
            return param.isoformat()
        case UUID() | PurePath():
            return str(param)
        case bytearray() | memoryview():
            return bytes(param)
    return param


def _read(shape: Shape, row: Object) -> Any:
    fields = shape.schema.get("properties", {})
    try:
        return shape.parse({name: _as_wanted(fields.get(name, {}).get("type", ""), cell) for name, cell in row.items()})
    except Mismatch as mismatch:
        raise ToolError(
            f"a row of ({', '.join(row)}) has the wrong shape: {mismatch.describe()}", "SQL_ERROR"
        ) from None


def _as_wanted(kinds: str | list[str], cell: object) -> object:
    """SQLite has neither booleans nor JSON, and returns them as integers and text."""
    if "boolean" in kinds and isinstance(cell, int):
        return bool(cell)
    if ("array" in kinds or "object" in kinds) and isinstance(cell, str):
        with contextlib.suppress(ValueError):
            return decode(cell)
    return cell
