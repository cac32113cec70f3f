"""Who gets a server's resources, instructions and notices, and which server a URI leads to."""

import pytest

from support.harness import MODERN, eventually
from support.mcp_fixtures import tool
from support.mcp_wire import ERAS, Client
from support.sandboxed import configure, said
from support.upstream_servers import LEGACY

NOT_FOUND = {LEGACY: -32002, MODERN: -32602}


@pytest.fixture
def make_library(make_scripted):
    """Makes a server that lists two resources of this scheme, and answers any read with its `label`."""

    def make(scheme, label=None, carrier="remote", revision=LEGACY):
        results = {
            "resources/list": {
                "resources": [{"name": name, "uri": f"{scheme}://{name}"} for name in ("open", "diary")]
            },
            "resources/read": {"contents": [{"uri": f"{scheme}://any", "text": label or scheme}]},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "resources/subscribe": {},
            "logging/setLevel": {},
        }
        capabilities = {topic: {"listChanged": True} for topic in ("tools", "resources", "prompts")} | {"logging": {}}
        capabilities["resources"]["subscribe"] = True
        script = {"capabilities": capabilities, "results": results, "instructions": f"Ask {scheme} nicely."}
        return make_scripted(carrier, revision, **script)

    return make


def read(client, uri):
    """The resource's text, or `None` if there is no such resource."""
    answer = client.rpc("resources/read", {"uri": uri})
    if "result" in answer:
        return answer["result"]["contents"][0]["text"]
    assert answer["error"]["code"] == NOT_FOUND[client.revision], answer


def test_an_unlisted_uri_is_shown_only_to_the_server_that_it_points_to(home, make_library):
    servers = {"one": make_library("notes"), "two": make_library("mail")}
    client = Client(configure(home, **{name: it.settings for name, it in servers.items()}).stdio("--only", "one,two"))
    assert [read(client, uri) for uri in ("notes://new", "mail://new", "blob://7")] == ["notes", "mail", None]
    assert not client.call(
        "two-work", {"result": {"content": [{"type": "resource_link", "name": "7", "uri": "blob://7"}]}}
    ).get("isError")
    assert read(client, "blob://7") == "mail"
    asked = [[read["params"]["uri"] for read in server.heard("resources/read")] for server in servers.values()]
    assert asked == [["notes://new"], ["mail://new", "blob://7"]]


def test_a_link_leads_to_its_own_server_although_anothers_template_covers_it(home, make_library):
    one, two = make_library("notes"), make_library("mail")
    one.offer("resources/templates/list", {"resourceTemplates": [{"name": "file", "uriTemplate": "file:///{+path}"}]})
    client = Client(configure(home, one=one.settings, two=two.settings).stdio("--only", "one,two"))
    link = {"type": "resource_link", "name": "letter", "uri": "file:///letter.txt"}
    assert not client.call("two-work", {"result": {"content": [link]}}).get("isError")
    assert (read(client, "file:///letter.txt"), read(client, "file:///other.txt")) == ("mail", "notes")


@pytest.mark.parametrize(
    ("tools", "readable"),
    [
        ({"deny": ["up-other-resources"]}, [True, True, False]),
        ({"deny": ["up-diary"]}, [True, False, False]),
        ({"allow": ["up-work", "up-open"]}, [True, False, False]),
        ({"allow": ["up-*"]}, [True, True, True]),
    ],
)
def test_a_filter_knows_unlisted_resources_by_one_name(home, make_library, tools, readable):
    client = Client((server := make_library("notes")).front(home, tools=tools))
    assert [bool(read(client, f"notes://{name}")) for name in ("open", "diary", "DIARY")] == readable
    assert len(server.heard("resources/read")) == sum(readable)


