"""A plugin's function, as something to call with JSON."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

from ._content import ToolResult
from ._context import Context
from ._docstrings import split
from ._errors import ToolError
from ._json import Object
from ._models import is_field
from ._shapes import OPTIONAL, REQUIRED, Member, Mismatch, record, shape_of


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
        self.docstring = inspect.getdoc(function)
        self.description, notes = split(self.docstring)
        self._run = blocking(function)
        self._hints = typing.get_type_hints(function, include_extras=True)
        self._contexts = {name: Context() for name, hint in self._hints.items() if hint in (Context, Context | None)}
        self._defaults: dict[str, Callable[[], object]] = {}
        try:
            self.schema, self._parse = record(self._members(function))
        except TypeError as error:
            raise TypeError(f"in the parameters of `{self.name}`: {error}") from None
        properties = self.schema["properties"]
        for name in properties.keys() & notes.keys():
            # What an annotation says comes first.
            if "description" not in properties[name]:
                properties[name] = properties[name] | {"description": notes[name]}

    def _members(self, function: Callable[..., Any]) -> list[Member]:
        members = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"`{parameter}` cannot be given by name")
            if name in self._contexts:
                continue
            hint, default = self._hints.get(name, Any), parameter.default
            if is_field(default):
                hint, default = Annotated[hint, default], self._default_of_field(name, default)
            members.append(Member(name, hint, default))
        return members

    def _default_of_field(self, name: str, field: Any) -> Any:
        """For a parameter whose default is a `pydantic.Field(…)`, which the function itself must never get."""
        if field.default_factory:
            self._defaults[name] = field.default_factory
            return OPTIONAL
        if field.default is ... or type(field.default).__name__ == "UndefinedType":
            return REQUIRED
        self._defaults[name] = lambda: field.default
        return field.default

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
        for name, make in self._defaults.items():
            if name not in parsed:
                parsed[name] = make()
        return self._run(**parsed, **self._contexts)
