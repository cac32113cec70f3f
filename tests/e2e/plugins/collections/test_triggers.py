"""Creating a row in a PostgreSQL table whose rules or triggers take part."""

import pytest

from support.collection_homes import ONLY, Queries, Rows, point_at
from support.engine_homes import PostgresDatabase

# `payments` is partitioned as Sakila's `payment` is, and `readings` as PostgreSQL's manual does it by inheritance.
SCHEMA = """
CREATE TABLE payments (id serial PRIMARY KEY, amount numeric(5, 2) NOT NULL, paid timestamp NOT NULL, author text);
CREATE TABLE payments_2027 (CHECK (paid >= '2027-01-01')) INHERITS (payments);
CREATE RULE route AS ON INSERT TO payments WHERE new.paid >= '2027-01-01'
    DO INSTEAD INSERT INTO payments_2027 (id, amount, paid, author) VALUES (DEFAULT, new.amount, new.paid, new.author);

CREATE TABLE readings (id serial PRIMARY KEY, level integer NOT NULL);
CREATE TABLE high_readings () INHERITS (readings);
CREATE TABLE silences (level integer);
CREATE FUNCTION redirect() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF new.level < 0 THEN RETURN NULL; END IF;
    IF new.level = 0 THEN INSERT INTO silences VALUES (new.level); RETURN NULL; END IF;
    INSERT INTO high_readings VALUES (new.*); RETURN NULL; END $$;
CREATE TRIGGER redirect BEFORE INSERT ON readings FOR EACH ROW EXECUTE FUNCTION redirect();

CREATE TABLE history (what text);
CREATE TABLE notes (id serial PRIMARY KEY, title text);
CREATE RULE remember AS ON INSERT TO notes DO ALSO INSERT INTO history VALUES (new.title);

CREATE TABLE films (id serial PRIMARY KEY, title text NOT NULL, fulltext tsvector NOT NULL);
CREATE TRIGGER index_words BEFORE INSERT OR UPDATE ON films
    FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(fulltext, 'pg_catalog.english', title);

CREATE TABLE tickets (code text PRIMARY KEY, title text);
CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.code = upper(new.title); RETURN new; END $$;
CREATE TRIGGER number BEFORE INSERT ON tickets FOR EACH ROW EXECUTE FUNCTION number();
"""


@pytest.fixture(scope="module")
def app(postgres):
    return PostgresDatabase(postgres, postgres.database(SCHEMA))


@pytest.fixture(scope="module")
def server(module_home, app):
    tables = ["payments", "readings", "notes", "films", "tickets"]
    return point_at(module_home, app, tables=tables, collections={"payments": {"owner": "author"}}).stdio(*ONLY)


@pytest.mark.parametrize(
    ("paid", "table"), [("2026-06-01T00:00:00", "payments"), ("2027-06-01T00:00:00", "payments_2027")]
)
def test_a_row_that_a_rule_may_route_is_stored_once_and_returned(server, app, paid, table):
    payments = Rows(server, "payments")
    rows = [payments.create(amount="4.99", paid=paid) for _ in range(2)]
    assert [(row["amount"], row["paid"], row["author"]) for row in rows] == [("4.99", paid, "local")] * 2
    assert app.query(f"SELECT id FROM ONLY {table} ORDER BY id") == [(row["id"],) for row in rows]
    assert payments.update(rows[0]["id"], amount="5.99") and payments.delete(rows[1]["id"])
    assert Queries(server).column("payments", {"sum": "amount"}, where={"paid": paid}) == ["5.99"]


def test_a_row_that_a_trigger_redirects_is_returned(server, app):
    row = Rows(server, "readings").create(level=7)
    assert app.query("SELECT * FROM high_readings") == [(row["id"], 7)]


def test_a_row_that_a_trigger_drops_is_not_reported_as_stored(server):
    readings = Rows(server, "readings")
    before = readings.list()
    # The sequence is logged at every 33rd value, which gives that transaction an id although it stores nothing.
    for _ in range(40):
        assert "ignored the row" in readings.refusal("create", fields={"level": -1})["message"]
    assert readings.list() == before


def test_a_row_that_a_trigger_moves_to_an_unrelated_table_is_reported_as_created(server, app):
    assert Rows(server, "readings").create(level=0)["created"]
    assert app.query("SELECT level FROM silences") == [(0,)]


def test_a_rule_that_does_more_runs_once(server, app):
    assert Rows(server, "notes").create(title="first") == {"id": 1, "title": "first"}
    assert app.query("SELECT * FROM history") == [("first",)]


def test_a_required_column_that_a_trigger_fills_may_be_left_out(server):
    assert Rows(server, "films").create(title="Flying Tulips")["fulltext"] == "'fli':1 'tulip':2"
    assert Rows(server, "tickets").create(title="a") == {"code": "A", "title": "a"}


def test_a_required_column_that_the_trigger_does_not_fill_is_named(server):
    assert "title" in Rows(server, "films").refusal("create", fields={})["message"]
