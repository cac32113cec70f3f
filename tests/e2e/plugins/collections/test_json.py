"""Secrets inside JSON are withheld, and cannot be found by asking about them."""

import json

import pytest

from support.collection_homes import ONLY, Queries, Rows, attach
from support.harness import text

pytestmark = pytest.mark.engines("sqlite", "postgres")

MARKER = "[withheld]"
COLUMNS = ["plain", "binary_form", "in_text"]


def settings(secret):
    return {
        "theme": "dark",
        "token_count": 4,
        "refresh_token": secret,
        "hooks": [{"url": "https://example.com", "auth": {"clientSecret": secret}}],
        "credentials": {"user": secret} if secret != MARKER else MARKER,
    }


def table(name, *documents):
    rows = ", ".join(f"('{each}', '{each}', '{each}')" if each else "(NULL, NULL, NULL)" for each in documents)
    return f"""CREATE TABLE {name} (id {{{{id}}}}, plain JSON, binary_form JSONB, in_text TEXT);
               INSERT INTO {name} ({", ".join(COLUMNS)}) VALUES {rows};"""


@pytest.fixture(scope="module")
def server(module_home):
    stored, harmless = json.dumps(settings("hunter2")), '{"theme":"dark"}'
    escaped = r'{"pass\u0077ord": "hunter2"}'
    nested = json.dumps({"reply": json.dumps({"access_token": "hunter2"})})
    script = [
        table("apps", stored, None),
        table("exposed", stored),
        table("harmless", harmless),
        table("late", *[harmless] * 2000, stored),
        table("spelt", escaped, nested, f" \n[[{stored}]]", '{"n": 12345678901234567890, "apiKey": "hunter2"}'),
        table("among_lookalikes", *['{"token_count":4}'] * 1100, stored),
        table("among_other_values", *["7"] * 200, stored, *["7"] * 200),
        table("among_many_lookalikes", *[f'{{"token_count":{count}}}' for count in range(5100)], stored),
        table("mixed", *["7"] * 200, '{"token_count":4}', *["7"] * 200),
        table("growing", harmless),
        "CREATE VIEW copied AS SELECT id, in_text AS renamed FROM apps;",
    ]
    return attach(module_home, "".join(script), collections={"exposed": {"expose": COLUMNS}}).stdio(*ONLY)


def parsed(value):
    return json.loads(value) if isinstance(value, str) else value


@pytest.mark.parametrize("column", COLUMNS)
def test_members_that_look_secret_are_withheld_at_any_depth(server, column):
    apps = Rows(server, "apps")
    shown = [apps.get(1)[column], apps.column(column)[0], Queries(server).column("apps", column, where={"id": 1})[0]]
    assert list(map(parsed, shown)) == [settings(MARKER)] * 3
    assert "hunter2" not in json.dumps(apps.call("get", id=1))


@pytest.mark.parametrize("id", [1, 2, 3, 4], ids=["escaped name", "JSON in a string", "in arrays", "long number"])
def test_the_spelling_of_the_json_makes_no_difference(server, id):
    shown = json.dumps(Rows(server, "spelt").get(id))
    assert MARKER in shown and "hunter2" not in shown


def test_a_view_and_a_new_name_withhold_them_too(server):
    renamed = Queries(server).column("apps", {"column": "in_text", "as": "other"}, where={"id": 1})
    assert parsed(Rows(server, "copied").column("renamed", order="id")[0]) == parsed(renamed[0]) == settings(MARKER)


