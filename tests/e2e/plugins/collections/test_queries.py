"""`query_collections`. Each case has one answer, which both engines must give."""

import json

import pytest
from jsonschema import Draft202012Validator

from support.collection_homes import ONLY, Queries, attach
from support.harness import receipt, text

pytestmark = pytest.mark.engines("sqlite", "postgres")

SCHEMA = '''
CREATE TABLE cities (id {{id}}, name TEXT);
CREATE TABLE customers (id {{id}}, name TEXT, is_member BOOLEAN, home_id BIGINT REFERENCES cities,
    work_id BIGINT REFERENCES cities (id), referrer_id BIGINT REFERENCES customers);
CREATE TABLE payments (id {{id}}, customer_id BIGINT REFERENCES customers, amount DECIMAL(6, 2), items INTEGER,
    weight DOUBLE PRECISION, paid TIMESTAMP, due DATE, note TEXT);
CREATE TABLE shelves (aisle INTEGER, place INTEGER, label TEXT, PRIMARY KEY (aisle, place));
CREATE TABLE "Stock Items" (id {{id}}, "in ""aisle""" INTEGER, "at.place" INTEGER, "or" TEXT,
    FOREIGN KEY ("in ""aisle""", "at.place") REFERENCES shelves);
CREATE TABLE numbers (n BIGINT);
CREATE VIEW large AS SELECT id, amount, paid FROM payments WHERE amount > 5;
INSERT INTO cities VALUES (1, 'Oslo'), (2, 'Évry');
INSERT INTO customers VALUES (1, 'Ada', true, 1, 2, NULL), (2, 'Bob', false, 2, NULL, 1), (3, 'Cy', NULL, 1, 1, 1);
INSERT INTO payments VALUES
    (1, 1, 0.10, 1, 0.5, '2026-12-01 12:00:00', '2026-12-31', 'tea'),
    (2, 1, 0.20, 2, 1.5, '2026-12-31 23:59:59.5', '2027-01-31', NULL),
    (3, 2, 10.00, 4, NULL, '2027-01-01 00:00:00', NULL, 'rum'),
    (4, 2, 9.50, NULL, 2.25, '2027-01-01 00:30:00', '2027-01-31', 'tea'),
    (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO shelves VALUES (1, 2, 'top'), (2, 1, 'bottom'), (1, 1, 'middle');
INSERT INTO "Stock Items" VALUES (1, 1, 2, 'gold');
WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 1001) INSERT INTO numbers SELECT n FROM up;
'''
COUNT = {"count": "*"}
SPENT = {"sum": "amount", "as": "spent"}


@pytest.fixture(scope="module")
def queries(module_home):
    return Queries(attach(module_home, SCHEMA).stdio(*ONLY))


def test_it_is_a_read_with_a_valid_schema(queries):
    tool = queries.server.tools()["query_collections"]
    Draft202012Validator.check_schema(tool["inputSchema"])
    assert tool["annotations"]["readOnlyHint"] and receipt(queries.call("cities"))["action"] == "read"


def test_it_is_listed_for_a_new_homes_posts(home):
    home.call("create_posts", {"fields": {"title": "Hello"}}, *ONLY)
    assert Queries(home.stdio(*ONLY)).rows("posts") == [{"id": 1, "title": "Hello", "body": None}]


def test_with_no_arguments_it_gives_the_columns_and_foreign_keys(queries):
    tables = queries.tables()
    assert len(tables) == 7
    assert tables["payments"]["columns"] == {
        **{"id": "integer", "customer_id": "integer", "amount": "decimal", "items": "integer"},
        **{"weight": "real", "paid": "time", "due": "date", "note": "text"},
    }
    assert tables["payments"]["references"] == [{"columns": ["customer_id"], "table": "customers", "to": ["id"]}]
    assert tables["shelves"]["key"] == ["aisle", "place"]
    [stock] = [table for table in tables.values() if "or" in table["columns"]]
    assert stock["references"] == [
        {"columns": ['in "aisle"', "at.place"], "table": "shelves", "to": ["aisle", "place"]}
    ]


