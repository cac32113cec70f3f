"""An entry says where a call came from and what it touched, and a change says who made it."""

import getpass
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from support.confined import attempt, serve_process
from support.harness import MODERN, error, eventually, receipt
from support.mcp_wire import Client
from support.sandboxed import FOREVER, configure, folder, http, logged, read, serve, write
from support.sql_puppets import Puppet
from support.sql_puppets import attempt as trying
from support.stored_journal import calls, entry_for, request_ids, stored_bytes
from support.terminal import on_terminal

CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
ECHO = {"name": "echo-echo", "arguments": {"text": "hi"}}


def sender(entry):
    return {key: entry[key] for key in ["client", "client_version", "address"] if key in entry}


def test_a_client_is_named_by_its_handshake_its_request_or_its_user_agent(home):
    stdio, server = home.drop("echo").stdio("--only", "echo"), home.http("--only", "echo", "--no-auth")
    named = ECHO | {"_meta": {CLIENT_INFO: {"name": "n" * 5000, "version": "v" * 5000}}}
    odd = ECHO | {"_meta": {CLIENT_INFO: ["no", "object"]}}
    local = {"address": "127.0.0.1"}
    for result, expected in [
        (Client(stdio, "2025-11-25").result("tools/call", ECHO), {"client": "test", "client_version": "1"}),
        (Client(server, "2025-06-18").result("tools/call", ECHO), {"client": "test", "client_version": "1"} | local),
        (Client(server).result("tools/call", named), {"client": "n" * 64, "client_version": "v" * 32} | local),
        (Client(server).result("tools/call", odd), local),
        (
            server.call(*ECHO.values(), headers={"User-Agent": "curl/8.5.0 (x)"}),
            {"client": "curl", "client_version": "8.5.0"} | local,
        ),
        (home.call(*ECHO.values()), {"client": "toolyard call"}),
    ]:
        assert sender(entry_for(home, result)) == expected


def test_the_address_is_the_one_that_a_trusted_proxy_gives(home):
    server = home.drop("echo").configure('http.trusted_proxies = ["127.0.0.1"]').http("--only", "echo")
    token = home.key("laptop", "--servers", "echo")
    result = server.call(*ECHO.values(), token=token, headers={"X-Forwarded-For": "203.0.113.9"})
    assert entry_for(home, result)["address"] == "203.0.113.9"


def test_calls_are_listed_by_client_session_and_process(home):
    stdio, server = home.drop("echo").stdio("--only", "echo"), home.http("--only", "echo", "--no-auth")
    clients = [Client(server, "2025-11-25"), Client(server, "2025-11-25"), Client(stdio, MODERN)]
    first, second, third = (entry_for(home, client.result("tools/call", ECHO)) for client in clients)
    for flags, expected in [
        (["--client", "TEST"], [first, second]),
        (["--session", first["session"]], [first]),
        (["--session", clients[1].session], [second]),
        (["--session", stdio.process.pid], [third]),
        (["--client", "nobody"], []),
    ]:
        assert request_ids(calls(home, *flags)) == request_ids(expected)
        assert request_ids(calls(home, *flags, "-n", 5)) == request_ids(expected)
    assert clients[0].session.encode() not in stored_bytes(home)


def test_a_components_entry_has_the_hosts_that_it_reached(home, make_origin):
    one, other, refused = make_origin(), make_origin(), make_origin()
    server = serve(home, "puppet", net=[one.url, other.url])
    steps = [http("GET", url) for url in [f"{one.url}/private/path", other.url, one.url]]
    entry = entry_for(home, read(server, *steps, {"try": http("GET", refused.url)}))
    assert entry["hosts"] == [one.url, other.url]
    assert entry_for(home, read(server))["hosts"] == []


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ([{"write": ["/data/a", "1"]}, {"write": ["/data/./a", "2"]}, {"read": "/data/old"}], 1),
        ([{"write": ["/data/old", ""]}, {"make_dir": "/data/d"}, {"fill": ["/data/d/b", 300_000]}], 3),
        ([{"write": ["/data/old.tmp", "new"]}, {"rename": ["/data/old.tmp", "/data/old"]}], 1),
        ([{"write": ["/data/scratch", "x"]}, {"remove": "/data/scratch"}], 0),
        ([{"remove": "/data/old"}, {"try": {"remove": "/data/none"}}], 1),
        ([{"rename": ["/data/old", "/data/new"]}, "trap"], 1),
    ],
)
def test_files_are_counted_once_each(home, tmp_path, steps, count):
    (data := tmp_path / "data").mkdir()
    (data / "old").write_text("old")
    server = serve(home, "puppet", dirs=[folder(data, True)])
    assert entry_for(home, write(server, *steps))["files_changed"] == count


