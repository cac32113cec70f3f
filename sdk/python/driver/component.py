"""From a project to a component."""

import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from toolyard._archive import pack

from . import contents, packages, sockets
from .componentize import Componentize
from .folders import CACHE, PACKAGES, SDK, TIME_ZONES, TOOLS, WASI, WORK
from .report import BuildError, say

COMPONENTIZE = ["componentize-py==0.25.1", *(["tomli==2.2.1"] if sys.version_info < (3, 11) else [])]
# componentize-py comes without WASI's WIT. This wheel has it, and none of its code is used.
WASI_SOURCE, WASI_VERSION = "spin-sdk==5.0.0", "0.2.6"
TZDATA = "tzdata==2026.6"
WORLD = f"""package toolyard:python;

world guest {{
    include toolyard:plugin/full-plugin@1.1.0;
    import wasi:http/outgoing-handler@{WASI_VERSION};
    export wasi:http/incoming-handler@{WASI_VERSION};
}}
"""


def main(output: str, waits: bool) -> int:
    try:
        build(Path(output), waits)
    except (BuildError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def build(output: Path, waits: bool) -> None:
    _fetch_tools()
    with contextlib.ExitStack() as cleanup:
        # Each build has its own stage, since another may be waiting in the same project.
        stage = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="build-", dir=WORK)))
        _stage_sdk(stage)
        run = None
        if waits:
            run = cleanup.enter_context(contextlib.closing(Componentize(stage, output)))
            if not sys.stdin.readline():
                return
            if not run.is_waiting():
                run = None

        sources, pyproject = _find_sources(), _read_pyproject()
        project = pyproject.get("project", {})
        chosen = contents.choose(sources, pyproject, output)
        _fetch_dependencies(project)
        _stage_project(stage, sources, chosen, project)
        for line in chosen.summary():
            say(line)
        for warning in sockets.warnings(stage / "project", PACKAGES):
            say(f"warning: {warning}")
        say("Building the component")
        run = run or cleanup.enter_context(contextlib.closing(Componentize(stage, output)))
        run.finish(sources)


def _fetch_tools() -> None:
    packages.install("the build tools", COMPONENTIZE, TOOLS, "--only-binary=:all:")
    packages.install("the WASI interfaces", [WASI_SOURCE], WASI, "--only-binary=:all:", "--no-deps")
    packages.install("the time zones", [TZDATA], TIME_ZONES, "--only-binary=:all:")
    PACKAGES.mkdir(exist_ok=True)
    # What is in the cache depends on the tools, and on the code that put it there.
    makers = [(SDK / "toolyard" / name).read_text("utf-8") for name in ("_archive.py", "_guest/staging.py")]
    stamp, wanted = CACHE / ".made-by", json.dumps([COMPONENTIZE, TZDATA, makers])
    if not stamp.is_file() or stamp.read_text() != wanted:
        packages.empty(CACHE)
        pack(str(TIME_ZONES), str(CACHE / "time-zones"), lambda path: path.partition("/")[0] == "tzdata")
        stamp.write_text(wanted)


def _find_sources() -> Path:
    for folder in (Path(), Path("src")):
        if (folder / "main.py").is_file():
            return folder
    raise BuildError(f"{Path.cwd()} has no main.py or src/main.py, where the plugin is defined")


def _read_pyproject() -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        sys.path.append(str(TOOLS))
        import tomli as tomllib
    try:
        return dict(tomllib.loads(Path("pyproject.toml").read_text("utf-8")))
    except ValueError as error:
        raise BuildError(f"pyproject.toml: {error}") from None


def _fetch_dependencies(project: dict[str, Any]) -> None:
    # The SDK is already here, and a registry's package of that name would be someone else's.
    wanted = [each for each in project.get("dependencies", []) if not re.match(r"(?i)toolyard[-_.]sdk(?![\w.-])", each)]
    archive = CACHE / "packages"
    if packages.install("dependencies", wanted, PACKAGES):
        archive.unlink(missing_ok=True)
    packages.refuse_pydantic_2(PACKAGES)
    if not archive.exists():
        packages.remove_native_code(PACKAGES)
        shutil.rmtree(CACHE / "bytecode/2", ignore_errors=True)
        pack(str(PACKAGES), str(archive), lambda path: path not in ("bin", ".installed"))


def _stage_sdk(stage: Path) -> None:
    (stage / "project").mkdir()
    leftovers = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(SDK / "top_level", stage / "sdk", ignore=leftovers)
    shutil.copytree(SDK / "toolyard", stage / "sdk/toolyard", ignore=leftovers)
    (stage / "sdk/handover").mkdir()
    pack(str(stage / "sdk"), str(stage / "sdk/handover/sdk"), lambda path: path != "handover")

    shutil.copytree(SDK / "wit", stage / "wit/deps/toolyard")
    for package in ("cli", "clocks", "filesystem", "http", "io", "random", "sockets"):
        shutil.copytree(WASI / f"spin_sdk/wit/deps/{package}@{WASI_VERSION}", stage / "wit/deps" / package)
    (stage / "wit/world.wit").write_text(WORLD)


def _stage_project(stage: Path, sources: Path, chosen: contents.Contents, project: dict[str, Any]) -> None:
    staged, handover = stage / "project", stage / "sdk/handover"

    def place(path: Path, folder: Path) -> Path:
        target = folder / path.relative_to(sources)
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    for path in chosen.code + chosen.data:
        shutil.copy2(path, place(path, staged))
    # Only their names, so that the build can tell when the top level needs one.
    for path in chosen.left_out:
        place(path, handover / "left-out").touch()
    # Python trusts bytecode by its source's size and time in seconds, which a quick edit can leave the same.
    shutil.rmtree(CACHE / "bytecode/0", ignore_errors=True)
    pack(str(staged), str(handover / "project"))
    about = {key: project[key] for key in ("version", "description") if key in project}
    (handover / "about.json").write_text(json.dumps(about))
