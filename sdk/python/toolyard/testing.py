"""A stand-in for the host, so that tools run in ordinary unit tests.

    with Host(plugin, caller="ada", config={"greeting": "Hi"}) as host:
        assert greet("Ada", Context()) == "Hi, Ada!"
        assert host.call("greet", name="Ada")["content"][0]["text"] == "Hi, Ada!"

It enforces no grants, limits or schema bounds. `toolyard call` tests those.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal

from . import _host
from ._content import tool_result
from ._context import Folder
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

    `others` holds the tools that `toolyard.calls` reaches, by name. Each takes its arguments by keyword and returns
    what a tool would. They are listed with no descriptions or arguments.
    """

    def __init__(
        self,
        plugin: Plugin | None = None,
        *,
        caller: str | None = "local",
        config: Object | None = None,
        answers: Object | None = None,
        http: Callable[[Request], Response] | None = None,
        folders: Sequence[Folder] = (),
        others: Mapping[str, Callable[..., object]] | None = None,
    ) -> None:
        self.logs: list[tuple[str, str]] = []
        self.reports: list[tuple[float, float | None, str | None]] = []
        self.changes: list[str] = []
        self._offerings = (plugin or Plugin())._offerings
        self._caller, self._config, self._answers, self._http = caller, config or {}, answers or {}, http
        self._folders, self._others = folders, others or {}
        self._forwarded: list[tuple[str, str]] = []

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
        self._forwarded.clear()
        result = dict(decode(self._offerings.call_tool(tool, encode(arguments))))
        return self._call_other(*self._forwarded[0]) if self._forwarded else result

    def _find_other(self, name: str) -> Callable[..., object]:
        if name not in self._others:
            raise ToolError(f"there is no tool `{name}` in `others`", "NOT_FOUND")
        return self._others[name]

    def _call_other(self, name: str, arguments: str) -> Object:
        return dict(decode(tool_result(self._find_other(name)(**decode(arguments)))))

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

    def folders(self) -> list[Object]:
        return list(decode(encode(self._folders)))

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        self.reports.append((done, total, message))

    def log(self, level: str, message: str) -> None:
        self.logs.append((level, message))

    def list_changed(self, kind: str) -> None:
        self.changes.append(kind)

    def resource_updated(self, uri: str) -> None:
        self.changes.append(uri)

    def list_tools(self) -> list[Object]:
        return [
            {"name": name, "plugin": name.partition("-")[0], "title": "", "description": "", "arguments": []}
            for name in self._others
        ]

    def describe_tool(self, name: str) -> Object:
        self._find_other(name)
        return {"name": name, "inputSchema": {"type": "object"}}

    def call_tool(self, name: str, arguments: str) -> Object:
        result = self._call_other(name, arguments)
        if result.get("isError"):
            raise ToolError("\n".join(block.get("text", "") for block in result["content"]))
        return result

    def forward(self, name: str, arguments: str) -> None:
        self._forwarded.append((name, arguments))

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
