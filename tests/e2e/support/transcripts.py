"""Types a page's `console` blocks at a terminal, and compares what is shown with what the page shows."""

import contextlib
import os
import pty
import re
import subprocess
import termios
import time

from support.doc_blocks import environment
from support.harness import PATIENCE, Home

# What differs from run to run. A page shows one real value, and any other of its form matches.
VARYING = [r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", r"\b[0-9a-f]{8,}\b"]
# Another thread writes the log, so its lines have no fixed place, and pages leave them out.
LOG_LINE = re.compile(r"(?m)^[\d-]{10}T[\d:.]+Z (INFO|WARN) .*\n")


def steps(block):
    """Each command of a block, which starts with `$ ` and may go on after a backslash, and the output under it."""
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block)


def pattern(shown):
    """What the output must be. `…` stands for any part of a line, or for any lines if it is alone."""

    def line(text):
        if text.strip() == "…":
            return r"(?:.*\n)*?"
        parts = re.split(f"({'|'.join([*VARYING, '…'])})", text)
        forms = [next((form for form in VARYING if re.fullmatch(form, part)), ".*") for part in parts[1::2]]
        return "".join(re.escape(part) + form for part, form in zip(parts[::2], [*forms, r"\n"], strict=True))

    return "".join(map(line, shown.splitlines()))


def drawn(output):
    """The text that stays on a terminal, without colours or the progress lines that were erased."""
    lines = [line.rpartition("\r")[2] for line in output.removesuffix("\r\n").split("\r\n") if output]
    return "".join(re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", line).rstrip() + "\n" for line in lines)


class Reader:
    """Someone whose own folder, `/home/me` on a page, is `folder`. `replacing` changes more of the page's text."""

    def __init__(self, folder, env=None, replacing=None):
        self.home = Home(folder / ".local/share/toolyard")
        self.folder, self._variables = folder, folder.with_name("variables.sh")
        self._variables.write_text("")
        self.replacing = {"/home/me": str(folder)} | (replacing or {})
        own = {"HOME": str(folder), "XDG_CONFIG_HOME": "", "XDG_DATA_HOME": "", "TERM": "dumb", "TZ": "UTC"}
        self.env = environment(self.home, own | (env or {}))

    def adapted(self, text):
        for old, new in self.replacing.items():
            text = text.replace(old, new)
        return text

    def type(self, command, seconds=2 * PATIENCE):
        """The exit status and all that is shown. Exported variables carry over, and no question can be answered."""
        screen, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        script = f'. "$0"; trap \'export -p > "$0"\' EXIT\n{command}'
        streams = {"stdin": subprocess.DEVNULL, "stdout": device, "stderr": device}
        shell = ["timeout", str(seconds), "bash", "-o", "pipefail", "-c", script, self._variables]
        with subprocess.Popen(shell, cwd=self.folder, env=self.env, **streams) as process:
            os.close(device)
            output = b""
            # Reading fails once the command has closed its side.
            with open(screen, "rb", buffering=0) as pipe, contextlib.suppress(OSError):
                while piece := pipe.read(4096):
                    output += piece
        return process.returncode, drawn(output.decode())

    def follow(self, *blocks, seconds=2 * PATIENCE):
        """A command must print what the page shows under it. One with nothing under it must succeed."""
        for block in blocks:
            assert steps(block), block
            for command, shown in steps(self.adapted(block)):
                # A read's entry reaches the journal a moment after its answer, sooner than a person can type.
                for _ in range(50 if command.startswith("toolyard receipts") else 1):
                    status, output = self.type(command, seconds)
                    if matches := re.fullmatch(pattern(shown), LOG_LINE.sub("", output)) if shown else status == 0:
                        break
                    time.sleep(0.1)
                assert matches, f"$ {command}\n{output}\nwhere the page has:\n{shown}"
