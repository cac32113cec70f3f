"""Upsets in which the soak is another application, whose databases the hosts serve."""

from errands import mark
from upsets import assert_serving

from support.bounded_hosts import promptly
from support.harness import eventually, payload
from support.sandboxed import code, read, said


def read_the_folder_of_a_served_database(soak):
    """A host that closed one of the database's files would lose its locks, and then someone's rows."""
    options = {"token": soak.operator.token}

    def order_through_the_host():
        item = mark("host")
        assert payload(soak.http.call("shop-create_orders", {"fields": {"item": item}}, **options))["item"] == item
        soak.ledger.expect_row("orders", item)

    order_through_the_host()
    names = payload(read(soak.http, {"list": "/app"}, plugin="hog", **options))
    results = {name: read(soak.http, {"read": f"/app/{name}"}, plugin="hog", **options) for name in names}
    soak.layout.shop.execute(f"INSERT INTO orders (item) VALUES ('{(item := mark('application'))}')")
    soak.ledger.expect_row("orders", item)
    order_through_the_host()

    assert said(results.pop("notes.txt")) == "plain"
    assert "shop.db" in results and {code(result) for result in results.values()} == {"PERMISSION_DENIED"}, results
    soak.ledger.count("Upsets", "databases' folders read")


def lock_a_database(soak):
    """Its plugin is reconfigured meanwhile, so that it has to read the schema."""
    layout = soak.layout

    def listed():
        return promptly(lambda: soak.http.tools(token=soak.operator.token))

    with layout.archive.connect() as application:
        application.execute("BEGIN EXCLUSIVE")
        layout.is_archive_read_only = not layout.is_archive_read_only
        layout.write_config()
        assert {"echo-echo", "create_posts"} <= listed().keys()
        assert_serving(soak)

    def is_back():
        tools = listed()
        return "archive-list_boxes" in tools and ("archive-create_boxes" in tools) != layout.is_archive_read_only

    eventually(is_back)
    soak.ledger.count("Upsets", "databases locked")


ALL = [read_the_folder_of_a_served_database, lock_a_database]
