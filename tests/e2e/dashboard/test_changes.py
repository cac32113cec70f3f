"""What the dashboard's changes do to the home."""

import re

import pytest

from support.dashboard_session import Session, only
from support.harness import GUESTS, eventually, lasting_home

CONFIG = """# Our tools
[plugins.puppet]  # for trials
# Asked for by support
net = ["api.example.com"]  # the only one so far
tools = { deny = ["puppet-write"] }  # too sharp
config = { ttl_ms = 60000 }  # a minute
"""
COMMENTS = [line[line.index("#") :] for line in CONFIG.splitlines()]
SECRET = {"name": "token", "value": "s3cret-value", "to": ["api.example.com"]}


def test_each_change_is_saved_and_journaled_and_keeps_comments(home):
    session = Session(only(home.drop("puppet"), toml=CONFIG))
    net, echo = {"kind": "net", "host": "b.example.com"}, str(GUESTS / "echo.wasm")
    changes = [
        ("grant", {"grant": net}, "net", ["api.example.com", "b.example.com"], "grants"),
        ("grant", {"grant": net, "revoke": True}, "net", ["api.example.com"], "grants"),
        ("secret", SECRET, "secrets", {"token": {"to": ["api.example.com"]}}, "grants"),
        ("settings", {"config": "ttl_ms = 90000"}, "config", {"ttl_ms": 90000}, "config"),
        ("settings", {"tools": {"allow": []}}, "tools", {"allow": []}, "config"),
        ("settings", {"source": echo}, "source", echo, "config"),
        ("settings", {"source": ""}, "source", None, "config"),
        ("settings", {"enabled": False}, "enabled", False, "config"),
    ]
    for action, body, key, saved, kind in changes:
        before = len(home.entries("--kind", f"{kind}_changed"))
        answer = session.post(f"plugins/puppet/{action}", body)
        assert answer.status == 200, (body, answer.body)
        assert home.settings()["plugins"]["puppet"].get(key) == saved
        assert [comment for comment in COMMENTS if comment not in home.config_text()] == [], body
        eventually(lambda kind=kind, before=before: len(home.entries("--kind", f"{kind}_changed")) > before, 20)
    home.run("receipts", "verify")


def test_sign_ins_keys_and_uploads_are_journaled(home):
    session = Session(only(home))
    session.post("keys", {"name": "laptop", "servers": ["*"]})
    [key] = session.get("keys").json()["keys"]
    session.post("keys/revoke", {"id": key["id"]})
    session.post("plugins/echo/upload", (GUESTS / "echo.wasm").read_bytes())
    expected = {
        ("key_added", "laptop"),
        ("key_removed", "laptop"),
        ("plugin_added", "echo"),
        ("dashboard_signed_in", "127.0.0.1"),
    }
    eventually(lambda: expected <= {(entry["kind"], entry.get("name")) for entry in home.entries()})


def test_an_upload_has_taken_effect_when_it_is_answered(home):
    session = Session(only(home))
    for guest, query, tool in [("echo", "", "mine-echo"), ("notes", "?replace=1", "mine-list")]:
        assert session.post(f"plugins/mine/upload{query}", (GUESTS / f"{guest}.wasm").read_bytes()).status == 200
        assert session.get("plugins/mine").json()["tools"][0]["name"] == tool


def test_a_secrets_value_is_in_no_answer(home):
    session = Session(only(home.drop("echo")))
    assert session.post("plugins/echo/secret", SECRET).json() == {}
    assert session.get("plugins/echo").json()["grants"]["secrets"]["token"]["is_set"]
    for path in ["plugins", "plugins/echo", "receipts", "logs", "security"]:
        assert SECRET["value"].encode() not in session.get(path).body, path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = only(lasting_home(tmp_path_factory).drop("puppet"), toml=CONFIG)
    home.session = Session(home)
    yield home
    home.close()


