"""On PostgreSQL the host owns each transaction, and one call leaves nothing in the session for the next."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import error, eventually, payload
from support.postgres_server import query
from support.sandboxed import code, configure, said
from support.sql_puppets import Puppet, attempt, cell

SCHEMA = """
CREATE TABLE t (n integer UNIQUE);
CREATE SEQUENCE counter;
CREATE FUNCTION add_row() RETURNS integer LANGUAGE sql AS 'INSERT INTO t VALUES (9) RETURNING n';
CREATE PROCEDURE committing() LANGUAGE plpgsql AS 'BEGIN INSERT INTO t VALUES (9); COMMIT; END';
"""
INSERT = "INSERT INTO t VALUES (1)"
STATE = """SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM pg_largeobject_metadata), last_value, is_called,
               to_regclass('made') FROM counter"""


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.database(SCHEMA)


@pytest.fixture(scope="module")
def puppet(module_home, url):
    """With one connection, each call gets the session of the call before."""
    return Puppet.on(module_home, url, connections=1)


@pytest.fixture(autouse=True)
def emptied(url):
    query(url, "DELETE FROM t")


def kept(puppet):
    return puppet.column("SELECT n FROM t ORDER BY n")


@pytest.mark.parametrize(
    "steps",
    [
        [INSERT],
        ["BEGIN", INSERT, "COMMIT"],
        [f"start transaction; {INSERT}; /* ; /* nested */ */ end work"],
        [f"-- why\n{INSERT};; BEGIN; INSERT INTO t VALUES (2); ABORT"],
        ["BEGIN", INSERT, "SAVEPOINT a", "INSERT INTO t VALUES (2)", "ROLLBACK TO a", "RELEASE a", "COMMIT"],
        ["BEGIN", INSERT, attempt("INSERT INTO t VALUES (2), (1)"), attempt("nonsense"), "COMMIT"],
        ["BEGIN", INSERT, attempt("BEGIN"), "COMMIT"],
        [attempt(f"{INSERT}; nonsense; INSERT INTO t VALUES (2)")],
        ["DO $body$ BEGIN INSERT INTO t VALUES (1); PERFORM ';'; END $body$"],
        [r"""INSERT INTO t SELECT 1 AS "; ROLLBACK" WHERE E'\'; ROLLBACK' <> $$; ROLLBACK$$ || '\'"""],
    ],
    ids=str,
)
def test_what_is_committed_is_what_sqlite_would_commit(puppet, steps):
    said(puppet.write(*steps))
    assert kept(puppet) == [1]


@pytest.mark.parametrize(
    "ending",
    [
        "SELECT 1",
        "ROLLBACK",
        "trap",
        {"fail": ["NO", "no"]},
        "nonsense",
        "SELECT '; COMMIT' /* ; COMMIT */ -- ; COMMIT",
        "DO $$ BEGIN COMMIT; END $$",
        "CALL committing()",
        "PREPARE TRANSACTION 'later'",
        "SELECT pg_terminate_backend(pg_backend_pid())",
    ],
    ids=str,
)
def test_a_transaction_left_open_is_rolled_back(puppet, ending):
    puppet.write("BEGIN", INSERT, ending)
    assert puppet.write("COMMIT")["isError"]
    assert kept(puppet) == []
    said(puppet.write("BEGIN", INSERT, "COMMIT"))


@pytest.mark.parametrize("spoiler", ["ROLLBACK TO absent", "SELECT pg_terminate_backend(pg_backend_pid())"])
def test_a_commit_is_reported_only_if_it_happened(puppet, spoiler):
    result = puppet.write("BEGIN", INSERT, attempt(spoiler), attempt("INSERT INTO t VALUES (2)"), "COMMIT")
    assert kept(puppet) == ([] if result.get("isError") else [1, 2])


