"""No query tells a database from a copy that lacks the others' rows and has other withheld values."""

import json
import random

import pytest

from support.collection_homes import ONLY, point_at
from support.engine_homes import PostgresDatabase
from support.harness import error
from support.random_queries import SETTINGS, Question, as_the_caller_knows_it, script, shop

QUESTIONS = 300
COUNTS_TWICE = "a total that a join would repeat"


def answer(server, query):
    result = server.call("query_collections", query)
    if not result.get("isError"):
        return [block["text"] for block in result["content"]]
    return COUNTS_TWICE if "would be counted once for every row" in error(result)["message"] else error(result)["code"]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.wide) for seed in range(2, 30))])
def test_owners_and_withheld_columns_hold_through_any_query_on_both_engines(make_home, postgres, seed):
    def serve(rows, engine, settings=SETTINGS):
        home = make_home()
        database = home.app if engine == "sqlite" else PostgresDatabase(postgres, postgres.database())
        database.execute(script(rows, engine))
        return point_at(home, database, collections=settings).stdio(*ONLY)

    chance = random.Random(seed)
    whole = shop(chance)
    copies = {"whole": whole, "copy": as_the_caller_knows_it(chance, whole)}
    servers = {
        (name, engine): serve(rows, engine) for name, rows in copies.items() for engine in ["sqlite", "postgres"]
    }
    unguarded = serve(whole, "sqlite", {})
    with_rows = probes = would_leak = 0
    for question in (Question(chance) for _ in range(QUESTIONS)):
        answers = {name: answer(server, question.query) for name, server in servers.items()}
        expected = answers["copy", "sqlite"]
        assert answers == dict.fromkeys(servers, expected), json.dumps(question.query)
        if expected == COUNTS_TWICE:
            assert question.query["join"]
        elif question.probes:
            assert expected == "INVALID_ARGUMENTS", json.dumps(question.query)
            probes += 1
        else:
            assert isinstance(expected, list), json.dumps(question.query)
            with_rows += expected != ["[]"]
            would_leak += answer(unguarded, question.query) != expected
    # The questions are ones that would show a fault.
    assert min(with_rows, would_leak) > QUESTIONS / 10 and probes > QUESTIONS / 50
