"""Six published servers, confined, beside the same versions under a direct client."""

import contextlib
import functools
import json
import re
import shlex
import shutil
import socket
import time

import pytest

from support.harness import lasting_home, payload, program, receipt, run_program, text
from support.mcp_wire import Client
from support.published_servers import PACKAGES, REVISION, DirectClient, direct_command
from support.sandboxed import said

# One worker installs each package, once.
pytestmark = pytest.mark.xdist_group("published")

SERVERS = ["filesystem", "memory", "everything", "time", "git", "fetch"]
PAGE = b"""<html><head><title>Tulips</title></head><body><article>
<h2>Planting</h2><p>Plant them <strong>deep</strong> in autumn.</p></article></body></html>"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Gives a home in which this server alone has been installed, with no grants."""
    for name in ["bwrap", "node", "npm", "uv", "git"]:
        program(name)

    @functools.cache
    def install(name):
        home = lasting_home(tmp_path_factory)
        args = ["--", tmp_path_factory.mktemp("files")] if name == "filesystem" else []
        home.run("install", PACKAGES[name], "--runtime", "process", *args)
        return home, home.config_text()

    def reset(name):
        home, config = install(name)
        shutil.rmtree(home.path / "data/servers" / name / "homes", ignore_errors=True)
        return home.configure(config)

    return reset


class Pair:
    """One server twice: `direct`, and `confined` behind a host that can reach no registry."""

    def __init__(self, home, name, env):
        self.home, self.name, self.env = home, name, env
        self.args = home.settings()["plugins"][name].get("args", [])
        self.stack = contextlib.ExitStack()
        self.stack.callback(home.close)

    def configure(self, setting):
        self.home.configure(f"{self.home.config_text()}{setting}\n")

    def grant(self, *words):
        self.home.run("grant", self.name, *words)

    def start_direct(self, **env):
        command = direct_command(self.name) + self.args
        self.direct = self.stack.enter_context(contextlib.closing(DirectClient(command, env)))

    def start_confined(self, **env):
        self.confined = Client(self.home.stdio("--only", self.name, env=self.env | env), REVISION)

    def start(self, **env):
        self.start_direct(**env)
        self.start_confined()
        return self

    def call(self, tool, arguments=None, **params):
        return self.confined.call(f"{self.name}-{tool}", arguments, **params)

    def agree(self, tool, arguments=None):
        """The confined server's result, once the direct one has given the same."""
        result = self.call(tool, arguments)
        assert answer_in(result) == answer_in(self.direct.call(tool, arguments))
        assert receipt(result)["runtime"] == "process"
        return result


def answer_in(result):
    return result["content"], result.get("structuredContent"), result.get("isError", False)


