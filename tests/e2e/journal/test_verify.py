"""`receipts verify` on each kind of damage, and on what a crash leaves."""

import json
import re
import shutil

import pytest

from support.harness import lasting_home, request
from support.stored_journal import calls, damage, folder, is_seal, lines_of, request_ids, segments


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = lasting_home(tmp_path_factory).drop("probe")
    home.key("first")
    server = home.stdio("--only", "probe")
    try:
        for _ in range(4):
            server.call("probe-remember", {"text": "x"})
            server.send([request("tools/call", {"name": "probe-recall"}) for _ in range(30)])
            server.receive(lambda message: isinstance(message, list))
        server.call("probe-remember", {"text": "x"})
    finally:
        server.stop()
    home.key("last")
    return home


@pytest.fixture
def segment(home, original):
    """The server's segment, in this test's own copy of the journal."""
    shutil.copytree(original.path / "data", home.path / "data")
    assert damage(home) == []
    return max(segments(home), key=lambda path: path.stat().st_size)


def landmarks(lines):
    """For the largest batch that is not the first: an entry in its middle, its first line, and its seal."""
    seals = [index for index, line in enumerate(lines) if is_seal(line)]
    before, seal = max(zip(seals, seals[1:], strict=False), key=lambda pair: pair[1] - pair[0])
    assert seal - before > 3
    return before + 2, before + 1, seal


def splice(lines, index, removed, *added):
    """Changes `lines`, and returns the index at which the damage starts."""
    lines[index : index + removed] = added
    return index


def edit(lines, index, old, new):
    changed = re.sub(old, new, lines[index], count=1)
    assert changed != lines[index]
    return splice(lines, index, 1, changed)


def flip(member):
    return rb'(?<="%s":")(.)' % member, lambda found: b"1" if found[1] == b"0" else b"0"


# Each gets the lines, an entry's index, and those of its batch's first line and seal.
DAMAGE = {
    "an edited entry": (lambda ls, at, first, seal: edit(ls, at, b'"local"', b'"other"'), "was edited"),
    "a space in an entry": (lambda ls, at, first, seal: edit(ls, at, b',"at"', b', "at"'), "was edited"),
    "a garbled entry": (lambda ls, at, first, seal: splice(ls, at, 1, b"\xff\x00\xfe\n"), "was edited"),
    "a removed entry": (lambda ls, at, first, seal: splice(ls, at, 1), "was removed"),
    "a batch's last entry removed": (lambda ls, at, first, seal: splice(ls, seal - 1, 1), "was removed"),
    "an inserted entry": (lambda ls, at, first, seal: splice(ls, at, 0, ls[at - 1]), "inserted"),
    "an empty line": (lambda ls, at, first, seal: splice(ls, at, 0, b"\n"), "inserted"),
    "swapped entries": (lambda ls, at, first, seal: splice(ls, at, 2, ls[at + 1], ls[at]), "reordered"),
    "a removed seal": (lambda ls, at, first, seal: splice(ls, seal, 1) and first, "a seal removed"),
    "a removed batch": (lambda ls, at, first, seal: splice(ls, first, seal + 1 - first), "was removed"),
    "the first batches removed": (lambda ls, at, first, seal: splice(ls, 0, first), "was removed"),
    "a repeated batch": (lambda ls, at, first, seal: splice(ls, seal + 1, 0, *ls[first : seal + 1]), "not follow"),
    "an edited root": (lambda ls, at, first, seal: edit(ls, seal, *flip(b"root")), "seal was edited"),
    "an edited signature": (lambda ls, at, first, seal: edit(ls, seal, *flip(b"sig")), "seal was edited"),
    "edited marks": (lambda ls, at, first, seal: edit(ls, seal, *flip(b"marks")), "seal was edited"),
    "a member added to a seal": (lambda ls, at, first, seal: edit(ls, seal, b"}", b',"x":1}'), "seal was edited"),
    "an entry after the close": (lambda ls, at, first, seal: splice(ls, len(ls), 0, ls[at]), "inserted"),
    "a disguised last seal": (lambda ls, at, first, seal: edit(ls, len(ls) - 1, b"seal", b"sael"), "edited seal"),
}


