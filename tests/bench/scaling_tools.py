"""The bundled plugins' tools, for `scaling`. A scenario yields a label, a job and a cost for each, at one size."""

import itertools
import json
import shutil

from growth import FLAT, LINEAR, STREAMED
from measure import call_cost
from stocked_homes import many_posts, many_receipts, many_sales

from support.delivery_receipts import Party, countersigned
from support.harness import payload

FUNCTION = """exports.total{0} = function total{0}(items, rate) {{
  const prices = items.filter((item) => item.price > {0}).map((item) => item.price * rate);
  return prices.reduce((sum, price) => sum + price, 0);
}};
"""


def caller(server, prefix="", calls=20):
    """Gives a function that times a tool, after one call to warm it."""

    def row(tool, job, arguments, expect="", note=""):
        call_cost(server, prefix + tool, arguments, expect, 1)
        return prefix + tool + (note and f", {note}"), job, call_cost(server, prefix + tool, arguments, expect, calls)

    return row


def posts(bench, rows):
    many_posts(home := bench.home(), rows)
    row, ids = caller(home.stdio()), itertools.count(1)
    yield row("list_posts", FLAT, {}, "Post 50")
    yield row("list_posts", FLAT, {"order": "-id"}, f"Post {rows}", "newest first")
    yield row("list_posts", STREAMED, {"offset": rows - 50}, f"Post {rows}", "the last page by offset")
    yield row("list_posts", STREAMED, {"where": {"title": f"Post {rows}"}}, f"Post {rows}", "where, with no index")
    yield row("list_posts", STREAMED, {"order": "title"}, "Post 1", "order, with no index")
    yield row("get_posts", FLAT, {"id": rows // 2}, "The body")
    yield row("create_posts", FLAT, {"fields": {"title": "New"}}, "New")
    yield row("update_posts", FLAT, {"id": rows // 2, "fields": {"title": "Changed"}}, "true")
    yield row("delete_posts", FLAT, lambda: {"id": next(ids)}, "true")


def long_post(bench, kilobytes):
    row = caller(bench.home().stdio(), calls=5)
    fields = {"title": "Long", "body": 'A line of "text", 25 long\n' * 40 * kilobytes}
    yield row("create_posts", LINEAR, {"fields": fields}, "Long")
    yield row("update_posts", LINEAR, {"id": 1, "fields": fields}, "true")
    yield row("get_posts", LINEAR, {"id": 1}, "Long")


def receipts(bench, rows):
    found = many_receipts(home := bench.home(), rows)
    row, seller, buyer = caller(home.stdio()), Party(), Party()
    for key, value in found.items():
        yield row("lookup_delivery_receipt", FLAT, {key: value}, value, f"by {key}")
    yield row("publish_delivery_receipt", FLAT, lambda: {"receipt": countersigned(seller, buyer)}, "position")
    yield row("log_stats", FLAT, {}, "receipts")


def long_receipt(bench, members):
    row, seller, buyer = caller(bench.home().stdio()), Party(), Party()

    def arguments():
        return {"receipt": countersigned(seller, buyer, extra={f"member{n}": n for n in range(members)})}

    yield row("verify_delivery_receipt", LINEAR, arguments(), "countersigned")
    yield row("publish_delivery_receipt", LINEAR, arguments, "position")


def sales(bench, rows):
    made = many_sales(home := bench.home(), rows)
    row, numbers = caller(home.stdio(), "yetdapay_"), itertools.count(rows, -1)
    store, product = {"store_id": made["store"]}, {"product_id": made["product"]}
    for plural in ["stores", "products", "licenses", "donations", "feedback", "security_events"]:
        yield row(f"list_{plural}", FLAT, {}, "created_at")
    for plural, status in [("licenses", "revoked"), ("licenses", "expired"), ("donations", "refunded")]:
        yield row(f"list_{plural}", FLAT, store | {"status": status}, note=status)
    for status in ["new", "archived"]:
        yield row("list_feedback", FLAT, store | {"status": status}, note=status)
    yield row("get_store", FLAT, store)
    yield row("get_license", FLAT, {"license_id": made["license"]})
    yield row("get_donation_summary", STREAMED, store, "USD")
    yield row("validate_config", FLAT, store)
    yield row("activate_license", FLAT, {"license_key": made["key"], "device_id": "laptop"}, "VALID")
    yield row("validate_license", FLAT, {"license_key": made["key"]}, "VALID")
    yield row("validate_license", FLAT, product | {"license_key": "wrong"}, "NOT_FOUND", "a wrong key")
    yield row("get_usage", FLAT, store)
    yield row("issue_license", FLAT, product, "license_key")
    yield row("revoke_license", FLAT, lambda: {"license_id": f"license_{next(numbers)}", "approved": True}, "revoked")
    yield row("update_store", FLAT, store | {"name": "Renamed"}, "Renamed")
    yield row("configure_donations", FLAT, store | {"currency": "USD"})
    yield row("configure_feedback", FLAT, store | {"max_length": 500})
    yield row("create_product", FLAT, store | {"name": "Another"}, "Another")
    yield row("create_store", FLAT, {"name": "Another"}, "Another")


def package(bench, modules, functions, frames):
    """A package whose modules each import the one before."""
    (folder := bench.path("workspace") / "bulb").mkdir(parents=True)
    manifest = {"name": "bulb", "version": "1.0.0", "main": f"part{modules - 1}.js"}
    (folder / "package.json").write_text(json.dumps(manifest))
    for number in range(modules):
        earlier = f'exports.earlier = require("./part{number - 1}.js");\n' if number else ""
        (folder / f"part{number}.js").write_text(earlier + "".join(map(FUNCTION.format, range(functions))))
    many_sales(home := bench.home(), 1)
    product = payload(home.call("yetdapay_list_products"))["products"][0]
    server, path = home.stdio("--workspace", folder.parent), {"path": "bulb"}
    row = caller(server, "yetdapay_", calls=1)
    yield row("analyze", LINEAR, path, "entry_points")
    yield row("plan", LINEAR, path, "plan_id")
    licensed = {"level": "licensed", "public_key": product["public_key"], "activation_url": "https://shop.example.com"}
    for level, options in [("licensed", licensed), ("minify", {})]:
        plan = payload(server.call("yetdapay_plan", path | options))["plan_id"]

        def unapplied(plan=plan):
            shutil.rmtree(folder.parent / ".protected", ignore_errors=True)
            return {"plan_id": plan, "approved": True}

        yield row("apply", LINEAR, unapplied, "output", level)
    yield row("verify", LINEAR, path, '"valid":true')
    yield row("status", LINEAR, {}, "bulb")
    stack = "".join(
        f"    at f (/app/node_modules/bulb/part{n % modules}.js:1:{60 + n // modules})\n" for n in range(frames)
    )
    yield row("trace", LINEAR, path | {"stack": stack}, '"line"')


# What grows: its small size, its usual size, and the scenario.
SCENARIOS = {
    "posts": (100, 10_000, posts),
    "KB in a post": (1, 100, long_post),
    "delivery receipts": (100, 10_000, receipts),
    "members of a delivery receipt": (1, 300, long_receipt),
    "licences, donations and messages": (200, 10_000, sales),
    "modules in a package, and frames in a stack": (1, 100, lambda bench, size: package(bench, size, 5, size)),
    "functions in a module": (1, 500, lambda bench, size: package(bench, 1, size, 10)),
}
