"""Writes docs/reference/cli.md from the `--help` of the binary that is given."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from workspace import ROOT, ReleaseError, run

PAGE = ROOT / "docs/reference/cli.md"
COMMAND = "python3 release/cli_reference.py target/release/toolyard"
INTRODUCTION = f"""\
<!-- Do not edit. To write this page again, run: {COMMAND} -->

# Command line

This is the `--help` of every command. Each also takes `--help` and the global options, which are listed only once."""

# A section of the help is its title, and then lines that are indented or empty.
SECTION = r"(?m)^{}:\n(?:(?: .*)?\n)*"
HELP_OPTION = r"(?m)^ +-h, --help\s+Print help.*\n"


def help_of(binary: Path, words: list[str]) -> str:
    # The help shows the values of the variables that it names, and may be coloured.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TOOLYARD_", "CLICOLOR"))}
    return "".join(f"{line.rstrip()}\n" for line in run(binary, *words, "--help", env=env).splitlines())


def subcommands(text: str) -> list[str]:
    section = re.search(SECTION.format("Commands"), text)
    names: list[str] = re.findall(r"(?m)^  (\S+)", section[0]) if section else []
    return [name for name in names if name != "help"]


def without_common_options(text: str) -> str:
    text = re.sub(HELP_OPTION, "", re.sub(SECTION.format("Global options"), "", text))
    return re.sub(r"(?m)^Options:\n+(?=\S|\Z)", "", text)


def compact(text: str) -> str:
    """Keeps an empty line only between sections."""
    return re.sub(r"\n{2,}( ?)", lambda gap: "\n " if gap[1] else "\n\n", text).strip()


def sections(binary: Path, words: list[str]) -> Iterator[str]:
    """The section of one command, and then those of the commands under it."""
    text = help_of(binary, words)
    shown = compact(without_common_options(text) if words else text)
    yield f"{'###' if len(words) > 1 else '##'} `{' '.join(['toolyard', *words])}`\n\n```text\n{shown}\n```"
    for name in subcommands(text):
        yield from sections(binary, [*words, name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--output", type=Path, default=PAGE, help="where to write the page")
    args = parser.parse_args()
    page = "\n\n".join([INTRODUCTION, *sections(args.binary.resolve(), [])])
    args.output.write_text(f"{page}\n", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    try:
        main()
    except ReleaseError as error:
        sys.exit(f"error: {error}")
