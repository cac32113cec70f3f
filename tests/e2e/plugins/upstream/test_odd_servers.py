"""A server's bad text, bad item or bad manners cost that item at most."""

import json

import pytest

from support.harness import MODERN
from support.mcp_fixtures import tool
from support.mcp_wire import ERAS, Client
from support.sandboxed import configure, said
from support.upstream_servers import LEGACY, front, listed

# What a server writes inside a JSON string, a byte for each character, and what a client then reads.
TEXTS = {
    "half of a surrogate pair": (r"cut \ud83d", "cut \ufffd"),
    "the other half": (r"\ude00 cut", "\ufffd cut"),
    "a whole pair": (r"\ud83d\ude00", "😀"),
    "an escaped backslash": (r"\\ud83d", r"\ud83d"),
    "Latin-1": ("K\xf6ln", "K\ufffdln"),
    "half of a UTF-8 character": ("cut \xe2\x82", "cut \ufffd"),
    "control characters": ("a\tb\x1b[0m\x00", "a\tb\x1b[0m\x00"),
}
FAULTS = [
    *("says nothing", "exits", "leaves out the id", "gives a null id", "gives an empty result"),
    *("gives a null result", "gives text for an error", "gives an internal error", "prints a traceback", "refuses"),
]
# Each of these is found only by waiting for the answer.
SLOW_FAULTS = ["says nothing", "prints a traceback"]
any_fault = pytest.mark.parametrize(
    "fault", [pytest.param(fault, marks=[pytest.mark.wide] * (fault == SLOW_FAULTS[1])) for fault in FAULTS]
)
KEPT = {"type": "text", "text": "kept"}


def test_ill_formed_text_is_mended_in_results_and_lists(home, make_scripted, carrier, subtests):
    tools = ",".join(f'{{"name":"t{n}","description":"{written}"}}' for n, (written, _) in enumerate(TEXTS.values()))
    host = make_scripted(carrier, results={"tools/list": f'{{"tools":[{tools}]}}'}).front(home)
    assert [tool["description"] for tool in listed(host).values()] == [read for _, read in TEXTS.values()]
    for name, (written, read) in TEXTS.items():
        with subtests.test(name):
            result = f'{{"content":[{{"type":"text","text":"{written}"}}],"structuredContent":{{"{written}":NaN}}}}'
            result = host.call("up-t0", {"result": result})
            assert (said(result), result["structuredContent"]) == (read, {read: None})


@pytest.mark.parametrize("revision", ERAS)
def test_a_bad_block_costs_only_itself(home, make_scripted, revision, subtests):
    client = Client(make_scripted("remote").front(home), revision)
    for block in [
        {"type": "video", "data": ""},
        {"type": "text"},
        {"type": "text", "text": 5},
        {"type": "image", "data": "AAAA"},
        {"type": "resource", "resource": {"text": "no URI"}},
        7,
        None,
    ]:
        with subtests.test(json.dumps(block)):
            note, kept = client.call("up-work", {"result": {"content": [block, KEPT]}})["content"]
            assert (note["type"], "left out" in note["text"], kept) == ("text", True, KEPT)


def test_a_result_of_an_odd_shape_keeps_what_it_says(home, make_scripted, subtests):
    host = make_scripted("remote").front(home)
    for result in [
        {"content": KEPT},
        {"content": "kept"},
        {"content": [KEPT], "_meta": []},
        {"content": None, "structuredContent": {"word": "kept"}},
    ]:
        with subtests.test(json.dumps(result)):
            assert "kept" in said(host.call("up-work", {"result": result}))


def test_a_bad_resource_or_prompt_costs_only_itself(home, make_scripted, carrier):
    contents, message = {"uri": "test://a", "text": "kept"}, {"role": "user", "content": KEPT}
    results = {
        "resources/list": {"resources": [{"name": "no URI"}, 7, {"name": "a", "uri": "test://a", "size": None}]},
        "resources/templates/list": {"resourceTemplates": None},
        "prompts/list": {"prompts": [{"name": "bad", "arguments": 5}, {"name": "good", "arguments": None}]},
        "resources/read": {"contents": [{"uri": "test://empty"}, contents]},
        "prompts/get": {"messages": [{"role": "system", "content": KEPT}, message]},
    }
    client = Client(make_scripted(carrier, capabilities={"resources": {}, "prompts": {}}, results=results).front(home))
    assert client.result("resources/list")["resources"] == [{"name": "up-a", "uri": "test://a"}]
    assert client.result("prompts/list")["prompts"] == [{"name": "up-good"}]
    assert client.result("resources/read", {"uri": "test://a"})["contents"] == [contents]
    assert client.result("prompts/get", {"name": "up-good"})["messages"][1] == message


@pytest.mark.parametrize("cursor", ["", None, "again"])
def test_a_list_that_always_ends_in_the_same_cursor_is_served(home, make_scripted, carrier, cursor):
    server = make_scripted(carrier, results={"tools/list": {"tools": [tool("work")], "nextCursor": cursor}})
    done = configure(home, up=server.settings).run("tools", "--only", "up", check=False)
    assert ("up-work" in done.stdout, "twice" in done.stderr) == (True, False), done.stderr


@any_fault
def test_declared_lists_that_a_server_lacks_cost_no_tool(home, make_scripted, carrier, fault):
    script = {"capabilities": {"prompts": {}, "resources": {}}, "faults": {"resources/list": fault}}
    server = make_scripted(carrier, results={"prompts/list": {"prompts": [{"name": "greet"}]}}, **script)
    said((client := Client(server.front(home))).call("up-work"))
    assert client.result("prompts/list")["prompts"] == [{"name": "up-greet"}]


@any_fault
def test_an_older_server_may_treat_discovery_in_any_way(home, make_scripted, carrier, fault):
    assert said(make_scripted(carrier, faults={"server/discover": fault}).front(home).call("up-work"))


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault not in ["exits", *SLOW_FAULTS]])
def test_a_newer_process_may_refuse_the_handshake_in_any_way(home, make_scripted, fault):
    assert said(make_scripted("process", MODERN, faults={"initialize": fault}).front(home).call("up-work"))


@any_fault
def test_a_log_level_that_a_server_cannot_set_breaks_no_call(home, make_scripted, carrier, fault):
    server = make_scripted(carrier, capabilities={"logging": {}}, faults={"logging/setLevel": fault})
    (client := Client(server.front(home), LEGACY)).set_log_level("info")
    assert said(client.call("up-work"))


@pytest.mark.parametrize("status", [400, 404, 405, 500])
def test_a_server_that_refuses_notifications_is_served(home, mock, status):
    dispatch = mock.dispatch
    mock.dispatch = lambda method, it: dispatch(method, it) if "id" in it.message else it.answer(b"", status)
    assert said(front(home, mock.url).call("up-work")) == "done"


@pytest.mark.parametrize("status", [202, 400, 401, 403, 404, 405, 500, 501])
def test_an_http_status_for_a_method_that_a_server_lacks_costs_no_tool(home, mock, status):
    def dispatch(method, exchange, usual=mock.dispatch):
        is_known = method.startswith(("tools/", "notifications/"))
        usual(method, exchange) if is_known else exchange.answer(b"", status)

    mock.capabilities, mock.dispatch = {"tools": {}, "resources": {}, "prompts": {}, "logging": {}}, dispatch
    (client := Client(front(home, mock.url), LEGACY)).set_log_level("info")
    assert said(client.call("up-work")) == "done"
    assert mock.requests("prompts/list")
