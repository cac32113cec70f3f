"""Packs a built `toolyard` into an archive and a wheel, and prints their paths."""

import argparse
import json
import platform
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from notices import notices
from packaging.version import Version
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
    path.write_text(text, "utf-8")


def copy_binary(binary: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(binary, folder / "toolyard").chmod(0o755)


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Leaves the builder's account and umask out of the archive."""
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def pack_archive(binary: Path, licenses: dict[str, str], scratch: Path) -> Path:
    tree = scratch / f"toolyard-{VERSION}-{platform.machine()}-linux"
    copy_binary(binary, tree)
    for name, text in licenses.items():
        write(tree / name, text)
    for shell, name in COMPLETIONS.items():
        write(tree / "completions" / name, run(binary, "completions", shell))
    archive = scratch / f"{tree.name}.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(tree, tree.name, filter=anonymous)
    return archive


def pack_wheel(binary: Path, licenses: dict[str, str], scratch: Path) -> Path:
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
    tag = f"py3-none-linux_{platform.machine()}"
    write(info / "WHEEL", f"Wheel-Version: 1.0\nGenerator: toolyard\nRoot-Is-Purelib: false\nTag: {tag}\n")
    run(sys.executable, "-m", "wheel", "pack", tree, "--dest-dir", scratch)
    return retag(scratch / f"toolyard-{version}-{tag}.whl")


def retag(wheel: Path) -> Path:
    """Gives the wheel the oldest platform that has every library and symbol that the binary needs."""
    audit = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    tag = audit["overall_tag"]
    require(not tag.startswith("linux_"), f"the binary fits no manylinux platform: {json.dumps(audit)}")
    renamed = run(sys.executable, "-m", "wheel", "tags", "--remove", f"--platform-tag={tag}", wheel)
    return wheel.with_name(renamed.strip())


def pack(binary: Path, out: Path) -> list[Path]:
    require(sys.platform == "linux", "releases are packed on Linux only; elsewhere, use `cargo install`")
    found = run(binary, "--version").strip()
    require(found == f"toolyard {VERSION}", f"{binary} is `{found}`, but the checkout is {VERSION}; run `make build`")
    licenses = {name: (ROOT / name).read_text("utf-8") for name in LICENSES} | {NOTICES: notices()}
    with tempfile.TemporaryDirectory() as scratch:
        packed = [step(binary, licenses, Path(scratch)) for step in (pack_archive, pack_wheel)]
        out.mkdir(parents=True, exist_ok=True)
        # An earlier wheel of this version may have another tag, and so would not be overwritten.
        for earlier in out.glob(f"toolyard-{Version(VERSION)}-*.whl"):
            earlier.unlink()
        return [shutil.copyfile(file, out / file.name) for file in packed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the built toolyard")
    parser.add_argument("out", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    try:
        print(*pack(arguments.binary.resolve(), arguments.out), sep="\n")
    except ReleaseError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
