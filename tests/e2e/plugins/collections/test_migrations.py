"""A changed declaration migrates its table, unless data would be lost."""

import uuid

import pytest

from support.collection_homes import ONLY, Rows, complaints, declare, verbs
from support.harness import eventually, payload

pytestmark = pytest.mark.engines("sqlite", "postgres")

COLUMNS = {"title": "text", "state": {"type": "enum", "values": ["open", "done"]}, "size": "integer", "spare": "text"}
ROWS = [
    {"id": 1, "title": "same", "state": "open", "size": 1, "spare": None},
    {"id": 2, "title": "same", "state": "done", "size": None, "spare": None},
]


def change(home, owner=None, **changes):
    columns = {name: column for name, column in (COLUMNS | changes).items() if column}
    return declare(home, tasks={"columns": columns} | ({"owner": owner} if owner else {}))


def listed(home):
    return payload(home.call("list_tasks", {}, *ONLY))


@pytest.fixture
def filled(home):
    server = change(home).stdio(*ONLY)
    for row in ROWS:
        Rows(server, "tasks").create(**{name: value for name, value in row.items() if name != "id"})
    server.stop()
    return home


@pytest.mark.parametrize(
    ("changes", "field", "values"),
    [
        ({"due": "date"}, "due", [None, None]),
        ({"done": {"type": "boolean", "required": True, "default": False}}, "done", [False, False]),
        ({"size": {"type": "integer", "required": True, "default": 9}}, "size", [1, 9]),
        ({"size": {"type": "integer", "unique": True}}, "size", [1, None]),
        ({"state": {"type": "enum", "values": ["open", "done", "stuck"]}}, "state", ["open", "done"]),
        ({"state": "text"}, "state", ["open", "done"]),
        ({"spare": "integer"}, "spare", [None, None]),
        ({"spare": None}, "spare", ["absent", "absent"]),
    ],
    ids=str,
)
def test_a_change_that_keeps_the_data_is_made(filled, changes, field, values):
    rows = listed(change(filled, **changes))
    assert [row.get(field, "absent") for row in rows] == values
    assert [row | {field: 0} for row in rows] == [row | {field: 0} for row in ROWS]


def test_old_rows_each_get_their_own_new_uuid(filled):
    rows = listed(change(filled, reference={"type": "uuid", "default": "new", "unique": True}))
    assert [uuid.UUID(row["reference"]).version for row in rows] == [4, 4]
    assert rows[0]["reference"] != rows[1]["reference"]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"title": None}, "title"),
        ({"title": None, "heading": "text"}, "title"),
        ({"title": "integer"}, "title"),
        ({"title": {"type": "text", "unique": True}}, "title"),
        ({"size": {"type": "integer", "required": True}}, "size"),
        ({"due": {"type": "date", "required": True}}, "due"),
        ({"state": {"type": "enum", "values": ["open"]}}, "state"),
        ({"id": "uuid"}, "id"),
        ({"owner": "author"}, "author"),
    ],
    ids=str,
)
def test_a_change_that_would_lose_data_is_refused_whole(filled, changes, named):
    before = filled.database("collections").dump()
    assert f"nothing was changed, because `{named}`" in complaints(change(filled, harmless="text", **changes))
    assert filled.database("collections").dump() == before
    assert listed(change(filled)) == ROWS


def test_a_collection_taken_out_of_the_config_keeps_its_rows(filled):
    server = declare(filled, other={"columns": {"title": "text"}}).stdio(*ONLY)
    assert verbs(server, "tasks") == []
    server.stop()
    assert listed(change(filled)) == ROWS


def test_old_rows_get_an_owner_through_a_default(filled):
    listed(change(filled, author={"type": "text", "default": "local"}))
    assert listed(change(filled, owner="author")) == [row | {"author": "local"} for row in ROWS]


def test_a_running_server_follows_a_good_change_and_serves_nothing_under_a_refused_one(filled):
    server = filled.stdio(*ONLY)
    tasks = Rows(server, "tasks")
    assert tasks.list() == ROWS
    change(filled, due="date")
    eventually(lambda: "due" in tasks.get(1))
    change(filled, due="date", owner="author")
    eventually(lambda: "nothing was changed" in server.log)
    # The earlier settings would go on sharing rows that the operator meant to be private.
    eventually(lambda: verbs(server, "tasks") == [])
    change(filled, due="date")
    eventually(lambda: verbs(server, "tasks"))
    assert tasks.column("title") == ["same", "same"]


def test_processes_that_start_together_migrate_once(filled):
    change(filled, due="date")
    servers = [filled.stdio(*ONLY) for _ in range(3)]
    assert [Rows(server, "tasks").column("due") for server in servers] == [[None, None]] * 3
