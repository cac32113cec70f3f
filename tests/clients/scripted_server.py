"""An MCP server of any revision that does as a test says, on stdio or on a listening socket.

Its arguments are a folder and, for HTTP, the socket's descriptor. It appends all that it hears to the folder's `heard`,
and reads its `script.json` at each request:

- `revision`, `capabilities` and `instructions` are what it says of itself.
- `results` has the result of each method. Text is sent as it is, one byte for each character.
- `faults` names, for a method, one of the wrong ways to answer in `misbehave`.
- `steps` has the steps to take before a method's result. For `tools/call`, the arguments are the steps.

The steps are `meet`, which waits for a second request; `notify` and `announce`, which send notifications within the
request and outside it; `ask`, a list of questions to put in turn; `hang`; and `error` or `result`, to answer with.
"""

import contextlib
import itertools
import json
import os
import queue
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODERN = "2026-07-28"
FOLDER = Path(sys.argv[1])
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
NO_SUCH_METHOD = {"code": -32601, "message": "Method not found"}

numbers = itertools.count(1)
replies = {}
meeting = threading.Barrier(2)
# What takes announcements: each open stream, with the `_meta` that its notifications need.
listeners = []


def note(message):
    with open(FOLDER / "heard", "a") as file:
        file.write(json.dumps(message) + "\n")


def read_script():
    return json.loads((FOLDER / "script.json").read_text())


class Stream:
    """The way back to the client."""

    def send(self, **members):
        self.write(json.dumps({"jsonrpc": "2.0", **members}).encode())

    def notify(self, topic, params):
        self.send(method=f"notifications/{topic}", params=params)


class Request:
    def __init__(self, message, stream):
        self.id, self.method, self.params = message["id"], message["method"], message.get("params", {})
        self.stream, self.script = stream, read_script()
        self.is_modern = self.script["revision"] == MODERN

    def finish(self, result):
        if isinstance(result, str):
            text = f'{{"jsonrpc":"2.0","id":{json.dumps(self.id)},"result":{result}}}'
            return self.stream.write(text.encode("latin-1"))
        self.stream.send(id=self.id, result={"resultType": "complete"} | result if self.is_modern else result)

    def misbehave(self, fault):
        ways = {
            "says nothing": self.stream.hang,
            "exits": self.stream.break_off,
            "leaves out the id": lambda: self.stream.send(error=NO_SUCH_METHOD),
            "gives a null id": lambda: self.stream.send(id=None, error=NO_SUCH_METHOD),
            "gives an empty result": lambda: self.stream.send(id=self.id, result={}),
            "gives a null result": lambda: self.stream.send(id=self.id, result=None),
            "gives text for an error": lambda: self.stream.send(id=self.id, error="no such thing"),
            "gives an internal error": lambda: self.stream.send(id=self.id, error={"code": -32603, "message": "Oh"}),
            "prints a traceback": lambda: self.stream.write(b"Traceback (most recent call last): KeyError"),
            "refuses": lambda: self.stream.send(id=self.id, error=NO_SUCH_METHOD),
        }
        ways[fault]()

    def answer(self):
        script = self.script
        about = {key: script[key] for key in ("capabilities", "instructions") if key in script}
        if fault := script["faults"].get(self.method):
            self.misbehave(fault)
        elif self.method == "initialize" and not self.is_modern:
            identity = {"name": "scripted", "version": "1"}
            self.finish({"protocolVersion": script["revision"], "serverInfo": identity, **about})
        elif self.method == "server/discover" and self.is_modern:
            self.finish({"supportedVersions": [MODERN], **about})
        elif self.method == "subscriptions/listen" and self.is_modern:
            meta = {"_meta": {SUBSCRIPTION_ID: self.id}}
            listeners.append((self.stream, meta))
            self.stream.notify("subscriptions/acknowledged", {"notifications": self.params["notifications"]} | meta)
            self.stream.hang()
        elif self.method == "tools/call":
            self.take(self.params.get("arguments", {}))
        elif self.method in script["results"]:
            self.take(script["steps"].get(self.method, {}) | {"result": script["results"][self.method]})
        else:
            self.misbehave("refuses")

    def take(self, steps):
        if steps.get("meet"):
            meeting.wait()
        for topic, params in steps.get("notify", []):
            token = {"progressToken": self.params["_meta"]["progressToken"]} if topic == "progress" else {}
            self.stream.notify(topic, params | token)
        for (topic, params), (stream, meta) in itertools.product(steps.get("announce", []), listeners):
            with contextlib.suppress(OSError, ValueError):
                stream.notify(topic, params | meta)
        answers = (self.ask_by_ending if self.is_modern else self.ask_now)(steps.get("ask", []))
        if answers is None:
            return
        if steps.get("hang"):
            self.stream.hang()
        elif "error" in steps:
            self.stream.send(id=self.id, error=steps["error"])
        else:
            told = json.dumps(answers if "ask" in steps else {"tool": self.params.get("name"), "arguments": steps})
            self.finish(steps.get("result", {"content": [{"type": "text", "text": told}]}))

    def ask_now(self, questions):
        answers = []
        for question in questions:
            number = next(numbers)
            replies[number] = queue.Queue()
            self.stream.send(id=number, **question)
            reply = replies[number].get()
            answers.append(reply.get("result") or {"error": reply["error"]})
        return answers

    def ask_by_ending(self, questions):
        answers = json.loads(self.params.get("requestState", "[]")) + [*self.params.get("inputResponses", {}).values()]
        if len(answers) >= len(questions):
            return answers
        asking = {"inputRequests": {f"q{len(answers)}": questions[len(answers)]}, "requestState": json.dumps(answers)}
        return self.finish({"resultType": "input_required", **asking})


def hear(message):
    """Notes a message, and says whether it is a request."""
    note(message)
    if "method" not in message:
        replies[message["id"]].put(message)
    return "method" in message and "id" in message


class Stdio(Stream):
    lock = threading.Lock()

    def write(self, line):
        with self.lock:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()

    def hang(self):
        pass

    def break_off(self):
        os._exit(1)

    def serve(self):
        if read_script()["revision"] != MODERN:
            listeners.append((self, {}))
        for message in map(json.loads, sys.stdin):
            if hear(message):
                threading.Thread(target=Request(message, self).answer, daemon=True).start()


class Http(BaseHTTPRequestHandler, Stream):
    message = {}

    def log_message(self, *_):
        pass

    def begin(self, status):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        if self.message.get("method") == "initialize":
            self.send_header("Mcp-Session-Id", f"session-{next(numbers)}")
        self.end_headers()

    def write(self, line):
        self.wfile.write(b"data: " + line + b"\n\n")

    def hang(self):
        with contextlib.suppress(OSError):
            self.rfile.read(1)
        note({"method": "closed", "of": self.message.get("method")})

    def break_off(self):
        pass

    def do_POST(self):
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_a_request = hear(self.message | {"session": self.headers["Mcp-Session-Id"]})
        self.begin(200 if is_a_request else 202)
        if is_a_request:
            Request(self.message, self).answer()

    def do_GET(self):
        self.begin(200)
        listeners.append((self, {}))
        note({"method": "GET", "session": self.headers["Mcp-Session-Id"]})
        self.hang()

    def do_DELETE(self):
        note({"method": "DELETE", "session": self.headers["Mcp-Session-Id"]})
        self.begin(200)


if len(sys.argv) == 2:
    Stdio().serve()
else:
    server = ThreadingHTTPServer(None, Http, bind_and_activate=False)
    server.socket, server.handle_error = socket.socket(fileno=int(sys.argv[2])), lambda *_: None
    server.serve_forever()
