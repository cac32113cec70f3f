"""The C SDK: its types, its functions, what `build` refuses, and docs/guides/c.md."""

import json

import pytest

from support.doc_blocks import blocks, run_script
from support.harness import MODERN, error, eventually, receipt, text
from support.sdk_projects import BUILD_SECONDS, ENV, drop_behaviours, lend_tools

pytestmark = [pytest.mark.xdist_group("sdk-c"), pytest.mark.timeout(BUILD_SECONDS)]


@pytest.fixture
def serve(home, tmp_path_factory):
    def serve(settings=""):
        drop_behaviours(home, "c", tmp_path_factory)
        return home.configure(f'[plugins.b]\nprefix = ""\n{settings}').stdio("--only", "b")

    return serve


def test_marked_functions_of_every_file_are_listed_with_their_comments_and_types(serve):
    tools = serve().tools()
    assert " ".join(sorted(tools)) == "add crash defaults echo halve launch negate save setting sneak whoami work"
    assert tools["echo"]["description"] == 'Returns the "text" that it is given, as it is.'
    assert tools["add"]["description"] == "Adds two numbers."
    assert tools["add"]["inputSchema"]["required"] == ["a"]
    assert tools["add"]["inputSchema"]["properties"]["b"] == {
        "type": "integer",
        "minimum": -(2**31),
        "maximum": 2**31 - 1,
    }
    assert [tools[name]["annotations"]["readOnlyHint"] for name in ("echo", "save")] == [True, False]


AWKWARD = 'é 🌍 \u2028 "quoted" \\ \\u0000 / \b\f\n\r\t\x01\x7f %s'


@pytest.mark.parametrize(
    "tool, arguments, expected",
    [
        ("echo", {"text": AWKWARD}, AWKWARD),
        ("echo", {"text": ""}, ""),
        pytest.param("echo", {"text": "line\n" * 200_000}, "line\n" * 200_000, id="large"),
        pytest.param("echo", {"list": ["word"] * 200_000, "text": "last"}, "last", id="many strings"),
        ("echo", {"other": {"text": "inner"}, "list": ["text", "}"], "word": "text", "text": "own"}, "own"),
        ("add", {"a": 2**63 - 2, "b": 1}, str(2**63 - 1)),
        ("add", {"a": -(2**63)}, str(-(2**63))),
        ("add", {"a": 2.0, "b": 1e3}, "1002"),
        ("halve", {"number": 0.2}, "0.1"),
        ("halve", {"number": 2 / 3}, repr(1 / 3)),
        ("negate", {"flag": True}, "false"),
        ("negate", {"flag": False}, "true"),
        ("defaults", {}, "NULL 0 0"),
        ("defaults", {"text": "a", "number": -1.5, "flag": True}, "a -1.5 1"),
        ("whoami", {}, "local"),
        ("setting", {"key": "region"}, "nörth"),
    ],
)
def test_values_cross_unchanged(serve, tool, arguments, expected):
    assert text(serve('config = { a = { region = "inner" }, region = "nörth" }').call(tool, arguments)) == expected


@pytest.mark.parametrize(
    "tool, arguments, code",
    [
        ("echo", {"text": "cut\0short"}, "INVALID_ARGUMENTS"),
        ("echo", {"text": 1}, "INVALID_ARGUMENTS"),
        ("add", {"a": 1, "b": 2**31}, "INVALID_ARGUMENTS"),
        ("add", {"a": 2**63}, "INVALID_ARGUMENTS"),
        ("setting", {"key": "absent"}, "NOT_FOUND"),
        ("launch", {}, "APPROVAL_REQUIRED"),
        ("crash", {}, "TRAP"),
    ],
)
def test_a_failure_has_its_code_and_spares_the_next_call(serve, tool, arguments, code):
    server = serve()
    assert error(server.call(tool, arguments))["code"] == code
    assert text(server.call("echo", {"text": "next"})) == "next"


