"""The applications in tests/applications, run on a database that collections also serves."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.harness import CACHE, NODE, ROOT, run_program

FOLDER = ROOT / "tests/applications"
# Prisma would otherwise ask its makers for the newest version.
ENV = {"PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}", "CHECKPOINT_DISABLE": "1"}


def run(*command, cwd, **env):
    return run_program(*command, cwd=cwd, env=ENV | env, stdin=subprocess.DEVNULL).stdout


def django(database, *arguments):
    return json.loads(run(sys.executable, "app.py", *arguments, cwd=FOLDER / "django", DATABASE=str(database.grant)))


def installed(name, *commands):
    """A copy of a Node application with its locked packages, after `commands`. It is kept between runs."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted((FOLDER / name).glob("*.*"))))
    folder = Path(f"{CACHE}-applications") / f"{name}-{digest.hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "state").open("a") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        if not os.fstat(state.fileno()).st_size:
            shutil.copytree(FOLDER / name, folder, dirs_exist_ok=True)
            for command in [["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], *commands]:
                run(*command, cwd=folder)
            state.write("installed")
    return folder


def node_application(folder, database, **env):
    return lambda *arguments: json.loads(run(NODE, "app.js", database.path, *arguments, cwd=folder, **env))


def drizzle(database):
    return node_application(installed("drizzle"), database)


def prisma(database, timestamps):
    """Also makes the tables."""
    command = [NODE, "node_modules/prisma/build/index.js"]
    folder = installed("prisma", [*command, "generate", "--no-hints"])
    options = {"cwd": folder, "env": os.environ | ENV | {"DATABASE": str(database.path)}, "text": True}
    with subprocess.Popen([*command, "db", "push", "--skip-generate"], stdout=subprocess.PIPE, **options) as push:
        # With its WebAssembly engine, the command does not end when it is done.
        is_pushed = any("now in sync" in line for line in push.stdout)
        push.kill()
    assert is_pushed
    return node_application(folder, database, TIMESTAMPS=timestamps)