def test_a_commit_is_durable_whatever_the_guest_set(puppet):
    said(
        puppet.write("""
        CREATE TABLE watched (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN UPDATE watched SET setting = current_setting('synchronous_commit'); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON watched INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    )
    for setting in ["SET LOCAL synchronous_commit = off", "SELECT set_config('synchronous_commit', 'off', false)"]:
        said(puppet.write("BEGIN", setting, "INSERT INTO watched VALUES (NULL)", "COMMIT"))
        assert set(puppet.column("SELECT setting FROM watched")) == {"on"}


@pytest.mark.parametrize(
    "statement",
    [
        INSERT,
        f"/* SELECT */ {INSERT}",
        f"SELECT 1; {INSERT}",
        f"BEGIN READ WRITE; {INSERT}; COMMIT",
        f"WITH added AS ({INSERT} RETURNING n) SELECT * FROM added",
        f"EXPLAIN ANALYZE {INSERT}",
        "SELECT add_row()",
        "SELECT nextval('counter')",
        "SELECT 1 AS n INTO made",
        "SELECT * FROM t FOR UPDATE",
        "CREATE TEMP TABLE mine (n integer)",
        "DO $$ BEGIN PERFORM add_row(); END $$",
        "CALL committing()",
        "TRUNCATE t",
    ],
)
def test_a_reader_is_refused_a_write(puppet, url, statement):
    before = query(url, STATE)
    assert code(puppet.read(statement)) == "READ_ONLY"
    assert query(url, STATE) == before


@pytest.mark.parametrize(
    "loosening",
    [
        "COMMIT",
        "COMMIT AND CHAIN",
        "ROLLBACK; BEGIN READ WRITE",
        "SET TRANSACTION READ WRITE",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE",
        "SET LOCAL transaction_read_only = off",
        "SET LOCAL transaction_read_only TO DEFAULT",
        "RESET transaction_read_only",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "SELECT set_config('default_transaction_read_only', 'off', false)",
        # Up to PostgreSQL 15 these would lift the mode, and a rollback does not undo a sequence's step.
        "SELECT set_config('transaction_read_only', NULL, true), add_row(), nextval('counter')",
        "SELECT SET_CONFIG ('Transaction_Read_Only', NULL, true), nextval('counter')",
        "SELECT pg_catalog.\"set_config\"('transaction_' || 'read_only', NULL, true), nextval('counter')",
        "SELECT set_config('transaction_' || 'read_only', NULL, true), setval('counter', 99)",
        ("SELECT set_config($1, NULL, true), nextval('counter')", "transaction_read_only"),
    ],
)
def test_a_reader_changes_nothing_whatever_it_sets(puppet, url, loosening):
    before = query(url, STATE)
    for opening in [[], ["BEGIN"]]:
        writes = ["SELECT add_row()", "SELECT nextval('counter')", "SELECT lo_create(0)", "COMMIT"]
        said(puppet.read(*opening, attempt(loosening), *map(attempt, writes)))
        assert query(url, STATE) == before


@pytest.mark.parametrize(
    "statement",
    [
        "SET search_path = nowhere",
        "/* a */ set -- b\n session statement_timeout = 0",
        "SELECT 1; SET ROLE NONE",
        "RESET ALL",
        "DISCARD ALL",
        "ALTER ROLE CURRENT_USER SET work_mem = '1GB'",
        "PREPARE mine AS SELECT 1",
        "DEALLOCATE ALL",
        "COMMIT PREPARED 'later'",
        "LISTEN news",
        "COPY t TO STDOUT",
        "COPY t FROM STDIN",
        "LOAD 'plpgsql'",
        "SAVEPOINT outside_a_transaction",
    ],
)
def test_a_statement_for_the_session_is_refused(puppet, statement):
    assert code(puppet.write(statement)) == "SQL_REFUSED"


def test_a_reader_may_set_a_value_for_row_security(puppet):
    assert cell(puppet.read("BEGIN", ("SELECT set_config('app.who', $1, true)", "ann"), "SHOW app.who")) == "ann"


def test_set_local_lasts_for_its_transaction(puppet):
    steps = ["BEGIN", "SET LOCAL work_mem = '77kB'"]
    assert cell(puppet.read(*steps, "SHOW work_mem")) == "77kB"
    assert cell(puppet.write(*steps, "COMMIT", "SHOW work_mem")) == "4MB"


LEFTOVERS = {
    "a setting": ("SELECT set_config('work_mem', '77kB', false)", "SHOW work_mem"),
    "a setting in a block": ("DO $$ BEGIN SET search_path = nowhere; END $$", "SHOW search_path"),
    "a value": (
        "SELECT set_config('my.note', 'private', false)",
        "SELECT coalesce(current_setting('my.note', true), '')",
    ),
    "an encoding": ("SELECT set_config('client_encoding', 'LATIN1', false)", "SHOW client_encoding"),
    "a temporary table": ("CREATE TEMP TABLE mine AS SELECT 7", "SELECT * FROM mine"),
    "a lock": ("SELECT pg_advisory_lock(7)", "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7"),
    "a prepared statement": (
        "DO $$ BEGIN EXECUTE 'PREPARE mine AS SELECT 1'; END $$",
        "SELECT count(*) FROM pg_prepared_statements WHERE from_sql",
    ),
    "a cursor": ("DECLARE mine CURSOR WITH HOLD FOR SELECT 1", "SELECT count(*) FROM pg_cursors WHERE name = 'mine'"),
    "a subscription": ("DO $$ BEGIN LISTEN news; END $$", "SELECT count(*) FROM pg_listening_channels()"),
    "a sequence's last value": ("SELECT nextval('counter')", "SELECT lastval()"),
}


@pytest.mark.parametrize("ending", [[], ["BEGIN", "trap"]], ids=["returning", "trapping"])
@pytest.mark.parametrize("name", LEFTOVERS)
def test_a_call_leaves_nothing_for_the_next(puppet, name, ending):
    leaving, looking = LEFTOVERS[name]
    clean = payload(puppet.read(attempt(looking)))
    assert payload(puppet.write(leaving, looking)) != clean
    puppet.write(leaving, *ending)
    assert payload(puppet.read(attempt(looking))) == clean


def test_a_call_cannot_take_the_hosts_prepared_statements_from_the_next(puppet):
    for _ in range(2):
        assert cell(puppet.read(("SELECT $1", 7))) == 7
        said(puppet.write("DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$"))


def test_a_temporary_table_hides_its_namesake_from_a_statement_that_ran_before(puppet):
    said(puppet.write("CREATE TEMP TABLE other (n integer)"))
    said(puppet.write("DELETE FROM t", INSERT))
    said(puppet.write("CREATE TEMP TABLE t (n integer)", "DELETE FROM t"))
    assert kept(puppet) == [1]


def test_a_connection_serves_call_after_call(puppet):
    assert len({cell(puppet.write("BEGIN", "SELECT pg_backend_pid()")) for _ in range(5)}) == 1


def test_a_readers_transaction_sees_one_moment(home, url):
    puppet = Puppet.on(home, url)
    sent = puppet.start("read", "BEGIN", "SELECT pg_sleep(0.5); SELECT count(*) FROM t")
    query(url, INSERT)
    assert cell(puppet.server.answer_to(sent)["result"]) == 0


def test_a_transaction_is_hidden_while_open_and_gone_when_the_host_dies(home, url):
    puppet = Puppet.on(home, url)
    puppet.start("write", "BEGIN", INSERT, {"sleep": 600_000})
    assert cell(puppet.read("SELECT count(*) FROM t")) == 0
    puppet.server.kill()
    said(Puppet.on(home, url).write(INSERT))


def test_a_host_that_dies_in_mid_statement_does_not_hold_up_the_others(home, postgres):
    url = postgres.database(SCHEMA)
    puppet = Puppet.on(home, url, time="10m")
    puppet.start("write", "BEGIN", INSERT, "SELECT pg_sleep(600)")
    eventually(puppet.sleepers)
    puppet.server.kill()
    said(Puppet.on(home, url).write(INSERT))


def test_writers_in_two_processes_wait_their_turn(home, url):
    configure(home.drop("puppet"), puppet={"sql": url})
    puppets = [Puppet(home.http("--no-auth", "--only", "puppet"), url) for _ in range(2)]
    # Side by side, two of these would pick the same number.
    count = ["BEGIN", "INSERT INTO t SELECT count(*) FROM t", "COMMIT"]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda turn: said(puppets[turn % 2].write(*count)), range(120)))
    assert kept(puppets[0]) == list(range(120))


def test_migrations_run_once_and_all_or_none(puppet):
    first = ["CREATE TABLE files (id {{id}}, data {{bytes}})", "INSERT INTO files (data) VALUES ('a'), ('b')"]
    for _ in range(2):
        said(puppet.write({"migrate": first}))
    assert "migration 4" in error(puppet.write({"migrate": [*first, "DROP TABLE files", "nonsense"]}))["message"]
    assert query(puppet.url, "SELECT * FROM files") == [(1, b"a"), (2, b"b")]
    assert code(puppet.write({"migrate": first[:1]})) == "NEWER_DATABASE"
