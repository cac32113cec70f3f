"""Published npm servers, installed as components, beside the same versions under Node."""

import contextlib
import json
import re
import shutil
from collections import namedtuple

import pytest

from support.harness import receipt
from support.mcp_wire import Client
from support.npm_components import BUILD_SECONDS
from support.published_servers import PACKAGES, REVISION, DirectClient, direct_command

pytestmark = [pytest.mark.xdist_group("npm-components"), pytest.mark.timeout(BUILD_SECONDS)]

# `{folder}` is a granted folder that holds FILES, and `{api}` a server on loopback that answers with ROUTES.
Server = namedtuple("Server", "package calls args env", defaults=[[], {}])

GITLAB_FILE = dict.fromkeys(["file_name", "file_path", "content_sha256", "ref", "blob_id", "last_commit_id"], "x")
ROUTES = {
    "/pets/7": {"name": "Léa"},
    "/graphql": {"data": {"pet": {"name": "Léa"}}},
    "/projects/1/repository/files/a.txt": GITLAB_FILE | {"size": 4, "encoding": "base64", "content": "TMOpYQ=="},
}
PET_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
GET_PET = {"operationId": "getPet", "parameters": [PET_ID], "responses": {"200": {"description": "A pet"}}}
OPENAPI = {"openapi": "3.0.0", "info": {"title": "Pets", "version": "1"}, "paths": {"/pets/{id}": {"get": GET_PET}}}
FILES = {
    "notes/tulips.md": "plant deep\nin autumn\n",
    "openapi.json": json.dumps(OPENAPI),
    "schema.graphql": "type Query { pet: String }",
}
TOKEN = "made-up-token"
NOTE = {"path": "{folder}/plans/café.txt"}
THOUGHT = {"thought": "Dig", "thoughtNumber": 1, "totalThoughts": 2, "nextThoughtNeeded": True}

