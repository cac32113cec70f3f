"""A plugin's own HTTP routes, under `/plugins/<name>/`."""

import json

import pytest

from support.harness import eventually
from support.sandboxed import configure, folder


def serve_routes(home, *flags, top="", **settings):
    configure(home.drop("puppet").drop("echo"), top, puppet={"public": ["/stats", "/open/*"], **settings})
    return home.http("--only", "puppet,echo", *flags)


def visit(server, path, *steps, method="GET", headers=None, **options):
    headers = {"x-steps": json.dumps(steps), **(headers or {})}
    return server.fetch(method, f"/plugins/puppet{path}", headers=headers, **options)


def test_the_guest_gets_the_request_and_the_user_id_but_no_credential(home):
    token = home.key("app", "--routes", "puppet", "--user", "ada")
    headers = {"Cookie": "session=crumb", "Proxy-Authorization": "crumb", "X-Api-Key": "crumb", "X-Mine": "yes"}
    response = visit(
        serve_routes(home), "/a/b%20c?d=1", method="PUT", body=b"x" * 200_000, headers=headers, token=token
    )
    seen = response.json()
    assert (seen["method"], seen["uri"], seen["caller"]) == ("PUT", "/a/b%20c?d=1", "ada")
    assert (seen["headers"]["x-mine"], len(seen["body"])) == ("yes", 200_000)
    assert token.encode() not in response.body
    assert b"crumb" not in response.body


def test_a_private_path_needs_a_key_made_for_that_plugins_routes(home):
    tokens = [None, "wrong", home.key("tools"), home.key("other", "--routes", "echo")]
    tokens.append(home.key("right", "--routes", "puppet"))
    server = serve_routes(home, top='http.anonymous = { servers = ["puppet"] }')
    assert [visit(server, "/private", token=token).status for token in tokens] == [401, 401, 403, 403, 200]
    home.run("key", "revoke", "right")
    eventually(lambda: visit(server, "/private", token=tokens[-1]).status == 401)


def test_a_public_path_has_a_caller_only_with_a_key_for_the_routes(home):
    tokens = [None, home.key("tools"), home.key("right", "--routes", "puppet")]
    server = serve_routes(home)
    assert [visit(server, "/stats", token=token).json()["caller"] for token in tokens] == [None, None, "right"]


def test_only_what_a_public_glob_names_is_public(home):
    server = serve_routes(home)
    for status, paths in [
        (200, ["/stats", "/stats?x=1", "/open/a"]),
        (401, ["", "/", "/stats/", "/statsx", "/STATS", "//stats", "/open/a/b", "/private?/stats"]),
        (400, ["/open/..", "/open/%2e%2e", "/open/..%2fprivate", "/open/..%5cprivate", "/open/..;"]),
    ]:
        assert {path: visit(server, path).status for path in paths} == dict.fromkeys(paths, status)


def test_a_stranger_cannot_tell_which_plugins_exist(home):
    token = home.key("all", "--routes", "echo,missing")
    server = serve_routes(home)
    for name in ["echo", "missing"]:
        assert server.fetch("GET", f"/plugins/{name}/").status == 401
        assert server.fetch("GET", f"/plugins/{name}/", token=token).status == 404


def test_public_paths_are_rate_limited(home):
    token = home.key("app", "--routes", "puppet")
    server = serve_routes(home, top='http.anonymous = { rate = "3/hour" }')
    responses = [visit(server, "/stats") for _ in range(4)]
    assert [response.status for response in responses] == [200, 200, 200, 429]
    assert int(responses[-1].headers["retry-after"]) > 0
    assert visit(server, "/stats", token=token).status == 200


def test_public_paths_are_rate_limited_by_default(home):
    server = serve_routes(home)
    eventually(lambda: any(visit(server, "/stats").status == 429 for _ in range(200)))


def test_a_response_can_neither_set_cookies_nor_run_script(home):
    server = serve_routes(home)
    dropped = {"set-cookie": "a=b", "access-control-allow-origin": "*", "refresh": "0", "clear-site-data": '"*"'}
    wanted = {**dropped, "content-security-policy": "script-src *", "content-type": "text/html", "etag": '"v1"'}
    headers = visit(server, "/stats", headers={f"x-set-{name}": value for name, value in wanted.items()}).headers
    assert [name for name in dropped if name in headers] == []
    assert (headers["content-type"], headers["etag"], headers["x-content-type-options"]) == (
        "text/html",
        '"v1"',
        "nosniff",
    )
    [policy] = headers.get_all("content-security-policy")
    assert policy.startswith("sandbox; default-src 'none'")
    for kind in ["text/javascript", "Application/ECMAScript", "text/plain, text/javascript"]:
        assert visit(server, "/stats", headers={"x-set-content-type": kind}).headers.get_content_type() == "text/plain"


def test_only_requests_that_may_write_do_so_and_are_journaled(home, tmp_path):
    (data := tmp_path / "data").mkdir()
    token = home.key("app", "--routes", "puppet")
    server = serve_routes(home, dirs=[folder(data, write=True)])
    for method in ["GET", "HEAD", "OPTIONS", "POST", "DELETE"]:
        visit(server, "/thing?private=1", {"write": [f"/data/{method}", ""]}, method=method, token=token)
    visit(server, "/thing", "trap", method="PUT", token=token)
    server.stop()
    assert sorted(path.name for path in data.iterdir()) == ["DELETE", "POST"]
    receipts = [entry["receipt"] for entry in home.entries() if entry["kind"] == "http_request"]
    assert [(receipt["tool"], receipt["caller"], receipt["action"], receipt["ok"]) for receipt in receipts] == [
        ("POST /thing", "app", "write", True),
        ("DELETE /thing", "app", "write", True),
        ("PUT /thing", "app", "write", False),
    ]
    assert "private=1" not in json.dumps(home.entries())


@pytest.mark.parametrize(
    ("step", "status", "expected"),
    [
        ("spin", 504, "TIMEOUT"),
        ("trap", 500, "TRAP"),
        ({"text": 40 << 20}, 500, "MEMORY_LIMIT"),
        ({"text": 200_000}, 500, "RESULT_LIMIT"),
    ],
)
def test_routes_have_the_plugins_limits(home, step, status, expected):
    server = serve_routes(home, "--no-auth", limits={"time": "1s", "memory": "32MiB", "result": "100kB"})
    response = visit(server, "/", step)
    assert (response.status, response.json()["error"]["code"]) == (status, expected)
    assert visit(server, "/").json()["caller"] == "local"


def test_routes_have_only_the_plugins_grants(home):
    assert "toolyard grant puppet sql" in visit(serve_routes(home), "/stats", {"sql": "SELECT 1"}).json()["error"]
