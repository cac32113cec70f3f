"""A database that another program has locked holds up only its own plugin's tools."""

import pytest

from support.collection_homes import attach
from support.harness import MODERN, eventually, payload, request
from support.sandboxed import configure, said

ONLY = ("--only", "collections,echo")
# Well past the two seconds that a list may wait, and well short of the plugin's time limit.
PROMPTLY = 12


@pytest.fixture
def shop(home):
    """The application's own connection. Without a write-ahead log, its exclusive lock keeps readers out."""
    attach(home.drop("echo"), "CREATE TABLE orders (id {{id}}, item TEXT)")
    # Both plugins are compiled now, so that only the lock can delay a host.
    home.run("tools", *ONLY)
    with home.app.connect() as connection:
        yield connection


def promptly(server, method, params=None):
    server.send(sent := request(method, params, MODERN))
    return server.receive(lambda message: message.get("id") == sent["id"], PROMPTLY)["result"]


def listed(server):
    return {tool["name"] for tool in promptly(server, "tools/list")["tools"]}


@pytest.mark.parametrize("when", ["at the start", "at a change of config"])
def test_the_list_comes_without_its_tools_and_has_them_once_the_lock_goes(home, shop, when):
    if when == "at the start":
        shop.execute("BEGIN EXCLUSIVE")
        server = home.stdio(*ONLY)
    else:
        server = home.stdio(*ONLY)
        assert "list_orders" in listed(server)
        shop.execute("BEGIN EXCLUSIVE")
        configure(home, collections={"sql": home.app.grant, "config": {"tables": ["orders"], "read_only": True}})
    tools = listed(server)
    assert "echo-echo" in tools and "list_orders" not in tools
    shop.rollback()
    eventually(lambda: "list_orders" in listed(server))
    assert payload(server.call("list_orders")) == []


def test_another_plugins_call_does_not_wait_for_the_lock(home, shop):
    shop.execute("BEGIN EXCLUSIVE")
    server = home.stdio(*ONLY)
    assert said(promptly(server, "tools/call", {"name": "echo-echo", "arguments": {"text": "hi"}})) == "hi"
