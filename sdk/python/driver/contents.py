"""Chooses the project's files for the component: its code, and the data that pyproject.toml asks for.

Whoever gets the component can read what is in it, and keys and databases often lie beside the code.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .report import BuildError

_SETTING = "`include` under [tool.toolyard] in pyproject.toml"
_NOT_DATA = ("pyproject.toml", "README.md", "uv.lock", "poetry.lock")
_IN_A_HOME = ("toolyard.toml", "keys.json", "switches.json", "secrets", "plugins", "data", "cache", "replaced")
_MOST_NAMED = 10


class Contents(NamedTuple):
    """Files, by their paths from the project's folder. `left_out` has those that `include` could have named."""

    code: list[Path]
    data: list[Path]
    left_out: list[Path]

    def summary(self) -> Iterator[str]:
        if self.data:
            yield f"Including the project's files {_name(self.data)}"
        if unusual := [path for path in self.left_out if path.as_posix() not in _NOT_DATA]:
            yield f"Leaving out {_name(unusual)}; add any that the plugin reads to {_SETTING}"


def choose(sources: Path, pyproject: dict[str, Any], output: Path) -> Contents:
    """`sources` is the folder that has main.py."""
    files = list(_walk(sources, sources, output.resolve()))
    wanted = {path for pattern in _patterns(pyproject) for path in _match(pattern, files)}
    contents = Contents([], [], [])
    for path in files:
        if path.suffix == ".py":
            contents.code.append(path)
        elif path in wanted:
            contents.data.append(path)
        else:
            contents.left_out.append(path)
    return contents


def _patterns(pyproject: dict[str, Any]) -> list[str]:
    table = pyproject.get("tool", {}).get("toolyard", {})
    if not isinstance(table, dict) or set(table) - {"include"}:
        raise BuildError("[tool.toolyard] in pyproject.toml must be a table whose only key is `include`")
    patterns = table.get("include", [])
    if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
        raise BuildError(f'{_SETTING} must be a list of paths, such as ["templates", "data/*.json"]')
    return patterns


def _match(pattern: str, files: list[Path]) -> list[Path]:
    """The files that `pattern` names, and those in the folders that it names."""
    path = Path(pattern)
    if path.anchor or ".." in path.parts or not path.parts:
        raise BuildError(f"{_SETTING} has {pattern!r}, which is not a path inside the project")
    try:
        # A name such as `[id].html` is no glob.
        named = {path} if path.exists() else set(Path().glob(pattern))
    except ValueError as error:
        raise BuildError(f"{_SETTING} has {pattern!r}: {error}") from None
    if not named:
        raise BuildError(f"{_SETTING} has {pattern!r}, which matches nothing")
    matched = [each for each in files if each in named or not named.isdisjoint(each.parents)]
    if not matched:
        raise BuildError(
            f"{_SETTING} has {pattern!r}, which matches no file that can be built in. A file must be in or below the "
            "folder of main.py, and not hidden, a test, a .wasm file, or in a virtual environment or a Toolyard home"
        )
    return matched


def _walk(folder: Path, sources: Path, output: Path) -> Iterator[Path]:
    """Skips what no pattern can bring in, so that a broad one is safe from hidden files and homes."""
    for path in sorted(folder.iterdir()):
        is_test = folder == sources and (path.name == "tests" or path.match("test_*.py"))
        is_tooling = path.name.startswith(".") or path.name in ("__pycache__", "node_modules")
        is_built = path.suffix == ".wasm" or os.path.realpath(path) == str(output)
        if is_test or is_tooling or is_built or (path / "pyvenv.cfg").exists() or _belongs_to_a_home(path):
            continue
        if path.is_dir():
            yield from _walk(path, sources, output)
        elif path.is_file():
            yield path


def _belongs_to_a_home(path: Path) -> bool:
    """A home holds keys and secrets. It may be inside the project, or be the project's own folder."""

    def is_home(folder: Path) -> bool:
        return any((folder / marker).exists() for marker in ("toolyard.toml", "data/journal"))

    is_code = (path / "__init__.py").exists()
    return not is_code and (is_home(path) or path.name in _IN_A_HOME and is_home(path.parent))


def _name(paths: list[Path]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(path.as_posix() for path in paths[:_MOST_NAMED]) + more
