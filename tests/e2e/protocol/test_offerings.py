"""Tools, resources and prompts as clients see them: names, clashes, scope, pages and schemas."""

import json
import socket

import pytest

from support.harness import error, eventually, lasting_home, receipt, text
from support.mcp_fixtures import CONFORMANCE, WATCHED, logged, outcomes, stage_puppet, tool
from support.mcp_wire import ERAS, Client, serve

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
TEMPLATE = "test://template/{id}/data"


def names(client, method):
    return [item["name"] for item in client.result(method)[LISTS[method]]]


def completing(ref, value=""):
    return {"ref": ref, "argument": {"name": "id", "value": value}}


def having(**properties):
    return {"type": "object", "properties": properties}


def test_everything_a_plugin_offers_is_named_after_its_file(home):
    client = Client(serve(home.drop("conformance", "my-kit"), "stdio"))
    for method in LISTS:
        assert {name[:7] for name in names(client, method)} == {"my-kit-"}
    assert receipt(client.call("my-kit-test_simple_text"))["server"] == "my-kit"
    assert client.result("prompts/get", {"name": "my-kit-test_simple_prompt"})["messages"]
    suggested = client.result("completion/complete", completing({"type": "ref/resource", "uri": TEMPLATE}, "park"))
    assert suggested["completion"] == {"values": ["park"], "total": 1, "hasMore": False}


def test_on_a_clash_the_first_by_name_wins_with_a_warning_until_it_goes(home):
    home.drop("echo", "a").drop("echo", "b").configure('[plugins.a]\nprefix = ""\n[plugins.b]\nprefix = ""')
    server = serve(home, "stdio")
    assert (list(server.tools()), receipt(server.call("echo", {"text": ""}))["server"]) == (["echo"], "a")
    logged(server, "`echo` of b", "clashes")
    (home.path / "plugins/a.wasm").unlink()
    eventually(lambda: receipt(server.call("echo", {"text": ""}))["server"] == "b")


def test_a_bundled_plugin_wins_a_clash_whatever_the_others_name(home):
    home.drop("puppet", "a").configure('[plugins.a]\nprefix = ""\nconfig.tools = [{ name = "list_posts" }]')
    server = serve(home, "stdio", "--only", "a,collections")
    assert receipt(server.call("list_posts"))["server"] == "collections"
    logged(server, "`list_posts` of a", "clashes")


def test_no_plugin_can_take_a_name_of_the_hosts_own(home):
    stage_puppet(home, [tool("yard-overview")], 'prefix = ""')
    server = serve(home, "stdio")
    assert list(server.tools()) == ["read", "write"]
    logged(server, "`yard-overview`", "withheld")


def test_a_uri_belongs_to_the_first_plugin_that_lists_it(home):
    client = Client(serve(home.drop("conformance", "a").drop("conformance", "b"), "stdio"))
    assert {name[:2] for name in names(client, "resources/list")} == {"a-"}
    assert receipt(client.result("resources/read", {"uri": WATCHED}))["server"] == "a"
    warning = logged(client.server, "b-watched_resource", "skipped")
    assert WATCHED in warning and "another `prefix`" not in warning


@pytest.mark.parametrize("name", ["yard", "Yard", "collections", "two words"])
def test_a_file_with_a_reserved_or_unusable_name_is_skipped(home, name):
    done = home.drop("echo", name).run("tools")
    assert "Returns the text that it is given" not in done.stdout
    assert f"{name}.wasm is skipped" in done.stderr


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("narrowing", [("--allow", "test_simple_text"), ("--servers", "echo")])
def test_to_a_narrowed_key_the_rest_does_not_exist(home, revision, narrowing):
    home.drop("conformance").drop("echo").configure(CONFORMANCE)
    token = home.key("narrow", *narrowing)
    client = Client(serve(home, "http", keys=True), revision, token=token)
    assert [len(names(client, method)) for method in LISTS] == [1, 0, 0, 0]
    for method, params, hidden, missing in [
        # The two names are alike, since a suggestion depends on the name that was asked for.
        ("tools/call", {"name": "@"}, "test_image_content", "test_imago_content"),
        ("prompts/get", {"name": "@"}, "test_simple_prompt", "no_such_prompt"),
        ("resources/read", {"uri": "@"}, WATCHED, "test://nothing"),
        ("resources/read", {"uri": "@"}, "test://template/1/data", "test://nothing"),
        ("resources/subscribe", {"uri": "@"}, WATCHED, "test://nothing"),
        ("completion/complete", completing({"type": "ref/prompt", "name": "@"}), "test_simple_prompt", "no_such"),
        ("completion/complete", completing({"type": "ref/resource", "uri": "@"}), TEMPLATE, "test://nothing"),
    ]:
        refusals = {
            json.dumps(client.rpc(method, json.loads(json.dumps(params).replace("@", name)))["error"]).replace(
                name, "@"
            )
            for name in (hidden, missing)
        }
        assert len(refusals) == 1, refusals


def test_the_operators_filter_binds_resources_and_prompts_too(home):
    home.drop("conformance").configure(CONFORMANCE + 'tools = { allow = ["*_text"], deny = ["static_*"] }')
    client = Client(serve(home, "stdio"))
    assert [names(client, method) for method in LISTS] == [["test_simple_text"], [], [], []]
    assert "error" in client.rpc("resources/read", {"uri": "test://static-text"})


