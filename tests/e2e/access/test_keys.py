"""Tokens, `keys.json`, and what a caller without a good token is told."""

import base64
import hashlib
import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from support.harness import eventually, text
from support.stored_keys import edit_key, stored_keys


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def server(home):
    return home.drop("echo").http("--only", "echo")


def test_a_token_is_printed_alone_and_stored_only_as_its_hash(home):
    printed = home.run("key", "create", "laptop").stdout
    key_id, secret = re.fullmatch(r"yard_([0-9a-f]{8})_([A-Za-z0-9_-]{43})\n", printed).groups()
    assert len(base64.urlsafe_b64decode(secret + "=")) == 32

    key = stored_keys(home)["laptop"]
    assert (key["id"], key["hash"]) == (key_id, hashlib.sha256(printed.strip().encode()).hexdigest())
    assert (key["user"], key["servers"]) == ("laptop", ["*"])
    assert stat.S_IMODE((home.path / "keys.json").stat().st_mode) == 0o600
    assert not [path for path in home.path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    for listing in (home.run("key", "list"), home.run("key", "list", "--json"), home.run("receipts", "list")):
        assert "laptop" in listing.stdout and secret not in listing.stdout and key["hash"] not in listing.stdout


def test_a_secret_may_hold_underscores(home, server):
    home.key("odd")
    token = f"yard_{stored_keys(home)['odd']['id']}_{'_a' * 21}_"
    edit_key(home, "odd", hash=hashlib.sha256(token.encode()).hexdigest())
    eventually(lambda: server.status_for(token) == 200)


def test_rewriting_a_loose_file_makes_it_private_again(home):
    home.key("first")
    (home.path / "keys.json").chmod(0o644)
    home.key("second")
    assert stat.S_IMODE((home.path / "keys.json").stat().st_mode) == 0o600


def test_concurrent_writers_lose_nothing_and_readers_never_see_half_a_file(home, server):
    steady = home.key("steady")
    for index in range(6):
        home.key(f"old{index}")

    def churn(index):
        token = home.key(f"new{index}")
        # Its first use makes the host a writer too.
        assert server.status_for(token) == 200
        if index < 6:
            home.run("key", "revoke", f"old{index}")

    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(churn, index) for index in range(16)]
        while not all(job.done() for job in jobs):
            assert "steady" in stored_keys(home) and server.status_for(steady) == 200
        for job in jobs:
            job.result()
    assert set(stored_keys(home)) == {"steady", *(f"new{index}" for index in range(16))}
    assert len(home.entries("--kind", "key_added")) == 23 and len(home.entries("--kind", "key_removed")) == 6


def test_creating_and_revoking_apply_to_a_running_host(home, server):
    token, other = home.key("laptop"), home.key("phone")
    assert text(server.call("echo-echo", {"text": "hi"}, token=token)) == "hi"
    home.run("key", "revoke", "laptop")
    eventually(lambda: server.status_for(token) == 401, seconds=10)
    assert server.status_for(other) == 200
    assert server.status_for(home.key("laptop")) == 200 and server.status_for(token) == 401


def test_a_key_stops_working_when_it_expires(home, server):
    lasting, brief = home.key("lasting", "--expires", "90d"), home.key("brief", "--expires", "1s")
    key = stored_keys(home)["lasting"]
    assert datetime.fromisoformat(key["expires"]) - datetime.fromisoformat(key["created"]) == timedelta(days=90)
    eventually(lambda: server.status_for(brief) == 401)
    assert server.status_for(lasting) == 200
    assert re.findall(r"^(\w+) .*\(expired\)", home.run("key", "list").stdout, re.MULTILINE) == ["brief"]


def test_last_used_is_refreshed_only_when_it_is_an_hour_old(home):
    tokens = {name: home.key(name) for name in ("recent", "idle", "stale", "fresh")}
    recent, stale = ago(minutes=50), ago(minutes=70)
    edit_key(home, "recent", lastUsed=recent)
    edit_key(home, "stale", lastUsed=stale)
    server = home.drop("echo").http("--only", "echo")
    assert server.status_for(tokens["idle"][:-4] + "AAAA") == 401
    assert [server.status_for(tokens[name]) for name in ("recent", "stale", "fresh")] == [200] * 3
    eventually(lambda: stored_keys(home)["fresh"]["lastUsed"])
    keys = stored_keys(home)
    assert (keys["recent"]["lastUsed"], keys["idle"]["lastUsed"]) == (recent, None)
    assert keys["stale"]["lastUsed"] > recent
    assert home.entries("--kind", "key_changed") == []


