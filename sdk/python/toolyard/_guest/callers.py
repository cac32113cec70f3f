"""Tells the project's own code from that of packages and of Python."""

import sys
from collections.abc import Container
from types import FrameType

# Where componentize-py mounts the project.
PROJECT = "/0"


def is_project(through: Container[str]) -> bool:
    """Whether the project made the current call, either itself or through the modules that are named."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if str(frame.f_globals.get("__file__")).startswith(f"{PROJECT}/"):
            return True
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "toolyard" and package not in through:
            return False
        frame = frame.f_back
    return False
