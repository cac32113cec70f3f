"""The component's exports. The top level runs once, during the build."""

import importlib
import logging
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from componentize_py_types import Err
from wit_world.imports.toolyard_plugin_types import Failure, Reply_Ask, Reply_Done

from .. import _host
from .._context import InputRequired
from .._errors import ToolError
from .._json import encode
from .._plugin import Plugin
from ..http import Response
from . import adapters, exchange, files, randomness, sockets, staging, wire
from .imports import Imports, LogHandler, well_formed

__all__ = ["About", "Completions", "IncomingHandler", "Lifecycle", "Prompts", "Resources", "Tools"]


def _load() -> Plugin:
    plugins = {each for each in vars(importlib.import_module("main")).values() if isinstance(each, Plugin)}
    if len(plugins) != 1:
        raise RuntimeError(f"main.py must have one `Plugin` at its top level, and it has {len(plugins)}")
    return plugins.pop()


# First, so that a plugin's own `logging.basicConfig` does not send each message to stderr as well.
logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[LogHandler()])
staging.prepare()
files.install()
sockets.refuse()
adapters.install()
_project = staging.receive_project()
with randomness.watching():
    _offerings = _load()._offerings
staging.finish()
_host.installed = Imports()


def _report(error: BaseException) -> None:
    """Prints the traceback from the plugin's first frame on. Only the operator reads stderr, unlike the logger."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("toolyard.", "asyncio.")):
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames or error.__traceback__)
    # componentize-py mounts the project as /0.
    print(well_formed("".join(lines).replace('File "/0/', 'File "')), end="", file=sys.stderr, flush=True)


def _fail(error: BaseException) -> NoReturn:
    if isinstance(error, ToolError):
        raise Err(Failure(error.code, well_formed(str(error.message))))
    _report(error)
    raise Err(Failure("TOOL_ERROR", well_formed(f"{type(error).__name__}: {error}")))


def _result(work: Callable[..., str | None], *arguments: object) -> str | None:
    randomness.reseed()
    try:
        text = work(*arguments)
        return text and well_formed(text)
    except BaseException as error:
        _fail(error)
    finally:
        exchange.close_all()


def _reply(work: Callable[[str, str], str], name: str, detail: str) -> Any:
    randomness.reseed()
    try:
        return Reply_Done(well_formed(work(name, detail)))
    except InputRequired as waiting:
        return Reply_Ask(_result(encode, waiting.questions))
    except BaseException as error:
        _fail(error)
    finally:
        exchange.close_all()


class Tools:
    def list_tools(self) -> str | None:
        return _result(_offerings.list_tools)

    def call_tool(self, name: str, arguments: str) -> Any:
        return _reply(_offerings.call_tool, name, arguments)


class About:
    def describe(self) -> str:
        return encode(_project | _offerings.about)


class Lifecycle:
    def init(self) -> None:
        _result(_offerings.init)


class Resources:
    def list_resources(self) -> str | None:
        return _result(_offerings.list_resources)

    def read_resource(self, name: str, uri: str) -> Any:
        return _reply(_offerings.read_resource, name, uri)


class Prompts:
    def list_prompts(self) -> str | None:
        return _result(_offerings.list_prompts)

    def get_prompt(self, name: str, arguments: str) -> Any:
        return _reply(_offerings.get_prompt, name, arguments)


class Completions:
    def complete(self, request: str) -> str | None:
        return _result(_offerings.complete, request)


class IncomingHandler:
    def handle(self, request: Any, out: Any) -> None:
        randomness.reseed()
        try:
            response = _offerings.route(wire.receive(request))
            answer = wire.prepare(response)
        except BaseException as error:
            _report(error)
            answer = wire.prepare(Response(status_code=500))
        exchange.close_all()
        answer(out)
