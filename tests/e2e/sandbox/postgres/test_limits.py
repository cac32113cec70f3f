"""A plugin's limits hold on PostgreSQL, where the work goes on in another process."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import error, eventually, payload
from support.postgres_server import query
from support.process_usage import peak_mib
from support.sandboxed import cancel, code, configure, said
from support.sql_puppets import Puppet, attempt, cell

SLEEP = "SELECT pg_sleep(600)"
INSERT = "INSERT INTO t VALUES (1)"
DEAF = "DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$"


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.database("CREATE TABLE t (n integer UNIQUE)")


@pytest.fixture
def url(database):
    query(database, "DELETE FROM t")
    return database


@pytest.mark.parametrize(
    "slow",
    [[SLEEP], [DEAF], ["SET LOCAL statement_timeout = 0", SLEEP], ["spin"]],
    ids=["asleep", "deaf to cancel requests", "with its own timeout", "between statements"],
)
def test_the_time_limit_ends_the_statement_and_its_transaction(home, url, slow):
    puppet = Puppet.on(home, url, time="1s", connections=1)
    assert code(puppet.write("BEGIN", INSERT, *slow)) == "TIMEOUT"
    eventually(lambda: not puppet.sleepers())
    assert puppet.column("SELECT n FROM t") == []
    eventually(lambda: not puppet.write("BEGIN", INSERT, "COMMIT").get("isError"))


def test_slow_statements_stall_no_other_call_and_end_when_cancelled(home, url):
    puppet = Puppet.on(home, url, time="10m", connections=5)
    for _ in range(2):
        slow = [puppet.start("read", SLEEP) for _ in range(4)]
        eventually(lambda: len(puppet.sleepers()) == 4)
        assert cell(puppet.read("SELECT 1")) == 1
        for sent in slow:
            cancel(puppet.server, sent)
        eventually(lambda: not puppet.sleepers())


def test_a_writer_that_waits_too_long_for_its_turn_writes_nothing(make_home, url):
    first, second = Puppet.on(make_home(), url, time="10m"), Puppet.on(make_home(), url, time="1s")
    holding = first.start("write", "BEGIN", {"sleep": 600_000})
    assert [code(second.write(*steps)) for steps in [[INSERT], ["BEGIN", INSERT, "COMMIT"]]] == ["TIMEOUT"] * 2
    cancel(first.server, holding)
    said(first.write("BEGIN", "INSERT INTO t VALUES (2)", "COMMIT"))
    assert first.column("SELECT n FROM t") == [2]


def test_calls_share_as_many_connections_as_the_limit_allows(home, url):
    configure(home.drop("puppet"), puppet={"sql": url, "limits": {"connections": 3}})
    puppet = Puppet(home.http("--no-auth", "--only", "puppet"))
    with ThreadPoolExecutor(12) as pool:
        backends = pool.map(lambda _: cell(puppet.read("SELECT pg_backend_pid() FROM pg_sleep(0.1)")), range(24))
    assert 1 < len(set(backends)) <= 3


@pytest.mark.parametrize(
    ("setting", "low", "statement", "expected"),
    [
        ("sql_rows", 99, "SELECT generate_series(1, 100)", "SQL_ROW_LIMIT"),
        ("sql_rows", 1, "INSERT INTO t VALUES (1), (2) RETURNING n", "SQL_ROW_LIMIT"),
        ("sql_value", "100kB", "SELECT repeat('x', 200000)", "SQL_VALUE_LIMIT"),
        ("sql_value", "100kB", ("SELECT length($1)", "x" * 200_000), "SQL_VALUE_LIMIT"),
        # Small as PostgreSQL sends it, and large as digits.
        ("sql_value", "100kB", "SELECT array_fill(1e1000, ARRAY[200])", "SQL_VALUE_LIMIT"),
        ("transfer", "100kB", "SELECT repeat('x', 2000) FROM generate_series(1, 100)", "TRANSFER_LIMIT"),
    ],
    ids=["rows", "rows of a write", "a cell", "a parameter", "an array", "transfer"],
)
def test_a_limit_stops_a_statement_until_its_setting_is_raised(home, url, setting, low, statement, expected):
    puppet = Puppet.on(home, url, **{setting: low})
    failure = error(puppet.write(statement))
    assert failure["code"] == expected and f"`plugins.puppet.limits.{setting}`" in failure["message"], failure
    assert cell(puppet.read("SELECT count(*) FROM t")) == 0
    configure(home, puppet={"sql": url})
    said(puppet.write(statement))


def test_a_limit_in_a_transaction_loses_all_of_it_and_says_so(home, url):
    puppet = Puppet.on(home, url, sql_rows=1)
    steps = ["BEGIN", INSERT, attempt("SELECT generate_series(1, 2)"), attempt("INSERT INTO t VALUES (2)")]
    assert "rolled" in payload(puppet.write(*steps, attempt("COMMIT")))["message"]
    assert puppet.column("SELECT n FROM t") == []


def test_the_hosts_memory_stays_flat_however_much_the_server_sends(home, url):
    puppet = Puppet.on(home, url, transfer="2MiB", sql_value="1MiB")
    said(puppet.read("SELECT 1"))
    before = peak_mib(puppet.server.process)
    for statement in [
        "SELECT repeat(repeat('x', 1000), 100000)",
        "SELECT repeat('x', 1000), generate_series(1, 1000000000)",
        "SELECT generate_series(1, 1000000000)",
        "SELECT 1e100000, generate_series(1, 1000000000)",
        "DO $$ BEGIN LOOP RAISE WARNING '%', repeat('x', 10000); END LOOP; END $$",
    ]:
        assert code(puppet.write("BEGIN", statement)).endswith("_LIMIT"), statement
    assert peak_mib(puppet.server.process) - before < 38


@pytest.fixture(scope="module")
def many_types(postgres):
    """Each of `domain1`, `record1`, `list1` and so on is made of the one before it."""
    url = postgres.database()
    for stem, depth, definition in [
        ("domain", 5000, "CREATE DOMAIN domain{n} AS domain{inner}"),
        ("record", 350, "CREATE TYPE record{n} AS (part record{inner})"),
        ("list", 200, "CREATE DOMAIN list{n} AS list{inner}[]"),
    ]:
        chain = [definition.format(n=n + 1, inner=n) for n in range(depth)]
        query(url, ";".join([f"CREATE DOMAIN {stem}0 AS text", *chain]))
    query(url, ";".join(f"CREATE TYPE enum{n} AS ENUM ('label{n}')" for n in range(40)))
    query(url, "CREATE TABLE wide AS SELECT " + ", ".join(f"'label{n}'::enum{n} AS c{n}" for n in range(40)))
    return url


def bind_domain(depth):
    return f"SELECT $1::domain{depth}", "deep"


def assert_too_many_lookups(result):
    assert code(result) == "SQL_ERROR" and "300 lookups" in error(result)["message"], result


@pytest.mark.parametrize(
    "statement",
    [
        bind_domain(5000),
        "SELECT NULL::domain5000[]",
        "SELECT NULL::record350",
        "SELECT NULL::record350[]",
        "SELECT NULL::list200",
    ],
    ids=["a bound domain", "an array of domains", "a record", "an array of records", "arrays within domains"],
)
def test_types_nested_too_deeply_fail_the_statement_and_not_the_host(home, many_types, statement):
    puppet = Puppet.on(home, many_types, connections=1)
    assert_too_many_lookups(puppet.read(statement))
    assert cell(puppet.read("SELECT 1")) == 1


def test_types_cannot_be_nested_deeper_in_steps_on_one_connection(home, many_types):
    puppet = Puppet.on(home, many_types, connections=1)
    assert_too_many_lookups(puppet.read(*map(bind_domain, range(250, 5001, 250))))
    assert cell(puppet.read("SELECT 1")) == 1


def test_many_types_and_deep_ones_work_within_the_limit(home, many_types):
    puppet = Puppet.on(home, many_types, connections=1)
    assert cell(puppet.read(bind_domain(290))) == "deep"
    assert payload(puppet.read("SELECT * FROM wide")) == [{f"c{n}": f"label{n}" for n in range(40)}]
