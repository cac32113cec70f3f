"""Echo, with sandbox, key, validation and journal on, beside a native server on rmcp."""

import contextlib
import hashlib
import json
import os
import re
import secrets
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

from harness import GUESTS, TARGET, request
from measure import NATIVE, drive_stdio, in_turns, on_core, report, resident_mb, stdio_command, timed

HELLO = {"text": "hello, toolyard"}


def many_keys(home, count):
    """Written to the file, since `key create` would rewrite it that many times."""
    home.key("model")
    stored = json.loads((home.path / "keys.json").read_text())
    tokens = [f"yard_{number:08x}_{secrets.token_urlsafe(32)}" for number in range(count)]
    stored["keys"] = [
        stored["keys"][0] | {"id": token[5:13], "name": token[5:13], "hash": hashlib.sha256(token.encode()).hexdigest()}
        for token in tokens
    ]
    (home.path / "keys.json").write_text(json.dumps(stored))
    return tokens


def beside(figures, name, baseline="native"):
    ours, theirs = figures[name], figures[baseline]
    ratio = ours["per_second"] / theirs["per_second"]
    return f"{ratio:.2f} times ({ours['per_second']:,.0f} and {theirs['per_second']:,.0f} a second)"


def http(bench):
    def trial(port, tokens):
        return bench.load(port, "echo-echo", HELLO, HELLO["text"], tokens)

    one, many, fresh = (bench.home().drop("echo") for _ in range(3))
    fresh.configure('[plugins.echo]\nisolation = "call"')
    token, tokens, fresh_token = one.key("bench"), many_keys(many, 10_000), fresh.key("bench")
    server, many_port = bench.serve(one), bench.serve(many).port
    figures = in_turns(
        native=trial(bench.peer(NATIVE), [token]),
        one=trial(server.port, [token]),
        stored=trial(many_port, tokens[:1]),
        thousand=trial(many_port, tokens[:1000]),
        many=trial(many_port, tokens),
        fresh=trial(bench.serve(fresh).port, [fresh_token]),
    )
    report("1 key", beside(figures, "one"))
    report("10,000 keys, one in use", beside(figures, "stored"))
    report("10,000 keys, 1,000 taking turns", beside(figures, "thousand"))
    report("10,000 keys, all taking turns", beside(figures, "many"))
    report('isolation = "call"', beside(figures, "fresh"))
    report("p99 latency", f"{figures['one']['p99_us']:,.0f} and {figures['native']['p99_us']:,.0f} µs")
    report("resident after load, with the bundled plugins", f"{resident_mb(server.process):.0f} MB")
    alone = bench.serve(bare := bench.home().drop("echo"), "--only", "echo")
    trial(alone.port, [bare.key("bench")])()
    report("resident after load, with echo alone", f"{resident_mb(alone.process):.0f} MB")
    server.stop()
    for home in (fresh, one):
        verify = subprocess.Popen(home.command("receipts", "verify"), stdout=subprocess.PIPE, text=True)
        start, peak = time.perf_counter(), 0
        while verify.poll() is None:
            found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{verify.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.005)
        entries = int(re.search(r"OK: (\d+) entries", verify.stdout.read())[1])
        report(f"verifying {entries:,} entries", f"{time.perf_counter() - start:.1f} s, {peak / 1000:.0f} MB")


def stdio(bench):
    ours = stdio_command(bench.home().drop("echo"))
    single = in_turns(native=lambda: drive_stdio([NATIVE], 1), ours=lambda: drive_stdio(ours, 1))
    mine, theirs = single["ours"]["median_us"], single["native"]["median_us"]
    report("median round trip", f"{mine / theirs:.2f} times ({mine:.0f} and {theirs:.0f} µs)")
    piped = in_turns(native=lambda: drive_stdio([NATIVE], 32), ours=lambda: drive_stdio(ours, 32))
    report("32 in flight", beside(piped, "ours"))


def sizes(bench):
    home = bench.home().drop("echo")
    token, ours, native = home.key("bench"), bench.serve(home).port, bench.peer(NATIVE)
    for label, size in [("1 KB", 10**3), ("100 KB", 10**5), ("10 MB", 10**7)]:
        text = ('A line of "text", as in a file.\n' * (size // 32 + 1))[:size]
        trials = {
            name: bench.load(port, "echo-echo", {"text": text}, "as in a file", [token], connections=4)
            for name, port in [("native", native), ("ours", ours)]
        }
        report(f"{label} each way, over HTTP", beside(in_turns(**trials), "ours"))


def start(bench):
    def until(home, method):
        def trial():
            server = home().stdio()
            server.send(sent := request(method, {"protocolVersion": "2025-11-25"}))
            assert "result" in server.answer_to(sent)

        return lambda: timed(trial)

    cached = bench.home()
    cached.run("tools")
    figures = in_turns(
        initialize=until(lambda: cached, "initialize"),
        cached=until(lambda: cached, "tools/list"),
        first=until(lambda: bench.home(shared_cache=False), "tools/list"),
    )
    for name, label in [("initialize", "initialize"), ("cached", "the full list"), ("first", "the first list ever")]:
        report(f"from start to {label}", f"{figures[name]['seconds'] * 1000:,.0f} ms")
    for label, home in [("cached", cached), ("after compiling", bench.home(shared_cache=False))]:
        server = home.stdio()
        server.tools()
        time.sleep(1)

        def ticks(pid=server.process.pid):
            return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]))

        before = ticks()
        time.sleep(3)
        used = (ticks() - before) / os.sysconf("SC_CLK_TCK")
        report(f"idle, {label}", f"{resident_mb(server.process):.0f} MB, {used * 1000:.0f} ms of CPU in 3 s")


def busy(bench):
    home = bench.home().drop("echo").drop("probe")
    token, server = home.key("bench"), bench.serve(home)
    trial = bench.load(server.port, "echo-echo", HELLO, HELLO["text"], [token], connections=1)
    body = json.dumps(request("tools/call", {"name": "probe-spin"}))
    for _ in range(8):
        spin = bench.enter_context(contextlib.closing(HTTPConnection("127.0.0.1", server.port)))
        spin.request("POST", "/mcp", body, {"Authorization": f"Bearer {token}"})
    time.sleep(0.5)
    figures = trial()
    report(
        "echo beside eight spins", f"median {figures['median_us'] / 1000:.1f} ms, p99 {figures['p99_us'] / 1000:.1f} ms"
    )
    server.process.kill()


def embedded(bench):
    def trial(*home):
        with on_core(0):
            return json.loads(
                subprocess.check_output([TARGET / "release/examples/time_call", GUESTS / "echo.wasm", *home])
            )

    figures = in_turns(bare=trial, journaled=lambda: trial(bench.path("home")))
    report("a direct call, the guest's work included", f"{figures['bare']['micros']:.1f} µs")
    report("the same with a home and its journal", f"{figures['journaled']['micros']:.1f} µs")
