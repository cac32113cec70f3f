"""Collections that the config declares: the five tools, and each type of column."""

import datetime
import uuid

import pytest
from jsonschema import Draft202012Validator

from support.collection_homes import ONLY, VERBS, Rows, complaints, declare, verbs
from support.harness import eventually, receipt, text
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

AN_ID = "0e8b7c52-6f1d-4b7a-9c3e-5a2d1f4e6b80"
HOSTILE = "x\"); DROP TABLE things; --' $1"
THINGS = {
    "text": "text",
    "integer": "integer",
    "real": "real",
    "decimal": "decimal",
    "boolean": "boolean",
    "json": "json",
    "enum": {"type": "enum", "values": ["low", "high"]},
    "date": "date",
    "uuid": "uuid",
    HOSTILE: "text",
}
TICKETS = {
    "title": {"type": "text", "required": True, "description": "One line."},
    "slug": {"type": "text", "unique": True},
    "rank": {"type": "integer", "default": 3},
    "reference": {"type": "uuid", "default": "new"},
    "opened": "created",
    "touched": "updated",
}


@pytest.fixture(scope="module")
def server(module_home):
    return declare(
        module_home,
        things={"columns": THINGS},
        tickets={"columns": TICKETS, "description": "Requests for support."},
        numbers={"columns": {"n": "integer", "word": "text"}},
        drafts={"columns": {"id": "uuid", "title": "text"}},
        archive={"columns": {"title": "text"}, "read_only": True},
    ).stdio(*ONLY)


@pytest.fixture(scope="module")
def things(server):
    return Rows(server, "things")


@pytest.fixture(scope="module")
def tickets(server):
    return Rows(server, "tickets")


@pytest.fixture(scope="module")
def numbers(server):
    rows = Rows(server, "numbers")
    for n in range(1, 106):
        rows.create(n=n, word={1: "100%", 2: "a_b", 3: "Axb", 4: "Axb", 5: None}.get(n, "many"))
    return rows


def test_a_new_home_has_posts(home):
    created = home.call("create_posts", {"fields": {"title": "Hello", "body": "First post"}})
    assert text(created) == '{"id":1,"title":"Hello","body":"First post"}'
    server = home.stdio(*ONLY)
    posts = Rows(server, "posts")
    assert verbs(server, "posts") == VERBS
    assert posts.list() == [posts.get(1)] == [posts.get("1")] == [created["structuredContent"]]
    assert text(posts.call("update", id=1, fields={"body": None})) == '{"updated":true}'
    assert posts.get(1) == {"id": 1, "title": "Hello", "body": None}
    assert text(posts.call("delete", id="1")) == '{"deleted":true}'
    assert posts.list() == []


def test_declared_collections_replace_posts(server):
    assert verbs(server, "posts") == []


@pytest.mark.parametrize("id", [999_999, "999999", "nonsense", 1.5, -1, "", "1 OR 1=1", 1e30])
def test_a_missing_row_is_an_error_to_get_and_false_to_change(numbers, id):
    assert numbers.refusal("get", id=id)["code"] == "NOT_FOUND"
    assert (numbers.update(id, n=0), numbers.delete(id)) == (False, False)


def test_a_deleted_rows_id_is_not_given_again(things):
    gone = things.create()["id"]
    things.delete(gone)
    assert things.create()["id"] > gone


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("text", value) for value in ["", "007", "naïve 🌷\r\nend", HOSTILE]],
        *[("integer", value) for value in [0, 2**63 - 1, -(2**63)]],
        *[("real", value) for value in [0.1, -1e300, 2]],
        *[("decimal", value) for value in ["0", "-0.1", "9" * 38, "12345678901234567890.123456789012345678"]],
        *[("boolean", value) for value in [True, False]],
        *[("json", value) for value in [{"a": [1, None]}, [], "text", "123", 4, False]],
        ("enum", "high"),
        ("date", "2028-02-29"),
        ("uuid", AN_ID),
        (HOSTILE, "kept"),
        *[(field, None) for field in THINGS],
    ],
)
def test_a_value_comes_back_as_it_was_given(things, field, value):
    row = things.create(**{field: value})
    assert row[field] == value
    assert isinstance(row[field], bool) == isinstance(value, bool)
    assert things.list(where={"id": row["id"], field: {"eq": value}}) == [things.get(row["id"])] == [row]


