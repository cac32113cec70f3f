"""The soak passes on a sound host, and reports each kind of fault that it is there to find."""

import contextlib
import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.harness import BINARY, ROOT, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

SECONDS = 6


def soak(folder, *flags):
    command = [sys.executable, ROOT / "tests/soak/run.py", "--minutes", str(SECONDS / 60), *flags]
    return subprocess.Popen(command, env=os.environ | {"TMPDIR": str(folder)}, stdout=subprocess.PIPE, text=True)


def test_a_short_soak_under_a_memory_cap_has_every_upset_and_finds_no_fault(tmp_path):
    report = (run := soak(tmp_path, "--memory", "1GiB")).communicate()[0]
    assert run.returncode == 0, report
    for line in [
        "HTTP",
        "HTTP, in a batch",
        "stdio",
        "rows kept",
        "keys revoked",
        "journals pruned",
        "floods of refused calls",
        "grants revoked under a queue",
        "databases locked",
        "Clients that vanished",
    ]:
        assert re.search(rf"^ *{line}( +[\d,]+)?$", report, re.MULTILINE), report
    assert re.search(r"^Peaks .* 1024 MiB .*\n +HTTP host, MiB resident +\d+$", report, re.MULTILINE), report
    assert list(tmp_path.iterdir()) == []


def test_the_soak_notices_what_is_done_behind_its_back(tmp_path):
    with soak(tmp_path, "--upsets", "edit_the_config") as run, contextlib.ExitStack() as stack:
        home, url = re.match(r"Soaking (.*) at (\S+)", run.stdout.readline()).groups()
        start, data = time.monotonic(), Path(home, "data")
        token = subprocess.check_output([BINARY, "--home", home, "key", "create", "leak"], text=True).strip()

        posts = stack.enter_context(
            contextlib.closing(sqlite3.connect(data / "collections.db", 60, isolation_level=None))
        )
        eventually(lambda: posts.execute("SELECT 1 FROM sqlite_schema WHERE name = 'posts'").fetchone())
        eventually(lambda: posts.execute("DELETE FROM posts").rowcount)
        posts.execute("CREATE TRIGGER refuse BEFORE INSERT ON posts BEGIN SELECT raise(ABORT, 'no'); END")
        with min((data / "journal").glob("*.*.jsonl")).open("r+b") as segment:
            segment.write(b"#")
        Path(home).with_name("forbidden").joinpath("landed").touch()

        # Unfinished requests hold descriptors and memory, as a leak would.
        time.sleep(max(0, start + SECONDS * 0.45 - time.monotonic()))
        head = (
            f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: 1000001\r\n\r\n"
        )
        with contextlib.ExitStack() as leak:
            for _ in range(100):
                connection = leak.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
                connection.sendall(head.encode() + bytes(1_000_000))
            time.sleep(max(0, start + SECONDS + 0.5 - time.monotonic()))
        report = run.communicate()[0]

    found = set(re.findall(r"^FAULT: (.*) \(", report, re.MULTILINE))
    assert run.returncode == 1
    assert found >= {"wrong answer", "lost write", "revoked write", "damaged journal"}
    assert found >= {"growth in descriptors", "growth in MiB resident"}
