"""A clock that is set back revives no expired key."""

import time

import pytest

from support.harness import eventually

MINUTE, HOUR = 60, 3600


@pytest.fixture
def serve(home, clock):
    yield lambda: home.drop("echo").http("--only", "echo", env=clock.env)
    # In good order, so that libfaketime removes its shared memory.
    for server in home.servers:
        server.stop()


def statuses(server, *tokens):
    return [server.status_for(token) for token in tokens]


def test_an_expired_key_stays_expired_in_a_running_host_and_after_a_restart(home, clock, serve):
    tokens = home.key("brief", "--expires", "1h"), home.key("long", "--expires", "1d"), home.key("lasting")
    server = serve()
    assert statuses(server, *tokens) == [200, 200, 200]
    clock.set(f"{2 * HOUR:+}")
    assert statuses(server, *tokens) == [401, 200, 200]
    clock.set("+0")
    assert statuses(server, *tokens) == [401, 200, 200]

    # Nor does reading the keys again revive it.
    newer = home.key("newer", "--expires", "1h")
    eventually(lambda: statuses(server, newer) == [200])
    assert statuses(server, *tokens) == [401, 200, 200]
    assert server.stop() == 0
    assert statuses(serve(), *tokens) == [401, 200, 200]


def test_a_key_that_had_expired_when_a_host_started_stays_expired_for_the_next(home, clock, serve):
    token = home.key("brief", "--expires", "1h")
    clock.set(f"{2 * HOUR:+}")
    server = serve()
    assert statuses(server, token) == [401]
    eventually((home.path / "data/expired-keys.json").exists, 20)
    server.stop()
    clock.set("+0")
    assert statuses(serve(), token) == [401]


def test_a_key_that_expired_while_nobody_used_it_stays_expired(home, clock, serve):
    server = serve()
    token = home.key("brief", "--expires", "1s")
    time.sleep(2)
    clock.set(f"{-MINUTE:+}")
    assert statuses(server, token) == [401]


def test_a_key_that_expires_is_refused_while_the_clock_is_long_before_its_making(home, clock, serve):
    tokens = home.key("brief", "--expires", "1h"), home.key("lasting")
    server = serve()
    for offset, expected in [(-2 * MINUTE, 200), (-10 * MINUTE, 401), (0, 200)]:
        clock.set(f"{offset:+}")
        assert statuses(server, *tokens) == [expected, 200], offset
