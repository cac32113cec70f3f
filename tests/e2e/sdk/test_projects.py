"""`toolyard new` and `toolyard build`, outside the checkout, with the result called by the official Python client."""

import asyncio
import os
import subprocess

import mcp
import pytest

from support.harness import PATIENCE, eventually, text
from support.mcp_wire import without_bundled
from support.sdk_projects import ENV, case, lend_tools


def greet_through_a_client(home):
    async def connect():
        command, *args = home.command("serve", "--only", "hello")
        async with mcp.Client(mcp.StdioServerParameters(command=command, args=args)) as client:
            [tool] = (await client.list_tools()).tools
            assert (tool.name, tool.description) == ("hello-greet", "Greets someone by name.")
            return (await client.call_tool(tool.name, {"name": "Ada"})).content[0].text

    return asyncio.run(asyncio.wait_for(connect(), PATIENCE))


@pytest.mark.parametrize("language", [case("c"), case("python"), case("js")])
def test_a_new_project_builds_and_greets(home, tmp_path, tmp_path_factory, language):
    # The docs' test builds a project in plain JavaScript.
    home.run("new", project := tmp_path / "hello", "--lang", "ts" if language == "js" else language)
    assert "toolyard call hello-greet" in (project / "README.md").read_text()
    lend_tools(project, language, tmp_path_factory)
    assert "with hello-greet" in home.run("build", project, env=ENV).stderr
    assert greet_through_a_client(home) == "Hello, Ada!"


@pytest.mark.parametrize("language", [case("c")])
def test_watch_rebuilds_for_a_running_host_and_outlives_a_mistake(home, tmp_path, tmp_path_factory, language):
    home.run("new", project := tmp_path / "hello", "--lang", language)
    lend_tools(project, language, tmp_path_factory)
    source, log, server = project / "src/plugin.c", tmp_path / "watch.log", without_bundled(home).stdio()
    original = source.read_text()

    def greets(greeting):
        return "hello-greet" in server.tools() and text(server.call("hello-greet", {"name": "Ada"})) == greeting

    with log.open("w") as output:
        watch = subprocess.Popen(home.command("build", project, "--watch"), env=os.environ | ENV, stderr=output)
    try:
        eventually(lambda: greets("Hello, Ada!"))
        source.write_text(original + "mistake")
        eventually(lambda: "error: the build failed" in log.read_text())
        assert greets("Hello, Ada!")
        source.write_text(original.replace("Hello", "Welcome"))
        eventually(lambda: greets("Welcome, Ada!"))
    finally:
        watch.kill()
        watch.wait()


@pytest.mark.parametrize(
    "language, advice", [("rust", "rustup.rs"), ("python", "python.org"), ("js", "nodejs.org"), ("c", "python.org")]
)
def test_a_missing_toolchain_is_named(home, tmp_path, language, advice):
    home.run("new", project := tmp_path / "hello", "--lang", language)
    done = home.run("build", project, check=False, env={"PATH": str(tmp_path)})
    assert done.returncode != 0 and "is not installed" in done.stderr and advice in done.stderr


@pytest.mark.parametrize(
    "command, folder, reason",
    [
        ("new", "used", "is not empty"),
        ("new", "two words", "named after its folder"),
        ("new", "collections", "a bundled plugin's name"),
        ("build", "used", "toolyard new"),
    ],
)
def test_an_unfit_folder_is_refused_and_left_alone(home, tmp_path, command, folder, reason):
    (used := tmp_path / "projects/used").mkdir(parents=True)
    (used / "README.md").write_text("mine")
    done = home.run(command, used.parent / folder, check=False)
    assert done.returncode != 0 and reason in done.stderr
    assert sorted(used.parent.rglob("*")) == [used, used / "README.md"] and (used / "README.md").read_text() == "mine"
