"""A folder as one file, in which each of its files is compressed by itself.

It holds the files, then their tree as JSON, then the length of that. A zip file would do, but its reader takes
megabytes of each plugin's memory.
"""

import json
import os
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

# It maps names to files and folders.
Folder = dict[str, Any]
_LENGTH_BYTES = 8


class File(NamedTuple):
    packed: bytes
    size: int

    def read(self) -> bytes:
        return zlib.decompress(self.packed, bufsize=self.size)


def pack(source: str, target: str, is_wanted: Callable[[str], bool] = lambda path: True) -> None:
    """`is_wanted` is asked about each file and folder, by its path below `source`."""
    from hashlib import sha256

    known: dict[bytes, list[int]] = {}

    def add_file(path: str) -> list[int]:
        with open(f"{source}/{path}", "rb") as file:
            data = file.read()
        digest = sha256(data).digest()
        if digest not in known:
            start = output.tell()
            output.write(zlib.compress(data))
            known[digest] = [start, output.tell(), len(data)]
        return known[digest]

    def add_folder(prefix: str) -> Folder:
        folder: Folder = {}
        for entry in sorted(os.scandir(f"{source}/{prefix}"), key=lambda entry: entry.name):
            path = prefix + entry.name
            if entry.name != "__pycache__" and is_wanted(path):
                folder[entry.name] = add_folder(f"{path}/") if entry.is_dir() else add_file(path)
        return folder

    with open(f"{target}.partial", "wb") as output:
        tree = json.dumps(add_folder("")).encode()
        output.write(tree + len(tree).to_bytes(_LENGTH_BYTES, "little"))
    os.replace(f"{target}.partial", target)


def load(path: str) -> Folder:
    """Reads each file by itself, since small blocks fill the gaps that compiling has left in a component's memory."""
    known: dict[int, File] = {}

    def load_node(node: Any) -> File | Folder:
        if isinstance(node, dict):
            return {name: load_node(each) for name, each in node.items()}
        start, end, size = node
        if start not in known:
            archive.seek(start)
            known[start] = File(archive.read(end - start), size)
        return known[start]

    with open(path, "rb") as archive:
        archive.seek(-_LENGTH_BYTES, os.SEEK_END)
        length = int.from_bytes(archive.read(), "little")
        archive.seek(-_LENGTH_BYTES - length, os.SEEK_END)
        return {name: load_node(node) for name, node in json.loads(archive.read(length)).items()}