@pytest.fixture
def pair_of(installed):
    with contextlib.ExitStack() as stack:
        # A port that is bound, and that nothing listens on, refuses every connection.
        (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"

        def make(name):
            pair = Pair(installed(name), name, {"npm_config_registry": nowhere, "UV_DEFAULT_INDEX": nowhere})
            stack.enter_context(pair.stack)
            return pair

        yield make


@pytest.mark.parametrize("name", SERVERS)
def test_the_tools_are_those_that_a_direct_client_gets(pair_of, name):
    def described(tool):
        return {member: tool.get(member) for member in ["title", "description", "inputSchema", "outputSchema"]}

    pair = pair_of(name).start()
    confined = {tool["name"]: described(tool) for tool in pair.confined.result("tools/list")["tools"]}
    direct = {f"{name}-{tool}": described(listed) for tool, listed in pair.direct.tools().items()}
    assert {tool: confined.pop(tool) for tool in direct} == direct
    # The host lists for every client, and this one cannot be asked anything.
    assert all(re.search("roots|elicitation|sampling", tool) for tool in confined), list(confined)


def test_filesystem_reads_and_writes_a_granted_folder(pair_of):
    pair = pair_of("filesystem")
    [folder] = pair.args
    pair.grant("dir", folder, "--write")
    pair.start()
    note = {"path": f"{folder}/plans/café.txt"}
    pair.agree("create_directory", {"path": f"{folder}/plans"})
    said(pair.call("write_file", note | {"content": "plant tulips\n"}))
    assert said(pair.agree("read_text_file", note)) == "plant tulips\n"
    edit = note | {"edits": [{"oldText": "tulips", "newText": "roses"}]}
    said(pair.agree("edit_file", edit | {"dryRun": True}))
    said(pair.call("edit_file", edit))
    said(pair.call("move_file", {"source": note["path"], "destination": f"{folder}/done.txt"}))
    assert said(pair.agree("read_text_file", {"path": f"{folder}/done.txt"})) == "plant roses\n"
    for tool, arguments in [
        ("list_allowed_directories", {}),
        ("list_directory", {"path": folder}),
        ("directory_tree", {"path": folder}),
        ("search_files", {"path": folder, "pattern": "*.txt"}),
        ("read_multiple_files", {"paths": [f"{folder}/done.txt"]}),
    ]:
        said(pair.agree(tool, arguments))
    assert pair.agree("read_text_file", note)["isError"]


def test_filesystem_says_which_grant_it_lacks(pair_of):
    def follow_hint(result):
        assert result["isError"]
        hint = re.search(r"`toolyard (grant [^`]+)`", json.dumps(result))
        assert hint, result
        pair.home.run(*shlex.split(hint[1]))
        pair.start_confined()

    pair = pair_of("filesystem")
    [folder] = pair.args
    pair.start_confined()
    follow_hint(pair.call("list_directory", {"path": folder}))
    said(pair.call("list_directory", {"path": folder}))
    note = {"path": f"{folder}/new.txt", "content": "hello"}
    follow_hint(pair.call("write_file", note))
    said(pair.call("write_file", note))


def test_memory_keeps_its_graph_from_one_host_to_the_next(pair_of, tmp_path):
    pair = pair_of("memory").start(MEMORY_FILE_PATH=str(tmp_path / "memory.jsonl"))
    people = [{"name": name, "entityType": "person", "observations": ["likes tea"]} for name in ["Ada", "Bo"]]
    for tool, arguments in [
        ("create_entities", {"entities": people}),
        ("create_relations", {"relations": [{"from": "Ada", "to": "Bo", "relationType": "knows"}]}),
        ("add_observations", {"observations": [{"entityName": "Ada", "contents": ["grows tulips"]}]}),
        ("search_nodes", {"query": "tulips"}),
    ]:
        said(pair.agree(tool, arguments))
    pair.confined.server.stop()
    pair.start_confined()
    assert "grows tulips" in said(pair.agree("read_graph"))
    assert list(pair.home.path.glob("data/servers/memory/homes/*/memory.jsonl"))


def test_everything_answers_its_plain_tools(pair_of):
    pair = pair_of("everything").start()
    for tool, arguments in [
        ("echo", {"message": 'a "tulip" 🌷\nand a line'}),
        ("get-sum", {"a": 0.1, "b": 2e21}),
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 2}),
    ]:
        assert not pair.agree(tool, arguments).get("isError")


def test_everything_sees_none_of_the_hosts_variables(pair_of):
    pair = pair_of("everything")
    pair.start_confined(DIARY_KEY="dear diary")
    seen = payload(pair.call("get-env"))
    assert set(seen) <= {"HOME", "LANG", "PATH", "PWD", "TMPDIR", "USER"}
    assert "dear diary" not in json.dumps(seen) and str(pair.home.path) not in json.dumps(seen)


def test_everything_has_its_progress_relayed(pair_of):
    pair = pair_of("everything")
    pair.start_confined()
    said(pair.call("trigger-long-running-operation", {"duration": 1, "steps": 2}, _meta={"progressToken": "mine"}))
    assert pair.confined.notices("progress") == [
        {"progressToken": "mine", "progress": step, "total": 2} for step in [1, 2]
    ]


def test_everything_gives_its_prompts_and_resources(pair_of):
    def both(method, member, params=None, confined_params=None):
        found = pair.confined.result(method, confined_params or params)[member]
        return found, pair.direct.rpc(method, params)["result"][member]

    pair = pair_of("everything").start()
    confined, direct = both("prompts/list", "prompts")
    assert {prompt["name"]: prompt.get("arguments") for prompt in confined} == {
        f"everything-{prompt['name']}": prompt.get("arguments") for prompt in direct
    }
    for name, arguments in [("simple-prompt", {}), ("args-prompt", {"city": "Oslo"})]:
        asked = {"name": name, "arguments": arguments}
        confined, direct = both("prompts/get", "messages", asked, asked | {"name": f"everything-{name}"})
        assert confined == direct

    listed, direct = both("resources/list", "resources")
    assert sorted(resource["uri"] for resource in listed) == sorted(resource["uri"] for resource in direct) != []
    for resource in listed:
        confined, direct = both("resources/read", "contents", {"uri": resource["uri"]})
        assert confined == direct

    [link] = [item for item in pair.call("get-resource-links", {"count": 1})["content"] if "uri" in item]
    assert pair.confined.result("resources/read", {"uri": link["uri"]})["contents"][0]["uri"] == link["uri"]


