"""What tools, prompts and resources return, as MCP has it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._json import Object, encode, present, to_base64


def resource_contents(uri: str, mime_type: str | None, value: object) -> Object:
    if isinstance(value, bytes):
        return {"uri": uri, "mimeType": mime_type or "application/octet-stream", "blob": to_base64(value)}
    if isinstance(value, str):
        return {"uri": uri, "mimeType": mime_type or "text/plain", "text": value}
    return {"uri": uri, "mimeType": mime_type or "application/json", "text": encode(value)}


class Content:
    """One block of a tool's result or a prompt's message. `Content(block)` takes any MCP content block."""

    def __init__(self, block: Object) -> None:
        self.block = block

    @staticmethod
    def text(text: str) -> Content:
        """Text."""
        return Content({"type": "text", "text": text})

    @staticmethod
    def image(data: bytes, mime_type: str) -> Content:
        """An image."""
        return Content({"type": "image", "data": to_base64(data), "mimeType": mime_type})

    @staticmethod
    def audio(data: bytes, mime_type: str) -> Content:
        """Audio."""
        return Content({"type": "audio", "data": to_base64(data), "mimeType": mime_type})

    @staticmethod
    def link(uri: str, name: str) -> Content:
        """A link to a resource."""
        return Content({"type": "resource_link", "uri": uri, "name": name})

    @staticmethod
    def resource(uri: str, mime_type: str, contents: str | bytes) -> Content:
        """A resource with its contents."""
        return Content({"type": "resource", "resource": resource_contents(uri, mime_type, contents)})


def _block(content: str | Content) -> Object:
    return (Content.text(content) if isinstance(content, str) else content).block


@dataclass(frozen=True)
class Message:
    """One turn of a prompt."""

    role: Literal["user", "assistant"]
    content: str | Content

    @staticmethod
    def user(content: str | Content) -> Message:
        """What the user says."""
        return Message("user", content)

    @staticmethod
    def assistant(content: str | Content) -> Message:
        """What the model says."""
        return Message("assistant", content)


@dataclass(frozen=True)
class ToolResult:
    """A tool's whole result, for when a plain return value cannot say enough."""

    content: Sequence[str | Content]
    structured_content: Any = None
    is_error: bool = False
    meta: Object | None = None


def messages(value: str | Content | Message | Sequence[str | Content | Message]) -> list[Object]:
    turns = [value] if isinstance(value, str | Content | Message) else value
    said = [turn if isinstance(turn, Message) else Message.user(turn) for turn in turns]
    return [{"role": message.role, "content": _block(message.content)} for message in said]


def tool_result(value: object) -> str:
    """A `CallToolResult`, as JSON text."""
    if isinstance(value, str):
        return f'{{"content":[{{"type":"text","text":{encode(value)}}}]}}'
    if value is None:
        # A model takes `null` from a tool that returns nothing for a failure.
        return tool_result("done")
    if isinstance(value, ToolResult):
        rest = {"structuredContent": value.structured_content, "isError": value.is_error or None, "_meta": value.meta}
        return encode({"content": [_block(each) for each in value.content]} | present(rest))
    if isinstance(value, Content):
        return tool_result(ToolResult([value]))
    if isinstance(value, list) and any(isinstance(each, Content) for each in value):
        return tool_result(ToolResult(value))
    json = encode(value)
    text = json if json.startswith('"') else encode(json)
    structured = f',"structuredContent":{json}' if json.startswith("{") else ""
    return f'{{"content":[{{"type":"text","text":{text}}}]{structured}}}'
