"""The host as an OAuth resource server, against a real provider."""

import hmac
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import hashes

from support.harness import PATIENCE, eventually, payload, request, run_client, text
from support.mcp_fixtures import logged
from support.oauth_issuer import EcKey, EdKey, Issuer, RsaKey
from support.stored_journal import calls, entry_for, stored_bytes

SITE = "https://tools.example.com"
RESOURCE = f"{SITE}/mcp"
SCOPES = """
scopes."tools:probe" = { servers = ["probe", "puppet"], tools = { deny = ["probe-env"] } }
scopes."tools:echo" = { servers = ["echo"] }
"""


def config(issuer_url, site=SITE, more=""):
    return f'[http]\npublic_url = "{site}"\n[http.oauth]\nissuer = "{issuer_url}"\n{SCOPES}{more}'


def serve(home, issuer, more=""):
    home.drop("echo").drop("probe").configure(config(issuer.url, more=more))
    return home.http("--only", ",".join(file.stem for file in (home.path / "plugins").glob("*.wasm")))


@pytest.fixture(scope="module")
def issuer():
    issuer = Issuer(RsaKey("rsa"), EcKey("ec"), EdKey("ed"))
    yield issuer
    issuer.stop()


@pytest.fixture
def own_issuer():
    """For tests that change or stop it."""
    issuer = Issuer(RsaKey("old"))
    yield issuer
    issuer.stop()


def test_the_official_client_signs_in_knowing_only_our_url(home, issuer):
    server = serve(home, issuer)
    home.configure(config(issuer.url, server.origin, 'ask_for = ["tools:echo", "tools:probe"]'))
    eventually(lambda: server.origin in server.post("tools/list").headers["WWW-Authenticate"])
    seen = run_client("oauth_sign_in.mjs", server.url, "ann")
    assert text(seen["result"]) == "oauth:ann"
    assert "echo-echo" in seen["tools"] and "probe-env" not in seen["tools"]
    assert entry_for(home, seen["result"])["email"] == "ann@example.com"
    signature = seen["token"].split(".")[2]
    assert signature.encode() not in stored_bytes(home) and signature not in server.log


def test_the_challenge_asks_for_the_first_scope_and_points_to_metadata_that_needs_no_credential(home, issuer):
    server, path = serve(home, issuer), "/.well-known/oauth-protected-resource"
    refusal = server.post("tools/list")
    assert refusal.status == 401
    challenge = f'Bearer resource_metadata="{SITE}{path}/mcp", scope="tools:probe"'
    assert refusal.headers["WWW-Authenticate"] == challenge
    for each in (path, f"{path}/mcp"):
        assert server.fetch("GET", each).json() == {
            "resource": RESOURCE,
            "authorization_servers": [issuer.url],
            "scopes_supported": ["tools:probe"],
            "bearer_methods_supported": ["header"],
        }
    home.configure("[plugins]")
    eventually(lambda: server.fetch("GET", path).status == 404)


def test_good_tokens_and_keys_are_let_in(home, issuer):
    server = serve(home, issuer)
    tokens = {key.algorithm: issuer.token(RESOURCE, key) for key in issuer.keys} | {
        "no key id": issuer.token(RESOURCE, header={"kid": None}),
        "the site as audience": issuer.token(SITE),
        "several audiences": issuer.token(["https://other.example.com", RESOURCE]),
        "a clock slightly ahead": issuer.token(RESOURCE, nbf=int(time.time()) + 10),
        "a key": home.key("laptop"),
    }
    assert [name for name, token in tokens.items() if server.status_for(token) != 200] == []


