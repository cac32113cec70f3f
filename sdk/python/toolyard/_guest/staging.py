"""The guest's half of the build. componentize-py mounts each folder that the driver gives it under its number."""

import importlib
import os
import sys
import time

from .._archive import load, pack
from .._json import Object, decode
from . import files
from .callers import PROJECT

STANDARD_LIBRARY, SDK, PACKAGES, TIME_ZONES, CACHE = "/python", "/1", "/2", "/3", "/4"
# The driver's messages and archives for this one build.
_HANDOVER = f"{SDK}/handover"
_STANDARD_ARCHIVE = f"{CACHE}/standard-library"
_LONGEST_WAIT_SECONDS = 3600
_USELESS = {"_pyrepl", "curses", "ensurepip", "idlelib", "pydoc_data", "site-packages", "test", "tkinter", "turtle.py"}
_USELESS |= {"turtledemo", "venv", "config-3.14-wasm32-wasi"}


def prepare() -> None:
    """Does all that needs nothing of the project."""
    if not os.path.exists(_STANDARD_ARCHIVE):
        pack(STANDARD_LIBRARY, _STANDARD_ARCHIVE, lambda path: path not in _USELESS)
    # componentize-py imports these after the plugin, when the real files are out of reach.
    for package in ("imports", "exports"):
        for name in os.listdir(f"/world/wit_world/{package}"):
            if name.endswith(".py") and name != "__init__.py":
                importlib.import_module(f"wit_world.{package}.{name.removesuffix('.py')}")


def receive_project() -> Object:
    """Waits until the driver has staged the project, and returns its version and description."""
    open(f"{_HANDOVER}/waiting", "w").close()
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not os.path.exists(f"{_HANDOVER}/staged"):
        # A driver that was killed must not leave this process behind for good.
        if time.monotonic() > deadline:
            raise TimeoutError("no project was staged")
        time.sleep(0.05)
    importlib.invalidate_caches()
    files.mount(PROJECT, load(f"{_HANDOVER}/project"))
    files.note_left_out(f"{_HANDOVER}/left-out")
    files.mount(PACKAGES, load(f"{CACHE}/packages"))
    with open(f"{_HANDOVER}/about.json") as file:
        return dict(decode(file.read()))


def finish() -> None:
    """From here on, the archives stand in for the build's folders."""
    files.mount(STANDARD_LIBRARY, load(_STANDARD_ARCHIVE))
    files.mount(SDK, load(f"{_HANDOVER}/sdk"))
    files.mount(TIME_ZONES, load(f"{CACHE}/time-zones"))
    gone = (CACHE, "/5", "/world", "/bundled", f"{STANDARD_LIBRARY}/lib")
    sys.path[:] = [each for each in sys.path if not f"{each}/".startswith(tuple(f"{folder}/" for folder in gone))]
    sys.pycache_prefix = None
    sys.dont_write_bytecode = True
    files.seal()
