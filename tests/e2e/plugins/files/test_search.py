"""`files-search` and `files-list`, beside git."""

import os

import pytest

from support.file_tools import lines, pages, plant, texts
from support.harness import error, program, run_program

RULES = {
    ".gitignore": "# Note\n*.log\n!keep.log\n/top.txt\nbuild/\n!build/kept.txt\ndocs/**/draft*\nspaced \n\\#hash\n",
    "a/.gitignore": "!*.log\n*.txt\n!/top.txt\n/only-here.md\n",
    "a/b/.gitignore": "\ufeffkeep.log\r\n!note.txt\r\n[0-9]?.md\r\n",
    "a-b/.gitignore": "*\n!*/\n!*.md\n",
    "docs/.gitignore": "x/*\n!x/y\n!build/\n",
    ".git/info/exclude": "excluded*\n*.log\n",
}
FOLDERS = ["", "a", "a/b", "a/b/build", "a-b", "a-b/c", "build", "docs", "docs/x", "docs/x/y", "docs/build", "é dir"]
NAMES = ["top.txt", "note.txt", "kept.txt", "run.log", "keep.log", "only-here.md", "draft1.md", "12.md", "Top.TXT"]
NAMES += ["spaced", "#hash", ".hidden", "excluded.md"]


def git(folder, *args):
    quiet = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull, "XDG_CONFIG_HOME": str(folder)}
    done = run_program(program("git"), "-c", "core.quotePath=false", *args, cwd=folder, env=quiet)
    return [line for line in done.stdout.splitlines() if line != "--"]


@pytest.fixture(scope="module")
def repository(granted):
    """Nothing in it is committed, so that git goes by the rules alone."""
    (root := granted / "repository").mkdir()
    git(root, "init")
    content = "first\nA needle in {}\n1\n2\n3\nNEEDLE (again)\nlast\n"
    paths = [os.path.join(folder, name) for folder in FOLDERS for name in NAMES]
    return plant(root, {path: content.format(path) for path in paths} | RULES | {"data.bin": b"\0needle\n"})


def search(server, folder, **arguments):
    """The lines of all pages, with paths from `folder`."""
    return [line.removeprefix(f"{folder}/") for line in lines(server, "search", path=str(folder), **arguments)]


@pytest.mark.parametrize("start", ["", "a", "a/b", "a-b", "docs/x"])
def test_names_are_those_that_git_does_not_ignore(server, repository, start):
    expected = git(repository / start, "ls-files", "--others", "--exclude-standard")
    found = [path for path in search(server, repository / start, name="*") if not path.endswith("/")]
    assert sorted(found) == sorted(expected)
    assert 0 < len(expected) < len(git(repository / start, "ls-files", "--others"))


def test_ignored_files_can_be_asked_for_but_not_those_of_git_itself(server, repository):
    found = [path for path in search(server, repository, name="*", ignored=True) if not path.endswith("/")]
    assert sorted(found) == sorted(git(repository, "ls-files", "--others"))


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ({"pattern": "needle"}, ["needle"]),
        ({"pattern": "needle", "ignore_case": True}, ["-i", "needle"]),
        ({"pattern": "^(first|[23])$"}, ["-E", "^(first|[23])$"]),
        ({"pattern": "E (again", "literal": True}, ["-F", "E (again"]),
        ({"pattern": "needle|NEEDLE", "context": 1}, ["-C1", "-E", "needle|NEEDLE"]),
        ({"pattern": "needle", "name": "*.md"}, ["needle", "--", "*.md"]),
        ({"pattern": "needle", "name": "a/**/*.log"}, ["needle", "--", ":(glob)a/**/*.log"]),
    ],
)
def test_lines_are_those_that_git_grep_finds(server, repository, arguments, flags):
    expected = git(repository, "grep", "--untracked", "-nI", *flags)
    assert sorted(search(server, repository, **arguments)) == sorted(expected)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("list", {"depth": 9}),
        ("search", {"name": "*"}),
        ("search", {"pattern": "needle", "ignore_case": True}),
        ("search", {"pattern": "needle", "context": 3, "name": "*.md"}),
    ],
)
@pytest.mark.parametrize("path", [None, "repository", "./repository/"])
def test_the_pages_of_an_answer_are_exactly_the_answer(server, repository, tool, arguments, path):
    arguments = arguments | ({"path": path} if path else {})
    [whole] = pages(server, tool, **arguments, max_bytes=1_000_000)
    parts = pages(server, tool, **arguments, max_bytes=1000)
    assert "".join(parts) == whole
    assert len(parts) > 1 and max(len(part.encode()) for part in parts) <= 1000


