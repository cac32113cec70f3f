"""A stand-in for the host, so that tools run in ordinary unit tests.

    with Host(plugin, caller="ada", config={"greeting": "Hi"}) as host:
        assert greet("Ada", Context()) == "Hi, Ada!"
        assert host.call("greet", name="Ada")["content"][0]["text"] == "Hi, Ada!"

It enforces no grants, limits or schema bounds. `toolyard call` tests those.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from . import _host
from ._errors import ToolError
from ._json import Object, decode, encode
from ._plugin import Plugin
from .http import ConnectionError, Request, Response

__all__ = ["Host"]

_CONSTRAINTS = {"UNIQUE": "SQL_UNIQUE", "NOT": "SQL_NOT_NULL", "FOREIGN": "SQL_FOREIGN_KEY", "CHECK": "SQL_CHECK"}
_DEFAULT_LIMITS = {"result": 16 << 20, "sql_value": 16 << 20}


class Host:
    """The host for the length of a `with` block, which starts by running the plugin's `init`.

    SQL goes to an empty SQLite database in memory. `answers` holds the client's MCP result for each question, by its
    text or key. `http` answers the plugin's requests. `logs`, `reports` and `changes` record what the plugin said.
    """

    def __init__(
        self,
        plugin: Plugin | None = None,
        *,
        caller: str | None = "local",
        config: Object | None = None,
        answers: Object | None = None,
        http: Callable[[Request], Response] | None = None,
    ) -> None:
        self.logs: list[tuple[str, str]] = []
        self.reports: list[tuple[float, float | None, str | None]] = []
        self.changes: list[str] = []
        self._offerings = (plugin or Plugin())._offerings
        self._caller, self._config, self._answers, self._http = caller, config or {}, answers or {}, http

    def __enter__(self) -> Host:
        self._database = sqlite3.connect(":memory:", isolation_level=None)
        self._database.execute("PRAGMA foreign_keys = ON")
        self._outer, _host.installed = _host.installed, self
        try:
            self._offerings.init()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        _host.installed = self._outer
        self._database.close()

    def tools(self) -> dict[str, Object]:
        """The tools' MCP definitions, by name."""
        return {tool["name"]: tool for tool in decode(self._offerings.list_tools())["tools"]}

    def call(self, tool: str, /, **arguments: object) -> Object:
        """Calls a tool through JSON, and returns its MCP result. What it raises is raised here."""
        return dict(decode(self._offerings.call_tool(tool, encode(arguments))))

    # The rest is what the SDK calls.

    def caller(self) -> str | None:
        return self._caller

    def forwards_credential(self) -> bool:
        return False

    def request_id(self) -> str:
        return "test"

    def client_capabilities(self) -> Object:
        return {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}

    def answers(self) -> Object:
        return self._answers

    def config(self) -> Object:
        return self._config

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        self.reports.append((done, total, message))

    def log(self, level: str, message: str) -> None:
        self.logs.append((level, message))

    def list_changed(self, kind: str) -> None:
        self.changes.append(kind)

    def resource_updated(self, uri: str) -> None:
        self.changes.append(uri)

    def database(self) -> Object:
        return {"engine": "sqlite", "own": True, "limits": _DEFAULT_LIMITS}

    def query(self, statement: str, params: Sequence[object]) -> _host.Rows:
        named = {str(number): _stored(param) for number, param in enumerate(params, 1)}
        before, result = self._database.total_changes, _host.Rows([], [], 0)
        try:
            for single in _statements(statement):
                cursor = self._database.execute(single, named)
                columns = [column[0] for column in cursor.description or ()]
                result = _host.Rows(columns, cursor.fetchall(), self._database.total_changes - before)
        except sqlite3.Error as error:
            raise ToolError(str(error), _CONSTRAINTS.get(str(error).partition(" ")[0], "SQL_ERROR")) from None
        return result

    def begin(self) -> None:
        self.query("BEGIN", ())

    def commit(self) -> None:
        self.query("COMMIT", ())

    def rollback(self) -> None:
        self.query("ROLLBACK", ())

    def send(self, request: Request, timeout: float | None) -> Response:
        if self._http is None:
            raise ConnectionError(f"nothing answers {request.url} in this test; give `Host` an `http` function")
        return self._http(request)


def _stored(param: object) -> object:
    if param is None or isinstance(param, int | float | str | bytes):
        return param
    return str(param) if isinstance(param, Decimal) else encode(param)


def _statements(script: str) -> Iterator[str]:
    pending = ""
    for piece in script.split(";"):
        pending += piece + ";"
        if sqlite3.complete_statement(pending):
            if pending.strip("; \t\r\n"):
                yield pending
            pending = ""
    if pending:
        yield pending
