"""The host has one budget of memory, which no plugin and no caller can take for itself."""

import contextlib
import json
import sys

import pytest

from support.bounded_hosts import limit
from support.costly_inputs import TEN_NUMBERS, holding_sql, padding
from support.harness import MODERN, error, eventually, payload, request
from support.mcp_fixtures import steps
from support.mcp_wire import Client
from support.process_usage import peak_mib, resident_mib
from support.sandboxed import FOREVER, announced, cancel, code, configure, read, said, start
from support.sql_puppets import cell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

MIB = 1 << 20
PATIENT = {"limits": {"time": "10m"}}
ONE_AT_A_TIME = {"limits": {"time": "10m", "instances": 1}}


def budget(mib):
    return f'limits.memory = "{mib}MiB"'


def assert_over_budget(result):
    failure = error(result)
    assert failure["code"] == "BUSY" and "limits.memory" in failure["message"], failure


def hold_until_busy(client, plugin, mib, at_most):
    """Starts calls that each keep `mib` MiB, until the budget refuses one. Returns those that are running."""
    running = []
    while True:
        sent = client.send(announced(f"{plugin}-read", {"random": mib * MIB}, FOREVER))
        heard = client.receive(
            lambda got, id=sent["id"]: id in (got.get("id"), got.get("params", {}).get("progressToken"))
        )
        if "id" in heard:
            assert_over_budget(heard["result"])
            return running
        running.append(sent)
        assert len(running) * mib <= at_most, f"{plugin} holds {len(running) * mib} MiB"


def send_large_calls(server, count, *last_steps):
    """Sends calls of 4 MiB on stdio, and returns their ids."""
    template = request("tools/call", steps(padding(4 * MIB), *last_steps), MODERN) | {"id": "ID"}
    line, ids = json.dumps(template).encode() + b"\n", [f"large-{index}" for index in range(count)]
    for each in ids:
        server.send(line.replace(b"ID", each.encode(), 1))
    return ids


def test_120_keys_that_each_read_a_3_mb_row_leave_the_host_under_500_mb(home):
    tokens = [home.key(f"key{index}") for index in range(120)]
    server = configure(home, collections={"limits": {"idle": "10m"}}).http("--only", "collections")
    row = payload(server.call("create_posts", {"fields": {"title": "large", "body": "x" * 3_000_000}}, token=tokens[0]))
    for token in tokens:
        assert payload(server.call("get_posts", {"id": row["id"]}, token=token)) == row
    assert resident_mib(server.process) * MIB < 500_000_000


def test_400_waiting_stdio_calls_of_4_mib_fit_in_1_gib_and_each_gets_an_answer(home):
    configure(home.drop("puppet").drop("echo"), puppet=ONE_AT_A_TIME).run("tools", "--only", "puppet,echo")
    server = limit(home, "data", 1024 * MIB).stdio("--only", "puppet,echo")
    running = start(server, "puppet-read", FOREVER)
    ids = send_large_calls(server, 400, {"text": 1})
    assert said(server.call("echo-echo", {"text": "small"})) == "small"

    cancel(server, running)
    answers = [server.answer_to({"id": each}) for each in ids]
    served = [said(answer["result"]) for answer in answers if "result" in answer]
    assert set(served) == {"x"} and len(served) <= 64 // 4 + 1
    assert all("busy" in answer["error"]["message"] for answer in answers if "result" not in answer)
    assert peak_mib(server.process) < 400
    assert said(read(server, padding(4 * MIB), {"text": 1})) == "x"


def test_large_stdio_calls_are_read_only_as_fast_as_they_end_and_none_is_refused(home):
    configure(home.drop("puppet"), puppet=ONE_AT_A_TIME).run("tools", "--only", "puppet")
    server = home.stdio("--only", "puppet")
    said(read(server, {"text": 1}))
    ids = send_large_calls(server, 100, {"sleep": 30}, {"text": 1})
    assert [said(server.answer_to({"id": each})["result"]) for each in ids] == ["x"] * 100
    assert peak_mib(server.process) < 250


def test_a_plugin_gets_two_thirds_of_the_budget_and_the_rest_serves_others(home):
    configure(home.drop("puppet").drop("probe"), budget(300), puppet=PATIENT)
    client = Client(server := home.stdio("--only", "puppet,probe"))
    running = hold_until_busy(client, "puppet", 20, at_most=200)
    assert len(running) >= 5
    assert said(client.call("probe-allocate", {"mib": 40})) == "allocated 40 MiB"

    for sent in running:
        cancel(server, sent)
    eventually(lambda: not read(server, {"random": 60 * MIB}).get("isError"))


