"""Fetches packages into the project."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .report import BuildError, say


def install(what: str, requirements: Sequence[str], folder: Path, *flags: str) -> bool:
    """Makes `folder` hold just these packages, and returns whether it had to fetch them."""
    stamp, wanted = folder / ".installed", json.dumps([sys.version_info[:2], sys.platform, *requirements])
    # A package at a path may have changed though its requirement has not.
    if stamp.is_file() and stamp.read_text() == wanted and not any("file:" in each for each in requirements):
        return False
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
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


def remove_native_code(folder: Path) -> None:
    """Machine code cannot run in a component. Many packages do without theirs, so this only warns."""
    native = [path for path in folder.rglob("*") if path.suffix in (".so", ".pyd", ".dylib") and path.is_file()]
    for path in native:
        path.unlink()
    for package in sorted({path.relative_to(folder).parts[0].partition(".")[0] for path in native}):
        say(f"warning: the native code of `{package}` is left out, so it works only if it has a pure Python fallback")
