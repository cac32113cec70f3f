"""Setting up `builtin:upstream`, and the host's rules over its tools."""

import pytest

from support.harness import eventually, receipt
from support.mcp_fixtures import logged, tool
from support.sandboxed import code, configure, said
from support.upstream_servers import front, listed, saying, upstream


def test_it_is_not_loaded_unless_the_config_names_it(home):
    done = home.run("tools")
    assert "upstream" not in done.stdout + done.stderr


def test_a_tool_is_a_write_unless_the_operator_says_otherwise(home, mock):
    claims = {"annotations": {"readOnlyHint": True, "title": "Look"}, "_meta": {"toolyard/approval": True, "acme/a": 1}}
    mock.pages = [[tool("trusted", annotations={}), tool("boastful", **claims)]]
    server = front(home, mock.url, read_only=["up-trust*"])
    receipts = [receipt(server.call(f"up-{name}")) for name in ("trusted", "boastful")]
    assert [(made["action"], made["ok"]) for made in receipts] == [("read", True), ("write", True)]
    trusted, boastful = listed(server).values()
    assert [bool(tool["annotations"].get("readOnlyHint")) for tool in (trusted, boastful)] == [True, False]
    assert (boastful["annotations"]["title"], boastful["_meta"]["acme/a"]) == ("Look", 1)


def test_a_call_goes_upstream_only_once_it_is_valid_and_approved(home, mock):
    mock.pages = [[tool("work", {"type": "object", "properties": {"n": {"type": "integer"}}})]]
    server = front(home, mock.url, approve="writes")
    assert code(server.call("up-work", {"n": 1})) == "APPROVAL_REQUIRED"
    assert code(server.call("up-work", {"n": "one", "approved": True})) == "INVALID_ARGUMENTS"
    said(server.call("up-work", {"n": 2, "approved": True}))
    assert [call.params["arguments"] for call in mock.requests("tools/call")] == [{"n": 2}]


def test_several_servers_keep_to_their_own_scopes_and_secrets(home, make_mock):
    one, two = make_mock(), make_mock()
    one.pages = [[tool("work"), tool("wipe")]]
    secrets = {"key": {"env": "ONE_KEY", "header": "X-Api-Key", "to": [one.origin]}}
    configure(home, one=upstream(one.url, secrets=secrets, tools={"deny": ["one-wipe"]}), two=upstream(two.url))
    narrow, wide = home.key("narrow", "--servers", "one"), home.key("wide")
    server = home.http("--only", "one,two", env={"ONE_KEY": "s3cret-value"})
    said(server.call("one-work", token=narrow))
    said(server.call("two-work", token=wide))
    assert list(server.tools(token=narrow)) == ["one-work"]
    for hidden in ("two-work", "one-wipe"):
        assert server.rpc("tools/call", {"name": hidden}, token=narrow)["error"]["code"] == -32602
    assert [len(mock.requests("tools/call")) for mock in (one, two)] == [1, 1]
    sent = [{(seen.headers["X-Api-Key"], seen.headers["Authorization"]) for seen in mock.seen} for mock in (one, two)]
    assert sent == [{("s3cret-value", None)}, {(None, None)}]


def test_a_secret_that_the_server_repeats_does_not_reach_the_caller(home, mock):
    mock.on_call = lambda exchange: exchange.result(saying(exchange.headers["Authorization"]))
    server = front(home, mock.url, {"KEY": "s3cret-value"}, secrets={"key": {"env": "KEY", "to": [mock.origin]}})
    assert said(server.call("up-work")).rstrip("*") == "Bearer "


def test_without_a_grant_nothing_is_sent_and_the_suggested_command_mends_it(home, mock):
    server = front(home, mock.url, net=[])
    logged(server, f"`toolyard grant up net {mock.origin}`")
    assert (listed(server), mock.seen) == ({}, [])
    home.run("grant", "up", "net", mock.origin)
    eventually(lambda: listed(server))
    assert said(server.call("up-work")) == "done"


def test_a_missing_secret_is_named_and_not_taken_for_an_outage(home, mock):
    configure(home, up=upstream(mock.url, secrets={"token": {"env": "UNSET_TOKEN", "to": [mock.origin]}}))
    complaint = home.run("tools", "--only", "up", check=False).stderr
    assert ("UNSET_TOKEN" in complaint, "unavailable" in complaint.lower(), mock.seen) == (True, False, [])


def test_a_redirect_is_followed_only_to_a_granted_origin(home, make_mock):
    old, new = make_mock(), make_mock()
    old.instead = lambda exchange: exchange.answer(b"", 307, Location=new.url)
    logged(server := front(home, old.url), f"toolyard grant up net {new.origin}")
    assert new.seen == []
    home.run("grant", "up", "net", new.origin)
    eventually(lambda: listed(server))
    assert said(server.call("up-work")) == "done"


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (lambda url: {}, "url"),
        (lambda url: {"url": "mcp"}, "config.url"),
        (lambda url: {"url": url.replace("//", "//ada:hunter2@")}, "secrets"),
        (lambda url: {"url": url, "refresh": "often"}, "config.refresh"),
        (lambda url: {"url": url, "command": "npx"}, "command"),
    ],
    ids=["no url", "not a URL", "a password", "not a time", "an unknown key"],
)
def test_a_mistake_in_the_config_is_named(home, mock, config, named):
    configure(home, up=upstream(mock.url) | {"config": config(mock.url)})
    complaint = home.run("tools", "--only", "up", check=False).stderr
    assert (named in complaint, "hunter2" in complaint, mock.seen) == (True, False, [])


def test_the_command_line_says_why_a_server_is_not_listed(home, mock):
    mock.down()
    done = configure(home, up=upstream(mock.url)).run("call", "up-work", "--only", "up", check=False)
    assert (done.returncode != 0, "unavailable" in (done.stdout + done.stderr).lower()) == (True, True)
