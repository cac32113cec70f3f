"""MCP Apps: a tool's page and `_meta` arrive whole, and the page can call its own plugin's tools."""

import json

import pytest

from support.harness import MODERN, payload, receipt
from support.mcp_fixtures import stage_puppet, tool
from support.mcp_wire import ERAS, Client
from support.sandboxed import code, configure
from support.upstream_servers import saying

PAGE, HTML = "ui://sales/chart.html", "text/html;profile=mcp-app"
SHOWS_PAGES = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": [HTML]}}}
PAGES_META = {"ui": {"csp": {"connectDomains": ["https://api.example.com"]}, "prefersBorder": True}}
CONTENTS = [{"uri": PAGE, "mimeType": HTML, "text": "<!doctype html><title>Sales</title>", "_meta": PAGES_META}]
TOOLS = [
    tool("chart", _meta={"ui": {"resourceUri": PAGE}, "ui/resourceUri": PAGE, "openai/outputTemplate": PAGE}),
    tool("zoom", _meta={"ui": {"visibility": ["app"]}}),
    tool("export", _meta={"ui": {"visibility": ["model"]}}),
]


@pytest.fixture
def make_app(make_scripted):
    def make(carrier="remote", revision=ERAS[0], resources=()):
        results = {
            "tools/list": {"tools": TOOLS},
            "resources/list": {"resources": list(resources)},
            "resources/read": {"contents": CONTENTS},
        }
        return make_scripted(carrier, revision, capabilities={"resources": {}}, results=results)

    return make


def metas(client):
    return [tool["_meta"] for tool in client.result("tools/list")["tools"] if "_meta" in tool]


def is_unknown(client, name):
    return client.rpc("tools/call", {"name": name}).get("error", {}).get("code") == -32602


@pytest.mark.parametrize("revision", ERAS, ids="client {}".format)
@pytest.mark.parametrize("servers_revision", ERAS, ids="server {}".format)
def test_a_servers_page_and_meta_arrive_whole(home, make_app, carrier, servers_revision, revision):
    listing = {"name": "page", "uri": PAGE, "mimeType": HTML, "_meta": PAGES_META}
    client = Client((server := make_app(carrier, servers_revision, [listing])).front(home), revision, SHOWS_PAGES)
    assert metas(client) == [tool["_meta"] for tool in TOOLS]
    assert client.result("resources/list")["resources"] == [listing | {"name": "up-page"}]
    server.forget()
    assert client.result("resources/read", {"uri": PAGE})["contents"] == CONTENTS
    assert client.call("up-chart", {"result": saying("done") | {"_meta": {"rows": [3]}}})["_meta"]["rows"] == [3]
    [told] = server.heard("tools/call" if servers_revision == MODERN else "initialize")
    assert json.dumps(SHOWS_PAGES) in json.dumps(told)


def test_a_page_that_is_not_listed_is_found_among_several_servers(home, make_app, make_scripted):
    other = make_scripted("remote", capabilities={"resources": {}})
    client = Client(configure(home, one=other.settings, two=make_app().settings).stdio("--only", "one,two"))
    assert client.result("resources/read", {"uri": PAGE})["contents"] == CONTENTS
    assert other.heard("resources/read") == []


def test_a_page_calls_its_servers_tools_by_their_own_names(home, make_app, make_scripted):
    plugins = {"up": make_app().settings, "plain": make_scripted("remote").settings}
    client = Client(configure(home, **plugins).stdio("--only", "up,plain"), capabilities=SHOWS_PAGES)
    assert metas(client)
    result = client.call("zoom")
    assert (payload(result)["tool"], receipt(result)["tool"]) == ("zoom", "up-zoom")
    assert [is_unknown(client, name) for name in ("chart", "export", "work")] == [False, True, True]


def test_a_page_gets_no_further_than_scope_and_approval_allow(home, make_app):
    configure(home, up=(server := make_app()).settings | {"approve": ["up-chart"]})
    key = home.key("narrow", "--allow", "up-chart")
    client = Client(home.http("--only", "up"), capabilities=SHOWS_PAGES, token=key)
    assert "up-chart" in client.server.tools(token=key)
    assert (code(client.call("chart")), is_unknown(client, "zoom")) == ("APPROVAL_REQUIRED", True)
    assert server.heard("tools/call") == []


def test_a_name_that_two_apps_have_calls_neither(home, make_app):
    client = Client(configure(home, one=make_app().settings, two=make_app().settings).stdio("--only", "one,two"))
    assert (len(metas(client)), is_unknown(client, "zoom")) == (6, True)


@pytest.mark.parametrize("revision", ERAS)
def test_a_components_meta_arrives_whole_and_its_page_calls_its_tools(home, revision):
    stage_puppet(home, TOOLS)
    client = Client(home.stdio("--only", "puppet"), revision, SHOWS_PAGES)
    assert metas(client) == [tool["_meta"] for tool in TOOLS]
    result = client.call("zoom", {"raw": json.dumps(saying("done") | {"_meta": {"rows": [3]}})})
    assert (result["_meta"]["rows"], receipt(result)["tool"], is_unknown(client, "export")) == (
        [3],
        "puppet-zoom",
        True,
    )
