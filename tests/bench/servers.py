"""Published servers behind Toolyard, beside the same servers launched directly, behind mcp-proxy and under srt."""

import contextlib
import http.client
import json
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import at_least, at_most, in_turns, report

from support.confined import descendants
from support.harness import NODE, program, request, run_program, text
from support.published_servers import PACKAGES, REVISION, DirectClient, direct_command

NAMES = ["filesystem", "memory", "everything", "time", "git", "fetch"]
MCP_PROXY = "mcp-proxy==0.13.0"
SANDBOX_RUNTIME = "@anthropic-ai/sandbox-runtime@0.0.84"
CALLS = 500
HELLO = {"message": "hello"}


def proportional_mb(clients):
    """The memory of these clients' servers and their children, with each shared page counted once."""
    pids = [pid for client in clients for pid in [client.process.pid, *descendants(client.process.pid)]]
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    return sum(int(re.search(r"Pss:\s+(\d+)", rollup)[1]) for rollup in rollups) * 1024 / 1e6


def listing(commands):
    """A trial that starts these servers all at once, as a client does, and waits for every list."""

    def start(command):
        client = DirectClient(command)
        return client, len(client.tools())

    def trial():
        began = time.perf_counter()
        with ThreadPoolExecutor(len(commands)) as pool:
            clients, counts = zip(*pool.map(start, commands), strict=True)
        seconds = time.perf_counter() - began
        time.sleep(1)
        megabytes = proportional_mb(clients)
        for client in clients:
            client.close()
        return {"seconds": seconds, "mb": megabytes, "tools": sum(counts)}

    return trial


def lists(home, arguments):
    figures = in_turns(
        direct=listing([direct_command(name) + arguments.get(name, []) for name in NAMES]),
        one=listing([home.command("serve", "--only", ",".join(NAMES))]),
        each=listing([home.command("serve", "--only", name) for name in NAMES]),
    )
    direct = figures["direct"]
    for key, label in [("one", "from one host"), ("each", "from a host for each, as imported")]:
        ours = figures[key]
        # The host also lists the tools that a server offers only to a client which can be asked.
        assert ours["tools"] >= direct["tools"], figures
        sooner, share = direct["seconds"] / ours["seconds"], ours["mb"] / direct["mb"]
        times = f"{ours['seconds'] * 1000:,.0f} and {direct['seconds'] * 1000:,.0f} ms"
        report(f"the full list, {label}", f"{sooner:.1f} times sooner ({times})", at_least(sooner, 10))
        report("  idle memory", f"{share:.2f} times ({ours['mb']:.0f} and {direct['mb']:.0f} MB)", at_most(share, 0.2))


class HttpClient:
    """A session over one connection."""

    def __init__(self, port, token=None):
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers |= {"Authorization": f"Bearer {token}"} if token else {}
        client = {"name": "bench", "version": "1"}
        self.post(request("initialize", {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client}))
        self.headers["MCP-Protocol-Version"] = REVISION
        self.post({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def post(self, message):
        self.connection.request("POST", "/mcp", json.dumps(message).encode(), self.headers)
        response = self.connection.getresponse()
        if session := response.headers["Mcp-Session-Id"]:
            self.headers["Mcp-Session-Id"] = session
        return response.read().decode()

    def call(self, tool, arguments):
        last = self.post(request("tools/call", {"name": tool, "arguments": arguments})).strip().split("\n")[-1]
        return json.loads(last.removeprefix("data:"))["result"]


def calling(client, tool):
    def once():
        began = time.perf_counter()
        assert text(client.call(tool, HELLO)) == "Echo: hello"
        return time.perf_counter() - began

    def trial():
        return {"seconds": statistics.median(once() for _ in range(CALLS))}

    trial()
    return trial


def latency(bench, home):
    (folder := bench.path("mcp-proxy")).mkdir()
    run_program(program("uv"), "venv", "--no-project", "venv", cwd=folder)
    run_program(program("uv"), "pip", "install", "--python=venv/bin/python", MCP_PROXY, cwd=folder)
    command = direct_command("everything")
    flags = ["--host", "127.0.0.1", "--log-level", "ERROR"]
    proxy = bench.listener(lambda port: [folder / "venv/bin/mcp-proxy", *flags, "--port", port, "--", *command])
    token, host = home.key("bench"), bench.serve(home, "--only", "everything,reader")
    figures = in_turns(
        direct=calling(bench.enter_context(contextlib.closing(DirectClient(command))), "echo"),
        proxy=calling(HttpClient(proxy.port), "echo"),
        write=calling(HttpClient(host.port, token), "everything-echo"),
        read=calling(HttpClient(host.port, token), "reader-echo"),
    )
    added = {name: (each["seconds"] - figures["direct"]["seconds"]) * 1000 for name, each in figures.items()}
    for key, label in [("read", "a read"), ("write", "a write, which is on disk twice")]:
        share = added[key] / added["proxy"]
        figure = f"{share:.2f} times mcp-proxy's ({added[key]:.2f} and {added['proxy']:.2f} ms)"
        report(f"added to {label}", figure, at_most(share, 0.5))


def first_call(command, tool, arguments, env=None):
    def trial():
        began = time.perf_counter()
        with contextlib.closing(DirectClient(command, env)) as client:
            assert not client.call(tool, arguments).get("isError")
            seconds = time.perf_counter() - began
            # srt cleans up only if it is let end by itself.
            client.process.stdin.close()
            client.process.wait(10)
        return {"seconds": seconds}

    return trial


def confined_start(bench, home):
    for needed in ["socat", "rg"]:
        program(needed)
    (folder := bench.path("srt")).mkdir()
    run_program(program("npm"), "install", "--prefix", folder, "--ignore-scripts", SANDBOX_RUNTIME, cwd=folder)
    rules = {"filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}
    (folder / "settings.json").write_text(json.dumps(rules | {"network": {"allowedDomains": [], "deniedDomains": []}}))
    srt = ["env", "-C", folder, NODE, folder / "node_modules/.bin/srt", "--settings", "settings.json"]
    for name, tool, arguments in [("memory", "read_graph", {}), ("time", "get_current_time", {"timezone": "UTC"})]:
        figures = in_turns(
            direct=first_call(direct_command(name), tool, arguments),
            srt=first_call([*srt, *direct_command(name)], tool, arguments),
            ours=first_call(home.command("serve", "--only", name), f"{name}-{tool}", arguments),
        )
        direct, srts, ours = (figures[key]["seconds"] * 1000 for key in ["direct", "srt", "ours"])
        figure = f"{ours / srts:.2f} times srt's ({ours:.0f} and {srts:.0f} ms; direct {direct:.0f})"
        report(f"from start to the first answer of {name}", figure, at_most(ours / srts, 1))


def servers(bench):
    program("bwrap")
    home = bench.home()
    (notes := bench.path("notes")).mkdir()
    arguments = {"filesystem": [str(notes)]}
    for name in NAMES:
        home.run("install", PACKAGES[name], "--name", name, "--runtime", "process", "--", *arguments.get(name, []))
    home.run("install", PACKAGES["everything"], "--name", "reader", "--runtime", "process", "--accept-read-only")
    home.run("grant", "filesystem", "dir", notes)
    lists(home, arguments)
    confined_start(bench, home)
    latency(bench, home)
