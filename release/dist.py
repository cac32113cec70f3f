"""Packs `toolyard` into an archive and a wheel for each platform, and prints their paths."""

import argparse
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from notices import notices
from packaging.version import Version
from platforms import Platform
from workspace import LICENSES, NOTICES, PACKAGE, ROOT, VERSION, ReleaseError, require, run

# Each under the name that its shell looks for.
COMPLETIONS = {
    "bash": "toolyard.bash",
    "zsh": "_toolyard",
    "fish": "toolyard.fish",
    "powershell": "_toolyard.ps1",
    "elvish": "toolyard.elv",
}
SUMMARY = "An MCP host whose tools are sandboxed WebAssembly components"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", newline="\n")


def copy_binary(binary: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(binary, folder / binary.name).chmod(0o755)


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Leaves the builder's account and umask out of the archive."""
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def pack_archive(platform: Platform, binary: Path, texts: dict[str, str], scratch: Path) -> Path:
    tree = scratch / platform.archive_name
    copy_binary(binary, tree)
    for name, text in texts.items():
        write(tree / name, text)
    if platform.system == "windows":
        return Path(shutil.make_archive(str(tree), "zip", scratch, tree.name))
    archive = scratch / f"{tree.name}.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(tree, tree.name, filter=anonymous)
    return archive


def pack_wheel(platform: Platform, binary: Path, licenses: dict[str, str], scratch: Path) -> Path:
    """A wheel whose one script is the binary itself, so no Python runs when it starts."""
    version = Version(VERSION)
    tree = scratch / "wheel"
    info = tree / f"toolyard-{version}.dist-info"
    copy_binary(binary, tree / f"toolyard-{version}.data/scripts")
    for name, text in licenses.items():
        write(info / "licenses" / name, text)
    metadata = [
        "Metadata-Version: 2.4",
        "Name: toolyard",
        f"Version: {version}",
        f"Summary: {SUMMARY}",
        f"License-Expression: {PACKAGE['license']}",
        *(f"License-File: {name}" for name in licenses),
        "Description-Content-Type: text/markdown",
    ]
    write(info / "METADATA", "\n".join([*metadata, "", (ROOT / "README.md").read_text("utf-8")]))
    tag = f"py3-none-{platform.wheel_tag}"
    write(info / "WHEEL", f"Wheel-Version: 1.0\nGenerator: toolyard\nRoot-Is-Purelib: false\nTag: {tag}\n")
    run(sys.executable, "-m", "wheel", "pack", tree, "--dest-dir", scratch)
    wheel = scratch / f"toolyard-{version}-{tag}.whl"
    return retag(wheel) if platform.system == "linux" else wheel


def retag(wheel: Path) -> Path:
    """Gives the wheel the oldest platform that has every library and symbol that the binary needs."""
    audit = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    tag = audit["overall_tag"]
    require(not tag.startswith("linux_"), f"the binary fits no manylinux platform: {json.dumps(audit)}")
    renamed = run(sys.executable, "-m", "wheel", "tags", "--remove", f"--platform-tag={tag}", wheel)
    return wheel.with_name(renamed.strip())


def pack(platform: Platform, binary: Path, completions: dict[str, str], out: Path) -> list[Path]:
    licenses = {name: (ROOT / name).read_text("utf-8") for name in LICENSES} | {NOTICES: notices(platform.triple)}
    with tempfile.TemporaryDirectory() as scratch:
        archive = pack_archive(platform, binary, licenses | completions, Path(scratch))
        wheel = pack_wheel(platform, binary, licenses, Path(scratch))
        out.mkdir(parents=True, exist_ok=True)
        # An earlier wheel of this version may name another glibc, and so would not be overwritten.
        if platform.system == "linux":
            for earlier in out.glob(f"toolyard-{Version(VERSION)}-*linux*_{platform.processor}.whl"):
                earlier.unlink()
        return [shutil.copyfile(file, out / file.name) for file in (archive, wheel)]


def pack_all(own: Path, targets: list[str], out: Path) -> list[Path]:
    found = run(own, "--version").strip()
    require(found == f"toolyard {VERSION}", f"{own} is `{found}`, but the checkout is {VERSION}; run `make build`")
    completions = {f"completions/{name}": run(own, "completions", shell) for shell, name in COMPLETIONS.items()}
    if not targets:
        return pack(Platform.here(), own, completions, out)
    return [file for target in map(Platform, targets) for file in pack(target, target.build(), completions, out)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the toolyard that was built for this machine")
    parser.add_argument("out", type=Path, help="the folder to write to")
    parser.add_argument("targets", nargs="*", help="Rust targets to build and pack in its place")
    arguments = parser.parse_args()
    try:
        print(*pack_all(arguments.binary.resolve(), arguments.targets, arguments.out), sep="\n")
    except ReleaseError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
