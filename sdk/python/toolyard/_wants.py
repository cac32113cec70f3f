"""What a plugin would like to be granted."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Dir:
    """A folder that the plugin expects at the path `guest`."""

    guest: str
    write: bool = False


@dataclass(frozen=True, kw_only=True)
class Wants:
    """What a plugin would like to be granted. `toolyard inspect` shows it, and it grants nothing."""

    dirs: Sequence[Dir] = ()
    net: Sequence[str] = ()
    secrets: Sequence[str] = ()
    sql: bool = False
    sampling: bool = False