def test_bad_tokens_all_get_the_same_401(home, issuer):
    server, now, (rsa, ec, _) = serve(home, issuer), int(time.time()), issuer.keys
    good = issuer.token(RESOURCE)
    assert server.status_for(good) == 200

    def token(**changes):
        return issuer.token(RESOURCE, **changes)

    def with_public_key(data):
        return hmac.digest(rsa.public_pem(), data, "sha256")

    stranger = RsaKey("rsa")
    tokens = {
        "another key with the same id": token(key=stranger),
        "a key of its own in the header": token(key=stranger, header={"jwk": stranger.jwk()}),
        "claims from another token": token(sub="bob").rsplit(".", 1)[0] + "." + good.rsplit(".", 1)[1],
        "no signature": token(sign=lambda data: b""),
        "algorithm none": token(header={"alg": "none"}, sign=lambda data: b""),
        "the public key as a shared secret": token(header={"alg": "HS256"}, sign=with_public_key),
        "not the key's algorithm": token(header={"alg": "RS512"}, sign=lambda data: rsa.sign(data, hashes.SHA512)),
        "another key's id": token(key=ec, header={"kid": "rsa"}),
        "another issuer": token(iss="https://issuer.example.com"),
        "a longer issuer": token(iss=issuer.url + "/"),
        "no issuer": token(iss=None),
        "another audience": token(aud="https://other.example.com/mcp"),
        "a longer audience": token(aud=RESOURCE + "2"),
        "no audience": token(aud=None),
        "an empty audience": token(aud=[]),
        "expired": token(exp=now - 5),
        "no expiry": token(exp=None),
        "not valid yet": token(nbf=now + 3000),
        "no subject": token(sub=None),
        "an empty subject": token(sub=""),
        "not a JWT": "opaque",
    }
    answers = {name: server.post("tools/list", token=each) for name, each in tokens.items()}
    assert [name for name, answer in answers.items() if answer.status != 401] == []
    ((challenge, _),) = {(answer.headers["WWW-Authenticate"], answer.body) for answer in answers.values()}
    assert challenge.startswith('Bearer error="invalid_token", resource_metadata=')

    for reason in [
        "neither a key nor a JWT",
        "not signed with a key that the issuer publishes",
        '`iss` is "https://issuer.example.com"',
        '`aud` is "https://other.example.com/mcp"',
        "it has expired",
        "`nbf` is in the future",
    ]:
        logged(server, reason)
    assert server.log.count("was refused") < len(tokens) and good.rsplit(".", 1)[1] not in server.log


def test_a_token_that_was_let_in_stops_working_when_it_expires(home, issuer):
    server = serve(home, issuer)

    def accepted():
        token = issuer.token(RESOURCE, exp=int(time.time()) + 2)
        return server.status_for(token) == 200 and token

    token = eventually(accepted)
    eventually(lambda: server.status_for(token) == 401, seconds=20)


def test_a_configured_audience_replaces_our_url(home, issuer):
    server = serve(home, issuer, 'audience = "api://yard"')
    assert [server.status_for(issuer.token(audience)) for audience in ("api://yard", RESOURCE)] == [200, 401]


def test_a_tokens_scopes_add_up_by_the_table(home, issuer):
    server = serve(home, issuer)
    for claims, reached in [
        ({"scope": "tools:echo"}, {"echo-echo"}),
        ({"scope": "openid tools:probe"}, {"probe-whoami"}),
        ({"scope": "tools:probe tools:echo"}, {"echo-echo", "probe-whoami"}),
        ({"scope": None, "scp": ["tools:echo"]}, {"echo-echo"}),
        ({"scope": None, "scp": "tools:probe other"}, {"probe-whoami"}),
    ]:
        token, names = issuer.token(RESOURCE, **claims), {"echo-echo", "probe-whoami", "probe-env"}
        called = {name for name in names if "result" in server.rpc("tools/call", {"name": name}, token=token)}
        assert set(server.tools(token=token)) & names == called == reached

    for scope in (None, "", "openid", "tools", "TOOLS:ECHO", "*"):
        refusal = server.post("tools/list", token=issuer.token(RESOURCE, scope=scope))
        assert refusal.status == 403 and 'error="insufficient_scope"' in refusal.headers["WWW-Authenticate"]


def test_tokens_as_microsoft_entra_writes_them_match_the_tables(home, issuer):
    tables = """
        scopes."api://yard/echo" = { servers = ["echo"] }
        scopes."api://yard/same" = { servers = ["*"] }
        scopes."api://other/same" = { servers = ["*"] }
        roles."Probe Users" = { servers = ["probe"] }
    """
    server = serve(home, issuer, tables)
    for claims, reached in [
        ({"scp": "echo"}, {"echo-echo"}),
        ({"scp": "api://yard/echo"}, {"echo-echo"}),
        ({"roles": ["echo"]}, {"echo-echo"}),
        ({"scp": "echo", "roles": ["Probe Users"]}, {"echo-echo", "probe-whoami"}),
        ({"scp": "User.Read", "roles": ["echo"]}, None),
        ({"scp": "Probe Users"}, None),
        ({"scp": "same"}, None),
        ({"scp": "api://other/echo"}, None),
    ]:
        answer = server.post("tools/list", token=issuer.token(RESOURCE, scope=None, **claims))
        listed = {tool["name"] for tool in answer.json()["result"]["tools"]} if answer.status != 403 else None
        assert (listed and listed & {"echo-echo", "probe-whoami"}) == reached, claims
    eventually(lambda: 'the scopes ["User.Read"] and the roles ["echo"]' in server.log)