def test_a_caller_that_uses_many_plugins_leaves_a_ninth_for_other_callers(home):
    plugins = ["first", "second", "third", "fourth"]
    for name in plugins:
        home.drop("puppet", name)
    configure(home.drop("probe"), budget(360), **dict.fromkeys(plugins, PATIENT))
    greedy, other = home.key("greedy"), home.key("other")
    server = home.http("--only", ",".join([*plugins, "probe"]))
    client = Client(server, token=greedy)
    held = sum(8 * len(hold_until_busy(client, name, 8, at_most=240)) for name in plugins)
    assert 160 < held <= 320
    assert said(server.call("probe-allocate", {"mib": 16}, token=other)) == "allocated 16 MiB"


def test_idle_instances_make_way_before_a_call_is_refused(home):
    configure(home.drop("probe"), budget(120), probe={"limits": {"idle": "10m"}}).run("tools", "--only", "probe")
    tokens = [home.key(f"key{index}") for index in range(30)]
    server = home.http("--only", "probe")
    for token in tokens:
        assert said(server.call("probe-allocate", {"mib": 14}, token=token)) == "allocated 14 MiB"
    assert peak_mib(server.process) < 200


@pytest.mark.parametrize(("resource", "mib"), [("data", 1024), ("as", 2048)])
def test_the_default_budget_is_half_of_the_processs_limit(home, resource, mib):
    configure(home.drop("puppet").drop("probe"), puppet=PATIENT).run("tools", "--only", "puppet,probe")
    client = Client(limit(home, resource, mib * MIB).stdio("--only", "puppet,probe"))
    share = mib / 2 * 2 / 3
    assert 40 * len(hold_until_busy(client, "puppet", 40, at_most=share)) > share / 2
    assert said(client.call("probe-allocate", {"mib": 40})) == "allocated 40 MiB"


def test_answers_that_are_not_read_count_against_the_budget(home):
    configure(home.drop("puppet"), budget(200) + '\nhttp.request_time = "10m"')
    server, large = home.http("--only", "puppet", "--no-auth"), {"text": 12_000_000}
    with contextlib.ExitStack() as stack:
        for unread in range(30):  # noqa: B007
            connection = stack.enter_context(contextlib.closing(server.connect()))
            connection.request("POST", "/mcp", json.dumps(request("tools/call", steps(large))))
            beginning = stack.enter_context(connection.getresponse()).read(10_000)
            if b"x" * 1000 not in beginning:
                break
        assert 2 <= unread <= 200 * MIB // 12_000_000
        assert_over_budget(json.loads(beginning)["result"])
    eventually(lambda: not read(server, large).get("isError"))


@pytest.fixture
def databases(home):
    """Starts a host with two plugins, `hog` and `puppet`, that each have a database."""

    def serve(top="", **limits):
        hog = {"sql": True, "limits": {"time": "10m", **limits}}
        configure(home.drop("puppet").drop("puppet", "hog"), top, hog=hog, puppet={"sql": True})
        return home.stdio("--only", "hog,puppet")

    return serve


def test_one_plugins_sql_cannot_take_the_memory_that_anothers_needs(databases):
    server = databases()
    hogging = start(server, "hog-read", {"sql": holding_sql(1000)})

    def has_ended_or_holds_it_all():
        server.tools()
        return any(got.get("id") == hogging["id"] for got in server.unclaimed) or resident_mib(server.process) > 950

    eventually(has_ended_or_holds_it_all)
    assert cell(read(server, {"sql": holding_sql(150, TEN_NUMBERS)})) == 10
    assert code(server.answer_to(hogging)["result"]) == "MEMORY_LIMIT"


def test_a_calls_sql_is_held_to_its_plugins_memory_limit(databases):
    server = databases(memory="64MiB")
    failure = error(read(server, {"sql": holding_sql(100, TEN_NUMBERS)}, plugin="hog"))
    assert failure["code"] == "MEMORY_LIMIT" and "`plugins.hog.limits.memory`" in failure["message"]
    for _ in range(10):
        assert cell(read(server, {"sql": holding_sql(20, TEN_NUMBERS)}, plugin="hog")) == 10


def test_the_sql_of_a_plugins_calls_together_counts_against_the_budget(databases):
    server = databases(budget(300))
    for _ in range(5):
        server.send(request("tools/call", steps({"sql": holding_sql(80)}, tool="hog-read"), MODERN))
    assert_over_budget(server.receive(lambda got: "result" in got)["result"])
    assert cell(read(server, {"sql": holding_sql(20, TEN_NUMBERS)})) == 10
