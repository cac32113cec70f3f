"""Serves a folder of skills with the official Python SDK, on the listening socket whose descriptor comes last."""

import socket
import sys

import uvicorn
from mcp.extensions.skills.server import Skills
from mcp.server.mcpserver import MCPServer

folder, descriptor = sys.argv[1:]
app = MCPServer("skills", log_level="WARNING", extensions=[Skills(folder)]).streamable_http_app()
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(descriptor))])
