"""What calls leave in the journal, and what they must not."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import MODERN, REVISIONS, error, eventually, receipt, request
from support.stored_journal import calls, damage, entry_for, folder, request_ids, salted_hash, segments, stored_bytes

RAW_TOOL = '[[plugins.puppet.config.tools]]\nname = "raw"\ninputSchema = { type = "object" }\n'


def serve(home, config=""):
    return home.drop("puppet").drop("probe").configure(config).stdio("--only", "puppet,probe")


def test_an_entry_has_the_receipt_the_keys_name_and_the_duration(home):
    server = home.drop("puppet").http("--only", "puppet")
    result = server.call("puppet-read", {"steps": [{"sleep": 50}]}, token=home.key("laptop", "--user", "ann"))
    entry = entry_for(home, result)
    who, what = {"key", "process", "address"}, {"hosts", "files_changed", "rows_changed"}
    assert set(entry) == {"seq", "at", "kind", "receipt", "outcome", "duration_us", *who, *what}
    assert (entry["receipt"], entry["key"], entry["outcome"]) == (receipt(result), "laptop", "ok")
    assert entry["receipt"]["caller"] == "ann" and entry["duration_us"] >= 50_000


@pytest.mark.parametrize("revision", ["2025-03-26", MODERN])
def test_refused_and_failed_calls_have_entries_too(home, revision):
    server = home.drop("probe").configure('approve = ["probe-remember"]').http("--only", "probe")
    token = home.key("key", "--deny", "probe-env")
    invalid = "INVALID_ARGUMENTS" if revision == MODERN else "PROTOCOL_ERROR"
    cases = [
        ("absent", {}, None, "refused", "PROTOCOL_ERROR"),
        ("probe-env", {}, "probe", "refused", "OUT_OF_SCOPE"),
        ("probe-print", {"text": 5}, "probe", "refused", invalid),
        ("probe-remember", {"text": "x"}, "probe", "refused", "APPROVAL_REQUIRED"),
        ("probe-trap", {}, "probe", "error", "TRAP"),
    ]
    for name, arguments, *_ in cases:
        server.post("tools/call", {"name": name, "arguments": arguments}, revision=revision, token=token)
    server.stop()
    entries = calls(home)
    found = [(each["receipt"]["tool"], each["receipt"]["server"], each["outcome"], each["code"]) for each in entries]
    assert found == [(name, *rest) for name, _, *rest in cases]
    assert all(entry["key"] == "key" and entry["error"] and entry["receipt"]["ok"] is False for entry in entries)


def test_a_cancelled_call_has_an_entry(home):
    server = serve(home)
    server.send(sent := request("tools/call", {"name": "puppet-read", "arguments": {"steps": ["spin"]}}, MODERN))
    server.call("probe-recall")
    server.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent["id"]}})
    assert eventually(lambda: calls(home, "--tool", "puppet-read"))[0]["outcome"] == "cancelled"


def test_no_argument_reaches_the_journal_even_when_an_error_quotes_it(home):
    server = serve(home, "[plugins.probe]\nsql = true")
    cases = [
        ("probe-remember", {"text": "swordfish"}, "swordfish"),
        ("probe-sql", {"query": "SELEKT marzipan"}, "selekt"),
        ("probe-sql", {"query": "SELECT * FROM Tangerine_Table"}, "tangerine"),
        ("probe-sql", {"query": 'SELECT * FROM "первый\nвторой"'}, "второй"),
        ("probe-allocate", {"mib": "periwinkle"}, "periwinkle"),
        ("probe-allocate", {"mib": -73519046281}, "73519046281"),
        ("probe-print", {"text": {"nested": ["nightingale"]}}, "nightingale"),
        ("probe-fetch", {"url": "http://127.0.0.1:1/quince?token=gooseberry"}, "gooseberry"),
        ("probe-read_file", {"path": "/home/rhubarb/diary"}, "rhubarb"),
        ("puppet-read", {"steps": [{"fail": ["E", "bad " + "kumquat" * 80]}]}, "kumquat"),
        ("puppet-read", {"steps": [{"fail": ["persimmon", "x"]}]}, "persimmon"),
        ("puppet-read", {"steps": ["lingonberry"]}, "lingonberry"),
    ]
    results = [server.call(tool, arguments) for tool, arguments, _ in cases]
    assert all(result["isError"] for result in results[1:])
    assert "SELEKT" in error(results[1])["message"]
    assert 'near "***": syntax error' in entry_for(home, results[1])["error"]
    server.stop()
    journal = stored_bytes(home).decode().lower()
    assert len(calls(home)) == len(cases)
    assert [word for *_, word in cases if word in journal] == []


def test_an_error_is_cut_to_300_characters(home):
    server = serve(home, RAW_TOOL)
    # It has no words, so none of it is masked.
    raw = json.dumps({"isError": True, "content": [{"type": "text", "text": "… " * 1000}]})
    assert entry_for(home, server.call("puppet-raw", {"raw": raw}))["error"] == "… " * 150


def test_a_strangers_tool_name_is_cut_short_and_cannot_forge_a_line(home):
    server = serve(home)
    for name in ("é" * 100_000, 'x"}\n{"kind":"seal"}\x1b[2J'):
        server.rpc("tools/call", {"name": name})
    server.stop()
    long, odd = calls(home)
    assert long["receipt"]["tool"] == "é" * 128 and len(json.dumps(long, ensure_ascii=False)) < 1000
    assert odd["receipt"]["tool"].startswith('x"}\n') and damage(home) == []
    listing = home.run("receipts", "list", "--kind", "tool_call").stdout
    assert len(listing.splitlines()) == 2 and "\x1b" not in listing


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_salt_lets_the_caller_show_what_was_asked_and_answered(home, revision):
    server = serve(home, '[plugins.puppet]\napprove = ["puppet-write"]\n' + RAW_TOOL)
    structured = json.dumps({"structuredContent": {"z": 1, "a": ["é\n", 2.5]}, "_meta": {"mine": 1}})
    salts = set()
    for tool, arguments in [
        ("probe-remember", {"text": "milk 🥛"}),
        ("probe-remember", {"text": "milk 🥛"}),
        ("puppet-raw", {"raw": structured}),
        ("puppet-raw", {}),
        ("puppet-write", {"steps": [{"fail": ["NO", "failed"]}], "approved": True}),
        ("puppet-write", {"steps": ["trap"], "approved": True}),
    ]:
        result = server.call(tool, arguments, revision=revision)
        assert entry_for(home, result)["hash"] == salted_hash(arguments, result)
        salts.add(result["_meta"]["toolyard/salt"])
    assert len(salts) == 6 and all(len(bytes.fromhex(salt)) == 16 for salt in salts)
    assert not [salt for salt in salts if salt.encode() in stored_bytes(home) or salt in server.log]


def test_the_hash_covers_a_receipt_in_the_payload(home):
    result = serve(home, "[plugins.puppet]\nreceipt_in_payload = true\n" + RAW_TOOL).call("puppet-raw", {"n": 1})
    assert "request_id" in result["content"][0]["text"]
    assert entry_for(home, result)["hash"] == salted_hash({"n": 1}, result)


def test_reads_and_refused_writes_have_no_salt_or_hash(home):
    server = serve(home)
    for result in (server.call("probe-recall"), server.call("probe-remember", {"text": 5})):
        assert "toolyard/salt" not in result["_meta"] and "hash" not in entry_for(home, result)


def test_failed_sign_ins_and_429s_are_counted_and_not_listed(home):
    token = home.key("key", "--rate", "1/hour")
    server = home.drop("echo").http("--only", "echo")
    server.tools(token=token)
    for index in range(200):
        server.post("tools/call", {"name": "guesswork"}, token=f"guesswork{index}" if index % 2 else token)
    server.stop()
    for kind in ("failed_sign_ins", "rate_limited"):
        entries = home.entries("--kind", kind)
        assert sum(entry["count"] for entry in entries) == 100 and len(entries) <= 3
    assert b"guesswork" not in stored_bytes(home) and "guesswork" not in server.log


def test_processes_that_start_together_share_one_key_and_each_write_their_own_stream(home):
    home.drop("probe")
    servers = [home.stdio("--only", "probe") for _ in range(4)]

    def work(server):
        return [receipt(server.call("probe-remember", {"text": "x"}))["request_id"] for _ in range(25)]

    with ThreadPoolExecutor(4) as pool:
        answered = list(pool.map(work, servers))
    assert damage(home) == []
    entries = calls(home)
    assert sorted(request_ids(entries)) == sorted(sum(answered, []))
    assert [entry["at"] for entry in entries] == sorted(entry["at"] for entry in entries)
    assert len(home.entries("--kind", "plugin_added")) == 1
    for ids in answered:
        assert sum(all(each in path.read_text() for each in ids) for path in segments(home)) == 1
    assert len(segments(home)) == 4


def test_the_journal_and_its_key_are_private(home):
    home.key("key")
    for path in [home.path / "data/signing.key", *folder(home).iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
