"""The soak: mixed calls to all three runtimes on two hosts of one home, through every kind of upset at least once.

It exits with 1 on a wrong answer, a lost or revoked write, a damaged journal, an upset that was not withstood,
a peak above the memory cap, a child process that outlives its host, or growth in memory, descriptors, threads or
child processes.
"""

import argparse
import collections
import contextlib
import itertools
import os
import re
import resource
import shutil
import statistics
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import callers  # noqa: E402
import floods  # noqa: E402
import neighbours  # noqa: E402
import revocations  # noqa: E402
import servers  # noqa: E402
import upsets  # noqa: E402
from capped_home import OPEN_FILES, CappedHome  # noqa: E402
from children import Children  # noqa: E402
from gauges import Pace, Usage  # noqa: E402
from layout import Layout  # noqa: E402
from ledger import Ledger  # noqa: E402

from support.stored_journal import boundary  # noqa: E402

CALLERS = [*[callers.over_http] * 4, callers.in_a_session, callers.over_stdio, callers.vanish_from_http]
UPSETS = [*upsets.ALL, *servers.ALL, *floods.ALL, *revocations.ALL, *neighbours.ALL]
# Quarters can be compared only if each has had every upset.
ROUNDS_TO_JUDGE_GROWTH = 4

# How many edits of `puppet`'s config, and how many outages of the remote server, are over.
Ended = collections.namedtuple("Ended", "edits outages")


class Soak:
    def __init__(self, home, seconds, is_long, chosen):
        self.home, self.seconds, self.is_long, self.upsets = home, seconds, is_long, chosen
        self.ledger, self.over = Ledger(), threading.Event()
        self.layout = Layout(home)
        self.rounds = self.edits_begun = self.edits_ended = self.outages_begun = self.outages_ended = 0
        for version in (1, 0):
            self.versions = dict.fromkeys(upsets.PROBES, version)
            for plugin in upsets.PROBES:
                upsets.put_version(home, plugin, version)
            home.run("tools")
        self.operator, *self.keys = (upsets.new_key(home) for _ in range(5))
        self.next_prune = upsets.call_in_a_stream_of_its_own(self), boundary()
        self.http, self.stdio = home.http(), home.stdio()
        # One thread at a time may wait for the stdio host's answers.
        self.stdio_lock = threading.Lock()
        self.hosts = {"HTTP": self.http, "stdio": self.stdio}
        self.pace, self.usage, self.share = Pace(self.hosts.values()), Usage(self.hosts), 0
        self.children = Children(self.hosts.values())
        self.usage.sample()

    def ended(self):
        return Ended(self.edits_ended, self.outages_ended)

    def repeat(self, actions, pause=0):
        for action in itertools.cycle(actions):
            try:
                action(self)
            except Exception:
                self.ledger.fault(f"{action.__name__} failed", traceback.format_exc(limit=-2))
                self.over.set()
            if self.over.wait(pause):
                return

    def run(self):
        def end_the_round(soak):
            soak.rounds += 1

        round_of_upsets, pause = [*self.upsets, end_the_round], min(self.seconds / 300, 1)
        threads = [threading.Thread(target=self.repeat, args=([caller],)) for caller in CALLERS]
        threads.append(threading.Thread(target=self.repeat, args=(round_of_upsets, pause)))
        for thread in threads:
            thread.start()
        try:
            self.watch()
        finally:
            self.over.set()
            for thread in threads:
                thread.join()

    def watch(self):
        start, minutes = time.monotonic(), 0
        while not self.over.wait(min(self.seconds / 40, 1)):
            if self.rounds and time.monotonic() > start + self.seconds:
                return
            if any(server.process.poll() is not None for server in self.hosts.values()):
                return
            self.usage.sample()
            self.children.note()
            self.pace.adjust()
            self.share = self.pace.share()
            if time.monotonic() > start + 60 * (minutes + 1):
                minutes += 1
                faults = sum(map(len, list(self.ledger.faults.values())))
                print(f"{minutes:3} min: {faults} faults; {self.usage.latest()}", flush=True)

    def audit(self):
        self.usage.read_peaks()
        for name, peak in self.usage.peak_mib.items():
            if self.home.cap and peak > self.home.cap / 2**20:
                self.ledger.fault("memory above the cap", f"the {name} host reached {peak:.0f} MiB")
        self.children.note()
        for name, server in self.hosts.items():
            if status := server.stop():
                self.ledger.fault("crash", f"the {name} host ended with {status}: {server.log[-400:]}")
            (self.home.path.parent / f"{name}.log").write_text(server.log)
        self.ledger.audit_children(self.children)
        self.layout.remote.close()
        if self.rounds >= ROUNDS_TO_JUDGE_GROWTH:
            for figure, detail in self.usage.growth():
                self.ledger.fault(f"growth in {figure}", detail)
        self.ledger.audit_databases(self.home.path.parent)
        self.ledger.audit_rows(self.home.path.parent)
        self.ledger.audit_revoked_writes(self.layout.forbidden)
        self.ledger.audit_journal(self.home)

    def report(self):
        for group, counts in itertools.groupby(sorted(self.ledger.seen.items()), lambda item: item[0][0]):
            print(f"\n{group}")
            for (_, what), count in counts:
                print(f"  {what:32}{count:10,}")
        print(f"\nMedians, by quarter, at {self.share:.0%} of a core")
        for host, figure, quarters in self.usage.quarters():
            print(f"  {f'{host} host, {figure}':32}", *(f"{statistics.median(each):9.0f}" for each in quarters))
        if self.rounds < ROUNDS_TO_JUDGE_GROWTH:
            print(f"  Growth is not judged in fewer than {ROUNDS_TO_JUDGE_GROWTH} rounds of upsets.")
        print(f"\nPeaks over {self.rounds} rounds of upsets, with {self.home.describe_cap()}")
        for host, peak in self.usage.peak_mib.items():
            print(f"  {f'{host} host, MiB resident':32} {peak:9.0f}")
        for kind, details in self.ledger.faults.items():
            print(f"\nFAULT: {kind} ({len(details):,})", *details[:3], sep="\n  ")


