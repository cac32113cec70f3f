"""npm packages, built into components by the SDK's own builder."""

import fcntl
import json
import shutil
import subprocess

from support.harness import CACHE, ROOT, TARGET, program, run_program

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


def _installed(name, dependencies):
    """A folder whose node_modules has these packages. It is kept between runs."""
    root, wanted = TARGET / "test-servers" / name, json.dumps({"dependencies": dependencies})
    if not (stamp := root / "installed").exists() or stamp.read_text() != wanted:
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        (root / "package.json").write_text(wanted)
        run_program(program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=root)
        stamp.write_text(wanted)
    return root


def install_scripted():
    """The folder whose node_modules has the fixture server and its libraries."""
    root = _installed("scripted", json.loads((SCRIPTED / "package.json").read_text())["dependencies"])
    shutil.copytree(SCRIPTED, root / "node_modules/scripted", dirs_exist_ok=True)
    return root


def node_command(source):
    """The command that runs `npm:PACKAGE@VERSION` under Node."""
    package, _, version = source.removeprefix("npm:").rpartition("@")
    code = _installed(f"npm-{package.replace('/', '-')}", {package: version}) / "node_modules" / package
    programs = json.loads((code / "package.json").read_text())["bin"]
    return [program("node"), code / (programs if isinstance(programs, str) else next(iter(programs.values())))]
