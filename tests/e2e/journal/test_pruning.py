"""Pruning works when it is needed most, frees all that it should, and takes nothing that is new."""

import pytest

from support.harness import eventually, receipt, request
from support.postgres_server import query
from support.stored_journal import boundary, calls, damage, folder, remember, request_ids, segments

pytestmark = pytest.mark.engines("sqlite", "postgres")

ONLY = ("--only", "probe")
YEARS_AGO, A_YEAR_AGO, RIGHT = "-800d", "-400d", "+0"


@pytest.fixture
def small(small_home):
    return small_home.drop("probe")


def write_once(home, env=None):
    """A write in a stream of its own."""
    return receipt(home.drop("probe").call("probe-remember", {"text": "x"}, *ONLY, env=env))["request_id"]


def read_many(server, count):
    """The closing write puts them all on disk."""
    for _ in range(count // 100):
        server.send([request("tools/call", {"name": "probe-recall"}) for _ in range(100)])
        server.receive(lambda message: isinstance(message, list))
    return remember(server)


def prune(home, before):
    """The calls that are left."""
    home.run("receipts", "prune", "--before", before)
    assert damage(home) == []
    return request_ids(calls(home))


def index_size(home):
    if home.engine == "postgres":
        return query(home.cluster, "SELECT sum(length(bytes)) FROM journal_chunks WHERE file = 'index.jsonl'")[0][0]
    return (folder(home) / "index.jsonl").stat().st_size


def test_many_old_streams_are_pruned_on_a_full_disk_each_time_that_it_fills(small):
    for _ in range(2):
        for _ in range(20):
            write_once(small)
        cut, new = boundary(), write_once(small)
        small.disk.fill()
        assert prune(small, cut) == [new]
        small.disk.free()
    assert len(small.entries("--kind", "pruned")) == 1


@pytest.mark.parametrize("kept", [500, 12_000])
def test_the_old_part_of_a_segment_is_pruned_on_a_full_disk(small, kept):
    server = small.stdio(*ONLY)
    read_many(server, 3000)
    cut, last = boundary(), read_many(server, kept)
    server.stop()
    assert len(segments(small)) == 1
    small.disk.fill()
    left = prune(small, cut)
    assert len(left) == kept + 1 and last in left
    assert receipt(small.call("probe-remember", {"text": "x"}, *ONLY))["ok"]


def test_a_running_host_takes_writes_again_once_a_prune_has_made_room(small):
    earlier = small.stdio(*ONLY)
    read_many(earlier, 3000)
    earlier.stop()
    cut, server = boundary(), small.http(*ONLY, "--no-auth")
    first = remember(server)
    small.disk.fill()
    eventually(lambda: server.call("probe-remember", {"text": "x"}).get("isError"))
    assert first in prune(small, cut)
    eventually(lambda: not server.call("probe-remember", {"text": "x"}).get("isError"))
    assert damage(small) == []


def test_the_index_shrinks_and_an_older_checkpoint_still_verifies(home, tmp_path):
    for _ in range(20):
        write_once(home)
    cut, new = boundary(), write_once(home)
    (checkpoint := tmp_path / "checkpoint.json").write_text(home.run("receipts", "checkpoint").stdout)
    before = index_size(home)
    assert prune(home, cut) == [new]
    assert index_size(home) < before / 3
    assert "note: " in home.run("receipts", "verify", "--checkpoint", checkpoint).stdout


def test_a_running_host_writes_on_after_the_index_has_shrunk(home):
    for _ in range(3):
        write_once(home)
    cut, server = boundary(), home.stdio(*ONLY)
    new = [remember(server)]
    assert prune(home, cut) == new
    new += [remember(server), write_once(home)]
    server.stop()
    assert request_ids(calls(home)) == new and damage(home) == []


@pytest.mark.engines("sqlite")
def test_a_shrunken_index_still_shows_that_a_kept_stream_is_missing(home):
    write_once(home)
    cut, new = boundary(), write_once(home)
    assert prune(home, cut) == [new]
    [segment] = [path for path in segments(home) if new in path.read_text()]
    segment.unlink()
    assert damage(home) == [f"{segment}: this segment is missing"]


@pytest.mark.parametrize("wrong", [A_YEAR_AGO, "@2001-01-01 00:00:00"])
def test_a_new_stream_is_kept_although_its_clock_was_behind(home, clock, wrong):
    write_once(home, clock.set(YEARS_AGO))
    new = [write_once(home), write_once(home, clock.set(wrong))]
    assert sorted(prune(home, "30d")) == sorted(new)

    write_once(home)
    assert prune(home, boundary()) == []


def test_a_first_stream_from_before_2010_is_kept_until_a_believable_one_is_old(home, clock):
    new = [write_once(home, clock.set("@2001-01-01 00:00:00"))]
    assert prune(home, "30d") == new
    new.append(write_once(home))
    assert prune(home, "30d") == new
    assert prune(home, boundary()) == []


def test_new_batches_are_kept_although_the_clock_went_back_while_their_host_ran(home, clock):
    server = home.drop("probe").stdio(*ONLY, env=clock.set(A_YEAR_AGO))
    old = remember(server)
    # The last old batch stays, to show the next prune that the clock went back after it.
    remember(server)
    clock.set(YEARS_AGO)
    undated = remember(server)
    clock.set(RIGHT)
    new = remember(server)
    server.stop()
    assert len(calls(home, "--until", "30d")) == 3
    left = prune(home, "30d")
    assert undated in left and new in left and old not in left


def test_a_host_with_a_retention_setting_prunes_when_it_starts(home, clock):
    write_once(home, clock.set(A_YEAR_AGO))
    recent = write_once(home, clock.set("-80d"))
    server = home.configure('[journal]\nkeep = "90d"\n').stdio(*ONLY)
    eventually(lambda: home.entries("--kind", "pruned"))
    new = remember(server)
    assert request_ids(calls(home)) == [recent, new] and damage(home) == []


def test_a_host_with_a_retention_setting_goes_on_pruning(home):
    server = home.drop("probe").configure('[journal]\nkeep = "1s"\n').stdio(*ONLY)
    remember(server)
    aging = write_once(home)
    eventually(lambda: aging not in request_ids(calls(home)))
    assert receipt(server.call("probe-remember", {"text": "x"}))["ok"]
    assert server.stop() == 0 and damage(home) == []
