from typing import Annotated

from toolyard import Plugin

plugin = Plugin()


@plugin.tool(read_only=True)
def greet(name: Annotated[str, "Who to greet"]) -> str:
    """Greets someone by name."""
    return f"Hello, {name}!"
