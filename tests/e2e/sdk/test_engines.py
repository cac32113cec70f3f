"""One component, in each language, runs on SQLite and on PostgreSQL."""

import pytest

from support.harness import error, payload
from support.sandboxed import configure
from support.sdk_projects import case, drop_behaviours


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.param == "sqlite" or request.getfixturevalue("postgres").database()


@pytest.fixture
def server(home, database, language, tmp_path_factory):
    drop_behaviours(home, language, tmp_path_factory)
    return configure(home, b={"prefix": "", "sql": database}).stdio("--only", "b")


@pytest.mark.parametrize("language", [case("rust"), case("python"), case("js")])
def test_migrations_and_transactions_work_alike(server):
    assert payload(server.call("add_tasks", {"titles": ["b", "a"]})) == 2
    assert error(server.call("add_tasks", {"titles": ["c", "a"]}))["code"] == "SQL_UNIQUE"
    assert payload(server.call("tasks")) == [{"title": "a", "rank": 1}, {"title": "b", "rank": 0}]


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_keys_bytes_json_and_decimals_read_alike(server, database):
    for id in [1, 2]:
        assert payload(server.call("keep")) == [database is not True, id, "00ff", ["é"], 1.5, id * 0.25]
