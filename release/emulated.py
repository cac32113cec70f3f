"""Runs the main job and the journal's tests on the Arm build under qemu, and on the Windows build under Wine."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import main_job
from platforms import Platform
from workspace import ReleaseError, require

# The host starts itself to compile a plugin, so the kernel must hand Arm programs to qemu by itself.
EMULATORS: dict[str, list[str]] = {"aarch64-unknown-linux-gnu": [], "x86_64-pc-windows-gnu": ["wine"]}
TESTED_CRATES = ["toolyard-disk", "toolyard-store", "toolyard-journal"]
# Wine puts off removing a file until it is closed, so a writer there cannot see that its file has been removed.
SKIPPED_UNDER_WINE = ["--skip", "a_removed_segment_is_reported"]


def check(platform: Platform, dist: Path, plugin: Path) -> None:
    emulator = EMULATORS[platform.triple]
    archives = list(dist.glob(f"{platform.archive_name}.*"))
    require(len(archives) == 1, f"{dist} has no {platform.archive_name}; run `make dist`")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(archives[0], scratch)
        main_job.check([*emulator, str(Path(scratch, platform.archive_name, platform.program))], plugin)
    runner = f"target.{platform.triple}.runner={['env', *emulator]}"
    packages = [f"--package={name}" for name in TESTED_CRATES]
    skipped = SKIPPED_UNDER_WINE if platform.system == "windows" else []
    print(platform.cargo("test", "--lib", "--config", runner, *packages, "--", *skipped))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dist", type=Path, help="the folder that dist.py wrote to")
    parser.add_argument("plugin", type=Path, help="the built echo.wasm")
    parser.add_argument("--only", choices=EMULATORS, help="check this target alone")
    arguments = parser.parse_args()
    # qemu's default processor has vector extensions that are very slow to emulate, and glibc uses them.
    os.environ.setdefault("QEMU_CPU", "neoverse-n1")
    try:
        for triple in [arguments.only] if arguments.only else EMULATORS:
            check(Platform(triple), arguments.dist, arguments.plugin)
            print(f"{triple}: ok", flush=True)
    except ReleaseError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