def test_a_nul_is_kept_by_sqlite_and_refused_by_name_on_postgres(things, module_home):
    if module_home.engine == "sqlite":
        assert things.create(text="a\0b")["text"] == "a\0b"
    else:
        assert "`text`" in things.refusal("create", fields={"text": "a\0b"})["message"]


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        ("integer", "9007199254740993", 2**53 + 1),
        ("integer", 3.0, 3),
        ("integer", "7", 7),
        ("integer", "-007", -7),
        ("decimal", 0.1, "0.1"),
        ("decimal", 12, "12"),
        ("date", "2027-01-31T10:00:00+01:00", "2027-01-31T09:00:00.000Z"),
        ("uuid", AN_ID.upper(), AN_ID),
    ],
)
def test_a_value_is_stored_in_one_spelling(things, field, given, stored):
    assert things.create(**{field: given})[field] == stored


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("colour", "red"),
        ("text", 5),
        ("text", {"a": 1}),
        *[("integer", value) for value in ["five", 1.5, 2**63, "9223372036854775808", True]],
        ("real", "1,5"),
        *[("decimal", value) for value in ["12,50", "", "NaN", "Infinity", "1" * 39, True]],
        ("boolean", 1),
        ("enum", "middle"),
        *[("date", value) for value in ["2027-02-30", "01/02/2027", "2027-01-31T09:00:00"]],
        ("uuid", "not-one"),
    ],
)
def test_an_unknown_field_or_a_wrong_type_is_named(things, field, value):
    row = things.create()
    for refusal in [
        things.refusal("create", fields={field: value}),
        things.refusal("update", id=row["id"], fields={field: value}),
    ]:
        assert any(mark + field in refusal["message"] for mark in "`'./\""), refusal
    assert things.list(order="-id", limit=1) == [row]


def test_defaults_and_times_are_filled_in(tickets):
    row, other = tickets.create(title="a"), tickets.create(title="b", rank=None)
    assert (row["rank"], other["rank"]) == (3, None)
    assert uuid.UUID(row["reference"]) != uuid.UUID(other["reference"])
    assert abs(datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(row["opened"])).days == 0
    assert row["touched"] == row["opened"]
    eventually(lambda: tickets.update(row["id"], title="c") and tickets.get(row["id"])["touched"] > row["touched"])
    assert tickets.get(row["id"])["opened"] == row["opened"]


def test_a_broken_rule_names_its_field_and_changes_nothing(tickets):
    tickets.create(title="first", slug="taken")
    id = tickets.create(title="second")["id"]
    before = tickets.list()
    for verb, fields, named in [
        ("create", {}, "title"),
        ("create", {"title": None}, "title"),
        ("create", {"title": "t", "slug": "taken"}, "slug"),
        ("create", {"title": "t", "id": 77}, "id"),
        ("create", {"title": "t", "opened": "2020-01-01"}, "opened"),
        ("update", {}, "`fields`"),
        ("update", {"title": None}, "title"),
        ("update", {"slug": "taken"}, "slug"),
        ("update", {"id": id + 1, "title": "t"}, "`id`"),
        ("update", {"touched": "2020-01-01"}, "touched"),
    ]:
        assert named in tickets.refusal(verb, fields=fields, **({"id": id} if verb == "update" else {}))["message"]
    assert tickets.list() == before


def test_an_update_may_repeat_the_id(things):
    row = things.create(text="before") | {"text": "after"}
    assert things.update(row["id"], **row)
    assert things.get(row["id"]) == row


