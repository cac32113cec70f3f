"""Keeps the build's randomness from repeating in every instance.

A generator without a seed gets a new one as an instance starts. A value that was drawn cannot be replaced, so the
project may draw none during the build. Packages may, since many make a harmless id as they load.
"""

import contextlib
import os
import random
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from . import callers

_SOURCES = ("random", "secrets", "uuid")
_SHARED: random.Random = vars(random)["_inst"]
_seed, _setstate = random.Random.seed, random.Random.setstate
# By id, since a subclass need not be hashable.
_unseeded: "weakref.WeakValueDictionary[int, random.Random]" = weakref.WeakValueDictionary({id(_SHARED): _SHARED})
_is_building = False


def _refuse_draw() -> None:
    if _is_building and callers.is_project(through=_SOURCES):
        raise RuntimeError(
            "a module's top level runs during the build, so this random value would be the same in every running copy "
            "of the plugin, and readable in its .wasm file; draw it inside a function, or for fixed values give "
            "`random.Random` a seed"
        )


def _urandom(size: int, /, real: Callable[[int], bytes] = os.urandom) -> bytes:
    _refuse_draw()
    return real(size)


def _guarded(draw: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: random.Random, *arguments: object) -> Any:
        if _is_building and id(self) in _unseeded:
            _refuse_draw()
        return draw(self, *arguments)

    return method


def _noting_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    _seed(self, a, version)
    if a is None and _is_building:
        _unseeded[id(self)] = self
    else:
        _unseeded.pop(id(self), None)


def _noting_setstate(self: random.Random, state: tuple[Any, ...]) -> None:
    _setstate(self, state)
    _unseeded.pop(id(self), None)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Surrounds the plugin's import. A module may keep one of the replacements, so they go on working afterwards."""
    global _is_building
    methods: dict[str, Any] = {"seed": _noting_seed, "setstate": _noting_setstate}
    methods |= {name: _guarded(getattr(random.Random, name)) for name in ("random", "getrandbits")}
    replacements: list[tuple[object, str, object]] = [(os, "urandom", _urandom), (random, "_urandom", _urandom)]
    for name, method in methods.items():
        replacements += [(random.Random, name, method), (random, name, method.__get__(_SHARED))]

    with contextlib.ExitStack() as undo:
        for owner, name, replacement in replacements:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        _is_building = True
        try:
            yield
        finally:
            _is_building = False


def reseed() -> None:
    """Runs before each call, and has work only before an instance's first."""
    while _unseeded:
        _seed(_unseeded.popitem()[1])
