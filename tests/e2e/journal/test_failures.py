"""Crashes, and a journal that cannot be written."""

import http.client
import json
import random
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import MODERN, PATIENCE, error, eventually, receipt, request
from support.stored_journal import calls, damage, entry_for, folder, request_ids, segments


@pytest.fixture
def out(home, tmp_path):
    """A folder that puppet may write, as /out."""
    (path := tmp_path / "out").mkdir()
    home.drop("puppet").configure(f'[plugins.puppet]\ndirs = [{{ host = "{path}", guest = "/out", write = true }}]\n')
    return path


def touch(name, *more):
    return {"steps": [{"write": [f"/out/{name}", ""]}, *more]}


def block_journal(home):
    """Puts a file in the folder's place, since permissions would not stop root."""
    (home.path / "data").mkdir(exist_ok=True)
    if folder(home).exists():
        folder(home).rename(home.path / "aside")
    folder(home).write_bytes(b"")


def unblock_journal(home):
    folder(home).unlink()
    if (home.path / "aside").exists():
        (home.path / "aside").rename(folder(home))


def test_a_write_shows_as_running_and_after_a_crash_as_unknown(home, out):
    server = home.stdio("--only", "puppet")
    server.send(request("tools/call", {"name": "puppet-write", "arguments": touch("ran", {"sleep": 25000})}, MODERN))
    eventually((out / "ran").exists)
    assert [entry["outcome"] for entry in calls(home)] == ["running"]
    server.kill()

    (entry,) = calls(home, "--outcome", "unknown")
    assert (entry["receipt"]["tool"], entry["receipt"]["ok"]) == ("puppet-write", None) and damage(home) == []
    proof = json.loads(home.run("receipts", "prove", entry["receipt"]["request_id"]).stdout)
    assert json.loads(proof["entry"])["kind"] == "begun"


def test_a_read_reaches_the_disk_with_no_write_or_exit_to_push_it(home, out):
    server = home.stdio("--only", "puppet")
    assert entry_for(home, server.call("puppet-read", {"steps": []}))["outcome"] == "ok"


@pytest.mark.parametrize("when", ["at the start", "later"])
def test_while_the_journal_cannot_be_written_writes_are_refused_and_reads_go_on(home, out, when):
    if when == "at the start":
        block_journal(home)
    server = home.stdio("--only", "puppet")
    if when == "later":
        assert receipt(server.call("puppet-write", {"steps": []}))["ok"]
        # A host that still has an entry to write would make the folder again as soon as it is moved.
        eventually(lambda: home.entries("--kind", "plugin_added"))
        block_journal(home)

    refused, read = server.call("puppet-write", touch("refused")), server.call("puppet-read", {"steps": []})
    assert error(refused)["code"] == "JOURNAL_UNAVAILABLE" and str(home.path) not in error(refused)["message"]
    assert receipt(read)["ok"] and list(out.iterdir()) == []
    eventually(lambda: "the journal cannot be written" in server.log)

    unblock_journal(home)
    assert receipt(server.call("puppet-write", touch("allowed")))["ok"]
    assert (entry_for(home, refused)["outcome"], entry_for(home, read)["outcome"]) == ("refused", "ok")
    assert damage(home) == []


def test_a_disk_that_fills_in_the_middle_of_a_batch_leaves_no_damage(home, out, monkeypatch):
    # With this signal ignored, a limit on file size fails a write as a full disk does.
    plain, unlimited = home.command, resource.RLIM_INFINITY
    monkeypatch.setattr(home, "command", lambda *args: ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", *plain(*args)])
    server = home.stdio("--only", "puppet")
    results = [server.call("puppet-write", {"steps": []})]
    eventually(lambda: home.entries("--kind", "plugin_added"))
    (segment,) = segments(home)

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (segment.stat().st_size + 100, unlimited))
    results.append(server.call("puppet-write", touch("refused")))
    assert error(results[-1])["code"] == "JOURNAL_UNAVAILABLE" and list(out.iterdir()) == []
    assert damage(home) == []

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    results.append(server.call("puppet-write", {"steps": []}))
    assert [entry_for(home, result)["outcome"] for result in results] == ["ok", "refused", "ok"]
    assert len(calls(home)) == 3 and damage(home) == []


