"""Who can open the dashboard, and what a browser is told about it."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from http.cookiejar import CookieJar
from types import SimpleNamespace
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import Request

import pytest

from support.dashboard_session import DashboardCommand, Session, fetch, only
from support.doc_blocks import blocks, run_script
from support.harness import PATIENCE, ROOT, lasting_home

ASSETS = ROOT / "host/toolyard/assets/dashboard"
READS = ["session", "overview?range=1h", "plugins", "plugins/echo", "receipts", "verify", "keys", "logs", "security"]
READS += ["approvals", "tasks"]
WRITES = {
    "plugins/echo/grant": {"grant": {"kind": "sql"}},
    "plugins/echo/settings": {"enabled": False},
    "plugins/echo/secret": {"name": "token", "value": "x", "to": ["api.example.com"]},
    "plugins/other/upload": {},
    "call": {"tool": "echo-echo", "arguments": '{"text":"hi"}'},
    "keys": {"name": "made", "servers": ["*"]},
    "keys/revoke": {"id": "00000000"},
    "keys/preview": {"servers": ["*"]},
    "install": {"source": "absent.wasm"},
    "plugins/echo/remove": {"purge": True},
    "plugins/echo/update": {"mode": "apply"},
    "plugins/echo/accept": {"revision": "none"},
    "plugins/echo/logout": {},
    "plugins/echo/login/paste": {"address": "none"},
    "approvals/decide": {"id": "none", "approve": True},
    "tasks/cancel": {"id": "none"},
    "sign-out": {},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A served home that no test changes, with a key that manages everything."""
    home = only(lasting_home(tmp_path_factory).drop("echo"))
    home.token = home.key("admin", "--servers", "yard,*")
    home.server = home.http()
    yield home
    home.close()


def state(home):
    keys = [key["name"] for key in json.loads(home.run("key", "list", "--json").stdout)]
    return keys, home.config_text(), home.entries("--kind", "tool_call")


def assert_closed(server, headers):
    for path in READS:
        assert server.fetch("GET", f"/dashboard/api/{path}", headers=headers).status == 401, path
    for path, body in WRITES.items():
        assert server.fetch("POST", f"/dashboard/api/{path}", body, headers).status == 401, path


def test_with_a_running_host_the_command_links_to_it_and_exits(site):
    command = DashboardCommand(site)
    assert command.link.startswith(f"{site.server.origin}/dashboard/sign-in?token=")
    assert command.process.wait(PATIENCE) == 0
    assert command.process.stdout.read() == ""


def test_given_an_address_the_command_serves_there_beside_a_running_host(site):
    link = DashboardCommand(site, "--http", "127.0.0.1:0").link
    assert not link.startswith(f"{site.server.origin}/")
    assert "Set-Cookie" in fetch(link).headers
    site.servers.pop().kill()


def test_link_sets_a_cookie_that_scripts_and_other_sites_cannot_use(site):
    welcome = Session(site).welcome
    assert welcome.status in (302, 303)
    assert urljoin("/dashboard/sign-in", welcome.headers["Location"]) == "/dashboard/"
    attributes = {part.strip().lower() for part in welcome.headers["Set-Cookie"].split(";")}
    assert {"httponly", "samesite=strict"} <= attributes


@pytest.mark.parametrize("prefix", ["", "/tools"])
def test_the_cookie_is_for_the_dashboard_alone_under_whatever_path_a_proxy_serves_it(site, prefix):
    jar, welcome = CookieJar(), Session(site).welcome
    link = Request(f"http://127.0.0.1{prefix}/dashboard/sign-in?token=x")
    jar.extract_cookies(SimpleNamespace(info=lambda: welcome.headers), link)
    assert [cookie.path for cookie in jar] == [f"{prefix}/dashboard"]


def test_link_works_once_even_when_opened_at_the_same_moment(site):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(fetch, [DashboardCommand(site).link] * 8))
    refused = [answer for answer in answers if "Set-Cookie" not in answer.headers]
    assert len(refused) == 7
    assert all(400 <= answer.status < 500 and b"toolyard dashboard" in answer.body for answer in refused)


@pytest.mark.parametrize(("minutes", "works"), [(4, True), (6, False)])
def test_link_lasts_five_minutes(site, minutes, works):
    link, made = DashboardCommand(site).link, time.time() - 60 * minutes
    for record in (site.path / "data/host/links").iterdir():
        os.utime(record, (made, made))
    assert ("Set-Cookie" in fetch(link).headers) == works


