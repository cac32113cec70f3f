"""Who hears of which changes."""

import pytest

from support.harness import MODERN, PATIENCE, REVISIONS, eventually
from support.mcp_fixtures import CONFORMANCE, WATCHED, list_tools, stage_puppet, steps, tool
from support.mcp_wire import ERAS, SUBSCRIPTION_ID, TRANSPORTS, Client, notification, serve, without_bundled

both_eras = pytest.mark.parametrize("revision", ERAS)


def topics(client):
    methods = [message["method"].removeprefix("notifications/") for message in client.heard if "method" in message]
    return [method for method in methods if method != "subscriptions/acknowledged"]


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("revision", REVISIONS)
def test_a_dropped_plugin_changes_every_list(home, transport, revision):
    without_bundled(home)
    client = Client(home.stdio() if transport == "stdio" else home.http("--no-auth"), revision)
    client.listen()
    home.drop("conformance")
    for kind in ["tools", "resources", "prompts"]:
        params = client.notified(f"{kind}/list_changed")
        assert params == ({"_meta": {SUBSCRIPTION_ID: client.listening["id"]}} if revision == MODERN else {})
        assert client.result(f"{kind}/list")[kind]


@both_eras
def test_editing_the_config_and_removing_a_file_are_announced(home, revision):
    client = Client(serve(home.drop("echo"), "stdio"), revision)
    client.listen()
    home.configure('[plugins.echo]\nprefix = "my_"')
    client.notified("tools/list_changed")
    assert [listed["name"] for listed in client.result("tools/list")["tools"]] == ["my_echo"]
    (home.path / "plugins/echo.wasm").unlink()
    client.notified("tools/list_changed")
    assert client.result("tools/list")["tools"] == []
    assert topics(client) == ["tools/list_changed"] * 2


@pytest.mark.parametrize("config", ["", "ttl_ms = 100"], ids=["it says so", "its list expires"])
def test_a_change_in_a_plugins_own_list_is_announced(home, config):
    files = stage_puppet(home, config=config)
    client = Client(serve(home, "stdio"))
    client.listen()
    list_tools(files, [tool("new")])
    if not config:
        client.result("tools/call", steps("tools_changed"))
    client.notified("tools/list_changed")
    assert "puppet-new" in client.server.tools()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_each_subscription_gets_only_what_it_asked_for_under_its_own_id(home, transport):
    client = Client(serve(home.drop("conformance").configure(CONFORMANCE), transport))
    ids = {}
    for kind in ["tool", "prompt"]:
        client.listen({f"{kind}sListChanged": True})
        ids[kind] = client.listening["id"]
        assert client.notices("subscriptions/acknowledged")[-1]["notifications"] == {f"{kind}sListChanged": True}
    client.call("test_trigger_resource_update")
    for kind in ["tool", "prompt", "tool"]:
        client.call(f"test_trigger_{kind}_change")
        assert client.notified(f"{kind}s/list_changed")["_meta"][SUBSCRIPTION_ID] == ids[kind]
    assert topics(client) == ["tools/list_changed", "prompts/list_changed", "tools/list_changed"]


@pytest.mark.parametrize("transport", TRANSPORTS)
@both_eras
def test_resource_updates_come_until_the_subscription_ends(home, transport, revision):
    client = Client(serve(home.drop("conformance").configure(CONFORMANCE), transport), revision)
    stream = client.listen(uris=[WATCHED])
    client.call("test_trigger_resource_update")
    assert client.notified("resources/updated")["uri"] == WATCHED
    if revision != MODERN:
        client.result("resources/unsubscribe", {"uri": WATCHED})
    else:
        stream.hang_up() if stream else client.send(notification("cancelled", {"requestId": client.listening["id"]}))
        client.listen()
    client.call("test_trigger_resource_update")
    client.call("test_trigger_tool_change")
    client.notified("tools/list_changed")
    assert topics(client) == ["resources/updated", "tools/list_changed"]


def test_a_plugin_cannot_announce_updates_to_anothers_resource(home):
    stage_puppet(home.drop("conformance"), rest=CONFORMANCE)
    client = Client(serve(home, "stdio"))
    client.listen(uris=[WATCHED])
    client.result("tools/call", steps({"resource_updated": WATCHED}, "tools_changed"))
    client.notified("tools/list_changed")
    assert topics(client) == ["tools/list_changed"]


@both_eras
def test_a_narrowed_key_hears_only_of_what_it_may_see(home, revision):
    without_bundled(home.drop("conformance").drop("echo"), CONFORMANCE)
    tokens = home.key("wide"), home.key("narrow", "--allow", "echo-*")
    server = home.http()
    wide, narrow = (Client(server, revision, token=token) for token in tokens)
    wide.listen(uris=[WATCHED])
    narrow.listen(uris=[WATCHED] if revision == MODERN else [])
    for trigger, topic in [("resource_update", "resources/updated"), ("prompt_change", "prompts/list_changed")]:
        wide.call(f"test_trigger_{trigger}")
        wide.notified(topic)
    wide.call("test_trigger_tool_change")
    wide.notified("tools/list_changed")
    home.drop("probe")
    wide.notified("tools/list_changed")

    (home.path / "plugins/echo.wasm").unlink()
    eventually(lambda: narrow.result("tools/list")["tools"] == [])
    narrow.notified("tools/list_changed")
    narrow.result("tools/list")
    assert topics(narrow) == ["tools/list_changed"]


@both_eras
def test_revoking_a_key_closes_its_streams_and_no_others(home, revision):
    stage_puppet(home, settings='limits = { time = "20m" }')
    tokens = home.key("kept"), home.key("revoked")
    server = serve(home, "http", keys=True)
    kept, revoked = (Client(server, revision, token=token) for token in tokens)
    kept.listen()
    changes = revoked.listen()
    revoked.start("tools/call", steps({"progress": [1, 0]}, {"sleep": 600_000}, _meta={"progressToken": 1}))
    revoked.notified("progress")

    home.run("key", "revoke", "revoked")
    assert changes.ended.wait(PATIENCE) and revoked.exchanges[-1].ended.wait(PATIENCE)
    kept.result("tools/call", steps("tools_changed"))
    kept.notified("tools/list_changed")


def test_subscriptions_are_bounded(home):
    server = serve(home.drop("conformance"), "stdio")
    for uris in [[f"test://template/{n}/data" for n in range(257)], ["test://" + "x" * 2048]]:
        answer = server.rpc("subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}})
        assert answer["error"]["code"] == -32602
