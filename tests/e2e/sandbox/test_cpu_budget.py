"""Work that cannot be interrupted, in a pattern or a SQL function, is bounded and holds up no one else."""

import contextlib
import itertools
import os
import sqlite3
import sys
import time

import pytest

from support.bounded_hosts import HANG_SECONDS, promptly
from support.costly_inputs import HUGE_INSTR, SLOW_PATTERN, near_misses, repeated, tool_with_pattern
from support.harness import error, eventually, payload
from support.mcp_wire import TRANSPORTS, Client
from support.mcp_wire import serve as serve_on
from support.process_usage import cpu_seconds
from support.sandboxed import FOREVER, code, configure, read, said, serve, start, write
from support.sql_puppets import cell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

HAYSTACK = repeated("a", 8_000_000)
ALPHABET = f"{repeated('z', 500_000)} || 'a-'"


def patterns(home, transport):
    """A client of a host with two serving threads, however many cores there are."""
    tools = [tool_with_pattern("slow", SLOW_PATTERN), tool_with_pattern("plain", "^[ab]+$")]
    configure(home.drop("puppet").drop("echo"), puppet={"config": {"tools": tools}})
    client = Client(serve_on(home, transport, env={"TOKIO_WORKER_THREADS": "2"}))
    client.result("tools/list")
    return client


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_others_are_answered_while_slow_patterns_are_checked(home, transport):
    client, slow = patterns(home, transport), {"name": "puppet-slow", "arguments": {"text": near_misses(300_000)}}

    def ask_meanwhile():
        # Enough of them to keep both threads for far longer than a hang is allowed.
        for index in range(16):
            client.start("tools/call", slow)
            assert said(client.call("echo-echo", {"text": str(index)})) == str(index)
            assert not client.is_http or client.server.health() == 200

    promptly(ask_meanwhile)


def test_a_pattern_check_past_the_bound_is_refused(home):
    client, arguments = patterns(home, "stdio"), {"text": near_misses(12_000_000)}
    failure = error(promptly(lambda: client.call("puppet-slow", arguments)))
    assert failure["code"] == "INVALID_ARGUMENTS" and "too much work" in failure["message"]


@pytest.mark.parametrize(
    ("tool", "matching", "other"),
    [("slow", "a" * 3001 + "c", "a" * 3000 + "c"), ("plain", "ab" * 1_000_000, "ab" * 1_000_000 + "c")],
    ids=["a slow pattern on short text", "a plain pattern on long text"],
)
def test_a_pattern_within_the_bound_is_still_checked(home, tool, matching, other):
    client = patterns(home, "stdio")
    assert matching in said(client.call(f"puppet-{tool}", {"text": matching}))
    assert "does not match" in error(client.call(f"puppet-{tool}", {"text": other}))["message"]


def large_object(prefix):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200000)"
    return f"({numbers} SELECT json_group_object('{prefix}' || i, i) FROM n)"


def is_idle(process):
    before = cpu_seconds(process)
    time.sleep(0.3)
    return cpu_seconds(process) - before < 0.03


QUADRATIC = {
    "instr": HUGE_INSTR,
    "like": f"{HAYSTACK} LIKE '%' || {repeated('a', 40_000)} || 'b'",
    "like with escape": f"{HAYSTACK} LIKE '%' || {repeated('a', 40_000)} || 'b' ESCAPE '!'",
    "glob": f"{HAYSTACK} GLOB '*' || {repeated('a', 40_000)} || 'b'",
    "trim": f"trim({HAYSTACK} || 'b' || {HAYSTACK}, {ALPHABET})",
    "ltrim": f"ltrim({HAYSTACK} || 'ba', {ALPHABET})",
    "rtrim": f"rtrim('ab' || {HAYSTACK}, {ALPHABET})",
    "unhex": f"unhex({repeated('-', 8_000_000)} || '4142', {ALPHABET})",
    "json_patch": f"length(json_patch({large_object('a')}, {large_object('b')}))",
    "jsonb_patch": f"length(jsonb_patch({large_object('a')}, {large_object('b')}))",
}


