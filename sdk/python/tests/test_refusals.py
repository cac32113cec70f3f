import pytest

from toolyard import Plugin, ToolError
from toolyard._refusals import explain
from toolyard.testing import Host

PLAIN = "the host refused it"


@pytest.mark.parametrize(
    "read_only, method, addition",
    [
        (True, "POST", "; this call is read-only, and so can send a POST only if the operator sets `post_reads`"),
        (True, "DELETE", "; this call is read-only, and so cannot send a DELETE"),
        (True, "GET", ""),
        (False, "POST", ""),
    ],
)
def test_a_refusal_says_when_the_tool_is_read_only(read_only, method, addition):
    plugin = Plugin()
    plugin.tool("send", read_only=read_only)(lambda: explain(method))
    assert Host(plugin).call("send")["content"][0]["text"] == PLAIN + addition


def test_prompts_and_resources_are_read_only():
    plugin = Plugin()
    plugin.prompt("ask")(lambda: explain("PUT"))
    plugin.resource("a://b", name="b")(lambda: explain("PUT"))
    assert "read-only" in plugin._offerings.get_prompt("ask", "{}")
    assert "read-only" in plugin._offerings.read_resource("b", "a://b")


def test_a_failed_read_is_not_held_against_the_next_call():
    plugin = Plugin()

    @plugin.tool(read_only=True)
    def fail() -> None:
        raise ToolError("no")

    with pytest.raises(ToolError):
        plugin._offerings.call_tool("fail", "{}")
    assert explain("POST") == PLAIN
