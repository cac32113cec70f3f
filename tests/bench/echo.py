"""Echo, with sandbox, key, validation and journal on, beside a native server on rmcp."""

import contextlib
import json
import subprocess
import time
from http.client import HTTPConnection

from measure import (
    NATIVE,
    SECONDS,
    at_most,
    beside,
    compare,
    drive_stdio,
    in_turns,
    peak_mb,
    report,
    resident_mb,
    stdio_command,
)
from stocked_homes import many_keys

from support.harness import GUESTS, TARGET, request

HELLO = {"text": "hello, toolyard"}
LINES = {"plain": "A line of plain text, as in a file. ", "escaped": '\t"A line": "C:\\text, as in a file",\n'}
SIZES = {"1 KB": 10**3, "100 KB": 10**5, "10 MB": 10**7}
SENDERS = 4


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
    compare("1 key", figures, "one", target=3)
    compare("1 key, against the floor", figures, "one", target=2)
    report("10,000 keys, one in use", beside(figures, "stored"))
    report("10,000 keys, 1,000 taking turns", beside(figures, "thousand"))
    report("10,000 keys, all taking turns", beside(figures, "many"))
    compare('isolation = "call"', figures, "fresh", target=0.8)
    mine, theirs = figures["one"]["p99_us"], figures["native"]["p99_us"]
    report("p99 latency", f"{mine / theirs:.2f} times ({mine:,.0f} and {theirs:,.0f} µs)", at_most(mine / theirs, 1))
    report("resident after load, with the bundled plugins", f"{resident_mb(server.process):.0f} MB")
    alone = bench.serve(bare := bench.home().drop("echo"), "--only", "echo")
    trial(alone.port, [bare.key("bench")])()
    report("resident after load, with echo alone", f"{resident_mb(alone.process):.0f} MB")


def stdio(bench):
    ours = stdio_command(bench.home().drop("echo"))
    single = in_turns(native=lambda: drive_stdio([NATIVE], 1), ours=lambda: drive_stdio(ours, 1))
    mine, theirs = single["ours"]["median_us"], single["native"]["median_us"]
    report(
        "median round trip", f"{mine / theirs:.2f} times ({mine:.0f} and {theirs:.0f} µs)", at_most(mine / theirs, 0.5)
    )
    piped = in_turns(native=lambda: drive_stdio([NATIVE], 32), ours=lambda: drive_stdio(ours, 32))
    compare("32 in flight", piped, "ours", target=5)


def one_size(bench, label, text):
    """On new servers, so that the memory is this size's alone."""
    home = bench.home().drop("echo")
    token = home.key("bench")
    servers = {"native": bench.listener(lambda port: [NATIVE, port]), "ours": bench.serve(home)}
    servers["ours"].call("echo-echo", HELLO, token=token)
    idle = {name: resident_mb(server.process) for name, server in servers.items()}
    peak_mb(servers["ours"].process)
    # One second holds too few of the largest to count them.
    seconds = SECONDS * (3 if len(text) > 10**6 else 1)
    figures = in_turns(
        **{
            name: bench.load(server.port, "echo-echo", {"text": text}, "as in a file", [token], SENDERS, seconds)
            for name, server in servers.items()
        }
    )
    native, ours = (peak_mb(server.process) - idle[name] for name, server in servers.items())
    compare(f"{label} each way, {SENDERS} connections", figures, "ours", target=1)
    report("  peak memory above idle", f"{ours:,.1f} and {native:,.1f} MB")
    for server in servers.values():
        server.process.kill()
    return {"time": 1 / figures["ours"]["per_second"] / len(text), "memory": ours / len(text)}


def sizes(bench):
    for kind, line in LINES.items():
        *_, middle, largest = (
            one_size(bench, f"{kind}, {label}", (line * (size // len(line) + 1))[:size])
            for label, size in SIZES.items()
        )
        for cost in largest:
            growth = largest[cost] / middle[cost]
            # Twice, since 10 MB leaves the processor's caches.
            report(f"{kind}: {cost} for each byte, 10 MB beside 100 KB", f"{growth:.2f} times", at_most(growth, 2))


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
    def trial(threads, has_a_home):
        command = [TARGET / "release/examples/time_call", GUESTS / "echo.wasm", str(threads)]
        return lambda: json.loads(subprocess.check_output(command + [bench.path("home")] * has_a_home))

    for label, has_a_home in [("with no home", False), ("with a home and its journal", True)]:
        figures = in_turns(one=trial(1, has_a_home), two=trial(2, has_a_home))
        report(f"a direct call, {label}", f"{1e6 / figures['one']['per_second']:.1f} µs")
        report("  two threads beside one", beside(figures, "two", "one"))
