"""The examples of docs/reference/collections.md."""

import json

import pytest

from support.collection_homes import ONLY, VERBS, Rows, verbs
from support.doc_blocks import blocks, run_script
from support.harness import payload

pytestmark = pytest.mark.engines("sqlite", "postgres")

PAGE = "docs/reference/collections.md"
FIRST, LISTING, QUERY = blocks(PAGE, "sh")
DECLARED, OWNED, EXISTING, _, FUNCTION = blocks(PAGE, "toml")


def test_the_first_commands_give_the_row_that_is_shown(home, tmp_path):
    assert json.dumps(blocks(PAGE, "json")[0].strip()) in run_script(FIRST, home, tmp_path / "work")


def test_the_declared_collection_answers_the_listing(home, tmp_path):
    tasks = Rows(home.configure(DECLARED).stdio(*ONLY), "tasks")
    rows = [tasks.create(title=f"task {day}", due=f"2027-{day}") for day in ["01-05", "01-20", "03-01"]]
    assert payload(json.loads(run_script(LISTING, home, tmp_path / "work"))) == [rows[1], rows[0]]


def test_the_owned_collection_fills_its_owner(home):
    assert Rows(home.configure(OWNED).stdio(*ONLY), "diary").create(entry="Dear diary")["author"] == "local"


def test_the_existing_database_is_served_as_its_comments_say(home, tmp_path):
    home.app.execute("""CREATE TABLE orders (id {{id}}, customer_id TEXT, tracking_token TEXT, margin REAL);
                        CREATE TABLE products (id {{id}}); CREATE TABLE other (id {{id}})""")
    if home.engine == "sqlite":
        home.app.path.rename(tmp_path / "shop.db")
        server = home.configure(EXISTING).stdio(*ONLY, env={"HOME": str(tmp_path)})
    else:
        server = home.configure(EXISTING.replace("~/shop.db", home.app.grant)).stdio(*ONLY)
    assert [verbs(server, name) for name in ["orders", "products", "other"]] == [VERBS, ["list", "get"], []]
    assert Rows(server, "orders").create() == {"id": 1, "customer_id": "local", "tracking_token": None}


def test_the_query_gives_the_answer_that_is_shown(home, tmp_path):
    home.app.execute("""CREATE TABLE products (id {{id}}, name TEXT);
        CREATE TABLE orders (id {{id}}, product_id BIGINT REFERENCES products, total DECIMAL(6, 2), placed_at TIMESTAMP,
            state TEXT, customer_id TEXT DEFAULT 'local', tracking_token TEXT, margin REAL);
        INSERT INTO products (name) VALUES ('Rum'), ('Tea');
        INSERT INTO orders (product_id, total, placed_at, state) VALUES (1, 19, '2026-12-01 00:00:00', 'paid'),
            (1, 19, '2026-11-30 23:00:00', 'paid'), (1, 19, '2026-12-02 09:00:00', 'refunded'),
            (2, 12.5, '2026-12-03 09:00:00', 'paid'), (2, 13, '2027-01-04 09:00:00', NULL)""")
    home.configure(EXISTING.replace("~/shop.db", str(home.app.grant)))
    printed = run_script(QUERY, home, tmp_path / "work")
    assert "references" in printed and json.dumps(blocks(PAGE, "json")[1].strip()) in printed


def test_the_function_sits_beside_the_collections(home):
    home.drop("word_count").configure(FUNCTION).call("create_posts", {"fields": {"title": "a", "body": "b c"}})
    assert payload(home.call("count_words", {"id": 1})) == {"words": 2, "counted_for": "local"}
