"""npm packages, built into components by the SDK's own builder."""

import fcntl
import json
import shutil
import subprocess

from support.harness import CACHE, ROOT, program
from support.published_servers import npm_installed

BUILDER = ROOT / "sdk/js/build-server.js"
SCRIPTED = ROOT / "tests/sdk-fixtures/npm-server"
# The first build waits for the tools to be fetched and for the engine to be compiled.
BUILD_SECONDS = 900


def build(root, entry, out, *flags, env=None):
    """The finished builder. It shares its tools with `install`, and so takes the same lock."""
    CACHE.mkdir(parents=True, exist_ok=True)
    command = [program("node"), BUILDER, "--tools", CACHE / "js/tools", "--root", root, "--entry", entry, "--out", out]
    with open(CACHE / "js.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.run([*command, *flags], capture_output=True, text=True, env=env)


def install_scripted():
    """The folder whose node_modules has the fixture server and its libraries."""
    root = npm_installed("scripted", json.loads((SCRIPTED / "package.json").read_text())["dependencies"])
    shutil.copytree(SCRIPTED, root / "node_modules/scripted", dirs_exist_ok=True)
    return root
