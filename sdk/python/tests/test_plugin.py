import asyncio
from dataclasses import dataclass

import pytest

from toolyard import (
    Content,
    Context,
    Dir,
    Folder,
    InputRequired,
    Plugin,
    Secret,
    ToolError,
    ToolResult,
    Wants,
    calls,
    http,
    sql,
)
from toolyard._templates import Template
from toolyard.testing import Host


@pytest.mark.parametrize(
    "returned, result",
    [
        (["a", Content.text("b")], {"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}),
        (b"\xff", {"content": [{"type": "text", "text": "/w=="}]}),
        ([], {"content": [{"type": "text", "text": "[]"}]}),
        (ToolResult([], {"a": 1}, is_error=True), {"content": [], "structuredContent": {"a": 1}, "isError": True}),
    ],
)
def test_a_return_value_becomes_a_result(returned, result):
    plugin = Plugin()
    plugin.tool("give")(lambda: returned)
    assert Host(plugin).call("give") == result


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda plugin: plugin.tool(len), "with the parentheses"),
        (lambda plugin: plugin.tool()(lambda *many: None), "cannot be given by name"),
        (lambda plugin: [plugin.tool("same")(lambda: None) for _ in range(2)], "already a tool called `same`"),
        (lambda plugin: plugin.resource("a://{name}")(lambda other: ""), "must be the variables of"),
        (lambda plugin: Context().config(), "top level runs during the build"),
    ],
)
def test_a_mistake_in_a_definition_says_what_is_wrong(mistake, message):
    with pytest.raises(Exception, match=message):
        mistake(Plugin())


@pytest.mark.parametrize(
    "template, uri, variables",
    [
        ("t://{a}/x/{b}.md", "t://one%20two/x/v1.md.md", {"a": "one two", "b": "v1.md"}),
        ("t://{+path}", "t://a/b", {"path": "a/b"}),
        ("t://{a}{?q}", "t://1?q=x+y&a=2", {"a": "1", "q": "x y"}),
        ("t://{a}/x", "t://1/y", None),
    ],
)
def test_variables_are_cut_out_and_decoded(template, uri, variables):
    assert Template(template).variables(uri) == variables


@pytest.mark.parametrize(
    "options, meta",
    [
        ({}, None),
        ({"long_running": True}, {"toolyard/long-running": True}),
        (
            {"long_running": True, "approval": True, "meta": {"ui": {"visibility": ["app"]}}},
            {"toolyard/long-running": True, "toolyard/approval": True, "ui": {"visibility": ["app"]}},
        ),
        ({"approval": True, "meta": {"toolyard/approval": False}}, {"toolyard/approval": True}),
    ],
)
def test_a_tools_marks_join_its_own_meta(options, meta):
    plugin = Plugin()
    plugin.tool("it", **options)(lambda: None)
    assert Host(plugin).tools()["it"].get("_meta") == meta


def test_a_question_passes_through_except_exception_and_coroutines():
    plugin = Plugin()

    @plugin.tool()
    async def guarded(ctx: Context) -> str:
        await asyncio.sleep(0)
        try:
            return ctx.sample("Why?", 5)
        except Exception:
            return "swallowed"

    with Host(plugin) as host, pytest.raises(InputRequired):
        host.call("guarded")
    with Host(plugin, answers={"Why?": {"content": {"type": "text", "text": "So"}}}) as host:
        assert host.call("guarded")["content"][0]["text"] == "So"


def test_the_stand_ins_other_tools_are_listed_called_and_forwarded_to():
    plugin = Plugin()
    plugin.tool("it")(lambda name: calls.forward(name, {"n": 2}))
    others = {"maths-double": lambda n: {"twice": 2 * n}, "maths-fail": lambda n: ToolResult(["no"], is_error=True)}
    with Host(plugin, others=others) as host:
        assert [(tool.plugin, calls.describe(tool.name)["name"]) for tool in calls.list()] == [
            ("maths", name) for name in others
        ]
        assert calls.call("maths-double", {"n": 3})["structuredContent"] == {"twice": 6}
        assert host.call("it", name="maths-double")["structuredContent"] == {"twice": 4}
        assert host.call("it", name="maths-fail")["isError"]
        for name, code in [("maths-fail", "TOOL_ERROR"), ("absent", "NOT_FOUND")]:
            with pytest.raises(ToolError) as raised:
                calls.call(name, {"n": 1})
            assert raised.value.code == code


def test_the_stand_in_has_the_folders_that_it_is_given():
    with Host(folders=[Folder("/notes", write=True)]):
        assert Context().folders == [Folder("/notes", write=True)]


def test_wants_leave_out_what_was_not_given():
    wants = Plugin(wants=Wants(dirs=[Dir()], secrets=["a", Secret("b", ["example.com"])]))._offerings.about["wants"]
    assert (wants["dirs"], wants["secrets"]) == ([{"write": False}], ["a", {"name": "b", "to": ["example.com"]}])


def test_a_row_is_read_into_a_dataclass():
    @dataclass
    class Task:
        done: bool
        tags: list[str]
        note: str | None

    with Host():
        assert sql.one("SELECT $1 AS done, $2 AS tags, NULL AS note", [True, ["a"]], into=Task) == Task(
            True, ["a"], None
        )
        with pytest.raises(ToolError, match=r"a row of \(done\) has the wrong shape: `tags`: it is missing"):
            sql.one("SELECT 1 AS done", into=Task)


def test_the_stand_in_describes_its_database_with_the_default_limits():
    with Host():
        assert sql.database() == sql.Database("sqlite", True, sql.Limits(result=2**24, sql_value=2**24))


def test_a_failed_migration_leaves_nothing():
    with Host():
        with pytest.raises(ToolError, match="migration 2"):
            sql.migrate("m", ["CREATE TABLE a (x); INSERT INTO a VALUES (';')", "NONSENSE"])
        assert sql.all("SELECT name FROM sqlite_master") == []


@pytest.mark.parametrize(
    "options, url, kind, body",
    [
        ({"params": {"b": ["é", 2], "c": None}}, "http://h/?a=1&b=%C3%A9&b=2", None, b""),
        ({"data": {"x": "a b"}}, "http://h/?a=1", "application/x-www-form-urlencoded", b"x=a+b"),
        ({"json": []}, "http://h/?a=1", "application/json", b"[]"),
        ({"json": 1, "headers": {"Content-Type": "a/b"}}, "http://h/?a=1", "a/b", b"1"),
    ],
)
def test_a_request_is_put_together_as_by_requests(options, url, kind, body):
    seen = []
    with Host(http=lambda request: seen.append(request) or http.Response(json={"ok": 1})):
        assert http.post("http://h?a=1#part", **options).json() == {"ok": 1}
    assert [(each.url, each.headers.get("content-type"), each.body) for each in seen] == [(url, kind, body)]


def test_a_bad_status_raises_only_when_asked():
    with Host(http=lambda _: http.Response(b"\xe9", 503, {"Content-Type": "text/plain; charset=latin-1"})):
        response = http.get("http://h")
    with pytest.raises(http.HTTPError, match="the server answered 503: é"):
        response.raise_for_status()
