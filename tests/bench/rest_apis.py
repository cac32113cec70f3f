"""A REST API's operations as tools, beside FastMCP's, and GitHub's whole API behind the toolbox."""

import json
import os
import statistics
from functools import partial
from pathlib import Path

from measure import CORES, SECONDS, Bench, at_most, compare, in_turns, peak_mb, report, timed
from remote import FASTMCP

from support.api_descriptions import description, install, json_body, published
from support.harness import program, run_program, text

FACTOR = 5
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
ID = {"name": "id", "in": "path", "required": True, "schema": NUMBER}
PET = json_body({"type": "object", "required": ["name"], "properties": {"name": TEXT, "age": NUMBER}})
ANSWERS = {"responses": {"200": {"description": "The pet"}}}
PATHS = {
    "/pets/{id}": {
        "get": {"operationId": "get_pet", "parameters": [ID, {"name": "fields", "in": "query", "schema": TEXT}]}
        | ANSWERS
    },
    "/pets": {"post": {"operationId": "add_pet", "requestBody": PET} | ANSWERS},
}
CALLS = {"a GET": ("get_pet", {"id": 7, "fields": "name"}), "a POST": ("add_pet", {"name": "Biscuit", "age": 3})}
SEARCHES = [
    "create an issue",
    "list the pull requests of a repository",
    "merge a pull request",
    "get the contents of a file",
    "rerun a failed workflow",
    "add a member to a team",
    "upload a release asset",
]


def fast_api(bench: Bench) -> str:
    """The URL of an nginx that answers every request with one pet."""
    (folder := bench.path("nginx")).mkdir()
    scratch = "".join(f"{use}_temp_path .;" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])

    def command(port: int) -> list[str | Path]:
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                {scratch} access_log off; keepalive_requests 1000000; default_type application/json;
                server {{ listen 127.0.0.1:{port}; return 200 '{{"id":7,"name":"Biscuit","age":3}}'; }}
            }}
        """)
        return [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]

    server = bench.listener(command)
    # Each contender has a core to itself, so the API shares the load's.
    os.sched_setaffinity(server.process.pid, {CORES[1]})
    return f"http://127.0.0.1:{server.port}"


def fastmcp_port(bench: Bench, document: dict) -> int:
    (folder := bench.path("fastmcp")).mkdir()
    run_program(program("uv"), "venv", "--no-project", "venv", cwd=folder)
    run_program(program("uv"), "pip", "install", "--python=venv/bin/python", *FASTMCP, cwd=folder)
    (file := folder / "api.json").write_text(json.dumps(document))
    quiet = ["env", "FASTMCP_CHECK_FOR_UPDATES=off", "FASTMCP_LOG_LEVEL=ERROR", "FASTMCP_TELEMETRY_MODE=off"]
    return bench.peer(
        *quiet, folder / "venv/bin/python", Path(__file__).with_name("peers") / "fastmcp_openapi.py", file
    )


def beside_fastmcp(bench: Bench) -> None:
    document = description(url := fast_api(bench), PATHS)
    home = bench.home()
    install(home, document)
    home.run("grant", "api", "net", url)
    tokens = [home.key("bench")]
    ours, theirs = bench.serve(home, "--only", "api").port, fastmcp_port(bench, document)
    for label, (tool, arguments) in CALLS.items():
        load = partial(bench.load, arguments=arguments, expect="Biscuit", seconds=4 * SECONDS)
        figures = in_turns(ours=load(ours, f"api-{tool}", tokens=tokens), fastmcp=load(theirs, tool))
        compare(f"{label}, beside FastMCP's from_openapi", figures, "ours", "fastmcp", target=FACTOR)


def behind_the_toolbox(bench: Bench) -> None:
    home = bench.home()
    # It is granted nothing, and none of its operations is called.
    home.run("install", f"openapi:{published('github')}", "--unlisted")
    home.run("install", "builtin:toolbox")
    token = home.key("bench")
    host = bench.serve(home, "--only", "github,toolbox")
    size = len(host.post("tools/list", token=token).body) / 1000
    report("GitHub behind the toolbox: a client's list", f"{size:.1f} KB", at_most(size, 4, "KB"))

    def search(query: str) -> None:
        assert "github-" in text(host.call("toolbox-search", {"query": query}, token=token)), query

    first, *later = [timed(partial(search, query))["seconds"] * 1000 for query in SEARCHES * 20]
    median = statistics.median(later)
    report("  the first search, which builds the index", f"{first:.0f} ms")
    report("  a later search", f"{median:.2f} ms (at most {max(later):.2f} ms)", at_most(median, 10, "ms"))
    report("  the host's peak memory", f"{peak_mb(host.process):.0f} MB")


def openapi(bench: Bench) -> None:
    beside_fastmcp(bench)
    behind_the_toolbox(bench)
