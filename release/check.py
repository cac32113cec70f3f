"""Installs Toolyard in each way that users can, outside the checkout, and runs what was installed."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import crates
from dist import COMPLETIONS
from installed import check_command, check_self_contained
from packaging.version import Version
from uv import find_uv_bin
from workspace import LICENSES, NOTICES, ROOT, VERSION, ReleaseError, require, run


@dataclass
class Release:
    """What the checks share."""

    dist: Path
    plugin: Path
    scratch: Path

    @property
    def target(self) -> Path:
        return self.scratch / "target"

    @cached_property
    def env(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if not name.startswith("TOOLYARD_")} | {
            "CARGO_TARGET_DIR": str(self.target),
            "CARGO_INCREMENTAL": "0",
            "CARGO_PROFILE_DEV_DEBUG": "0",
        }

    def packed(self, pattern: str) -> Path:
        found = list(self.dist.glob(pattern))
        require(len(found) == 1, f"{self.dist} holds {len(found)} files like {pattern}, not one; run `make dist`")
        return found[0]

    @property
    def wheel(self) -> Path:
        return self.packed(f"toolyard-{Version(VERSION)}-*linux*_{platform.machine()}.whl")

    @contextmanager
    def clone(self) -> Iterator[Path]:
        """The last commit, in a folder that is gone afterwards, as are cargo's own copies of it."""
        clone = Path(tempfile.mkdtemp(prefix="toolyard-clone-", dir=self.scratch))
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        try:
            run("git", "clone", "--quiet", ROOT, clone)
            yield clone
        finally:
            for copy in [clone, *cargo_home.glob(f"git/*/{clone.name}-*")]:
                shutil.rmtree(copy)


def cargo_install(release: Release, folder: Path) -> None:
    with release.clone() as clone:
        install = ["cargo", "install", "--locked", "--git", clone.as_uri(), "toolyard-cli"]
        run(*install, "--root", folder, cwd=folder, env=release.env)
    check_command([folder / "bin/toolyard"], release.plugin, folder, release.env)


def archive(release: Release, folder: Path) -> None:
    file = release.packed(f"toolyard-{VERSION}-{platform.machine()}-linux.tar.gz")
    run("tar", "-xzf", file, cwd=folder)
    tree = folder / file.name.removesuffix(".tar.gz")
    for name in [*LICENSES, NOTICES, *(f"completions/{name}" for name in COMPLETIONS.values())]:
        require((tree / name).is_file(), f"the archive has no {name}")
    check_self_contained(tree / "toolyard")
    check_command([tree / "toolyard"], release.plugin, folder, release.env)


def uvx(release: Release, folder: Path) -> None:
    env = release.env | {"UV_CACHE_DIR": str(folder / "cache"), "UV_TOOL_DIR": str(folder / "tools"), "UV_OFFLINE": "1"}
    program = Path(find_uv_bin()).with_name("uvx")
    check_command([program, "--from", release.wheel, "toolyard"], release.plugin, folder, env)


def pipx(release: Release, folder: Path) -> None:
    env = release.env | {f"PIPX_{name}": str(folder / name.lower()) for name in ["HOME", "BIN_DIR", "MAN_DIR"]}
    run(sys.executable, "-m", "pipx", "install", release.wheel, cwd=folder, env=env)
    check_command([folder / "bin_dir/toolyard"], release.plugin, folder, release.env)


def packaged_crates(release: Release, folder: Path) -> None:
    with release.clone() as clone:
        packages = crates.package(clone, release.target, release.env)
    crates.check_packages(packages, folder, release.target, release.env)


# Those that compile come last.
CHECKS: dict[str, Callable[[Release, Path], None]] = {
    "archive": archive,
    "uvx": uvx,
    "pipx": pipx,
    "crates": packaged_crates,
    "cargo-install": cargo_install,
}


def outcome(name: str, release: Release) -> str:
    print(f"== {name}", flush=True)
    (release.scratch / name).mkdir()
    try:
        CHECKS[name](release, release.scratch / name)
    except ReleaseError as error:
        return f"FAILED: {error}"
    return "ok"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dist", type=Path, help="the folder that dist.py wrote to")
    parser.add_argument("plugin", type=Path, help="the built echo.wasm, to drop into each home")
    parser.add_argument("checks", nargs="*", metavar="check", help=f"any of {', '.join(CHECKS)}; by default, all")
    parser.add_argument("--builds", type=Path, help="a folder of its own in which cargo's work outlasts the run")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.checks if name not in CHECKS]:
        parser.error(f"there is no check `{unknown[0]}`; the checks are {', '.join(CHECKS)}")
    if not arguments.plugin.is_file():
        parser.error(f"{arguments.plugin} is missing; run `make guests`")

    with tempfile.TemporaryDirectory(prefix="toolyard-check-") as scratch:
        release = Release(arguments.dist.resolve(), arguments.plugin.resolve(), Path(scratch))
        if arguments.builds:
            # Cargo caches packaged crates by this path and their version, so each run needs a new path.
            arguments.builds.mkdir(parents=True, exist_ok=True)
            release.target.symlink_to(arguments.builds.resolve())
        outcomes = {name: outcome(name, release) for name in CHECKS if name in (arguments.checks or CHECKS)}
    print(*(f"{name:14} {said}" for name, said in outcomes.items()), sep="\n")
    sys.exit(set(outcomes.values()) != {"ok"})


if __name__ == "__main__":
    main()