def test_a_list_gives_sizes_and_kinds_and_stays_out_of_ignored_folders(server, folder):
    plant(folder, {".gitignore": "out\n", "out/big": "x", "src/lib/deep.rs": "", "src/main.rs": "12345", "a\nb": ""})
    (folder / "link").symlink_to("src")
    os.mkfifo(folder / "pipe")
    top = [".gitignore\t4", '"a\\nb"\t0', "link\tlink", "out/", "pipe\tspecial", "src/"]
    assert lines(server, "list", path=str(folder)) == top
    deeper = [*top[:3], "out/\tignored", *top[4:], "src/lib/", "src/main.rs\t5"]
    assert lines(server, "list", path=str(folder), depth=2, sizes=True) == deeper
    assert lines(server, "list", path=str(folder / "src"), depth=2) == ["lib/", "lib/deep.rs", "main.rs"]
    assert lines(server, "list", path=str(folder / "out")) == ["big\t1"]


def test_a_search_ends_in_spite_of_links_that_loop_and_pipes(server, folder):
    plant(folder, {"sub/file": "needle\n"})
    (folder / "sub/up").symlink_to("..")
    os.mkfifo(folder / "pipe")
    assert search(server, folder, pattern="needle") == ["sub/file:1:needle"]


def test_a_part_of_a_name_matches_in_any_case(server, folder):
    plant(folder, {"src/UserStore.ts": "", "src/other.ts": "", "users/a": ""})
    assert search(server, folder, name="user") == ["src/UserStore.ts", "users/"]


def test_lines_are_found_whatever_the_encoding_and_the_endings(server, folder):
    line = "one\r\nthe needle\r\n"
    plant(folder, {name: line.encode(name) for name in ["ascii", "utf-16", "utf-8-sig"]})
    plant(folder, {"latin-1": "é\nthe needle\n".encode("latin-1")})
    expected = [f"{name}:2:the needle" for name in ["ascii", "latin-1", "utf-16", "utf-8-sig"]]
    assert search(server, folder, pattern="needle$") == expected


def test_a_long_line_is_shown_around_its_match(server, folder):
    plant(folder, {"min.js": "é" * 100_000 + "needle" + "é" * 100_000})
    [found] = search(server, folder, pattern="needle")
    assert found.startswith("min.js:1:…é") and "éneedleé" in found and found.endswith("é…") and len(found) < 500


def test_a_name_that_is_not_utf_8_is_reported_and_costs_only_itself(server, folder):
    plant(folder, {os.fsdecode(b"caf\xe9"): "needle", "plain": "needle"})
    found, note = texts(server.call("files-search", {"path": folder.name, "pattern": "needle"}))
    assert found == f"{folder.name}/plain:1:needle\n" and "could not be read" in note


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "`name`, `pattern` or both"),
        ({"pattern": "f(x"}, "set `literal`"),
        ({"name": "[a"}, "`name`"),
        ({"name": "/a/*.md"}, "`path`"),
    ],
)
def test_a_bad_search_says_what_to_mend(server, arguments, words):
    assert words in error(server.call("files-search", arguments))["message"]


def test_finding_nothing_is_said_in_words(server, folder):
    assert texts(server.call("files-search", {"path": str(folder), "name": "x"})) == ["[Nothing matches.]"]
    assert texts(server.call("files-list", {"path": str(folder)})) == ["[There are no entries.]"]
