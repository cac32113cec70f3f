"""MCP servers on loopback for `builtin:upstream` to stand in front of: real ones, and a mock that misbehaves."""

import contextlib
import http.client
import itertools
import json
import socket
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

from support.confined import process
from support.harness import MODERN, NODE, PATIENCE, ROOT, request, save
from support.mcp_fixtures import tool
from support.outside_servers import Handler
from support.sandboxed import configure

LEGACY = "2025-11-25"
EVERYTHING = [NODE, ROOT / "tests/clients/everything-server.js"]
PYTHON_SDK = [sys.executable, ROOT / "tests/clients/python_sdk_server.py"]
SCRIPTED = ROOT / "tests/clients/scripted_server.py"
CARRIERS = ["process", "remote"]
# Questions for a scripted server to ask.
FORM = {
    "method": "elicitation/create",
    "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}},
}
SAMPLING = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "Which city?"}}], "maxTokens": 9},
}
ROOTS = {"method": "roots/list"}


def upstream(url, refresh=None, **settings):
    """The settings of a plugin that stands in front of `url`."""
    config = {"url": url} | ({"refresh": refresh} if refresh else {})
    return {"source": "builtin:upstream", "config": config, "net": [f"http://{urlsplit(url).netloc}"]} | settings


def front(home, url, env=None, **settings):
    """A stdio server whose one plugin, `up`, stands in front of `url`."""
    return configure(home, up=upstream(url, **settings)).stdio("--only", "up", env=env)


def listed(server, plugin="up", **options):
    """That plugin's tools, by their names upstream."""
    tools = server.tools(**options).items()
    return {name.removeprefix(f"{plugin}-"): tool for name, tool in tools if name.startswith(f"{plugin}-")}


def bare(result):
    """A result without what each hop adds for itself."""
    return {key: value for key, value in result.items() if key not in ("_meta", "resultType") and value is not False}


class Program:
    """A real server. The test holds its socket, so it keeps its port over a restart."""

    def __init__(self, command, *flags, env=None):
        self.command, self.flags, self.env = command, flags, env or {}
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.start()

    def start(self):
        descriptor = self.socket.fileno()
        # One of the reference server's tools gives away its environment.
        options = {"env": self.env, "pass_fds": [descriptor], "stdout": subprocess.DEVNULL}
        self.process = subprocess.Popen([*self.command, str(descriptor), *self.flags], **options)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.stop()
        self.socket.close()


class Scripted:
    """`scripted_server.py` as a process or at a URL. `script` says what it answers, and `settings` make it a plugin."""

    def __init__(self, folder, carrier, revision=LEGACY, **script):
        self.folder, self.program = folder, None
        folder.mkdir(parents=True)
        (folder / "heard").touch()
        self.script = {"revision": revision, "capabilities": {"tools": {}}, "results": {}, "faults": {}, "steps": {}}
        self.offer("tools/list", {"tools": [tool("work")]})
        self.change(**script)
        if carrier == "process":
            self.settings = process(folder, script=SCRIPTED, dirs=[{"host": folder, "write": True}])
        else:
            self.program = Program([sys.executable, SCRIPTED, folder])
            self.settings = upstream(f"{self.program.origin}/mcp")

    def change(self, **script):
        for key, value in script.items():
            self.script[key] = self.script.get(key, {}) | value if isinstance(value, dict) else value
        save(self.folder / "script.json", json.dumps(self.script))

    def offer(self, method, result):
        self.change(results={method: result})

    def front(self, home, **settings):
        """A stdio host whose one plugin, `up`, is this server."""
        return configure(home, up=self.settings | settings).stdio("--only", "up")

    def heard(self, method):
        """The messages of that method so far. `DELETE` is the end of a session, and `closed` that of a stream."""
        lines = (self.folder / "heard").read_text().split("\n")[:-1]
        return [message for message in map(json.loads, lines) if message.get("method") == method]

    def forget(self):
        (self.folder / "heard").write_text("")

    def close(self):
        if self.program:
            self.program.close()


