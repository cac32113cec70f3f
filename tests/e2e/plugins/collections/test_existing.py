"""Another application's tables as collections."""

import pytest

from support.collection_homes import ONLY, VERBS, Rows, attach, complaints, verbs
from support.harness import eventually

pytestmark = pytest.mark.engines("sqlite", "postgres")

SCHEMA = '''
CREATE TABLE "Order Details" ("Order ID" INTEGER, "Product" TEXT, "Unit ""Price""" REAL, "select" TEXT,
    PRIMARY KEY ("Product", "Order ID"));
CREATE TABLE "line-items" (id {{id}}, origin TEXT DEFAULT 'hyphen');
CREATE TABLE line_items (id {{id}}, origin TEXT DEFAULT 'plain');
CREATE TABLE "注文" (id {{id}}, "名前" TEXT);
CREATE TABLE "x""; DROP TABLE cells; --" (id {{id}}, "$1" TEXT);
CREATE TABLE codes (code TEXT PRIMARY KEY, label TEXT);
INSERT INTO codes VALUES ('007', 'padded'), ('7', 'bare'), ('a/b c', 'odd');
CREATE TABLE digests (digest {{bytes}} PRIMARY KEY, label TEXT);
CREATE TABLE events (at TEXT, what TEXT);
INSERT INTO events VALUES ('noon', 'lunch');
CREATE VIEW labels AS SELECT label, length(label) AS "length(label)" FROM codes;
CREATE TABLE cells (id {{id}}, data {{bytes}}, note TEXT);
INSERT INTO cells (id, note) VALUES (9007199254740992, 'even'), (9007199254740993, 'odd');
CREATE TABLE authors (id {{id}}, name TEXT NOT NULL UNIQUE);
CREATE TABLE books (id {{id}}, author_id INTEGER REFERENCES authors,
    editor_id INTEGER REFERENCES authors DEFERRABLE INITIALLY DEFERRED,
    pages INTEGER NOT NULL DEFAULT 10 CHECK (pages > 0), sheets INTEGER GENERATED ALWAYS AS (pages / 2) STORED);
CREATE TABLE reviews (id {{id}}, book_id INTEGER REFERENCES books ON DELETE CASCADE);
INSERT INTO authors (name) VALUES ('first');
INSERT INTO books (author_id) VALUES (1);
'''
NOTES = "CREATE TABLE notes (id {{id}}, title TEXT); INSERT INTO notes (title) VALUES ('a');"


@pytest.fixture(scope="module")
def server(module_home):
    return attach(module_home, SCHEMA).stdio(*ONLY)


def test_each_table_gets_a_name_that_a_tool_may_have(server):
    assert Rows(server, "line_items").create()["origin"] == "plain"
    assert Rows(server, "line_items_2").create()["origin"] == "hyphen"
    assert Rows(server, "table").create(名前="茶") == {"id": 1, "名前": "茶"}
    assert Rows(server, "x_drop_table_cells").create(**{"$1": "kept"}) == {"id": 1, "$1": "kept"}
    assert verbs(server, "posts") == []


def test_a_composite_key_is_an_object_or_an_array_in_the_keys_order(server):
    details, key = Rows(server, "order_details"), {"Order ID": 5, "Product": "tea"}
    row = details.create(**key, **{'Unit "Price"': 1.5, "select": "x"})
    other = details.create(**key | {"Order ID": 6})
    assert details.get(key) == details.get(["tea", 5]) == details.get('["tea", 5]') == row
    assert details.list(order="Order ID desc") == [other, row]
    assert "Order ID" in details.refusal("get", id={"Product": "tea"})["message"]
    assert "Product" in details.refusal("update", id=key, fields={"Product": "rum"})["message"]
    assert "Product" in details.refusal("create", fields=key)["message"]
    assert (details.update(key, select="y"), details.delete(key)) == (True, True)
    assert details.list() == [other]


def test_a_text_key_is_matched_as_text_and_must_be_given(server):
    codes = Rows(server, "codes")
    assert [codes.get(id)["label"] for id in ["007", "7", 7, "a/b c"]] == ["padded", "bare", "bare", "odd"]
    assert "code" in codes.refusal("create", fields={"label": "keyless"})["message"]


def test_a_blob_key_addresses_its_row(server):
    digests = Rows(server, "digests")
    assert digests.create(digest="AP8=", label="x") == digests.get("AP8=")


