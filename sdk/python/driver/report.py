"""What the build tells the person who runs it."""

import sys


class BuildError(Exception):
    """The build cannot go on. The message says why, and what to do."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
