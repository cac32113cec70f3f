"""The soak: mixed callers on two hosts of one home, through every kind of upset, for SOAK_MINUTES (30).

It exits with 1 on a wrong answer, a lost write, a damaged journal, or growth in memory or descriptors.
"""

import itertools
import os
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
import upsets  # noqa: E402
from gauges import Pace, Usage  # noqa: E402
from harness import Home  # noqa: E402
from ledger import Ledger  # noqa: E402

PLUGINS = ("--only", "echo,probe,puppet,hasty,collections")
CALLERS = [*[callers.over_http] * 4, callers.in_a_session, callers.over_stdio, callers.vanish_from_http]


class Soak:
    def __init__(self, home, seconds, is_long):
        self.home, self.seconds, self.is_long = home, seconds, is_long
        self.ledger, self.over = Ledger(), threading.Event()
        upsets.write_config(home.drop("puppet", "hasty"))
        for version in (1, 0):
            self.versions = dict.fromkeys(upsets.PROBES, version)
            for plugin in upsets.PROBES:
                upsets.put_version(home, plugin, version)
            home.run("tools", *PLUGINS)
        self.operator, *self.keys = (upsets.new_key(home) for _ in range(5))
        self.http, self.stdio = home.http(*PLUGINS), home.stdio(*PLUGINS)
        self.hosts = {"HTTP": self.http, "stdio": self.stdio}
        self.pace, self.usage, self.share = Pace(self.hosts.values()), Usage(self.hosts), 0
        self.usage.sample()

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
        threads = [threading.Thread(target=self.repeat, args=([caller],)) for caller in CALLERS]
        threads.append(threading.Thread(target=self.repeat, args=(upsets.ALL, min(self.seconds / 50, 2))))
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
        while not self.over.wait(min(self.seconds / 40, 1)) and time.monotonic() < start + self.seconds:
            if any(server.process.poll() is not None for server in self.hosts.values()):
                return
            self.usage.sample()
            self.pace.adjust()
            self.share = self.pace.share()
            if time.monotonic() > start + 60 * (minutes + 1):
                minutes += 1
                faults = sum(map(len, list(self.ledger.faults.values())))
                print(f"{minutes:3} min: {faults} faults; {self.usage.latest()}", flush=True)

    def audit(self):
        for name, server in self.hosts.items():
            if status := server.stop():
                self.ledger.fault("crash", f"the {name} host ended with {status}: {server.log[-400:]}")
            (self.home.path.parent / f"{name}.log").write_text(server.log)
        for figure, detail in self.usage.growth():
            self.ledger.fault(f"growth in {figure}", detail)
        self.ledger.audit_databases(self.home)
        self.ledger.audit_journal(self.home)

    def report(self):
        for group, counts in itertools.groupby(sorted(self.ledger.seen.items()), lambda item: item[0][0]):
            print(f"\n{group}")
            for (_, what), count in counts:
                print(f"  {what:32}{count:10,}")
        print(f"\nMedians, by quarter, at {self.share:.0%} of a core")
        for host, figure, quarters in self.usage.quarters():
            print(f"  {f'{host} host, {figure}':32}", *(f"{statistics.median(each):9.0f}" for each in quarters))
        for kind, details in self.ledger.faults.items():
            print(f"\nFAULT: {kind} ({len(details):,})", *details[:3], sep="\n  ")


def main():
    if sys.platform != "linux":
        sys.exit("the soak reads /proc, so it needs Linux")
    minutes, folder = float(os.environ.get("SOAK_MINUTES", 30)), Path(tempfile.mkdtemp(prefix="toolyard-soak-"))
    # A long soak compiles many versions, which have no place in the tests' cache.
    home = Home(folder / "home", shared_cache=not (is_long := minutes >= 1))
    try:
        soak = Soak(home, minutes * 60, is_long)
        print(f"Soaking {home.path} at {soak.http.url} for {minutes:g} minutes", flush=True)
        soak.run()
        soak.audit()
    finally:
        home.close()
    soak.report()
    if soak.ledger.faults:
        sys.exit(f"\nThe soak failed. Its home and logs are in {folder}")
    shutil.rmtree(folder)
    print("\nThe soak found no fault.")


if __name__ == "__main__":
    main()
