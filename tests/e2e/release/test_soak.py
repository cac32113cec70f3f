"""The soak passes on a sound host, and reports each kind of fault that it is there to find."""

import contextlib
import os
import re
import shlex
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.harness import BINARY, ROOT, eventually, program, save

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

SECONDS = 6
# Stands in for the binary. An HTTP host gets a child that starts many more on a cue, and none ends with the host.
LEAKY_HOST = """#!/bin/sh
case " $* " in *" --http "*)
    (until [ -e {cue} ] || ! kill -0 $$; do sleep 0.05; done; for _ in $(seq 40); do sleep 120 & done; wait) \\
        </dev/null >/dev/null 2>&1 &
esac
exec {binary} "$@"
"""


def soak(folder, *flags, binary=BINARY):
    program("bwrap")
    env = os.environ | {"TMPDIR": str(folder), "TOOLYARD_BIN": str(binary)}
    command = [sys.executable, ROOT / "tests/soak/run.py", "--minutes", str(SECONDS / 60), *flags]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def test_a_short_soak_under_a_memory_cap_has_every_upset_and_finds_no_fault(tmp_path):
    report = (run := soak(tmp_path, "--memory", "1GiB")).communicate()[0]
    assert run.returncode == 0, report
    for line in [
        "HTTP",
        "HTTP, in a batch",
        "stdio",
        *(f"{server} {action}" for server in ("process", "component server", "remote") for action in ("read", "write")),
        "rows kept",
        "audits of child processes",
        "processes killed",
        "remote servers taken away",
        "hosts killed with a process",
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
    leaky, cue = tmp_path / "leaky-host", tmp_path / "cue"
    save(leaky, LEAKY_HOST.format(cue=shlex.quote(str(cue)), binary=shlex.quote(str(BINARY))), 0o755)
    with soak(tmp_path, "--upsets", "edit_the_config", binary=leaky) as run, contextlib.ExitStack() as stack:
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
        with Path(home).with_name("servers").joinpath("remote/lines").open("a") as lines:
            lines.write("twice\n" * 2)

        # Unfinished requests hold descriptors and memory, as a leak would.
        time.sleep(max(0, start + SECONDS * 0.45 - time.monotonic()))
        cue.touch()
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
    assert found >= {"wrong answer", "lost write", "stray write", "revoked write", "damaged journal"}
    assert found >= {"growth in descriptors", "growth in MiB resident", "growth in child processes"}
    assert "child process outlived its host" in found
