"""A session at a remote server is ended once it is not needed, and a server that asks for a pause gets it."""

import email.utils
import time

import pytest

from support.harness import PATIENCE, error, eventually
from support.sandboxed import code, configure, said
from support.upstream_servers import front, saying, upstream


def session_of_last_call(mock):
    return mock.requests("tools/call")[-1].headers["Mcp-Session-Id"]


@pytest.mark.parametrize("command", [["tools"], ["call", "up-work"], ["inspect", "up"], ["doctor"]], ids=" ".join)
def test_a_command_leaves_no_session_behind(home, mock, command):
    configure(home, up=upstream(mock.url)).run(*command, check=False)
    assert (bool(mock.requests("initialize")), mock.sessions) == (True, set())


def test_installing_leaves_no_session_behind(home, mock):
    home.run("install", mock.url)
    assert (bool(mock.requests("initialize")), mock.sessions) == (True, set())


@pytest.mark.parametrize("ending", ["its client leaves", "it is told to stop"])
def test_a_host_that_stops_ends_its_sessions(home, mock, ending):
    said((host := front(home, mock.url)).call("up-work"))
    assert mock.sessions
    host.process.stdin.close() if ending == "its client leaves" else host.process.terminate()
    assert (host.process.wait(PATIENCE), mock.sessions) == (0, set())


@pytest.mark.parametrize("settings", [{"limits": {"idle": "200ms"}}, {"isolation": "call"}], ids=["idle", "one call"])
def test_a_session_that_is_kept_no_longer_is_ended(home, mock, settings):
    host = front(home, mock.url, **settings)
    for _ in range(2):
        said(host.call("up-work"))
        eventually(lambda: session_of_last_call(mock) not in mock.sessions)


@pytest.mark.parametrize(
    "command", [["key", "revoke", "ada"], ["remove", "up"], ["grant", "up", "sampling"]], ids=" ".join
)
def test_a_session_ends_with_its_key_or_its_settings(home, mock, command):
    key = configure(home, up=upstream(mock.url)).key("ada")
    said(home.http("--only", "up").call("up-work", token=key))
    assert session_of_last_call(mock) in mock.sessions
    home.run(*command)
    eventually(lambda: session_of_last_call(mock) not in mock.sessions)


def test_a_session_is_ended_after_a_timeout(home, mock):
    mock.on_call = lambda exchange: exchange.hang()
    assert code(front(home, mock.url, limits={"time": "1s"}).call("up-work")) == "TIMEOUT"
    eventually(lambda: session_of_last_call(mock) not in mock.sessions)


def refuse_once(mock, status, pause):
    """Refuses the next call, and returns the list that gets the time of each."""
    times = []

    def work(exchange):
        times.append(time.monotonic())
        exchange.result(saying("done")) if times[1:] else exchange.answer(b"", status, **{"Retry-After": pause()})

    mock.on_call = work
    return times


@pytest.mark.parametrize(
    "pause", [lambda: "1", lambda: email.utils.formatdate(time.time() + 2.1, usegmt=True)], ids=["seconds", "a date"]
)
def test_a_short_pause_after_429_is_waited_out(home, mock, pause):
    times = refuse_once(mock, 429, pause)
    assert said(front(home, mock.url).call("up-work")) == "done"
    assert (len(times), times[1] - times[0] >= 1) == (2, True)


def test_after_503_the_call_is_not_sent_again_and_the_next_one_waits(home, mock):
    times, host = refuse_once(mock, 503, lambda: "1"), front(home, mock.url)
    assert (code(host.call("up-work")), len(times)) == ("UPSTREAM_UNAVAILABLE", 1)
    assert said(host.call("up-work")) == "done"
    assert times[1] - times[0] >= 1


def test_during_a_long_pause_calls_fail_without_being_sent(home, mock):
    times, host = refuse_once(mock, 429, lambda: "120"), front(home, mock.url)
    for _ in range(2):
        failure = error(host.call("up-work"))
        assert (failure["code"], "seconds are left" in failure["message"]) == ("UPSTREAM_UNAVAILABLE", True)
    assert (len(times), "up-work" in host.tools()) == (1, True)


@pytest.mark.parametrize(("headers", "tries"), [({"Retry-After": "0"}, 3), ({"Retry-After": "soon"}, 1), ({}, 1)])
def test_a_server_that_keeps_answering_429_is_given_up(home, mock, headers, tries):
    mock.on_call = lambda exchange: exchange.answer(b"", 429, **headers)
    assert (code(front(home, mock.url).call("up-work")), len(mock.requests("tools/call"))) == (
        "UPSTREAM_UNAVAILABLE",
        tries,
    )


def test_the_old_binding_is_not_led_to_another_origin(home, make_mock):
    old, other = make_mock(), make_mock()
    old.instead = lambda exchange: exchange.answer(b"", 405)
    old.on_get = lambda exchange: exchange.events(f"event: endpoint\ndata: {other.url}\n\n".encode())
    assert (
        "up-work"
        not in configure(home, up=upstream(old.url, net=[old.origin, other.origin])).run("tools", check=False).stdout
    )
    assert (bool(old.seen), other.seen) == (True, [])
