"""Collections over what only a SQLite database can hold."""

import pytest

from support.collection_homes import ONLY, Rows, attach, complaints, verbs
from support.harness import eventually

SCHEMA = """
CREATE TABLE codes (code INTEGER PRIMARY KEY, label TEXT) WITHOUT ROWID;
CREATE TABLE untyped (id PRIMARY KEY, label);
INSERT INTO untyped VALUES (1, 'number'), ('one', 'text');
CREATE TABLE cells (id INTEGER PRIMARY KEY, data BLOB, big BIGINT, flag BOOLEAN, meta JSON, note TEXT, ratio REAL);
INSERT INTO cells VALUES (1, x'00ff10', 9223372036854775807, 1, '{"a":1}', NULL, 0.5),
    (2, 'text', 'n/a', 2, 'not json', x'01', 9e999);
INSERT INTO cells (id, note) VALUES (3, CAST(x'636166e9' AS TEXT));
CREATE VIEW broken AS SELECT * FROM long_gone;
CREATE TABLE shops (id INTEGER PRIMARY KEY, api_token TEXT, lookup TEXT AS (lower(api_token)));
INSERT INTO shops VALUES (1, 'hunter2');
CREATE TABLE users (id INTEGER PRIMARY KEY, body TEXT);
CREATE TABLE "API-KEY" (id INTEGER PRIMARY KEY, body TEXT);
CREATE VIEW quoted AS SELECT body FROM main."USERS";
CREATE VIEW bracketed AS SELECT body FROM[API-KEY];
CREATE VIRTUAL TABLE search USING fts5(body, content=users);
"""
NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, title TEXT); INSERT INTO notes VALUES (1, 'a');"


@pytest.fixture(scope="module")
def server(module_home):
    return attach(module_home, SCHEMA).stdio(*ONLY)


def test_an_untyped_key_addresses_its_row(server):
    assert [Rows(server, "untyped").get(id)["label"] for id in [1, "one"]] == ["number", "text"]


def test_the_key_of_a_table_without_rowids_must_be_given(server):
    codes = Rows(server, "codes")
    assert "code" in codes.refusal("create", fields={"label": "keyless"})["message"]
    assert codes.create(code=7) == codes.get(7)


@pytest.mark.parametrize("name", ["quoted", "bracketed", "search"])
def test_what_could_show_credentials_is_withheld_and_logged(server, name):
    assert not [tool for tool in server.tools() if name in tool]
    eventually(lambda: f"`{name}` is withheld" in server.log, 10)


def test_a_virtual_column_made_from_a_secret_one_is_withheld(server):
    assert Rows(server, "shops").get(1) == {"id": 1}


@pytest.mark.parametrize(
    ("id", "values"),
    [
        (1, ["AP8Q", 2**63 - 1, True, {"a": 1}, None, 0.5]),
        (2, ["text", "n/a", 2, "not json", "AQ==", "inf"]),
        (3, [None, None, None, None, "caf\ufffd", None]),
    ],
)
def test_what_is_stored_is_shown_whatever_the_columns_type(server, id, values):
    assert list(Rows(server, "cells").get(id).values()) == [id, *values]


def test_a_broken_view_takes_no_table_with_it(server):
    assert verbs(server, "broken") == []
    eventually(lambda: "`broken` is withheld" in server.log)


def test_a_table_that_replaces_on_conflict_keeps_anothers_row(home):
    script = """CREATE TABLE notes (slug TEXT PRIMARY KEY ON CONFLICT REPLACE, author TEXT);
                INSERT INTO notes VALUES ('plan', 'ada')"""
    notes = Rows(attach(home, script, collections={"notes": {"owner": "author"}}).stdio(*ONLY), "notes")
    assert notes.refusal("create", fields={"slug": "plan"})["code"] == "CONSTRAINT"
    assert home.app.query("SELECT * FROM notes") == [("plan", "ada")]


def test_the_files_own_settings_are_left_alone(home):
    questions = ["PRAGMA schema_version", "PRAGMA user_version", "PRAGMA journal_mode"]
    before = list(map(attach(home, NOTES).app.query, questions))
    assert Rows(home.stdio(*ONLY), "notes").delete(1)
    assert list(map(home.app.query, questions)) == before


def test_read_only_leaves_the_file_byte_for_byte(home):
    before = attach(home, NOTES, read_only=True).app.path.read_bytes()
    server = home.stdio(*ONLY)
    assert Rows(server, "notes").get(1)["title"] == "a"
    server.stop()
    assert home.app.path.read_bytes() == before


def test_another_kind_of_file_is_pointed_out(home):
    attach(home, "", tables=["*"]).app.path.write_text("id,title\n1,a\n" * 100)
    assert "not a database" in complaints(home)
