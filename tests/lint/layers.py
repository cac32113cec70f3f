"""Fails if the top-level modules of a host crate use each other in a circle, or use a later layer.

A crate's root file names its layers: each comment line among its `mod` items starts the next one.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The sandbox's capabilities may share their state.
EXEMPT = {"sandbox"}

LITERAL_OR_COMMENT = re.compile(
    r"""r(\#+)".*?"\1 | \br".*?" | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])' | //[^\n]* | /\*.*?\*/""", re.S | re.X
)
TOKEN = re.compile(r"\w+|::|\S")
MODULE = re.compile(r"(?:pub(?:\(\w+\))? )?mod (\w+);")


def tokens_of(source: str) -> list[str]:
    return TOKEN.findall(LITERAL_OR_COMMENT.sub(" ", source))


def first_names(tokens: list[str], start: int) -> Iterator[str]:
    """The name at `start`, or the first name of each path in the braces that open there."""
    if tokens[start] != "{":
        yield tokens[start]
        return
    depth = 0
    for before, token in zip(tokens[start - 1 :], tokens[start:], strict=False):
        if depth == 1 and before in "{," and token != "}":
            yield token
        depth += {"{": 1, "}": -1}.get(token, 0)
        if depth == 0:
            return


def names_from_root(source: str, depth: int) -> Iterator[str]:
    """What a file that is `depth` modules deep takes from its crate's root, by `crate::` or by `super::`."""
    tokens = tokens_of(source)
    # For each open brace, whether it is an inline module's.
    braces: list[bool] = []
    for place, token in enumerate(tokens):
        if token == "{":
            braces.append(tokens[place - 2] == "mod")
        elif token == "}":
            braces.pop()
        elif token == "crate" and tokens[place + 1] == "::":
            yield from first_names(tokens, place + 2)
        elif token == "super":
            to_root = ["super", "::"] * (depth + sum(braces))
            if tokens[place : place + len(to_root)] == to_root:
                yield from first_names(tokens, place + len(to_root))


def read_root(root: Path) -> tuple[dict[str, int], dict[str, str]]:
    """Each module's layer, and the module that each name in the root comes from."""
    source = root.read_text()
    layers = {}
    layer = 0
    for line in source.splitlines():
        layer += line.startswith("// ")
        if declared := MODULE.match(line):
            layers[declared[1]] = layer
    owners = {}
    for module, rest in re.findall(r"\buse (?:self::|crate::)?(\w+)::([^;]*);", LITERAL_OR_COMMENT.sub(" ", source)):
        if module in layers:
            owners.update(dict.fromkeys(re.findall(r"(\w+)\s*(?:[,}]|$)", rest), module))
    return layers, owners | {module: module for module in layers}


def problems(crate: Path) -> Iterator[str]:
    folder = crate / "src"
    root = next(path for path in [folder / "lib.rs", folder / "main.rs"] if path.exists())
    layers, owners = read_root(root)
    # For each module, the modules that it uses, each with one file that does so.
    uses: dict[str, dict[str, Path]] = {module: {} for module in layers}
    for file in sorted(folder.rglob("*.rs")):
        parts = file.relative_to(folder).with_suffix("").parts
        if parts[0] not in layers or parts[-1] == "tests":
            continue
        for name in names_from_root(file.read_text(), len(parts)):
            if owners.get(name, parts[0]) != parts[0]:
                uses[parts[0]].setdefault(owners[name], file)
    for module, used in uses.items():
        for other, file in used.items():
            if layers[other] > layers[module]:
                yield f"{file}: `{module}` uses `{other}`, which {root.name} puts in a later layer"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        files = ", ".join(str(uses[module][other]) for module, other in zip(circle, circle[1:], strict=False))
        yield f"{crate}: these modules use each other in a circle: {' -> '.join(circle)} (in {files})"


def main(host: Path) -> int:
    crates = sorted(manifest.parent for manifest in host.glob("*/Cargo.toml"))
    found = [problem for crate in crates if crate.name not in EXEMPT for problem in problems(crate)]
    print("\n".join(found) or f"The modules of {len(crates) - len(EXEMPT)} crates are in layers.")
    return 1 if found or not crates else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
