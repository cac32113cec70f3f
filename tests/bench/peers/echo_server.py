"""A native echo server on the official Python SDK, which the Python echo plugin is measured against.

python echo_server.py PORT
"""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("echo", log_level="ERROR")


# Async, because the SDK sends a plain function to a worker thread. Text alone, as the plugin answers.
@server.tool(structured_output=False)
async def echo(text: str) -> str:
    """Returns the text that it is given."""
    return text


if __name__ == "__main__":
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    uvicorn.run(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        loop="uvloop",
        http="httptools",
        access_log=False,
        log_level="error",
    )
