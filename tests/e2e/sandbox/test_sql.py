"""A guest's database: what it may run, and what becomes of its transactions."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import error, payload
from support.sandboxed import cancel, code, configure, read, said, serve, start, write

TABLE = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE CHECK (name != ''), up REFERENCES t (id))"
INSERT = {"sql": "INSERT INTO t (name) VALUES ('a')"}
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def serve_table(home, **settings):
    server = serve(home, "puppet", sql=True, **settings)
    said(write(server, {"sql": TABLE}))
    return server


def names(server, **options):
    return [row["name"] for row in payload(read(server, {"sql": "SELECT name FROM t"}, **options))]


def test_a_dropped_plugin_has_no_database(home):
    assert code(serve(home, "probe").call("probe-sql", {"query": "SELECT 1"})) == "PERMISSION_DENIED"
    assert list(home.path.glob("data/probe*")) == []


def test_parameters_keep_their_types_and_never_become_sql(home):
    values = {"a": "'); DROP TABLE t; --é", "b": 2**63 - 1, "c": 1.5, "d": None}
    step = {"sql_with": ["SELECT $4 AS d, $2 AS b, $1 AS a, $3 AS c", list(values.values())]}
    server = serve_table(home)
    assert payload(read(server, step)) == [values]
    for statement, params in [("SELECT $1, $2", [1]), ("SELECT $1", [1, 2]), ("SELECT $1; DROP TABLE t", [1])]:
        assert code(write(server, {"sql_with": [statement, params]})) == "SQL_ERROR", statement
    assert names(server) == []


def test_a_commit_survives_the_host_being_killed(home):
    server = serve_table(home)
    assert payload(read(server, {"sql": "PRAGMA journal_mode"})) == [{"journal_mode": "wal"}]
    assert payload(read(server, {"sql": "PRAGMA synchronous"})) == [{"synchronous": 2}]
    said(write(server, {"sql": "BEGIN"}, INSERT, {"sql": "COMMIT"}))
    server.kill()
    assert (home.path / "data/puppet.db").is_file()
    assert names(home.stdio("--only", "puppet")) == ["a"]


def test_each_plugin_has_its_own_database_unless_it_shares_one(home):
    for name in ["puppet", "apart", "friend"]:
        home.drop("puppet", name)
    configure(home, puppet={"sql": True}, apart={"sql": True}, friend={"sql": {"share": "puppet"}})
    server = home.stdio("--only", "puppet,apart,friend")
    said(write(server, {"sql": TABLE}, INSERT))
    assert names(server, plugin="friend") == ["a"]
    assert "no such table" in error(read(server, {"sql": "SELECT * FROM t"}, plugin="apart"))["message"]


def test_a_database_that_the_operator_names_keeps_its_journal_mode(home, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "my app.db")) as database:
        database.execute(TABLE)
        said(write(serve(home, "puppet", sql=tmp_path / "my app.db"), INSERT))
        assert database.execute("SELECT name FROM t").fetchall() == [("a",)]
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)


@pytest.mark.parametrize("file", ["keys.json", "secrets/other.token", "plugins/new.wasm", "data/journal/x"])
def test_a_database_among_the_homes_own_files_is_refused(home, file):
    done = home.drop("probe").run("grant", "probe", "sql", home.path / file, check=False)
    assert (done.returncode, "would expose" in done.stderr) == (1, True), done.stderr


def test_statements_that_reach_past_the_database_are_refused(home, tmp_path):
    server, other = serve_table(home), tmp_path / "other.db"
    for statement in [
        f"ATTACH '{other}' AS other",
        f"/* hidden */ attach database '{tmp_path}' || '/other.db' AS other",
        f"SELECT 1; ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
        f"SELECT load_extension('{other}')",
        f"PRAGMA temp_store_directory = '{tmp_path}'",
        "PRAGMA writable_schema = ON",
        "PRAGMA main.journal_mode = OFF",
        "PRAGMA Synchronous(0)",
        "PRAGMA foreign_keys = OFF",
        "PRAGMA max_page_count = 4000000000",
        "PRAGMA hard_heap_limit = 1",
        "PRAGMA locking_mode = EXCLUSIVE",
        "PRAGMA database_list",
        "SELECT * FROM pragma_database_list",
    ]:
        assert code(write(server, {"sql": statement})) == "SQL_REFUSED", statement
    assert not other.exists()
    for statement in ["PRAGMA table_info(t)", "SELECT * FROM pragma_index_list('t')", "PRAGMA user_version = 3"]:
        said(write(server, {"sql": statement}))


def test_each_broken_constraint_has_its_code(home):
    server = serve_table(home)
    said(write(server, INSERT))
    for values, expected in [
        ("'a', NULL", "SQL_UNIQUE"),
        ("NULL, NULL", "SQL_NOT_NULL"),
        ("'', NULL", "SQL_CHECK"),
        ("'b', 99", "SQL_FOREIGN_KEY"),
        ("nonsense", "SQL_ERROR"),
    ]:
        assert code(write(server, {"sql": f"INSERT INTO t (name, up) VALUES ({values})"})) == expected


@pytest.mark.parametrize(
    "ending", ["config", {"fail": ["NO", "no"]}, "trap", "spin", {"sql": ENDLESS}, {"sql": "ROLLBACK"}], ids=str
)
def test_a_transaction_left_open_is_rolled_back(home, ending):
    server = serve_table(home, limits={"time": "1s"})
    write(server, {"sql": "BEGIN"}, INSERT, ending)
    assert write(server, {"sql": "COMMIT"})["isError"]
    assert names(server) == []
    said(write(server, INSERT))


def test_a_transaction_is_hidden_while_open_and_gone_when_the_host_dies(home):
    server = serve_table(home)
    start(server, "puppet-write", {"sql": "BEGIN"}, INSERT, {"sleep": 600_000})
    assert names(server) == []
    server.kill()
    assert names(home.stdio("--only", "puppet")) == []


def test_slow_statements_stall_no_other_call_and_can_be_cancelled(home):
    server = serve_table(home, limits={"time": "10m", "instances": 5})
    for _ in range(2):
        slow = [start(server, "puppet-read", {"sql": ENDLESS}) for _ in range(4)]
        assert names(server) == []
        for sent in slow:
            cancel(server, sent)


def test_a_statement_obeys_the_time_limit(home):
    assert code(read(serve_table(home, limits={"time": "1s"}), {"sql": ENDLESS})) == "TIMEOUT"


def test_a_temporary_table_ends_with_its_call(home):
    server = serve_table(home)
    said(write(server, {"sql": "CREATE TEMP TABLE mine AS SELECT 1"}, {"sql": "SELECT * FROM mine"}))
    assert "no such table" in error(read(server, {"sql": "SELECT * FROM mine"}))["message"]


def test_a_temporary_table_is_no_way_round_the_size_limit(home):
    server = serve_table(home, limits={"database": "1MiB"})
    fill = [{"sql": "INSERT INTO big VALUES (zeroblob(1000000))"}] * 20
    assert code(write(server, {"sql": "CREATE TEMP TABLE big (b)"}, *fill)) == "DATABASE_LIMIT"


def test_a_write_whose_rows_are_refused_is_undone(home):
    server = serve_table(home, limits={"sql_rows": 1})
    assert code(write(server, {"sql": "INSERT INTO t (name) VALUES ('a'), ('b') RETURNING id"})) == "SQL_ROW_LIMIT"
    assert names(server) == []


def test_writers_in_two_processes_wait_their_turn(home):
    steps = ["CREATE TABLE counter (n)", "INSERT INTO counter VALUES (0)"]
    configure(home.drop("puppet"), puppet={"sql": True, "config": {"init": [{"migrate": steps}]}})
    servers = [home.http("--no-auth", "--only", "puppet") for _ in range(2)]
    # Reading first is what makes a plain SQLite transaction fail on its write.
    count = [{"sql": sql} for sql in ["BEGIN", "SELECT n FROM counter", "UPDATE counter SET n = n + 1", "COMMIT"]]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda turn: said(write(servers[turn % 2], *count)), range(120)))
    assert payload(read(servers[0], {"sql": "SELECT n FROM counter"})) == [{"n": 120}]


def test_migrations_run_once_and_all_or_none(home):
    server, first = serve(home, "puppet", sql=True), [TABLE, INSERT["sql"]]
    for _ in range(2):
        said(write(server, {"migrate": first}))
    broken = write(server, {"migrate": [*first, "DELETE FROM t", "nonsense"]})
    assert "migration 4" in error(broken)["message"]
    assert names(server) == ["a"]
    assert code(write(server, {"migrate": first[:1]})) == "NEWER_DATABASE"


def test_the_decimal_collation_compares_text_as_exact_numbers(home):
    ordered = ["-10", "-9.99", "0", "0.05", "0.5", "9", "10.1", "9007199254740992.1", "9007199254740992.11"]
    server = serve_table(home)
    said(write(server, *({"sql_with": ["INSERT INTO t (name) VALUES ($1)", [name]]} for name in sorted(ordered))))
    rows = payload(read(server, {"sql": "SELECT name FROM t ORDER BY name COLLATE decimal"}))
    assert [row["name"] for row in rows] == ordered
    rows = payload(read(server, {"sql": "SELECT name FROM t WHERE name COLLATE decimal IN ('010.10', '-0.0')"}))
    assert {row["name"] for row in rows} == {"0", "10.1"}


def test_decimal_sum_is_exact_or_fails(home):
    server = serve(home, "puppet", sql=True)

    def total(*values):
        rows = ", ".join(f"(${index + 1})" for index in range(len(values)))
        result = read(server, {"sql_with": [f"SELECT decimal_sum(column1) AS total FROM (VALUES {rows})", values]})
        return code(result) if result.get("isError") else payload(result)[0]["total"]

    assert total("0.10", "0.2", None) == total(0.1, "0.20") == "0.30"
    assert total("-0.5", 0) == "-0.5"
    assert total("9" * 37 + "8", 1) == "9" * 38
    assert total(None) is None
    assert total("9" * 38, "9" * 38) == "SQL_ERROR"
    unusable = ["12,50", "1e3", "1.2.3", "", "-", ".", "--5"]
    assert {text: total("1", text) for text in unusable} == dict.fromkeys(unusable, "SQL_ERROR")