def state(home):
    plugins = {path.name: path.read_bytes() for path in (home.path / "plugins").iterdir()}
    return home.config_text(), plugins, home.session.get("keys").json()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("plugins/puppet/grant", {"grant": {"kind": "dir", "host": "FOLDER", "guest": "/notes", "write": True}}),
        ("plugins/puppet/grant", {"grant": {"kind": "net", "host": "not a host"}}),
        ("plugins/puppet/grant", {"grant": {"kind": "everything"}}),
        ("plugins/puppet/grant", b"{"),
        ("plugins/puppet/settings", {"config": "not toml"}),
        ("plugins/puppet/settings", {"tools": {"deny": ["["]}}),
        ("plugins/puppet/settings", {"net": ["b.example.com"]}),
        ("plugins/puppet/secret", SECRET | {"name": "../token"}),
        ("plugins/puppet/secret", SECRET | {"to": []}),
        ("plugins/puppet/upload?replace=1", b"not a component"),
        ("plugins/puppet/upload?replace=1", b"\0asm\1\0\0\0"),
        ("plugins/puppet/upload", "echo"),
        ("plugins/yard/upload", "echo"),
        ("plugins/commerce/upload", "echo"),
        ("plugins/..%2Fescaped/upload", "echo"),
        ("keys", {"name": "laptop", "servers": ["*"], "rate": "fast"}),
        ("keys", {"name": "laptop", "servers": ["*"], "expires": "soon"}),
        ("keys/revoke", {"id": "00000000"}),
        ("keys", {"name": "laptop", "servers": ["*"], "routes": ["not a name"]}),
        ("keys", {"name": "local", "servers": ["*"]}),
        ("keys/preview", {"servers": ["*"], "deny": ["["]}),
        ("plugins/puppet/check-filter", {"deny": ["["]}),
        ("plugins/puppet/secret", SECRET | {"header": "X-Key", "query": "key"}),
        ("plugins/puppet/secret", SECRET | {"format": "no place for it"}),
        ("plugins/puppet/grant", {"grant": {"kind": "net", "host": "b.example.com"}, "revoke": True}),
        ("plugins/puppet/update", {"mode": "check"}),
        ("plugins/puppet/accept", {"revision": "none"}),
        ("plugins/puppet/login", {}),
        ("plugins/commerce/remove", {"purge": False}),
        ("install", {"source": "absent.wasm"}),
        ("install", {"source": str(GUESTS / "echo.wasm"), "name": "puppet"}),
        ("install", {"source": str(GUESTS / "echo.wasm"), "name": "commerce"}),
        ("install", {"source": str(GUESTS / "echo.wasm"), "runtime": "process"}),
        ("install", {"source": str(GUESTS / "echo.wasm"), "args": ["one"]}),
        ("approvals/decide", {"id": "none", "approve": True}),
        ("tasks/cancel", {"id": "none"}),
        ("call", {"tool": "puppet-read", "arguments": "{"}),
    ],
)
def test_a_bad_change_is_refused_with_a_reason_and_changes_nothing(site, path, body):
    before = state(site)
    answer = site.session.post(path, (GUESTS / f"{body}.wasm").read_bytes() if isinstance(body, str) else body)
    assert 400 <= answer.status < 500, answer.body
    message = answer.json()["error"]["message"]
    # A page has no flags. `--target` is the compiler's.
    assert message and not re.search(r"(?<![\w-])--(?!target )[a-z]", message), message
    assert state(site) == before


def test_the_home_cannot_be_granted(site):
    answer = site.session.post(
        "plugins/puppet/grant", {"grant": {"kind": "dir", "host": str(site.path), "write": False}}
    )
    assert answer.status == 400
    assert "dirs" not in site.config_text()


def test_config_text_cannot_reach_outside_its_table(home):
    session = Session(only(home.drop("echo")))
    assert session.post("plugins/echo/settings", {"config": "[plugins.echo]\nsql = true"}).status == 200
    assert home.settings()["plugins"]["echo"] == {"config": {"plugins": {"echo": {"sql": True}}}}
