"""A plugin's function, as something to call with JSON."""

import inspect
import typing
from collections.abc import Callable
from typing import Any

from ._content import ToolResult
from ._context import Context
from ._errors import ToolError
from ._json import Object
from ._shapes import Member, Mismatch, record, shape_of


def blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, or for an `async def`, a function that runs it to its end."""
    if not inspect.iscoroutinefunction(function):
        return function
    # Imported here, so that a plugin with no coroutine does without asyncio.
    from ._loop import run

    return lambda *arguments, **named: run(function(*arguments, **named))


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = function.__name__
        self.description = inspect.getdoc(function)
        self._run = blocking(function)
        self._hints = typing.get_type_hints(function, include_extras=True)
        self._contexts = {name: Context() for name, hint in self._hints.items() if hint in (Context, Context | None)}
        try:
            self.schema, self._parse = record(self._members(function))
        except TypeError as error:
            raise TypeError(f"in the parameters of `{self.name}`: {error}") from None

    def _members(self, function: Callable[..., Any]) -> list[Member]:
        members = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"`{parameter}` cannot be given by name")
            if name not in self._contexts:
                members.append(Member(name, self._hints.get(name, Any), parameter.default))
        return members

    def output_schema(self) -> Object | None:
        """The schema of what it returns, if that is always one kind of object."""
        returned = self._hints.get("return")
        try:
            schema = shape_of(returned).schema
        except TypeError:
            return None
        return schema if returned is not ToolResult and schema.get("type") == "object" else None

    def __call__(self, arguments: object) -> Any:
        try:
            parsed = self._parse(arguments)
        except Mismatch as mismatch:
            raise ToolError(mismatch.describe(), "INVALID_ARGUMENTS") from None
        return self._run(**parsed, **self._contexts)
