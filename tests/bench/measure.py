"""Servers on one core, load from another, and figures in rounds that take turns."""

import contextlib
import itertools
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

from support.harness import BINARY, MODERN, TARGET, Home, HttpServer, eventually, request, text

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
SECONDS = int(os.environ.get("BENCH_SECONDS", 1))
NATIVE = TARGET / "release/native-echo"
CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []

Listener = namedtuple("Listener", "process port")
Target = namedtuple("Target", "words is_met")
# The label and figure of each target that this run has missed, and what it has not measured.
misses, omissions = [], []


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


def at_least(value, bound, unit="times"):
    return Target(f"at least {bound:g} {unit}", value >= bound)


def at_most(value, bound, unit="times"):
    return Target(f"at most {bound:g} {unit}", value <= bound)


def report(label, figure, target=None):
    verdict = f"{'met' if target.is_met else 'MISSED'}: {target.words}" if target else ""
    print(line := f"  {label:57} {figure:51} {verdict}".rstrip(), flush=True)
    if target and not target.is_met:
        misses.append(line)


def omit(what, why):
    print(line := f"  skipped {what}: {why}", flush=True)
    omissions.append(line)


def ratio(figures, name, baseline="native"):
    return figures[name]["per_second"] / figures[baseline]["per_second"]


def beside(figures, name, baseline="native"):
    ours, theirs = figures[name]["per_second"], figures[baseline]["per_second"]
    return f"{ours / theirs:.2f} times ({ours:,.0f} and {theirs:,.0f} a second)"


def compare(label, figures, name, baseline="native", *, target):
    """Reports one trial's calls a second, which should be `target` times another's."""
    report(label, beside(figures, name, baseline), at_least(ratio(figures, name, baseline), target))


def in_turns(**trials):
    """Runs each trial once a round, so that drift falls on all alike, and gives each figure's median."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS)]
    return {
        name: {figure: statistics.median(each[name][figure] for each in rounds) for figure in rounds[0][name]}
        for name in trials
    }


def resident_mb(process, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def peak_mb(process):
    """The most that has been resident since the start, or since this was last asked."""
    peak = resident_mb(process, "VmHWM")
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return peak


def cpu_seconds(process):
    """Over all its threads, to the nanosecond. The clock's id is the one that `clock_getcpuclockid` gives."""
    return time.clock_gettime(~process.pid << 3 | 2)


def command_cost(command, stdin=""):
    """The `seconds`, `cpu` and `peak_mb` of a command that must succeed. Its output is dropped."""
    launcher = [sys.executable, "-S", Path(__file__).with_name("cost.py")]
    done = subprocess.run([*launcher, *command], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stderr)
    return dict(zip(["seconds", "cpu", "peak_mb"], map(float, done.stdout.split()), strict=True))


def call_cost(server, tool, arguments, expect="", calls=50):
    """The same figures for one call to a running host. `arguments` may be a function that gives fresh ones."""
    batch = [arguments() if callable(arguments) else arguments for _ in range(calls)]
    peak_mb(server.process)
    start, cpu = time.perf_counter(), cpu_seconds(server.process)
    results = [server.call(tool, each) for each in batch]
    seconds, cpu = time.perf_counter() - start, cpu_seconds(server.process) - cpu
    for result in results:
        assert not result.get("isError") and expect in text(result), (tool, text(result)[:500])
    return {"seconds": seconds / calls, "cpu": cpu / calls, "peak_mb": peak_mb(server.process)}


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
        return self.listener(lambda port: [*command, port]).port

    def listener(self, command):
        """Starts the server that `command(port)` names, on the first core."""
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        with on_core(0):
            process = subprocess.Popen(list(map(str, command(port))), stdout=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)

        def is_listening():
            assert process.poll() is None, f"{process.args} ended"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(is_listening)
        return Listener(process, port)

    def load(self, port, tool, arguments, expect, tokens=("none",), connections=32, seconds=SECONDS):
        """A trial that has wrk call a tool, or several in turn. A sample of the answers must hold `expect`."""
        message = request("tools/call", {"name": "TOOL_NAME", "arguments": arguments}, MODERN)
        headers = HttpServer.headers_for(message, MODERN) | {"Content-Type": "application/json"}
        tools = [tool] if isinstance(tool, str) else tool
        turns = itertools.islice(zip(itertools.cycle(tokens), itertools.cycle(tools)), max(len(tokens), len(tools)))
        lines = [json.dumps(message), expect, "|".join(f"{name}: {value}" for name, value in headers.items())]
        lines += map(" ".join, turns)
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
        wrk(max(1, seconds // 2), "check")
        return lambda: wrk(seconds, "time")


def stdio_command(home):
    return [BINARY, "--home", home.path, "serve"]
