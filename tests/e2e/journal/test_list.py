"""`receipts list`: filters and following."""

import json
import subprocess

import pytest

from support.harness import eventually, lasting_home, receipt
from support.stored_journal import boundary, calls, request_ids


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A home with five calls, their ids, and a time between the second and third."""
    home = lasting_home(tmp_path_factory).drop("echo").drop("probe")
    ann, bob = home.key("ann"), home.key("phone", "--user", "bob")
    server = home.http("--only", "echo,probe")
    try:
        results = [server.call("echo-echo", {"text": "hi"}, token=ann), server.call("probe-trap", token=bob)]
        middle = boundary()
        results += [server.call("probe-remember", {"text": text}, token=ann) for text in ("x", 5)]
        results += [server.call("probe-recall", token=bob)]
    finally:
        server.stop()
    return home, [receipt(result)["request_id"] for result in results], middle


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("", "01234"),
        ("--caller bob", "14"),
        ("--caller phone", ""),
        ("--server echo", "0"),
        ("--tool probe-re*", "234"),
        ("--tool probe", ""),
        ("--outcome ok", "024"),
        ("--outcome error", "1"),
        ("--outcome refused", "3"),
        ("--caller ann --server probe --outcome ok", "2"),
        ("--since {middle}", "234"),
        ("--until {middle}", "01"),
        ("--since 1day --until now", "01234"),
        ("--since 2000-01-01 --until 2999-01-01T00:00:00+02:00", "01234"),
        ("--until 1day", ""),
        ("-n 2", "34"),
        ("-n 1 --caller ann", "3"),
    ],
)
def test_filters_choose_entries(history, flags, shown):
    home, ids, middle = history
    assert request_ids(calls(home, *flags.format(middle=middle).split())) == [ids[int(index)] for index in shown]


def test_since_includes_its_time_and_until_does_not(history):
    home, ids, _ = history
    at = calls(home)[2]["at"]
    assert ids[2] in request_ids(calls(home, "--since", at))
    assert ids[2] not in request_ids(calls(home, "--until", at))


def test_the_plain_listing_has_a_line_for_each_entry(history):
    home, ids, _ = history
    lines = home.run("receipts", "list").stdout.splitlines()
    assert len(lines) == len(home.entries())
    assert lines[-3].split()[1:] == [ids[2], "ok", "ann", "write", "probe-remember"]


@pytest.mark.parametrize(
    ("flags", "told"),
    [("--since 01/02/2027", "year first"), ("--until 2027-02-30", "year first"), ("--outcome fine", "refused")],
)
def test_a_filter_that_cannot_be_read_is_an_error(history, flags, told):
    done = history[0].run("receipts", "list", *flags.split(), check=False)
    assert done.returncode != 0 and told in done.stderr


def test_an_empty_home_lists_nothing_and_verifies(home):
    assert home.entries() == [] and "empty" in home.run("receipts", "verify").stdout


def test_follow_prints_each_entry_once_from_old_and_new_processes(home, tmp_path):
    home.drop("echo").drop("probe")
    first = home.stdio("--only", "echo,probe")
    results = [first.call("probe-remember", {"text": "before"})]

    def printed():
        return request_ids(map(json.loads, (tmp_path / "out").read_text().split("\n")[:-1]))

    with (tmp_path / "out").open("w") as out:
        command = home.command("receipts", "list", "--follow", "--json", "--server", "probe")
        follower = subprocess.Popen(command, stdout=out)
    try:
        eventually(printed)
        first.call("echo-echo", {"text": "filtered out"})
        for call in (
            lambda: first.call("probe-recall"),
            lambda: home.call("probe-remember", {"text": "new stream"}, "--only", "probe"),
            lambda: first.call("probe-remember", {"text": "after"}),
        ):
            results.append(call())
            eventually(lambda: len(printed()) >= len(results))
    finally:
        follower.kill()
        follower.wait()
    assert printed() == [receipt(result)["request_id"] for result in results]
