"""Bundled plugins accept nothing that they could not return, and page through large rows instead of failing."""

import pytest

from support.collection_homes import ONLY, Rows
from support.commerce_sellers import Caller, ids
from support.delivery_receipts import FILE, Party, countersigned, lookup, publish, structured
from support.harness import payload, receipt
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

# JSON writes these in one, two, two and six bytes, and escapes some again in a result's text.
FILLERS = ["x", "é", '"', "\x01"]


def serve(home, plugin, result):
    return configure(home, **{plugin: {"limits": {"result": result}}}).stdio("--only", plugin)


def was_accepted(result):
    """A write that was refused must have changed nothing."""
    if result.get("isError"):
        assert receipt(result).get("effects") == "none", result
    return not result.get("isError")


def all_pages(posts, **arguments):
    rows = []
    while page := posts.list(offset=len(rows), **arguments):
        rows += page
    return rows


def test_a_post_of_nine_megabytes_is_not_stored_and_reported_as_failed(home):
    posts = Rows(home.stdio(*ONLY), "posts")
    small = posts.create(title="small")
    results = [posts.call("create", fields={"title": "large", "body": "x" * 9_000_000}) for _ in range(2)]
    stored = home.database("collections").query("SELECT title FROM posts")
    assert stored == [("small",)] and not any(map(was_accepted, results))
    assert posts.list() == [small]


def test_a_row_near_the_limit_is_either_refused_or_stored_and_readable(home):
    posts = Rows(serve(home, "collections", "64KiB"), "posts")
    sizes = [1000, 4000, 5000, 6000, 10_000, 11_000, 16_000, 17_000, 30_000, 32_500, 32_768, 60_000, 70_000]
    for filler in FILLERS:
        results = [posts.call("create", fields={"title": "t", "body": filler * size}) for size in sizes]
        assert was_accepted(results[0]) and not was_accepted(results[-1])
        rows = [payload(result) for result in results if was_accepted(result)]
        assert home.database("collections").query("SELECT count(*) FROM posts") == [(len(rows),)]
        assert [posts.get(row["id"]) for row in rows] == all_pages(posts) == rows
        assert all(posts.delete(row["id"]) for row in rows)


def test_an_update_cannot_grow_a_row_past_what_can_be_returned(home):
    posts = Rows(serve(home, "collections", "64KiB"), "posts")
    row = posts.create(title="t" * 20_000)
    # Each field would fit by itself.
    assert not was_accepted(posts.call("update", id=row["id"], fields={"body": "b" * 20_000}))
    assert posts.list() == [posts.get(row["id"])] == [row]


def test_a_list_of_large_rows_is_cut_short_and_goes_on_from_an_offset(home):
    posts = Rows(serve(home, "collections", "64KiB"), "posts")
    rows = [posts.create(title=f"post {number}", body="x" * 10_000) for number in range(12)]
    assert 0 < len(posts.list()) < len(rows)
    assert all_pages(posts) == rows and all_pages(posts, order="-id") == rows[::-1]


def test_commerce_cuts_a_list_of_large_objects_short_and_goes_on_from_its_cursor(home):
    seller = Caller(serve(home, "commerce", "256KiB"))
    made = [seller.store(description="\x01" * 2000) for _ in range(15)]
    pages = [seller.call("list_stores")]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(seller.call("list_stores", cursor=cursor))
    assert len(pages) > 1
    assert [store for page in pages for store in ids(page["stores"])] == made[::-1]


def test_commerce_does_not_let_a_store_grow_past_what_can_be_returned(home):
    seller, long = Caller(serve(home, "commerce", "64KiB")), "\x01" * 2000
    store = seller.store(description=long)
    outcomes = []
    for tool, field in [("configure_donations", "message"), ("configure_feedback", "prompt")]:
        before = seller.call("get_store", store_id=store)
        outcomes.append(was_accepted(seller.result(tool, store_id=store, **{field: long})))
        assert (seller.call("get_store", store_id=store) != before) == outcomes[-1]
    assert not all(outcomes) and ids(seller.call("list_stores")["stores"]) == [store]


def test_the_receipt_log_publishes_nothing_that_it_could_not_return(home):
    server, seller, buyer = serve(home, "receipt-log", "64KiB"), Party(), Party()
    large = countersigned(seller, buyer, name="x" * 50_000)
    result = server.call("publish_delivery_receipt", {"receipt": large})
    assert structured(server.call("log_stats"))["receipts"] == 0 and not was_accepted(result)
    entry = publish(server, countersigned(seller, buyer))
    assert lookup(server, file_sha256=FILE)["entries"] == [entry] and entry["position"] == 1


def test_the_receipt_log_cuts_a_lookup_short_and_goes_on_from_its_cursor(home):
    server, seller, buyer = serve(home, "receipt-log", "64KiB"), Party(), Party()
    entries = [publish(server, countersigned(seller, buyer, name="x" * 10_000)) for _ in range(6)]
    pages = [lookup(server, file_sha256=FILE)]
    while cursor := pages[-1].get("next_cursor"):
        pages.append(lookup(server, file_sha256=FILE, cursor=cursor))
    assert len(pages) > 1 and all(page["count"] == len(page["entries"]) for page in pages)
    assert [entry for page in pages for entry in page["entries"]] == entries
