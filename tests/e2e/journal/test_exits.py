"""However a process is asked to end, its last calls reach the journal, or it says that they did not."""

import json
import re
import signal
import subprocess

import pytest

from support.bounded_hosts import run_under
from support.harness import PATIENCE, eventually, program, receipt
from support.mcp_fixtures import logged
from support.mcp_wire import TRANSPORTS, Client, serve
from support.sandboxed import announced, read, said, write
from support.small_disk import home_with_small_disk
from support.stored_journal import calls, damage, lines_of, request_ids, segments

SIGNALS = [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]


@pytest.fixture(autouse=True)
def signals_are_not_ignored():
    """A child inherits an ignored signal, as when the tests run in the background or under nohup."""
    ignored = [each for each in SIGNALS if signal.getsignal(each) == signal.SIG_IGN]
    for each in ignored:
        signal.signal(each, lambda *_: None)
    yield
    for each in ignored:
        signal.signal(each, signal.SIG_IGN)


def read_ids(server, count):
    return [receipt(read(server))["request_id"] for _ in range(count)]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_sighup_ends_a_host_in_good_order(home, transport):
    client = Client(server := serve(home.drop("puppet"), transport))
    in_flight = client.send(announced("puppet-read", {"sleep": 500}))
    client.notified("progress")
    ids = read_ids(server, 20)
    server.process.send_signal(signal.SIGHUP)
    assert server.process.wait(PATIENCE) == 0

    ids.append(receipt(client.answer_to(in_flight)["result"])["request_id"])
    assert sorted(request_ids(calls(home))) == sorted(ids) and damage(home) == []
    assert [json.loads(lines_of(path)[-1])["then"] for path in segments(home)] == ["close"]


def test_a_host_under_nohup_serves_on_after_sighup(home):
    server = serve(run_under(home.drop("puppet"), program("nohup")), "http")
    said(read(server))
    server.process.send_signal(signal.SIGHUP)
    said(read(server, {"sleep": 300}))
    assert said(read(server, {"text": 1})) == "x" and server.stop() == 0


@pytest.mark.parametrize("tool", ["puppet-read", "puppet-write"])
@pytest.mark.parametrize("ending", SIGNALS, ids=lambda each: each.name)
def test_the_call_command_journals_a_call_that_a_signal_cuts_off(home, tool, ending):
    arguments = json.dumps({"steps": [{"log": ["error", "under way", 1]}, {"sleep": 600_000}]})
    command = home.drop("puppet").command("call", tool, arguments, "--only", "puppet")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert any("under way" in line for line in process.stderr)
        process.send_signal(ending)
        assert process.wait(PATIENCE) != 0
    assert [(entry["receipt"]["tool"], entry["outcome"]) for entry in calls(home)] == [(tool, "cancelled")]
    assert damage(home) == []


def test_a_host_that_ends_on_a_full_disk_says_how_many_entries_it_lost(tmp_path):
    with home_with_small_disk(tmp_path / "disk") as home:
        server = serve(home.drop("puppet"), "stdio")
        said(write(server))
        eventually(lambda: home.entries("--kind", "plugin_added"))
        home.disk.fill()
        ids = read_ids(server, 100)
        server.stop()
        missing = set(ids) - set(request_ids(calls(home)))
        assert missing and damage(home) == []
        line = logged(server, "ERROR", "journal entries", "lost")
        assert int(re.search(r"(\d+) journal entries", line)[1]) == len(missing)


def test_the_call_command_says_so_when_a_full_disk_loses_its_entry(tmp_path):
    with home_with_small_disk(tmp_path / "disk") as home:
        said(home.drop("echo").call("echo-echo", {"text": "first"}, "--only", "echo"))
        home.disk.fill()
        done = home.run("call", "echo-echo", '{"text": "second"}', "--only", "echo", check=False)
        assert said(json.loads(done.stdout)) == "second" and len(calls(home)) == 1
        assert re.search(r"1 journal entr.*lost", done.stderr), done.stderr
