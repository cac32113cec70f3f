"""A host on which a test holds calls at a chosen point, changes what they may do, and lets them go on."""

import contextlib
import select
import threading
from http.client import HTTPException

import psycopg

from support.harness import MODERN, PATIENCE, eventually, request
from support.mcp_fixtures import steps
from support.mcp_wire import CAN_ANSWER, Client, Exchange
from support.sandboxed import code, configure, folder, http, said
from support.stored_journal import calls

WRITE = {"write": ["/data/done", "x"]}
ASK = {"ask": ["where", "roots/list", {}]}
# In this revision a call stays open while the client answers its questions.
LEGACY = "2025-11-25"


@contextlib.contextmanager
def write_locked(home, table):
    """Keeps writers from that table of `home.app`, as another program's transaction would."""
    is_sqlite = home.engine == "sqlite"
    with home.app.connect() if is_sqlite else psycopg.connect(home.app.grant) as connection:
        connection.execute("BEGIN IMMEDIATE" if is_sqlite else f"LOCK TABLE {table} IN EXCLUSIVE MODE")
        yield


class HeldCall:
    """A call that has been sent, and whose answer has not been read."""

    def __init__(self, client, params):
        self.client = client
        message = request("tools/call", params, client.revision, client.capabilities)
        self.exchange = Exchange(client.server, "POST", message, client.headers(message))
        self.messages = self.exchange.messages()

    def fileno(self):
        return self.exchange.connection.sock.fileno()

    def question(self):
        assert "method" in (message := next(self.messages)), message
        return message

    def answer(self, question, result):
        reply = {"jsonrpc": "2.0", "id": question["id"], "result": result}
        self.client.server.fetch("POST", "/mcp", reply, self.client.headers(reply))

    def result(self):
        """None if the stream ends without one, as a revoked key's may."""
        with contextlib.suppress(ConnectionError, HTTPException):
            return next((message["result"] for message in self.messages if "result" in message), None)

    def ending(self):
        """`ok`, the failure's code, or None if there is no result."""
        result = self.result()
        return result and (code(result) if result.get("isError") else "ok")


class Stage:
    """Serves `puppet`, with a folder, a mock origin and a secret, and its twin `other`. Ann's key makes the calls."""

    def __init__(self, home, origin, **settings):
        self.home, self.origin, self.files = home, origin, home.path.with_name(f"{home.path.name}-files")
        self.files.mkdir()
        self.done = self.files / "done"
        self._reached, self._opened = threading.Event(), threading.Event()
        origin.routes["/gate"] = self._hold_request
        # A step that waits until `open_gate`.
        self.gate = http("GET", f"{origin.url}/gate")
        self.plugins = {
            "puppet": {
                "dirs": [folder(self.files, write=True)],
                "net": [origin.url],
                "secrets": {"token": {"env": "PUPPET_TOKEN", "to": [origin.url]}},
            },
            "other": {},
        }
        home.drop("puppet").drop("puppet", "other")
        self.edit(**settings)
        self.ann, self.bob = home.key("ann", "--routes", "puppet"), home.key("bob")
        self.server = home.http("--only", "puppet,other", env={"PUPPET_TOKEN": "hunter2-hunter2"})
        eventually(lambda: self.server.status_for(self.bob) == 200)
        eventually(lambda: {"puppet-write", "other-write"} <= self.tools().keys())

    def _hold_request(self, handler):
        self._reached.set()
        self._opened.wait(PATIENCE)
        handler.answer(b"")

    def edit(self, plugin="puppet", top="", **settings):
        self.plugins[plugin] |= settings
        configure(self.home, top, **self.plugins)

    def switch_off(self):
        said(self.home.call("yard-disable_server", {"server": "puppet"}, "--admin", "--only", "puppet"))

    def tools(self):
        return self.server.tools(token=self.bob)

    def send(self, *script, tool="puppet-write", revision=MODERN, token=None):
        return HeldCall(Client(self.server, revision, CAN_ANSWER, token or self.ann), steps(*script, tool=tool))

    def wait_at_gate(self):
        assert self._reached.wait(PATIENCE), self.server.log

    def start(self, *script, **options):
        """Sends a call whose steps include the gate, and returns once it is there."""
        call = self.send(*script, **options)
        self.wait_at_gate()
        return call

    def open_gate(self):
        self._opened.set()

    def fill_queue(self, *script, **options):
        """Fills `limits.queue` with such calls. One more is sent, and its refusal shows that the rest are waiting."""
        sent = [self.send(*script, **options) for _ in range(self.plugins["puppet"]["limits"]["queue"] + 1)]
        [refused] = select.select(sent, [], [], PATIENCE)[0]
        assert refused.ending() == "BUSY"
        return [call for call in sent if call is not refused]

    def journaled(self, count=1):
        """The entries of `puppet-write`, but for those that a full queue refused, once so many have ended."""

        def ended():
            entries = calls(self.home, "--tool", "puppet-write")
            entries = [entry for entry in entries if entry["outcome"] != "running" and entry.get("code") != "BUSY"]
            return len(entries) >= count and entries

        return eventually(ended)
