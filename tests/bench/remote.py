"""A fast remote server behind Toolyard, beside the same server behind a FastMCP proxy."""

import os
from pathlib import Path

from echo import HELLO
from measure import CORES, NATIVE, SECONDS, beside, compare, in_turns, report

from support.harness import program, run_program
from support.sandboxed import configure
from support.upstream_servers import upstream

FASTMCP = ["fastmcp==4.2.12", "uvloop==0.24.0", "httptools==0.9.0"]
FACTOR = 5
SIZES = {"a small call": HELLO["text"], "100 KB each way": HELLO["text"] * 6_667}


def fastmcp_ports(bench, url):
    (folder := bench.path("fastmcp")).mkdir()
    run_program(program("uv"), "venv", "--no-project", "venv", cwd=folder)
    run_program(program("uv"), "pip", "install", "--python=venv/bin/python", *FASTMCP, cwd=folder)
    quiet = ["env", "FASTMCP_CHECK_FOR_UPDATES=off", "FASTMCP_LOG_LEVEL=ERROR"]
    proxy = [*quiet, folder / "venv/bin/python", Path(__file__).with_name("peers") / "fastmcp_proxy.py", url]
    return {sessions: bench.peer(*proxy, sessions) for sessions in ["usual", "shared"]}


def toolyard_for(bench, url, **settings):
    """The port and the keys of a host that serves the server's tool under its own name."""
    home = configure(bench.home(), up=upstream(url, prefix="", **settings))
    tokens = [home.key("bench")]
    return bench.serve(home, "--only", "up").port, tokens


def proxied(bench):
    server = bench.listener(lambda port: [NATIVE, port])
    # The proxy has a core to itself, so the server shares the load's.
    os.sched_setaffinity(server.process.pid, {CORES[1]})
    url = f"http://127.0.0.1:{server.port}/mcp"
    contenders = {sessions: (port, ["none"]) for sessions, port in fastmcp_ports(bench, url).items()}
    contenders |= {"read": toolyard_for(bench, url, read_only=["*"]), "write": toolyard_for(bench, url)}
    for size, text in SIZES.items():
        trials = {
            # The slowest proxy needs some seconds to answer enough calls to count.
            name: bench.load(port, "echo-echo", {"text": text}, HELLO["text"], tokens, seconds=4 * SECONDS)
            for name, (port, tokens) in contenders.items()
        }
        figures = in_turns(**trials)
        for kind in ["read", "write"]:
            compare(f"{size}, as a {kind}, beside FastMCP's fastest", figures, kind, "shared", target=FACTOR)
            report("  beside its default", beside(figures, kind, "usual"))