DAMAGE = {
    "empty": lambda good: "",
    "cut short": lambda good: good[: len(good) // 2],
    "not an object": lambda good: "[]",
    "a newer version": lambda good: good.replace('"version": 1', '"version": 2'),
    "a misspelt member": lambda good: good.replace('"expires"', '"expiers"'),
    "a short hash": lambda good: re.sub(r'("hash": ")..', r"\1", good),
    "a repeated id": lambda good: json.dumps({"version": 1, "keys": json.loads(good)["keys"] * 2}),
    "a bad glob": lambda good: good.replace('"tools": {}', '"tools": {"deny": ["["]}'),
}


@pytest.mark.parametrize("spoil", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_lets_no_one_in_and_is_never_overwritten(home, server, spoil):
    token, path = home.key("laptop"), home.path / "keys.json"
    assert server.status_for(token) == 200
    eventually(lambda: stored_keys(home)["laptop"]["lastUsed"])
    good = path.read_text()
    path.write_text(spoil(good))

    eventually(lambda: server.status_for(token) == 401 and "keys.json" in server.log)
    for command in (["create", "other"], ["revoke", "laptop"], ["list"]):
        done = home.run("key", *command, check=False)
        assert done.returncode != 0 and "keys.json" in done.stderr and done.stdout == ""
    assert path.read_text() == spoil(good)

    path.write_text(good)
    eventually(lambda: server.status_for(token) == 200)


def test_deleting_the_file_revokes_every_key(home, server):
    token = home.key("laptop")
    assert server.status_for(token) == 200
    eventually(lambda: stored_keys(home)["laptop"]["lastUsed"])
    (home.path / "keys.json").unlink()
    eventually(lambda: server.status_for(token) == 401)


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (["create", "taken"], "already a key named"),
        (["create", ""], "1 to 128 characters"),
        (["create", "two\nlines"], "control characters"),
        (["create", "local"], "--user local"),
        (["create", "oauth:ann"], "--user oauth:ann"),
        (["create", "new", "--servers", "notes-*"], "--allow"),
        (["create", "new", "--allow", "["], "glob"),
        (["create", "new", "--rate", "0/s"], "100/s"),
        (["create", "new", "--rate", "100"], "100/s"),
        (["create", "new", "--expires", "soon"], "--expires"),
        (["create", "new", "--expires", "99999years"], "too far away"),
        (["revoke", "takn"], "`taken`"),
    ],
)
def test_a_bad_key_command_says_why_and_changes_nothing(home, command, told):
    home.key("taken")
    done = home.run("key", *command, check=False)
    assert done.returncode != 0 and told in done.stderr and done.stdout == ""
    assert list(stored_keys(home)) == ["taken"]


def test_every_wrong_credential_gets_the_same_answer(home, server):
    token, other, revoked, expired = (home.key(name) for name in ("good", "other", "revoked", "expired"))
    home.run("key", "revoke", "revoked")
    edit_key(home, "expired", expires=ago(days=1))
    eventually(lambda: server.status_for(expired) == 401)
    wrong = [revoked, expired, token[:-1], token + "A", token[:14], token[:14] + other[14:], token.upper()]
    wrong += ["yard_00000000_" + token[14:], stored_keys(home)["good"]["hash"], "yard_", "yard_ééééé", "x" * 5000]
    headers = [f"Bearer {each}" for each in wrong] + ["", "Bearer", token, f"Basic {token}"]
    answers = [server.post("tools/list", headers={"Authorization": header}) for header in headers]
    assert {(answer.status, answer.headers["WWW-Authenticate"], answer.body) for answer in answers} == {
        (401, 'Bearer error="invalid_token", realm="toolyard"', answers[0].body)
    }
    assert server.post("tools/list", headers={"Authorization": f"bearer  {token}"}).status == 200
    assert token[14:] not in server.log


def test_without_a_credential_every_request_gets_the_same_answer(home, server):
    token = home.key("laptop")
    assert "echo-echo" in server.tools(token=token)
    answers = [
        server.post("initialize", revision=None),
        server.post("server/discover"),
        server.post("ping", revision=None),
        server.post("tools/list"),
        server.post("tools/call", {"name": "echo-echo", "arguments": {"text": "hi"}}),
        server.post("tools/call", {"name": "echo-ecko"}),
        server.post("no/such/method"),
        server.fetch("POST", "/mcp", "not JSON"),
        server.fetch("POST", f"/mcp?access_token={token}", "{}"),
        server.fetch("GET", "/plugins/echo/"),
        server.fetch("GET", "/plugins/absent/"),
    ]
    assert {(answer.status, answer.headers["WWW-Authenticate"], answer.body) for answer in answers} == {
        (401, 'Bearer realm="toolyard"', answers[0].body)
    }
    assert b"echo" not in answers[0].body and "Server" not in answers[0].headers
