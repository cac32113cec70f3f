"""The request in progress."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, overload

from . import _host
from ._content import Message, messages
from ._errors import ToolError
from ._json import Object, encode, present
from ._shapes import Mismatch, Shape, shape_of_class

T = TypeVar("T")
Level = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]

_LONGEST_KEY = 80


class InputRequired(BaseException):
    """Ends a call whose question has no answer yet. It is no `Exception`, so `except Exception` lets it by."""

    def __init__(self, questions: Object) -> None:
        super().__init__(f"there is no answer yet to {list(questions)}")
        self.questions = questions


@dataclass(frozen=True)
class Root:
    """A folder that the client works in. Knowing of it grants nothing."""

    uri: str
    name: str | None = None


@dataclass(frozen=True)
class Folder:
    """A folder that the operator has granted. `path` is where the plugin sees it."""

    path: str
    write: bool = False


class Context:
    """The request in progress. A parameter of this type is filled in, and `Context()` works in any function.

    A question that has no answer ends the call, and the host runs it again from the start once there is one. So ask
    first and write afterwards. A question is known by its text: give it a `key` if the text differs from run to run,
    or to ask the same thing twice.
    """

    @property
    def caller(self) -> str | None:
        """The caller's user id. An anonymous caller has none."""
        return _host.current().caller()

    @property
    def forwards_credential(self) -> bool:
        """Whether the host will forward a credential of the caller's own with this plugin's requests."""
        return _host.current().forwards_credential()

    @property
    def request_id(self) -> str:
        """The id on this call's receipt."""
        return _host.current().request_id()

    @property
    def client_capabilities(self) -> Object:
        """What the client can be asked: it may hold `elicitation`, `sampling` and `roots`."""
        return _host.current().client_capabilities()

    @property
    def folders(self) -> list[Folder]:
        """The folders that the plugin is granted."""
        return [Folder(folder["path"], folder["write"]) for folder in _host.current().folders()]

    @overload
    def config(self) -> Object: ...
    @overload
    def config(self, into: type[T]) -> T: ...
    def config(self, into: type = dict) -> Any:
        """The plugin's `config` table from toolyard.toml, as a dict or checked against a dataclass."""
        try:
            return shape_of_class(into).parse(_host.current().config())
        except Mismatch as mismatch:
            raise ToolError(f"in toolyard.toml, {mismatch.describe('config')}", "BAD_CONFIG") from None

    def report_progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Tells the client how far the call has come, if it wants to know."""
        _host.current().progress(float(progress), None if total is None else float(total), message)

    def log(self, level: Level, message: object) -> None:
        """Writes to the operator's log, and to a client that asked for this level. `logging` does the same."""
        _host.current().log(level, str(message))

    def debug(self, message: object) -> None:
        """Logs detail for the plugin's author."""
        self.log("debug", message)

    def info(self, message: object) -> None:
        """Logs an ordinary event."""
        self.log("info", message)

    def warning(self, message: object) -> None:
        """Logs that something may be wrong."""
        self.log("warning", message)

    def error(self, message: object) -> None:
        """Logs that something failed."""
        self.log("error", message)

    def notify_tools_changed(self) -> None:
        """Has the host list the tools again."""
        _host.current().list_changed("tools")

    def notify_prompts_changed(self) -> None:
        """Has the host list the prompts again."""
        _host.current().list_changed("prompts")

    def notify_resources_changed(self) -> None:
        """Has the host list the resources again."""
        _host.current().list_changed("resources")

    def notify_resource_updated(self, uri: str) -> None:
        """Tells subscribed clients that the resource at `uri` has new contents."""
        _host.current().resource_updated(uri)

    @overload
    def elicit(self, message: str, schema: type[T], *, key: str | None = None) -> T: ...
    @overload
    def elicit(self, message: str, schema: Object, *, key: str | None = None) -> Object: ...
    def elicit(self, message: str, schema: type | Object, *, key: str | None = None) -> Any:
        """Has the person fill in a form: a dataclass of strings, numbers, booleans and enums, or a JSON Schema.

        If they decline, it raises a `ToolError` with the code `DECLINED`.
        """
        form = Shape(schema, dict) if isinstance(schema, dict) else shape_of_class(schema)
        params = {"mode": "form", "message": message, "requestedSchema": _without_nulls(form.schema)}
        return _ask(key or _key(message), "elicitation/create", params, lambda answer: form.parse(_accepted(answer)))

    def elicit_url(self, message: str, url: str, *, key: str | None = None) -> None:
        """Sends the person to a web page, for what must not pass through the client, such as a password."""
        _ask(key or _key(message), "elicitation/create", {"mode": "url", "message": message, "url": url}, _accepted)

    def sample(
        self,
        prompt: str | Sequence[Message],
        max_tokens: int,
        *,
        system_prompt: str | None = None,
        key: str | None = None,
    ) -> str:
        """Has the client's model answer a prompt. The plugin needs the `sampling` grant."""
        params = present({"messages": messages(prompt), "maxTokens": max_tokens, "systemPrompt": system_prompt})
        key = key or _key(prompt if isinstance(prompt, str) else encode(params))
        return _ask(key, "sampling/createMessage", params, _sampled_text)

    def list_roots(self) -> list[Root]:
        """The folders that the client works in."""
        parse = shape_of_class(Root).parse
        return _ask("roots", "roots/list", {}, lambda answer: [parse(root) for root in answer["roots"]])

    def ask(self, key: str, method: str, params: Object) -> Object:
        """Asks `method` with `params`, as MCP defines them, and returns the client's result."""
        return _ask(key, method, params, dict)

    def together(self, *askers: Callable[[], Any]) -> list[Any]:
        """Asks several questions in one round: `roots, idea = ctx.together(ctx.list_roots, lambda: ctx.sample(…))`."""
        results = []
        questions: Object = {}
        for asker in askers:
            try:
                results.append(asker())
            except InputRequired as waiting:
                questions |= waiting.questions
        if questions:
            raise InputRequired(questions)
        return results


def _key(text: str) -> str:
    return text if len(text) <= _LONGEST_KEY else f"{text[:_LONGEST_KEY]}-{zlib.crc32(text.encode()):x}"


def _ask(key: str, method: str, params: Object, read: Callable[[Object], T]) -> T:
    answers = _host.current().answers()
    try:
        return read(answers[key])
    except (KeyError, TypeError, Mismatch):
        # An answer that cannot be used is asked for again.
        raise InputRequired({key: {"method": method, "params": params}}) from None


def _accepted(answer: Object) -> Object:
    if answer["action"] != "accept":
        raise ToolError("the user chose not to answer", "DECLINED")
    return answer.get("content") or {}


def _sampled_text(answer: Object) -> str:
    blocks = answer["content"] if isinstance(answer["content"], list) else [answer["content"]]
    return "".join(block["text"] for block in blocks if "text" in block)


def _without_nulls(schema: Object) -> Object:
    """A form has no nulls: an optional field is one that is not required."""
    fields = {name: dict(field) for name, field in schema.get("properties", {}).items()}
    for field in fields.values():
        if isinstance(field.get("type"), list):
            field["type"] = field["type"][0]
        if "enum" in field:
            field["enum"] = [choice for choice in field["enum"] if choice is not None]
    return schema | {"properties": fields}
