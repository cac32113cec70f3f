"""A query reaches nothing that the caller's list tools do not."""

import json

import pytest

from support.collection_homes import ONLY, Queries, attach, point_at
from support.harness import error, payload
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

SCHEMA = """
CREATE TABLE users (id {{id}}, password TEXT);
CREATE TABLE vendors (id {{id}}, name TEXT);
CREATE TABLE coupons (token TEXT PRIMARY KEY, label TEXT);
CREATE TABLE products (id {{id}}, name TEXT, margin INTEGER, vendor_id BIGINT REFERENCES vendors);
CREATE TABLE orders (id {{id}}, buyer TEXT, items INTEGER, product_id BIGINT REFERENCES products,
    user_id BIGINT REFERENCES users, coupon TEXT REFERENCES coupons, upsell_id BIGINT REFERENCES products);
INSERT INTO products (id, name, margin) VALUES (1, 'tea', 5), (2, 'rum', 9);
INSERT INTO orders (buyer, items, product_id) VALUES ('ada', 1, 1), ('ada', 2, 1), ('bob', 40, 1), ('bob', 50, 2);
"""
CONFIG = {
    "tables": ["users", "coupons", "products", "orders"],
    "collections": {"orders": {"owner": "buyer", "hide": ["upsell_id"]}, "products": {"hide": ["margin"]}},
}
KEYS = {
    "ada": [],
    "bob": [],
    "no_orders": ["--deny", "list_ord*"],
    "no_deleting": ["--deny", "delete_*"],
    "only_products": ["--allow", "*_products"],
}


@pytest.fixture(scope="module")
def queries_of(module_home):
    module_home.app.execute(SCHEMA)
    point_at(module_home, module_home.app, '[http]\nanonymous = { servers = ["collections"] }', **CONFIG)
    keys = {name: module_home.key(name, *flags) for name, flags in KEYS.items()}
    server = module_home.http(*ONLY)
    return lambda caller: Queries(server, token=keys.get(caller))


def test_a_total_counts_only_the_callers_rows(queries_of):
    totals = [queries_of(name).column("orders", {"sum": "items"}) for name in ["ada", "bob"]]
    assert totals == [[3], [90]]
    assert queries_of("ada").column("orders", "items", where={"or": [{"buyer": "bob"}, {"items": 1}]}) == [1]


def test_anothers_row_looks_like_a_missing_one_in_a_join(queries_of):
    query = {"select": ["name", {"sum": "items"}], "order": ["name"]}
    ada = queries_of("ada")
    assert ada.values("products", join=["orders"], **query) == [("tea", 3)]
    assert ada.values("products", join=[{"table": "orders", "optional": True}], **query) == [("rum", None), ("tea", 3)]


def test_an_anonymous_caller_reaches_no_owned_table(queries_of):
    anonymous = queries_of(None)
    assert anonymous.column("products", {"count": "*"}) == [2]
    refusals = [
        anonymous.refusal("orders"),
        anonymous.refusal("products", join=[{"table": "orders", "optional": True}]),
    ]
    assert [refusal["code"] for refusal in refusals] == ["UNAUTHORIZED"] * 2


def test_what_is_withheld_is_not_described(queries_of):
    tables = queries_of("ada").tables()
    assert sorted(tables) == ["coupons", "orders", "products"]
    assert tables["orders"]["references"] == [{"columns": ["product_id"], "table": "products", "to": ["id"]}]
    assert [word for word in ["margin", "upsell", "token", "users", "vendors"] if word in json.dumps(tables)] == []


@pytest.mark.parametrize(
    "join", ["users", "vendors", "coupons", {"table": "products", "as": "more", "on": "upsell_id"}], ids=str
)
def test_no_join_goes_to_an_unserved_table_or_over_a_withheld_column(queries_of, join):
    assert queries_of("ada").refusal("orders", join=["products", join])["code"] == "INVALID_ARGUMENTS"


@pytest.mark.parametrize(("caller", "has_it"), [("no_orders", False), ("no_deleting", True), ("only_products", False)])
def test_a_key_that_is_denied_a_list_has_no_query(queries_of, caller, has_it):
    server, options = queries_of(caller).server, queries_of(caller).options
    answer = server.rpc("tools/call", {"name": "query_collections", "arguments": {"from": "products"}}, **options)
    assert ("query_collections" in server.tools(**options), "result" in answer) == (has_it, has_it)


def serve(home, top="", **settings):
    home.app.execute(SCHEMA)
    return configure(home, top, collections={"sql": home.app.grant, "config": CONFIG, **settings}).stdio(*ONLY)


def test_an_operator_who_denies_a_list_denies_the_query(home):
    tools = serve(home, prefix="shop-", tools={"deny": ["shop-list_products"]}).tools()
    assert "shop-list_orders" in tools and "shop-query_collections" not in tools


@pytest.mark.parametrize(("approve", "is_needed"), [(["list_products"], True), ("writes", False)])
def test_a_list_that_needs_approval_makes_the_query_need_it(home, approve, is_needed):
    queries = Queries(serve(home, f"approve = {json.dumps(approve)}"))
    if is_needed:
        assert error(queries.call("products"))["code"] == "APPROVAL_REQUIRED"
    assert len(payload(queries.call("products", **{"approved": True} if is_needed else {}))) == 2


def test_an_owner_is_matched_exactly_in_a_join(home):
    if home.engine == "postgres":
        home.app.execute(
            "CREATE COLLATION nocase (provider = icu, locale = '@colStrength=secondary', deterministic = false)"
        )
    script = (
        SCHEMA.replace("buyer TEXT", "buyer TEXT COLLATE nocase")
        .replace("'ada'", "'local'")
        .replace("'bob'", "'LOCAL'")
    )
    queries = Queries(attach(home, script, **CONFIG).stdio(*ONLY))
    assert queries.column("products", {"sum": "items"}, join=["orders"]) == [3]
