"""A clock that is set back revives no expired key."""

import subprocess
import time

import pytest
from harness import eventually, program

MINUTE, HOUR = 60, 3600


class Clock:
    """The wall clock of the hosts that are started with `env`. Their monotonic clock stays true."""

    def __init__(self, file):
        library = subprocess.check_output([program("faketime"), "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True)
        self.file = file
        self.env = {
            "LD_PRELOAD": library.strip(),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set(0)

    def set(self, seconds_ahead):
        (staged := self.file.with_suffix(".staged")).write_text(f"{seconds_ahead:+}\n")
        staged.replace(self.file)


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path / "clock")


@pytest.fixture
def serve(home, clock):
    yield lambda: home.drop("echo").http("--only", "echo", env=clock.env)
    # In good order, so that libfaketime removes its shared memory.
    for server in home.servers:
        server.stop()


def statuses(server, *tokens):
    return [server.post("tools/list", token=token).status for token in tokens]


def test_an_expired_key_stays_expired_in_a_running_host_and_after_a_restart(home, clock, serve):
    tokens = home.key("brief", "--expires", "1h"), home.key("long", "--expires", "1d"), home.key("lasting")
    server = serve()
    assert statuses(server, *tokens) == [200, 200, 200]
    clock.set(2 * HOUR)
    assert statuses(server, *tokens) == [401, 200, 200]
    clock.set(0)
    assert statuses(server, *tokens) == [401, 200, 200]

    # Nor does reading the keys again revive it.
    newer = home.key("newer", "--expires", "1h")
    eventually(lambda: statuses(server, newer) == [200])
    assert statuses(server, *tokens) == [401, 200, 200]
    assert server.stop() == 0
    assert statuses(serve(), *tokens) == [401, 200, 200]


def test_a_key_that_had_expired_when_a_host_started_stays_expired_for_the_next(home, clock, serve):
    token = home.key("brief", "--expires", "1h")
    clock.set(2 * HOUR)
    server = serve()
    assert statuses(server, token) == [401]
    eventually((home.path / "data/expired-keys.json").exists, 20)
    server.stop()
    clock.set(0)
    assert statuses(serve(), token) == [401]


def test_a_key_that_expired_while_nobody_used_it_stays_expired(home, clock, serve):
    server = serve()
    token = home.key("brief", "--expires", "1s")
    time.sleep(2)
    clock.set(-MINUTE)
    assert statuses(server, token) == [401]


def test_a_key_that_expires_is_refused_while_the_clock_is_long_before_its_making(home, clock, serve):
    tokens = home.key("brief", "--expires", "1h"), home.key("lasting")
    server = serve()
    for offset, expected in [(-2 * MINUTE, 200), (-10 * MINUTE, 401), (0, 200)]:
        clock.set(offset)
        assert statuses(server, *tokens) == [expected, 200], offset
