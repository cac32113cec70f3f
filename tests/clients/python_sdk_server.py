"""A server on the official Python SDK, on the listening socket whose descriptor is the first argument.

Its paths are /{modern,stateful,stateless}/{json,sse}. The last two kinds refuse 2026-07-28, as older SDKs do.
"""

import asyncio
import contextlib
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel
from starlette.responses import JSONResponse


class Sum(BaseModel):
    total: int


def make_server():
    server = MCPServer("calculator", log_level="WARNING")

    @server.tool()
    def add(a: int, b: int) -> Sum:
        """Adds two numbers."""
        return Sum(total=a + b)

    @server.tool()
    def fail() -> str:
        """Always fails."""
        raise ToolError("out of paper")

    @server.tool()
    async def count(ctx: Context) -> str:
        """Counts to three."""
        for step in (1, 2, 3):
            await ctx.report_progress(step, 3, f"step {step}")
        return "counted"

    @server.tool()
    def connection(ctx: Context) -> dict[str, str | None]:
        """Says how it was called."""
        headers = ctx.request_context.request.headers
        return {"revision": headers.get("mcp-protocol-version"), "session": headers.get("mcp-session-id")}

    return server


APPS = {
    (path := f"/{kind}/{answer}"): make_server().streamable_http_app(
        streamable_http_path=path, json_response=answer == "json", stateless_http=kind == "stateless"
    )
    for kind in ("modern", "stateful", "stateless")
    for answer in ("json", "sse")
}


async def route(scope, receive, send):
    app = APPS[scope["path"]]
    if (b"mcp-protocol-version", b"2026-07-28") in scope["headers"] and not scope["path"].startswith("/modern"):
        error = {"code": -32600, "message": "Bad Request: Unsupported protocol version"}
        app = JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)
    await app(scope, receive, send)


async def main():
    async with contextlib.AsyncExitStack() as stack:
        for app in APPS.values():
            await stack.enter_async_context(app.router.lifespan_context(app))
        server = uvicorn.Server(uvicorn.Config(route, lifespan="off", log_level="warning"))
        await server.serve([socket.socket(fileno=int(sys.argv[1]))])


asyncio.run(main())
