"""FastMCP's tools for an OpenAPI description, which the `openapi` plugin is measured against.

python fastmcp_openapi.py DESCRIPTION PORT
"""

import json
import sys
from pathlib import Path

import httpx2
import uvicorn
import uvloop
from fastmcp import FastMCP


async def serve(file: str, port: str) -> None:
    description = json.loads(Path(file).read_text())
    # It keeps a connection open for each caller, as Toolyard does.
    limits = httpx2.Limits(max_keepalive_connections=None)
    async with httpx2.AsyncClient(base_url=description["servers"][0]["url"], limits=limits, trust_env=False) as client:
        server = FastMCP.from_openapi(description, client, validate_output=False)
        app = server.http_app(stateless_http=True, json_response=True)
        quiet = {"access_log": False, "log_level": "error"}
        await uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=int(port), http="httptools", **quiet)).serve()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
