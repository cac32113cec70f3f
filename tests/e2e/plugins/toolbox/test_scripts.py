"""`toolbox-run`: what a script can do, and what its answer says when it fails."""

import json

import pytest

from support.harness import error, receipt
from support.mcp_fixtures import tool
from support.stored_journal import calls, entry_for
from support.toolbox_hosts import TOOLBOX, call, returned, run, writing

FAILING = call("puppet-read", {"steps": [{"fail": ["SOLD_OUT", "there are none left"]}]})
READING = call("puppet-read", {"steps": []})


@pytest.fixture(scope="module")
def server(module_yard):
    return module_yard.configure(
        puppet={"config": {"tools": [tool("show")]}},
        files={"source": "builtin:files", "dirs": [{"host": module_yard.data, "write": True}]},
        hasty=TOOLBOX | {"limits": {"time": "3s"}},
        small=TOOLBOX | {"limits": {"memory": "64MiB"}},
    ).stdio()


def test_a_script_loops_and_filters_and_only_its_result_comes_back(server, emptied):
    for number in range(5):
        (emptied.data / f"{number}.json").write_text(json.dumps({"price": number * 10, "note": "for nobody's eyes"}))
    code = """
        const step = (step) => tools.call("puppet-read", { steps: [step] });
        const names = JSON.parse(await step({ list: "/data" }));
        const rows = await Promise.all(names.map((name) => step({ read: `/data/${name}` })));
        return rows.map((row) => JSON.parse(row).price).filter((price) => price > 15).sort();
    """
    result = run(server, code)
    assert [block["text"] for block in result["content"]] == ["[20,30,40]"]


def test_a_call_gives_structured_content_or_else_text(server):
    blocks = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    for result, expected in [({}, "one\ntwo"), ({"structuredContent": {"n": 1}}, {"n": 1})]:
        calling = call("puppet-show", {"raw": json.dumps({"content": blocks} | result)})
        assert json.loads(returned(server, f"return [await {calling}]")) == [expected]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("return 1", ["1"]),
        ("return 'é🌷' // a comment", ["é🌷"]),
        ("return { m: new Map([['a', 1n]]), s: new Set([2]) }", ['{"m":{"a":"1"},"s":[2]}']),
        (
            "console.log('a', { b: 1 }); console.error(undefined); return null",
            ["null", '[console]\na {"b":1}\nundefined'],
        ),
        ("", ["The script ran to its end, and had no `return` with a value."]),
        ("return 'x'.repeat(100_001)", ["x" * 100_000 + "… [cut at 100000 bytes]"]),
        (
            f"try {{ await {FAILING} }} catch (e) {{ return [e.code, e.message] }}",
            ['["SOLD_OUT","there are none left"]'],
        ),
        (f"return (await Promise.allSettled([{FAILING}, {READING}])).map((r) => r.status[0])", ['["r","f"]']),
    ],
    ids=range(8),
)
def test_what_a_script_returns_and_prints(server, code, expected):
    assert [block["text"] for block in run(server, code)["content"]] == expected


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("const a = 1;\nconst b = ;\nreturn a", 2, "SyntaxError"),
        ("return (", 1, "SyntaxError"),
        ("const a = 1;\n\nreturn a + missing;", 3, "missing is not defined"),
        ("const a = 1;\n\nthrow new RangeError('too far');\nreturn a", 3, "RangeError: too far"),
        ("const a = {};\nreturn a.b.c;\n", 2, "TypeError"),
        ("1;\nnothing();\n2", 2, "nothing is not defined"),
        ("function f() {\n  null.x;\n}\nf()", 2, "TypeError"),
        ("1;\r\n2;\r\nJSON.parse('{');\r\n3", 3, "SyntaxError"),
        (f"1;\nawait {FAILING};\nreturn 1", 2, "there are none left"),
        (f"1;\n{FAILING};\nreturn 1", 2, "there are none left"),
        (f"await {READING};\n\nundefined.x;\nreturn 1", 3, "TypeError"),
        (f"await {READING};\nawait {READING};\nawait {FAILING};\n1", 3, "there are none left"),
        ("1;\nawait tools.call('puppet-reed');\n2", 2, "puppet-read"),
        ("1;\nconst f = () => f();\nf()", 2, "recursive"),
    ],
    ids=range(14),
)
def test_an_error_gives_its_line(server, code, line, words):
    failure = error(run(server, code))
    assert failure["code"] == "SCRIPT_ERROR"
    assert f"at line {line} (`{code.splitlines()[line - 1].strip()}`)" in failure["message"]
    assert words in failure["message"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("throw 'a plain text'", "a plain text"),
        ("await new Promise(() => {})", "nothing settles"),
        (f"return [{READING}]", "await it first"),
        (f"return [{FAILING}]", "there are none left"),
        (f"[1, 2].forEach(async () => {{ await {FAILING} }}); return 1", "there are none left"),
        (f"{FAILING}.then((found) => found); return 1", "there are none left"),
        ("console.log('so far'); null.x", "so far"),
    ],
    ids=range(7),
)
def test_other_mistakes_are_explained(server, code, words):
    assert words in error(run(server, code))["message"]


