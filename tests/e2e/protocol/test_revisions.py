"""Negotiation, and what differs between the five revisions."""

import json

import jsonschema
import pytest

from support.harness import MODERN, REVISIONS, lasting_home, request
from support.mcp_fixtures import CONFORMANCE, WATCHED, stage_puppet, tool
from support.mcp_wire import CAN_ANSWER, LEGACY, TRANSPORTS, Client, serve

PROMPT = {"type": "ref/prompt", "name": "test_prompt_with_arguments"}
TOOLS = [
    "test_simple_text",
    "test_error_handling",
    "test_audio_content",
    "test_resource_link",
    "test_multiple_content_types",
    "test_tool_with_progress",
    "test_tool_with_logging",
    "test_input_required_result_sampling",
    "test_input_required_result_list_roots",
    "test_input_required_result_multi_round",
    "test_trigger_tool_change",
    "test_trigger_resource_update",
]
REQUESTS = [
    ("tools/list", {}, "ListToolsResult"),
    ("resources/list", {}, "ListResourcesResult"),
    ("resources/templates/list", {}, "ListResourceTemplatesResult"),
    ("prompts/list", {}, "ListPromptsResult"),
    ("resources/read", {"uri": "test://static-binary"}, "ReadResourceResult"),
    ("resources/read", {"uri": "test://template/1/data"}, "ReadResourceResult"),
    ("prompts/get", {"name": "test_prompt_with_image"}, "GetPromptResult"),
    ("completion/complete", {"ref": PROMPT, "argument": {"name": "arg1", "value": "p"}}, "CompleteResult"),
    ("tools/call", {"name": "test_structured", "arguments": {"a": 1, "b": 2}}, "CallToolResult"),
    *[("tools/call", {"name": name}, "CallToolResult") for name in TOOLS],
]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    home = lasting_home(tmp_path_factory).drop("conformance")
    stage_puppet(home, [tool("raw"), tool("list", outputSchema={"type": "array", "items": {}})], rest=CONFORMANCE)
    yield serve(home, "http")
    home.close()


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("revision", REVISIONS)
def test_every_message_fits_the_official_schema(home, shared, transport, revision):
    schema = json.loads((shared / f"mcp/schema/{revision}.json").read_text())
    section = "$defs" if "$defs" in schema else "definitions"

    def check(value, name):
        jsonschema.validators.validator_for(schema)(schema | {"$ref": f"#/{section}/{name}"}).validate(value)

    client = Client(serve(home.drop("conformance").configure(CONFORMANCE), transport), revision, CAN_ANSWER)
    if revision == MODERN:
        check(client.result("server/discover"), "DiscoverResult")
    else:
        check(client.handshake, "InitializeResult")
    client.listen(uris=[WATCHED])
    meta = {"progressToken": "p"} | client.set_log_level("debug")
    for method, params, name in REQUESTS:
        check(client.converse(method, params | {"_meta": meta})[0]["result"], name)
    for method, params in [("tools/call", {"name": "nope"}), ("resources/read", {"uri": "test://no"}), ("nope", {})]:
        assert "error" in client.rpc(method, params)
    for topic in ["progress", "message", "tools/list_changed", "resources/updated"]:
        client.notified(topic)

    for message in client.heard:
        check(message, "JSONRPCMessage")
        if "method" in message:
            check(message, "ServerRequest" if "id" in message else "ServerNotification")
        elif "inputRequests" in message.get("result", {}):
            check(message["result"], "InputRequiredResult")
        elif "result" in message:
            assert message["result"].get("resultType") == ("complete" if revision == MODERN else None)


@pytest.mark.parametrize(
    ("offered", "agreed"), [*zip(LEGACY, LEGACY, strict=True), *[(o, "2025-11-25") for o in [MODERN, "1999", None]]]
)
def test_initialize_takes_the_clients_version_or_else_the_newest_with_a_handshake(host, offered, agreed):
    result = host.rpc("initialize", {"protocolVersion": offered, "capabilities": {}}, revision=None)["result"]
    assert (result["protocolVersion"], result["serverInfo"]["name"]) == (agreed, "toolyard")


def test_discover_names_every_revision(host):
    assert host.rpc("server/discover")["result"]["supportedVersions"] == REVISIONS[::-1]


def test_one_stdio_connection_serves_both_eras(home):
    server = serve(home.drop("echo"), "stdio")
    assert "result" in server.rpc("server/discover")
    old = Client(server, "2025-06-18")
    assert "resultType" in server.call("echo-echo", {"text": "new"})
    assert "resultType" not in old.call("echo-echo", {"text": "old"})