def test_a_key_gets_resources_prompts_and_instructions_only_within_its_scope(home, make_library):
    configure(home, one=(one := make_library("notes")).settings, two=make_library("mail").settings)
    key, host = home.key("narrow", "--servers", "two"), home.http("--only", "one,two")
    eventually(lambda: "two-work" in host.tools(token=key))
    client = Client(host, LEGACY, token=key)
    assert [f"Ask {it} nicely." in client.handshake["instructions"] for it in ("notes", "mail")] == [False, True]
    assert [prompt["name"] for prompt in client.result("prompts/list")["prompts"]] == ["two-greet"]
    assert read(client, "notes://open") is None
    assert read(client, "notes://new") != "notes"
    assert "error" in client.rpc("resources/subscribe", {"uri": "notes://open"})
    assert one.heard("resources/read") + one.heard("resources/subscribe") == []


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("their_code", NOT_FOUND.values())
def test_a_missing_resource_has_the_code_of_the_clients_revision(home, make_library, revision, their_code):
    server = make_library("notes")
    server.change(steps={"resources/read": {"error": {"code": their_code, "message": "No such note"}}})
    assert read(Client(server.front(home), revision), "notes://gone") is None


def test_updates_and_log_messages_stay_with_the_caller_whose_session_sent_them(home, make_library):
    configure(home, up=make_library("notes", carrier="process").settings)
    keys = home.key("ada"), home.key("bob")
    host = home.http("--only", "up")
    clients = {name: Client(host, LEGACY, token=key) for name, key in zip(("open", "diary"), keys, strict=True)}
    for client in clients.values():
        client.set_log_level("info")
        client.listen(uris=["notes://open", "notes://diary"])
    for name, client in clients.items():
        notices = [["message", {"level": "info", "data": name}], ["resources/updated", {"uri": f"notes://{name}"}]]
        said(client.call("up-work", {"announce": notices}))
        assert client.notified("resources/updated")["uri"] == f"notes://{name}"
        assert client.notified("message") == {"level": "info", "logger": "up", "data": name}


@pytest.mark.parametrize("revision", ERAS)
def test_a_subscription_outlasts_a_change_of_settings(home, make_library, carrier, revision):
    server = make_library("notes", carrier=carrier, revision=revision)
    (client := Client(server.front(home))).listen({}, ["notes://diary"])
    server.forget()
    configure(home, up=server.settings | {"limits": {"time": "1m"}})
    eventually(
        lambda: "notes://diary" in str(server.heard("resources/subscribe") + server.heard("subscriptions/listen"))
    )
    said(client.call("up-work", {"announce": [["resources/updated", {"uri": "notes://diary"}]]}))
    assert client.notified("resources/updated")["uri"] == "notes://diary"


@pytest.mark.parametrize("revision", ERAS)
def test_a_remote_servers_announcement_has_its_list_read_at_once(home, make_library, revision):
    server = make_library("notes", revision=revision)
    server.settings["config"]["refresh"] = "1h"
    (client := Client(server.front(home))).listen()
    eventually(lambda: server.heard("GET") or server.heard("subscriptions/listen"))
    server.offer("tools/list", {"tools": [tool("work"), tool("rest")]})
    said(client.call("up-work", {"announce": [["tools/list_changed", {}]]}))
    client.notified("tools/list_changed")
    eventually(lambda: "up-rest" in client.server.tools())


@pytest.mark.parametrize("revision", ERAS)
def test_a_prompt_that_a_server_adds_and_announces_can_be_used(home, make_library, carrier, revision):
    server = make_library("notes", carrier=carrier, revision=revision)
    said((client := Client(server.front(home))).call("up-work"))
    server.change(results={"prompts/list": {"prompts": [{"name": "part"}]}, "prompts/get": {"messages": []}})

    def is_listed():
        said(client.call("up-work", {"announce": [["prompts/list_changed", {}]]}))
        return {"name": "up-part"} in client.result("prompts/list")["prompts"]

    eventually(is_listed, 10)
    assert client.result("prompts/get", {"name": "up-part"})["messages"] == []


def test_a_server_without_completions_is_not_asked_for_any(home, make_library):
    client = Client((server := make_library("notes")).front(home))
    params = {"ref": {"type": "ref/prompt", "name": "up-greet"}, "argument": {"name": "who", "value": ""}}
    assert client.result("completion/complete", params)["completion"]["values"] == []
    assert server.heard("completion/complete") == []


def test_a_clients_own_meta_reaches_the_server_and_the_hosts_does_not(home, make_scripted, carrier):
    meta = {"acme/conversation": "c-1", "toolyard/receipt": "forged"}
    said(Client((server := make_scripted(carrier)).front(home), LEGACY).call("up-work", _meta=meta))
    assert server.heard("tools/call")[0]["params"].get("_meta") == {"acme/conversation": "c-1"}
