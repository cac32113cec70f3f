"""A bare MCP client of one revision, alike on both transports, that shows every message the host sends."""

import contextlib
import http.client
import json
import queue
import socket
import threading

from support.harness import MODERN, PATIENCE, REVISIONS, HttpServer, request

LEGACY = REVISIONS[:-1]
TRANSPORTS = ["stdio", "http"]
# One revision that has a handshake, and the one that has none.
ERAS = ["2025-11-25", MODERN]
CAN_ANSWER = {"elicitation": {}, "sampling": {}, "roots": {}}
EVERY_LIST = {"toolsListChanged": True, "promptsListChanged": True, "resourcesListChanged": True}
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
ANSWERS = {
    "elicitation/create": {
        "action": "accept",
        "content": {"name": "Ada", "color": "green", "ok": True, "context": "be brief"},
    },
    "sampling/createMessage": {"role": "assistant", "content": {"type": "text", "text": "Paris"}, "model": "test"},
    "roots/list": {"roots": [{"uri": "file:///project"}]},
}
YES = {"action": "accept", "content": {"approved": True}}
KEY = "toolyard/approval"


def serve(home, transport, *flags, keys=False, env=None):
    """Serves the plugins that were dropped into `home` and no others, unless `flags` has its own `--only`."""
    if "--only" not in flags:
        flags += ("--only", ",".join(file.stem for file in (home.path / "plugins").glob("*.wasm")))
    if transport == "stdio":
        return home.stdio(*flags, env=env)
    return home.http(*flags, *([] if keys else ["--no-auth"]), env=env)


def without_bundled(home, toml=""):
    """For a host that gains its plugins as it runs, since `--only` can name none that is missing at the start."""
    bundled = ["collections", "commerce", "protect", "receipt-log"]
    return home.configure(toml + "".join(f"\n[plugins.{name}]\nenabled = false\n" for name in bundled))


def notification(method, params=None):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params or {}}


class Exchange:
    """One HTTP request, whose response is read only when asked for."""

    def __init__(self, server, method, message, headers):
        self.connection = server.connect()
        self.connection.request(method, "/mcp", message and json.dumps(message), headers)
        self._socket = self.connection.sock
        self._response = None

    @property
    def response(self):
        self._response = self._response or self.connection.getresponse()
        return self._response

    def messages(self):
        with contextlib.closing(self.connection), self.response as response:
            if response.headers["Content-Type"] == "text/event-stream":
                yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
            elif body := response.read():
                yield json.loads(body)

    def hang_up(self):
        self._socket.shutdown(socket.SHUT_RDWR)


class Client:
    """Shakes hands if the revision does. `heard` is all that the host has sent, in order."""

    def __init__(self, server, revision=MODERN, capabilities=None, token=None):
        self.server, self.revision, self.capabilities, self.token = server, revision, capabilities or {}, token
        self.is_http = isinstance(server, HttpServer)
        self.session = None
        self.heard, self.unclaimed, self.exchanges = [], [], []
        self._inbox = queue.Queue()
        if revision != MODERN:
            client = {"name": "test", "version": "1"}
            offer = {"protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": client}
            self.handshake = self.rpc("initialize", offer)["result"]
            self.session = self.exchanges[0].response.headers["Mcp-Session-Id"] if self.is_http else None
            self.send(notification("initialized"))

    def headers(self, message=None):
        headers = HttpServer.headers_for(message, self.revision) | {"Content-Type": "application/json"}
        optional = {"Mcp-Session-Id": self.session, "Authorization": self.token and f"Bearer {self.token}"}
        return headers | {name: value for name, value in optional.items() if value}

    def _follow(self, exchange):
        def read():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                for message in exchange.messages():
                    self._inbox.put(message)
                exchange.ended.set()

        exchange.ended = threading.Event()
        self.exchanges.append(exchange)
        threading.Thread(target=read, daemon=True).start()
        return exchange

    def send(self, message):
        if self.is_http:
            self._follow(Exchange(self.server, "POST", message, self.headers(message)))
        else:
            self.server.send(message)
        return message

    def receive(self, wanted=lambda message: True):
        """The first message that `wanted` accepts. Others stay in `unclaimed`."""
        while not (found := next(filter(wanted, self.unclaimed), None)):
            self.heard.append(self._inbox.get(timeout=PATIENCE) if self.is_http else self.server.receive())
            self.unclaimed.append(self.heard[-1])
        self.unclaimed.remove(found)
        return found

    def notified(self, topic):
        return self.receive(lambda message: message.get("method") == f"notifications/{topic}")["params"]

    def notices(self, topic):
        """The parameters of each such notification so far."""
        return [message["params"] for message in self.heard if message.get("method") == f"notifications/{topic}"]

    def start(self, method, params=None):
        return self.send(request(method, params, self.revision, self.capabilities))

    def answer_to(self, sent):
        return self.receive(lambda message: message.get("id") == sent["id"] and "method" not in message)

    def rpc(self, method, params=None):
        return self.answer_to(self.start(method, params))

    def result(self, method, params=None):
        answer = self.rpc(method, params)
        assert "result" in answer, answer
        return answer["result"]

    def call(self, tool, arguments=None, **params):
        return self.result("tools/call", {"name": tool, "arguments": arguments or {}, **params})

    def converse(self, method, params, answers=ANSWERS):
        """Sends a request and answers its questions in this revision's way. Returns the response and the questions."""
        asked, sent = [], self.start(method, params)
        while True:
            message = self.receive(lambda message: "id" in message)
            if "method" in message:
                asked.append(message)
                self.send({"jsonrpc": "2.0", "id": message["id"], "result": answers[message["method"]]})
            elif questions := message.get("result", {}).get("inputRequests"):
                asked.extend(questions.values())
                replies = {key: answers[question["method"]] for key, question in questions.items()}
                more = {"inputResponses": replies, "requestState": message["result"]["requestState"]}
                sent = self.start(method, params | more)
            else:
                assert message["id"] == sent["id"]
                return message, asked

    def listen(self, lists=EVERY_LIST, uris=()):
        """Asks to hear of changes in this revision's way. Returns the stream's exchange, on HTTP."""
        self.result("tools/list")
        if self.revision == MODERN:
            filters = lists | ({"resourceSubscriptions": list(uris)} if uris else {})
            self.listening = self.start("subscriptions/listen", {"notifications": filters})
            self.notified("subscriptions/acknowledged")
            return self.exchanges[-1] if self.is_http else None
        stream = None
        if self.is_http:
            stream = Exchange(self.server, "GET", None, self.headers())
            assert stream.response.status == 200
            self._follow(stream)
        for uri in uris:
            self.result("resources/subscribe", {"uri": uri})
        self.result("ping")
        return stream

    def set_log_level(self, level):
        """Returns the `_meta` that requests need to get log messages from `level` up."""
        if self.revision == MODERN:
            return {"io.modelcontextprotocol/logLevel": level}
        assert self.result("logging/setLevel", {"level": level}) == {}
        return {}
