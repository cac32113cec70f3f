"""Drives the real `toolyard` binary: a home, its commands, and servers on either transport."""

import http.client
import itertools
import json
import os
import queue
import re
import shutil
import subprocess
import threading
import time
import tomllib
from collections import namedtuple
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BINARY = Path(os.environ.get("TOOLYARD_BIN", TARGET / "release/toolyard")).resolve()
GUESTS = Path(os.environ.get("TOOLYARD_GUESTS", TARGET / "wasm32-wasip2/release"))
# Shared between homes, so that each component is compiled once.
CACHE = Path(os.environ.get("TOOLYARD_TEST_CACHE", TARGET / "test-cache"))
NODE = ROOT / "node_modules/.bin/node"

MODERN = "2026-07-28"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN]
PATIENCE = 60

_ids = itertools.count(1)


def program(name, folders=()):
    """The path of an outside program. Without it the test is skipped, except where all must run."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("TOOLYARD_TEST_ALL") else pytest.skip)(f"{name} is not installed")
    return found


def run_program(*command, env=None, **options):
    """Runs a command that must succeed, with `env` added to the environment."""
    command, env = list(map(str, command)), os.environ | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_client(script, *args):
    """The JSON that a script in `tests/clients` prints."""
    return json.loads(run_program(NODE, ROOT / "tests/clients" / script, *args, timeout=PATIENCE).stdout)


def guest(name, *edits):
    """A built guest, with each `(old, new)` text replaced by one of the same length."""
    code = (GUESTS / f"{name}.wasm").read_bytes()
    for old, new in edits:
        assert len(old) == len(new) and old.encode() in code, old
        code = code.replace(old.encode(), new.encode())
    return code


def save(path, content, mode=None):
    """Replaces a file in one step, so that a running host never reads half of it."""
    (staged := path.with_name(f"staged{path.suffix}")).write_text(content)
    if mode is not None:
        staged.chmod(mode)
    staged.replace(path)


def request(method, params=None, revision=None, capabilities=None):
    """A JSON-RPC request, with the `_meta` that 2026-07-28 requires."""
    params = dict(params or {})
    if revision == MODERN:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": capabilities or {},
            **params.get("_meta", {}),
        }
    return {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}


def text(result):
    return result["content"][0]["text"]


def payload(result):
    """The JSON in a successful result's text."""
    assert not result.get("isError"), result
    return json.loads(text(result))


def error(result):
    """The `{code, message}` of a failed result."""
    assert result.get("isError"), result
    return json.loads(text(result))["error"]


def receipt(result):
    return result["_meta"]["toolyard/receipt"]