def test_reading_a_resource_is_journaled(home):
    client = Client(serve(home.drop("conformance"), "stdio"))
    result = client.result("resources/read", {"uri": "test://template/private-id/data"})
    assert outcomes(home, receipt(result)["tool"]) == ["ok"]
    assert "private-id" not in json.dumps(home.entries())


@pytest.mark.parametrize("arguments", [{}, {"arg1": "a"}, {"arg1": "a", "arg2": 2}])
def test_a_prompt_needs_its_arguments_as_strings(home, arguments):
    params = {"name": "conformance-test_prompt_with_arguments", "arguments": arguments}
    assert serve(home.drop("conformance"), "stdio").rpc("prompts/get", params)["error"]["code"] == -32602


def test_a_long_list_comes_in_pages_with_a_warning(home):
    stage_puppet(home, [tool(f"t{n}") for n in range(2100)])
    client = Client(serve(home, "stdio"))
    client.call("puppet-t0")
    pages = [client.result("tools/list")]
    while "nextCursor" in pages[-1]:
        pages.append(client.result("tools/list", {"cursor": pages[-1]["nextCursor"]}))
    assert [len(page["tools"]) for page in pages] == [1000, 1000, 102]
    assert len({listed["name"] for page in pages for listed in page["tools"]}) == 2102
    assert {client.rpc(method, {"cursor": "made up"})["error"]["code"] for method in LISTS} == {-32602}
    logged(client.server, "more than 128 tools")


ODD = {
    "top_any_of": (tool("", {"type": "object", "anyOf": [{"required": ["a"]}]}), "`anyOf` or `allOf` at the top"),
    "top_all_of": (tool("", {"type": "object", "allOf": [{"required": ["a"]}]}), "`allOf` at the top"),
    "reference": (tool("", having(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": {"type": "string"}}}), "`$ref`"),
    "no_items": (tool("", having(a={"type": "array"})), "without `items`"),
    "odd_output": (tool("", outputSchema=having(a={"type": "array"})), "output schema"),
    "n" * 43: (tool(""), "64 characters"),
}
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
INVALID = {
    "bad_type": tool("", having(a={"type": "text"})),
    "array_root": tool("", {"type": "array"}),
    "no_object": tool("", "object"),
    "bad_output": tool("", outputSchema=having(a={"minimum": "one"})),
    "bad_pattern": tool("", having(a={"pattern": "("})),
    "dialect": tool("", {"type": "object", "$schema": "urn:example:no-such-dialect"}),
    "endless": tool("", {"type": "object", "$ref": "#"}),
    "doubling": tool("", having(a={"$ref": "#/$defs/d0"}) | {"$defs": DOUBLING}),
    "bad_header": tool("", having(a={"type": "number", "x-mcp-header": "A"})),
    "bad_description": tool("", description=7),
    "bad_icon": tool("", icons=[{"src": "https://example.com/a.png", "mimeType": 3}]),
    "bad_execution": tool("", execution=7),
    "a space": tool(""),
}


@pytest.fixture(scope="module")
def odd_host(tmp_path_factory):
    home = lasting_home(tmp_path_factory)
    cases = {name: definition for name, (definition, _) in ODD.items()} | INVALID
    sound = [
        tool("untyped", {"properties": {"a": True}}, outputSchema={}, title=None),
        tool("pattern", having(a={"type": "string", "pattern": "^(a+)+$"})),
        tool(
            "draft7", having(a={"items": [{"type": "string"}]}) | {"$schema": "http://json-schema.org/draft-07/schema#"}
        ),
    ]
    stage_puppet(home, [definition | {"name": name} for name, definition in cases.items()] + sound)
    server = serve(home, "stdio")
    server.call("puppet-untyped")
    yield server
    home.close()


@pytest.mark.parametrize("name", ODD)
def test_what_only_some_clients_reject_is_served_with_a_warning(odd_host, name):
    assert f"puppet-{name}" in odd_host.tools()
    logged(odd_host, f"`puppet-{name}`", ODD[name][1])


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_tool_is_withheld_alone(odd_host, name):
    assert f"puppet-{name}" not in odd_host.tools()
    logged(odd_host, f"`puppet-{name}`", "withheld")


def test_a_missing_root_type_is_added_and_nulls_are_left_out(odd_host):
    listed = odd_host.tools()["puppet-untyped"]
    assert (listed["inputSchema"], listed["outputSchema"]) == (having(a={}), {"type": "object"})
    assert "title" not in listed


@pytest.mark.parametrize(("name", "good", "bad"), [("pattern", "aaa", "a" * 5000 + "!"), ("draft7", ["a", 1], [1])])
def test_patterns_do_not_backtrack_and_older_dialects_are_honoured(odd_host, name, good, bad):
    assert json.loads(text(odd_host.call(f"puppet-{name}", {"a": good}))) == {"a": good}
    assert error(odd_host.call(f"puppet-{name}", {"a": bad}))["code"] == "INVALID_ARGUMENTS"


def test_no_schema_makes_the_host_fetch_a_url_or_read_a_file(home, tmp_path):
    (tmp_path / "schema.json").write_text('{"type":"string"}')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        places = [f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json", (tmp_path / "schema.json").as_uri()]
        schemas = [schema for place in places for schema in (having(a={"$ref": place}), {"$schema": place})]
        stage_puppet(home, [tool(f"t{n}", schema) for n, schema in enumerate(schemas)])
        listed = json.loads(home.run("tools", "--json", "--only", "puppet").stdout)
        assert [item["name"] for item in listed] == ["puppet-read", "puppet-write"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
