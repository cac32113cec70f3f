"""A guest reaches the origins that it was granted, and nothing else."""

import base64
import itertools
import json
import socket

import pytest

from support.harness import error, payload
from support.outside_servers import Authority
from support.sandboxed import code, configure, http, read, remedy, said, serve, write


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca.pem")


def fetch(server, url):
    return server.call("probe-fetch", {"url": url})


def test_a_dropped_plugin_has_no_network(home, origin):
    assert code(fetch(serve(home, "probe"), origin.url)) == "PERMISSION_DENIED"
    assert origin.seen == []


def test_a_grant_covers_one_scheme_host_and_port(home, origin, make_origin):
    other = make_origin()
    server = serve(home, "probe", net=[origin.url, other.named_url])
    for url in [
        origin.named_url,
        other.url,
        origin.url.replace("http:", "https:"),
    ]:
        assert code(fetch(server, url)) == "PERMISSION_DENIED", url
    assert origin.seen == other.seen == []
    assert said(fetch(server, origin.url)) == said(fetch(server, other.named_url)) == "hello"


def test_a_grant_without_a_scheme_is_for_https_only(home, origin, make_origin, authority):
    secure = make_origin(authority.server_context())
    hosts = [f"localhost:{origin.port}", f"localhost:{secure.port}"]
    server = serve(home, "probe", f'network.ca = "{authority.path}"', net=hosts)
    assert code(fetch(server, origin.named_url)) == "PERMISSION_DENIED"
    assert said(fetch(server, secure.named_url)) == "hello"


def test_a_wildcard_does_not_cover_its_parent(home, make_origin, authority):
    secure = make_origin(authority.server_context())
    server = serve(home, "probe", f'network.ca = "{authority.path}"', net=[f"*.localhost:{secure.port}"])
    assert code(fetch(server, secure.named_url)) == "PERMISSION_DENIED"


def test_a_request_arrives_as_the_guest_made_it(home, origin):
    origin.routes["/things"] = lambda handler: handler.answer("créé".encode(), 201, Etag="v1")
    step = http("PUT", f"{origin.url}/things?a=1", headers={"x-mine": "yes"}, body="é" * 100_000)
    response = payload(write(serve(home, "puppet", net=[origin.url]), step))
    assert (response["status"], response["headers"]["etag"], response["body"]) == (201, "v1", "créé")
    [seen] = origin.seen
    assert (seen.method, seen.path, seen.headers["x-mine"]) == ("PUT", "/things?a=1", "yes")
    assert seen.body.decode() == "é" * 100_000


def test_a_guest_cannot_choose_the_host_header(home, origin):
    server = serve(home, "puppet", net=[origin.url])
    read(server, http("GET", origin.url, headers={"host": "localhost"}))
    said(read(server, http("GET", origin.url)))
    assert {seen.headers["host"] for seen in origin.seen} == {f"127.0.0.1:{origin.port}"}


def test_every_hop_of_a_redirect_is_checked(home, origin, make_origin):
    granted, ungranted = make_origin(), make_origin()
    origin.redirect("/near", granted.url)
    origin.redirect("/far", f"{granted.url}/on")
    granted.redirect("/on", ungranted.url)
    origin.redirect("/loop", "/loop")
    server = serve(home, "probe", net=[origin.url, granted.url])
    assert said(fetch(server, f"{origin.url}/near")) == "hello"
    assert remedy(fetch(server, f"{origin.url}/far")) == ["grant", "probe", "net", ungranted.url]
    assert ungranted.seen == []
    assert "redirects" in error(fetch(server, f"{origin.url}/loop"))["message"]


def test_raw_sockets_and_tunnels_are_refused_even_to_a_granted_origin(home, origin):
    server = serve(home, "puppet", net=[origin.url])
    assert "denied" in error(write(server, {"connect": f"127.0.0.1:{origin.port}"}))["message"].lower()
    for method in ["CONNECT", "TRACE"]:
        assert code(write(server, http(method, origin.url))) == "PERMISSION_DENIED"
    assert origin.seen == []


def test_connections_are_kept_between_calls(home, origin):
    server = serve(home, "probe", net=[origin.url], isolation="call")
    for _ in range(20):
        said(fetch(server, origin.url))
    assert len({seen.port for seen in origin.seen}) < 10


def test_finished_requests_give_their_handles_back(home, origin):
    server = serve(home, "puppet", net=[origin.url], limits={"handles": 32})
    said(read(server, *[http("GET", origin.url, timeout_ms=60_000)] * 64))


def test_https_needs_a_trusted_certificate_for_the_very_host(make_home, make_origin, authority):
    secure = make_origin(authority.server_context(by_name=False))
    net = [secure.url, secure.named_url]
    assert "certificate" in error(fetch(serve(make_home(), "probe", net=net), secure.url))["message"]
    server = serve(make_home(), "probe", f'network.ca = "{authority.path}"', net=net)
    assert "certificate" in error(fetch(server, secure.named_url))["message"]
    assert secure.seen == []
    assert said(fetch(server, secure.url)) == "hello"


