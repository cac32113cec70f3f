"""Serves the plugin's own files from memory, at the paths that they had during the build.

It replaces the few functions on which imports, `pathlib`, `importlib.resources` and the rest are built. Any other path
goes to the host. The host must never see one of these, since it would blame a missing grant for the call's failure.
"""

import builtins
import errno
import functools
import io
import linecache
import os
import stat
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from .._archive import File, Folder
from . import callers

_MODIFIED = 1_000_000_000
_mounts: dict[str, Folder] = {}
_is_sealed = False
# During the build, a real folder with an empty file for each that was left out. Their names stay out of the memory.
_left_out: str | None = None
_HOW_TO_INCLUDE = "add it to `include` under [tool.toolyard] in pyproject.toml"
_LISTING_MODULES = ("os", "glob", "pathlib", "shutil")


class _Place(NamedTuple):
    """A path that is not the host's to answer. It is text or bytes, as given. `node` is None if nothing is there."""

    path: Any
    node: File | Folder | None

    def fail(self, number: int, problem: str | None = None) -> NoReturn:
        raise OSError(number, problem or os.strerror(number), self.path)

    def existing(self) -> File | Folder:
        if self.node is not None:
            return self.node
        if self.in_project() is None:
            self.fail(errno.ENOENT)
        self.fail(errno.ENOENT, f"No such file in the plugin (if the project has it, {_HOW_TO_INCLUDE})")

    def in_project(self) -> str | None:
        """Its path below the project's folder, if it is there."""
        top, _, below = os.path.normpath(os.fsdecode(self.path)).lstrip("/").partition("/")
        return below if f"/{top}" == callers.PROJECT else None

    def folder(self) -> Folder:
        node = self.existing()
        if not isinstance(node, dict):
            self.fail(errno.ENOTDIR)
        return node


def _is_in_home(path: str) -> bool:
    """Without `HOME`, the home is `/~`, which has nothing in it. Libraries look there for files such as `.netrc`."""
    return f"{path}/".startswith(("~/", "/~/"))


def _expand_user(path: Any, expand: Callable[[Any], Any] = os.path.expanduser) -> Any:
    """`Path.home()` fails if the `~` is left at the start, and some packages call it as they are imported."""
    expanded = expand(path)
    return f"/{expanded}" if isinstance(expanded, str) and f"{expanded}/".startswith("~/") else expanded


def _locate(path: object) -> _Place | None:
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    given, text = os.fspath(path), os.fsdecode(path)
    if _is_in_home(text):
        return _Place(given, None)
    if not text.startswith("/"):
        return None
    top, *steps = os.path.normpath(text).lstrip("/").split("/")
    if top not in _mounts:
        return None
    node: Any = _mounts[top]
    for step in steps:
        node = node.get(step) if isinstance(node, dict) else None
    return _Place(given, node)


class _Contents(io.BytesIO):
    name: str
    mode = "rb"


def _open(
    place: _Place,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: object = None,
) -> Any:
    if set(mode) - set("rbt"):
        _write(place)
    node = place.existing()
    if isinstance(node, dict):
        place.fail(errno.EISDIR)
    contents = _Contents(node.read())
    contents.name = place.path
    reader = io.BufferedReader(contents)
    if "b" in mode:
        return reader
    text = io.TextIOWrapper(reader, encoding, errors, newline)
    vars(text)["mode"] = mode
    return text


def _write(place: _Place, *_: object, **__: object) -> NoReturn:
    if _is_in_home(os.fsdecode(place.path)):
        place.fail(errno.ENOENT, "a plugin has no home folder")
    place.fail(errno.EROFS, "a plugin cannot change its own files")


def _open_descriptor(place: _Place, flags: int, *_: object, **__: object) -> NoReturn:
    if flags & (os.O_WRONLY | os.O_CREAT):
        _write(place)
    place.existing()
    place.fail(errno.ENOTSUP, "a plugin's own files have no descriptors, so use `open` in place of `os.open`")


def _stat(place: _Place, **_: object) -> os.stat_result:
    node = place.existing()
    mode, size = (stat.S_IFDIR | 0o555, 0) if isinstance(node, dict) else (stat.S_IFREG | 0o444, node.size)
    exact = {f"st_{kind}time_ns": _MODIFIED * 10**9 for kind in "amc"}
    return os.stat_result((mode, id(node), 0, 1, 0, 0, size, _MODIFIED, _MODIFIED, _MODIFIED), exact)


def _access(place: _Place, mode: int, **_: object) -> bool:
    return place.node is not None and not mode & os.W_OK


def _readlink(place: _Place, **_: object) -> NoReturn:
    place.existing()
    place.fail(errno.EINVAL)


def _listdir(place: _Place) -> list[Any]:
    return [os.fsencode(name) if isinstance(place.path, bytes) else name for name in place.folder()]


