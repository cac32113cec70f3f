"""The processes that hosts start, at any depth."""

import contextlib
import os
import signal
import time
from pathlib import Path

from support.confined import descendants, is_alive

# How long a process may take to die after its host.
GRACE_SECONDS = 2


def below(process):
    """The ids of its live descendants. The walk starts again if one of them ends under it."""
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return descendants(process.pid)


def count_children(process):
    """Those that have ended but were never waited for count too."""
    count = 0
    for pid in [process.pid, *below(process)]:
        with contextlib.suppress(OSError):
            for listing in Path(f"/proc/{pid}/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    count += len(listing.read_text().split())
    return count


def start_time(pid):
    """Tells a process from a later one with the same id."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return None


class Children:
    """Remembers each process that was seen under these hosts, even once it has lost its parent."""

    def __init__(self, servers):
        self._servers, self._known, self.last_seen = servers, set(), set()

    def _alive(self):
        return {(pid, began) for pid, began in self._known if is_alive(pid) and start_time(pid) == began}

    def note(self):
        pids = [pid for server in self._servers for pid in below(server.process)]
        self.last_seen = {(pid, start_time(pid)) for pid in pids}
        self._known = self._alive() | self.last_seen

    def end_survivors(self):
        """Kills those that do not die by themselves, and returns their ids and names."""
        deadline, survivors = time.monotonic() + GRACE_SECONDS, []
        while self._alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        for pid, _ in sorted(self._alive()):
            with contextlib.suppress(OSError):
                survivors.append(f"{pid} ({Path(f'/proc/{pid}/comm').read_text().strip()})")
                os.kill(pid, signal.SIGKILL)
        return survivors
