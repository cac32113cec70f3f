"""Fetches packages into the project."""

import email.parser
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .report import BuildError, say

_WORK_WITHOUT_NATIVE_CODE = {"frozenlist", "jiter", "markupsafe", "multidict", "propcache", "pvectorc", "yaml", "yarl"}
_WAYS_OUT = """Do one of these:
- Add "pydantic<2" to the `dependencies` of pyproject.toml. Pydantic 1 is pure Python, and many packages take either.
- Use dataclasses in place of its models, and do without the packages that need it.
- Write an ordinary MCP server, and have Toolyard run it as a process, with `command` in toolyard.toml."""


def empty(folder: Path) -> None:
    """Keeps the folder itself, which a waiting build has open."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def install(what: str, requirements: Sequence[str], folder: Path, *flags: str) -> bool:
    """Makes `folder` hold just these packages, and returns whether it had to fetch them."""
    stamp, wanted = folder / ".installed", json.dumps([sys.version_info[:2], sys.platform, *requirements])
    # A package at a path may have changed though its requirement has not.
    if stamp.is_file() and stamp.read_text() == wanted and not any("file:" in each for each in requirements):
        return False
    empty(folder)
    if requirements:
        if not importlib.util.find_spec("pip"):
            raise BuildError(f"{sys.executable} has no pip; install it (on Debian and Ubuntu, the package python3-pip)")
        say(f"Fetching {what}: {', '.join(requirements)}")
        quietly = ["--quiet", "--disable-pip-version-check", "--no-warn-conflicts", "--no-input", "--no-compile"]
        command = [sys.executable, "-m", "pip", "install", *quietly, "--target", str(folder), *flags, *requirements]
        # Its warning against running as root is about the system's packages, which this leaves alone.
        environment = os.environ | {"PIP_ROOT_USER_ACTION": "ignore"}
        if subprocess.run(command, env=environment, stdout=sys.stderr).returncode:
            raise BuildError(f"pip could not fetch {what}; its messages are above")
    stamp.write_text(wanted)
    return True


def refuse_pydantic_2(folder: Path) -> None:
    """Its core is native code, with no fallback."""
    if not (folder / "pydantic_core").is_dir():
        return
    users = []
    for path in sorted(folder.glob("*.dist-info/METADATA")):
        metadata = email.parser.HeaderParser().parsestr(path.read_text("utf-8", "replace"))
        for requirement in metadata.get_all("Requires-Dist", []):
            if re.match(r"(?i)pydantic(?![\w.-])", requirement) and not re.search(r"extra *==", requirement):
                users.append(f"\n{metadata['Name']} {metadata['Version']} asks for {requirement}.")
    raise BuildError(f"Pydantic 2 is native code, which cannot run in a component.{''.join(users)}\n{_WAYS_OUT}")


def remove_native_code(folder: Path) -> None:
    """Machine code cannot run in a component. Many packages do without theirs, so this only warns."""
    doubtful = set()
    for path in [path for path in folder.rglob("*") if path.suffix in (".so", ".pyd", ".dylib") and path.is_file()]:
        path.unlink()
        module = path.name.partition(".")[0]
        # Cython and mypyc compile a module whose source is shipped too.
        if not (path.with_name(f"{module}.py").exists() or module.endswith("__mypyc")):
            doubtful.add(path.relative_to(folder).parts[0].partition(".")[0])
    for package in sorted(doubtful - _WORK_WITHOUT_NATIVE_CODE):
        say(f"warning: the native code of `{package}` is left out, so it works only if it has a pure Python fallback")
