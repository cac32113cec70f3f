"""A tool that is declared read-only changes nothing, whatever its plugin was granted."""

import pytest

from support.harness import error, payload, receipt
from support.sandboxed import code, folder, http, read, said, serve, write


@pytest.fixture
def data(tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "log").write_text("")
    return data


def test_a_reader_cannot_write_on_the_instance_that_just_wrote(home, data):
    server = serve(home, "probe", dirs=[folder(data, write=True)])
    said(server.call("probe-remember", {"text": "same instance"}))
    said(server.call("probe-write_file", {"path": "/data/log", "text": "first"}))
    refused = server.call("probe-write_as_reader", {"path": "/data/log", "text": "second"})
    assert (code(refused), receipt(refused)["action"]) == ("READ_ONLY", "read")
    assert said(server.call("probe-recall")) == "same instance"
    assert (data / "log").read_text() == "first"


def test_a_handle_from_a_writing_call_is_useless_to_a_reader(home, data):
    server = serve(home, "puppet", dirs=[folder(data, write=True)])
    said(write(server, {"hold": ["/data/log", 1]}, {"write_held": "a"}))
    said(write(server, {"write_held": "b"}))
    assert code(read(server, {"write_held": "c"})) == "READ_ONLY"
    assert code(read(server, {"hold": ["/data/log", 1]})) == "READ_ONLY"
    assert (data / "log").read_text() == "ab"


def test_a_reader_cannot_run_a_statement_that_a_writer_just_ran(home):
    server = serve(home, "puppet", sql=True)
    said(write(server, {"sql": "CREATE TABLE t (n)"}))
    for statement in [
        "INSERT INTO t VALUES (1)",
        "INSERT INTO t VALUES (2) RETURNING n",
        "WITH one AS (SELECT 3) INSERT INTO t SELECT * FROM one",
        "SELECT 1; UPDATE t SET n = n + 1",
        "BEGIN IMMEDIATE; DELETE FROM t WHERE n = 2; COMMIT",
        "PRAGMA user_version = 7",
        "ANALYZE",
        "DROP TABLE IF EXISTS u; CREATE TABLE u (n)",
    ]:
        said(write(server, {"sql": statement}))
        before = payload(read(server, {"sql": "SELECT n FROM t"}))
        assert code(read(server, {"sql": statement})) == "READ_ONLY", statement
        assert payload(read(server, {"sql": "BEGIN"}, {"sql": "SELECT n FROM t"})) == before


@pytest.mark.parametrize("post_reads", [False, True])
def test_a_reader_sends_only_methods_that_read(home, origin, post_reads):
    server = serve(home, "puppet", net=[origin.url], post_reads=post_reads)
    methods = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "PURGE"]
    allowed = methods[: 3 + post_reads]
    for method in methods:
        said(write(server, http(method, f"{origin.url}/write")))
        result = read(server, http(method, f"{origin.url}/read"))
        assert said(result) if method in allowed else code(result) == "READ_ONLY"
    for method in allowed:
        disguised = http(method, f"{origin.url}/read", headers={"X-HTTP-Method-Override": "DELETE"})
        assert code(read(server, disguised)) == "READ_ONLY"
    assert [seen.method for seen in origin.seen if seen.path == "/read"] == allowed


def test_a_refused_post_names_the_setting_that_allows_it(home, origin):
    refused = read(serve(home, "puppet", net=[origin.url]), http("POST", origin.url))
    assert "plugins.puppet.post_reads" in error(refused)["message"]


def test_init_may_write_and_listing_may_not(home, data):
    config = {"init": [{"write": ["/data/log", "init"]}], "listing": [{"try": {"write": ["/data/log", "listing"]}}]}
    assert (
        said(read(serve(home, "puppet", dirs=[folder(data, write=True)], config=config), {"read": "/data/log"}))
        == "init"
    )


def test_a_reader_does_not_create_a_database_that_the_operator_named(home, data):
    read(serve(home, "puppet", sql=data / "misspelt.db"), {"sql": "SELECT 1"})
    assert not (data / "misspelt.db").exists()
