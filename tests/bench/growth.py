"""Whether a cost grows faster than its job."""

from enum import Enum

# Room for noise and for data that has left the caches. One power too many shows as up to ten times.
SLACK = 3


class Job(Enum):
    """How much of its input a piece of work has to touch."""

    FLAT = "flat"
    STREAMED = "linear, in flat memory"
    LINEAR = "linear"


FLAT, STREAMED, LINEAR = Job


def verdict(job, small, usual, tenfold):
    """What is wrong with these three costs, if anything."""
    problems = []
    for figure, name, may_grow in [("cpu", "CPU", job != FLAT), ("peak_mb", "memory", job == LINEAR)]:
        # The small input shows the fixed cost, which would otherwise hide a square. A rise of under
        # a quarter may be lost in noise.
        growth = 9 * max(usual[figure] - small[figure], usual[figure] / 4) if may_grow else 0
        if tenfold[figure] > SLACK * (usual[figure] + growth):
            problems.append(f"{tenfold[figure] / usual[figure]:.1f} times the {name}")
    return ", ".join(problems)
