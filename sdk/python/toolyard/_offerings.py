"""A plugin's tools, prompts, resources and routes, and how each answers the host."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ._content import messages, resource_contents, tool_result
from ._errors import ToolError
from ._functions import Function, blocking
from ._json import Object, decode, encode, present
from ._refusals import SAFE_METHODS, Calling
from ._templates import Template
from .http import Request, Response

T = TypeVar("T")
Completers = Mapping[str, Callable[[str, dict[str, str]], Iterable[str]]]


class Item(NamedTuple):
    definition: Object
    function: Function
    completers: Completers | None = None


class Route(NamedTuple):
    methods: list[str]
    path: Template
    handle: Callable[..., Response]


class DynamicTools(NamedTuple):
    list: Callable[[], Iterable[Object]]
    call: Callable[[str, Object], object]
    refresh: float | None


@dataclass
class Offerings:
    about: Object
    tools: dict[str, Item] = field(default_factory=dict)
    prompts: dict[str, Item] = field(default_factory=dict)
    resources: dict[str, Item] = field(default_factory=dict)
    templates: dict[str, Template] = field(default_factory=dict)
    routes: list[Route] = field(default_factory=list)
    inits: list[Function] = field(default_factory=list)
    dynamic: DynamicTools | None = None

    def init(self) -> None:
        for function in self.inits:
            function({})

    def list_tools(self) -> str:
        tools = [tool.definition for tool in self.tools.values()]
        if not self.dynamic:
            return encode({"tools": tools})
        ttl = None if self.dynamic.refresh is None else round(self.dynamic.refresh * 1000)
        with Calling(read_only=True):
            return encode(present({"tools": [*tools, *self.dynamic.list()], "ttlMs": ttl}))

    def call_tool(self, name: str, arguments: str) -> str:
        if self.dynamic and name not in self.tools:
            return tool_result(self.dynamic.call(name, decode(arguments)))
        definition, function, _ = _find(self.tools, "tool", name)
        with Calling(read_only=definition["annotations"]["readOnlyHint"]):
            return tool_result(function(decode(arguments)))

    def list_prompts(self) -> str:
        return encode({"prompts": [prompt.definition for prompt in self.prompts.values()]})

    def get_prompt(self, name: str, arguments: str) -> str:
        function = _find(self.prompts, "prompt", name).function
        with Calling(read_only=True):
            return encode({"messages": messages(function(_typed(function, decode(arguments))))})

    def list_resources(self) -> str:
        definitions = [resource.definition for resource in self.resources.values()]
        fixed, templates = ([each for each in definitions if key in each] for key in ("uri", "uriTemplate"))
        return encode({"resources": fixed, "resourceTemplates": templates})

    def read_resource(self, name: str, uri: str) -> str:
        definition, function, _ = _find(self.resources, "resource", name)
        if (variables := self.templates[name].variables(uri)) is None:
            raise ToolError(uri, "NOT_FOUND")
        with Calling(read_only=True):
            contents = resource_contents(uri, definition.get("mimeType"), function(_typed(function, variables)))
        return encode({"contents": [contents | present({"_meta": definition.get("_meta")})]})

    def complete(self, request: str) -> str:
        asked = decode(request)
        item = (self.prompts if asked["kind"] == "prompt" else self.resources).get(asked["name"])
        completer = item.completers.get(asked["argument"]) if item and item.completers else None
        if not completer:
            return encode([])
        with Calling(read_only=True):
            return encode(list(blocking(completer)(asked["value"], asked.get("arguments") or {})))

    def route(self, request: Request) -> Response:
        allowed = []
        for methods, path, handle in self.routes:
            if (variables := path.variables(request.path)) is None:
                continue
            if request.method in methods or request.method == "HEAD" and "GET" in methods:
                with Calling(read_only=request.method in SAFE_METHODS):
                    return handle(request, **variables)
            allowed += methods
        return (
            Response(status_code=405, headers={"allow": ", ".join(allowed)}) if allowed else Response(status_code=404)
        )


def _find(items: dict[str, T], kind: str, name: str) -> T:
    if name not in items:
        raise ToolError(f"there is no {kind} `{name}`", "NOT_FOUND")
    return items[name]


def _typed(function: Function, strings: dict[str, str]) -> Object:
    """Prompts and templates give only strings, so one is read as JSON where the parameter cannot be a string."""
    arguments: dict[str, Any] = dict(strings)
    for name, schema in function.schema["properties"].items():
        if name in strings and "string" not in schema.get("type", "string"):
            # What is not JSON stays a string, and is refused by name when it is parsed.
            with contextlib.suppress(ValueError):
                arguments[name] = decode(strings[name])
    return arguments
