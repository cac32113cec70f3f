"""Reads the examples out of a docs page, so that tests run what the reader sees."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

from support.harness import BINARY, PATIENCE, ROOT

FENCE = re.compile(r"^( *)(`{3,})([^`\n]*)\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """The blocks of `page` (relative to the repository) whose fence says exactly `language`.

    A second word sets a block apart: "sh" leaves out those fenced as "sh serve", which do not end by themselves.
    """
    fences = FENCE.findall((ROOT / page).read_text())
    return [textwrap.dedent(body) for _, _, label, body in fences if label.strip() == language]


def example(page, language, word=""):
    """The one block of that language that holds `word`."""
    [found] = [block for block in blocks(page, language) if word in block]
    return found


def environment(home, env=None):
    """A reader's environment: `toolyard` is on the path and uses `home`."""
    path = f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "TOOLYARD_HOME": str(home.path)} | (env or {})


def run_script(script, home, folder, env=None, seconds=2 * PATIENCE):
    """Runs `script` in `folder` and returns its stdout. Any command that fails, fails the test."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=environment(home, env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


def run_page(page, home, folder, env=None, language="sh"):
    """Runs a page's blocks in order in one shell, so that variables carry over, and returns their stdout."""
    found = blocks(page, language)
    assert found, f"{page} has no {language} block"
    return run_script("\n".join(found), home, folder, env)


def rows(page, heading):
    """The cells of each row under a heading whose first cell is code."""
    section = (ROOT / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("| `")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def named_rows(page, heading):
    """The other cells of each row whose first cell is one name, by that name."""
    return {row[0].strip("`"): row[1:] for row in rows(page, heading) if re.fullmatch(r"`[\w-]+`", row[0])}
