"""The decorators that make functions into a plugin."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ._functions import Function, blocking
from ._json import Object, present
from ._offerings import Completers, DynamicTools, Item, Offerings, Route
from ._portable import portable
from ._templates import Template
from ._wants import Wants, described

F = TypeVar("F", bound=Callable[..., Any])


class Plugin:
    """A plugin. Make one at the top level of `main.py`. Its decorators return the function unchanged.

    `version` and `description` default to those in pyproject.toml. Clients are given `instructions`.
    """

    def __init__(
        self,
        *,
        version: str | None = None,
        description: str | None = None,
        instructions: str | None = None,
        wants: Wants | None = None,
    ):
        about = {"version": version, "description": description, "instructions": instructions}
        self._offerings = Offerings(present(about | {"wants": described(wants) if wants else None}))

    def tool(
        self,
        name: str | None = None,
        *,
        title: str | None = None,
        description: str | None = None,
        icon: str | None = None,
        read_only: bool = False,
        approval: bool = False,
        long_running: bool = False,
        strict: bool = False,
        destructive: bool | None = None,
        idempotent: bool | None = None,
        open_world: bool | None = None,
        input_schema: Object | None = None,
        meta: Object | None = None,
    ) -> Callable[[F], F]:
        """Makes a tool. The docstring describes it and its parameters, and the annotations give its schemas.

        The host refuses a `read_only` tool every write, and has the user approve each call of one with `approval`.
        One that is `long_running` runs as an MCP task, within `limits.task_time`. With `strict`, an unknown argument
        is an error. `input_schema` replaces the derived schema, and `meta` is the tool's `_meta`.
        """
        hints = {"destructiveHint": destructive, "idempotentHint": idempotent, "openWorldHint": open_world}
        marks = present({"toolyard/approval": approval or None, "toolyard/long-running": long_running or None})

        def define(function: Function) -> Item:
            closed = {"additionalProperties": False} if strict else {}
            output_schema = function.output_schema()
            own = {
                "inputSchema": portable(input_schema or function.schema | closed),
                "outputSchema": output_schema and portable(output_schema),
                "annotations": {"readOnlyHint": read_only} | present(hints),
                "_meta": (meta or {}) | marks or None,
            }
            # A schema that is given has no use for the docstring's parameters, so they stay in the description.
            text = description or (function.docstring if input_schema else None)
            return Item(_describe(function, name, title, text, icon) | present(own), function)

        return _decorator("tool", name, self._offerings.tools, define)

    def prompt(
        self,
        name: str | None = None,
        *,
        title: str | None = None,
        description: str | None = None,
        icon: str | None = None,
        complete: Completers | None = None,
    ) -> Callable[[F], F]:
        """Makes a prompt, from a function that returns a string, a `Message` or a list of them.

        `complete` maps an argument's name to a function that suggests values, given what has been typed and the
        arguments already chosen.
        """

        def define(function: Function) -> Item:
            required = function.schema.get("required", [])
            arguments = [
                present({"name": each, "description": schema.get("description"), "required": each in required})
                for each, schema in function.schema["properties"].items()
            ]
            definition = _describe(function, name, title, description, icon) | {"arguments": arguments}
            return Item(definition, function, complete)

        return _decorator("prompt", name, self._offerings.prompts, define)

    def resource(
        self,
        uri: str,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        icon: str | None = None,
        mime_type: str | None = None,
        meta: Object | None = None,
        complete: Completers | None = None,
    ) -> Callable[[F], F]:
        """Makes a resource, from a function that returns text, bytes or data.

        Each `{name}`, `{+path}` or `{?query}` in `uri` is a parameter. `meta` is the `_meta` of both the listed
        resource and its contents. `complete` is as for `prompt`.
        """

        def define(function: Function) -> Item:
            template = Template(uri)
            if (
                not set(function.schema.get("required", []))
                <= set(template.names)
                <= set(function.schema["properties"])
            ):
                raise TypeError(f"the parameters of `{function.name}` must be the variables of {uri}")
            own = present({"uriTemplate" if template.names else "uri": uri, "mimeType": mime_type, "_meta": meta})
            self._offerings.templates[name or function.name] = template
            text = description or function.docstring
            return Item(_describe(function, name, title, text, icon) | own, function, complete)

        return _decorator("resource", uri, self._offerings.resources, define)

    def init(self) -> Callable[[F], F]:
        """Runs the function at each load, with write authority, as for migrations. Its memory is then lost."""

        def register(function: F) -> F:
            self._offerings.inits.append(Function(function))
            return function

        return register

    def custom_route(self, path: str, methods: Sequence[str] = ("GET",)) -> Callable[[F], F]:
        """Serves `path` under `/plugins/<name>`. GET, HEAD and OPTIONS may not write.

        The function takes an `http.Request` and each `{variable}` of the path, and returns an `http.Response`.
        """

        def register(function: F) -> F:
            self._offerings.routes.append(Route([each.upper() for each in methods], Template(path), blocking(function)))
            return function

        return register

    def dynamic_tools(
        self,
        *,
        list: Callable[[], Iterable[Object]],
        call: Callable[[str, Object], object],
        refresh: float | None = None,
    ) -> None:
        """Adds tools that are not known until the plugin runs.

        `list` gives MCP `Tool` objects, `call` takes a name and arguments, and the host lists again after `refresh`
        seconds.
        """
        self._offerings.dynamic = DynamicTools(blocking(list), blocking(call), refresh)


def _describe(function: Function, name: str | None, title: str | None, text: str | None, icon: str | None) -> Object:
    members = {"name": name or function.name, "title": title, "description": text or function.description}
    return present(members | {"icons": [{"src": icon}] if icon else None})


def _decorator(
    kind: str, first_argument: object, items: dict[str, Item], define: Callable[[Function], Item]
) -> Callable[[F], F]:
    if callable(first_argument):
        raise TypeError(f"write `@plugin.{kind}(...)`, with the parentheses")

    def register(function: F) -> F:
        item = define(Function(function))
        if items.setdefault(item.definition["name"], item) is not item:
            raise ValueError(f"there is already a {kind} called `{item.definition['name']}`")
        return function

    return register
