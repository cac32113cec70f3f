"""The official clients from npm and PyPI, on both transports."""

import asyncio
import json

import mcp
import pytest
from mcp import types

from support.harness import GUESTS, MODERN, PATIENCE, REVISIONS, receipt, run_client, text
from support.mcp_fixtures import CONFORMANCE, WATCHED
from support.mcp_wire import ERAS, TRANSPORTS, without_bundled

GREETING = "héllo\n🌍"
pytestmark = pytest.mark.parametrize("transport", TRANSPORTS)


def reach(home, transport, plugin=None):
    flags = ["--only", plugin] if plugin else []
    if transport == "http":
        return {"url": home.http("--no-auth", *flags).url}
    command, *args = home.command("serve", *flags)
    return {"command": command, "args": args}


def run_node(script, target):
    return run_client(script, json.dumps(target))


def run_python(target, revision, use, **callbacks):
    async def connect():
        server = target.get("url") or mcp.StdioServerParameters(**target)
        async with mcp.Client(server, mode="auto" if revision == MODERN else "legacy", **callbacks) as client:
            assert client.protocol_version == revision
            await use(client)

    asyncio.run(asyncio.wait_for(connect(), PATIENCE))


@pytest.mark.parametrize(("library", "revision"), [("sdk", "2025-11-25"), ("client", "2025-11-25"), ("client", MODERN)])
def test_an_npm_client_hears_of_a_dropped_plugin_and_calls_it(home, transport, library, revision):
    files = {"from": str(GUESTS / "echo.wasm"), "to": str(home.path / "plugins/echo.wasm")}
    target = reach(without_bundled(home), transport)
    seen = run_node("mcp-drop.js", target | files | {"library": library, "revision": revision})
    assert (seen["before"], seen["after"]) == ([], ["echo-echo"])
    assert text(seen["result"]) == GREETING
    assert receipt(seen["result"])["ok"] is True


@pytest.mark.parametrize("revision", ERAS)
def test_the_python_client_finds_a_dropped_plugin_and_calls_it(home, transport, revision):
    async def use(client):
        assert (await client.list_tools()).tools == []
        home.drop("echo")
        while not (tools := (await client.list_tools()).tools):
            await asyncio.sleep(0.05)
        assert [tool.name for tool in tools] == ["echo-echo"]
        result = await client.call_tool("echo-echo", {"text": GREETING})
        assert result.content[0].text == GREETING
        assert result.meta["toolyard/receipt"]["ok"] is True

    run_python(reach(without_bundled(home), transport), revision, use)


@pytest.mark.parametrize("revision", REVISIONS)
def test_one_plugin_gives_the_npm_client_every_feature_that_its_revision_has(home, transport, revision):
    home.drop("conformance").configure(CONFORMANCE + 'approve = ["test_simple_text"]')
    seen = run_node("mcp-tour.js", reach(home, transport, "conformance") | {"revision": revision})

    assert seen["revision"] == revision
    assert seen["mixed"] == ["text", "image", "resource"]
    assert seen["audio"] == ["audio" if revision >= "2025-03-26" else "text"]
    assert seen["link"] == ["resource_link" if revision >= "2025-06-18" else "text"]
    assert json.loads(text(seen["sum"])) == {"sum": 5}
    assert seen["sum"].get("structuredContent") == ({"sum": 5} if revision >= "2025-06-18" else None)
    assert seen["mirrored"] == " Zürich  7"
    assert seen["resources"][:4] == ["test://static-text", "test://static-binary", WATCHED, "skill://review/SKILL.md"]
    assert (seen["templates"], json.loads(seen["read"])) == (["test://template/{id}/data"], {"id": "42"})
    assert (seen["prompts"], seen["prompt"]) == (5, "Compare tea with coffee.")
    assert seen.get("completions") == (["paris", "park", "party"] if revision >= "2025-03-26" else None)
    # The client drops a notification that it reads together with the result, as the last one may be.
    assert seen["progress"] == [0, 50, 100][: len(seen["progress"])] != []
    assert seen["logs"] == ["started", "halfway", "finished"]
    assert seen["updated"] == WATCHED
    assert seen["sampled"] == "Paris"
    assert "file:///project" in seen["roots"]
    if revision >= "2025-06-18":
        assert (seen["asked"], seen["approved"]) == ("Ada likes green.", "Plain text.")
        assert len(seen["forms"]) == 3 and "test_simple_text" in seen["forms"][2]
    else:
        codes = [json.loads(seen[call])["error"]["code"] for call in ["asked", "approved"]]
        assert codes == ["CLIENT_CANNOT_ANSWER", "APPROVAL_REQUIRED"]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("revision", ERAS)
def test_the_python_client_reads_prompts_and_answers_questions(home, transport, revision):
    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="Hi."), model="test")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project")])

    async def use(client):
        assert (await client.read_resource("test://static-text")).contents[0].text == "Fixed text."
        assert (await client.get_prompt("test_prompt_with_image")).messages[0].content.type == "image"
        assert (await client.call_tool("test_structured", {"a": 2, "b": 3})).structured_content == {"sum": 5}
        answered = await client.call_tool("test_input_required_result_multiple_inputs")
        assert answered.content[0].text == "Hi. Ada has 1 roots."

    target = reach(home.drop("conformance").configure(CONFORMANCE), transport, "conformance")
    run_python(target, revision, use, elicitation_callback=elicit, sampling_callback=sample, list_roots_callback=roots)
