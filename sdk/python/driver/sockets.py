"""Finds the libraries that cannot work in a plugin, since it has no sockets."""

import ast
from collections.abc import Iterator
from pathlib import Path

_HTTP = "use httpx or requests"
_SQL = "use `toolyard.sql`"
_OTHER = "a plugin reaches the network only by HTTP"
_ADVICE = {
    **dict.fromkeys(["aiohttp", "pycurl"], _HTTP),
    **dict.fromkeys(["psycopg", "psycopg2", "asyncpg", "pg8000", "pymysql"], _SQL),
    **dict.fromkeys(["socket", "smtplib", "imaplib", "poplib", "ftplib", "websockets", "websocket"], _OTHER),
    **dict.fromkeys(["redis", "pymongo", "grpc", "paramiko"], _OTHER),
}


def _imports(source: bytes) -> Iterator[tuple[int, str]]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        # The component's Python may be newer than this one, and reports a real mistake itself.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.lineno, f"{node.module}.{alias.name}") for alias in node.names)


def warnings(sources: Path, packages: Path) -> Iterator[str]:
    """One for each such library that the code in `sources` imports, or that came into `packages` with another."""
    unreported = dict(_ADVICE)
    for path in sorted(sources.rglob("*.py")):
        for line, imported in _imports(path.read_bytes()):
            for library in [each for each in unreported if f"{imported}.".startswith(f"{each}.")]:
                place = f"{path.relative_to(sources).as_posix()}:{line}"
                advice = unreported.pop(library)
                yield f"{place} imports `{library}`, which needs sockets, and plugins have none; {advice}"
    if fetched := [f"`{library}`" for library in unreported if (packages / library).is_dir()]:
        yield f"plugins have no sockets, so the dependencies cannot reach the network through {', '.join(fetched)}"