def test_the_answer_is_the_same_text_on_both_engines(queries):
    assert text(queries.call("payments", where={"id": 2})) == (
        '[{"id":2,"customer_id":1,"amount":"0.2","items":2,"weight":1.5,'
        '"paid":"2026-12-31T23:59:59.5Z","due":"2027-01-31","note":null}]'
    )
    assert json.dumps(queries.column("customers", "is_member", order=["id"])) == "[true, false, null]"


def test_items_are_named_as_typed_unless_renamed(queries):
    select = [
        "customers.name",
        "note",
        {"column": "items", "as": 'a "b"; --'},
        {"month": "paid"},
        {"sum": "amount"},
        COUNT,
    ]
    [row] = queries.rows("payments", join=["customers"], select=select, where={"id": 1})
    assert list(row) == ["customers.name", "note", 'a "b"; --', "month_paid", "sum_amount", "count"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"note": "tea", "amount": {"gt": 1}}, [4]),
        ({"or": [{"note": "rum"}, {"items": 1}]}, [1, 3]),
        ({"customer_id": 1, "or": [{"note": "rum"}, {"items": 1}]}, [1]),
        ({"and": [{"or": [{"id": 1}, {"id": 2}]}, {"or": [{"id": 2}, {"id": 3}]}]}, [2]),
        ({"not": {"note": "tea"}}, [2, 3, 5]),
        ({"not": {"items": {"gt": 1}}}, [1, 4, 5]),
        ({"not": {"not": {"items": {"gt": 1}}}}, [2, 3]),
        ({"not": {"note": {"in": ["tea", None]}}}, [3]),
        ({"not": {"note": {"contains": "E"}, "items": 1}}, [2, 3, 4, 5]),
        ({"not": {}}, []),
        ({"or": []}, []),
        ({"and": []}, [1, 2, 3, 4, 5]),
        ({"amount": {"gte": "9.5", "lt": 10}}, [4]),
        ({"paid": {"gt": "2027-01-01T00:59:59+01:00"}}, [2, 3, 4]),
        ({"due": {"gte": "2027-01-01"}}, [2, 4]),
        ({"payments.note": "' OR '1'='1"}, []),
    ],
    ids=str,
)
def test_conditions_combine(queries, where, expected):
    assert queries.column("payments", "id", where=where, order=["id"]) == expected


@pytest.mark.parametrize(
    ("item", "expected", "of_none"),
    [
        (COUNT, 5, 0),
        ({"count": "note"}, 3, 0),
        ({"count_distinct": "note"}, 2, 0),
        ({"sum": "amount"}, "19.8", None),
        ({"sum": "items"}, 7, None),
        ({"sum": "id"}, 15, None),
        ({"sum": "weight"}, 4.25, None),
        ({"avg": "amount"}, 4.95, None),
        ({"avg": "items"}, 2.33333333333, None),
        ({"min": "amount"}, "0.1", None),
        ({"max": "amount"}, "10", None),
        ({"max": "note"}, "tea", None),
        ({"min": "paid"}, "2026-12-01T12:00:00Z", None),
        ({"max": "due"}, "2027-01-31", None),
    ],
    ids=str,
)
def test_a_total_skips_nulls(queries, item, expected, of_none):
    assert json.dumps(queries.column("payments", item)) == json.dumps([expected])
    assert queries.column("payments", item, where={"id": 0}) == [of_none]


