"""A home's journal as it lies on disk, and the commands that judge it."""

import hashlib
import json
import re
from datetime import UTC, datetime

from support.harness import eventually, receipt, save

NOTE = "a private note"


def folder(home):
    return home.path / "data/journal"


def segments(home):
    return sorted(folder(home).glob("*.*.jsonl"))


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in sorted(folder(home).iterdir()))


def is_seal(line):
    return line.startswith(b'{"kind":"seal"')


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def calls(home, *flags):
    return home.entries("--kind", "tool_call", *flags)


def request_ids(entries):
    return [entry["receipt"]["request_id"] for entry in entries]


def entry_for(home, result):
    """The entry of the call that gave `result`, once it is on disk."""
    wanted = result["_meta"]["toolyard/receipt"]["request_id"]
    return eventually(lambda: [entry for entry in calls(home) if entry["receipt"]["request_id"] == wanted])[0]


def salted_hash(arguments, result):
    """For ASCII names and plain numbers, sorted compact JSON is canonical."""
    answered = {name: result[name] for name in ("content", "structuredContent", "isError") if name in result}
    exchange = {"arguments": arguments, "result": answered, "salt": result["_meta"]["toolyard/salt"]}
    canonical = json.dumps(exchange, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def damage(home, *flags):
    """What `receipts verify` finds. Its exit code must agree."""
    done = home.run("receipts", "verify", *flags, check=False)
    found = re.findall(r"^DAMAGE: (.*)$", done.stdout, re.MULTILINE)
    assert done.returncode == (1 if found else 0), done.stdout + done.stderr
    assert bool(re.search(r"^OK\b", done.stdout, re.MULTILINE)) == (not found), done.stdout
    return found


def boundary():
    """A time after all that has been recorded, and before all that will be."""

    def now():
        return datetime.now(UTC).isoformat(timespec="milliseconds")

    start = now()
    middle = eventually(lambda: (time := now()) > start and time)
    eventually(lambda: now() > middle)
    return middle


def replace_json(path, value):
    save(path, json.dumps(value))


def saved(tmp_path, home, *command):
    """A file with what a `receipts` command prints."""
    (path := tmp_path / command[0]).write_text(home.run("receipts", *command).stdout)
    return path


def remember(server):
    """Has `probe` make a write, and returns the call's id."""
    return receipt(server.call("probe-remember", {"text": NOTE}))["request_id"]


def write_eras(servers):
    """Has the servers write in three eras, and stops them. Returns each era's ids, and the two times between."""
    ids, times = [], []
    for _ in range(3):
        ids.append([remember(server) for server in servers * 2])
        times.append(boundary())
    for server in servers:
        server.stop()
    return ids, times[:2]
