"""Write Toolyard plugins as ordinary Python functions.

    from toolyard import Plugin

    plugin = Plugin()

    @plugin.tool(read_only=True)
    def echo(text: str) -> str:
        '''Returns the text that it is given.'''
        return text

`toolyard build` runs a module's top level once and saves the memory, so whatever differs from run to run (config,
the time, random numbers) belongs inside a function.
"""

from . import http, sql
from ._content import Content, Message, ToolResult
from ._context import Context, InputRequired, Root
from ._errors import ToolError
from ._plugin import Plugin
from ._shapes import Field
from ._wants import Dir, Wants

__all__ = [
    "Content",
    "Context",
    "Dir",
    "Field",
    "InputRequired",
    "Message",
    "Plugin",
    "Root",
    "ToolError",
    "ToolResult",
    "Wants",
    "http",
    "sql",
]