def test_a_user_has_one_rate_over_all_their_tokens(home, issuer):
    server = serve(home, issuer, 'rate = "3/hour"')
    anns = [issuer.token(RESOURCE, jti=str(index), client_id=f"app{index}") for index in range(4)]
    assert [server.status_for(token) for token in anns] == [200, 200, 200, 429]
    assert server.status_for(issuer.token(RESOURCE, sub="bob")) == 200


def test_a_user_has_a_rate_by_default(home, issuer):
    server, batch = serve(home, issuer), [request("ping") for _ in range(100)]
    token = issuer.token(RESOURCE)
    statuses = [server.fetch("POST", "/mcp", batch, token=token).status for _ in range(30)]
    assert statuses[:5] == [200] * 5 and 429 in statuses


def test_a_changed_table_binds_tokens_already_seen(home, issuer):
    server, token = serve(home, issuer), issuer.token(RESOURCE, scope="tools:echo")
    assert list(server.tools(token=token)) == ["echo-echo"]
    home.configure(config(issuer.url).replace('["echo"]', "[]"))
    eventually(lambda: server.tools(token=token) == {})


def test_subjects_share_neither_ids_nor_memory_with_each_other_or_with_keys(home, issuer):
    server = serve(home, issuer)
    ann = issuer.token(RESOURCE)
    server.call("probe-remember", {"text": "ann's"}, token=ann)
    others = [issuer.token(RESOURCE, sub="local"), issuer.token(RESOURCE, client_id="another app"), home.key("ann")]
    assert [text(server.call("probe-recall", token=token)) for token in [*others, ann]] == ["", "", "", "ann's"]
    assert [text(server.call("probe-whoami", token=token)) for token in others] == ["oauth:local", "oauth:ann", "ann"]
    assert "email" not in eventually(lambda: calls(home))[0]


def test_rotated_keys_are_fetched_and_withdrawn_ones_then_stop_working(home, own_issuer):
    server, (old,), new = serve(home, own_issuer), own_issuer.keys, RsaKey("new")
    old_token = own_issuer.token(RESOURCE)
    assert [server.status_for(own_issuer.token(RESOURCE, sub=f"user{index}")) for index in range(5)] == [200] * 5
    assert own_issuer.fetches() == 1

    own_issuer.publish(new, old)
    assert (server.status_for(own_issuer.token(RESOURCE)), server.status_for(old_token)) == (200, 200)
    own_issuer.publish(RsaKey("newest"), new)
    assert (server.status_for(own_issuer.token(RESOURCE)), server.status_for(old_token)) == (200, 401)


def test_cached_keys_outlast_the_provider(home, own_issuer):
    server = serve(home, own_issuer)
    assert server.status_for(own_issuer.token(RESOURCE)) == 200
    own_issuer.stop()
    assert server.status_for(own_issuer.token(RESOURCE, header={"kid": "unknown"})) == 503
    assert server.status_for(own_issuer.token(RESOURCE, sub="bob")) == 200
    eventually(lambda: "could not be fetched" in server.log)


def test_an_issuer_that_hangs_at_our_start_gives_503_until_it_answers(home, own_issuer):
    own_issuer.process.send_signal(signal.SIGSTOP)
    server, token = serve(home, own_issuer), own_issuer.token(RESOURCE)
    answer = server.post("tools/list", token=token)
    assert (answer.status, answer.headers["Retry-After"], answer.headers["WWW-Authenticate"]) == (503, "1", None)
    assert [server.status_for(other) for other in (home.key("laptop"), "opaque")] == [200, 401]
    own_issuer.process.send_signal(signal.SIGCONT)
    assert server.status_for(token) == 200


