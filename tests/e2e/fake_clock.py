"""A wall clock that a test sets."""

import subprocess

from harness import program


class Clock:
    """The time of day for the processes that are given `env`. It can be set while they run.

    Their monotonic clock stays true.
    """

    def __init__(self, file):
        self._file = file
        library = subprocess.check_output([program("faketime"), "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True)
        self.env = {
            "LD_PRELOAD": library.strip(),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.set("+0")

    def set(self, offset):
        """`offset` is as faketime writes it, such as `+60` or `-400d`."""
        (staged := self._file.with_suffix(".staged")).write_text(offset)
        staged.replace(self._file)
        return self.env
