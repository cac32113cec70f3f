"""`toolbox-search`, and the unlisted tools that it finds."""

import json

import pytest

from support.harness import eventually, payload
from support.mcp_fixtures import tool
from support.mcp_wire import ERAS, Client
from support.sandboxed import said
from support.toolbox_hosts import forward, hits

ISSUE = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "description": "A short summary."},
        "state": {"enum": ["open", "closed"]},
        "weight": {"type": "integer", "minimum": 1},
    },
    "required": ["title"],
}
TOOLS = [
    tool("create_issue", ISSUE, description="Opens a ticket.", annotations={}),
    tool("list_labels", description="Lists what can be put on an issue when you create an issue."),
    tool("deleteRepository", description="Cannot be undone.", annotations={}),
    tool("forecast", {"type": "object", "properties": {"postcode": {"type": "string"}}}, description="查询天气"),
    *(tool(f"filler_{number}", description="Pads the list. " * 20) for number in range(300)),
]


@pytest.fixture(scope="module")
def server(module_yard):
    return module_yard.configure(puppet={"config": {"tools": TOOLS}}).stdio()


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("create an issue", "puppet-create_issue"),
        ("deleting repositories", "puppet-deleteRepository"),
        ("remove", "puppet-deleteRepository"),
        ("ticket", "puppet-create_issue"),
        ("postcode", "puppet-forecast"),
        ("明天的天气", "puppet-forecast"),
        ("vault write", "vault-write"),
    ],
)
def test_the_best_tool_comes_first(server, query, first):
    assert hits(server, query)[0] == first


def test_a_hit_is_a_signature_and_a_name_gives_more(server):
    brief = said(server.call("toolbox-search", {"query": "ticket"}))
    assert brief.splitlines() == [
        "// Opens a ticket. [writes]",
        "puppet-create_issue({",
        "  title: string, // A short summary.",
        '  state?: "open" | "closed",',
        "  weight?: integer,",
        "})",
    ]
    full = said(server.call("toolbox-search", {"query": "puppet-create_issue"}))
    assert full == brief.replace("integer,", "integer, // (minimum 1)")


def test_a_signature_tells_of_approval_and_not_of_its_argument(server):
    signature = said(server.call("toolbox-search", {"query": "vault-write"}))
    assert "[writes, needs approval]" in signature and "approved" not in signature


def test_the_number_of_hits_is_bounded(server):
    assert [len(hits(server, "filler", limit)) for limit in [1, 7, 1000]] == [1, 7, 50]


@pytest.mark.parametrize("query", ["", "zebra"])
def test_a_search_without_hits_names_the_plugins(server, query):
    assert "puppet (306), vault (2)" in said(server.call("toolbox-search", {"query": query}))


@pytest.mark.parametrize("revision", ERAS)
def test_unlisted_tools_cost_a_client_nothing_and_stay_callable(server, module_yard, revision):
    client = Client(module_yard.stdio(), revision)
    listed = client.result("tools/list")["tools"]
    assert {each["name"] for each in listed} == {"toolbox-search", "toolbox-call", "toolbox-run"}
    assert len(json.dumps(listed)) < 4000
    assert payload(client.call("puppet-forecast", {"postcode": "N1"})) == {"postcode": "N1"}
    assert payload(forward(server, "puppet-forecast", {"postcode": "N1"})) == {"postcode": "N1"}


def test_a_search_follows_changes_and_listing_can_be_switched_back(yard):
    server = yard.configure().stdio()
    assert hits(server, "ticket") == []
    yard.configure(puppet={"config": {"tools": TOOLS[:1]}, "listed": True})
    eventually(lambda: "puppet-create_issue" in server.tools())
    assert hits(server, "ticket") == ["puppet-create_issue"]


def test_doctor_says_when_nothing_can_find_an_unlisted_tool(home):
    def notes():
        return [finding for finding in home.findings("--only", "echo,toolbox") if finding["check"] == "unlisted"]

    home.drop("echo").configure('[plugins.echo]\nlisted = false\n[plugins.toolbox]\nsource = "builtin:toolbox"\n')
    assert notes() == []
    home.run("disable", "toolbox")
    [note] = notes()
    assert "echo" in note["message"]