def eventually(check, seconds=PATIENCE):
    """Returns the first truthy result of `check`."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


class Home:
    def __init__(self, path, shared_cache=True):
        self.path = Path(path)
        self.servers = []
        (self.path / "plugins").mkdir(parents=True)
        if shared_cache:
            CACHE.mkdir(parents=True, exist_ok=True)
            (self.path / "cache").symlink_to(CACHE)

    def drop(self, guest, name=None):
        """Copies a built guest into `plugins/`."""
        shutil.copy(GUESTS / f"{guest}.wasm", self.path / "plugins" / f"{name or guest}.wasm")
        return self

    def put(self, name, component):
        """Makes these bytes a plugin, in one step."""
        (staged := self.path / "staged.wasm").write_bytes(component)
        staged.replace(self.path / "plugins" / f"{name}.wasm")

    def configure(self, toml):
        save(self.path / "toolyard.toml", toml)
        return self

    def config_text(self):
        return (self.path / "toolyard.toml").read_text()

    def settings(self):
        """The parsed config, which is empty if there is no file."""
        path = self.path / "toolyard.toml"
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}

    def command(self, *args):
        return [str(BINARY), "--home", str(self.path), *map(str, args)]

    def run(self, *args, check=True, env=None, **options):
        done = subprocess.run(
            self.command(*args), capture_output=True, text=True, env=os.environ | (env or {}), **options
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def call(self, tool, arguments=None, *flags, env=None):
        """The MCP result of `toolyard call`, failed or not."""
        done = self.run("call", tool, "-", *flags, input=json.dumps(arguments or {}), check=False, env=env)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def key(self, name, *flags):
        return self.run("key", "create", name, *flags).stdout.strip()

    def entries(self, *flags):
        return [json.loads(line) for line in self.run("receipts", "list", "--json", *flags).stdout.splitlines()]

    def findings(self, *flags):
        """What `doctor` finds. Its exit code must agree."""
        done = self.run("doctor", "--json", *flags, check=False)
        found = json.loads(done.stdout)
        assert done.returncode == any(finding["severity"] == "error" for finding in found), done.stdout + done.stderr
        return found

    def plugin_url(self, plugin, *flags):
        """The URL of the plugin's schema in a cluster's database."""
        return self.run("db", "url", plugin, *flags).stdout.strip()

    def stdio(self, *flags, env=None):
        return StdioServer(self, flags, env)

    def http(self, *flags, env=None, port=0):
        return HttpServer(self, ["--http", f"127.0.0.1:{port}", *flags], env)

    def stored_elsewhere(self):
        """What is kept for this home outside its folder."""
        return b""

    def close(self):
        for server in self.servers:
            server.kill()


def lasting_home(tmp_path_factory):
    """A home for a fixture that outlives one test. The fixture must close it."""
    return Home(tmp_path_factory.mktemp("lasting") / "home")


class Server:
    def __init__(self, home, flags, env):
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.process = subprocess.Popen(home.command("serve", *flags), env=os.environ | (env or {}), **pipes)
        home.servers.append(self)
        self._log = []
        self._follow(self.process.stderr, lambda line: self._log.append(line.decode()))

    @staticmethod
    def _follow(pipe, take):
        def read():
            with pipe:
                for line in pipe:
                    take(line)

        threading.Thread(target=read, daemon=True).start()

    @property
    def log(self):
        return "".join(self._log)

    def call(self, tool, arguments=None, **options):
        """The result of `tools/call`, failed or not."""
        answer = self.rpc("tools/call", {"name": tool, "arguments": arguments or {}}, **options)
        assert "result" in answer, answer
        return answer["result"]

    def tools(self, **options):
        return {tool["name"]: tool for tool in self.rpc("tools/list", **options)["result"]["tools"]}

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


class StdioServer(Server):
    def __init__(self, home, flags, env):
        super().__init__(home, flags, env)
        self._lines = queue.Queue()
        self.unclaimed = []
        self._follow(self.process.stdout, self._lines.put)

    def send(self, message):
        self.process.stdin.write(message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self, wanted=lambda message: True, seconds=PATIENCE):
        """The first message that `wanted` accepts. Others stay in `unclaimed`."""
        while True:
            for index, message in enumerate(self.unclaimed):
                if wanted(message):
                    return self.unclaimed.pop(index)
            self.unclaimed.append(json.loads(self._lines.get(timeout=seconds)))

    def answer_to(self, sent):
        return self.receive(lambda got: isinstance(got, dict) and got.get("id") == sent["id"] and "method" not in got)

    def rpc(self, method, params=None, revision=MODERN, capabilities=None):
        self.send(sent := request(method, params, revision, capabilities))
        return self.answer_to(sent)


class Response(namedtuple("Response", "status headers body")):
    def json(self):
        return json.loads(self.body)


class HttpServer(Server):
    def __init__(self, home, flags, env):
        super().__init__(home, flags, env)

        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r"listening on http://127\.0\.0\.1:(\d+)", self.log)

        self.port = int(eventually(listening)[1])
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def fetch(self, method, path, body=None, headers=None, token=None):
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **headers}
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    @staticmethod
    def headers_for(message, revision):
        headers = {"Accept": "application/json, text/event-stream"}
        if revision:
            headers["MCP-Protocol-Version"] = revision
        if revision == MODERN:
            headers["Mcp-Method"] = message["method"]
            if target := message["params"].get("name") or message["params"].get("uri"):
                headers["Mcp-Name"] = target
        return headers

    def post(self, method, params=None, revision=MODERN, capabilities=None, token=None, headers=None):
        message = request(method, params, revision, capabilities)
        return self.fetch("POST", "/mcp", message, self.headers_for(message, revision) | (headers or {}), token)

    def rpc(self, method, params=None, **options):
        return self.post(method, params, **options).json()

    def health(self):
        return self.fetch("GET", "/healthz").status

    def status_for(self, token):
        """The HTTP status of a listing with this token."""
        return self.post("tools/list", token=token).status
