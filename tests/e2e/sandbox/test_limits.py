"""Each limit has its own code, names its setting, and leaves the host serving."""

import pytest
import wasmtime

from support.harness import MODERN, ROOT, error, eventually, request
from support.sandboxed import FOREVER, cancel, code, configure, folder, logged, read, said, serve, start, write

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100)"


def assert_limited(result, expected, setting):
    failure = error(result)
    assert failure["code"] == expected, failure
    assert f"`{setting}`" in failure["message"]


@pytest.mark.parametrize(
    ("setting", "low", "step", "expected"),
    [
        ("time", "1s", {"sleep": 1100}, "TIMEOUT"),
        ("memory", "8MiB", {"random": 10_000_000}, "MEMORY_LIMIT"),
        ("handles", 20, {"hold": ["/data/file", 30]}, "HANDLE_LIMIT"),
        ("result", "100kB", {"text": 200_000}, "RESULT_LIMIT"),
        ("transfer", "100kB", {"random": 200_000}, "TRANSFER_LIMIT"),
        ("transfer", "100kB", {"log": ["debug", "x" * 200_000, 1]}, "TRANSFER_LIMIT"),
        ("transfer", "100kB", {"sql": f"{NUMBERS} SELECT hex(zeroblob(1000)) FROM n"}, "TRANSFER_LIMIT"),
        ("write", "100kB", {"fill": ["/data/file", 200_000]}, "WRITE_LIMIT"),
        ("sql_rows", 99, {"sql": f"{NUMBERS} SELECT i FROM n"}, "SQL_ROW_LIMIT"),
        ("sql_value", "100kB", {"sql": "SELECT length(randomblob(200000))"}, "SQL_VALUE_LIMIT"),
        ("database", "100kB", {"sql": "CREATE TABLE t AS SELECT zeroblob(200000)"}, "DATABASE_LIMIT"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else None,
)
def test_a_limit_stops_a_call_until_its_setting_is_raised(home, tmp_path, setting, low, step, expected):
    (data := tmp_path / "data").mkdir()
    (data / "file").touch()
    grants = {"dirs": [folder(data, write=True)], "sql": True}
    # What a guest hands over is held to the larger of `transfer` and `result`.
    server = serve(home, "puppet", limits={"result": "100kB", setting: low}, **grants)
    assert_limited(write(server, step), expected, f"plugins.puppet.limits.{setting}")
    assert said(write(server, {"text": 1})) == "x"
    configure(home, puppet=grants)
    said(write(server, step))


def test_the_default_limits_stop_a_greedy_guest(home):
    server = serve(home, "puppet")
    assert code(read(server, {"random": 2**40})) == "TRANSFER_LIMIT"
    assert code(read(server, {"text": 17 << 20})) == "RESULT_LIMIT"
    assert code(read(server, {"text": 300 << 20})) == "MEMORY_LIMIT"
    assert_limited(read(server, "recurse"), "STACK_LIMIT", "limits.stack")
    assert said(read(server, {"text": 1})) == "x"


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [("spin", {}, "TIMEOUT"), ("trap", {}, "TRAP"), ("allocate", {"mib": 40}, "MEMORY_LIMIT")],
)
def test_an_instance_that_was_stopped_is_thrown_away(home, tool, arguments, expected):
    server = serve(home, "probe", limits={"time": "1s", "memory": "32MiB"})
    said(server.call("probe-remember", {"text": "kept"}))
    said(server.call("probe-allocate", {"mib": 8}))
    assert said(server.call("probe-recall")) == "kept"
    assert code(server.call(f"probe-{tool}", arguments)) == expected
    assert said(server.call("probe-recall")) == ""


@pytest.mark.parametrize(
    ("tool", "setting", "enough_for_one", "enough_for_both", "expected"),
    [("memories", "memory", "16MiB", "21MiB", "MEMORY_LIMIT"), ("tables", "table", 1500, 2002, "TABLE_LIMIT")],
)
def test_memories_and_tables_count_together(home, tool, setting, enough_for_one, enough_for_both, expected):
    (home.path / "plugins/greedy.wasm").write_bytes(
        wasmtime.wat2wasm((ROOT / "tests/components/greedy.wat").read_text())
    )
    configure(home, greedy={"limits": {setting: enough_for_one}})
    assert_limited(home.call(f"greedy-{tool}"), expected, f"plugins.greedy.limits.{setting}")
    configure(home, greedy={"limits": {setting: enough_for_both}})
    assert said(home.call(f"greedy-{tool}")) == "grown"


def test_a_flood_of_log_lines_is_cut_off_for_that_call_alone(home):
    server = serve(home, "puppet", limits={"log": "4KiB"})
    said(read(server, {"log": ["info", "flood", 10_000]}))
    said(read(server, {"log": ["info", "next call", 1]}))
    eventually(lambda: "next call" in server.log)
    assert 0 < server.log.count("flood") < 100
    [notice] = [line for line in server.log.splitlines() if "LOG_LIMIT" in line]
    assert "plugins.puppet.limits.log" in notice


def test_printing_counts_as_logging(home):
    server = serve(home, "probe", limits={"log": "4KiB"})
    said(server.call("probe-print", {"text": "flood\n" * 10_000}))
    eventually(lambda: any("LOG_LIMIT" in record["message"] for record in logged(home)))
    assert 0 < len(logged(home, "--kind", "plugin")) < 100


def short_call():
    return request("tools/call", {"name": "puppet-read", "arguments": {"steps": [{"text": 1}]}}, MODERN)


def test_calls_wait_in_a_bounded_queue_and_the_rest_are_busy(home):
    server = serve(home, "puppet", limits={"instances": 2, "queue": 3, "time": "10m"})
    running = [start(server, "puppet-read", FOREVER) for _ in range(2)]
    for _ in range(5):
        server.send(short_call())
    for _ in range(2):
        result = server.receive(lambda got: "result" in got)["result"]
        assert_limited(result, "BUSY", "plugins.puppet.limits.instances")
        assert "plugins.puppet.limits.queue" in error(result)["message"]
    cancel(server, running[0])
    assert [said(server.receive(lambda got: "result" in got)["result"]) for _ in range(3)] == ["x"] * 3


def test_a_full_plugin_leaves_room_for_the_others(home):
    configure(home.drop("puppet").drop("echo"), puppet={"limits": {"instances": 1, "queue": 0}})
    server = home.stdio("--only", "puppet,echo")
    start(server, "puppet-read", FOREVER)
    assert code(read(server)) == "BUSY"
    assert said(server.call("echo-echo", {"text": "hi"})) == "hi"


@pytest.mark.parametrize("limits", [{"time": "1s"}, {"queue": 0}], ids=["after waiting", "at once"])
def test_a_full_host_is_busy_and_names_the_hosts_setting(home, limits):
    configure(home.drop("puppet").drop("echo"), "limits.instances = 2", echo={"limits": limits})
    server = home.stdio("--only", "puppet,echo")
    said(server.call("echo-echo", {"text": "hi"}))
    running = [start(server, "puppet-read", FOREVER) for _ in range(2)]
    assert_limited(server.call("echo-echo", {"text": "hi"}), "BUSY", "limits.instances")
    cancel(server, running[0])
    eventually(lambda: not server.call("echo-echo", {"text": "hi"}).get("isError"))


def test_echo_answers_while_eight_guests_spin(home):
    configure(home.drop("puppet").drop("echo"), puppet={"limits": {"time": "10m"}})
    server = home.stdio("--only", "puppet,echo")
    said(server.call("echo-echo", {"text": "loaded"}))
    for _ in range(8):
        start(server, "puppet-read", "spin")
    for text in map(str, range(20)):
        assert said(server.call("echo-echo", {"text": text})) == text
    assert [message for message in server.unclaimed if "id" in message] == []


def test_the_stack_setting_decides_how_deep_a_guest_may_go(make_home):
    deep = {"descend": 8000}
    assert code(read(serve(make_home(), "puppet", 'limits.stack = "64KiB"'), deep)) == "STACK_LIMIT"
    said(read(serve(make_home(), "puppet"), deep))
