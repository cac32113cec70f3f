"""Servers on one core, load from another, and figures in rounds that take turns."""

import contextlib
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import BINARY, MODERN, TARGET, Home, HttpServer, eventually, request

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
SECONDS = int(os.environ.get("BENCH_SECONDS", 2))
NATIVE = TARGET / "release/native-echo"
CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def check_machine():
    if len(CORES) < 2 or not shutil.which("wrk"):
        sys.exit("the benchmarks need Linux, two cores and wrk")


@contextlib.contextmanager
def on_core(index):
    """Processes started inside run on this core alone."""
    os.sched_setaffinity(0, {CORES[index]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def report(label, figure):
    print(f"  {label:58}{figure}", flush=True)


def in_turns(**trials):
    """Runs each trial once a round, so that drift falls on all alike, and gives each figure's median."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    return {
        name: {figure: statistics.median(each[name][figure] for each in rounds) for figure in rounds[0][name]}
        for name in trials
    }


def resident_mb(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


def timed(work):
    start = time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - start}


def drive_stdio(command, in_flight, text_bytes=16):
    driver = [TARGET / "release/drive-stdio", SECONDS, in_flight, text_bytes, *command]
    return json.loads(subprocess.check_output(list(map(str, driver))))


class Bench(contextlib.ExitStack):
    """One benchmark's folder and processes."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.count = 0

    def path(self, name):
        self.count += 1
        return self.folder / f"{self.count}-{name}"

    def home(self, **options):
        home = Home(self.path("home"), **options)
        self.callback(home.close)
        return home

    def serve(self, home, *flags):
        """A host with its bundled plugins, which have loaded, on the first core."""
        home.run("tools", *flags)
        with on_core(0):
            return home.http(*flags)

    def peer(self, *command):
        """Starts a server that takes its port last, on the first core."""
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        with on_core(0):
            process = subprocess.Popen([*map(str, command), str(port)], stdout=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(is_listening)
        return port

    def load(self, port, tool, arguments, expect, tokens=("none",), connections=32):
        """A trial that has wrk call a tool. A sample of the answers must hold `expect`."""
        message = request("tools/call", {"name": tool, "arguments": arguments}, MODERN)
        headers = HttpServer.headers_for(message, MODERN) | {"Content-Type": "application/json"}
        lines = [json.dumps(message), expect, "|".join(f"{name}: {value}" for name, value in headers.items()), *tokens]
        (plan := self.path("load")).write_text("\n".join(lines))
        script = Path(__file__).with_name("calls.lua")

        def wrk(seconds, mode):
            command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{script}"]
            with on_core(1):
                output = subprocess.check_output(
                    [*command, f"http://127.0.0.1:{port}/mcp", "--", plan, mode], text=True
                )
            figures = json.loads(output.splitlines()[-1])
            assert figures.pop("wrong") == 0 and figures["per_second"] > 0, output
            return figures

        # Reading answers slows wrk, so only the warm-up reads them. Statuses are always checked.
        wrk(1, "check")
        return lambda: wrk(SECONDS, "time")


def stdio_command(home):
    return [BINARY, "--home", home.path, "serve"]
