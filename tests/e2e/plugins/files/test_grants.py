"""What `files` lists and reaches under each grant."""

import os

import pytest

from support.file_tools import lines, pages, plant, serve_files, texts
from support.harness import error, eventually
from support.sandboxed import remedy

READING = {"files-read", "files-list", "files-search"}
CALLS = {
    "read": {},
    "list": {},
    "search": {"pattern": "private"},
    "write": {"content": "changed"},
    "edit": {"old": "private", "new": "changed"},
}


def test_writing_tools_come_and_go_with_a_writable_grant(home, folder):
    server = serve_files(home)
    assert set(server.tools()) == READING
    assert "toolyard grant" in error(server.call("files-list"))["message"]

    home.run("grant", "files", "dir", folder)
    eventually(lambda: str(folder) in server.tools()["files-list"]["description"])
    assert set(server.tools()) == READING
    writing = {"name": "files-write", "arguments": {"path": "a", "content": "x"}}
    assert "Unknown tool" in server.rpc("tools/call", writing)["error"]["message"]

    home.run("grant", "files", "dir", folder, "--write")
    eventually(lambda: set(server.tools()) == READING | {"files-write", "files-edit"})
    assert {name for name, tool in server.tools().items() if tool["annotations"].get("readOnlyHint")} == READING
    texts(server.call(*writing.values()))

    home.run("grant", "files", "dir", folder, "--revoke")
    eventually(lambda: set(server.tools()) == READING)
    assert error(server.call("files-read", {"path": str(folder / "a")}))["code"] == "PERMISSION_DENIED"


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("way", ["absolute", "dots", "relative link", "absolute link", "linked folder"])
def test_a_path_outside_the_grant_is_refused(server, granted, folder, tool, way):
    # Its name starts as that of the granted folder does.
    outside = plant(granted.with_name(f"{granted.name}-private"), {"file": "private"})
    (folder / "relative").symlink_to(f"../../{outside.name}/file")
    (folder / "absolute").symlink_to(outside / "file")
    (folder / "linked").symlink_to(f"../../{outside.name}")
    path = {
        "absolute": outside / "file",
        "dots": f"../{outside.name}/file",
        "relative link": folder / "relative",
        "absolute link": folder / "absolute",
        "linked folder": folder / "linked/file",
    }[way]
    assert error(server.call(f"files-{tool}", {"path": str(path), **CALLS[tool]}))["code"] == "PERMISSION_DENIED"
    assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "private"
    assert lines(server, "search", path=str(folder), pattern="private") == ["[Nothing matches.]"]


def test_a_refusal_names_the_grant_for_just_that_folder(server, tmp_path):
    assert remedy(server.call("files-list", {"path": str(tmp_path)})) == ["grant", "files", "dir", str(tmp_path)]


def test_several_folders_are_named_searched_together_and_written_each_by_its_own_grant(home, folder):
    plant(folder, {f"{top}/{number:03}.txt": "needle" for top in ["code", "notes"] for number in range(100)})
    code, notes = {"host": folder / "code", "guest": "/code"}, {"host": folder / "notes", "guest": "/notes"}
    server = serve_files(home, code, notes | {"write": True})
    assert texts(server.call("files-list")) == ["The folders are /code (read-only), /notes."]
    assert "The folders are" in error(server.call("files-read", {"path": "000.txt"}))["message"]

    expected = "".join(f"/{top}/{number:03}.txt:1:needle\n" for top in ["code", "notes"] for number in range(100))
    assert "".join(pages(server, "search", pattern="needle", max_bytes=1000)) == expected

    change = {"old": "needle", "new": "pin"}
    texts(server.call("files-edit", {"path": "/notes/000.txt", **change}))
    refusal = error(server.call("files-edit", {"path": "/code/000.txt", **change}))
    assert refusal["code"] == "PERMISSION_DENIED" and "--write" in refusal["message"]
    assert [(folder / top / "000.txt").read_text() for top in ["code", "notes"]] == ["needle", "pin"]
