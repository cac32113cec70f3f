"""Damage that the operator has acknowledged no longer blocks the journal, and is never forgotten."""

import json
import re

import pytest

from support.harness import receipt
from support.postgres_server import query
from support.stored_journal import boundary, calls, damage, folder, lines_of, remember, request_ids, saved, segments

pytestmark = pytest.mark.engines("sqlite", "postgres")

REASON = "disk replaced, ticket 4711"
BLOCKED = [["checkpoint"], ["export"], ["prune", "--before", "2020-01-01"]]
HAS_TEXT = "convert_from(bytes, 'UTF8') LIKE '%%' || %(text)s || '%%'"

in_a_folder = pytest.mark.engines("sqlite")


def write_stream(home, count=3):
    """Has a new process write a stream, with a batch for each call. Returns the calls' ids."""
    server = home.drop("probe").stdio("--only", "probe")
    ids = [remember(server) for _ in range(count)]
    assert server.stop() == 0
    return ids


def delete_segment(home, text):
    """Deletes the segment that holds `text`."""
    if home.engine == "postgres":
        found = f"SELECT file FROM journal_chunks WHERE {HAS_TEXT}"
        query(home.cluster, f"DELETE FROM journal_files WHERE name IN ({found})", {"text": text})
    else:
        next(path for path in segments(home) if text in path.read_text()).unlink()


def edit(home, text, replacement="edited"):
    if home.engine == "postgres":
        edited = "convert_to(replace(convert_from(bytes, 'UTF8'), %(text)s, %(replacement)s), 'UTF8')"
        statement = f"UPDATE journal_chunks SET bytes = {edited} WHERE {HAS_TEXT}"
        query(home.cluster, statement, {"text": text, "replacement": replacement})
    else:
        for path in segments(home):
            path.write_text(path.read_text().replace(text, replacement))


def acknowledge(home, reason=REASON):
    assert damage(home)
    home.run("receipts", "acknowledge", "--reason", reason)


def acknowledged(home, *flags):
    """What `verify` reports as acknowledged. It must find nothing else."""
    done = home.run("receipts", "verify", *flags)
    assert "DAMAGE:" not in done.stdout
    return "\n".join(re.findall(r"(?m)^ACKNOWLEDGED: .*$", done.stdout))


def journal_findings(home):
    """The errors that `doctor` finds, all of which must concern the journal."""
    if home.engine == "postgres":
        (home.path / "toolyard.toml").chmod(0o600)
    errors = [finding for finding in home.findings("--only", "probe") if finding["severity"] == "error"]
    assert {finding["check"] for finding in errors} <= {"journal"}, errors
    return errors


@pytest.mark.parametrize("spoil", [delete_segment, edit])
def test_acknowledged_damage_blocks_nothing_and_is_still_reported(home, tmp_path, spoil):
    before, spoiled, after = (write_stream(home) for _ in range(3))
    spoil(home, spoiled[1])
    for command in BLOCKED:
        done = home.run("receipts", *command, check=False)
        assert done.returncode == 1 and "damaged" in done.stderr

    acknowledge(home)
    assert REASON in acknowledged(home)
    assert REASON in acknowledged(home, "--checkpoint", saved(tmp_path, home, "checkpoint"))
    assert damage(home, "--proof", saved(tmp_path, home, "prove", after[0])) == []

    export = saved(tmp_path, home, "export")
    intact = before + after + ([spoiled[0], spoiled[2]] if spoil is edit else [])
    assert [each for each in intact if each not in export.read_text()] == []
    assert '"edited"' not in export.read_text()
    assert REASON in acknowledged(home, "--export", export)


@pytest.mark.parametrize("spoil", [delete_segment, edit])
def test_no_prune_makes_an_acknowledgement_vanish(home, tmp_path, spoil):
    spoil(home, write_stream(home)[1])
    acknowledge(home)
    for _ in range(3):
        write_stream(home, 1)
        cut, kept = boundary(), write_stream(home, 1)
        home.run("receipts", "prune", "--before", cut)
        assert request_ids(calls(home)) == kept
        assert REASON in acknowledged(home)
    assert REASON in acknowledged(home, "--export", saved(tmp_path, home, "export"))


