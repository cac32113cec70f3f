"""Proofs, checkpoints, exports and pruning."""

import json
import shutil

import pytest

from support.doc_blocks import blocks, run_page
from support.harness import request
from support.stored_journal import (
    boundary,
    calls,
    damage,
    folder,
    is_seal,
    lines_of,
    remember,
    request_ids,
    segments,
    stored_bytes,
    write_eras,
)

PAGE = "docs/reference/journal.md"


def serve(home):
    return home.drop("probe").stdio("--only", "probe")


@pytest.fixture
def auditor(make_home, tmp_path):
    """Checks a file in a home that knows nothing of the host."""
    home = make_home()

    def check(kind, content, *flags):
        (tmp_path / "evidence").write_text(content if isinstance(content, str) else json.dumps(content))
        return damage(home, f"--{kind}", tmp_path / "evidence", *flags)

    return check


@pytest.fixture
def example():
    return json.loads(blocks(PAGE, "json")[0])


def test_the_pages_commands_run(home, tmp_path):
    assert run_page(PAGE, home, tmp_path / "work").count("OK:") == 4


def test_the_pages_commands_acknowledge_damage(home, tmp_path):
    home.key("laptop")
    [segment] = [path for path in segments(home) if "key_added" in path.read_text()]
    segment.unlink()
    printed = run_page(PAGE, home, tmp_path / "work", language="sh damage")
    assert "ACKNOWLEDGED: " in printed and "OK but for the acknowledged damage: " in printed


def test_the_pages_retention_setting_is_accepted(home):
    [config] = blocks(PAGE, "toml")
    assert "echo-echo" in home.drop("echo").configure(config).run("tools", "--only", "echo").stdout


def test_every_call_of_a_batch_has_a_proof_that_shows_no_other(home, auditor):
    server = serve(home)
    remember(server)
    server.send([request("tools/call", {"name": "probe-recall"}) for _ in range(7)])
    server.receive(lambda message: isinstance(message, list))
    server.stop()
    entries, key = calls(home), json.loads(home.run("receipts", "checkpoint").stdout)["public_key"]
    ids, longest_path = request_ids(entries), 0
    for entry, request_id in zip(entries, ids, strict=True):
        printed = home.run("receipts", "prove", request_id).stdout
        assert json.loads(json.loads(printed)["entry"]) == entry
        assert [each for each in ids if each in printed] == [request_id] and "marks" not in printed
        assert auditor("proof", printed, "--public-key", key) == []
        longest_path = max(longest_path, len(json.loads(printed)["path"]))
    assert longest_path > 0


