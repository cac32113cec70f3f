"""Long-running tools and skills in plugins built with the Python and JavaScript SDKs."""

import json

import pytest

from support.harness import eventually, run_client
from support.mcp_fixtures import logged
from support.sandboxed import configure, folder
from support.sdk_projects import case, drop_behaviours
from support.task_clients import TaskClient

OUTER, INNER = "skill://tidy-up/SKILL.md", "skill://tidy-up/sweep/SKILL.md"
BOTH = pytest.mark.parametrize("language", [case("python"), case("js")])
CLEAN = "---\nname: tidy-up\ndescription: Tidies a café.\n---\n\n# Tidy\n\n---\n"
PLAIN = {"name": "tidy-up", "description": "Tidies a café."}


def with_more(yaml):
    return CLEAN.replace("café.\n", f"café.\n{yaml}\n")


SAVED = {
    "a byte order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "no body and no last newline": (CLEAN.partition("\n\n")[0], {}),
    "a folded text": (with_more("note: >\n  a\n  b\nlast: |\n  c"), {"note": "a b\n", "last": "c\n"}),
    "values that YAML 1.1 reads otherwise": (
        with_more("metadata: {on: no, day: 2027-01-02, time: 1:30} # why\nzip: 010"),
        {"metadata": {"on": "no", "day": "2027-01-02", "time": "1:30"}, "zip": 10},
    ),
    "other types": (
        with_more("version: 1.10\nsafe: True\nlicense:\ntools: [a, 'b']"),
        {"version": 1.1, "safe": True, "license": None, "tools": ["a", "b"]},
    ),
}
BROKEN = {
    "no frontmatter": ("# Tidy\n", "does not start with frontmatter"),
    "no closing fence": ("---\nname: tidy-up\n", "does not start with frontmatter"),
    "a colon in a bare text": (CLEAN.replace("Tidies", "Use when: it tidies"), "line 3"),
    "a repeated key": (with_more("name: tidy-up"), "cannot be read"),
    "no description": ("---\nname: tidy-up\n---\n", "`description`"),
    "a long description": (CLEAN.replace("café", "x" * 1024), "description"),
    "a number in metadata": (with_more("metadata: {version: 1.0}"), "metadata"),
    "another name": (CLEAN.replace("tidy-up", "tidy"), "name"),
}


@pytest.fixture
def serve(language, home, tmp_path, tmp_path_factory):
    def serve(skill=None, **settings):
        if skill is not None:
            (skills := tmp_path / "skill").mkdir()
            (skills / "SKILL.md").write_bytes(skill.encode())
            settings["dirs"] = [folder(skills, guest="/skill")]
        drop_behaviours(home, language, tmp_path_factory)
        server = configure(home, b={"prefix": "", "sql": True} | settings).http("--no-auth", "--only", "b")
        eventually(lambda: "echo" in server.tools(), 600)
        return server

    return serve


def verified(server):
    """The skills, as npm's client reads them."""
    return run_client("mcp-skills.js", json.dumps({"url": server.url}))


@BOTH
def test_a_long_running_tool_asks_and_runs_past_the_usual_limit_as_a_task(serve):
    client = TaskClient(serve(limits={"time": "2s"}))
    client.answer(task := client.start({"name": "labour"}))
    assert client.said(task) == "file:///project"


@BOTH
def test_a_skill_has_its_text_its_bytes_and_the_files_of_a_skill_inside_it(serve):
    skills = verified(serve())
    assert skills[OUTER]["folder"] == ["SKILL.md", "logo.png", "references", "sweep"]
    assert skills[OUTER]["files"]["skill://tidy-up/logo.png"] == 4
    assert list(skills[INNER]["files"]) == [INNER] and INNER in skills[OUTER]["files"]


@pytest.mark.parametrize("language, saved, more", [case("js", *row, id=name) for name, row in SAVED.items()])
def test_frontmatter_is_read_as_a_client_reads_it(serve, saved, more):
    skill = verified(serve(saved))[OUTER]
    assert (skill["frontmatter"], skill["files"][OUTER]) == (PLAIN | more, len(saved.encode()))


@pytest.mark.parametrize("language, saved, reason", [case("js", *row, id=name) for name, row in BROKEN.items()])
def test_bad_frontmatter_costs_only_that_skill_and_the_log_says_why(serve, saved, reason):
    server = serve(saved)
    assert [skill["uri"] for skill in server.rpc("skills/list")["result"]["skills"]] == [INNER]
    assert reason in logged(server, OUTER, "withheld").partition("withheld")[2]
