"""A stream that outgrows its first segment."""

import json
import os
import shutil

import pytest

from support.harness import lasting_home, receipt, request
from support.stored_journal import boundary, calls, damage, folder, request_ids, segments

SEGMENT_BYTES = 64 << 20


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A home with one stream of two segments, a time in the second, and the id of a call after it."""
    home = lasting_home(tmp_path_factory).drop("probe").drop("puppet")
    server = home.stdio("--only", "probe,puppet")
    # An entry holds its error, and each of these characters takes six bytes there.
    arguments = {"steps": [{"fail": ["FAILED", "\x01" * 300]}]}
    failing = [request("tools/call", {"name": "puppet-read", "arguments": arguments}) for _ in range(50)]
    try:
        while len(segments(home)) < 2:
            assert sum(path.stat().st_size for path in segments(home)) < 2 * SEGMENT_BYTES, "it never rotated"
            for _ in range(20):
                server.send(failing)
            for _ in range(20):
                server.receive(lambda message: isinstance(message, list))
        server.call("probe-remember", {"text": "x"})
        late = boundary()
        last = receipt(server.call("probe-remember", {"text": "x"}))["request_id"]
    finally:
        server.stop()
    yield home, late, last
    shutil.rmtree(folder(home))


@pytest.fixture
def pair(home, original):
    shutil.copytree(original[0].path / "data", home.path / "data")
    yield segments(home)
    shutil.rmtree(folder(home))


def test_a_full_segment_is_followed_by_the_next_in_one_chain(original):
    home, late, last = original
    first, second = segments(home)
    assert first.name.replace("000001", "000002") == second.name
    assert SEGMENT_BYTES <= first.stat().st_size < SEGMENT_BYTES * 1.25
    assert damage(home) == []
    assert request_ids(calls(home, "--since", late)) == [last]
    assert json.loads(home.run("receipts", "prove", last).stdout)["seal"]["segment"] == 2


@pytest.mark.parametrize("index", [0, 1])
def test_a_missing_segment_is_named(home, pair, index):
    pair[index].unlink()
    assert damage(home) == [f"{pair[index]}: this segment is missing"]


def test_a_segment_cut_short_is_damage_when_another_follows(home, pair):
    os.truncate(pair[0], 1 << 20)
    (found,) = damage(home)
    assert found.startswith(f"{pair[0]}:") and "the end of this segment was removed" in found


def test_pruning_removes_whole_segments_and_part_of_one(home, pair, original):
    _, late, last = original
    home.run("receipts", "prune", "--before", late)
    assert not pair[0].exists() and damage(home) == []
    assert request_ids(calls(home)) == [last]
