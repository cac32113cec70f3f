"""The systems that Toolyard is packed for, and building for one from Linux."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from training import merged_profile, train
from workspace import ROOT, VERSION, require, run

# That of CentOS 7, and the oldest that Rust supports.
OLDEST_GLIBC = "2.17"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
MACOS_TAGS = {"aarch64": "macosx_11_0_arm64", "x86_64": "macosx_10_12_x86_64"}


@dataclass(frozen=True)
class Platform:
    """A Rust target, such as `aarch64-unknown-linux-gnu`."""

    triple: str

    @classmethod
    def here(cls) -> "Platform":
        return cls(run("rustc", "--print", "host-tuple").strip())

    @property
    def processor(self) -> str:
        return self.triple.split("-")[0]

    @property
    def system(self) -> str:
        found = re.findall("linux|windows|darwin", self.triple)
        require(found, f"{self.triple} is not Linux, Windows or macOS")
        return str(found[0]).replace("darwin", "macos")

    @property
    def program(self) -> str:
        return "toolyard.exe" if self.system == "windows" else "toolyard"

    @property
    def archive_name(self) -> str:
        return f"toolyard-{VERSION}-{self.processor}-{self.system}"

    @property
    def wheel_tag(self) -> str:
        """On Linux this is only a start, since the binary's symbols decide."""
        if self.system == "windows":
            return "win_amd64" if self.processor == "x86_64" else "win_arm64"
        return MACOS_TAGS[self.processor] if self.system == "macos" else f"linux_{self.processor}"

    def cargo(self, command: str, *arguments: str, rustc_flags: Sequence[str] = ()) -> str:
        """Runs cargo for this platform, with Zig as the C compiler and the linker."""
        run("rustup", "target", "add", self.triple)
        target = f"{self.triple}.{OLDEST_GLIBC}" if self.system == "linux" else self.triple
        tools = Path(sys.executable).parent
        env = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        if rustc_flags:
            env["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join(rustc_flags)
        return run(tools / "cargo-zigbuild", command, "--release", "--locked", "--target", target, *arguments, env=env)

    def compile(self, *rustc_flags: str, linker: str | None = None) -> Path:
        for_the_command = ["--", f"-Clinker={linker}"] if linker else []
        self.cargo("rustc", "--package", "toolyard-cli", "--bin", "toolyard", *for_the_command, rustc_flags=rustc_flags)
        return TARGET / self.triple / "release" / self.program

    def build(self) -> Path:
        """A binary that this machine can run is built twice: to count what it does in training, and by those counts."""
        require(self.system != "macos", "a macOS binary links Apple's frameworks, so it must be built on macOS")
        if self != Platform.here():
            return self.compile()
        counts = TARGET / "training"
        # Zig's linker lacks an option that the counters need.
        counting = self.compile(f"-Cprofile-generate={counts}", linker="cc")
        shutil.rmtree(counts, ignore_errors=True)
        train(counting)
        return self.compile(f"-Cprofile-use={merged_profile(counts)}")