def test_links_token_is_not_kept_in_the_home_or_logged(site):
    link = DashboardCommand(site).link
    [token] = parse_qs(urlsplit(link).query)["token"]
    files = [path for path in site.path.rglob("*") if path.is_file() and "cache" not in path.parts]
    assert [path for path in files if token in path.name or token.encode() in path.read_bytes()] == []
    fetch(link)
    assert token not in site.server.log


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=../../toolyard.toml", "?token={key}"])
def test_nothing_but_a_links_token_signs_in(site, query):
    answer = site.server.fetch("GET", "/dashboard/sign-in" + query.format(key=site.token))
    assert 400 <= answer.status < 500
    assert "Set-Cookie" not in answer.headers


def test_link_and_cookie_of_another_home_are_refused(site, home):
    other = only(home).http()
    assert "Set-Cookie" not in fetch(DashboardCommand(site).link.replace(site.server.origin, other.origin)).headers
    assert_closed(other, {"Cookie": Session(site).cookie})


def test_no_mcp_key_opens_it(site):
    session, before = Session(site), state(site)
    assert site.server.status_for(site.token) == 200
    as_cookie = f"{session.cookie.split('=')[0]}={site.token}"
    for credential in [{}, {"Authorization": f"Bearer {site.token}"}, {"Cookie": as_cookie}]:
        assert_closed(site.server, credential | {"X-CSRF-Token": session.csrf})
    assert state(site) == before


def test_no_auth_does_not_open_it(home):
    assert_closed(only(home).http("--no-auth"), {})


def test_cookie_does_not_open_mcp(site):
    assert site.server.post("tools/list", headers={"Cookie": Session(site).cookie}).status == 401


def test_changes_need_this_sessions_csrf_token(site):
    session, before = Session(site), state(site)
    for token in [None, "", "wrong", Session(site).csrf]:
        for path, body in WRITES.items():
            assert session.post(path, body, {"X-CSRF-Token": token}).status == 403, (token, path)
    assert state(site) == before
    assert session.get("session").status == 200


def test_get_changes_nothing(site):
    session = Session(site)
    for path in WRITES.keys() - {"keys"}:
        assert session.get(path).status in (404, 405), path
    assert session.get("session").status == 200


def test_an_origin_that_may_call_mcp_may_not_use_the_dashboard(home):
    origin = {"Origin": "https://app.example.com"}
    only(home, toml='[http]\nallowed_origins = ["https://app.example.com"]\n').http()
    session = Session(home)
    assert "Access-Control-Allow-Origin" not in session.get("session", origin).headers
    assert session.post("keys", WRITES["keys"], origin).status == 403


def test_another_host_name_is_refused(site):
    assert Session(site).get("session", {"Host": "rebound.example.com"}).status in (403, 421)


def test_signing_out_ends_that_session_alone(site):
    leaving, staying = Session(site), Session(site)
    assert leaving.post("sign-out").status == 200
    assert leaving.get("session").status == 401
    assert staying.get("session").status == 200


def test_every_asset_is_embedded_and_served_under_a_strict_policy(site):
    types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
    for path in [path for path in ASSETS.rglob("*") if path.is_file()]:
        answer = site.server.fetch("GET", f"/dashboard/{path.relative_to(ASSETS)}")
        assert answer.status == 200, path
        assert answer.headers["Content-Type"].startswith(types[path.suffix])
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        policy = {directive.strip() for directive in answer.headers["Content-Security-Policy"].split(";")}
        assert policy >= {
            "default-src 'none'",
            "script-src 'self'",
            "style-src 'self'",
            "connect-src 'self'",
            "frame-ancestors 'none'",
            "require-trusted-types-for 'script'",
        }


def test_answers_are_never_cached(site):
    session = Session(site)
    for path in READS:
        answer = session.get(path)
        assert (answer.status, answer.headers["Cache-Control"]) == (200, "no-store"), path


def test_alone_the_command_serves_the_dashboard_but_not_mcp(home):
    only(home.drop("echo"))
    session = Session(home)
    assert session.get("plugins/echo").status == 200
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert fetch(f"{session.origin}/mcp", "POST", call, {"Content-Type": "application/json"}).status in (401, 404)


def test_command_serves_by_itself_once_the_host_has_died(home):
    only(home).http().kill()
    assert Session(home).get("plugins").status == 200


def test_the_docs_command_prints_a_link_that_signs_in(site, tmp_path):
    [script] = blocks("docs/guides/dashboard.md", "sh serve")
    assert "Set-Cookie" in fetch(run_script(script, site, tmp_path).strip()).headers
