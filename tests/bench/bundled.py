"""The bundled plugins, on small and on large inputs."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
from pathlib import Path

from echo import HELLO, beside
from harness import NODE, ROOT, payload
from measure import NATIVE, in_turns, report, timed

SIZES = {"small": 10_000, "large": 1_000_000}
NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rows)"


def filled(bench, plugin, rows, statements, prepare=lambda home: {}):
    """A host whose plugin has this many rows, put straight into its database."""
    home = bench.home()
    home.run("tools")
    made = prepare(home)
    with contextlib.closing(sqlite3.connect(home.path / f"data/{plugin}.db")) as database, database:
        for statement in statements:
            database.execute(f"{NUMBERS} {statement}", {"rows": rows, **made})
    return {"port": bench.serve(home).port, "token": home.key("bench", "--user", "local"), "rows": rows, **made}


def scaling(bench, hosts, label, tool, arguments, expect):
    trials = {
        size: bench.load(host["port"], tool, arguments(host), expect, [host["token"]], connections=1)
        for size, host in hosts.items()
    }
    small, large = (figures["median_us"] for figures in in_turns(**trials).values())
    report(
        f"{label}, a million rows beside ten thousand", f"{large / small:.2f} times ({large:.0f} and {small:.0f} µs)"
    )


def collections(bench):
    insert = "INSERT INTO posts (title, body) SELECT 'Post ' || n, 'The body of post ' || n FROM numbers"
    hosts = {size: filled(bench, "collections", rows, [insert]) for size, rows in SIZES.items()}
    port, tokens = hosts["small"]["port"], [hosts["small"]["token"]]
    figures = in_turns(
        native=bench.load(bench.peer(NATIVE), "echo-echo", HELLO, HELLO["text"]),
        get=bench.load(port, "get_posts", {"id": 7}, "Post 7", tokens),
    )
    report("get_posts beside the native echo", beside(figures, "get"))
    scaling(bench, hosts, "get_posts", "get_posts", lambda host: {"id": host["rows"] // 2}, "The body")
    scaling(bench, hosts, "list_posts", "list_posts", lambda _: {}, "Post 50")
    writes = {
        name: bench.load(port, "create_posts", {"fields": {"title": "New"}}, "New", tokens, connections)
        for name, connections in [("one", 1), ("many", 32)]
    }
    report("create_posts, 32 connections beside one", beside(in_turns(**writes), "many", "one"))


def receipt_log(bench):
    insert = """INSERT INTO entries (receipt_id, seller, buyer, file_sha256, published_at, receipt)
        SELECT printf('urn:uuid:%036d', n), 'did:key:seller' || (n % 100), 'did:key:buyer' || n,
        printf('%064d', n), '2027-01-01T00:00:00Z', '{"padding":"' || hex(zeroblob(100)) || '"}' FROM numbers"""
    hosts = {size: filled(bench, "receipt-log", rows, [insert]) for size, rows in SIZES.items()}
    for key, value in [
        ("file_sha256", f"{77:064}"),
        ("receipt_id", f"urn:uuid:{77:036}"),
        ("seller", "did:key:seller7"),
    ]:
        scaling(bench, hosts, f"lookup by {key}", "lookup_delivery_receipt", lambda _, found={key: value}: found, value)


def commerce(bench):
    def prepare(home):
        store = payload(home.call("yetdapay_create_store", {"name": "Shop"}))["store"]["id"]
        product = payload(home.call("yetdapay_create_product", {"store_id": store, "name": "App"}))["product"]["id"]
        key = payload(home.call("yetdapay_issue_license", {"product_id": product}))["license_key"]
        home.call("yetdapay_validate_license", {"license_key": "wrong", "product_id": product})
        return {"store": store, "product": product, "key": key}

    statements = [
        """INSERT INTO licenses (created_at, id, seller, store_id, product_id, key_hash, key_hint, max_activations,
           revoked_at) SELECT n, 'license_' || n, 'local', :store, :product, randomblob(32), 'ABCD', 3,
           CASE WHEN n <= 100 THEN n END FROM numbers""",
        """INSERT INTO donations (created_at, id, seller, store_id, amount, currency, payment_ref, status)
           SELECT n, 'donation_' || n, 'local', :store, 500, 'USD', 'pay_' || n, 'received' FROM numbers""",
        """INSERT INTO feedback (created_at, id, seller, store_id, message, status)
           SELECT n, 'feedback_' || n, 'local', :store, 'Thanks', 'read' FROM numbers""",
    ]
    hosts = {size: filled(bench, "commerce", rows, statements, prepare) for size, rows in SIZES.items()}
    scaling(bench, hosts, "validate", "yetdapay_validate_license", lambda host: {"license_key": host["key"]}, "VALID")
    for plural in ["licenses", "donations", "feedback", "stores", "products", "security_events"]:
        scaling(bench, hosts, plural, f"yetdapay_list_{plural}", lambda _: {}, "created_at")
    scaling(bench, hosts, "revoked licenses", "yetdapay_list_licenses", lambda _: {"status": "revoked"}, "revoked")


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