def test_an_issuer_that_hangs_does_not_hold_up_tokens_when_its_keys_are_due(home, own_issuer, clock):
    home.drop("probe").configure(config(own_issuer.url))
    server = home.http("--only", "probe", env=clock.env | {"FAKETIME_DONT_FAKE_MONOTONIC": "0"})
    assert server.status_for(own_issuer.token(RESOURCE)) == 200
    own_issuer.process.send_signal(signal.SIGSTOP)
    clock.set("+400")
    assert server.status_for(own_issuer.token(RESOURCE, sub="bob")) == 200
    # The answer came while the fetch was still waiting.
    assert "could not be fetched" not in server.log
    eventually(lambda: "did not answer" in server.log)


def test_unknown_key_ids_cannot_make_us_flood_the_provider(home, issuer):
    server, before, started = serve(home, issuer), issuer.fetches(), time.monotonic()
    tokens = [issuer.token(RESOURCE, header={"kid": f"unknown{index}"}) for index in range(30)]
    with ThreadPoolExecutor(len(tokens)) as pool:
        assert set(pool.map(lambda token: server.status_for(token), tokens)) == {401}
    assert issuer.fetches() - before <= min(1 + time.monotonic() - started, len(tokens) / 2)


@pytest.mark.parametrize(("suffix", "count"), [("", 0), ("/", 1)])
def test_doctor_says_when_the_issuers_keys_cannot_be_had(home, issuer, suffix, count):
    findings = home.configure(config(issuer.url + suffix)).findings()
    assert ["calls itself" in found["message"] for found in findings if found["check"] == "issuer"] == [True] * count


def test_an_issuer_written_otherwise_than_it_names_itself_is_explained(home, issuer):
    server = home.configure(config(issuer.url + "/")).drop("echo").http("--only", "echo")
    assert server.status_for(issuer.token(RESOURCE)) == 503
    eventually(lambda: "set `issuer` to exactly that" in server.log)


@pytest.mark.parametrize(
    ("toml", "told"),
    [
        (f'[http.oauth]\nissuer = "https://issuer.example.com"\n{SCOPES}', "public_url"),
        (config("http://issuer.example.com"), "https://"),
        (config("https://issuer.example.com").replace(SCOPES, ""), "needs `scopes`"),
        (config("https://issuer.example.com").replace("tools:echo", "two words"), "`two words`"),
    ],
    ids=["no public URL", "plain HTTP", "no scopes", "a scope with a space"],
)
def test_an_unsafe_or_incomplete_setup_stops_the_host(home, toml, told):
    done = home.configure(toml).run("serve", "--http", "127.0.0.1:0", check=False, timeout=PATIENCE)
    assert done.returncode != 0 and told in done.stderr


@pytest.mark.parametrize("kind", ["key", "OAuth token"])
def test_our_credential_reaches_no_plugin_and_no_upstream(home, issuer, origin, kind):
    grants = f'[plugins.puppet]\nnet = ["{origin.url}"]\npublic = ["/**"]\n'
    server = serve(home.drop("puppet"), issuer, grants)
    token = home.key("key", "--routes", "puppet") if kind == "key" else issuer.token(RESOURCE)
    steps = [{"http": {"method": "GET", "url": origin.url}}]

    assert payload(server.call("puppet-read", {"steps": steps}, token=token))["status"] == 200
    headers = {"x-steps": json.dumps(steps), "Cookie": f"session={token}", "Proxy-Authorization": token}
    routed = server.fetch("GET", "/plugins/puppet/", headers=headers, token=token)
    assert routed.json()["result"]["status"] == 200 and "x-steps" in routed.json()["headers"]
    assert [request.headers["Authorization"] for request in origin.seen] == [None, None]
    assert token[-20:] not in routed.body.decode() + "".join(str(request.headers) for request in origin.seen)


@pytest.mark.parametrize("auth", ["keys", "forward"])
def test_a_secret_that_forwards_never_carries_one_of_our_keys(home, origin, auth):
    token = home.drop("puppet").key("key")
    home.configure(f"""
        [http]
        auth = "{auth}"
        anonymous = {{ servers = ["puppet"] }}
        [plugins.puppet]
        net = ["{origin.url}"]
        secrets.theirs = {{ forward = true, to = ["{origin.url}"] }}
    """)
    server = home.http("--only", "puppet")
    params = {"name": "puppet-read", "arguments": {"steps": [{"http": {"method": "GET", "url": origin.url}}]}}
    for each in (token, "theirs"):
        server.post("tools/call", params, token=each)
    forwarded = [request.headers["Authorization"] for request in origin.seen if request.headers["Authorization"]]
    assert forwarded == (["Bearer theirs"] if auth == "forward" else [])