ALTERATIONS = {
    "entry": lambda proof: proof.update(entry=proof["entry"].replace("local", "other")),
    "index": lambda proof: proof.update(index=3),
    "index past the batch": lambda proof: proof.update(index=10),
    "shorter path": lambda proof: proof["path"].pop(),
    "longer path": lambda proof: proof["path"].append("0" * 64),
    "reversed path": lambda proof: proof["path"].reverse(),
    "seal's time": lambda proof: proof["seal"].update(at="2020-01-01T00:00:00.000Z"),
    "seal's count": lambda proof: proof["seal"].update(count=6),
    "seal's kind": lambda proof: proof["seal"].update(kind="index"),
    "member added to the seal": lambda proof: proof["seal"].update(approved_by="ann"),
    "signature": lambda proof: proof["seal"].update(sig=proof["seal"]["sig"][::-1]),
    "format": lambda proof: proof.update(format=2),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_the_pages_proof_verifies_until_it_is_altered(home, tmp_path, example, auditor, alter):
    assert auditor("proof", example) == []
    alter(example)
    (tmp_path / "altered").write_text(json.dumps(example))
    assert home.run("receipts", "verify", "--proof", tmp_path / "altered", check=False).returncode == 1


def test_a_proof_from_another_host_fails_under_our_key(home, example, auditor):
    ours = json.loads(home.run("receipts", "checkpoint").stdout)["public_key"]
    assert "another key" in auditor("proof", example, "--public-key", ours)[0]


def test_only_a_request_id_or_its_start_is_proved(home):
    request_id = remember(serve(home))
    assert home.run("receipts", "prove", request_id[:8]).stdout == home.run("receipts", "prove", request_id).stdout
    for wrong in (request_id[1:], request_id + "0", "", "00000000-0000-4000-8000-000000000000"):
        done = home.run("receipts", "prove", wrong, check=False)
        assert done.returncode == 1 and "no call" in done.stderr and done.stdout == ""


def test_a_damaged_journal_is_neither_vouched_for_nor_pruned(home):
    server = serve(home)
    request_id = remember(server)
    server.stop()
    (segment,) = segments(home)
    segment.write_bytes(segment.read_bytes().replace(b'"outcome":"ok"', b'"outcome":"no"'))
    before = stored_bytes(home)
    for command in (["prove", request_id], ["checkpoint"], ["export"], ["prune", "--before", "now"]):
        done = home.run("receipts", *command, check=False)
        assert done.returncode == 1 and "damaged" in done.stderr and done.stdout == ""
    assert stored_bytes(home) == before


@pytest.fixture
def checkpoint(home, tmp_path):
    """A checkpoint of two streams, which the journal has since outgrown."""
    home.run("disable", "commerce")
    server = serve(home)
    remember(server)
    remember(server)
    (path := tmp_path / "checkpoint.json").write_text(home.run("receipts", "checkpoint").stdout)
    remember(server)
    server.stop()
    assert len(json.loads(path.read_text())["heads"]) == 2 and damage(home, "--checkpoint", path) == []
    return path


def test_only_a_checkpoint_shows_that_the_newest_batches_were_cut_off(home, checkpoint):
    segment = max(segments(home), key=lambda path: path.stat().st_size)
    lines = lines_of(segment)
    segment.write_bytes(b"".join(lines[: [is_seal(line) for line in lines].index(True) + 1]))
    assert damage(home) == []
    (found,) = damage(home, "--checkpoint", checkpoint)
    assert segment.name.split(".")[0] in found and "cut off" in found


def test_only_a_checkpoint_shows_a_rewrite_by_the_keys_holder(home, checkpoint):
    shutil.rmtree(folder(home))
    home.key("rewritten")
    assert damage(home) == [] and len(damage(home, "--checkpoint", checkpoint)) == 2


@pytest.mark.parametrize("alter", [list.pop, lambda heads: heads[0].update(count=9)], ids=["removed", "edited"])
def test_a_checkpoint_with_an_altered_head_is_blamed_and_the_journal_is_not(home, checkpoint, alter):
    altered = json.loads(checkpoint.read_text())
    alter(altered["heads"])
    checkpoint.write_text(json.dumps(altered))
    assert damage(home, "--checkpoint", checkpoint) == ["the checkpoint: it was edited, or signed by another key"]


def test_pruning_past_a_checkpoint_is_noted(home, checkpoint):
    home.run("receipts", "prune", "--before", boundary())
    assert home.run("receipts", "verify", "--checkpoint", checkpoint).stdout.count("pruned past the checkpoint") == 2


@pytest.fixture
def eras(home):
    """Two processes' writes in three eras, and the two times between those."""
    home.key("old")
    return write_eras([serve(home), home.stdio("--only", "probe")])


def test_an_export_holds_its_span_and_verifies_alone(home, eras, auditor):
    ids, (since, until) = eras
    exported = home.run("receipts", "export", "--since", since, "--until", until).stdout
    assert [each for each in sum(ids, []) if each in exported] == ids[1]
    assert auditor("export", exported) == []
    assert auditor("export", home.run("receipts", "export", "--until", "2000-01-01").stdout) == []


def test_an_altered_export_does_not_verify(home, eras, auditor, example):
    exported = home.run("receipts", "export", "--since", eras[1][0]).stdout
    lines = exported.splitlines(keepends=True)
    stream = json.loads(lines[1])["stream"]
    last_seal = max(index for index, line in enumerate(lines[:-1]) if stream in line)
    alterations = {
        "edited entry": [exported.replace("local", "other", 1)],
        "removed entry": lines[1:],
        "first batch": lines[2:],
        "middle batch": lines[:2] + lines[4:],
        "whole stream": lines[last_seal + 1 :],
        "last seal": lines[:-2] + lines[-1:],
        "unsealed entry": [*lines[:-1], lines[0], lines[-1]],
        "no manifest": lines[:-1],
        "wider span": [*lines[:-1], lines[-1].replace('"since":"2', '"since":"1')],
        "empty": [],
    }
    assert [name for name, altered in alterations.items() if not auditor("export", "".join(altered))] == []
    assert auditor("export", exported, "--public-key", example["public_key"])


def test_pruning_deletes_only_what_is_older_and_the_rest_still_verifies(home, eras, auditor):
    ids, times = eras
    for era, time in enumerate(times, 1):
        home.run("receipts", "prune", "--before", time)
        assert sorted(request_ids(calls(home))) == sorted(sum(ids[era:], [])) and damage(home) == []
        assert not [each for each in ids[era - 1] if each.encode() in stored_bytes(home)]
    assert auditor("proof", home.run("receipts", "prove", ids[2][0]).stdout) == []
    assert auditor("export", home.run("receipts", "export").stdout) == []
    assert [entry["count"] > 0 for entry in home.entries("--kind", "pruned")] == [True, True]


def test_who_has_access_is_still_on_record_after_pruning_everything(home, eras):
    home.run("receipts", "prune", "--before", boundary())
    assert calls(home) == [] and damage(home) == [] and len(segments(home)) == 1
    assert [entry["name"] for entry in home.entries("--kind", "key_current")] == ["old"]


def test_removing_more_than_was_pruned_is_damage(home, eras):
    ids, times = eras
    home.run("receipts", "prune", "--before", times[0])
    segment = next(path for path in segments(home) if ids[1][0] in path.read_text())
    segment.write_bytes(b"".join(lines_of(segment)[2:]))
    assert damage(home)[0].startswith(f"{segment}:1: ")


def test_pruning_leaves_a_running_hosts_segment_alone(home):
    home.key("old")
    server = serve(home)
    before = remember(server)
    assert "running hosts" in home.run("receipts", "prune", "--before", boundary()).stdout
    after = remember(server)
    assert request_ids(calls(home)) == [before, after] and damage(home) == []
