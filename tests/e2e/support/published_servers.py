"""Published MCP servers at pinned versions, and a client that runs them without Toolyard, to compare with."""

import contextlib
import fcntl
import json
import os
import queue
import re
import shutil
import subprocess
import threading

from support.harness import PATIENCE, TARGET, program, request, run_program

PACKAGES = {
    "filesystem": "npm:@modelcontextprotocol/server-filesystem@2026.8.31",
    "memory": "npm:@modelcontextprotocol/server-memory@2026.8.31",
    "everything": "npm:@modelcontextprotocol/server-everything@2026.8.31",
    "time": "pypi:mcp-server-time@2026.10.19",
    "git": "pypi:mcp-server-git@2026.10.19",
    "fetch": "pypi:mcp-server-fetch@2026.10.24",
    "playwright": "npm:@playwright/mcp@0.0.88",
}
# The newest revision that all of them speak.
REVISION = "2025-11-25"


@contextlib.contextmanager
def _kept(name):
    """A folder that is kept between runs, and that no other test process touches meanwhile."""
    folder = TARGET / "test-servers" / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder.with_name(f"{name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def npm_installed(name, dependencies):
    """A folder whose node_modules has these packages."""
    wanted = json.dumps({"dependencies": dependencies})
    with _kept(name) as folder:
        if not (stamp := folder / "installed").exists() or stamp.read_text() != wanted:
            shutil.rmtree(folder)
            folder.mkdir()
            (folder / "package.json").write_text(wanted)
            run_program(program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
            stamp.write_text(wanted)
    return folder


def _npm_command(package, version):
    code = npm_installed(f"npm-{package.replace('/', '-')}-{version}", {package: version}) / "node_modules" / package
    programs = json.loads((code / "package.json").read_text())["bin"]
    return [program("node"), str(code / (programs if isinstance(programs, str) else next(iter(programs.values()))))]


def _pypi_command(package, version):
    with _kept(f"pypi-{package}-{version}") as folder:
        # A venv's Python is a link, whose target may have gone since.
        if not (folder / "installed").exists() or not (folder / "venv/bin/python").exists():
            shutil.rmtree(folder)
            folder.mkdir()
            uv = program("uv")
            run_program(uv, "venv", "--no-project", "venv", cwd=folder)
            flags = ["--python=venv/bin/python", "--compile-bytecode"]
            run_program(uv, "pip", "install", *flags, f"{package}=={version}", cwd=folder)
            (folder / "installed").touch()
    return [str(folder / "venv/bin" / package)]


def direct_command(source):
    """The command of an unconfined copy of a server, given as a key of `PACKAGES` or as `REGISTRY:PACKAGE@VERSION`."""
    registry, package, version = re.fullmatch(r"(\w+):(.+)@(.+)", PACKAGES.get(source, source)).groups()
    return {"npm": _npm_command, "pypi": _pypi_command}[registry](package, version)


class DirectClient:
    """Starts a stdio server with `env` added to the environment, and shakes hands. `notices` is all else it sent."""

    def __init__(self, command, env=None):
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **pipes)
        self.notices, self._lines = [], queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()
        offer = {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        try:
            self.handshake = self.rpc("initialize", offer)["result"]
            self._send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        except BaseException:
            self.close()
            raise

    def _read(self):
        with self.process.stdout as pipe:
            for line in pipe:
                self._lines.put(line)
        self._lines.put(None)

    def _send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def rpc(self, method, params=None):
        self._send(sent := request(method, params))
        while line := self._lines.get(timeout=PATIENCE):
            message = json.loads(line)
            if message.get("id") == sent["id"] and "method" not in message:
                return message
            self.notices.append(message)
        raise AssertionError(f"{self.process.args} ended without answering {method}")

    def call(self, tool, arguments=None, **params):
        """The result of `tools/call`, failed or not."""
        answer = self.rpc("tools/call", {"name": tool, "arguments": arguments or {}, **params})
        assert "result" in answer, answer
        return answer["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.rpc("tools/list")["result"]["tools"]}

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