class _Entry:
    """As `os.DirEntry`, which Python code cannot make."""

    def __init__(self, name: str, place: _Place) -> None:
        self.name, self.path, self._place = name, place.path, place

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return isinstance(self._place.node, dict)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return _stat(self._place)

    def inode(self) -> int:
        return self.stat().st_ino


class _Scan:
    """As the iterator that `os.scandir` returns."""

    def __init__(self, place: _Place) -> None:
        self._entries = (
            _Entry(name, _Place(os.path.join(place.path, name), node))
            for name, node in zip(_listdir(place), place.folder().values(), strict=True)
        )

    def __iter__(self) -> Iterator[_Entry]:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> "_Scan":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()


class _Replacement:
    """Calls `own` for the plugin's own paths, and `real` for others. Like a builtin, it never becomes a method."""

    def __init__(self, real: Callable[..., Any], own: Callable[..., Any], keyword: str = "path") -> None:
        functools.update_wrapper(self, real)
        self._real, self._own, self._keyword = real, own, keyword

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        place = _locate(arguments[0] if arguments else named.get(self._keyword))
        if place is None:
            return self._real(*arguments, **named)
        if whole := self._with_left_out(place):
            place = whole
        elif not (_is_sealed or self._is_reading(place, arguments, named)):
            return self._real(*arguments, **named)
        named.pop(self._keyword, None)
        return self._own(place, *arguments[1:], **named)

    def _with_left_out(self, place: _Place) -> _Place | None:
        """The top level finds the files that were left out, and fails if it opens one.

        If it did not find them, a glob or a test for an optional file would quietly build a different plugin.
        """
        if _left_out is None or (below := place.in_project()) is None:
            return None
        stand_in = f"{_left_out}/{below}"
        if not os.path.exists(stand_in):
            return None
        if os.path.isfile(stand_in):
            if self._own in (_open, _open_descriptor):
                # Not an OSError, which code such as configparser's takes to mean that there is no such file.
                raise RuntimeError(
                    f"the project's {below} is not built into the plugin; if all who get the plugin may read it, "
                    f"{_HOW_TO_INCLUDE}"
                )
            return _Place(place.path, File(b"", 0))
        if self._own in (_listdir, _Scan) and (place.node is None or callers.is_project(through=_LISTING_MODULES)):
            names: Folder = {entry.name: {} if entry.is_dir() else File(b"", 0) for entry in os.scandir(stand_in)}
            return _Place(place.path, names | (place.node if isinstance(place.node, dict) else {}))
        return _Place(place.path, {}) if place.node is None else None

    def _is_reading(self, place: _Place, arguments: tuple[Any, ...], named: dict[str, Any]) -> bool:
        """A file that a module opens during the build may be read later, when a real one would be gone."""
        if self._own is not _open or place.node is None:
            return False
        return set(arguments[1] if len(arguments) > 1 else named.get("mode", "r")) <= set("rbt")


def mount(path: str, folder: Folder) -> None:
    _mounts[path.removeprefix("/")] = folder


def note_left_out(folder: str) -> None:
    global _left_out
    _left_out = folder


def install() -> None:
    """Runs before the plugin is imported, since a module may keep a function that it imports by name."""
    opening = _Replacement(open, _open, "file")
    vars(builtins)["open"] = vars(io)["open"] = vars(tokenize)["_builtin_open"] = opening
    # Loaders read through this one, as for `pkgutil.get_data`.
    vars(sys.modules["_io"])["open"] = opening
    vars(os.path)["expanduser"] = _expand_user
    functions: dict[str, Callable[..., Any]] = {
        "stat": _stat,
        "lstat": _stat,
        "access": _access,
        "readlink": _readlink,
        "listdir": _listdir,
        "scandir": _Scan,
        "open": _open_descriptor,
        **dict.fromkeys(["mkdir", "remove", "unlink", "rmdir"], _write),
    }
    for name, own in functions.items():
        real = getattr(os, name)
        setattr(os, name, replacement := _Replacement(real, own))
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if real in supporting:
                supporting.add(replacement)


def seal() -> None:
    """Stops all use of the build's real folders. Until now imports have used them, for the sake of their bytecode."""
    global _is_sealed, _left_out
    _is_sealed, _left_out = True, None
    vars(sys.modules["posix"]).update(stat=os.stat, listdir=os.listdir)

    # A frame can name any file, such as a template's, and the host would take a look at it for a refused read.
    def lines(filename: str, module_globals: object = None) -> list[str]:
        return read_lines(filename) if _locate(filename) else []

    read_lines = linecache.updatecache
    linecache.clearcache()
    vars(linecache)["updatecache"] = lines
    # So would marking a column in a traceback, whose trial parses make Python look for a file called `<unknown>`.
    vars(traceback)["_get_code_position"] = lambda code, instruction: (None,) * 4
