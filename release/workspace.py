"""What the release scripts know of the checkout, and how they run programs."""

import shlex
import subprocess
import tomllib
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE: dict[str, str] = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
VERSION = PACKAGE["version"]
LICENSES = ["LICENSE-APACHE", "LICENSE-MIT"]
NOTICES = "THIRD-PARTY-LICENSES"
GUEST_TARGET = "wasm32-wasip2"


class ReleaseError(Exception):
    """A step failed, for a reason that its message gives in full."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ReleaseError(problem)


def run(
    *command: str | Path,
    cwd: Path = ROOT,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    seconds: float | None = None,
) -> str:
    """Returns the command's stdout. Its stderr is progress, and goes to ours."""
    shown = shlex.join(map(str, command))
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", timeout=seconds
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ReleaseError(f"`{shown}` did not run to its end: {error}") from error
    require(done.returncode == 0, f"`{shown}` exited with {done.returncode}\n{done.stdout}".strip())
    return done.stdout
