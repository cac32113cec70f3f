"""A FastMCP proxy, which a server behind Toolyard is measured against.

python fastmcp_proxy.py URL usual|shared PORT

`usual` is a proxy as FastMCP's docs make one. `shared` is its fastest: every caller uses one open session.
"""

import contextlib
import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def serve(url, sessions, port):
    async with Client(url) if sessions == "shared" else contextlib.nullcontext(url) as target:
        app = create_proxy(target).http_app(stateless_http=True, json_response=True)
        quiet = {"access_log": False, "log_level": "error"}
        await uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=int(port), http="httptools", **quiet)).serve()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
