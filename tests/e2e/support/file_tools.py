"""Drives the bundled `files` plugin as a model would, following its notes from page to page."""

import json
import re

from support.sandboxed import configure


def serve_files(home, *dirs, **settings):
    """A stdio host whose one plugin is `files`, with these folders."""
    return configure(home, files={"source": "builtin:files", "dirs": list(dirs)} | settings).stdio("--only", "files")


def plant(folder, tree):
    """Makes the files of `tree`, which has text or bytes for each path."""
    for name, content in tree.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def texts(result):
    assert not result.get("isError"), result
    return [block["text"] for block in result["content"]]


def way_on(notes):
    """The arguments with which a cut answer says to go on, or None if it is whole."""
    for note in notes:
        if found := re.fullmatch(r"\[This is cut\. To go on, read with line (\d+)(?: and column (\d+))?\.\]", note):
            return {"line": int(found[1]), "column": int(found[2] or 1)}
        if found := re.fullmatch(r'\[This is cut\. To go on, add after: (".*")(?:, after_line: (\d+))?\]', note):
            return {"after": json.loads(found[1])} | ({"after_line": int(found[2])} if found[2] else {})
    return None


def pages(server, tool, **arguments):
    """The text of every page of an answer."""
    found, onward = [], {}
    while onward is not None:
        page, *notes = texts(server.call(f"files-{tool}", arguments | onward))
        found.append(page)
        assert way_on(notes) != onward, "the next page would be this one again"
        onward = way_on(notes)
    return found


def lines(server, tool, **arguments):
    return "".join(pages(server, tool, **arguments)).removesuffix("\n").split("\n")


def arguments_in(tool):
    """A tool's arguments as the docs' tables write them, with the required ones in bold."""
    schema = tool["inputSchema"]
    return {f"**{name}**" if name in schema.get("required", []) else name for name in schema["properties"]}
