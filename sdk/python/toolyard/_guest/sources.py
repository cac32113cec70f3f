"""Keeps Python source in memory, since the files that the build reads are gone when the plugin runs.

Without it an import inside a function would fail, in the standard library too, and tracebacks would have no text.
"""

import linecache
import os
import sys
import traceback
import zlib
from collections.abc import Iterator, Sequence
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_loader

_USELESS = {"__pycache__", "_pyrepl", "curses", "ensurepip", "idlelib", "pydoc_data", "site-packages", "test"}
_USELESS |= {"tkinter", "turtle.py", "turtledemo", "venv"}


class _Sources(SourceLoader):
    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.packed: dict[str, bytes] = {}
        self.folders: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in self.paths:
            return spec_from_loader(name, self)
        return ModuleSpec(name, None, is_package=True) if name in self.folders else None

    def get_filename(self, fullname: str) -> str:
        return self.paths[fullname]

    def get_data(self, path: str) -> bytes:
        if path not in self.packed:
            raise FileNotFoundError(f"{path} is not part of the plugin; read data files at a module's top level")
        return zlib.decompress(self.packed[path])

    def add(self, name: str, path: str) -> None:
        if name not in self.paths:
            with open(path, "rb") as file:
                self.paths[name], self.packed[path] = path, zlib.compress(file.read())
            while name := name.rpartition(".")[0]:
                self.folders.add(name)


def _modules(folder: str, package: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for entry in sorted(os.listdir(folder)):
        path, stem = f"{folder}/{entry}", entry.removesuffix(".py")
        if "." in stem or not package and entry in _USELESS:
            continue
        if stem != entry:
            yield ".".join(package if stem == "__init__" else (*package, stem)), path
        elif os.path.isdir(path):
            yield from _modules(path, (*package, entry))


def keep() -> None:
    """Reads every module on the path, and has later imports and tracebacks use those."""
    sources = _Sources()
    for folder in filter(os.path.isdir, sys.path):
        for name, path in _modules(folder):
            sources.add(name, path)
    sys.meta_path[sys.meta_path.index(PathFinder)] = sources

    # A look at the real path would be a denied read, which the host would blame for the call's failure.
    def lines(filename: str, module_globals: object = None) -> list[str]:
        is_kept = filename in sources.packed
        return sources.get_data(filename).decode(errors="replace").splitlines(keepends=True) if is_kept else []

    linecache.clearcache()
    vars(linecache)["updatecache"] = lines
    # So would marking a column in a traceback, whose trial parses make Python look for a file called `<unknown>`.
    vars(traceback)["_get_code_position"] = lambda code, instruction: (None,) * 4
