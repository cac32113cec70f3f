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

from . import calls, http, sql
from ._content import Content, Message, ToolResult
from ._context import Context, Folder, InputRequired, Root
from ._errors import ToolError
from ._plugin import Plugin
from ._shapes import Field
from ._wants import Dir, Secret, Wants

__all__ = [
    "Content",
    "Context",
    "Dir",
    "Field",
    "Folder",
    "InputRequired",
    "Message",
    "Plugin",
    "Root",
    "Secret",
    "ToolError",
    "ToolResult",
    "Wants",
    "calls",
    "http",
    "sql",
]