def test_views_and_keyless_tables_are_only_listed(server):
    assert verbs(server, "events") == verbs(server, "labels") == ["list"]
    assert Rows(server, "events").list() == [{"at": "noon", "what": "lunch"}]
    assert Rows(server, "labels").list(where={"length(label)": 3}) == [{"label": "odd", "length(label)": 3}]


def test_a_blob_is_written_as_bytes(server, module_home):
    cells = Rows(server, "cells")
    cells.create(id=10, data="AP8=")
    assert module_home.app.query("SELECT data FROM cells WHERE id = 10") == [(b"\0\xff",)]
    assert "`data`" in cells.refusal("create", fields={"data": "not base64!"})["message"]


def test_a_64_bit_id_is_not_rounded(server):
    cells = Rows(server, "cells")
    assert [cells.get(id)["note"] for id in [2**53, 2**53 + 1, str(2**53 + 1)]] == ["even", "odd", "odd"]
    assert "structuredContent" not in cells.call("get", id=2**53 + 1)


@pytest.mark.parametrize(
    ("table", "verb", "arguments", "named"),
    [
        ("books", "create", {"fields": {"author_id": 99}}, "author_id"),
        ("books", "create", {"fields": {"author_id": 1, "editor_id": 99}}, "editor_id"),
        ("books", "update", {"id": 1, "fields": {"author_id": 99}}, "author_id"),
        ("books", "update", {"id": 1, "fields": {"pages": 0}}, "pages"),
        ("books", "update", {"id": 1, "fields": {"sheets": 1}}, "sheets"),
        ("authors", "delete", {"id": 1}, "books.author_id"),
        ("authors", "create", {"fields": {"name": "first"}}, "name"),
        ("authors", "create", {"fields": {}}, "name"),
    ],
)
def test_a_broken_constraint_names_its_field(server, table, verb, arguments, named):
    rows = Rows(server, table)
    before = rows.list()
    assert named in rows.refusal(verb, **arguments)["message"]
    assert rows.list() == before


def test_the_databases_defaults_generated_columns_and_cascades_apply(server):
    books, reviews = Rows(server, "books"), Rows(server, "reviews")
    book = books.create()
    assert (book["pages"], book["sheets"]) == (10, 5)
    reviews.create(book_id=book["id"])
    assert books.delete(book["id"])
    assert reviews.list() == []


def test_nothing_is_added_to_the_schema(home):
    before = attach(home, NOTES).app.dump(schema_only=True)
    notes = Rows(home.stdio(*ONLY), "notes")
    assert (notes.create(title="b")["id"], notes.update(2, title="c"), notes.delete(1)) == (2, True, True)
    assert home.app.dump(schema_only=True) == before


def test_an_empty_database_is_pointed_out(home):
    assert "has no tables" in complaints(attach(home, "", tables=None))


def test_read_only_leaves_list_and_get_and_the_data_as_it_was(home):
    before = attach(home, NOTES, read_only=True).app.dump()
    server = home.stdio(*ONLY)
    assert verbs(server, "notes") == ["list", "get"]
    assert Rows(server, "notes").get(1)["title"] == "a"
    assert server.rpc("tools/call", {"name": "delete_notes", "arguments": {"id": 1}})["error"]["code"] == -32602
    server.stop()
    assert home.app.dump() == before


def test_tables_picks_what_is_served(home):
    server = attach(home, NOTES + "CREATE TABLE other (id {{id}})", tables=["NOTES"]).stdio(*ONLY)
    assert (verbs(server, "notes"), verbs(server, "other")) == (VERBS, [])


def test_the_tools_follow_the_applications_migrations(home):
    server = attach(home, NOTES + "CREATE TABLE old (id {{id}})", tables=["*", "notes"]).stdio(*ONLY)
    notes = Rows(server, "notes")
    assert notes.get(1) == {"id": 1, "title": "a"}
    migration = "ALTER TABLE notes RENAME title TO heading; DROP TABLE old; CREATE TABLE new (id {{id}})"
    home.app.execute(migration)
    assert notes.get(1) == {"id": 1, "heading": "a"}
    eventually(lambda: verbs(server, "new") == ["list", "get"])
    assert verbs(server, "old") == []
    assert notes.create(heading="b") == {"id": 2, "heading": "b"}
