"""A stdio MCP server with the tools of the `probe` component, and one that runs Python. It needs no package.

Its arguments make it misbehave: `slow`, `noisy`, `modern`, `strict`, and `tools=FILE` for a list that can change.
"""

import ctypes
import json
import os
import sys
import threading
import time
import urllib.request

FLAGS = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
MODERN = "2026-07-28"
writing = threading.Lock()
memory = {"text": ""}
cancelled = []


def send(message):
    with writing:
        sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        sys.stdout.flush()


def read_file(path):
    with open(path) as file:
        return file.read()


def write_file(path, text):
    with open(path, "w") as file:
        file.write(text)
    return "done"


def fetch(url):
    return urllib.request.urlopen(url).read().decode()


def spin():
    while True:
        pass


def allocate(mib):
    blocks = [b"\1" * (1 << 20) for _ in range(mib)]
    time.sleep(0.5)
    return f"allocated {len(blocks)} MiB"


def trap():
    os._exit(134)


def say(text):
    with writing:
        print(text, flush=True)
    print(text, file=sys.stderr, flush=True)
    return "done"


def remember(text):
    memory["text"] = text
    return "done"


def run(code):
    """Gives what the code leaves in `result`."""
    scope = {"os": os, "sys": sys, "time": time, "send": send, "cancelled": cancelled, "memory": memory}
    scope["libc"] = ctypes.CDLL(None, use_errno=True)
    exec(code, scope)
    return json.dumps(scope.get("result"))


TOOLS = {
    function.__name__: function for function in [read_file, write_file, fetch, spin, allocate, trap, remember, run]
}
TOOLS |= {
    "print": say,
    "recall": lambda: memory["text"],
    "env": lambda: json.dumps([f"{name}={value}" for name, value in os.environ.items()]),
}


def list_tools():
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
    tools[0]["annotations"] = {"readOnlyHint": True}
    return tools + (json.loads(read_file(FLAGS["tools"])) if "tools" in FLAGS else [])


def call(message):
    try:
        function = TOOLS.get(message["params"]["name"], lambda: "done")
        result = {"content": [{"type": "text", "text": function(**message["params"]["arguments"])}]}
    except Exception as error:
        result = {"content": [{"type": "text", "text": f"{type(error).__name__}: {error}"}], "isError": True}
    send({"id": message["id"], "result": result})


def answer(message):
    method, is_modern = message["method"], "modern" in FLAGS
    if method == "initialize" and not is_modern:
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "probe", "version": "1"}}
        send({"id": message["id"], "result": {"protocolVersion": "2025-06-18", **about}})
    elif method == "server/discover" and is_modern:
        send({"id": message["id"], "result": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}})
    elif is_modern and MODERN not in message["params"].get("_meta", {}).values():
        send({"id": message["id"], "error": {"code": -32602, "message": "this needs `_meta`"}})
    elif method == "tools/list":
        send({"id": message["id"], "result": {"tools": list_tools()}})
    elif method == "tools/call":
        threading.Thread(target=call, args=[message], daemon=True).start()
    elif "strict" in FLAGS:
        sys.exit(f"unknown method {method}")


if __name__ == "__main__":
    time.sleep(float(FLAGS.get("slow", 0)))
    if "noisy" in FLAGS:
        sys.stdout.buffer.write(b'Starting\n\n{"level":"info"}\n\xff\xfe\nLoading... ')
    for message in map(json.loads, sys.stdin):
        if message.get("method") == "notifications/cancelled":
            cancelled.append(message["params"]["requestId"])
        elif "id" in message and "method" in message:
            answer(message)
    if farewell := memory.get("farewell"):
        write_file(farewell, "flushed")
