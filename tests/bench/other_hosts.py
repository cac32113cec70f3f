"""Echo beside the other WebAssembly hosts, if they are on PATH.

They run at their fastest, with no log or audit trail, on a plugin with no SDK. Toolyard keeps its journal.
"""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from echo import HELLO
from measure import compare, drive_stdio, in_turns, omit, report, stdio_command

from support.harness import TARGET

INSTALL = {"act": "pip install act-cli", "hyper-mcp": "cargo install hyper-mcp --locked"}
FACTOR = 5


def plugin(host):
    output, crate = TARGET / "bench-peers", f"{host}-echo"
    build = ["cargo", "build", "--quiet", "--release", "--locked", "--target=wasm32-wasip2", f"--target-dir={output}"]
    subprocess.run([*build, "-p", crate], cwd=Path(__file__).with_name("peers"), check=True)
    return output / f"wasm32-wasip2/release/{crate.replace('-', '_')}.wasm"


def confined(bench, host):
    """The start of a command that sees none of the user's settings, caches or credentials.

    Neither host has telemetry or an update check, and a plugin in a local file needs no registry or signature.
    hyper-mcp does look for the desktop's keyring as it starts, so the session bus is one that does not exist.
    """
    (home := bench.path(host)).mkdir()
    bus = f"DBUS_SESSION_BUS_ADDRESS=unix:path={home}/no-bus"
    return ["env", "-i", f"HOME={home}", bus, "RUST_LOG=off", shutil.which(host)]


def act(bench):
    return [*confined(bench, "act"), "run", plugin("act").as_uri(), "--mcp", "--no-audit"]


def hyper_mcp(bench):
    config = bench.path("config.json")
    config.write_text(json.dumps({"plugins": {"echo": {"url": plugin("hyper-mcp").as_uri()}}}))
    return [*confined(bench, "hyper-mcp"), "--config-file", config]


def peers(bench):
    commands = {}
    for host, command in [("act", act), ("hyper-mcp", hyper_mcp)]:
        if not shutil.which(host):
            omit(host, f"it is not on PATH; `{INSTALL[host]}` gets it")
            continue
        report(host, subprocess.check_output([*confined(bench, host), "--version"], text=True).split()[-1])
        commands[host] = command(bench)
    if not commands:
        return
    home = bench.home().drop("echo")
    for label, in_flight in [("one at a time", 1), ("32 in flight", 32)]:
        contenders = commands | {"ours": stdio_command(home)}
        figures = in_turns(**{name: partial(drive_stdio, command, in_flight) for name, command in contenders.items()})
        for host in commands:
            compare(f"stdio, {label}, beside {host}", figures, "ours", host, target=FACTOR)
    if "act" in commands:
        token = home.key("bench")
        ports = {
            "act": bench.listener(lambda port: [*commands["act"], "--http", "--listen", f"127.0.0.1:{port}"]).port,
            "ours": bench.serve(home).port,
        }
        trials = {name: bench.load(port, "echo-echo", HELLO, HELLO["text"], [token]) for name, port in ports.items()}
        compare("HTTP, 32 connections, beside act", in_turns(**trials), "ours", "act", target=FACTOR)
