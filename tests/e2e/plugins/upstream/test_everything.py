"""The reference server gives an official client the same through Toolyard as it does directly."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import MODERN, NODE, ROOT, lasting_home, program, run_client
from support.sandboxed import configure
from support.upstream_servers import EVERYTHING, LEGACY, Program, upstream

pytestmark = pytest.mark.xdist_group("upstream-everything")
MODULES = (ROOT / "node_modules").resolve()
ON_STDIO = {
    "command": str(NODE.resolve()),
    "args": [str(MODULES / "@modelcontextprotocol/server-everything/dist/index.js"), "stdio"],
    "env": {"GREETING": "hello"},
}
CLIENTS = {LEGACY: {"library": "sdk", "revision": LEGACY}, MODERN: {"library": "client", "revision": MODERN}}
SAME = [
    *("resources", "templates", "prompts", "results", "questions", "progress", "contents", "laterResources"),
    *("messages", "completions", "update", "logged"),
]


def tour(target):
    return run_client("everything-tour.js", json.dumps(target | {"root": MODULES.as_uri()}))


@contextlib.contextmanager
def reference_server(carrier):
    """How a client reaches the server, and the settings with which a host does."""
    if carrier == "stdio":
        program("bwrap")
        yield ON_STDIO, ON_STDIO
        return
    flags, path = (["sse"], "sse") if carrier == "sse" else ([], "mcp")
    with contextlib.closing(Program(EVERYTHING, *flags, env=ON_STDIO["env"])) as server:
        url = f"{server.origin}/{path}"
        yield {"url": url, "isOldSse": carrier == "sse"}, upstream(url)


@pytest.fixture(scope="module", params=["stdio", "http", "sse"])
def tours(request, tmp_path_factory):
    """What a direct client sees, and what a client of each era sees through a host. The tours mostly wait."""

    def directly():
        with reference_server(request.param) as (target, _):
            return tour(CLIENTS[LEGACY] | target)

    def through_a_host(revision, home):
        with reference_server(request.param) as (_, settings), contextlib.closing(home):
            configure(home, up=settings | {"dirs": [{"host": MODULES}], "sampling": True})
            # A process's first load stores its lists, as `install` would.
            home.run("tools", "--only", "up")
            command, *args = home.command("serve", "--only", "up")
            return tour(CLIENTS[revision] | {"command": command, "args": args, "prefix": "up-"})

    with ThreadPoolExecutor() as pool:
        through = {
            revision: pool.submit(through_a_host, revision, lasting_home(tmp_path_factory)) for revision in CLIENTS
        }
        return {"direct": pool.submit(directly)} | through


def test_the_tour_uses_all_that_the_server_has(tours):
    seen = tours["direct"].result()
    assert [len(seen[part]) for part in ("tools", "resources", "templates", "prompts")] == [17, 7, 2, 4]
    assert "thrown" not in json.dumps([seen[part] for part in ("results", "messages", "completions")]).split('"')
    assert [uri for uri, read in seen["contents"].items() if "contents" not in read] == []
    assert (len(seen["questions"]), len(seen["progress"]), seen["logged"]) == (4, 2, True)
    assert (seen["results"]["get-env"], list(seen["update"])) == ("hello", ["uri"])


@pytest.mark.parametrize("revision", CLIENTS)
def test_a_client_sees_the_same_through_a_host(tours, revision, subtests):
    theirs, ours = tours["direct"].result(), tours[revision].result()
    for part in SAME:
        with subtests.test(part):
            assert ours[part] == theirs[part]


@pytest.mark.parametrize("revision", CLIENTS)
def test_tools_differ_only_in_what_the_host_answers_for(tours, revision):
    def described(tools):
        for tool in tools.values():
            tool.pop("execution", None)
            tool.setdefault("annotations", {}).pop("readOnlyHint", None)
        return tools

    assert described(tours[revision].result()["tools"]) == described(tours["direct"].result()["tools"])


@pytest.mark.parametrize("revision", CLIENTS)
def test_the_instructions_arrive_whole_and_name_the_prefix(tours, revision):
    heading, instructions = tours[revision].result()["instructions"].split("\n\n", 1)
    assert ("`up-`" in heading, instructions) == (True, tours["direct"].result()["instructions"].rstrip())
