"""Inner calls are bounded in number and in depth, and never wait for each other's instances."""

import pytest

from support.harness import MODERN, error, request
from support.sandboxed import code, said
from support.toolbox_hosts import TOOLBOX, call, forward, returned, run, writing

READING = call("puppet-read", {"steps": []})


@pytest.fixture(scope="module")
def server(module_yard):
    return module_yard.configure(few=TOOLBOX | {"limits": {"calls": 5}}).stdio()


def repeating(times):
    return f"for (let n = 0; n < {times}; n++) try {{ await {READING} }} catch {{}}; return 'done'"


def test_the_number_of_calls_is_bounded_even_for_a_script_that_catches_everything(server):
    assert [returned(server, repeating(5), plugin="few") for _ in range(2)] == ["done"] * 2
    failure = error(run(server, repeating("Infinity"), "few"))
    assert failure["code"] == "CALL_LIMIT" and "plugins.few.limits.calls" in failure["message"]


def test_calls_further_down_count_too(server):
    assert returned(server, f"return {call('toolbox-run', {'code': repeating(4)})}", plugin="few") == "done"
    assert code(run(server, f"return {call('toolbox-run', {'code': repeating(5)})}", "few")) == "CALL_LIMIT"


def test_the_default_is_a_thousand_calls(server):
    assert "more than 1000 calls" in error(run(server, repeating("Infinity")))["message"]


def test_four_plugins_may_stand_between_a_client_and_a_tool(server, emptied):
    def through(plugins):
        name, arguments = "puppet-write", writing(plugins)
        for level in range(plugins):
            if level % 2:
                name, arguments = "toolbox-call", {"name": name, "arguments": arguments}
            else:
                name, arguments = "toolbox-run", {"code": f"await {call(name, arguments)}"}
        return server.call(name, arguments)

    said(through(4))
    assert code(through(5)) == "CALL_LIMIT" and emptied.written() == ["4"]


def test_one_instance_is_enough_under_parallel_load(yard):
    one = {"limits": {"instances": 1}}
    server = yard.configure("[limits]\ninstances = 1", toolbox=one, puppet=one, vault=one).stdio()
    nap = {"steps": [{"sleep": 5}, {"text": 1}]}
    kinds = [
        {
            "name": "toolbox-run",
            "arguments": {"code": f"await {call('vault-read', nap)}; return {call('puppet-read', nap)}"},
        },
        {"name": "toolbox-call", "arguments": {"name": "puppet-read", "arguments": nap}},
        {"name": "puppet-read", "arguments": nap},
    ]
    sent = [request("tools/call", params, MODERN) for params in kinds * 15]
    for message in sent:
        server.send(message)
    assert [said(server.answer_to(message)["result"]) for message in sent] == ["x"] * 45

    # A script that needs its own instance a second time is told so at once.
    script = f"return {call('toolbox-run', {'code': 'return 1'})}.catch((error) => error.code)"
    assert returned(server, script) == "BUSY"
    assert said(forward(server, "toolbox-run", {"code": "return 1"})) == "1"
