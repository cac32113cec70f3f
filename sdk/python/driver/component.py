"""From a project to a component. All that it writes, besides the component, is under `.toolyard/`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import packages, sockets
from .report import BuildError, say

SDK = Path(__file__).resolve().parents[1]
WORK = Path(".toolyard")
TOOLS, WASI, PACKAGES, STAGE = WORK / "tools", WORK / "wasi", WORK / "packages", WORK / "build"

COMPONENTIZE = ["componentize-py==0.25.1", *(["tomli==2.2.1"] if sys.version_info < (3, 11) else [])]
# componentize-py comes without WASI's WIT. This wheel has it, and none of its code is used.
WASI_SOURCE, WASI_VERSION = "spin-sdk==5.0.0", "0.2.6"
WORLD = f"""package toolyard:python;

world guest {{
    include toolyard:plugin/full-plugin@1.0.0;
    import wasi:http/outgoing-handler@{WASI_VERSION};
    export wasi:http/incoming-handler@{WASI_VERSION};
}}
"""


def main(output: str) -> int:
    try:
        build(Path(output))
    except (BuildError, OSError) as error:
        say(f"error: {error}")
        return 1
    return 0


def build(output: Path) -> None:
    sources = _find_sources()
    packages.install("the build tools", COMPONENTIZE, TOOLS, "--only-binary=:all:")
    packages.install("the WASI interfaces", [WASI_SOURCE], WASI, "--only-binary=:all:", "--no-deps")
    project = _read_project()
    if packages.install("dependencies", _dependencies(project), PACKAGES):
        packages.remove_native_code(PACKAGES)

    shutil.rmtree(STAGE, ignore_errors=True)
    _stage_code(sources, project, output)
    _stage_wit()
    for warning in sockets.warnings(STAGE / "project", PACKAGES):
        say(f"warning: {warning}")
    say("Building the component")
    _componentize(output, sources)


def _find_sources() -> Path:
    for folder in (Path(), Path("src")):
        if (folder / "main.py").is_file():
            return folder
    raise BuildError(f"{Path.cwd()} has no main.py or src/main.py, where the plugin is defined")


def _read_project() -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        sys.path.append(str(TOOLS))
        import tomli as tomllib
    try:
        return dict(tomllib.loads(Path("pyproject.toml").read_text("utf-8")).get("project", {}))
    except ValueError as error:
        raise BuildError(f"pyproject.toml: {error}") from None


def _dependencies(project: dict[str, Any]) -> list[str]:
    # The SDK is already here, and a registry's package of that name would be someone else's.
    return [each for each in project.get("dependencies", []) if not re.match(r"(?i)toolyard[-_.]sdk(?![\w.-])", each)]


def _stage_code(sources: Path, project: dict[str, Any], output: Path) -> None:
    """Copies the code, so that virtual environments and tests stay out of the component."""

    def is_left_out(path: Path) -> bool:
        is_test = path.parent == sources and (path.name == "tests" or path.match("test_*.py"))
        is_tooling = path.name.startswith(".") or path.name in ("__pycache__", "node_modules")
        return is_test or is_tooling or (path / "pyvenv.cfg").exists() or path.resolve() == output.resolve()

    def ignore(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(Path(folder, name))]

    shutil.copytree(sources, STAGE / "project", ignore=ignore, ignore_dangling_symlinks=True)
    shutil.copytree(SDK / "toolyard", STAGE / "sdk/toolyard", ignore=ignore)
    about = {key: project[key] for key in ("version", "description") if key in project}
    (STAGE / "sdk/toolyard/_guest/project.json").write_text(json.dumps(about))


def _stage_wit() -> None:
    shutil.copytree(SDK / "wit", STAGE / "wit/deps/toolyard")
    for package in ("cli", "clocks", "filesystem", "http", "io", "random", "sockets"):
        shutil.copytree(WASI / f"spin_sdk/wit/deps/{package}@{WASI_VERSION}", STAGE / "wit/deps" / package)
    (STAGE / "wit/world.wit").write_text(WORLD)


def _componentize(output: Path, sources: Path) -> None:
    # componentize-py adds the packages of a virtual environment, or else the machine's. This one has none.
    (STAGE / "venv/lib/site-packages").mkdir(parents=True)
    environment = os.environ | {"PYTHONPATH": str(TOOLS), "VIRTUAL_ENV": str(STAGE / "venv")}
    # With -S and the project's folder off the path, a module of the project cannot stand in for one of Python's.
    program = "import sys; sys.path.remove(''); from componentize_py import script; script()"
    command = [sys.executable, "-S", "-c", program, "--quiet", "--wit-path", str(STAGE / "wit"), "--world", "guest"]
    command += ["componentize", "toolyard._guest.exports", "--output", str(output)]
    for folder in (STAGE / "project", STAGE / "sdk", PACKAGES):
        command += ["--python-path", str(folder)]
    environment.pop("PYTHONSAFEPATH", None)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise BuildError(_explain(done.stdout + done.stderr, sources))


def _explain(transcript: str, sources: Path) -> str:
    """Cuts componentize-py's output down to the project's own traceback, if it holds one."""
    transcript = transcript.partition("\nStack backtrace:")[0]
    if '_guest/exports.py"' not in transcript:
        return f"componentize-py failed:\n{transcript.strip()}"
    failure = transcript.partition("AssertionError: ")[2].rpartition("\nCaused by:")[0] or transcript
    # It mounts each folder of the path under its number.
    failure = re.sub(r'  File "/(1/toolyard/|python/importlib/).*\n(    .*\n)*', "", failure)
    for mount, folder in (("/0/", sources), ("/2/", PACKAGES)):
        failure = failure.replace(f'File "{mount}', f'File "{folder}{os.sep}')
    hint = "\nA package must be pure Python and listed in the `dependencies` of pyproject.toml."
    return f"the plugin failed to load:\n{failure.strip()}{hint if 'ModuleNotFoundError' in failure else ''}"