@pytest.mark.parametrize(("spoil", "told"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_found_at_its_file_and_line(home, segment, spoil, told):
    lines = lines_of(segment)
    index = spoil(lines, *landmarks(lines))
    segment.write_bytes(b"".join(lines))
    found = damage(home)
    assert found and found[0].startswith(f"{segment}:{index + 1}: ") and told in found[0]
    assert len(found) <= 2


def test_an_edited_entry_is_named_by_its_number(home, segment):
    lines = lines_of(segment)
    index = edit(lines, landmarks(lines)[0], b'"ok":true', b'"ok":false')
    segment.write_bytes(b"".join(lines))
    assert damage(home) == [f"{segment}:{index + 1}: entry {json.loads(lines[index])['seq']} was edited"]


def test_a_missing_stream_is_named(home, segment):
    segment.unlink()
    assert damage(home) == [f"{segment}: this segment is missing"]


def test_a_stream_cannot_stand_in_for_another(home, segment):
    shutil.copy(next(path for path in segments(home) if path != segment), segment)
    assert "belongs in another file" in damage(home)[0]


def test_a_stream_removed_with_its_index_line_is_found(home, segment):
    index = folder(home) / "index.jsonl"
    lines = lines_of(index)
    [removed] = [number for number, line in enumerate(lines) if segment.name.split(".")[0].encode() in line]
    index.write_bytes(b"".join(lines[:removed] + lines[removed + 1 :]))
    segment.unlink()
    assert damage(home) == [f"{index}:{removed + 1}: a line before this one was removed, edited or moved"]


def test_an_edited_or_missing_index_is_found(home, segment):
    index = folder(home) / "index.jsonl"
    index.write_bytes(index.read_bytes().replace(b'"batch":1', b'"batch":2', 1))
    assert any(line.startswith(f"{index}:1: this line was edited") for line in damage(home))
    index.unlink()
    assert sum("is not in the index" in line for line in damage(home)) == len(segments(home)) > 2


def test_a_journal_from_another_host_does_not_verify_under_our_key(home, segment, make_home):
    (other := make_home()).key("key")
    ours = json.loads(home.run("receipts", "checkpoint").stdout)["public_key"]
    assert damage(home, "--public-key", ours) == []
    assert "another key" in damage(other, "--public-key", ours)[0]
    shutil.rmtree(folder(home))
    shutil.copytree(folder(other), folder(home))
    assert "another key" in damage(home)[0]


def test_a_copy_without_the_private_key_verifies(home, segment):
    (home.path / "data/signing.key").unlink()
    assert damage(home) == []


# Each gets an unsealed batch's entries and its seal.
TAILS = {
    "half an entry": lambda entries, seal: entries[:40],
    "entries and no seal": lambda entries, seal: entries,
    "half a seal": lambda entries, seal: entries + seal[:100],
    "a seal with no line end": lambda entries, seal: entries + seal[:-1],
    "zeros": lambda entries, seal: entries[:40] + bytes(4096),
}


@pytest.mark.parametrize("tear", TAILS.values(), ids=TAILS)
def test_a_torn_tail_is_not_damage_and_is_not_listed(home, segment, tear):
    lines = lines_of(segment)
    _, first, seal = landmarks(lines)
    segment.write_bytes(b"".join(lines[:first]) + tear(b"".join(lines[first:seal]), lines[seal]))
    assert damage(home) == []
    assert f"note: {segment}:{first + 1}: an unsealed tail" in home.run("receipts", "verify").stdout
    assert json.loads(lines[first + 1])["receipt"]["request_id"] not in request_ids(calls(home))
    home.key("afterwards")
    assert damage(home) == []


def test_a_torn_index_line_is_not_damage_and_is_written_over(home, segment):
    with (folder(home) / "index.jsonl").open("ab") as index:
        index.write(b'{"kind":"index","form')
    assert damage(home) == []
    home.key("afterwards")
    assert damage(home) == [] and home.entries("--kind", "key_added")[-1]["name"] == "afterwards"
