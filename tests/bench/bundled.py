"""The bundled plugins, on small and on large inputs."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from echo import HELLO
from measure import NATIVE, beside, call_cost, compare, in_turns, report, timed
from stocked_homes import many_posts, many_receipts, many_sales

from support.harness import NODE, ROOT, payload


def stocked(bench, fill):
    """Two hosts, on ten thousand rows and on a million, each with what `fill` says of them."""
    hosts = {}
    for size, rows in [("small", 10_000), ("large", 1_000_000)]:
        made = fill(home := bench.home(), rows)
        hosts[size] = (home.stdio(), made)
    return hosts


def on_both(hosts, label, tool, arguments, expect):
    trials = {
        size: partial(call_cost, server, tool, arguments(made), expect, 200) for size, (server, made) in hosts.items()
    }
    for warm_up in trials.values():
        warm_up()
    small, large = (figures["cpu"] * 1e6 for figures in in_turns(**trials).values())
    report(
        f"{label}, a million rows beside 10,000", f"{large / small:.2f} times ({large:.0f} and {small:.0f} µs of CPU)"
    )


def collections(bench):
    many_posts(home := bench.home(), 10_000)
    tokens, port = [home.key("bench", "--user", "local")], bench.serve(home).port
    figures = in_turns(
        native=bench.load(bench.peer(NATIVE), "echo-echo", HELLO, HELLO["text"]),
        get=bench.load(port, "get_posts", {"id": 7}, "Post 7", tokens),
    )
    report("get_posts beside the native echo", beside(figures, "get"))
    writes = {
        name: bench.load(port, "create_posts", {"fields": {"title": "New"}}, "New", tokens, connections)
        for name, connections in [("one", 1), ("many", 32)]
    }
    compare("create_posts, 32 connections beside one", in_turns(**writes), "many", "one", target=2.5)
    hosts = stocked(bench, many_posts)
    on_both(hosts, "get_posts", "get_posts", lambda made: {"id": made["rows"] // 2}, "The body")
    on_both(hosts, "list_posts", "list_posts", lambda _: {}, "Post 50")


def receipt_log(bench):
    hosts = stocked(bench, many_receipts)
    for key in ("file_sha256", "receipt_id", "seller"):
        value = hosts["small"][1][key]
        on_both(hosts, f"lookup by {key}", "lookup_delivery_receipt", lambda _, found={key: value}: found, value)


def commerce(bench):
    hosts = stocked(bench, many_sales)
    on_both(hosts, "validate", "yetdapay_validate_license", lambda made: {"license_key": made["key"]}, "VALID")
    for plural in ["licenses", "donations", "feedback", "stores", "products", "security_events"]:
        on_both(hosts, plural, f"yetdapay_list_{plural}", lambda _: {}, "created_at")
    on_both(hosts, "revoked licenses", "yetdapay_list_licenses", lambda _: {"status": "revoked"}, "revoked")


def protect(bench):
    workspace, lodash = bench.path("workspace"), ROOT / "node_modules/lodash"
    shutil.copytree(lodash, workspace / "lodash")
    for copy in range(10):
        shutil.copytree(lodash, workspace / f"tenfold/{copy}")
    (workspace / "tenfold/package.json").write_text(json.dumps({"name": "tenfold", "main": "0/lodash.js"}))
    server = bench.home().stdio("--workspace", workspace)
    server.tools()

    def size(folder):
        return sum(file.stat().st_size for file in folder.rglob("*.js"))

    def ours(path):
        def plan_and_apply():
            plan = payload(server.call("yetdapay_plan", {"path": path, "level": "minify"}))
            assert payload(server.call("yetdapay_apply", {"plan_id": plan["plan_id"], "approved": True}))["written"]

        shutil.rmtree(workspace / ".protected", ignore_errors=True)
        return timed(plan_and_apply) | {"bytes": size(workspace / ".protected")}

    def terser():
        command = [
            NODE,
            Path(__file__).with_name("peers") / "terser.js",
            workspace / "lodash",
            out := bench.path("out"),
        ]
        return {"seconds": float(subprocess.check_output(command)), "bytes": size(out)}

    mine, theirs = in_turns(ours=lambda: ours("lodash"), terser=terser).values()
    times = f"({mine['seconds']:.2f} and {theirs['seconds']:.2f} s)"
    report("plan and apply on lodash, speed beside terser", f"{theirs['seconds'] / mine['seconds']:.1f} times {times}")
    report("size of the scripts beside terser's", f"{mine['bytes'] / theirs['bytes']:.3f} times")
    report("ten copies of lodash, within the default limits", f"{ours('tenfold')['seconds']:.2f} s")
