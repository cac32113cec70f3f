"""Every bundled tool and command on a small input, a usual one and ten times that.

Growth is judged by CPU time and memory, which a slow disk or a busy machine changes least.
"""

import re
import time

import pytest
import scaling_commands
import scaling_tools
from growth import verdict
from measure import Bench, misses, omit

SCENARIOS = scaling_tools.SCENARIOS | scaling_commands.SCENARIOS


def commands(home, *words):
    """Every command that has no subcommands, as the help lists them."""
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", home.run(*words, "-h").stdout, re.MULTILINE)
    names = re.findall(r"^  (?!help )(\S+)", listed[1], re.MULTILINE) if listed else []
    # The subcommands of `grant` follow the plugin's name, and are one job.
    if not names or words == ("grant",):
        return [" ".join(words)]
    return [command for name in names for command in commands(home, *words, name)]


def print_row(subject, label, job, costs):
    cpu = "".join(f"{cost['cpu'] * 1000:10,.2f}" for cost in costs)
    *_, usual, large = costs
    rest = f"{large['seconds'] * 1000:11,.1f}{usual['peak_mb']:8,.0f}{large['peak_mb']:8,.0f}"
    problem = verdict(job, *costs)
    print(f"    {label:46}{cpu}{rest}  {job.value}{f'  GROWS: {problem}' if problem else ''}", flush=True)
    if problem:
        misses.append(f"  {label}, on ten times the {subject}: {problem}")


def run(bench, subject, sizes, scenario):
    """Prints the scenario's table, and returns the labels of its rows."""
    rows, start = {}, time.monotonic()
    for size in sizes:
        with Bench(bench.path("size")) as sized:
            sized.folder.mkdir()
            for label, job, cost in scenario(sized, size):
                rows.setdefault((label, job), []).append(cost)
    heads = "".join(f"{size:10,}" for size in sizes)
    print(
        f"  {subject:48}{heads}{sizes[2]:11,}{sizes[1]:8,}{sizes[2]:8,}  ({time.monotonic() - start:.0f} s)", flush=True
    )
    for (label, job), costs in rows.items():
        print_row(subject, label, job, costs)
    return [label for label, _ in rows]


def scaling(bench):
    print(f"{'ms of CPU':>80}{'ms in all':>11}{'peak MB':>16}  its job")
    timed = []
    for subject, (small, usual, scenario) in SCENARIOS.items():
        try:
            timed += run(bench, subject, (small, usual, usual * 10), scenario)
        except pytest.skip.Exception as missing:
            omit(subject, missing)
    home = bench.home()
    tools = home.stdio("--admin").tools()
    for name in [*tools, *commands(home)]:
        if not any(re.match(rf"{re.escape(name)}($|[ ,])", label) for label in timed):
            omit(name, "no scenario timed it")
