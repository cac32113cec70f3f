"""`query_collections` beside the same question in SQL, on both engines. BENCH_ROWS sets the number of payments.

The SQL goes through `puppet`, so that it runs on the same build of SQLite and over the same kind of connection.
"""

import contextlib
import os
from functools import partial

from measure import at_most, in_turns, report, timed

from support.engine_homes import PostgresDatabase, SqliteDatabase
from support.harness import payload
from support.postgres_server import Postgres
from support.sandboxed import configure

ROWS = int(os.environ.get("BENCH_ROWS", 1_000_000))
# A faster question is asked several times in a round.
ROUND_SECONDS = 0.3
# `paid` and `logged` are equal, and are scattered over three years. Only `paid` has an index.
SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE payments (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers,
    amount DECIMAL(8, 2) NOT NULL, paid TIMESTAMP NOT NULL, logged TIMESTAMP NOT NULL, note TEXT);
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9973)
INSERT INTO customers SELECT n, 'Customer ' || n FROM numbers;
WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows}),
    seconds AS (SELECT n, 1735689600 + n * 7919317 % 94608001 AS epoch FROM numbers)
INSERT INTO payments
SELECT n, 1 + n * 31 % 9973, n * n % 100003 / 100.0, {time}, {time}, 'Thé and biscuits, order ' || n FROM seconds;
CREATE INDEX payments_by_time ON payments (paid);
CREATE INDEX payments_by_customer ON payments (customer_id);
ANALYZE;
"""
DIALECTS = {
    "SQLite": {"time": "datetime(epoch, 'unixepoch')", "month": "strftime('%Y-%m', paid)", "like": "LIKE"},
    "PostgreSQL": {
        "time": "to_timestamp(epoch) AT TIME ZONE 'UTC'",
        "month": "to_char(paid, 'YYYY-MM')",
        "like": "ILIKE",
    },
}
TOTALS = [{"count": "*"}, {"sum": "amount"}]


def in_march(column):
    query = {"select": TOTALS, "where": {column: {"gte": "2026-03-01T00:00:00Z", "lt": "2026-04-01T00:00:00Z"}}}
    return (
        query,
        f"SELECT count(*), sum(amount) FROM payments WHERE {column} >= '2026-03-01' AND {column} < '2026-04-01'",
    )


def newest(column):
    query = {"select": ["id", "amount"], "order": [f"-{column}"]}
    return query, f"SELECT id, amount FROM payments ORDER BY {column} DESC LIMIT 50"


def containing(part, *other_spellings):
    """SQL's LIKE may ignore the case of ASCII letters alone, so it needs each spelling of the rest."""
    query = {"select": TOTALS, "where": {"note": {"contains": part}}}
    is_found = " OR ".join(f"note {{like}} '%{each}%'" for each in [part, *other_spellings])
    return query, f"SELECT count(*), sum(amount) FROM payments WHERE {is_found}"


QUESTIONS = {
    "top spenders, with a join": (
        {"join": ["customers"], "select": ["name", {"sum": "amount", "as": "spent"}], "group": ["customers.id"]}
        | {"order": ["-spent"], "limit": 10},
        """SELECT name, sum(amount) FROM payments JOIN customers ON customers.id = customer_id
           GROUP BY customers.id ORDER BY 2 DESC, customers.id LIMIT 10""",
    ),
    "a time range, with an index": in_march("paid"),
    "a time range, with no index": in_march("logged"),
    "totals by month": (
        {"select": [{"month": "paid"}, *TOTALS], "order": ["month_paid"]},
        "SELECT {month}, count(*), sum(amount) FROM payments GROUP BY 1 ORDER BY 1",
    ),
    "the newest, with an index": newest("paid"),
    "the newest, with no index": newest("logged"),
    "contains": containing("ORDER 77"),
    "contains, with an accent": containing("thé and biscuits, order 77", "thÉ and biscuits, order 77"),
}


def alike(rows):
    """Without what only the form of an answer decides. Each row ends with an amount, which SQL may give as a float."""
    return [[*values[:-1], round(float(values[-1]), 2)] for values in (list(row.values()) for row in rows)]


def repeated(call):
    """A trial that gives the seconds of one call."""
    count = max(1, int(ROUND_SECONDS / timed(call)["seconds"]))
    return lambda: {"seconds": timed(lambda: [call() for _ in range(count)])["seconds"] / count}


def on_engine(bench, engine, database):
    dialect = DIALECTS[engine]
    database.execute(SHOP.format(rows=ROWS, **dialect))
    if engine == "PostgreSQL":
        database.execute("VACUUM payments")
    collections = {"sql": database.grant, "config": {"tables": ["customers", "payments"]}}
    home = configure(bench.home().drop("puppet"), collections=collections, puppet={"sql": database.grant})
    server = home.stdio("--only", "collections,puppet")
    for label, (query, sql) in QUESTIONS.items():
        ours = partial(server.call, "query_collections", {"from": "payments", **query})
        plain = partial(server.call, "puppet-read", {"steps": [{"sql": sql.format(**dialect)}]})
        answers = [alike(payload(call())) for call in [ours, plain]]
        assert answers[0] == answers[1] != [], (label, answers)
        mine, theirs = (each["seconds"] for each in in_turns(ours=repeated(ours), plain=repeated(plain)).values())
        figure = f"{mine / theirs:.2f} times as long ({mine * 1000:,.2f} and {theirs * 1000:,.2f} ms)"
        report(f"{engine}: {label}", figure, at_most(mine / theirs, 1.5))
    server.stop()


def beside_sql(bench):
    on_engine(bench, "SQLite", SqliteDatabase(bench.path("shop.db")))
    postgres = bench.enter_context(contextlib.closing(Postgres(shared_buffers="512MB")))
    on_engine(bench, "PostgreSQL", PostgresDatabase(postgres, postgres.database()))
