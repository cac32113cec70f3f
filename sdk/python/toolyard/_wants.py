"""What a plugin would like to be granted."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from ._json import Object, present


@dataclass(frozen=True)
class Dir:
    """A folder that the plugin expects at the path `guest`. Without one, it is any that the operator chooses."""

    guest: str | None = None
    write: bool = False


@dataclass(frozen=True)
class Secret:
    """A secret and where in a request it goes, so that the operator is shown the whole `toolyard secret set` command.

    The origins in `to` get it, in `header` or `query`, or else as a bearer token. `format` has `{}` for the secret.
    """

    name: str
    to: Sequence[str]
    header: str | None = None
    query: str | None = None
    format: str | None = None


@dataclass(frozen=True, kw_only=True)
class Wants:
    """What a plugin would like to be granted. `toolyard inspect` shows it, and it grants nothing.

    `calls` has globs for the names of the tools that it calls, and `config` the keys that it cannot do without.
    """

    dirs: Sequence[Dir] = ()
    net: Sequence[str] = ()
    secrets: Sequence[str | Secret] = ()
    sql: bool = False
    sampling: bool = False
    calls: Sequence[str] = ()
    config: Sequence[str] = ()


def described(wants: Wants) -> Object:
    """What the operator is shown, which leaves out the members that were not given."""
    return asdict(wants, dict_factory=lambda members: present(dict(members)))
