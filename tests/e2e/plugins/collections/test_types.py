"""A column's declared type holds on SQLite as it does on PostgreSQL, and both give the same answers."""

import re

import pytest

from support.collection_homes import ONLY, Queries, Rows, attach, declare

pytestmark = pytest.mark.engines("sqlite", "postgres")

SCHEMA = """
CREATE TABLE things (id {{id}}, moment TIMESTAMP, day DATE, clock TIME, price DECIMAL(6, 2), exact NUMERIC,
    code VARCHAR(3), count INTEGER);
CREATE TABLE words (id {{id}}, word TEXT);
INSERT INTO words (word) VALUES ('École'), ('école'), ('ecole'), ('ÅNGSTRÖM'), ('Привет'), ('50%_\\'), (NULL), ('Zoo'),
    ('a.c*[x]'), ('ΣΟΦΟΣ');
"""
AMOUNTS = ["10", "9.5", "-2", "0.1", "0.2", "9007199254740993.01", "9007199254740993.02", None]


@pytest.fixture(scope="module")
def server(module_home):
    return attach(module_home, SCHEMA).stdio(*ONLY)


@pytest.mark.parametrize(
    ("field", "given", "shown"),
    [
        ("moment", "2027-01-31T10:00:00+01:00", "2027-01-31T09:00:00Z"),
        ("moment", "2027-01-31 09:00:00", "2027-01-31T09:00:00Z"),
        ("moment", "2027-01-31T09:00:00.123456Z", "2027-01-31T09:00:00.123456Z"),
        ("moment", "2027-01-31T09:00:00.250Z", "2027-01-31T09:00:00.25Z"),
        ("moment", "2027-01-31", "2027-01-31T00:00:00Z"),
        ("moment", "1815-12-10T00:00:00Z", "1815-12-10T00:00:00Z"),
        ("day", "2028-02-29", "2028-02-29"),
        ("clock", "23:59:01", "23:59:01"),
        ("clock", "09:30", "09:30:00"),
        ("price", "12.50", "12.5"),
        ("price", 9999.99, "9999.99"),
        ("price", "-3", "-3"),
        ("exact", "1200", "1200"),
        ("exact", "0.0000001", "0.0000001"),
        ("code", "été", "été"),
        ("count", "42", 42),
    ],
    ids=str,
)
def test_a_value_that_fits_is_stored_and_found(server, field, given, shown):
    id = Rows(server, "things").create(**{field: given})["id"]
    assert Queries(server).column("things", field, where={"id": id, field: given}) == [shown]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("moment", value) for value in ["next tuesday", "2027-02-30 09:00:00", "31/01/2027", "", True]],
        *[("day", value) for value in ["soon", "2027-02-30", "2027-01-31T09:00:00Z", 20270131]],
        *[("clock", value) for value in ["noon", "25:00", 900]],
        *[("price", value) for value in ["12,50", "€12", "", "10000", "9999.999", 1e9]],
        ("exact", "1 000"),
        ("code", "four"),
        *[("count", value) for value in ["4.5", "four", ""]],
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_names_its_field_and_is_not_stored(server, field, value):
    things = Rows(server, "things")
    row = things.create()
    for verb, arguments in [("create", {}), ("update", {"id": row["id"]})]:
        refusal = things.refusal(verb, fields={field: value}, **arguments)
        assert refusal["code"] == "INVALID_ARGUMENTS" and re.search(rf"\b{field}\b", refusal["message"]), refusal
    assert things.list(order="-id", limit=1) == [row]


@pytest.mark.parametrize(("field", "value"), [("moment", "next tuesday"), ("day", "soon"), ("price", "12,50")])
def test_a_filter_that_does_not_fit_names_its_field(server, field, value):
    refusal = Rows(server, "things").refusal("list", where={field: {"gt": value}})
    assert refusal["code"] == "INVALID_ARGUMENTS" and field in refusal["message"], refusal


def test_a_bound_may_be_larger_or_finer_than_its_column_can_hold(server):
    things = Rows(server, "things")
    id = things.create(price="1.01", code="abc")["id"]
    where = {"id": id, "price": {"gt": "1.005", "lt": "1000000"}, "code": {"lt": "abcdef"}}
    assert things.column("id", where=where) == [id]