@pytest.mark.engines("sqlite", "postgres")
def test_only_rows_that_are_committed_count(home):
    if home.engine == "postgres":
        home.init("puppet")
    puppet = Puppet(serve(home, "puppet", sql=True))
    puppet.write("CREATE TABLE t (n integer PRIMARY KEY)")
    for steps, count in [
        (["INSERT INTO t VALUES (1), (2), (3)"], 3),
        (["UPDATE t SET n = n + 10 WHERE n > 1 RETURNING n", "DELETE FROM t WHERE n = 1", "SELECT * FROM t"], 3),
        (["BEGIN", "DELETE FROM t", "ROLLBACK", "INSERT INTO t VALUES (4)"], 1),
        (["BEGIN", "INSERT INTO t VALUES (5)", "SAVEPOINT s", "DELETE FROM t", "ROLLBACK TO s", "COMMIT"], 1),
        (["BEGIN", "INSERT INTO t VALUES (6)", trying("INSERT INTO t VALUES (7), (6)"), "COMMIT"], 1),
        (["BEGIN", "DELETE FROM t"], 0),
    ]:
        assert entry_for(home, puppet.write(*steps))["rows_changed"] == count, steps


def test_what_the_host_cannot_see_is_absent_and_not_zero(home):
    of_a_process = entry_for(home, attempt(serve_process(home), "1"))
    refused = entry_for(home, home.call("create_posts", {}))
    for entry in [of_a_process, refused]:
        assert not {"hosts", "files_changed", "rows_changed"} & set(entry)


def test_a_call_outside_the_scope_is_journaled_as_that_and_looks_unknown(home):
    token = home.drop("probe").key("laptop", "--servers", "probe", "--deny", "probe-env")
    server = home.http("--only", "probe")
    messages = {}
    for name in ["probe-env", "probe-enx", "probe-recal"]:
        messages[name] = server.rpc("tools/call", {"name": name}, token=token)["error"]["message"]
    assert messages["probe-env"] == messages["probe-enx"].replace("enx", "env")
    assert "`probe-env`" not in messages["probe-enx"] and "did you mean `probe-recall`" in messages["probe-recal"]
    server.stop()
    assert [entry["code"] for entry in calls(home)] == ["OUT_OF_SCOPE", "PROTOCOL_ERROR", "PROTOCOL_ERROR"]


WORDS = "the user did not approve this call may allow it with grant limit raise required is of type needs approval"


def test_masking_leaves_the_hosts_own_words(home):
    top = 'approve = ["puppet-write"]'
    server = serve(home, "puppet", top, limits={"time": "300ms"})
    say = {"log": ["debug", WORDS, 0]}
    for result in [write(server, say), read(server, say, FOREVER), server.call("puppet-read", {"steps": WORDS})]:
        assert entry_for(home, result)["error"] == error(result)["message"]

    client = Client(server, MODERN, {"elicitation": {}})
    call = {"name": "puppet-write", "arguments": {"steps": [say]}}
    declined, _ = client.converse("tools/call", call, {"elicitation/create": {"action": "decline"}})
    assert entry_for(home, declined["result"])["error"] == "the user did not approve this call to puppet-write"

    masked = entry_for(home, read(server, say, {"read": "/marigold/allow"}))["error"]
    assert "puppet may not read /***/***; allow it with `toolyard grant puppet dir /***`" in masked


def test_a_plugin_cannot_pass_its_words_off_as_the_hosts(home):
    result = read(serve(home, "puppet"), {"fail": ["APPROVAL_DECLINED", "marigold"]})
    assert entry_for(home, result)["error"] == "***"