def test_an_id_may_be_a_uuid(server):
    drafts = Rows(server, "drafts")
    row = drafts.create(title="a")
    assert uuid.UUID(row["id"]).version == 4
    assert drafts.get(row["id"].upper()) == row
    assert drafts.refusal("get", id=1)["code"] == "NOT_FOUND"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, range(1, 51)),
        ({"limit": 1000}, range(1, 101)),
        ({"limit": 0}, [1]),
        ({"limit": -5}, [1]),
        ({"offset": 103}, [104, 105]),
        ({"offset": -1, "limit": 1}, [1]),
        ({"offset": 2**62}, []),
        ({"order": "-n", "limit": 2}, [105, 104]),
        ({"order": "n DESC", "limit": 1}, [105]),
        ({"order": "word", "limit": 4}, [5, 1, 3, 4]),
        ({"order": ["word", "-n"], "limit": 4}, [5, 1, 4, 3]),
        ({"order": "word, n desc", "limit": 4}, [5, 1, 4, 3]),
        ({"where": {"n": 7}}, [7]),
        ({"where": {"word": None}}, [5]),
        ({"where": {"n": {"gt": 2, "lte": 4}}}, [3, 4]),
        ({"where": {"n": {"gte": 4, "lt": 7}, "word": {"ne": "many"}}}, [4, 5]),
        ({"where": {"word": {"in": ["a_b", None]}}}, [2, 5]),
        ({"where": {"word": {"in": []}}}, []),
        ({"where": {"word": {"contains": "%"}}}, [1]),
        ({"where": {"word": {"contains": "a_b"}}}, [2]),
        ({"where": {"word": {"contains": "aX"}}}, [3, 4]),
        ({"where": {"word": "' OR '1'='1"}}, []),
    ],
    ids=str,
)
def test_a_list_is_filtered_ordered_and_paged(numbers, arguments, expected):
    assert numbers.column("n", **arguments) == list(expected)


def test_a_list_that_was_cut_short_gives_the_offset_to_go_on_from(numbers):
    _, more = numbers.call("list", limit=500, offset=2)["content"]
    assert "offset" in more["text"] and "102" in more["text"]
    assert len(numbers.call("list", limit=3, offset=102)["content"]) == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"where": {"colour": 1}}, "colour"),
        ({"where": {"n = n OR n": 1}}, "n = n OR n"),
        ({"where": {"n": {"like": 1}}}, "like"),
        ({"where": {"n": {"gt": "many"}}}, "`n`"),
        ({"where": {"n": {"in": list(range(1001))}}}, "1000"),
        ({"order": "n; DROP TABLE numbers"}, "`order`"),
        ({"order": "(SELECT 1)"}, "`order`"),
        ({"limit": "ten"}, "limit"),
    ],
)
def test_an_unusable_filter_is_named(numbers, arguments, named):
    assert named in numbers.refusal("list", **arguments)["message"]


def test_schemas_tell_a_model_the_fields(server):
    tools = server.tools()
    for tool in tools.values():
        Draft202012Validator.check_schema(tool["inputSchema"])
    fields = tools["create_tickets"]["inputSchema"]["properties"]["fields"]
    assert (list(fields["properties"]), fields["required"]) == (["title", "slug", "rank", "reference"], ["title"])
    assert fields["properties"]["title"] == {"type": "string", "description": "One line."}
    assert fields["properties"]["rank"]["default"] == 3
    assert "Requests for support." in tools["list_tickets"]["description"]


def test_only_list_and_get_are_reads(things):
    actions = [things.call("list"), things.call("get", id=0), things.call("delete", id=0)]
    assert [receipt(result)["action"] for result in actions] == ["read", "read", "write"]


def test_read_only_leaves_list_and_get(server, home):
    assert verbs(server, "archive") == ["list", "get"]
    assert verbs(configure(home, collections={"config": {"read_only": True}}).stdio(*ONLY), "posts") == ["list", "get"]


@pytest.mark.parametrize(
    ("collection", "named"),
    [
        ({"columns": {"due": "datetime"}}, "datetime"),
        ({"columns": {"due": {"type": "text", "uniqe": True}}}, "uniqe"),
        ({"colums": {"due": "text"}}, "colums"),
        ({"columns": {"state": "enum"}}, "`state`"),
        ({"columns": {"rank": {"type": "integer", "default": "high"}}}, "`rank`"),
        ({"columns": {"id": "text", "title": "text"}}, "`id`"),
        ({"columns": {"title": "text", "Title": "text"}}, "case"),
        ({"columns": {"by": "integer"}, "owner": "by"}, "`owner`"),
        ({}, "`columns`"),
    ],
)
def test_a_mistake_in_the_config_is_named_with_its_collection(home, collection, named):
    said = complaints(declare(home, chores=collection))
    assert named in said
    assert "chores" in said
