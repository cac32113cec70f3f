"""Parameters, cells and errors on PostgreSQL."""

import pytest

from support.harness import error, payload
from support.sandboxed import code, said
from support.sql_puppets import Puppet, cell

AN_ID = "0e8b7c52-6f1d-4b7a-9c3e-5a2d1f4e6b80"
AWKWARD = ["", "NULL", None, 'a,"b"', "{c}", "back\\slash", " é🌷 "]
SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TYPE pair AS (a integer, b text);
CREATE EXTENSION citext;
CREATE TABLE t (id integer PRIMARY KEY, name text NOT NULL CHECK (name <> ''), up integer REFERENCES t,
    late integer UNIQUE DEFERRABLE INITIALLY DEFERRED, note text);
INSERT INTO t VALUES (1, 'a', NULL, 1);
"""


@pytest.fixture(scope="module")
def puppet(module_home, postgres):
    return Puppet.on(module_home, postgres.database(SCHEMA), connections=1)


def stored(puppet, kind, value):
    """What a column of that type gives back, by a statement whose text is the same for every type."""
    steps = [f"CREATE TEMP TABLE kept (v {kind})", ("INSERT INTO kept VALUES ($1)", value), "SELECT v FROM kept"]
    return cell(puppet.write(*steps))


UNCHANGED = {
    "boolean": [True, False],
    "smallint": [-32768],
    "integer": [0, 2**31 - 1],
    "bigint": [1, 2**63 - 1, -(2**63)],
    "real": [0.1],
    "double precision": [0.1, -1e300, 5e-324],
    "numeric": ["0", "-0.00001", "10000", "1.50", "123456789012345678901234567890.000000000123", "NaN", "-Infinity"],
    "text": ["", "007", "'); DROP TABLE t; -- $2 é🌷\r\n\\"],
    "varchar(3)": ["été"],
    "citext": ["MiXed"],
    "uuid": [AN_ID],
    "mood": ["glad"],
    "positive": [7],
    "date": ["2028-02-29", "0001-01-01", "infinity"],
    "time": ["23:59:59.999999", "00:00:00", "24:00:00"],
    "timestamp": ["1969-12-31T23:59:59.5"],
    "timestamptz": ["2027-01-31T09:00:00.123456Z", "9999-12-31T23:59:59Z", "-infinity"],
    "interval": ["P14M3DT4.5S", "P0M-1DT-0.25S", "P0M0DT60S"],
    "json": [{"b": 1, "a": [None]}],
    "jsonb": [{"a": [1, None, "é"]}, [], [1, [2]]],
    "integer[]": [[], [1, None, 3], [[1, 2, 3], [4, 5, 6]]],
    "text[]": [AWKWARD],
    "boolean[]": [[True, False]],
    "numeric[]": [["1.10", "123456789012345678901234567890"]],
    "uuid[]": [[AN_ID]],
    "mood[]": [["sad", "glad"]],
    "timestamptz[]": [["2027-01-31T09:00:00Z"]],
    "jsonb[]": [[{"a": '"'}, [1], "text", 2]],
    "bytea[]": [["\\x00ff"]],
}


@pytest.mark.parametrize("kind", UNCHANGED)
def test_a_value_comes_back_as_it_was_given(puppet, kind):
    for value in [*UNCHANGED[kind], None]:
        found = stored(puppet, kind, value)
        assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("numeric(10, 2)", 5, "5.00"),
        ("numeric", 0.1, "0.1"),
        ("bigint", "12", 12),
        ("text", 12, "12"),
        ("text", {"a": 1}, '{"a":1}'),
        ("double precision", 2, 2.0),
        ("uuid", AN_ID.upper(), AN_ID),
        ("timestamptz", "2027-01-31T10:00:00+01:00", "2027-01-31T09:00:00Z"),
        ("timestamptz", "2027-01-31 10:00", "2027-01-31T10:00:00Z"),
        ("interval", "1 year 90 minutes", "P12M0DT5400S"),
        ("bytea", "\\x00ff", [0, 255]),
        ("jsonb", '{"a": 1}', {"a": 1}),
    ],
    ids=str,
)
def test_a_parameter_takes_its_columns_type(puppet, kind, given, expected):
    assert stored(puppet, kind, given) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("SELECT sum(id::bigint) FROM t", 1),
        ("SELECT sum(v) FROM (VALUES (1.25), (1.25)) AS numbers (v)", "2.50"),
        ("SELECT round(2::numeric ^ 70, 16)", "1180591620717411303424.0000000000000000"),
        ("SELECT '10.0.0.0/8'::cidr::text", "10.0.0.0/8"),
        (("SELECT name FROM t WHERE id = ANY($1)", [1, 2]), "a"),
        (("SELECT name FROM t WHERE id = $1 OR up = $1 LIMIT $2", 1, 2**40), "a"),
        (("SELECT count(*) FROM t WHERE id = $1", 2**40), 0),
        (("SELECT count(*) FROM t WHERE name = $1 OR $1 IS NULL", None), 1),
        (("SELECT count(*) FROM t WHERE name = $1 OR $1 IS NULL", "b"), 0),
        (("SELECT '$1; ' || $1", "x"), "$1; x"),
    ],
    ids=str,
)
def test_an_expression_gives_its_value(puppet, statement, expected):
    assert cell(puppet.read(statement)) == expected


def test_parameters_with_no_column_to_go_by_keep_their_types(puppet):
    values = {"a": "é", "b": 2**63 - 1, "c": 1.5, "d": None, "e": True}
    assert payload(puppet.read(("SELECT $4 AS d, $2 AS b, $1 AS a, $3 AS c, $5 AS e", *values.values()))) == [values]


@pytest.mark.parametrize("value", ["'10.0.0.1'::inet", "point(1, 2)", "(1, 'a')::pair", "ARRAY[int4range(1, 2)]"])
def test_a_type_with_no_cell_says_to_cast_it(puppet, value):
    message = error(puppet.read(f"SELECT {value} AS odd"))["message"]
    assert "`odd`" in message and "::text" in message


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("INSERT INTO t VALUES (1, 'b')", "SQL_UNIQUE"),
        ("INSERT INTO t VALUES (2, 'b', NULL, 1)", "SQL_UNIQUE"),
        ("INSERT INTO t VALUES (2, NULL)", "SQL_NOT_NULL"),
        ("INSERT INTO t VALUES (2, '')", "SQL_CHECK"),
        ("INSERT INTO t VALUES (2, 'b', 99)", "SQL_FOREIGN_KEY"),
        ("SELECT * FROM pg_authid", "PERMISSION_DENIED"),
        (("INSERT INTO t VALUES ($1, 'b')", "two"), "SQL_BAD_VALUE"),
        (("INSERT INTO t VALUES ($1, 'b')", 2**40), "SQL_BAD_VALUE"),
        (("INSERT INTO t VALUES (2, $1)", "a\0b"), "SQL_BAD_VALUE"),
        ("DO $$ BEGIN RAISE EXCEPTION 'no'; END $$", "SQL_CHECK"),
        ("VACUUM", "SQL_ERROR"),
        ("nonsense", "SQL_ERROR"),
        ("-- nothing", "SQL_ERROR"),
        ("SELECT '\0'", "SQL_ERROR"),
        ("SELECT $1", "SQL_ERROR"),
        (("SELECT $1, $2", 1), "SQL_ERROR"),
        (("SELECT $1", 1, 2), "SQL_ERROR"),
        (("SELECT $1; DELETE FROM t", 1), "SQL_ERROR"),
        (("SELECT $1::integer[]", {"a": 1}), "SQL_ERROR"),
    ],
    ids=repr,
)
def test_each_failure_has_its_code_and_changes_nothing(puppet, statement, expected):
    assert code(puppet.write(statement)) == expected
    assert payload(puppet.read("SELECT id FROM t")) == [{"id": 1}]


def test_an_error_does_not_quote_the_row(puppet):
    assert (
        "private"
        not in error(puppet.write(("INSERT INTO t (id, name, note) VALUES (2, '', $1)", "private")))["message"]
    )


@pytest.mark.parametrize("opening", [[], ["BEGIN"]], ids=["alone", "in a transaction"])
def test_a_statement_follows_a_change_of_its_columns_type(puppet, opening):
    for kind, value in [
        ("uuid", AN_ID),
        ("text", "words"),
        ("mood", "sad"),
        ("date", "2027-01-31"),
        ("integer[]", [1]),
    ]:
        said(puppet.write(f"DROP TABLE IF EXISTS changing; CREATE TABLE changing (v {kind})"))
        assert cell(puppet.write(*opening, ("INSERT INTO changing VALUES ($1) RETURNING v", value))) == value