@pytest.mark.parametrize("expression", QUADRATIC.values(), ids=QUADRATIC)
def test_an_update_with_huge_operands_keeps_neither_the_write_lock_nor_a_core(home, expression):
    server = serve(
        home, "puppet", sql=True, limits={"time": "1s"}, config={"init": [{"migrate": ["CREATE TABLE t (a)"]}]}
    )
    said(write(server, {"sql": "INSERT INTO t VALUES ('before')"}))
    result = promptly(lambda: write(server, {"sql": f"UPDATE t SET a = {expression}"}))

    with contextlib.closing(sqlite3.connect(home.path / "data/puppet.db", HANG_SECONDS)) as database:
        database.execute("BEGIN IMMEDIATE")
        is_unchanged = database.execute("SELECT a FROM t").fetchall() == [("before",)]
    assert is_unchanged == result.get("isError", False)
    assert not is_unchanged or code(result) in ("TIMEOUT", "SQL_ERROR", "SQL_VALUE_LIMIT"), result
    eventually(lambda: is_idle(server.process), HANG_SECONDS)


LINEAR = {
    "instr": (HUGE_INSTR, 4_000_001),
    "instr of blobs": ("instr(zeroblob(8000000), CAST(zeroblob(4000000) || 'b' AS BLOB))", 0),
    "replace": (f"length(replace({HAYSTACK} || 'b', {repeated('a', 4_000_000)} || 'b', 'c'))", 4_000_001),
}


@pytest.mark.parametrize(("expression", "expected"), LINEAR.values(), ids=LINEAR)
def test_a_search_of_one_huge_string_for_another_gets_its_answer(home, expression, expected):
    server = serve(home, "puppet", sql=True, limits={"time": f"{HANG_SECONDS}s"})
    assert cell(read(server, {"sql": f"SELECT {expression}"})) == expected


OPERANDS = ["NULL", "''", "'a'", "'aAbaa'", "'é😀é'", "'é'", "' a '", "12321", "1", "1.5", "x''", "x'61'", "x'626162'"]


@pytest.mark.parametrize(
    "form",
    [
        "instr({}, {})",
        "replace({}, {}, 'é')",
        "replace('a1a', {}, {})",
        "trim({}, {})",
        "ltrim({}, {})",
        "rtrim({}, {})",
    ],
)
def test_the_bounded_functions_answer_as_sqlites_own_do(home, form):
    server = serve(home, "puppet", sql=True)
    expressions = [form.format(*pair) for pair in itertools.product(OPERANDS, repeat=2)]
    # Whether an unchanged operand keeps its type differs between versions of SQLite.
    statement = "SELECT " + ", ".join(f'CAST({each} AS TEXT) AS "{each}"' for each in expressions)
    with contextlib.closing(sqlite3.connect(":memory:")) as reference:
        expected = dict(zip(expressions, reference.execute(statement).fetchone(), strict=True))
    assert payload(read(server, {"sql": statement})) == [expected]


def test_unhex_skips_only_the_given_characters_and_only_between_pairs(home):
    server = serve(home, "puppet", sql=True)
    for operands, expected in {
        "'4a6B'": "X'4A6B'",
        "'-41é42-', 'é-'": "X'4142'",
        "'', ''": "X''",
        "'4-1', '-'": "NULL",
        "'41 42', '-'": "NULL",
        "'414', '-'": "NULL",
        "'41', NULL": "NULL",
    }.items():
        assert cell(read(server, {"sql": f"SELECT quote(unhex({operands}))"})) == expected, operands


def test_the_bounded_functions_work_in_a_schema(home):
    statements = [
        "CREATE TABLE t (a CHECK (instr(a, '@') AND a LIKE '%.%'), b AS (replace(a, '@', ' at ')))",
        "CREATE INDEX trimmed ON t (trim(a, '<>'))",
        "INSERT INTO t VALUES ('<ann@a.example>')",
        "SELECT b FROM t INDEXED BY trimmed WHERE trim(a, '<>') = 'ann@a.example'",
    ]
    assert cell(write(serve(home, "puppet", sql=True), *({"sql": each} for each in statements))) == "<ann at a.example>"


def test_large_calls_that_wait_do_not_keep_a_later_one_from_running(home):
    server = serve(home, "puppet", limits={"instances": os.cpu_count() + 1})
    padding = {"try": {"fail": ["NO", "x" * (1 << 20)]}}
    for _ in range(os.cpu_count()):
        start(server, "puppet-read", padding, FOREVER)
    assert said(read(server, padding, {"text": 2})) == "xx"
