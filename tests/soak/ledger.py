"""What a soak has seen, and whether the stored rows and the journal agree with it."""

import collections
import contextlib
import json
import os
import sqlite3
import subprocess
import threading
import time
from datetime import datetime

from errands import is_answered_rightly

from support.harness import receipt

# Each table's file, from the soak's folder, and its values.
TABLES = {
    "writes": ("home/data/puppet.db", "SELECT value FROM writes"),
    "posts": ("home/data/collections.db", "SELECT title FROM posts"),
    "orders": ("app/shop.db", "SELECT item FROM orders"),
}
# The servers' tables are folders under `servers`. The component makes a file for each value, and the others a line.
SERVER_TABLES = ["process", "component", "remote"]


def stored(folder, table):
    """The values that a table has now."""
    if table in TABLES:
        file, query = TABLES[table]
        with contextlib.closing(sqlite3.connect(folder / file)) as database:
            return [value for (value,) in database.execute(query)]
    if table == "component":
        return os.listdir(folder / "servers/component")
    return (folder / "servers" / table / "lines").read_text().splitlines()


class Ledger:
    def __init__(self):
        self.seen, self.faults = collections.Counter(), collections.defaultdict(list)
        self._lock = threading.Lock()
        # When each answered call was made, by its request id.
        self._calls = {}
        # For each table, how often each value must be in it.
        self._rows = {table: {} for table in [*TABLES, *SERVER_TABLES]}

    def count(self, group, what):
        with self._lock:
            self.seen[group, what] += 1

    def fault(self, kind, detail):
        with self._lock:
            self.faults[kind].append(str(detail)[:600])

    def check(self, way, errand, who, sent, answer):
        self.count("Answers, by way in", way)
        self.count("Answers, by kind", errand.kind)
        if not is_answered_rightly(errand, who, sent, answer):
            return self.fault("wrong answer", f"{errand.kind} by {who} over {way} got {answer}")
        self.expect_entry(answer["result"])
        if errand.row:
            self.expect_row(*errand.row, times=0 if errand.fails else 1)

    def expect_entry(self, result):
        with self._lock:
            self._calls[receipt(result)["request_id"]] = datetime.fromisoformat(receipt(result)["at"])

    def expect_row(self, table, value, times=1):
        with self._lock:
            self._rows[table][value] = times

    def expect_stopped(self, group, errand, effects):
        """What the receipt says of a stopped call's effects must be true."""
        self.count(group, f"effects: {effects}")
        if errand.row and effects != "unknown":
            self.expect_row(*errand.row, times=int(effects == "some"))

    def audit_databases(self, folder):
        for file, _ in TABLES.values():
            with contextlib.closing(sqlite3.connect(folder / file)) as database:
                if (verdict := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                    self.fault("damaged database", f"{file}: {verdict}")

    def audit_rows(self, folder):
        for table, rows in self._rows.items():
            found = collections.Counter(stored(folder, table))
            # Even a call whose effects are unknown may not run twice.
            for value in found.keys() - rows.keys():
                if found[value] > 1:
                    self.fault("stray write", f"{table} has {value} {found[value]} times")
            for value, wanted in rows.items():
                self.count("Checked afterwards", "rows kept" if wanted else "rows rolled back")
                if found[value] != wanted:
                    kind = "lost write" if found[value] < wanted else "stray write"
                    self.fault(kind, f"{table} has {value} {found[value]} times")

    def audit_children(self, children):
        """Their hosts have ended."""
        if not children.last_seen:
            self.fault("no child process to check", "the hosts had none when they ended")
        for survivor in children.end_survivors():
            self.fault("child process outlived its host", survivor)
        self.count("Checked afterwards", "audits of child processes")

    def audit_revoked_writes(self, folder):
        for path in folder.iterdir():
            self.fault("revoked write", path)

    def audit_journal(self, home):
        """Every call that has been answered so far is in the journal, which verifies."""
        with self._lock:
            missing = set(self._calls)
        # A running host may still be gathering the last reads.
        deadline = time.monotonic() + 5
        while (missing := missing - journaled_calls(home)) and time.monotonic() < deadline:
            time.sleep(0.1)
        for request_id in missing:
            self.fault("call missing from the journal", request_id)
        verdict = home.run("receipts", "verify", check=False)
        if verdict.returncode:
            self.fault("damaged journal", verdict.stdout + verdict.stderr)
        self.count("Checked afterwards", "audits of the journal")

    def forget_calls_before(self, moment):
        """A prune may now take them."""
        with self._lock:
            self._calls = {request_id: at for request_id, at in self._calls.items() if at >= moment}


def journaled_calls(home):
    listing = home.command("receipts", "list", "--json", "--kind", "tool_call")
    with subprocess.Popen(listing, stdout=subprocess.PIPE) as entries:
        return {json.loads(line)["receipt"]["request_id"] for line in entries.stdout}