def test_too_many_places_are_refused_by_sqlite_and_rounded_by_postgres(server, module_home):
    things = Rows(server, "things")
    if module_home.engine == "sqlite":
        assert "`price`" in things.refusal("create", fields={"price": "1.005"})["message"]
    else:
        assert things.create(price="1.005")["price"] == "1.01"


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("É", [1, 2]),
        ("éCOLE", [1, 2]),
        ("ecole", [3]),
        ("ström", [4]),
        ("пРИ", [5]),
        ("σοφ", [10]),
        *[(part, [6]) for part in ["%", "_", "\\"]],
        *[(part, [9]) for part in [".", "*", "[X]"]],
        ("", [1, 2, 3, 4, 5, 6, 8, 9, 10]),
    ],
)
def test_contains_ignores_case_and_heeds_accents(server, part, expected):
    where = {"word": {"contains": part}}
    assert Rows(server, "words").column("id", where=where) == expected
    assert Queries(server).column("words", "id", where=where, order=["id"]) == expected


def test_a_query_orders_and_groups_text_by_bytes_whatever_its_collation(home):
    if home.engine == "postgres":
        home.app.execute(
            "CREATE COLLATION nocase (provider = icu, locale = '@colStrength=secondary', deterministic = false)"
        )
    script = """CREATE TABLE words (id {{id}}, word TEXT COLLATE nocase);
                INSERT INTO words (word) VALUES ('b'), ('é'), ('B'), ('a'), ('Z')"""
    queries = Queries(attach(home, script).stdio(*ONLY))
    assert queries.column("words", "word", order=["word"]) == ["B", "Z", "a", "b", "é"]
    assert queries.values("words", select=[{"min": "word"}, {"max": "word"}, {"count_distinct": "word"}]) == [
        ("B", "é", 5)
    ]
    assert queries.column("words", "word", where={"word": {"contains": "b"}}, group=["word"], order=["word"]) == [
        "B",
        "b",
    ]


def test_a_declared_decimal_is_compared_ordered_and_summed_exactly(home):
    server = declare(home, sums={"columns": {"amount": "decimal"}}).stdio(*ONLY)
    sums, queries = Rows(server, "sums"), Queries(server)
    assert [sums.create(amount=amount)["amount"] for amount in AMOUNTS] == AMOUNTS
    assert sums.column("id", order="amount") == [8, 3, 4, 5, 2, 1, 6, 7]
    assert sums.column("id", where={"amount": {"gt": "9007199254740993.01"}}) == [7]
    assert sums.column("id", where={"amount": {"in": ["10.00", 9.5]}}) == [1, 2]
    totals = [{"sum": "amount"}, {"min": "amount"}, {"max": "amount"}]
    assert queries.values("sums", select=totals) == [("18014398509482003.83", "-2", "9007199254740993.02")]
    assert queries.column("sums", {"sum": "amount"}, where={"amount": {"gt": 0, "lt": 1}}) == ["0.3"]
    sums.create(amount="9.50")
    assert queries.values("sums", group=["amount"], select=["amount", {"count": "*"}], having={"count": 2}) == [
        ("9.5", 2)
    ]


def test_a_sum_of_decimals_with_no_scale_keeps_small_ones_and_no_rounding(home):
    script = """CREATE TABLE doses (id {{id}}, amount NUMERIC);
                INSERT INTO doses (amount) VALUES (0.00000000001), (0.00000000002), (100000.1), (0.2), (-100000.3)"""
    queries = Queries(attach(home, script).stdio(*ONLY))
    sums = [queries.column("doses", {"sum": "amount"}, where={"id": ids}) for ids in [{"lte": 2}, {"gt": 2}]]
    assert sums == [["0.00000000003"], ["0"]]


def test_a_declared_date_without_a_time_is_its_midnight(home):
    tasks = Rows(declare(home, tasks={"columns": {"due": "date"}}).stdio(*ONLY), "tasks")
    for due in ["2027-01-01", "2027-01-01T00:00:00Z", "2026-12-31T23:59:59Z"]:
        tasks.create(due=due)
    assert tasks.column("id", where={"due": {"gte": "2027-01-01T00:00:00Z"}}) == [1, 2]
    assert tasks.column("id", where={"due": {"lte": "2027-01-01"}}) == [1, 2, 3]
    for midnight in ["2027-01-01", "2027-01-01T01:00:00+01:00"]:
        conditions = [midnight, {"in": [midnight]}, {"ne": midnight}, {"lt": midnight}, {"gt": midnight}]
        assert [tasks.column("id", where={"due": each}) for each in conditions] == [[1, 2], [1, 2], [3], [3], []]


def test_a_unique_decimal_is_unique_as_a_number(home):
    server = declare(home, sums={"columns": {"amount": {"type": "decimal", "unique": True}}}).stdio(*ONLY)
    Rows(server, "sums").create(amount="9.5")
    assert Rows(server, "sums").refusal("create", fields={"amount": "9.50"})["code"] == "CONSTRAINT"
