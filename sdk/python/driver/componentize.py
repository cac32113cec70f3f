"""Runs componentize-py, which compiles Python, has it import the plugin, and saves its memory.

`toolyard/_guest/staging.py` is the other half of this, and knows the folders by their places in the path.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from .folders import CACHE, PACKAGES, TIME_ZONES, TOOLS
from .report import BuildError

# With -S and the project's folder off the path, a module of the project cannot stand in for one of Python's.
_PROGRAM = "import sys; sys.path.remove(''); from componentize_py import script; script()"


class Componentize:
    """One run. It starts at once, and waits for `finish` before it looks at the project."""

    def __init__(self, stage: Path, output: Path) -> None:
        self._handover, self._transcript = stage / "sdk/handover", stage / "transcript"
        # componentize-py adds the packages of a virtual environment, or else the machine's. This one has none.
        (stage / "venv/lib/site-packages").mkdir(parents=True, exist_ok=True)
        environment = os.environ | {"PYTHONPATH": str(TOOLS), "VIRTUAL_ENV": str(stage / "venv")}
        # If it is stopped, its temporary files go with the stage.
        environment |= dict.fromkeys(["TMPDIR", "TMP"], str(stage.resolve()))
        environment.pop("PYTHONSAFEPATH", None)
        command = [sys.executable, "-S", "-c", _PROGRAM, "--quiet", "--wit-path", str(stage / "wit")]
        command += ["--world", "guest", "componentize", "toolyard_entry", "--output", str(output)]
        for folder in (stage / "project", stage / "sdk", PACKAGES, TIME_ZONES, CACHE):
            command += ["--python-path", str(folder)]
        with self._transcript.open("wb") as transcript:
            self._process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=transcript, stderr=transcript
            )

    def is_waiting(self) -> bool:
        """Lets it get as far as it can without the project, and says whether it is still running."""
        while self._process.poll() is None:
            if (self._handover / "waiting").exists():
                return True
            time.sleep(0.02)
        return False

    def finish(self, sources: Path) -> None:
        (self._handover / "staged").touch()
        if self._process.wait():
            raise BuildError(_explain(self._transcript.read_text("utf-8", "replace"), sources))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def _explain(transcript: str, sources: Path) -> str:
    """Cuts componentize-py's output down to the project's own traceback, if it holds one."""
    transcript = transcript.partition("\nStack backtrace:")[0]
    if "component-init-get-memory" in transcript:
        return (
            "the plugin's packages and what its top level imports take more than 128 MiB, which is the most that "
            "componentize-py can save; list fewer dependencies, or import the largest inside functions"
        )
    if '_guest/exports.py"' not in transcript:
        return f"componentize-py failed:\n{transcript.strip()}"
    failure = transcript.partition("AssertionError: ")[2].rpartition("\nCaused by:")[0] or transcript
    # It mounts each folder of the path under its number.
    failure = re.sub(r'  File "/(1/toolyard|python/importlib/).*\n(    .*\n)*', "", failure)
    for mount, folder in (("/0/", sources), ("/2/", PACKAGES)):
        failure = failure.replace(f'File "{mount}', f'File "{folder}{os.sep}')
    hint = "\nA package must be pure Python and listed in the `dependencies` of pyproject.toml."
    return f"the plugin failed to load:\n{failure.strip()}{hint if 'ModuleNotFoundError' in failure else ''}"
