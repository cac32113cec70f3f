"""A checker written from docs/reference/journal.md alone agrees with the host about proofs."""

import copy
import json
import subprocess
from collections import namedtuple

import pytest

from support.doc_blocks import blocks
from support.harness import MODERN, NODE, ROOT, lasting_home, receipt, request

Journal = namedtuple("Journal", "home key batches")


def check(proof, key):
    command = [NODE, ROOT / "tests/clients/check-proof.js", key]
    return subprocess.run(command, input=json.dumps(proof), capture_output=True, text=True)


def prove(home, request_id):
    return json.loads(home.run("receipts", "prove", request_id).stdout)


def stored_batches(home):
    found = [[]]
    for segment in sorted(home.path.glob("data/journal/*.*.jsonl")):
        for line in map(json.loads, segment.read_bytes().splitlines()):
            if line["kind"] == "seal":
                found.append([])
            else:
                found[-1].append(line)
    return found


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    """A journal, and those of its batches that hold only calls, smallest first."""
    home = lasting_home(tmp_path_factory).drop("probe")
    try:
        server = home.stdio("--only", "probe")
        for burst in [1, 3, 7, 37, 101, 300]:
            # A write is synced before its answer, so the burst starts a batch of its own.
            server.call("probe-remember", {"text": "milk"})
            sent = [request("tools/call", {"name": 'né"e\\😀\u2028'}, MODERN) for _ in range(burst)]
            server.send(b"".join(json.dumps(message).encode() + b"\n" for message in sent))
            for message in sent:
                server.answer_to(message)
        server.stop()
    finally:
        home.close()
    key = json.loads(home.run("receipts", "checkpoint").stdout)["public_key"]
    calls = [batch for batch in stored_batches(home) if {entry["kind"] for entry in batch} == {"tool_call"}]
    return Journal(home, key, sorted(calls, key=len))


@pytest.fixture(scope="module")
def proof(journal):
    return prove(journal.home, journal.batches[-1][2]["receipt"]["request_id"])


def test_the_example_on_the_page_is_accepted():
    (example,) = map(json.loads, blocks("docs/reference/journal.md", "json"))
    assert check(example, example["public_key"]).stdout == example["entry"] + "\n"


def test_real_proofs_are_accepted_at_every_kind_of_position(journal):
    by_size = {len(batch): batch for batch in journal.batches}
    lopsided = max(size for size in by_size if size & (size - 1))
    assert 1 in by_size and lopsided > 8
    for size in {*sorted(by_size)[:3], lopsided}:
        split = 1 << max((size - 1).bit_length() - 1, 0)
        for index in {0, 1, size // 3, split - 1, split, size - 1} & set(range(size)):
            entry = by_size[size][index]
            proof = prove(journal.home, entry["receipt"]["request_id"])
            assert (proof["index"], proof["seal"]["count"]) == (index, size)
            done = check(proof, journal.key)
            assert done.returncode == 0, done.stderr
            assert json.loads(done.stdout) == entry


def test_the_proven_entry_holds_the_receipt_that_the_caller_got(journal):
    got = receipt(journal.home.call("probe-remember", {"text": "eggs"}, "--only", "probe"))
    done = check(prove(journal.home, got["request_id"]), journal.key)
    assert json.loads(done.stdout)["receipt"] == got


def flip(digits):
    return ("1" if digits[0] == "0" else "0") + digits[1:]


ALTERATIONS = {
    "edited entry": ("entry", lambda line: line.replace('"ok":false', '"ok":true'), "lead to the root"),
    "entry written again": ("entry", lambda line: json.dumps(json.loads(line)), "lead to the root"),
    "entry with its line feed": ("entry", lambda line: line + "\n", "lead to the root"),
    "entry as an object": ("entry", json.loads, "not a string"),
    "next index": ("index", lambda index: index + 1, "lead to the root"),
    "negative index": ("index", lambda _: -1, "outside the batch"),
    "index past the end": ("index", lambda _: 4096, "outside the batch"),
    "fractional index": ("index", lambda index: index + 0.5, "outside the batch"),
    "edited sibling": ("path", lambda path: [flip(path[0]), *path[1:]], "lead to the root"),
    "reversed path": ("path", lambda path: path[::-1], "lead to the root"),
    "short path": ("path", lambda path: path[1:], "too short"),
    "long path": ("path", lambda path: [path[0], *path], "too long"),
    "upper-case path": ("path", lambda path: [hash.upper() for hash in path], "lower-case"),
    "other kind": ("kind", lambda _: "checkpoint", "not a proof"),
    "other format": ("format", lambda _: 2, "not a proof"),
    "other seal kind": ("seal.kind", lambda _: "index", "not a seal"),
    "other seal format": ("seal.format", lambda _: 2, "not a seal"),
    "upper-case signature": ("seal.sig", str.upper, "lower-case"),
    "added seal member": ("seal", lambda seal: seal | {"note": "paid"}, "signature is wrong"),
    **{name: (f"seal.{name}", flip, "signature is wrong") for name in ["sig", "root", "prev", "stream", "at", "then"]},
    **{
        name: (f"seal.{name}", lambda n: n + 1, "signature is wrong") for name in ["segment", "batch", "first", "count"]
    },
}


@pytest.mark.parametrize(("member", "alter", "reason"), ALTERATIONS.values(), ids=ALTERATIONS)
def test_the_checker_and_the_host_both_reject_an_altered_proof(journal, proof, tmp_path, member, alter, reason):
    altered = copy.deepcopy(proof)
    parent, _, name = member.rpartition(".")
    holder = altered[parent] if parent else altered
    holder[name] = alter(holder[name])

    done = check(altered, journal.key)
    assert (done.returncode, done.stdout) == (1, "")
    assert reason in done.stderr

    (file := tmp_path / "proof.json").write_text(json.dumps(altered))
    assert journal.home.run("receipts", "verify", "--proof", file, "--public-key", journal.key, check=False).returncode


def test_a_genuine_proof_from_another_host_is_rejected(journal):
    (foreign,) = map(json.loads, blocks("docs/reference/journal.md", "json"))
    assert "signature is wrong" in check(foreign | {"public_key": journal.key}, journal.key).stderr
