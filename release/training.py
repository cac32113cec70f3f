"""Puts a `toolyard` through mixed work, from which the compiler learns which of its paths are the usual ones.

Only bundled plugins are called, so that the profile is not tuned to the benchmarks' echo.
"""

import argparse
import http.client
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from installed import PATIENCE
from main_job import Home
from workspace import VERSION, ReleaseError, require, run

STATELESS, WITH_HANDSHAKE = "2026-07-28", "2025-11-25"
CLIENT = {"name": "training", "version": VERSION}
CONNECTIONS = 8
NOTE = 'A line of "text", as in a note.\n'
# Each tool, its arguments, and how many of a hundred calls it gets. The last two are to fail.
MIX: list[tuple[str, dict[str, Any], int]] = [
    ("query_collections", {}, 30),
    ("toolbox-search", {"query": "read a note"}, 15),
    ("files-read", {"path": "/notes/short.txt"}, 20),
    ("files-read", {"path": "/notes/long.txt"}, 2),
    ("files-search", {"path": "/notes", "pattern": "note"}, 2),
    ("get_posts", {"id": 1}, 15),
    ("list_posts", {"limit": 10}, 5),
    ("yetdapay_list_stores", {}, 4),
    ("create_posts", {"fields": {"title": "Short"}}, 4),
    ("create_posts", {"fields": {"title": "Long", "body": NOTE * 500}}, 1),
    ("get_posts", {"id": "first"}, 1),
    ("files-read", {"path": "/notes/missing.txt"}, 1),
]
FAILING = MIX[-2:]

Message = dict[str, Any]


def calls(count: int, revision: str, seed: int) -> Iterator[tuple[Message, bool]]:
    """Requests, each with whether it is to succeed."""
    chosen = random.Random(seed).choices(MIX, [share for _, _, share in MIX], k=count)
    meta = {"protocolVersion": revision, "clientCapabilities": {}, "clientInfo": CLIENT}
    for number, entry in enumerate(chosen):
        params: Message = {"name": entry[0], "arguments": entry[1]}
        if revision == STATELESS:
            params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        yield {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}, entry not in FAILING


def check_answer(message: Message, answer: Message, is_to_succeed: bool) -> None:
    has_succeeded = "result" in answer and not answer["result"].get("isError")
    require(has_succeeded == is_to_succeed, f"{str(message)[:200]} gave {str(answer)[:500]}")


def call_over_http(url: str, key: str, count: int, seed: int) -> None:
    revision = [STATELESS, WITH_HANDSHAKE][seed % 2]
    headers = {
        "Authorization": f"Bearer {key}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": revision,
    }
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    for message, is_to_succeed in calls(count, revision, seed):
        if revision == STATELESS:
            headers |= {"Mcp-Method": message["method"], "Mcp-Name": message["params"]["name"]}
        connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
        check_answer(message, json.load(connection.getresponse()), is_to_succeed)
    connection.close()


def call_over_stdio(home: Home, count: int) -> None:
    hello = {"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": CLIENT}
    opening: list[Message] = [
        {"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": hello},
        {"jsonrpc": "2.0", "id": "list", "method": "tools/list"},
    ]
    command = [*home.command, "--home", "home", "--log-level", "error", "serve"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=home.folder, stdin=pipe, stdout=pipe, encoding="utf-8", bufsize=1) as host:
        assert host.stdin and host.stdout
        for message, is_to_succeed in [*((first, True) for first in opening), *calls(count, WITH_HANDSHAKE, 0)]:
            host.stdin.write(json.dumps(message) + "\n")
            check_answer(message, json.loads(host.stdout.readline()), is_to_succeed)


def train(binary: Path, count: int = 100_000) -> None:
    """Makes about this many calls. Every process ends in good order, since only then does it write its counts."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Home([str(binary)], Path(scratch))
        (notes := home.folder / "notes").mkdir()
        (notes / "short.txt").write_text(NOTE)
        (notes / "long.txt").write_text(NOTE * 1000)
        for plugin in ["files", "toolbox"]:
            home.run("install", f"builtin:{plugin}")
        home.run("grant", "files", "dir", "notes", "--guest", "/notes")
        home.run("call", "create_posts", '{"fields": {"title": "First"}}')
        keys = [home.run("key", "create", name).strip() for name in ["laptop", "phone"]]
        each = count // (CONNECTIONS + 2)
        with home.serving(ends_in_order=True) as url, ThreadPoolExecutor(CONNECTIONS) as pool:
            clients = [pool.submit(call_over_http, url, keys[seed // 4], each, seed) for seed in range(CONNECTIONS)]
            for client in clients:
                client.result()
        call_over_stdio(home, 2 * each)
        home.run("receipts", "verify")
        home.run("receipts", "list", "--json")


def merged_profile(counts: Path) -> Path:
    """Makes one profile of the counts that the processes have written in this folder."""
    run("rustup", "component", "add", "llvm-tools")
    tools = Path(run("rustc", "--print", "target-libdir").strip()).with_name("bin")
    profile = counts / "merged.profdata"
    run(tools / "llvm-profdata", "merge", "--output", profile, *counts.glob("*.profraw"))
    return profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("calls", type=int)
    arguments = parser.parse_args()
    try:
        train(arguments.binary.resolve(), arguments.calls)
    except ReleaseError as error:
        sys.exit(f"error: {error}")
    print("ok")


if __name__ == "__main__":
    main()
