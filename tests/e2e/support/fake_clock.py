"""A wall clock that a test sets."""

from pathlib import Path

from support.harness import program, save


def faketime_library():
    """The library that `faketime` preloads.

    The `faketime` program itself is never run. It fails when a killed process that had the same id has left its
    semaphore behind, and it would stand between a test and the process that the test signals.
    """
    libraries = Path(program("faketime")).parents[1] / "lib"
    name = "faketime/libfaketimeMT.so.1"
    return str(next(iter([*libraries.glob(name), *libraries.glob(f"*/{name}")])))


class Clock:
    """The time of day for the processes that are given `env`. It can be set while they run.

    Their monotonic clock stays true.
    """

    def __init__(self, file):
        self._file = file
        self.env = {
            "LD_PRELOAD": faketime_library(),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set("+0")

    def set(self, offset):
        """`offset` is as faketime writes it, such as `+60` or `-400d`."""
        save(self._file, offset)
        return self.env