def test_a_write_whose_outcome_cannot_be_recorded_says_that_it_ran(home, out):
    server = home.stdio("--only", "puppet")
    server.send(sent := request("tools/call", {"name": "puppet-write", "arguments": touch("ran", {"sleep": 2000})}))
    eventually((out / "ran").exists)
    block_journal(home)
    failure = error(server.answer_to(sent)["result"])
    assert failure["code"] == "JOURNAL_UNAVAILABLE" and "it did run" in failure["message"]


@pytest.mark.parametrize("content", [None, "not a key"], ids=["lost", "damaged"])
def test_a_bad_signing_key_stops_writes_and_is_not_replaced(home, out, content):
    home.key("key")
    path = home.path / "data/signing.key"
    path.unlink() if content is None else path.write_text(content)
    done = home.run("call", "puppet-write", json.dumps(touch("ran")), "--only", "puppet", check=False)
    assert error(json.loads(done.stdout))["code"] == "JOURNAL_UNAVAILABLE" and "signing.key" in done.stderr
    assert (path.read_text() if path.exists() else None) == content and list(out.iterdir()) == []


def test_a_key_can_be_revoked_while_the_journal_is_down_and_is_recorded_later(home):
    home.key("leaked")
    block_journal(home)
    assert "not in the journal yet" in home.run("key", "revoke", "leaked").stderr
    unblock_journal(home)
    home.key("next")
    assert [entry["name"] for entry in home.entries("--kind", "key_removed")] == ["leaked"]


def test_a_segment_removed_under_a_running_host_does_not_swallow_later_writes(home, out):
    server = home.stdio("--only", "puppet")
    server.call("puppet-write", {"steps": []})
    (segment,) = segments(home)
    segment.unlink()
    later = server.call("puppet-write", {"steps": []})
    assert request_ids(calls(home)) == [receipt(later)["request_id"]]
    assert damage(home) == [f"{segment}: this segment is missing"]


def call_until_killed(server, tool, arguments, answered, is_busy):
    body = json.dumps(request("tools/call", {"name": tool, "arguments": arguments}))
    connection = server.connect()
    try:
        while True:
            connection.request("POST", "/mcp", body)
            answered.append(receipt(json.loads(connection.getresponse().read())["result"]))
            is_busy.set()
    except (OSError, http.client.HTTPException):
        connection.close()


def test_a_journal_that_is_being_written_verifies_and_gives_evidence(home, tmp_path):
    server, is_busy = home.drop("probe").http("--only", "probe", "--no-auth"), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(call_until_killed, server, "probe-remember", {"text": "x"}, [], is_busy)
        try:
            assert is_busy.wait(PATIENCE)
            for round_number in range(3):
                newcomer = pool.submit(home.key, f"key{round_number}")
                for kind in ("checkpoint", "export"):
                    (tmp_path / kind).write_text(home.run("receipts", kind).stdout)
                    assert damage(home, f"--{kind}", tmp_path / kind) == []
                newcomer.result()
        finally:
            server.kill()


def test_no_answered_write_lacks_its_entry_over_200_kills(make_home):
    chance, cut_off = random.Random(4), 0
    loads = [("probe-remember", {"text": "x"})] * 3 + [("probe-recall", {})]
    with ThreadPoolExecutor(len(loads)) as pool:
        for round_number in range(200):
            # Each round checks the whole journal, so one home for all of them would take quadratic time.
            if round_number % 20 == 0:
                home, answered = make_home().drop("probe"), []
            server, is_busy = home.http("--only", "probe", "--no-auth"), threading.Event()
            clients = [pool.submit(call_until_killed, server, *load, answered, is_busy) for load in loads]
            # Some kills land while the stream and its index line are being made.
            assert round_number % 5 == 0 or is_busy.wait(PATIENCE)
            time.sleep(chance.uniform(0, 0.03))
            server.kill()
            for client in clients:
                client.result()

            assert damage(home) == [], f"round {round_number}"
            entries = calls(home, "--tool", "probe-remember")
            recorded = {entry["receipt"]["request_id"]: entry["receipt"] for entry in entries}
            writes = [each for each in answered if each["action"] == "write"]
            assert [each for each in writes if not each["ok"] or recorded.get(each["request_id"]) != each] == []
            cut_off += sum(entry["outcome"] == "unknown" for entry in entries)
    assert cut_off > 0, "no kill landed in the middle of a write"
