"""The reference of the command line, which is generated from the binary."""

import re
import sys

from support.harness import BINARY, ROOT, run_program

PAGE = ROOT / "docs/reference/cli.md"
COMMAND = "python3 release/cli_reference.py target/release/toolyard"


def test_the_page_is_current_whatever_the_environment(tmp_path):
    script, written = ROOT / "release/cli_reference.py", tmp_path / "cli.md"
    run_program(sys.executable, script, BINARY, "--output", written, env={"TOOLYARD_LOG": "debug"})
    assert PAGE.read_text() == written.read_text(), f"docs/reference/cli.md is out of date; run `{COMMAND}`"


def test_the_page_has_every_command_and_option_that_a_shell_completes():
    page, script = PAGE.read_text(), run_program(BINARY, "completions", "elvish").stdout
    commands = {
        words.replace(";", " "): re.findall(r"cand (--[\w-]+)", candidates)
        for words, candidates in re.findall(r"(?s)&'(toolyard[\w;-]*)'= \{(.*?)\n +\}", script)
        if "help" not in words.split(";")
    }
    sections = dict(re.findall(r"(?s)# `(toolyard[^`]*)`\n\n```text\n(.*?)```", page))
    assert "toolyard receipts list" in sections and sorted(sections) == sorted(commands)
    for command, options in commands.items():
        assert [option for option in options if option not in sections[command] + sections["toolyard"]] == [], command


def test_contributors_are_told_the_command():
    assert COMMAND in PAGE.read_text() and COMMAND in (ROOT / "CONTRIBUTING.md").read_text()