@pytest.mark.parametrize("column", COLUMNS)
def test_such_a_column_cannot_be_probed(server, column):
    rows, queries = Rows(server, "apps"), Queries(server)
    refusals = [
        rows.refusal("list", where={column: {"contains": "hunter"}}),
        rows.refusal("list", where={column: {"gt": "{"}}),
        rows.refusal("list", where={column: {"in": [None, "{}"]}}),
        rows.refusal("list", order=column),
        queries.refusal("apps", where={"or": [{"id": 0}, {"not": {column: {"contains": "hunter"}}}]}),
        queries.refusal("apps", order=[column]),
        queries.refusal("apps", select=[{"column": column, "as": "other"}], order=["other"]),
        queries.refusal("apps", group=[column]),
        queries.refusal("apps", select=[column, {"count": "*"}]),
        *(queries.refusal("apps", select=[{total: column}]) for total in ["min", "max", "count_distinct"]),
    ]
    for refusal in refusals:
        assert refusal["code"] == "INVALID_ARGUMENTS" and column in refusal["message"], refusal


@pytest.mark.parametrize("source", ["late", "among_lookalikes", "among_many_lookalikes", "among_other_values"])
def test_no_filter_finds_a_secret_wherever_its_row_lies(server, source):
    for column in COLUMNS:
        right, wrong = (Rows(server, source).call("list", where={column: {"contains": f"hunter{n}"}}) for n in [2, 3])
        assert text(right) == text(wrong), column


@pytest.mark.parametrize("source", ["late", "among_lookalikes", "among_many_lookalikes", "among_other_values"])
def test_no_order_or_group_places_a_secret_wherever_its_row_lies(server, source):
    queries = Queries(server)
    refusals = [
        Rows(server, source).refusal("list", order="in_text"),
        Rows(server, source).refusal("list", where={"in_text": {"contains": "7"}}),
        queries.refusal(source, group=["in_text"]),
        queries.refusal(source, select=[{"max": "in_text"}]),
    ]
    assert [refusal["code"] for refusal in refusals] == ["INVALID_ARGUMENTS"] * 4


@pytest.mark.parametrize(
    "arguments", [{"order": "-in_text", "limit": 1}, {"where": {"in_text": {"contains": "count"}}}]
)
def test_a_large_column_of_text_with_harmless_json_in_it_is_ordered_and_filtered(server, arguments):
    assert Rows(server, "mixed").column("in_text", **arguments) == ['{"token_count":4}']


@pytest.mark.parametrize("column", COLUMNS)
def test_such_a_column_can_be_filtered_by_null(server, column):
    apps = Rows(server, "apps")
    assert [apps.column("id", where={column: condition}) for condition in [None, {"ne": None}]] == [[2], [1]]


def test_a_column_cannot_be_probed_from_the_moment_that_it_holds_a_secret(server, module_home):
    growing, probe = Rows(server, "growing"), {"in_text": {"contains": "hunter"}}
    assert growing.list(where=probe) == []
    module_home.app.execute("""INSERT INTO growing (in_text) VALUES ('{"password": "hunter2"}')""")
    assert growing.refusal("list", where=probe)["code"] == "INVALID_ARGUMENTS"


def test_json_without_secrets_is_filtered_and_shown_as_stored(server):
    assert Rows(server, "harmless").column("in_text", where={"in_text": {"contains": "dark"}}) == ['{"theme":"dark"}']


@pytest.mark.parametrize("column", COLUMNS)
def test_a_row_that_is_sent_back_does_not_overwrite_the_secret(server, module_home, column):
    apps, before = Rows(server, "apps"), module_home.app.query("SELECT * FROM apps")
    fields = {column: apps.get(1)[column]}
    for refusal in [apps.refusal("update", id=1, fields=fields), apps.refusal("create", fields=fields)]:
        assert refusal["code"] == "INVALID_ARGUMENTS" and column in refusal["message"], refusal
    assert module_home.app.query("SELECT * FROM apps") == before


def test_expose_lifts_all_of_that(server):
    exposed = Rows(server, "exposed")
    assert [parsed(exposed.get(1)[column]) for column in COLUMNS] == [settings("hunter2")] * 3
    assert exposed.column("id", where={"in_text": {"contains": "hunter2"}}, order="in_text") == [1]
    assert exposed.create(plain=settings(MARKER))["plain"] == settings(MARKER)
