"""A person with MCP clients, for `toolyard import`: their folders, the clients' files, and servers that they wrote."""

import json
import os
import re
import subprocess
import tomllib
from collections import namedtuple
from pathlib import Path

from support.harness import BINARY, CACHE, PATIENCE, program
from support.published_servers import DirectClient
from support.sandboxed import said, toml

TOKEN = "tok-4f9c2e7a1b"
# All that a client which was started from the desktop has.
BARE_PATH = "/usr/bin:/bin"

# The user's file, the project's file, and the key that holds the servers.
Client = namedtuple("Client", "user_file project_file key")
CLIENTS = {
    "claude-code": Client(".claude.json", ".mcp.json", "mcpServers"),
    "claude-desktop": Client(".config/Claude/claude_desktop_config.json", None, "mcpServers"),
    "cursor": Client(".cursor/mcp.json", ".cursor/mcp.json", "mcpServers"),
    "vscode": Client(".config/Code/User/mcp.json", ".vscode/mcp.json", "servers"),
    "codex": Client(".codex/config.toml", ".codex/config.toml", "mcp_servers"),
    "gemini": Client(".gemini/settings.json", ".gemini/settings.json", "mcpServers"),
}

_SERVER = """
import json, os, sys

def about():
    return json.dumps({"args": sys.argv[1:], "env": dict(os.environ)})

def read(path):
    return open(path).read()

def write(path, text):
    with open(path, "w") as file:
        return str(file.write(text))

TOOLS = {"about": about, "read": read, "write": write}
# MORE
for line in sys.stdin:
    message = json.loads(line)
    method, params, answer = message.get("method"), message.get("params"), {}
    if method == "initialize":
        info = {"name": "mine", "version": "1"}
        answer["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        tools = [{"name": name, "description": "A tool.", "inputSchema": {"type": "object"}} for name in TOOLS]
        tools[0]["annotations"] = {"readOnlyHint": True}
        answer["result"] = {"tools": tools}
    elif method == "tools/call":
        try:
            text, failed = TOOLS[params["name"]](**params.get("arguments", {})), False
        except Exception as error:
            text, failed = str(error), True
        answer["result"] = {"content": [{"type": "text", "text": text}], "isError": failed}
    else:
        answer["error"] = {"code": -32601, "message": "Method not found"}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""
SCRIPT_TOOLS = ["about", "read", "write"]
# Gives a script a tool that reaches the network, so that its hosts cannot be told from its code.
ONLINE = """
import urllib.request

def get(url):
    headers = {"Authorization": "Bearer " + os.environ["API_TOKEN"]} if "API_TOKEN" in os.environ else {}
    return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode()

TOOLS["get"] = get
"""


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def parsed(path):
    """A client's file as the client reads it."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".toml":
        return tomllib.loads(text)
    string = r'("(?:\\.|[^"\\])*")'
    for dropped in [r"//[^\n]*|/\*.*?\*/", r",(?=\s*[}\]])"]:
        text = re.sub(f"{string}|{dropped}", lambda found: found[1] or "", text, flags=re.S)
    return json.loads(text)


def servers_in(path):
    settings = parsed(path)
    return next(settings[client.key] for client in CLIENTS.values() if client.key in settings)


def is_moved(entry):
    return entry.get("command") == str(BINARY)


def about(client):
    """The `args` and `env` that a script was started with."""
    return json.loads(said(client.call("about")))


def reason_for(name, output):
    """Why the output says that a server was left."""
    found = re.search(rf"^{re.escape(name)} stays as it is: (.+)", output, re.M)
    assert found, output
    return found[1]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _registry_settings():
    """Keeps this machine's registries in use under another `HOME`."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config"))
    files = {"npm_config_userconfig": Path.home() / ".npmrc", "UV_CONFIG_FILE": settings / "uv/uv.toml"}
    return {name: str(file) for name, file in files.items() if file.exists()} | {"UV_CACHE_DIR": str(CACHE / "uv")}


class User:
    """Has a folder, a project and Toolyard's default home, all below `root`."""

    def __init__(self, root):
        program("bwrap")
        self.root, self.folder, self.project = root, root / "ada", root / "ada/project"
        self.home = self.folder / ".local/share/toolyard"
        self.project.mkdir(parents=True)
        dropped = ("XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "TOOLYARD_", "APPDATA", "NPM_CONFIG_CACHE")
        kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(dropped)}
        own = {"HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder / ".config")}
        self.env = _registry_settings() | kept | own
        self._clients = []

    def script(self, more="", path="mine/server.py", args=(), **settings):
        """Writes a server with `more` code in it, and returns its entry."""
        file = put(self.folder / path, _SERVER.replace("# MORE", more))
        return {"command": "python3", "args": [str(file), *map(str, args)], **settings}

    def file_of(self, client, in_project=False):
        places = CLIENTS[client]
        return self.project / places.project_file if in_project else self.folder / places.user_file

    def configure(self, servers, client="cursor", in_project=False, **others):
        """Writes a client's file, and returns its path."""
        key = CLIENTS[client].key
        if client == "codex":
            lines = [f"{name} = {toml(value)}" for name, value in others.items()]
            for name, entry in servers.items():
                lines += [f"[{key}.{toml(name)}]", *(f"{setting} = {toml(value)}" for setting, value in entry.items())]
            text = "\n".join(lines)
        else:
            text = json.dumps({**others, key: servers}, indent=2, default=str)
        return put(self.file_of(client, in_project), text + "\n")

    def toolyard(self, *args, env=None, check=True, stdin=subprocess.DEVNULL):
        """What the command prints, on both streams."""
        options = dict(stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=4 * PATIENCE)
        done = subprocess.run([BINARY, *args], cwd=self.project, env=self.env | (env or {}), **options)
        assert done.returncode in ([0] if check else [1, 2]), done.stdout
        return done.stdout

    def plan(self, config, *flags, **options):
        return self.toolyard("import", config, *flags, **options)

    def refused(self, config, *flags):
        return self.plan(config, *flags, check=False)

    def write(self, config, *flags, **options):
        return self.plan(config, "--write", *flags, **options)

    def move(self, file, *flags, **options):
        """Imports a file, all of whose servers must move, and returns their new entries."""
        output = self.write(file, *flags, **options)
        entries = servers_in(file)
        assert all(map(is_moved, entries.values())), output
        return entries

    def config_text(self):
        file = self.home / "toolyard.toml"
        return file.read_text() if file.exists() else ""

    def plugins(self):
        return tomllib.loads(self.config_text()).get("plugins", {})

    def start(self, entry, **variables):
        """Starts an entry as its client would: in the project, with few variables, and filling in `variables`."""

        def fill(text):
            return re.sub(r"\$\{(?:env:)?([^}]+)\}|\$(\w+)", lambda found: variables[found[1] or found[2]], text)

        env = {"PATH": BARE_PATH, "HOME": str(self.folder)}
        env |= {name: variables[name] for name in entry.get("env_vars", []) if name in variables}
        env |= {name: fill(value) for name, value in entry.get("env", {}).items()}
        return self.start_with(env, entry["command"], *map(fill, entry.get("args", [])))

    def start_with(self, env, *command):
        pairs = [f"{name}={value}" for name, value in env.items()]
        in_project = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', self.project]
        self._clients.append(DirectClient([*in_project, program("env"), "-i", *pairs, *command]))
        return self._clients[-1]

    def close(self):
        for client in self._clients:
            client.close()
