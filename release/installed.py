"""What every installed `toolyard` must do, however it was installed."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workspace import ROOT, VERSION, require, run

# A first start compiles the bundled plugins.
PATIENCE = 600
BUNDLED_TOOLS = {"yetdapay_status", "yetdapay_list_stores", "log_stats", "list_posts"}
CALLS: dict[str, dict[str, Any]] = {
    "create_posts": {"fields": {"title": "Hello"}},
    "echo-echo": {"text": "Hello"},
}
PROJECT_FILES = {"rust": "Cargo.toml", "python": "pyproject.toml", "js": "package.json", "c": "src/plugin.c"}


def check_self_contained(binary: Path) -> None:
    """The checkout that a packed binary was built in is still there, so the binary must not know where."""
    paths = re.findall(re.escape(bytes(ROOT)) + rb"/(?:host|plugins|sdk|wit)\b[\w./-]*", binary.read_bytes())
    require(not paths, f"{binary.name} holds paths into the checkout, such as {paths[:3]}")


def conversation() -> str:
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "check", "version": VERSION}}
    messages: list[dict[str, Any]] = [
        {"id": "hello", "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": "list", "method": "tools/list"},
    ]
    for tool, arguments in CALLS.items():
        messages.append({"id": tool, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
    return "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)


def check_serving(stdout: str) -> None:
    results = {answer.get("id"): answer.get("result") for answer in map(json.loads, stdout.splitlines())}
    require(all(results.get(name) for name in ["hello", "list", *CALLS]), f"a request got no result:\n{stdout}")
    missing = BUNDLED_TOOLS - {tool["name"] for tool in results["list"]["tools"]}
    require(not missing, f"these bundled tools are not listed: {sorted(missing)}")
    for tool in CALLS:
        result = results[tool]
        require(not result.get("isError") and "Hello" in result["content"][0]["text"], f"{tool} gave {result}")


def check_command(command: Sequence[str | Path], plugin: Path, folder: Path, env: Mapping[str, str]) -> None:
    """Serves the bundled tools and `plugin` from a new home in `folder`, and starts a project in each language."""

    def toolyard(*arguments: str, stdin: str = "") -> str:
        return run(*command, "--home", folder / "home", *arguments, cwd=folder, env=env, stdin=stdin, seconds=PATIENCE)

    (folder / "home/plugins").mkdir(parents=True)
    shutil.copyfile(plugin, folder / "home/plugins/echo.wasm")
    check_serving(toolyard("serve", stdin=conversation()))
    for language, marker in PROJECT_FILES.items():
        project = folder / f"hello-{language}"
        toolyard("new", project.name, "--lang", language)
        require((project / marker).is_file(), f"the new {language} project has no {marker}")
        require(any(project.glob(".toolyard/sdk/wit/*.wit")), f"the new {language} project's SDK has no WIT")