@pytest.mark.parametrize("where", ["in the same stream", "in another"])
def test_later_damage_needs_an_acknowledgement_of_its_own(home, where):
    first, second = write_stream(home, 5), write_stream(home)
    edit(home, first[1])
    acknowledge(home)
    edit(home, first[3] if where == "in the same stream" else second[1])
    assert damage(home)
    assert [home.run("receipts", *command, check=False).returncode for command in BLOCKED] == [1, 1, 1]

    acknowledge(home, "a second mishap")
    assert REASON in (report := acknowledged(home)) and "a second mishap" in report


def test_an_acknowledgement_is_a_signed_entry(home):
    delete_segment(home, write_stream(home)[0])
    acknowledge(home)
    [entry] = home.entries("--kind", "damage_acknowledged")
    assert REASON in json.dumps(entry)
    edit(home, REASON, "nothing happened")
    assert damage(home)
    assert not re.search("ACKNOWLEDGED: .*nothing happened", home.run("receipts", "verify", check=False).stdout)


def test_there_must_be_new_damage_and_a_reason_to_acknowledge(home):
    def exit_code(*flags):
        return home.run("receipts", "acknowledge", *flags, check=False).returncode

    ids = write_stream(home)
    assert exit_code("--reason", REASON) == 1 and acknowledged(home) == ""
    delete_segment(home, ids[0])
    assert [exit_code(), exit_code("--reason", REASON), exit_code("--reason", REASON)] == [2, 0, 1]
    assert len(home.entries("--kind", "damage_acknowledged")) == 1


def test_doctor_fails_on_damage_until_it_is_acknowledged(home):
    ids = write_stream(home)
    assert journal_findings(home) == []
    delete_segment(home, ids[0])
    [finding] = journal_findings(home)
    assert "receipts acknowledge" in finding["fix"]
    acknowledge(home)
    assert journal_findings(home) == []


@in_a_folder
@pytest.mark.parametrize("content", [None, "not a key"], ids=["missing", "damaged"])
def test_doctor_fails_without_the_signing_key_and_makes_no_new_one(home, content):
    write_stream(home, 1)
    key = home.path / "data/signing.key"
    key.unlink()
    if content:
        key.touch(0o600)
        key.write_text(content)
    assert any("signing" in finding["message"] for finding in journal_findings(home))
    assert (key.read_text() if key.exists() else None) == content


@in_a_folder
@pytest.mark.parametrize("kept", [[], [0, 2]], ids=["the whole index", "one line"])
def test_a_loss_in_the_index_can_be_acknowledged(home, tmp_path, kept):
    ids, index = [write_stream(home, 1)[0] for _ in range(3)], folder(home) / "index.jsonl"
    lines = lines_of(index)
    index.write_bytes(b"".join(lines[number] for number in kept))
    acknowledge(home)
    export = saved(tmp_path, home, "export")
    assert REASON in acknowledged(home, "--export", export)
    assert [each for each in ids if each not in export.read_text()] == []
    home.run("receipts", "prune", "--before", boundary())
    assert calls(home) == [] and REASON in acknowledged(home)


@in_a_folder
def test_a_host_whose_segment_was_deleted_writes_on_through_the_acknowledgement(home):
    server = home.drop("probe").stdio("--only", "probe")
    delete_segment(home, receipt(server.call("probe-remember", {"text": "x"}))["request_id"])
    results = [server.call("probe-remember", {"text": "x"})]
    acknowledge(home)
    results.append(server.call("probe-remember", {"text": "x"}))
    server.stop()
    assert request_ids(calls(home)) == [receipt(result)["request_id"] for result in results]
    assert REASON in acknowledged(home)


def test_what_one_member_acknowledges_holds_for_the_whole_cluster(cluster):
    write_stream(cluster.home())
    cluster.query("DELETE FROM journal_files WHERE name <> 'index.jsonl'")
    hosts = cluster.hosts(2, "--no-auth", "--only", "probe", guests=["probe"])
    acknowledge(hosts[0].home)
    hosts[1].home.run("receipts", "prune", "--before", boundary())
    ids = [receipt(host.call("probe-remember", {"text": "x"}))["request_id"] for host in hosts]
    newcomer = cluster.home()
    assert REASON in acknowledged(newcomer) and sorted(request_ids(calls(newcomer))) == sorted(ids)
