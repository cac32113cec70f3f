"""Takes a `toolyard` through its main job on any system: serving, keys, a granted folder, and the journal."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from installed import PATIENCE, check_command
from workspace import ReleaseError, require, run


@dataclass
class Home:
    """Paths are relative to `folder`, so that they mean the same under Wine."""

    command: list[str]
    folder: Path

    def run(self, *arguments: str) -> str:
        return run(*self.command, "--home", "home", *arguments, cwd=self.folder, seconds=PATIENCE)

    @contextmanager
    def serving(self, ends_in_order: bool = False) -> Iterator[str]:
        """Gives the URL of a host. By default it is killed afterwards, as a crash would end it."""
        command = [*self.command, "--home", "home", "serve", "--http", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, encoding="utf-8") as host:
            try:
                for line in host.stderr or []:
                    if listening := re.search(r"listening on (http://[\d.:]+)", line):
                        yield f"{listening[1]}/mcp"
                        if ends_in_order:
                            host.terminate()
                            host.communicate(timeout=PATIENCE)
                        return
                raise ReleaseError("the host ended before it listened")
            finally:
                host.kill()


def post(url: str, key: str, tool: str, arguments: dict[str, Any]) -> tuple[int, Any]:
    """The status of a call, and its result."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    request = urllib.request.Request(url, json.dumps(message).encode(), {"Authorization": f"Bearer {key}"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return response.status, json.load(response).get("result")
    except urllib.error.HTTPError as error:
        return error.code, None


def check_host(home: Home) -> None:
    (notes := home.folder / "notes").mkdir()
    (home.folder / "private.txt").write_text("private")
    home.run("install", "builtin:files")
    home.run("grant", "files", "dir", "notes", "--write", "--guest", "/notes")
    key = home.run("key", "create", "laptop").strip()
    with home.serving() as url:
        _, written = post(url, key, "files-write", {"path": "/notes/a.txt", "content": "Hello"})
        require((notes / "a.txt").is_file(), f"a write in a granted folder gave {written}")
        _, edited = post(url, key, "files-edit", {"path": "/notes/a.txt", "old": "lo", "new": "lo there"})
        require((notes / "a.txt").read_text() == "Hello there", f"an edit in a granted folder gave {edited}")
        _, found = post(url, key, "files-search", {"path": "/notes", "pattern": "there"})
        require("a.txt" in json.dumps(found), f"a search in a granted folder gave {found}")
        _, read = post(url, key, "files-read", {"path": "/notes/a.txt"})
        require("Hello" in json.dumps(read), f"a read in a granted folder gave {read}")
        _, refused = post(url, key, "files-read", {"path": "/notes/../private.txt"})
        require(refused["isError"], f"a read outside the granted folder gave {refused}")

        # Other processes write, read, copy and prune the journal while the host holds its own part open.
        home.run("call", "create_posts", '{"fields": {"title": "Beside"}}')
        listed = home.run("receipts", "list", "--json")
        receipt = written["_meta"]["toolyard/receipt"]
        require(receipt["request_id"] in listed, "the journal lacks a running host's write")
        home.run("receipts", "verify")
        require("127.0.0.1" in home.run("dashboard"), "a running host's listener was not found")
        home.run("backup", "backup")
        home.run("receipts", "prune", "--before", "0s")
        home.run("key", "revoke", "laptop")
        require(post(url, key, "echo-echo", {"text": "Hello"})[0] == 401, "a revoked key was let in")
    home.run("receipts", "verify")
    run(*home.command, "--home", "backup", "receipts", "verify", cwd=home.folder, seconds=PATIENCE)
    home.run("restore", "backup")
    require("Beside" in home.run("call", "list_posts"), "a restored home lacks a row")
    home.run("receipts", "verify")


def check(command: list[str], plugin: Path) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # An emulator compiles plugins many times slower than any real machine.
        Path(scratch, "home").mkdir()
        Path(scratch, "home/toolyard.toml").write_text(f'[limits]\ncompile_time = "{PATIENCE}s"\n')
        check_command(command, plugin, Path(scratch), os.environ)
        check_host(Home(command, Path(scratch)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path, help="the built echo.wasm")
    parser.add_argument("command", nargs="+", help="the program, after its emulator if it needs one")
    arguments = parser.parse_args()
    command = [*arguments.command[:-1], str(Path(arguments.command[-1]).resolve())]
    try:
        check(command, arguments.plugin)
    except ReleaseError as error:
        sys.exit(f"error: {error}")
    print("ok")


if __name__ == "__main__":
    main()