class Direct:
    """A client that goes straight to a server, to see what it really answers."""

    def __init__(self, url):
        self.url = urlsplit(url)
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        client = {"name": "test", "version": "1"}
        self.result("initialize", {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client})
        self.headers["MCP-Protocol-Version"] = LEGACY
        self.post({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def post(self, message):
        with contextlib.closing(http.client.HTTPConnection(self.url.netloc, timeout=PATIENCE)) as connection:
            connection.request("POST", self.url.path, json.dumps(message), self.headers)
            response = connection.getresponse()
            if session := response.headers["Mcp-Session-Id"]:
                self.headers["Mcp-Session-Id"] = session
            return response.read().decode()

    def result(self, method, params=None):
        last = self.post(request(method, params)).strip().split("\n")[-1]
        return json.loads(last.removeprefix("data:"))["result"]

    def call(self, name, arguments=None):
        return self.result("tools/call", {"name": name, "arguments": arguments or {}})


def saying(text):
    return {"content": [{"type": "text", "text": text}]}


def event(message, identifier=None):
    return (f"id: {identifier}\n" * bool(identifier) + f"data: {json.dumps(message)}\n\n").encode()


class Exchange(Handler):
    """One request to the mock, with the ways to answer it."""

    def setup(self):
        super().setup()
        self.server.origin.connections.append(self.connection)

    def response(self, **members):
        return {"jsonrpc": "2.0", "id": self.message.get("id"), **members}

    def json(self, message, status=200, **headers):
        self.answer(json.dumps(message).encode(), status, **{"Content-Type": "application/json"}, **headers)

    def result(self, result, **headers):
        if self.server.origin.revision == MODERN:
            result = {"resultType": "complete"} | result
        self.json(self.response(result=result), **headers)

    def error(self, code, message, status=200, **more):
        self.json(self.response(error={"code": code, "message": message, **more}), status)

    def events(self, *chunks):
        """Starts an event stream, which ends when the handler returns."""
        self.begin(200, {"Content-Type": "text/event-stream; charset=utf-8", "Connection": "close"})
        for chunk in chunks:
            self.wfile.write(chunk)

    def hang_up(self):
        self.close_connection = True

    def do_POST(self):
        self.message = json.loads(self.read_body())
        self.params = self.message.get("params", {})
        self.server.origin.serve(self)

    def do_GET(self):
        self.server.origin.on_get(self)

    def do_DELETE(self):
        self.server.origin.sessions.discard(self.headers["Mcp-Session-Id"])
        self.answer(b"")


class Mock:
    """Speaks one revision, lists `pages` of tools, and answers calls with `on_call`. It keeps every POST."""

    def __init__(self, revision=LEGACY):
        self.revision, self.pages = revision, [[tool("work")]]
        self.capabilities = {"tools": {}}
        self.on_call = lambda exchange: exchange.result(saying("done"))
        self.on_get = lambda exchange: exchange.answer(b"", 405)
        self.on_list = self.list_page
        self.on_sessionless = lambda exchange: exchange.error(-32000, "Bad Request: Server not initialized", 400)
        # Takes every POST, when it is set.
        self.instead = None
        self.seen, self.connections, self.sessions, self.closed = [], [], set(), threading.Event()
        self._session_ids, self._listener = itertools.count(1), None
        # Bound but not listening, this keeps the port ours while the mock is down.
        self._port = socket.socket()
        self._port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._port.bind(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._port.getsockname()[1]}"
        self.url = f"{self.origin}/mcp"
        self.up()

    def up(self):
        self._listener = listener = ThreadingHTTPServer(self._port.getsockname(), Exchange, bind_and_activate=False)
        listener.origin, listener.allow_reuse_port, listener.request_queue_size = self, True, 64
        listener.handle_error = lambda *_: None
        listener.server_bind()
        listener.server_activate()
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()

    def down(self):
        self._listener.shutdown()
        self._listener.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.sessions.clear()

    def close(self):
        self.closed.set()
        self.down()
        self._port.close()

    def requests(self, method):
        return [seen for seen in self.seen if seen.message.get("method") == method]

    def serve(self, exchange):
        # A handler serves every request of its connection.
        self.seen.append(SimpleNamespace(message=exchange.message, params=exchange.params, headers=exchange.headers))
        method = exchange.message.get("method")
        if self.instead:
            return self.instead(exchange)
        if self.revision == MODERN:
            if exchange.headers["MCP-Protocol-Version"] != MODERN or exchange.headers["Mcp-Method"] != method:
                return exchange.error(-32020, "the headers do not match", 400)
        elif method == "initialize":
            self.sessions.add(session := f"session-{next(self._session_ids)}")
            about = {"capabilities": self.capabilities, "serverInfo": {"name": "mock", "version": "1"}}
            return exchange.result({"protocolVersion": self.revision, **about}, **{"Mcp-Session-Id": session})
        elif "Mcp-Session-Id" not in exchange.headers:
            return self.on_sessionless(exchange)
        elif exchange.headers["Mcp-Session-Id"] not in self.sessions:
            return exchange.error(-32001, "Session not found", 404)
        self.dispatch(method, exchange)

    def list_page(self, exchange):
        pages, page = self.pages, int(exchange.params.get("cursor", 0))
        exchange.result({"tools": pages[page]} | ({"nextCursor": str(page + 1)} if page + 1 < len(pages) else {}))

    def dispatch(self, method, exchange):
        if method is None or method.startswith("notifications/"):
            exchange.answer(b"", 202)
        elif method == "server/discover":
            exchange.result({"supportedVersions": [MODERN], "capabilities": self.capabilities})
        elif method == "tools/list":
            self.on_list(exchange)
        elif method == "tools/call":
            self.on_call(exchange)
        else:
            exchange.error(-32601, "Method not found")
