"""What a soak has seen, and whether the databases and the journal agree with it."""

import collections
import contextlib
import json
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


class Ledger:
    def __init__(self):
        self.seen, self.faults = collections.Counter(), collections.defaultdict(list)
        self._lock = threading.Lock()
        # When each answered call was made, by its request id.
        self._calls = {}
        # For each table, how often each value must be in it.
        self._rows = {table: {} for table in TABLES}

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

    def expect_revoked(self, errand, effects):
        """What the receipt says of a revoked call's effects must be true."""
        self.count("Calls that were revoked", f"effects: {effects}")
        if errand.row and effects != "unknown":
            self.expect_row(*errand.row, times=int(effects == "some"))

    def audit_databases(self, folder):
        for table, (file, query) in TABLES.items():
            with contextlib.closing(sqlite3.connect(folder / file)) as database:
                stored = collections.Counter(value for (value,) in database.execute(query))
                if (verdict := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                    self.fault("damaged database", f"{file}: {verdict}")
            for value, wanted in self._rows[table].items():
                self.count("Checked afterwards", "rows kept" if wanted else "rows rolled back")
                if stored[value] != wanted:
                    kind = "lost write" if stored[value] < wanted else "stray write"
                    self.fault(kind, f"{table} has {value} {stored[value]} times")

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
