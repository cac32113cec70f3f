"""Runs a command on a pseudo-terminal, as a person would."""

import contextlib
import os
import pty
import subprocess
import termios
import threading

from support.harness import PATIENCE, eventually


class Terminal:
    def __init__(self, home, *args, env=None):
        self._keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        env = os.environ | {"TERM": "xterm"} | (env or {})
        self.process = subprocess.Popen(home.command(*args), stdin=device, stdout=device, stderr=device, env=env)
        os.close(device)
        home.servers.append(self)
        self._shown = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        # Reading fails once the command has closed its side.
        with contextlib.suppress(OSError):
            while piece := os.read(self._keyboard, 4096):
                self._shown += piece

    @property
    def screen(self):
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def type(self, line):
        os.write(self._keyboard, f"{line}\n".encode())

    def answer(self, question, line):
        eventually(lambda: question in self.screen)
        self.type(line)
        return self

    def finish(self, status=0):
        """All that the command has shown, once it has ended with this status."""
        assert self.process.wait(2 * PATIENCE) == status, self.screen
        self._reader.join(PATIENCE)
        return self.screen

    def kill(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)


def on_terminal(home, *args, status=0, env=None):
    return Terminal(home, *args, env=env).finish(status)