@pytest.mark.parametrize(
    ("period", "column", "expected"),
    [
        ("year", "paid", {None: 1, "2026": 2, "2027": 2}),
        ("month", "paid", {None: 1, "2026-12": 2, "2027-01": 2}),
        ("day", "paid", {None: 1, "2026-12-01": 1, "2026-12-31": 1, "2027-01-01": 2}),
        ("hour", "paid", {None: 1, "2026-12-01T12": 1, "2026-12-31T23": 1, "2027-01-01T00": 2}),
        ("month", "due", {None: 2, "2026-12": 1, "2027-01": 2}),
    ],
)
def test_rows_are_grouped_by_period(queries, period, column, expected):
    select = [{period: column, "as": "period"}, COUNT]
    assert queries.values("payments", select=select, order=["period"]) == list(expected.items())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"select": ["customer_id", SPENT], "order": ["-spent"]}, [(2, "19.5"), (1, "0.3"), (None, None)]),
        ({"select": [SPENT], "group": ["customer_id"], "order": ["customer_id"]}, [(None,), ("0.3",), ("19.5",)]),
        ({"group": ["note"], "order": ["-note"]}, [("tea",), ("rum",), (None,)]),
        ({"select": ["id", SPENT], "having": {"spent": {"gt": 9}}, "order": ["spent"]}, [(4, "9.5"), (3, "10")]),
        ({"select": ["customer_id", SPENT], "having": {"spent": "0.3"}}, [(1, "0.3")]),
        ({"select": ["note", COUNT], "having": {"not": {"or": [{"count": 1}, {"note": None}]}}}, [("tea", 2)]),
        (
            {"select": [{"max": "paid"}], "group": ["customer_id"], "having": {"max_paid": {"lt": "2027-01-01"}}},
            [("2026-12-31T23:59:59.5Z",)],
        ),
        ({"select": [{"avg": "items"}], "group": ["customer_id"], "having": {"avg_items": {"lt": 1.75}}}, [(1.5,)]),
        ({"select": [{"year": "paid"}, COUNT], "having": {"year_paid": "2026"}}, [("2026", 2)]),
        ({"select": ["id"], "order": ["note desc", "-amount"], "limit": 3, "offset": 1}, [(1,), (3,), (2,)]),
        ({"select": [{"column": "amount", "as": "id"}], "order": ["-id"], "limit": 1}, [("10",)]),
    ],
    ids=str,
)
def test_groups_are_filtered_and_ordered(queries, query, expected):
    assert queries.values("payments", **query) == expected


def city(on, **options):
    return {"table": "cities", "on": f"{on}_id", "as": on, **options}


@pytest.mark.parametrize(
    ("source", "join", "select", "expected"),
    [
        ("payments", ["customers"], ["name", SPENT], [("Ada", "0.3"), ("Bob", "19.5")]),
        ("customers", ["payments"], ["name", SPENT], [("Ada", "0.3"), ("Bob", "19.5")]),
        (
            "customers",
            [{"table": "payments", "optional": True}],
            ["name", {"count": "payments.id"}],
            [("Ada", 2), ("Bob", 2), ("Cy", 0)],
        ),
        ("payments", ["customers", city("home")], ["home.name", COUNT], [("Oslo", 2), ("Évry", 2)]),
        (
            "customers",
            [city("home"), city("work")],
            ["name", "home.name", "work.name"],
            [("Ada", "Oslo", "Évry"), ("Cy", "Oslo", "Oslo")],
        ),
        (
            "cities",
            [{"table": "customers", "on": "work_id"}],
            ["name", "customers.name"],
            [("Oslo", "Cy"), ("Évry", "Ada")],
        ),
        ("customers", [{"table": "customers", "as": "by"}], ["name", "by.name"], [("Bob", "Ada"), ("Cy", "Ada")]),
        ("customers", [{"table": "customers", "as": "new", "reverse": True}], ["name", COUNT], [("Ada", 2)]),
        (
            "customers",
            [{"table": "customers", "as": "by"}, city("work", to="by")],
            ["name", "work.name"],
            [("Bob", "Évry"), ("Cy", "Évry")],
        ),
        ("shelves", ["stock_items"], ["label", "or", "at.place"], [("top", "gold", 2)]),
        ("large", [], ["amount", "paid"], [("9.5", "2027-01-01T00:30:00Z"), ("10", "2027-01-01T00:00:00Z")]),
    ],
    ids=str,
)
def test_a_join_follows_a_foreign_key(queries, source, join, select, expected):
    assert queries.values(source, join=join, select=select, order=select[:1]) == expected


def test_an_optional_join_finds_rows_that_have_no_partner(queries):
    join = [{"table": "payments", "optional": True}]
    assert queries.column("customers", "name", join=join, where={"payments.id": None}) == ["Cy"]


def ancestors(count):
    names = ["customers", *(f"up{number}" for number in range(count))]
    return [
        {"table": "customers", "as": name, "to": to, "optional": True}
        for to, name in zip(names, names[1:], strict=False)
    ]


