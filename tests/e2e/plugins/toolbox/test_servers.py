"""Local and remote servers behind the toolbox."""

import contextlib
import json

import pytest

from support.harness import error, receipt
from support.mcp_fixtures import tool
from support.mcp_wire import CAN_ANSWER, ERAS, Client
from support.toolbox_hosts import call, forward, hits, returned, run
from support.upstream_servers import CARRIERS, FORM, Scripted, bare

RESULT = {
    "content": [{"type": "text", "text": "a chart"}, {"type": "image", "mimeType": "image/png", "data": "AAAA"}],
    "structuredContent": {"total": 3},
}


@pytest.fixture(scope="module", params=CARRIERS)
def behind(request, module_yard, tmp_path_factory):
    """A yard whose unlisted plugin `up` is a server."""
    with contextlib.closing(Scripted(tmp_path_factory.mktemp("server") / "up", request.param)) as scripted:
        scripted.offer("tools/list", {"tools": [tool("work", description="Draws a chart.", annotations={})]})
        server = module_yard.configure(up=scripted.settings | {"listed": False}).stdio()
        yield server
        server.stop()


def test_a_servers_tool_is_found_and_its_result_arrives_whole(behind):
    assert hits(behind, "draw charts") == ["up-work"] and "up-work" not in behind.tools()
    assert bare(forward(behind, "up-work", {"result": RESULT})) == RESULT
    assert json.loads(returned(behind, f"return {call('up-work', {'result': RESULT})}")) == {"total": 3}


def test_a_servers_failure_is_thrown_with_its_words_after_what_took_effect(behind):
    refusal = {"content": [{"type": "text", "text": "the ink is out"}], "isError": True}
    result = run(behind, f"await {call('up-work', {'result': RESULT})};\nawait {call('up-work', {'result': refusal})}")
    for part in ["at line 2", "the ink is out", "call 1 (up-work"]:
        assert part in error(result)["message"]
    assert receipt(result)["effects"] == "some"


@pytest.mark.parametrize("revision", ERAS)
def test_a_servers_question_reaches_the_person_through_call(behind, module_yard, revision):
    client = Client(host := module_yard.stdio(), revision, CAN_ANSWER)
    asking = {"name": "toolbox-call", "arguments": {"name": "up-work", "arguments": {"ask": [FORM]}}}
    answer, [question] = client.converse("tools/call", asking)
    assert "Who?" in question["params"]["message"] and "Ada" in json.dumps(answer["result"]["content"])
    host.stop()
