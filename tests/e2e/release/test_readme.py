"""The README's commands, example and links."""

import json
import os
import re
import socket
import subprocess

import pytest

from support.doc_blocks import FENCE, blocks, example
from support.harness import PATIENCE, ROOT, receipt, text
from support.transcripts import Reader

PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")]
)


def test_make_run_prints_a_call_that_works(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # `-o` takes the builds as done, since other tests are using them.
    command = ["make", "-o", "build", "-o", "guests", "run", f"DEMO_HOME={tmp_path}", f"PORT={port}"]
    options = {"cwd": ROOT, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **options) as make:
        try:
            printed = "".join(iter(lambda: "" if "listening on" in (line := make.stdout.readline()) else line, ""))
            call = re.search(r"curl .*\\\n.*", printed)[0]
            result = json.loads(subprocess.check_output(call, shell=True, timeout=PATIENCE))["result"]
        finally:
            os.killpg(make.pid, 15)
    assert (text(result), receipt(result)["caller"]) == ("hello", "demo")


def test_the_first_task_goes_as_shown_in_an_empty_home(tmp_path):
    reader = Reader(tmp_path / "me")
    reader.follow(example("README.md", "console"))
    assert [entry["outcome"] for entry in reader.home.entries("--kind", "tool_call")] == ["ok", "error"]


def test_the_example_is_the_echo_plugin():
    assert blocks("README.md", "rust") == [(ROOT / "plugins/examples/echo/src/lib.rs").read_text()]


def anchors(path):
    """The headings' anchors as GitHub makes them, which numbers those that repeat."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text()))
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{n}" if (n := names[:place].count(name)) else name for place, name in enumerate(names)}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    def exists(file, anchor):
        path = (ROOT / page).parent / file if file else ROOT / page
        return path.exists() and (not anchor or anchor in anchors(path))

    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose)
    assert [target for target in targets if not exists(*target)] == []


def test_every_page_is_in_the_table():
    assert [page for page in PAGES if f"({page})" not in (ROOT / "README.md").read_text()] == ["README.md"]
