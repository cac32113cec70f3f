"""Gathers the licence texts of the crates that are linked into the binary and its bundled plugins."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from workspace import GUEST_TARGET, ROOT, ReleaseError, run

LICENSE_FILE = re.compile(r"(?i)((un)?licen[cs]e|copying|copyright|notice)(?!.*\.(rs|py|sh|html|json|toml|ya?ml)$)")
NOT_LINKED = {".github", "benches", "examples", "tests"}
PREFACE = """\
Toolyard's binary and the plugins inside it are built from the crates below, unchanged.
The source of each is at https://crates.io/crates/NAME/VERSION.

They also hold Rust's standard library (MIT OR Apache-2.0), parts of wasi-libc (Apache-2.0 WITH
LLVM-exception OR Apache-2.0 OR MIT) and SQLite, which is in the public domain.
"""


@dataclass(frozen=True, order=True)
class Crate:
    name: str
    version: str
    license: str
    authors: str
    repository: str | None
    folder: Path

    def shipped_texts(self) -> list[str]:
        """Its licence files, with those of the code that it vendors."""
        files = (file for file in self.folder.rglob("*") if LICENSE_FILE.match(file.name) and file.is_file())
        linked = (file for file in files if NOT_LINKED.isdisjoint(file.relative_to(self.folder).parts))
        return [file.read_text("utf-8", "replace").strip("\n") for file in sorted(linked)]


def linked_into(packages: list[str], target: str) -> set[Crate]:
    """The outside crates in these packages. Macros and build scripts run at build time, so are left out."""
    selection = [f"--target={target}", *(f"--package={package}" for package in packages)]
    tree = run("cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", *selection)
    wanted = set(re.findall(r"(?m)^(\S+) v(\S+)", tree))
    metadata = json.loads(run("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={target}"))
    return {
        Crate(
            package["name"],
            package["version"],
            package["license"] or "see its text",
            ", ".join(package["authors"]) or f"the authors of {package['name']}",
            package["repository"],
            Path(package["manifest_path"]).parent,
        )
        for package in metadata["packages"]
        if package["source"] and (package["name"], package["version"]) in wanted
    }


def standard_text(crate: Crate, shipped: dict[Crate, list[str]]) -> str:
    """The terms of a crate that names its licence but was published without the text."""
    for other, texts in shipped.items():
        if crate.repository and (other.repository, other.license) == (crate.repository, crate.license) and texts:
            return "\n\n".join(texts)
    if "MIT" in re.split(r" OR |/", crate.license):
        ours = (ROOT / "LICENSE-MIT").read_text()
        return f"Copyright (c) {crate.authors}\n\n{ours[ours.index('Permission is hereby') :].strip()}"
    # Apache's text names no holder, so another crate's copy is as good.
    if crate.license.startswith("Apache-2.0"):
        for other, texts in shipped.items():
            if other.license == crate.license and len(texts) == 1:
                return texts[0]
    raise ReleaseError(f"{crate.name} has no text of its licence, {crate.license}; give it one in release/notices.py")


def notices(target: str) -> str:
    """Each text once, under the crates that it covers."""
    plugins = [manifest.parent.name for manifest in ROOT.glob("plugins/*/Cargo.toml")]
    crates = linked_into(["toolyard-cli"], target) | linked_into(plugins, GUEST_TARGET)
    shipped = {crate: crate.shipped_texts() for crate in sorted(crates)}
    covered: dict[str, list[Crate]] = defaultdict(list)
    for crate, texts in shipped.items():
        for text in dict.fromkeys(texts or [standard_text(crate, shipped)]):
            covered[text].append(crate)
    sections = [PREFACE]
    for text, users in covered.items():
        names = "\n".join(f"{crate.name} {crate.version} ({crate.license})" for crate in users)
        sections.append(f"{'=' * 80}\n{names}\n{'-' * 80}\n\n{text}\n")
    return "\n".join(sections)