@pytest.mark.parametrize("content", [b"a line\n" * 10_000, b"caf\xe9"], ids=["cut", "not UTF-8"])
def test_a_part_of_a_file_is_never_taken_for_the_whole(server, emptied, content):
    (path := emptied.data / "file").write_bytes(content)
    reading = call("files-read", {"path": "file"})
    rewriting = f"await tools.call('files-write', {{ path: 'file', content: await {reading} }})"
    assert "incomplete" in error(run(server, rewriting))["message"] and path.read_bytes() == content
    code, part = json.loads(returned(server, f"return {reading}.catch((error) => [error.code, error.text])"))
    assert code == "INCOMPLETE" and part and content.decode(errors="replace").startswith(part)


def test_a_remark_is_no_part_of_the_data(server, emptied):
    (emptied.data / "empty").touch()
    assert returned(server, f"return [await {call('files-read', {'path': 'empty'})}]") == '[""]'


def test_each_script_has_fresh_globals(server):
    returned(server, "globalThis.left = 1; Array.prototype.map = null; JSON.parse = tools.call = null; return 1")
    assert returned(server, f"await {READING}; return [typeof left, [1].map((n) => n + 1)]") == '["undefined",[2]]'


def test_a_script_has_no_power_but_calling_tools(server):
    names = ["fetch", "require", "process", "setTimeout", "WebAssembly", "XMLHttpRequest"]
    assert returned(server, f"return {json.dumps(names)}.filter((name) => name in globalThis)") == "[]"
    assert returned(server, "return Object.keys(tools)") == '["call"]'
    assert error(run(server, "await import('node:fs')"))["code"] == "SCRIPT_ERROR"


@pytest.mark.parametrize(
    ("plugin", "ending", "code"),
    [
        ("toolbox", "throw new Error('no')", "SCRIPT_ERROR"),
        ("hasty", "for (;;) {}", "TIMEOUT"),
        ("small", "const all = []; for (;;) all.push(new ArrayBuffer(1 << 20), 'x'.repeat(1 << 16))", "MEMORY_LIMIT"),
    ],
)
def test_a_script_that_stops_midway_says_what_took_effect_and_is_not_run_again(server, emptied, plugin, ending, code):
    result = run(server, f"await {READING};\nawait {call('puppet-write', writing('a'))};\n{ending}", plugin)
    assert (error(result)["code"], receipt(result)["effects"], emptied.written()) == (code, "some", ["a"])
    assert returned(server, "return 1", plugin=plugin) == "1"
    entry_for(emptied.home, result)
    inner = [each["receipt"] for each in calls(emptied.home)]
    inner = {each["request_id"]: each["tool"] for each in inner if each.get("parent") == receipt(result)["request_id"]}
    assert sorted(inner.values()) == ["puppet-read", "puppet-write"]
    [written] = [request_id for request_id, name in inner.items() if name == "puppet-write"]
    assert f"call 2 (puppet-write, receipt {written}) took effect" in error(result)["message"]


def test_a_write_that_is_under_way_when_time_runs_out_is_owned_up_to(server, emptied):
    slow = {"steps": [*writing("a")["steps"], {"sleep": 20_000}, *writing("b")["steps"]]}
    result = run(server, f"await {call('puppet-write', slow)}", "hasty")
    assert (error(result)["code"], emptied.written()) == ("TIMEOUT", ["a"])
    assert receipt(result)["effects"] != "none" and "call 1 (puppet-write, receipt " in error(result)["message"]


def test_a_script_that_fails_before_any_write_has_no_effects(server):
    result = run(server, f"await {READING}; await {call('puppet-write', {'steps': [{'fail': ['NO', 'no']}]})}")
    assert receipt(result)["effects"] == "none" and "effect" not in error(result)["message"]