@pytest.mark.parametrize("revision", LEGACY)
def test_ping_gets_an_empty_result(host, revision):
    assert host.rpc("ping", revision=revision)["result"] == {}


@pytest.mark.parametrize(
    ("revision", "method", "status"),
    [
        *[(MODERN, method, 404) for method in ["initialize", "ping", "logging/setLevel", "resources/subscribe"]],
        (MODERN, "tasks/list", 404),
        ("2025-11-25", "subscriptions/listen", 200),
        ("2025-11-25", "tasks/list", 200),
    ],
)
def test_a_method_that_the_revision_lacks_is_unknown(host, revision, method, status):
    response = host.post(method, revision=revision)
    assert (response.status, response.json()["error"]["code"]) == (status, -32601)


@pytest.mark.parametrize(
    ("revision", "members"),
    [
        ("2024-11-05", set()),
        ("2025-03-26", {"annotations"}),
        ("2025-06-18", {"annotations", "title", "outputSchema"}),
        ("2025-11-25", {"annotations", "title", "outputSchema", "icons"}),
        (MODERN, {"annotations", "title", "outputSchema", "icons"}),
    ],
)
def test_a_tool_is_listed_with_only_what_the_revision_can_carry(host, revision, members):
    listed = host.tools(revision=revision)["test_structured"]
    assert listed.keys() - {"name", "description", "inputSchema"} == members
    if revision == "2025-03-26":
        assert listed["annotations"]["title"] == "Add"


@pytest.mark.parametrize("revision", REVISIONS)
def test_structured_content_that_is_no_object_reaches_older_clients_as_text(host, revision):
    result = host.call("puppet-list", {"raw": '{"structuredContent":[1,2]}'}, revision=revision)
    assert result["content"] == [{"type": "text", "text": "[1,2]"}]
    assert result.get("structuredContent") == ([1, 2] if revision == MODERN else None)
    assert ("outputSchema" in host.tools(revision=revision)["puppet-list"]) == (revision == MODERN)


def test_a_result_passes_through_unchanged(host):
    block = {"type": "text", "text": "a", "annotations": {"priority": 0.5}, "_meta": {"example.com/a": 1}}
    given = {"content": [block], "structuredContent": {"big": 2**70}, "isError": False, "extra": [1]}
    result = host.call("puppet-raw", {"raw": json.dumps(given | {"_meta": {"example.com/b": 2}}, indent=2)})
    assert {key: result[key] for key in given} == given
    assert result["_meta"]["example.com/b"] == 2


@pytest.mark.parametrize(("revision", "code"), [*[(old, -32002) for old in LEGACY], (MODERN, -32602)])
def test_a_missing_resource_gets_the_revisions_code(host, revision, code):
    error = host.rpc("resources/read", {"uri": "test://nothing"}, revision=revision)["error"]
    assert (error["code"], error["data"]) == (code, {"uri": "test://nothing"})


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_unsupported_version_is_answered_with_those_supported(home, transport):
    message = request("tools/list", {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}, MODERN)
    server = serve(home.drop("echo"), transport)
    if transport == "http":
        response = server.fetch("POST", "/mcp", message, server.headers_for(message, "2099-01-01"))
        assert response.status == 400
        answer = response.json()
    else:
        server.send(message)
        answer = server.receive()
    assert (answer["id"], answer["error"]["code"]) == (message["id"], -32022)
    assert answer["error"]["data"] == {"supported": REVISIONS[::-1], "requested": "2099-01-01"}


def test_a_list_is_public_only_where_every_caller_gets_the_same(home):
    tokens = [home.key("a"), home.key("b", "--user", "local")]
    home.drop("conformance").configure('[http]\nanonymous = { servers = ["conformance"] }')
    keyed, unguarded = serve(home, "http", keys=True), serve(home, "http")
    for method in ["tools/list", "prompts/list", "resources/list", "resources/templates/list"]:
        assert {keyed.rpc(method, token=token)["result"]["cacheScope"] for token in [*tokens, None]} == {"private"}
        result = unguarded.rpc(method)["result"]
        assert (result["cacheScope"], result["ttlMs"]) == ("public", 1000)
    read = unguarded.rpc("resources/read", {"uri": WATCHED})["result"]
    assert (read["cacheScope"], read["ttlMs"]) == ("private", 0)
