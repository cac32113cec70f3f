"""What docs/reference/journal.md says of recordings and of an entry's members."""

import hashlib
import json
import re

import pytest

from support.doc_blocks import example, rows, run_page
from support.harness import receipt

PAGE = "docs/reference/journal.md"


@pytest.fixture
def recording_home(home):
    return home.configure(example(PAGE, "toml recording"))


def shown(home, its_receipt):
    return json.loads(home.run("receipts", "show", "--json", its_receipt["request_id"]).stdout)


def test_the_commands_show_prove_and_erase_a_recording(recording_home, tmp_path):
    printed = run_page(PAGE, recording_home, tmp_path / "work", language="sh recording")
    assert '"title": "Tulips"' in printed and "Erased 2 recordings" in printed and printed.count("OK:") == 2
    [entry] = recording_home.entries("--kind", "tool_call")
    assert shown(recording_home, entry["receipt"])["missing"] == {"arguments": "gone", "result": "gone"}


@pytest.mark.parametrize(
    ("tool", "arguments", "parts"),
    [
        ("echo-echo", {"text": "hello"}, {"arguments"}),
        ("list_posts", {}, {"arguments", "result"}),
        ("yetdapay_list_stores", {}, set()),
    ],
)
def test_a_plugins_setting_takes_the_place_of_the_hosts(recording_home, tool, arguments, parts):
    result = recording_home.drop("echo").call(tool, arguments)
    assert shown(recording_home, receipt(result)).keys() == {"entry", *parts}


def test_the_formula_gives_the_hashes_of_a_proof_and_an_export(recording_home):
    request_id = receipt(recording_home.call("create_posts", {"fields": {"title": "Crème"}}))["request_id"]
    proof = json.loads(recording_home.run("receipts", "prove", request_id, "--with-recorded").stdout)
    hashes = {
        name: hashlib.sha256(part["salt"].encode() + part["text"].encode()).hexdigest()
        for name, part in proof["recorded"].items()
    }
    assert hashes == json.loads(proof["entry"])["recorded"] and len(hashes) == 2
    exported = map(json.loads, recording_home.run("receipts", "export", "--with-recorded").stdout.splitlines())
    assert {"kind": "recorded", "request_id": request_id, "recorded": proof["recorded"]} in exported


def test_every_member_of_a_calls_entry_is_documented(recording_home):
    token = recording_home.key("laptop")
    server = recording_home.http("--only", "collections")
    server.call("create_posts", {"fields": {"title": "Hello"}}, token=token, headers={"User-Agent": "curl/8"})
    server.call("get_posts", {"id": 99}, token=token)
    server.stop()
    members = {member for entry in recording_home.entries("--kind", "tool_call") for member in entry}
    documented = {name for row in rows(PAGE, "Calls") for name in re.findall(r"`(\w+)`", row[0])}
    assert members - documented == {"seq", "at", "kind"}
    assert {"client", "address", "hosts", "recorded", "error"} <= members
