"""How soon a host with its bundled plugins answers, and what it uses while nobody calls."""

import time

from measure import at_most, cpu_seconds, in_turns, report, resident_mb, timed

from support.harness import request

# Threads that the start needed end after ten seconds.
SETTLING_SECONDS, IDLE_SECONDS = 12, 3


def until(home, method):
    def answered(home):
        server = home.stdio()
        server.send(sent := request(method, {"protocolVersion": "2025-11-25"}))
        assert "result" in server.answer_to(sent)

    def trial():
        started = home()
        figures = timed(lambda: answered(started))
        # Or it would go on loading during the next trial.
        started.servers[-1].stop()
        return figures

    return trial


def report_idle_cpu(**servers):
    time.sleep(SETTLING_SECONDS)
    before = {label: cpu_seconds(server.process) for label, server in servers.items()}
    time.sleep(IDLE_SECONDS)
    for label, server in servers.items():
        used = (cpu_seconds(server.process) - before[label]) * 1000 / IDLE_SECONDS
        # A ten-thousandth of a core, which `top` shows as none.
        report(f"CPU when idle, {label}", f"{used:.3f} ms a second", at_most(used, 0.1, "ms a second"))


def start(bench):
    cached = bench.home()
    cached.run("tools")
    trials = {
        "initialize": (until(lambda: cached, "initialize"), 50),
        "the full list": (until(lambda: cached, "tools/list"), 50),
        "the first list ever": (until(lambda: bench.home(shared_cache=False), "tools/list"), 3000),
    }
    for label, figures in in_turns(**{label: trial for label, (trial, _) in trials.items()}).items():
        taken = figures["seconds"] * 1000
        report(f"from start to {label}", f"{taken:,.0f} ms", at_most(taken, trials[label][1], "ms"))


def idle(bench):
    (cached := bench.home()).run("tools")
    token = (served := bench.home()).key("bench")
    servers = {
        "on stdio": cached.stdio(),
        "on HTTP": served.http(),
        "on stdio after compiling": bench.home(shared_cache=False).stdio(),
    }
    for label, server in servers.items():
        server.tools(**({"token": token} if label == "on HTTP" else {}))
    report_idle_cpu(**servers)
    for label, server in servers.items():
        resident, own = resident_mb(server.process), resident_mb(server.process, "RssAnon")
        figure = f"{resident:.1f} MB, of which {own:.1f} not mapped from files"
        report(f"resident when idle, {label}", figure, at_most(resident, 50, "MB"))