def test_time_converts_and_tells_the_time(pair_of):
    pair = pair_of("time").start()
    # The answer has today's date in the first zone, so take one that is not near midnight.
    zone = "UTC" if 6 <= time.gmtime().tm_hour < 18 else "Pacific/Auckland"
    said(pair.agree("convert_time", {"source_timezone": zone, "time": "09:30", "target_timezone": "Asia/Kolkata"}))
    assert payload(pair.call("get_current_time", {"timezone": "Asia/Tokyo"}))["datetime"].endswith("+09:00")
    assert pair.agree("get_current_time", {"timezone": "Middle/Earth"})["isError"]


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "garden").mkdir()
    (folder / "plan.txt").write_text("tulips\n")
    for command in ["init -b main", "add .", "-c user.name=Bo -c user.email=bo@example.com commit -m Begin"]:
        git(folder, *command.split())
    (folder / "plan.txt").write_text("roses\n")
    return folder


def git(folder, *args):
    return run_program("git", *args, cwd=folder, env={"GIT_CONFIG_GLOBAL": "/dev/null"}).stdout.strip()


def test_git_reads_and_commits_in_a_granted_repository(pair_of, repository):
    git(repository, "config", "user.name", "Ada")
    git(repository, "config", "user.email", "ada@example.com")
    pair = pair_of("git")
    pair.grant("dir", repository, "--write")
    pair.start(GIT_CONFIG_GLOBAL="/dev/null", LC_ALL="C")
    there = {"repo_path": str(repository)}
    assert "plan.txt" in said(pair.agree("git_status", there))
    assert "+roses" in said(pair.agree("git_diff_unstaged", there))
    said(pair.call("git_add", there | {"files": ["plan.txt"]}))
    assert "+roses" in said(pair.agree("git_diff_staged", there))
    committed = said(pair.call("git_commit", there | {"message": "Plant roses"}))
    assert git(repository, "rev-parse", "HEAD") in committed
    assert git(repository, "log", "-1", "--format=%an <%ae>: %s") == "Ada <ada@example.com>: Plant roses"
    for tool, arguments in [
        ("git_log", {}),
        ("git_show", {"revision": "HEAD"}),
        ("git_branch", {"branch_type": "all"}),
    ]:
        said(pair.agree(tool, there | arguments))


def test_git_commits_under_the_users_own_name(pair_of, repository, tmp_path):
    (user := tmp_path / "user").mkdir()
    (user / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    pair = pair_of("git")
    pair.grant("dir", repository, "--write")
    pair.start_confined(HOME=str(user))
    git(repository, "add", ".")
    said(pair.call("git_commit", {"repo_path": str(repository), "message": "Plant roses"}))
    assert git(repository, "log", "-1", "--format=%an <%ae>") == "Ada <ada@example.com>"


def test_fetch_refuses_loopback_itself(pair_of, origin):
    pair = pair_of("fetch")
    pair.grant("net", origin.url)
    refused = pair.start().agree("fetch", {"url": origin.url})
    assert refused["isError"] and "--allow-private-ips" in text(refused)
    assert origin.seen == []


@pytest.mark.parametrize(
    ("raw", "words"), [(True, "<strong>deep</strong>"), (False, "## Planting")], ids=["raw", "markdown"]
)
def test_fetch_gets_a_granted_page(pair_of, origin, make_origin, tmp_path, raw, words):
    origin.routes["/tulips"] = lambda handler: handler.answer(PAGE, **{"Content-Type": "text/html"})
    pair = pair_of("fetch")
    pair.args = ["--allow-private-ips"]
    pair.configure(f"args = {json.dumps(pair.args)}")
    # Where it finds Node, it runs `npm install` to make Markdown. That must aim at nothing but this test's servers.
    pair.configure(f'env = {{ npm_config_registry = "{make_origin().url}" }}')
    pair.grant("net", origin.url)
    pair.start(PATH=str(tmp_path))
    started = time.monotonic()
    assert words in said(pair.agree("fetch", {"url": f"{origin.url}/tulips", "raw": raw}))
    assert time.monotonic() - started < 25