SERVERS = {
    "filesystem": Server(
        PACKAGES["filesystem"],
        [
            ("create_directory", {"path": "{folder}/plans"}),
            ("write_file", NOTE | {"content": "plant tulips\n"}),
            ("edit_file", NOTE | {"edits": [{"oldText": "tulips", "newText": "roses"}]}),
            ("read_text_file", NOTE),
            ("read_text_file", {"path": "{folder}/notes/tulips.md", "tail": 2}),
            ("read_text_file", {"path": "{folder}/notes/tulips.md", "head": 1}),
            ("read_media_file", NOTE),
            ("move_file", {"source": NOTE["path"], "destination": "{folder}/done.txt"}),
            ("list_directory_with_sizes", {"path": "{folder}/notes"}),
            ("directory_tree", {"path": "{folder}"}),
            ("search_files", {"path": "{folder}", "pattern": "**/*.md"}),
            ("read_text_file", {"path": "{folder}/missing.txt"}),
        ],
        args=["{folder}"],
    ),
    "memory": Server(
        PACKAGES["memory"],
        [
            ("create_entities", {"entities": [{"name": "Léa", "entityType": "cat", "observations": ["naps"]}]}),
            ("add_observations", {"observations": [{"entityName": "Léa", "contents": ["purrs"]}]}),
            ("search_nodes", {"query": "purr"}),
            ("read_graph", {}),
            ("add_observations", {"observations": [{"entityName": "Nobody", "contents": []}]}),
        ],
        env={"MEMORY_FILE_PATH": "{folder}/memory.jsonl"},
    ),
    "everything": Server(
        PACKAGES["everything"],
        [
            ("echo", {"message": "é"}),
            ("get-sum", {"a": 1, "b": 2}),
            ("get-tiny-image", {}),
            ("get-structured-content", {"location": "Chicago"}),
            ("trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
        ],
    ),
    "thinking": Server(
        "npm:@modelcontextprotocol/server-sequential-thinking@2026.8.31",
        [("sequentialthinking", THOUGHT), ("sequentialthinking", THOUGHT | {"thoughtNumber": 2})],
    ),
    "gitlab": Server(
        "npm:@modelcontextprotocol/server-gitlab@2025.4.25",
        [("get_file_contents", {"project_id": "1", "file_path": "a.txt"})],
        env={"GITLAB_API_URL": "{api}", "GITLAB_PERSONAL_ACCESS_TOKEN": TOKEN},
    ),
    "graphql": Server(
        "npm:mcp-graphql@2.0.4",
        [
            ("introspect-schema", {}),
            ("query-graphql", {"query": "{ pet { name } }"}),
            ("query-graphql", {"query": "{"}),
        ],
        env={"ENDPOINT": "{api}/graphql", "SCHEMA": "{folder}/schema.graphql"},
    ),
    "obsidian": Server(
        "npm:mcp-obsidian@1.0.0",
        [("search_notes", {"query": "tulips"}), ("read_notes", {"paths": ["notes/tulips.md", "missing.md"]})],
        args=["{folder}"],
    ),
    "tasks": Server(
        "npm:@kazuph/mcp-taskmanager@1.1.1",
        [
            ("request_planning", {"originalRequest": "Garden", "tasks": [{"title": "Dig", "description": "Deep"}]}),
            ("get_next_task", {"requestId": "req-1"}),
            ("mark_task_done", {"requestId": "req-1", "taskId": "task-1"}),
            ("list_requests", {}),
        ],
        env={"TASK_MANAGER_FILE_PATH": "{folder}/tasks.json"},
    ),
    "openapi": Server(
        "npm:@ivotoby/openapi-mcp-server@1.16.1",
        [("get-pet", {"id": 7})],
        args=["--api-base-url", "{api}", "--openapi-spec", "{folder}/openapi.json"],
    ),
    "rest": Server(
        "npm:dkmaker-mcp-rest-api@0.4.0",
        [("test_request", {"method": "POST", "endpoint": "/pets/7", "body": {"name": "Léa"}})],
        env={"REST_BASE_URL": "{api}"},
    ),
}


def comparable(result):
    """One server reports how long a request took, and the headers that it got."""
    answer = json.dumps([result["content"], result.get("structuredContent"), result.get("isError", False)])
    return re.sub(r"\d+ms|\d\d:\d\d:\d\d GMT", "", answer)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "memory" else [pytest.mark.wide]) for name in SERVERS]
)
def test_a_published_server_answers_as_it_does_under_node(home, origin, tmp_path, name):
    folder = tmp_path.resolve() / "files"
    filled = json.dumps(SERVERS[name]).replace("{folder}", str(folder)).replace("{api}", origin.url)
    package, calls, args, env = json.loads(filled)
    for route, body in ROUTES.items():
        answer, kind = json.dumps(body).encode(), {"Content-Type": "application/json"}
        origin.routes[route] = lambda handler, answer=answer, kind=kind: handler.answer(answer, **kind)

    def reset():
        origin.seen.clear()
        shutil.rmtree(folder, ignore_errors=True)
        for file, content in FILES.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(content)

    def effects():
        files = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        return files, [(seen.method, seen.path, seen.headers["Authorization"], seen.body) for seen in origin.seen]

    reset()
    with contextlib.closing(DirectClient(direct_command(package) + args, env)) as node:
        tools = set(node.tools())
        expected = [node.call(tool, arguments) for tool, arguments in calls]
    assert not expected[0].get("isError"), expected[0]
    expected_effects = effects()

    reset()
    variables = [f"--env={variable}={value}" for variable, value in env.items()]
    installed = home.run("install", package, "--name", name, *variables, *(["--", *args] if args else []), check=False)
    assert home.settings()["plugins"][name]["runtime"] == "component", installed.stdout + installed.stderr
    home.run("grant", name, "dir", folder, "--write")
    home.run("grant", name, "net", origin.url)
    for value in home.settings()["plugins"][name].get("env", {}).values():
        if isinstance(value, dict):
            home.run("secret", "set", name, value["secret"], "--to", origin.url, input=TOKEN)
    client = Client(home.stdio("--only", name), REVISION)
    listed = {tool["name"] for tool in client.result("tools/list")["tools"]}
    # A server may offer more to a client that can be asked questions.
    assert listed >= {f"{name}-{tool}" for tool in tools}
    results = [client.call(f"{name}-{tool}", arguments) for tool, arguments in calls]
    assert receipt(results[0])["runtime"] == "component"
    assert list(map(comparable, results)) == list(map(comparable, expected))
    assert effects() == expected_effects
