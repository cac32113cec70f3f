"""Components that know nothing of Toolyard's WIT, made by componentize-py and jco themselves."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

from support.doc_blocks import blocks, run_page
from support.harness import (
    GUESTS,
    NODE,
    ROOT,
    Home,
    error,
    eventually,
    lasting_home,
    payload,
    receipt,
    run_program,
    text,
)
from support.listed_schemas import oddities
from support.sdk_projects import BUILD_SECONDS, ENV, FIXTURES, behaviours

pytestmark = pytest.mark.timeout(BUILD_SECONDS)
# One worker takes these, so that the sampler is built once.
sampled = pytest.mark.xdist_group("foreign")

PAGE = "docs/guides/components.md"
DOCS = {
    "worlds": {"sampler": {"func_exports": {"add": {"docs": "Adds two numbers."}}}},
    "interfaces": {
        "shapes": {"funcs": {"version": {"docs": "The shapes' version."}}},
        "files": {"funcs": {"version": {"docs": "The files' version."}}},
    },
}
EVERY_KIND_OF_FIELD = """
[plugins.collections.config.collections.things.columns]
state = { type = "enum", values = ["open", "done"] }
title = { type = "text", required = true }
weight = "real"
urgent = "boolean"
count = "integer"
price = "decimal"
extra = "json"
due = "date"
reference = "uuid"
added = "created"
"""


def docs_section(docs):
    """The custom section in which wit-parser keeps doc comments, with its size in two bytes of LEB128."""
    body = b"\x0cpackage-docs\x01" + json.dumps(docs).encode()
    return bytes([0, len(body) & 0x7F | 0x80, len(body) >> 7]) + body


def run_toolchain(folder, *command):
    shutil.copytree(FIXTURES / "foreign", folder, dirs_exist_ok=True)
    run_program(*command, cwd=folder, env=ENV)


@pytest.fixture(scope="session")
def sampler(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("sampler"), Path(sys.executable).with_name("componentize-py")
    run_toolchain(folder, program, "-d", "wit", "-w", "sampler", "componentize", "sampler", "-o", "plain.wasm")
    home = Home(folder / "home")
    component = home.path / "plugins/sampler.wasm"
    component.write_bytes((folder / "plain.wasm").read_bytes() + docs_section(DOCS))
    # Compiled here, where there is no deadline.
    home.run("tools", "--only", "sampler")
    return component


@pytest.fixture(scope="module")
def server(sampler, tmp_path_factory):
    """The sampler with no config, for tests that change nothing."""
    home = lasting_home(tmp_path_factory)
    shutil.copy(sampler, home.path / "plugins")
    yield home.stdio("--only", "sampler")
    home.close()


@pytest.fixture
def configure(home, sampler):
    shutil.copy(sampler, home.path / "plugins")
    return lambda settings: home.configure(f"[plugins.sampler]\n{settings}")


@sampled
def test_functions_keep_their_names_and_only_a_clash_adds_the_interface(server):
    names = "add setting settings refuse spin hoard crash mirror describe move-point read write"
    assert set(server.tools()) == {f"sampler-{name}" for name in [*names.split(), "shapes-version", "files-version"]}
    assert [text(server.call(f"sampler-{name}-version")) for name in ("shapes", "files")] == ["shapes", "files"]


@sampled
def test_functions_on_resources_are_skipped_with_a_note_and_start_up_exports_without(server):
    server.tools()
    skipped = ["peek", "[constructor]counter", "[method]counter.next"]
    notes = [f"`{name}` is skipped, because it takes or returns a resource" for name in skipped]
    eventually(lambda: all(note in server.log for note in notes))
    assert server.log.count("is skipped") == len(skipped), server.log


@sampled
def test_embedded_docs_become_descriptions(server):
    described = {name: tool["description"] for name, tool in server.tools().items() if tool.get("description")}
    assert described == {
        "sampler-add": "Adds two numbers.",
        "sampler-shapes-version": "The shapes' version.",
        "sampler-files-version": "The files' version.",
    }


@sampled
def test_arguments_are_named_as_in_the_wit_and_only_options_may_be_left_out(server):
    schema = server.tools()["sampler-move-point"]["inputSchema"]
    assert (set(schema["properties"]), schema["required"]) == ({"start", "by-x", "by-y"}, ["start", "by-x"])
    result = server.call("sampler-move-point", {"start": {"x": 1, "y": 2}, "by-x": 3})
    assert result["structuredContent"] == payload(result) == {"x": 4, "y": 2, "label": None}


@sampled
def test_nothing_that_we_list_has_a_shape_that_breaks_clients(home, sampler):
    shutil.copy(sampler, home.path / "plugins")
    examples = [folder.name for folder in (ROOT / "plugins/examples").iterdir()]
    for example in examples:
        shutil.copy(GUESTS / f"{example.replace('-', '_')}.wasm", home.path / f"plugins/{example}.wasm")
    home.configure(EVERY_KIND_OF_FIELD)
    done = home.run("tools", "--json", "--admin")
    tools = {tool["name"]: tool for tool in json.loads(done.stdout)}
    bundled = {"yetdapay_issue_license", "log_stats", "yetdapay_plan", "create_things", "query_collections"}
    assert bundled <= tools.keys()
    assert {"yard", "sampler", *examples} <= {name.rpartition("-")[0] for name in tools}
    assert oddities(tools) == []


POINT = {"x": -(2**31), "y": 2**31 - 1, "label": "é"}


@sampled
@pytest.mark.parametrize(
    "field, value, in_the_guest",
    [
        ("flag", False, "False"),
        ("small", 255, "255"),
        ("unsigned", 2**53 - 1, str(2**53 - 1)),
        ("unsigned", str(2**64 - 1), str(2**64 - 1)),
        ("signed", str(-(2**63)), str(-(2**63))),
        ("single", 0.1, "0.10000000149"),
        ("double", 1 / 3, repr(1 / 3)),
        ("double", "-inf", "-inf"),
        ("double", "NaN", "nan"),
        ("letter", "🌍", "'🌍'"),
        ("text", 'a\0"\n', repr('a\0"\n')),
        ("bytes", [0, 255], repr(b"\0\xff")),
        ("points", [POINT], "[Point(x=-2147483648, y=2147483647, label='é')]"),
        ("pair", ["a", -1], "('a', -1)"),
        ("colour", "dark-green", "DARK_GREEN"),
        ("styles", ["bold", "italic"], "BOLD|ITALIC"),
        ("styles", [], "0"),
        ("figure", {"tag": "dot"}, "Figure_Dot"),
        ("figure", {"tag": "line", "val": [POINT, POINT]}, "Figure_Line(value=(Point("),
        ("outcome", {"ok": 1}, "Ok(value=1)"),
        ("outcome", {"err": "no"}, "Err(value='no')"),
        ("nested", {"some": None}, "Some(value=None)"),
        ("nested", {"some": True}, "Some(value=True)"),
    ],
)
def test_a_value_reaches_the_guest_and_comes_back_unchanged_and_in_its_schema(server, field, value, in_the_guest):
    arguments, tool = {"sample": {field: value}}, server.tools()["sampler-mirror"]
    assert in_the_guest in text(server.call("sampler-describe", arguments))
    returned = server.call("sampler-mirror", arguments)["structuredContent"]
    assert {name: held for name, held in returned.items() if held is not None} == {field: value}
    jsonschema.validate(arguments, tool["inputSchema"])
    jsonschema.validate(returned, tool["outputSchema"])


@sampled
def test_a_64_bit_integer_may_be_given_as_a_number(server):
    assert text(server.call("sampler-add", {"a": 2**64 - 2, "b": 1})) == str(2**64 - 1)


@sampled
@pytest.mark.parametrize(
    "field, value",
    [
        ("small", 256),
        ("small", 1.5),
        ("unsigned", -1),
        ("unsigned", 2**64),
        ("unsigned", str(2**64)),
        ("signed", "ten"),
        ("single", 1e300),
        ("letter", "ab"),
        ("points", [{"x": 1}]),
        ("pair", ["a"]),
        ("colour", "blue"),
        ("styles", ["loud"]),
        ("figure", {"tag": "circle"}),
        ("outcome", {"ok": 1, "err": "no"}),
        ("nested", True),
        ("unknown", 1),
    ],
)
def test_a_value_outside_its_type_is_refused_by_name(server, field, value):
    failure = error(server.call("sampler-mirror", {"sample": {field: value}}))
    assert failure["code"] == "INVALID_ARGUMENTS" and field in failure["message"], failure


@sampled
@pytest.mark.parametrize(
    "tool, arguments, message",
    [
        ("read", {"path": "/absent"}, "Operation not permitted"),
        ("move-point", {"start": POINT, "by-x": 0}, '{"tag":"circle","val":0.5}'),
        ("refuse", {}, "gives no reason"),
    ],
)
def test_a_top_level_err_is_an_error(server, tool, arguments, message):
    result = server.call(f"sampler-{tool}", arguments)
    assert message in error(result)["message"] and receipt(result)["ok"] is False


@sampled
@pytest.mark.parametrize(
    "tool, limits, code", [("spin", 'time = "2s"', "TIMEOUT"), ("hoard", "", "MEMORY_LIMIT"), ("crash", "", "TRAP")]
)
def test_a_runaway_call_is_ended_and_spares_the_next(configure, tool, limits, code):
    server = configure(f"limits = {{ {limits} }}").stdio("--only", "sampler")
    assert error(server.call(f"sampler-{tool}"))["code"] == code
    assert text(server.call("sampler-add", {"a": 1, "b": 2})) == "3"


@sampled
@pytest.mark.parametrize(
    "write, read_only, is_written", [("true", [], True), ("false", [], False), ("true", ["sampler-wr*"], False)]
)
def test_writing_needs_a_grant_and_a_tool_that_is_not_read_only(configure, tmp_path, write, read_only, is_written):
    (folder := tmp_path / "data").mkdir()
    (folder / "old").write_text("inside")
    (tmp_path / "secret").write_text("outside")
    home = configure(f'read_only = {read_only}\ndirs = [{{ host = "{folder}", guest = "/data", write = {write} }}]')
    server = home.stdio("--only", "sampler")
    assert text(server.call("sampler-read", {"path": "/data/old"})) == "inside"
    assert server.call("sampler-read", {"path": "/data/../secret"})["isError"]
    result = server.call("sampler-write", {"path": "/data/new", "text": "words"})
    assert (text(result) == "done", (folder / "new").exists()) == (is_written, is_written)


@sampled
def test_tools_count_as_writes_unless_the_operator_says_otherwise(configure):
    home = configure('read_only = ["sampler-add"]\napprove = "writes"')
    server = home.stdio("--only", "sampler")
    hints = {name: tool.get("annotations", {}).get("readOnlyHint") for name, tool in server.tools().items()}
    assert [name for name, hint in hints.items() if hint] == ["sampler-add"]
    assert text(server.call("sampler-add", {"a": 1, "b": 2})) == "3"
    assert error(server.call("sampler-settings"))["code"] == "APPROVAL_REQUIRED"
    assert payload(server.call("sampler-settings", {"approved": True})) == []


@sampled
def test_calls_are_in_the_journal(configure):
    home = configure("")
    given = [receipt(home.call("sampler-add", {"a": 1, "b": 2})), receipt(home.call("sampler-refuse"))]
    assert [(each["tool"], each["ok"]) for each in given] == [("sampler-add", True), ("sampler-refuse", False)]
    journalled = [entry.get("receipt") for entry in home.entries()]
    assert all(each["action"] == "write" and each in journalled for each in given)
    home.run("receipts", "verify")


@sampled
def test_the_pages_examples_work(configure, tmp_path):
    [wit], [toml] = blocks(PAGE, "wit"), blocks(PAGE, "toml")
    assert wit in (FIXTURES / "foreign/wit/world.wit").read_text()
    home = configure("").configure(toml)
    assert text(json.loads(run_page(PAGE, home, tmp_path))) == str(2**64 - 1)
    server, config = home.stdio("--only", "sampler"), tomllib.loads(toml)["plugins"]["sampler"]["config"]
    assert dict(payload(server.call("sampler-settings"))) == {key: str(value) for key, value in config.items()}
    assert [text(server.call("sampler-setting", {"key": key})) for key in ("region", "absent")] == ["north", "null"]


@pytest.mark.wide
@pytest.mark.xdist_group("sdk-js")
def test_a_component_from_jco_fetches_only_what_is_granted(home, tmp_path, tmp_path_factory, make_origin):
    jco = behaviours("js", tmp_path_factory).project / ".toolyard/tools/node_modules/@bytecodealliance/jco/dist/jco.js"
    component, granted, other = home.path / "plugins/fetcher.wasm", make_origin(), make_origin()
    run_toolchain(tmp_path / "source", NODE, jco, "componentize", "fetcher.js", "-w", "fetcher.wit", "-o", component)
    home.configure(f'[plugins.fetcher]\nnet = ["{granted.url}"]')
    assert "is skipped" not in home.run("tools", "--only", "fetcher").stderr
    server = home.stdio("--only", "fetcher")
    assert list(server.tools()) == ["fetcher-download"]
    assert text(server.call("fetcher-download", {"url": granted.url})) == "hello"
    assert "toolyard grant fetcher net" in error(server.call("fetcher-download", {"url": other.url}))["message"]
    assert not other.seen