def test_progress_reaches_the_client_and_printing_the_log(serve):
    server = serve()
    result = server.rpc("tools/call", {"name": "work", "_meta": {"progressToken": "p"}}, MODERN)["result"]
    assert text(result) == "done" and receipt(result)["ok"]
    assert server.receive()["params"] == {"progressToken": "p", "progress": 1, "total": 2}
    eventually(lambda: "half way" in server.log)


def test_only_a_writing_tool_writes_and_only_in_a_granted_folder(serve, tmp_path):
    (folder := tmp_path / "data").mkdir()
    server = serve(f'dirs = [{{ host = "{folder}", guest = "/data", write = true }}]')
    assert text(server.call("save", {"path": "/data/a", "text": "words"})) == "done"
    for tool, path in [("sneak", "/data/b"), ("save", "/data/../b"), ("save", str(tmp_path / "b"))]:
        assert server.call(tool, {"path": path, "text": "words"})["isError"]
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"a": "words"}
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    "source, fragments",
    [
        ("TOOL void bare(void) {}", ["plugin.c:2", "`bare` needs a /// or /** comment"]),
        ("/// Sums.\nTOOL int sum(int *items) { return 0; }", ["plugin.c:3", "`int*` cannot cross to JSON"]),
        ("int plain(void) { return 0; }", ["no function that starts with TOOL"]),
        ("/// Breaks.\nTOOL int broken(void) { return missing; }", ["plugin.c:3", "missing"]),
        ("/// Reads.\nTOOL int read(int page) { return page; }", ["conflicting types for 'read'"]),
    ],
    ids=["no comment", "type", "no tool", "syntax", "libc name"],
)
def test_a_failed_build_says_what_to_change(home, tmp_path, tmp_path_factory, source, fragments):
    home.run("new", project := tmp_path / "hello", "--lang", "c")
    lend_tools(project, "c", tmp_path_factory)
    (project / "src/plugin.c").write_text(f'#include "toolyard.h"\n{source}\n')
    done = home.run("build", project, check=False, env=ENV)
    assert done.returncode != 0 and not (home.path / "plugins/hello.wasm").exists()
    assert all(fragment in done.stderr for fragment in fragments), done.stderr


@pytest.mark.parametrize(
    "source",
    [
        'const char *glob = "/notes/*";\n/// Works.\nTOOL void wanted(void) {}',
        "// Reads src/*.c\n/// Works.\nTOOL void wanted(void) {}",
        "/// Works.\r\nTOOL void wanted(void)\r\n{}",
    ],
    ids=["glob in a string", "glob in a comment", "CRLF"],
)
def test_a_tool_is_found_whatever_surrounds_it(home, tmp_path, tmp_path_factory, source):
    home.run("new", project := tmp_path / "hello", "--lang", "c")
    lend_tools(project, "c", tmp_path_factory)
    (project / "src/more.c").write_text(f'#include "toolyard.h"\n{source}\n/* The end. */\n')
    assert "hello-wanted" in home.run("build", project, env=ENV).stderr


def test_the_pages_examples_work(home, tmp_path, tmp_path_factory):
    def run(script, folder=tmp_path):
        return run_script(script, home, folder, ENV, BUILD_SECONDS)

    [start] = blocks("docs/guides/c.md", "sh")
    new, build, call = start.splitlines()
    run(new)
    lend_tools(project := tmp_path / "hello", "c", tmp_path_factory)
    (project / "src/plugin.c").write_text("\n".join(blocks("docs/guides/c.md", "c")))
    run(build)
    assert text(json.loads(run(call))) == "Hello, Ada!"
    assert run("\n".join(blocks("docs/guides/c.md", "sh test")), project).endswith("ok\n")

    (notes := tmp_path / "notes").mkdir()
    home.configure(f'[plugins.hello]\ndirs = [{{ host = "{notes}", guest = "/notes", write = true }}]')
    server = home.stdio("--only", "hello")
    assert text(server.call("hello-divide", {"dividend": 7, "divisor": 2, "round_up": True})) == "4"
    assert error(server.call("hello-divide", {"dividend": 7, "divisor": 0}))["code"] == "INVALID_ARGUMENTS"
    assert text(server.call("hello-note", {"text": "words"})) == "noted"
    assert (notes / "diary.txt").read_text() == "local: words\n"
