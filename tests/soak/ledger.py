"""What a soak has seen, and whether the databases and the journal agree with it."""

import collections
import contextlib
import json
import sqlite3
import subprocess
import threading

from errands import is_answered_rightly
from harness import receipt

TABLES = {"writes": ("puppet.db", "SELECT value FROM writes"), "posts": ("collections.db", "SELECT title FROM posts")}


class Ledger:
    def __init__(self):
        self.seen, self.faults = collections.Counter(), collections.defaultdict(list)
        self._lock, self._request_ids = threading.Lock(), set()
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
        with self._lock:
            self._request_ids.add(receipt(answer["result"])["request_id"])
            if errand.row:
                table, value = errand.row
                self._rows[table][value] = 0 if errand.fails else 1

    def audit_databases(self, home):
        for table, (file, query) in TABLES.items():
            with contextlib.closing(sqlite3.connect(home.path / "data" / file)) as database:
                stored = collections.Counter(value for (value,) in database.execute(query))
                if (verdict := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                    self.fault("damaged database", f"{file}: {verdict}")
            for value, wanted in self._rows[table].items():
                self.count("Checked afterwards", "rows kept" if wanted else "rows rolled back")
                if stored[value] != wanted:
                    kind = "lost write" if stored[value] < wanted else "stray write"
                    self.fault(kind, f"{table} has {value} {stored[value]} times")

    def audit_journal(self, home):
        verdict = home.run("receipts", "verify", check=False)
        if verdict.returncode:
            self.fault("damaged journal", verdict.stdout + verdict.stderr)
        missing = set(self._request_ids)
        listing = home.command("receipts", "list", "--json", "--kind", "tool_call")
        with subprocess.Popen(listing, stdout=subprocess.PIPE) as entries:
            for line in entries.stdout:
                self.count("Checked afterwards", "journal entries")
                missing.discard(json.loads(line)["receipt"]["request_id"])
        for request_id in missing:
            self.fault("call missing from the journal", request_id)