@pytest.mark.engines("sqlite", "postgres")
def test_a_change_names_who_made_it_even_while_hosts_are_watching(home):
    configure(home.drop("echo"), echo={"net": ["by-hand.example"]})
    home.run("grant", "echo", "net", "first.example")
    admin = home.key("admin", "--servers", "yard", "--user", "ann")
    watchers = [home.http("--only", "echo") for _ in range(2)]
    for number in range(5):
        home.run("grant", "echo", "net", f"host{number}.example", env={"SUDO_USER": "bob"})
    home.run("key", "revoke", home.key("gone", "--servers", "echo") and "gone")
    watchers[0].call("yard-disable_server", {"server": "echo"}, token=admin)
    configure(home, echo={"net": []})

    def authors(prefix):
        return [entry["by"] for entry in home.entries() if entry["kind"].startswith(prefix)]

    eventually(lambda: len(authors("grants_")) == 8)
    command = {"via": "command", "program": "toolyard", "user": getpass.getuser()}
    by_hand = {"via": "file"}
    assert authors("grants_") == [by_hand, command, *[command | {"sudo_user": "bob"}] * 5, by_hand]
    assert authors("key_") == [command] * 3
    assert authors("switch_") == [{"via": "tool", "user": "ann", "key": "admin"}]


def test_each_call_can_have_a_line_in_the_log_with_no_arguments(home):
    configure(home.drop("puppet"), "log_calls = true")
    server = home.stdio("--only", "puppet", "--log-format", "json")
    hostile = {CLIENT_INFO: {"name": 'a"\nb', "version": "1"}}
    arguments = {"steps": [{"fail": ["NO", "marigold"]}]}
    failed = server.rpc("tools/call", {"name": "puppet-read", "arguments": arguments, "_meta": hostile})["result"]
    results = [failed, read(server)]
    server.stop()
    lines = [line for line in map(json.loads, server.log.splitlines()) if line["kind"] == "call"]
    assert [line["request_id"] for line in lines] == [receipt(result)["request_id"] for result in results]
    assert [line["call"]["outcome"] for line in lines] == ["error", "ok"]
    assert r'client="a\"\nb"' in lines[0]["message"] and "marigold" not in server.log
    assert len(logged(home, "--kind", "call")) == 2

    configure(home).call("puppet-read", {"steps": []})
    assert len(logged(home, "--kind", "call")) == 2


def test_a_denial_is_found_by_its_request_id(home):
    server = serve(home, "puppet")
    results = [read(server, {"read": f"/folder{number}/a"}) for number in range(2)]
    server.stop()
    [line] = logged(home, "--kind", "denial", "--contains", f" {receipt(results[1])['request_id'].upper()} ")
    assert "/folder1/a" in line["message"]


def test_on_a_terminal_the_list_has_local_time_and_only_calls(home):
    home.drop("echo").key("laptop", "--servers", "echo")
    request_id = receipt(home.call(*ECHO.values()))["request_id"]
    env = {"TZ": "Asia/Kolkata"}
    [line] = on_terminal(home, "receipts", "list", env=env).splitlines()
    at = datetime.fromisoformat(calls(home)[0]["at"]) + timedelta(hours=5, minutes=30)
    assert line.split()[:6] == [*f"{at:%F %T} IST".split(), request_id[:8], "ok", "local"]
    assert re.search(rf"key_added .* by {getpass.getuser()}", on_terminal(home, "receipts", "list", "--all"))
    assert "key_added" in home.run("receipts", "list").stdout

    facts = dict(re.split(r"  +", line) for line in home.run("receipts", "show", request_id[:8]).stdout.splitlines())
    assert (facts["id"], facts["client"], facts["hosts reached"]) == (request_id, "toolyard call", "none")
    assert "no call" in home.run("receipts", "show", "zzzz", check=False).stderr


def test_yesterday_starts_at_the_local_midnight(home):
    home.drop("echo").call(*ECHO.values())
    manifest = home.run("receipts", "export", "--since", "Yesterday", "--until", "today", env={"TZ": "<+14>-14"})
    since, until = (datetime.fromisoformat(json.loads(manifest.stdout)[key]) for key in ["since", "until"])
    assert (since.hour, until - since) == (10, timedelta(days=1))
    assert timedelta(0) <= datetime.now(UTC) - until < timedelta(days=1)
    assert len(calls(home, "--since", "yesterday")) == 1
