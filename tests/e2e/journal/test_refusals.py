"""Past a budget, refused calls are counted, so that they cannot fill the disk."""

import time
from collections import Counter

import pytest

from support.harness import request
from support.stored_journal import calls, damage, entry_for, stored_bytes

# An entry holds this name twice, and each character takes six bytes there.
LONGEST = {"name": "\x01" * 128}
REFUSALS = {
    "an unknown tool": LONGEST,
    "invalid arguments": {"name": "echo-echo", "arguments": {"text": 5}},
    "no approval": {"name": "probe-remember", "arguments": {"text": "x"}},
}


def serve(home):
    config = 'approve = ["probe-remember"]\n[http]\nanonymous = { servers = ["echo"], rate = "10000/s" }\n'
    return home.drop("echo").drop("probe").configure(config).http("--only", "echo,probe")


def flood(server, token, count, params=LONGEST):
    for _ in range(count // 100):
        answers = server.fetch("POST", "/mcp", [request("tools/call", params) for _ in range(100)], token=token).json()
        assert len(answers) == 100 and all("error" in each or each["result"]["isError"] for each in answers)


def counted(home):
    """How many refusals were only counted, in all and by user."""
    entries = home.entries("--kind", "refused_calls")
    assert len(entries) <= 3
    return sum(entry["count"] for entry in entries), sum((Counter(entry["callers"]) for entry in entries), Counter())


@pytest.mark.parametrize("params", REFUSALS.values(), ids=REFUSALS)
def test_a_keys_refusals_are_counted_after_the_first_500(home, params):
    token, began = home.key("laptop", "--user", "ann"), time.monotonic()
    flood(server := serve(home), token, 1500, params)
    server.stop()
    in_full = len(calls(home, "--outcome", "refused"))
    assert 500 <= in_full <= 501 + (time.monotonic() - began) / 10
    assert counted(home) == (1500 - in_full, {"ann": 1500 - in_full})
    assert damage(home) == []


def test_anonymous_refusals_stop_growing_the_journal(home):
    flood(server := serve(home), None, 3000)
    server.stop()
    assert len(stored_bytes(home)) < 600 * 2300
    assert len(calls(home)) + counted(home)[0] == 3000


def test_a_flood_hides_neither_anothers_refusal_nor_a_call_that_ran(home):
    flooder, other = home.key("flooder"), home.key("other")
    flood(server := serve(home), flooder, 3000)
    for tool, token, outcome in [
        ("probe-remember", other, "refused"),
        ("echo-echo", flooder, "ok"),
        ("probe-trap", flooder, "error"),
    ]:
        arguments = {} if tool == "probe-trap" else {"text": "x"}
        assert entry_for(home, server.call(tool, arguments, token=token))["outcome"] == outcome
    server.stop()
    assert list(counted(home)[1]) == ["flooder"]


def test_many_callers_together_are_held_to_the_hosts_budget(home):
    tokens, began = {f"user{index}": home.key(f"user{index}") for index in range(8)}, time.monotonic()
    server = serve(home)
    for token in tokens.values():
        flood(server, token, 400)
    server.stop()
    in_full = Counter(entry["receipt"]["caller"] for entry in calls(home))
    assert 2000 <= in_full.total() <= 2001 + (time.monotonic() - began) / 2
    assert in_full + counted(home)[1] == dict.fromkeys(tokens, 400)
