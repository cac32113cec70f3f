"""What an operator connects to: health, metrics, JSON logs, traces, HTTPS and proxies."""

import http.client
import json

import pytest

from support.harness import PATIENCE, HttpServer, eventually, receipt
from support.operated_hosts import HttpsServer, samples
from support.outside_servers import Authority
from support.sandboxed import read, said, write
from support.stored_journal import folder

TRACE, OTHER_TRACE = "ab" * 16, "cd" * 16


def traceparent(trace):
    return f"00-{trace}-{'12' * 8}-01"


def test_health_needs_no_credential_and_follows_the_journal(home):
    (home.path / "data").mkdir()
    folder(home).touch()
    server = home.drop("echo").http("--only", "echo")
    eventually(lambda: server.health() == 503)
    folder(home).unlink()
    eventually(lambda: server.health() == 200)
    assert server.fetch("GET", "/healthz", headers={"Host": "any.example.com"}).body == b"ok\n"


def test_metrics_need_a_credential_even_where_anonymous_calls_are_allowed(home):
    server = home.drop("echo").configure('[http]\nanonymous = { servers = ["*"] }\n').http("--only", "echo")
    assert [server.fetch("GET", "/metrics", token=token).status for token in [None, "yard_wrong"]] == [401, 401]


def test_metrics_count_the_calls_that_a_key_may_know_of(home):
    keys = {servers: home.key(f"k{n}", "--servers", servers) for n, servers in enumerate(["*", "yard", "puppet"])}
    (home.path / "plugins/broken.wasm").write_bytes(b"not a component")
    server = home.drop("puppet").drop("probe").http("--only", "puppet,probe,broken")
    for step in [{"text": 1}, {"sleep": 30}, {"fail": ["NO", "no"]}]:
        read(server, step, token=keys["*"])
    server.call("probe-whoami", token=keys["*"])
    server.rpc("tools/call", {"name": "puppet-made_up"}, token=keys["*"])
    server.tools(token=keys["*"])

    seen, tool, duration = samples(server, keys["yard"]), ("puppet", "puppet-read"), "toolyard_call_duration_seconds"
    assert [seen["toolyard_calls_total", *tool, outcome] for outcome in ["ok", "error"]] == [2, 1]
    buckets = [value for key, value in seen.items() if key[:3] == (f"{duration}_bucket", *tool)]
    assert buckets == sorted(buckets) and buckets[-1] == seen[f"{duration}_count", *tool] == 3
    assert seen[f"{duration}_sum", *tool] >= 0.03
    assert [seen["toolyard_plugin_up", name] for name in ["puppet", "broken"]] == [1, 0]
    assert "made_up" not in str(seen)
    assert {key[1] for key in samples(server, keys["puppet"])} == {"puppet"}


def test_json_logs_tie_a_plugins_lines_to_their_call_and_trace(home):
    server = home.drop("puppet").http("--only", "puppet", "--no-auth", "--log-format", "json")

    def lines():
        return [json.loads(line) for line in server.log.splitlines()]

    for name, in_meta, in_header, expected in [
        ("in _meta", traceparent(TRACE), None, TRACE),
        ("in the header", None, traceparent(TRACE), TRACE),
        ("in both", traceparent(TRACE), traceparent(OTHER_TRACE), TRACE),
        ("malformed", traceparent("0" * 32), None, None),
        ('none, and a "line"\nbreak', None, None, None),
    ]:
        params = {"name": "puppet-read", "arguments": {"steps": [{"sleep": 1}, {"log": ["warning", name, 1]}]}}
        params["_meta"] = {"traceparent": in_meta} if in_meta else {}
        result = server.rpc("tools/call", params, headers=in_header and {"traceparent": in_header})["result"]
        [line] = eventually(lambda name=name: [line for line in lines() if line["message"] == name])
        assert (line["level"], line["kind"], line["server"]) == ("warn", "plugin", "puppet")
        assert (line["request_id"], line.get("trace_id")) == (receipt(result)["request_id"], expected), name

    denied = write(server, {"http": {"method": "GET", "url": "http://ungranted.invalid/"}})
    [line] = eventually(lambda: [line for line in lines() if line["kind"] == "denial"])
    assert line["request_id"] == receipt(denied)["request_id"]


def test_https_is_served_from_a_certificate_and_key(home):
    (authority := Authority(home.path / "ca.pem")).server_context()
    token = home.drop("echo").configure('[http]\ntls = { cert = "server.pem", key = "server.pem" }\n').key("laptop")
    server = HttpsServer(home, authority)
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        plain = HttpServer.connect(server)
        plain.request("GET", "/healthz")
        plain.getresponse()
    # A client that never begins its handshake holds up nobody.
    (silent := HttpServer.connect(server)).connect()
    assert "hello" in said(server.call("echo-echo", {"text": "hello"}, token=token))
    silent.close()
    assert server.stop() == 0


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ('tls = { cert = "absent.pem", key = "server.pem" }', "http.tls.cert"),
        ('tls = { cert = "server.pem", key = "ca.pem" }', "http.tls.key"),
        ('tls = { cert = "ca.pem", key = "server.pem" }', "no certificate for that key"),
        ('trusted_proxies = ["proxy.example.com"]', "is not an address"),
    ],
)
def test_an_unusable_setting_stops_the_start(home, setting, complaint):
    Authority(home.path / "ca.pem").server_context()
    home.drop("echo").configure(f"[http]\n{setting}\n")
    done = home.run("serve", "--http", "127.0.0.1:0", "--only", "echo", check=False, timeout=PATIENCE)
    assert done.returncode != 0 and complaint in done.stderr


@pytest.mark.parametrize(
    ("trusted", "statuses"),
    [
        ([], [200, 429, 429, 429, 429]),
        (["10.0.0.0/8"], [200, 429, 429, 429, 429]),
        (["127.0.0.1"], [200, 200, 429, 429, 200]),
        (["127.0.0.1", "10.0.0.0/8"], [200, 200, 429, 429, 429]),
    ],
    ids=["none", "another", "the nearest", "a chain"],
)
def test_only_a_trusted_proxy_names_the_client_to_limit(home, trusted, statuses):
    settings = f'[http]\ntrusted_proxies = {json.dumps(trusted)}\nanonymous = {{ servers = ["*"], rate = "1/day" }}\n'
    server = home.drop("echo").configure(settings).http("--only", "echo")
    claims = ["192.0.2.1", "192.0.2.2", "192.0.2.1", "192.0.2.3, 192.0.2.1", "192.0.2.1, 10.0.0.7"]
    assert [server.post("tools/list", headers={"X-Forwarded-For": claim}).status for claim in claims] == statuses
