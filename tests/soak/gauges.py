"""Watches what the hosts use, and keeps the whole soak to a share of one core."""

import contextlib
import os
import statistics
import time

from children import count_children

from support.process_usage import cpu_seconds, descriptors, peak_mib, resident_mib

CORE_SHARE = 1 / 3


def threads(process):
    return len(os.listdir(f"/proc/{process.pid}/task"))


# Each figure, and by how much it may rise.
GAUGES = {
    "MiB resident": (resident_mib, 16),
    "descriptors": (descriptors, 16),
    "threads": (threads, 16),
    "child processes": (count_children, 6),
}


class Pace:
    """A pause before each call, which grows or shrinks until the share is met."""

    def __init__(self, servers):
        self._servers, self._pause = servers, 0.02
        self._first = self._last = self._reading()

    def _reading(self):
        return time.monotonic(), sum(os.times()[:4]) + sum(cpu_seconds(server.process) for server in self._servers)

    def _share_since(self, reading):
        now, used = self._reading()
        return (used - reading[1]) / (now - reading[0])

    def share(self):
        return self._share_since(self._first)

    def adjust(self):
        factor = min(max(self._share_since(self._last) / CORE_SHARE, 0.9), 1.1)
        self._pause, self._last = min(max(self._pause * factor, 0.001), 0.1), self._reading()

    def wait(self, calls=1):
        time.sleep(self._pause * calls)


def unless_crashed():
    """A host that has crashed has no figures, and the audit reports it."""
    return contextlib.suppress(OSError, TypeError)


class Usage:
    def __init__(self, servers):
        self._servers = servers
        self._samples = {(host, figure): [] for host in servers for figure in GAUGES}
        self.peak_mib = {}

    def sample(self):
        with unless_crashed():
            for (host, figure), samples in self._samples.items():
                samples.append(GAUGES[figure][0](self._servers[host].process))
        self.read_peaks()

    def read_peaks(self):
        for host, server in self._servers.items():
            with unless_crashed():
                self.peak_mib[host] = peak_mib(server.process)

    def latest(self):
        return ", ".join(f"{host} {samples[-1]:.0f} {figure}" for (host, figure), samples in self._samples.items())

    def quarters(self):
        for (host, figure), samples in self._samples.items():
            cuts = [len(samples) * index // 4 for index in range(5)]
            yield host, figure, [samples[cuts[index] : cuts[index + 1]] or samples[-1:] for index in range(4)]

    def growth(self):
        """The first quarter warms up. Calls in flight make peaks, so it is the last quarter's floor that counts."""
        for host, figure, (_, early, _, late) in self.quarters():
            if min(late) > statistics.median(early) + GAUGES[figure][1]:
                yield figure, f"the {host} host went from {statistics.median(early):.0f} to at least {min(late):.0f}"
