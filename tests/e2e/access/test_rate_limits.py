"""429s, for keys and for anonymous callers."""

import http.client
import json
import time

from support.harness import PATIENCE, eventually, request

PING = json.dumps(request("ping"))


def serve(home, config=""):
    return home.drop("echo").configure(config).http("--only", "echo")


def statuses(server, count, token=None):
    return [server.status_for(token) for _ in range(count)]


def test_a_key_past_its_rate_gets_429_and_others_do_not(home):
    limited, twin = (home.key(name, "--rate", "3/hour", "--user", "ann") for name in ("limited", "twin"))
    server = serve(home)
    assert statuses(server, 5, limited) == [200, 200, 200, 429, 429]
    assert 1000 < int(server.post("tools/list", token=limited).headers["Retry-After"]) <= 1200
    assert statuses(server, 3, twin) == [200] * 3
    assert set(statuses(server, 150, home.key("unlimited"))) == {200}
    # That new key made the host read the file again.
    assert statuses(server, 1, limited) == [429]


def test_a_caller_who_waits_as_told_is_served_again(home):
    server, token = serve(home), home.key("key", "--rate", "2/s")
    refusal = eventually(lambda: (answer := server.post("tools/list", token=token)).status == 429 and answer)
    time.sleep(int(refusal.headers["Retry-After"]))
    assert statuses(server, 1, token) == [200]


def test_each_request_of_a_batch_counts(home):
    server, token = serve(home), home.key("key", "--rate", "5/hour")
    batch = [request("ping") for _ in range(3)]
    assert [server.fetch("POST", "/mcp", batch, token=token).status for _ in range(2)] == [200, 429]


def test_wrong_secrets_do_not_use_up_a_keys_rate(home):
    server, token = serve(home), home.key("key", "--rate", "2/hour")
    assert statuses(server, 4, token[:14] + "A" * 43) + statuses(server, 2, token) == [401] * 4 + [200] * 2


def test_anonymous_callers_have_bursts_of_100_by_default(home):
    server = serve(home, '[http]\nanonymous = { servers = ["echo"] }')
    assert statuses(server, 100) == [200] * 100
    # The allowance refills meanwhile, so this asks for far more than a slow machine could earn.
    answers = [server.fetch("POST", "/mcp", [request("ping") for _ in range(50)]) for _ in range(20)]
    assert (429, "1") in [(answer.status, answer.headers["Retry-After"]) for answer in answers]


def test_anonymous_callers_are_limited_by_their_own_address(home):
    server = serve(home, '[http]\nanonymous = { servers = ["echo"], rate = "2/hour" }')

    def status_from(address, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", server.port, PATIENCE, source_address=(address, 0))
        try:
            connection.request("POST", "/mcp", PING, headers or {})
            return connection.getresponse().status
        finally:
            connection.close()

    assert [status_from("127.0.0.1") for _ in range(3)] == [200, 200, 429]
    assert status_from("127.0.0.1", {"X-Forwarded-For": "127.0.0.3"}) == 429
    assert status_from("127.0.0.2") == 200
    assert statuses(server, 1, home.key("key")) == [200]