def test_the_systems_roots_are_trusted(home, make_origin, authority):
    secure = make_origin(authority.server_context())
    server = serve(home, "probe", env={"SSL_CERT_FILE": str(authority.path)}, net=[secure.url])
    assert said(fetch(server, secure.url)) == "hello"


@pytest.mark.parametrize("setting", ['ca = "missing.pem"', 'ca = "toolyard.toml"', 'proxy = "ftp://localhost"'])
def test_an_unusable_network_setting_is_named(home, setting):
    done = home.configure(f"[network]\n{setting}\n").run("tools", check=False)
    assert done.returncode == 1
    assert f"network.{setting.split()[0]}" in done.stderr


def test_a_proxy_carries_granted_requests_and_no_others(home, make_origin, authority):
    proxy, plain, ungranted, secure = (make_origin(tls) for tls in [None, None, None, authority.server_context()])
    proxy.tunnels = {plain.port, secure.port, ungranted.port}
    top = f'[network]\nca = "{authority.path}"\nproxy = "http://me:p%40ss@127.0.0.1:{proxy.port}"'
    server = serve(home, "probe", top, net=[plain.url, secure.url])
    assert said(fetch(server, secure.url)) == said(fetch(server, plain.url)) == "hello"
    assert code(fetch(server, ungranted.url)) == "PERMISSION_DENIED"
    assert [seen.path for seen in proxy.seen] == [f"127.0.0.1:{secure.port}", f"127.0.0.1:{plain.port}"]
    assert proxy.seen[0].headers["proxy-authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert "proxy-authorization" not in plain.seen[0].headers


def test_a_proxy_that_refuses_is_named_and_not_bypassed(home, origin, make_origin):
    server = serve(home, "probe", f'network.proxy = "{make_origin().url}"', net=[origin.url])
    assert "proxy" in error(fetch(server, origin.url))["message"]
    assert origin.seen == []


def test_bodies_are_bounded_both_ways(home, origin):
    origin.routes["/fits"] = lambda handler: handler.answer(b"x" * 100_000)
    origin.routes["/large"] = lambda handler: handler.answer(b"x" * 100_001)
    origin.routes["/endless"] = lambda handler: handler.stream(itertools.repeat(b"x" * 4096))
    server = serve(home, "puppet", net=[origin.url], limits={"http_body": "100kB"})
    assert len(payload(read(server, http("GET", f"{origin.url}/fits")))["body"]) == 100_000
    for step in [
        http("GET", f"{origin.url}/large"),
        http("GET", f"{origin.url}/endless"),
        http("POST", origin.url, body="x" * 200_000),
    ]:
        failure = error(write(server, step))
        assert failure["code"] == "HTTP_BODY_LIMIT", failure
        assert "plugins.puppet.limits.http_body" in failure["message"]


@pytest.mark.parametrize("path", ["/silent", "/stalls"])
def test_waits_end_at_the_guests_timeout_or_the_calls(home, origin, path):
    origin.routes["/silent"] = lambda handler: handler.hang()
    origin.routes["/stalls"] = lambda handler: (handler.begin(200, {"Content-Length": 9}), handler.hang())
    server = serve(home, "puppet", net=[origin.url], limits={"time": "1s"})
    assert code(read(server, http("GET", origin.url + path, timeout_ms=50))) != "TIMEOUT"
    assert code(read(server, http("GET", origin.url + path))) == "TIMEOUT"


def test_a_server_that_is_down_or_breaks_off_is_an_error(home, origin):
    origin.routes["/cut"] = lambda handler: handler.begin(200, {"Content-Length": 9, "Connection": "close"})
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        server = serve(home, "probe", net=[origin.url, down])
        assert "refused" in error(fetch(server, down))["message"].lower()
    assert fetch(server, f"{origin.url}/cut")["isError"]


def test_the_github_example_lists_issues_with_a_token_that_it_never_sees(home, origin):
    issue = {"number": 7, "title": "Bug", "html_url": f"{origin.url}/7"}
    origin.routes["/repos/a/b/issues"] = lambda handler: handler.answer(json.dumps([issue]).encode())
    configure(home.drop("github"), github={"config": {"api_url": origin.url}})
    home.run(*remedy(home.call("github-open_issues", {"repository": "a/b"})))
    home.run("secret", "set", "github", "token", "--to", origin.url, input="t0ken\n")
    assert payload(home.call("github-open_issues", {"repository": "a/b"})) == {"issues": [issue]}
    [seen] = origin.seen
    assert (seen.path, seen.headers["authorization"]) == ("/repos/a/b/issues?state=open", "Bearer t0ken")
