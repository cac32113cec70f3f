"""`files-edit` and `files-write`."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.file_tools import plant, serve_files, texts
from support.harness import MODERN, error, program, receipt, request, run_program


def edit(server, path, old, new, **more):
    return server.call("files-edit", {"path": str(path), "old": old, "new": new, **more})


def write(server, path, content):
    return server.call("files-write", {"path": str(path), "content": content})


def start(server, tool, **arguments):
    server.send(sent := request("tools/call", {"name": tool, "arguments": arguments}, MODERN))
    return sent


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"a\nx\ny\nz\n"),
        (b"a\r\nb\r\nc\r\n", b"a\r\nx\r\ny\r\nz\r\n"),
        (b"a\nb\r\nc\r\nd\ne", b"a\nx\r\ny\r\nz\r\nd\ne"),
        (b"\xef\xbb\xbfb\nc", b"\xef\xbb\xbfx\ny\nz"),
        ("\ufeffé🌷\r\nb\r\nc".encode("utf-16-le"), "\ufeffé🌷\r\nx\r\ny\r\nz".encode("utf-16-le")),
        ("\ufeffé\nb\nc".encode("utf-16-be"), "\ufeffé\nx\ny\nz".encode("utf-16-be")),
        (b"caf\xe9\nb\nc\n", b"caf\xe9\nx\ny\nz\n"),
    ],
    ids=["lf", "crlf", "mixed", "utf-8 with a mark", "utf-16-le", "utf-16-be", "latin-1"],
)
def test_an_edit_keeps_the_encoding_the_endings_and_every_other_byte(server, folder, before, after):
    (path := folder / "file").write_bytes(before)
    assert "+y" in texts(edit(server, path, "b\nc", "x\ny\nz"))[0]
    assert path.read_bytes() == after
    assert os.listdir(folder) == ["file"]


def test_the_diff_is_one_that_git_can_take_back(server, granted, folder):
    before = "".join(f"line {number} $& .*\n" for number in range(30)) + "line 1 without an end"
    (path := folder / "file").write_text(before)
    [diff] = texts(edit(server, path.relative_to(granted), "line 1", "$1 \\1", all=True))
    assert path.read_text() == before.replace("line 1", "$1 \\1")
    run_program(program("git"), "apply", "--reverse", "-p0", input=diff, cwd=granted)
    assert path.read_text() == before


def test_a_long_diff_is_cut_and_the_edit_is_whole(server, folder):
    (path := folder / "file").write_text(("old " * 50 + "\n") * 500)
    diff, note = texts(edit(server, path, "old", "new", all=True))
    assert len(diff) <= 40_000 and "whole edit was made" in note
    assert path.read_text() == ("new " * 50 + "\n") * 500


@pytest.mark.parametrize("mode", [0o600, 0o755])
def test_a_file_keeps_its_mode(server, folder, mode):
    (path := folder / "file").write_text("old")
    path.chmod(mode)
    texts(edit(server, path, "old", "new"))
    texts(write(server, path, "newer"))
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("newer", mode)


@pytest.mark.parametrize("link", ["near", "chain", "store/package/up", "linked/up"])
def test_a_change_goes_through_a_symlink_and_leaves_it_one(server, folder, link):
    plant(folder, {"store/real": "old", "store/package/other": "", "real": "old, and another file"})
    for name, target in {"near": "store/real", "chain": "near", "store/package/up": "../real"}.items():
        (folder / name).symlink_to(target)
    (folder / "linked").symlink_to("store/package")
    texts(edit(server, folder / link, "old", "new"))
    assert (folder / "store/real").read_text() == "new"
    texts(write(server, folder / link, "newer"))
    assert (folder / "store/real").read_text() == "newer"
    assert (folder / link).is_symlink() and (folder / "real").read_text() == "old, and another file"


@pytest.mark.parametrize(
    ("content", "old", "new", "code", "words"),
    [
        (b"a b", "a  b", "c", "NOT_FOUND", "read it again"),
        (b"a\nb\na\n", "a", "c", "AMBIGUOUS", "lines 1 and 3"),
        (b"a", "", "c", "INVALID_ARGUMENTS", "`old`"),
        (b"a", "a", "a", "INVALID_ARGUMENTS", "must differ"),
        (b"a\0", "a", "c", "NOT_TEXT", "not text"),
        (b"a \xe9", "a", "é", "NOT_TEXT", "only ASCII"),
    ],
)
def test_a_failed_edit_has_no_effects(server, folder, content, old, new, code, words):
    (path := folder / "file").write_bytes(content)
    os.utime(folder, (1, 1))
    result = edit(server, path, old, new)
    assert error(result)["code"] == code and words in error(result)["message"]
    assert receipt(result)["effects"] == "none"
    assert path.read_bytes() == content and folder.stat().st_mtime == 1


def test_an_edit_makes_no_file(server, folder):
    result = edit(server, folder / "new/file", "a", "b")
    assert (error(result)["code"], receipt(result)["effects"], os.listdir(folder)) == ("NOT_FOUND", "none", [])


def test_a_write_makes_its_folders_and_says_whether_it_replaced(server, folder):
    path = folder / "a/b" / ("n" * 255)
    assert texts(write(server, path, "é\r\n")) == [f"Created {path}, 4 bytes."]
    assert path.read_bytes() == "é\r\n".encode()
    assert texts(write(server, path, "")) == [f"Replaced {path}, 0 bytes."]
    assert "is a folder" in error(write(server, folder / "a", "x"))["message"]
    assert os.listdir(path.parent) == [path.name] and os.listdir(folder) == ["a"]


def test_a_write_that_is_stopped_leaves_the_old_file_and_does_not_block_the_next(home, folder):
    (path := folder / "file").write_text("old")
    server = serve_files(home, {"host": folder, "write": True}, limits={"write": "64KiB", "time": "5s"})
    assert error(write(server, path, "x" * 100_000))["code"] == "WRITE_LIMIT"
    assert path.read_text() == "old"
    texts(write(server, path, "new"))
    assert os.listdir(folder) == ["file"]


def test_a_draft_that_was_left_long_ago_is_cleared_away(server, folder):
    plant(folder, {"file": "old", ".file.toolyard-draft": "half"})
    os.utime(folder / ".file.toolyard-draft", (1, 1))
    texts(edit(server, folder / "file", "old", "new"))
    assert os.listdir(folder) == ["file"] and (folder / "file").read_text() == "new"


def test_edits_at_once_from_two_processes_lose_nothing_and_never_show_half_a_file(server, home, folder):
    hosts = [server, serve_files(home, {"host": folder, "write": True})]
    before = "".join(f"<{number}> {'filler ' * 200}\n" for number in range(40))
    (path := folder / "file").write_text(before)
    (folder / "link").symlink_to("file")
    for host in hosts:
        host.tools()

    def edit_all():
        sent = []
        for number in range(40):
            host, name = hosts[number % 2], "link" if number % 3 else "file"
            sent.append(
                (host, start(host, "files-edit", path=str(folder / name), old=f"<{number}>", new=f"[{number}]"))
            )
        return [texts(host.answer_to(call)["result"]) for host, call in sent]

    with ThreadPoolExecutor() as pool:
        editing, sizes = pool.submit(edit_all), set()
        while not editing.done():
            sizes.add(len(path.read_bytes()))
        editing.result()
    assert sizes == {len(before)}
    assert path.read_text() == before.replace("<", "[").replace(">", "]")
    assert sorted(os.listdir(folder)) == ["file", "link"]


@pytest.mark.parametrize(
    "path", [".git/config", "a/.git", ".GIT./hooks/new", "hooks/pre-commit", "config", "a/up/../config", "GIT~1/config"]
)
def test_nothing_is_written_where_git_would_run_it(server, folder, path):
    (folder / ".git/hooks").mkdir(parents=True)
    (folder / ".git/config").write_text("old")
    (folder / "a").mkdir()
    for link, target in {"hooks": ".git/hooks", "config": "a/up/../config", "a/up": "../hooks"}.items():
        (folder / link).symlink_to(target)
    # The plugin takes `..` out of what is typed, so this case reaches the link `a/config`.
    (folder / "a/config").symlink_to("../config")
    before = sorted(folder.rglob("*"))
    for result in [write(server, folder / path, "new"), edit(server, folder / path, "old", "new")]:
        assert "git runs" in error(result)["message"]
    assert (sorted(folder.rglob("*")), (folder / ".git/config").read_text()) == (before, "old")
    assert not write(server, folder / ".gitignore", "new").get("isError")