def size(text):
    if not (found := re.fullmatch(r"(\d+) ?([MG])iB", text)):
        raise argparse.ArgumentTypeError("give a size such as 1GiB or 768MiB")
    return int(found[1]) << {"M": 20, "G": 30}[found[2]]


def parse_arguments():
    names = list(dict.fromkeys(upset.__name__ for upset in UPSETS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=os.environ.get("SOAK_MINUTES", "30"), help="default: $SOAK_MINUTES, or 30"
    )
    parser.add_argument(
        "--memory",
        type=size,
        default=os.environ.get("SOAK_MEMORY"),
        help="a cap on each host, such as 1GiB, set as with `ulimit -d`; default: $SOAK_MEMORY, or none",
    )
    parser.add_argument(
        "--cgroup",
        type=Path,
        metavar="DIR",
        help="set the cap on a new child of this memory cgroup instead, which must be delegated to you",
    )
    parser.add_argument(
        "--upsets", nargs="+", choices=names, default=names, metavar="NAME", help=f"only these: {', '.join(names)}"
    )
    arguments = parser.parse_args()
    if arguments.cgroup and not arguments.memory:
        parser.error("--cgroup needs --memory")
    return arguments


def main():
    arguments = parse_arguments()
    if sys.platform != "linux":
        sys.exit("the soak reads /proc, so it needs Linux")
    if not shutil.which("bwrap"):
        sys.exit("the soak runs a confined process, so it needs bubblewrap")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < OPEN_FILES:
        sys.exit(f"the soak must be allowed {OPEN_FILES} open files; raise `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, OPEN_FILES), hard))

    minutes, folder = arguments.minutes, Path(tempfile.mkdtemp(prefix="toolyard-soak-"))
    # A long soak compiles many versions, which have no place in the tests' cache.
    is_long = minutes >= 1
    home = CappedHome(folder / "home", arguments.memory, arguments.cgroup, shared_cache=not is_long)
    with contextlib.closing(home):
        soak = Soak(home, minutes * 60, is_long, [upset for upset in UPSETS if upset.__name__ in arguments.upsets])
        print(f"Soaking {home.path} at {soak.http.url} for {minutes:g} minutes", flush=True)
        soak.run()
        soak.audit()
    soak.report()
    if soak.ledger.faults:
        sys.exit(f"\nThe soak failed. Its home and logs are in {folder}")
    shutil.rmtree(folder)
    print("\nThe soak found no fault.")


if __name__ == "__main__":
    main()
