"""A client of any revision gets all that a server of any revision has, from a process or from a URL."""

import contextlib
import itertools

import pytest

from support.harness import MODERN, REVISIONS, eventually, lasting_home, payload
from support.mcp_fixtures import tool
from support.mcp_wire import ANSWERS, CAN_ANSWER, Client, notification
from support.sandboxed import configure, said
from support.upstream_servers import CARRIERS, FORM, ROOTS, SAMPLING, Scripted

pytestmark = pytest.mark.xdist_group("upstream-revisions")
CAPABILITIES = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "completions": {}, "logging": {}}
MESSAGES = [{"role": "user", "content": {"type": "text", "text": "Say hello."}}]


def results_of(name):
    return {
        "tools/list": {"tools": [tool("work")]},
        "resources/list": {"resources": [{"name": "diary", "uri": f"{name}://diary"}]},
        "resources/templates/list": {"resourceTemplates": [{"name": "day", "uriTemplate": f"{name}://days/{{day}}"}]},
        "resources/read": {"contents": [{"uri": f"{name}://diary", "text": "Rain."}]},
        "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]},
        "prompts/get": {"messages": MESSAGES},
        "completion/complete": {"completion": {"values": ["Ada"], "total": 9, "hasMore": True}},
    } | dict.fromkeys(["resources/subscribe", "resources/unsubscribe", "logging/setLevel"], {})


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """One host in front of a server of each kind."""
    with contextlib.ExitStack() as stack:
        home, servers, plugins = stack.enter_context(contextlib.closing(lasting_home(tmp_path_factory))), {}, {}
        for carrier, revision in itertools.product(CARRIERS, REVISIONS):
            name = f"{carrier}{revision.replace('-', '')}"
            script = {"capabilities": CAPABILITIES, "results": results_of(name), "instructions": f"Be kind to {name}."}
            server = Scripted(home.path.parent / name, carrier, revision, **script)
            server.name, servers[carrier, revision] = name, stack.enter_context(contextlib.closing(server))
            plugins[name] = server.settings | {"sampling": True}
        key = configure(home, **plugins).key("ada")
        host = home.http("--only", ",".join(plugins))
        host.servers, host.key = servers, key
        eventually(lambda: {f"{name}-work" for name in plugins} <= set(host.tools(token=key)))
        yield host


@pytest.fixture(params=REVISIONS, ids="server {}".format)
def server(request, host, carrier):
    (server := host.servers[carrier, request.param]).forget()
    server.is_modern = request.param == MODERN
    return server


@pytest.fixture(params=REVISIONS, ids="client {}".format)
def client(request, host):
    client = Client(host, request.param, CAN_ANSWER, host.key)
    yield client
    if client.session:
        host.fetch("DELETE", "/mcp", headers=client.headers())


def test_resources_prompts_completions_and_instructions_are_passed_on(client, server):
    name = server.name
    about = client.result("server/discover") if client.revision == MODERN else client.handshake
    assert f"Be kind to {name}." in about["instructions"]
    assert {"name": f"{name}-diary", "uri": f"{name}://diary"} in client.result("resources/list")["resources"]
    for uri in (uris := [f"{name}://diary", f"{name}://days/3", f"{name}://unlisted"]):
        assert client.result("resources/read", {"uri": uri})["contents"][0]["text"] == "Rain."
    assert [read["params"]["uri"] for read in server.heard("resources/read")] == uris

    assert client.result("prompts/get", {"name": f"{name}-greet", "arguments": {"who": "Ada"}})["messages"] == MESSAGES
    [got] = server.heard("prompts/get")
    assert (got["params"]["name"], got["params"]["arguments"]) == ("greet", {"who": "Ada"})

    prompt, template = {"type": "ref/prompt"}, {"type": "ref/resource", "uri": f"{name}://days/{{day}}"}
    for ref in (prompt | {"name": f"{name}-greet"}, template):
        found = client.result("completion/complete", {"ref": ref, "argument": {"name": "who", "value": "A"}})
        assert found["completion"] == {"values": ["Ada"], "total": 9, "hasMore": True}
    assert [it["params"]["ref"] for it in server.heard("completion/complete")] == [prompt | {"name": "greet"}, template]


def test_questions_are_answered_and_an_older_server_is_run_once(client, server):
    can_elicit = min(client.revision, server.script["revision"]) >= "2025-06-18"
    questions = [SAMPLING, ROOTS, *[FORM] * can_elicit]
    answer, asked = client.converse("tools/call", {"name": f"{server.name}-work", "arguments": {"ask": questions}})
    assert [question["method"] for question in asked] == [question["method"] for question in questions]
    assert asked[0]["params"] == SAMPLING["params"]
    expected = [ANSWERS[SAMPLING["method"]], {"roots": []}, *[ANSWERS[FORM["method"]]] * can_elicit]
    assert payload(answer["result"]) == expected
    assert len(server.heard("tools/call")) == 1 + len(questions) * server.is_modern


def test_progress_and_the_wanted_log_messages_arrive(client, server):
    notices = [
        ["message", {"level": "debug", "data": "too fine"}],
        ["message", {"level": "error", "logger": "disk", "data": {"free": 0}}],
        ["progress", {"progress": 1, "total": 2}],
    ]
    meta = client.set_log_level("warning") | {"progressToken": "mine"}
    said(client.call(f"{server.name}-work", {"notify": notices}, _meta=meta))
    assert client.notices("message") == [{"level": "error", "logger": f"{server.name}-disk", "data": {"free": 0}}]
    assert client.notices("progress") == [{"progressToken": "mine", "progress": 1, "total": 2}]


def test_a_subscription_is_made_at_the_server_and_ended_there(client, server):
    uri = f"{server.name}://days/{client.revision}"
    stream = client.listen({}, [uri])
    updates = [["resources/updated", {"uri": each}] for each in (f"{server.name}://diary", uri)]
    said(client.call(f"{server.name}-work", {"announce": updates}))
    assert client.notified("resources/updated")["uri"] == uri
    if client.revision != MODERN:
        client.result("resources/unsubscribe", {"uri": uri})
    stream.hang_up()
    ending = "resources/unsubscribe"
    if server.is_modern:
        ending = "closed" if server.program else "notifications/cancelled"
    eventually(lambda: server.heard(ending), 10)


def test_a_cancelled_call_is_cancelled_at_the_server(client, server):
    sent = client.start("tools/call", {"name": f"{server.name}-work", "arguments": {"hang": True}})
    [call] = eventually(lambda: server.heard("tools/call"))
    if client.revision == MODERN:
        client.exchanges[-1].hang_up()
    else:
        client.send(notification("cancelled", {"requestId": sent["id"]}))
    if server.is_modern and server.program:
        eventually(lambda: "tools/call" in [closed["of"] for closed in server.heard("closed")], 10)
    else:
        eventually(
            lambda: call["id"] in [it["params"]["requestId"] for it in server.heard("notifications/cancelled")], 10
        )
