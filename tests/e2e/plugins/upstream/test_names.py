"""`rename` and `descriptions`, and the names that a server's tools get without them."""

import pytest

from support.harness import payload, receipt
from support.mcp_fixtures import logged, tool
from support.sandboxed import code, configure, said, serve
from support.upstream_servers import front, upstream


@pytest.mark.parametrize("key", ["files.read", "up-files.read"], ids=["its own name", "its usual name"])
def test_a_tool_gets_the_operators_name_and_description(home, make_scripted, carrier, key):
    server = make_scripted(carrier, results={"tools/list": {"tools": [tool("files.read")]}})
    host = server.front(home, rename={key: "read_file"}, descriptions={key: "Reads a file."})
    assert host.tools()["read_file"]["description"] == "Reads a file."
    result = host.call("read_file")
    assert (payload(result)["tool"], receipt(result)["tool"]) == ("files.read", "read_file")
    assert host.rpc("tools/call", {"name": "up-files.read"})["error"]["code"] == -32602
    assert "a dot" not in host.log


def test_a_components_tool_gets_them_too(home):
    host = serve(home, "echo", rename={"echo": "say"}, descriptions={"say": "Says it again."})
    assert (host.tools()["say"]["description"], said(host.call("say", {"text": "hi"}))) == ("Says it again.", "hi")


def test_a_call_by_a_new_name_waits_for_its_plugin_to_load(home, mock):
    assert said(configure(home, up=upstream(mock.url, rename={"work": "toil"})).call("toil")) == "done"


@pytest.mark.parametrize("name", ["up-work", "toil"])
def test_approval_and_a_deny_list_hold_by_either_name(home, mock, name):
    rename = {"work": "toil"}
    configure(home, up=upstream(mock.url, rename=rename, approve=[name]))
    assert code(home.stdio("--only", "up").call("toil")) == "APPROVAL_REQUIRED"
    assert "toil" not in front(home, mock.url, rename=rename, tools={"deny": [name]}).tools()


def test_an_allow_list_goes_by_the_new_name_alone(home, mock):
    configure(home, up=upstream(mock.url, rename={"work": "toil"}))
    keys = [home.key(f"key{number}", "--allow", glob) for number, glob in enumerate(["toil", "up-work"])]
    host = home.http("--only", "up")
    assert [list(host.tools(token=key)) for key in keys] == [["toil"], []]


def test_a_name_that_clients_would_reject_gets_the_nearest_that_they_take(home, make_scripted):
    host = make_scripted("remote", results={"tools/list": {"tools": [tool("files/read all")]}}).front(home)
    assert payload(host.call("up-files_read_all"))["tool"] == "files/read all"
    logged(host, "`up-files_read_all`", "`files/read all`")


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"rename": {"wrok": "toil"}}, "`rename` names `wrok`"),
        ({"descriptions": {"wrok": "Toils."}}, "`descriptions` names `wrok`"),
        ({"rename": {"work": "up-rest"}}, "`rename`"),
        ({"rename": {"work": "yard-work"}}, "the host's own"),
        ({"rename": {"work": "two words"}}, "letters, digits"),
        ({"rename": {"work": ""}}, "1 to 128 characters"),
    ],
)
def test_a_mistake_in_either_table_is_named(home, mock, settings, phrase):
    mock.pages = [[tool("work"), tool("rest")]]
    assert phrase in configure(home, up=upstream(mock.url, **settings)).run("tools", "--only", "up", check=False).stderr


def test_a_name_with_a_dot_and_no_quotes_is_explained_or_understood(home, mock):
    mock.pages = [[tool("files.read")]]
    configure(home, up=upstream(mock.url) | {"rename.files.read": "read_file"})
    done = home.run("tools", "--only", "up", check=False)
    assert "read_file" in done.stdout or "quotes" in done.stderr, done.stderr