def test_eight_joins_are_taken(queries):
    assert queries.column("customers", COUNT, join=ancestors(8)) == [3]


@pytest.mark.parametrize(("limit", "count"), [({}, 50), ({"limit": 3}, 3), ({"limit": 5000}, 1000)])
def test_an_answer_that_was_cut_short_gives_the_offset_to_go_on_from(queries, limit, count):
    rows, more = queries.call("numbers", order=["n"], **limit)["content"]
    assert json.loads(rows["text"]) == [{"n": n + 1} for n in range(count)]
    assert "offset" in more["text"] and str(count) in more["text"]
    assert len(queries.call("numbers", offset=1001 - count, **limit)["content"]) == 1


@pytest.mark.parametrize(
    ("source", "query", "named"),
    [
        ("paymnets", {}, "paymnets"),
        ("payments; DROP TABLE cities", {}, "DROP"),
        ("sqlite_master", {}, "sqlite_master"),
        ("pg_catalog.pg_roles", {}, "pg_roles"),
        ("payments", {"sql": "SELECT 1"}, "sql"),
        ("payments", {"select": ["amount * 2"]}, "amount * 2"),
        ("payments", {"select": ["customers.name"]}, "customers"),
        ("payments", {"select": [{"median": "amount"}]}, "median"),
        ("payments", {"select": [{"sum": "note"}]}, "note"),
        ("payments", {"select": [{"avg": "paid"}]}, "paid"),
        ("payments", {"select": [{"sum": "*"}]}, "*"),
        ("payments", {"select": [{"month": "amount"}]}, "amount"),
        ("payments", {"select": [{"min": "id", "max": "id"}]}, "one function"),
        ("payments", {"select": ["note", {"column": "id", "as": "note"}]}, "note"),
        ("payments", {"where": {"colour": 1}}, "colour"),
        ("payments", {"where": {"or": {"id": 1}}}, "or"),
        ("payments", {"where": {"amount": {"like": 1}}}, "like"),
        ("payments", {"group": ["colour"]}, "colour"),
        ("payments", {"select": [COUNT], "having": {"amount": 1}}, "amount"),
        ("payments", {"select": [COUNT], "order": ["amount"]}, "amount"),
        ("payments", {"order": ["(SELECT 1)"]}, "SELECT"),
        ("payments", {"join": ["cities"]}, "cities"),
        ("payments", {"join": [{"table": "customers", "on": "items"}]}, "customer_id"),
        ("payments", {"join": [{"table": "customers", "to": "nobody"}]}, "nobody"),
        ("payments", {"join": ["customers", city("home")], "select": ["name"]}, "name"),
        ("customers", {"join": ["cities"]}, "work_id"),
        ("customers", {"join": ["customers"]}, "`as`"),
        ("customers", {"join": ancestors(9)}, "8"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_mistake_is_named(queries, source, query, named):
    refusal = queries.refusal(source, **query)
    assert refusal["code"] == "INVALID_ARGUMENTS" and named in refusal["message"], refusal


@pytest.mark.parametrize("total", ["sum", "avg"])
def test_a_total_that_a_join_would_count_twice_is_refused(queries, total):
    referred = {"table": "customers", "as": "referred", "to": "customers", "on": "referrer_id", "reverse": True}
    for join, column, child in [
        (["payments"], "customers.home_id", "payments"),
        (["payments", referred], "payments.items", "referred"),
    ]:
        message = queries.refusal("customers", join=join, select=[{total: column}])["message"]
        assert f"`{column}` would be counted once for every row of `{child}`" in message


def test_a_total_beside_a_join_that_repeats_nothing_in_its_groups_is_given(queries):
    items = {"sum": "payments.items"}
    assert queries.column("customers", items, join=["payments"]) == [7]
    assert queries.column("payments", items, join=["customers"]) == [7]
    homes = {"sum": "customers.home_id"}
    assert queries.column("customers", homes, join=["payments"], group=["payments.id"]) == [1, 1, 2, 2]
    assert queries.column("shelves", {"sum": "shelves.place"}, join=["Stock Items"]) == [2]
