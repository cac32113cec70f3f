"""A home on a small file system of its own, which a test can fill or make read-only."""

import contextlib
import errno
import subprocess
from pathlib import Path

import pytest

from support.harness import BINARY, Home, program

MOUNT_AND_WAIT = 'mount -t tmpfs -o size="$1" tmpfs "$2" && echo mounted && exec cat'


class SmallDisk:
    """A tmpfs in a private mount namespace, so that it goes when its processes do, however the test ends."""

    def __init__(self, mount_point, size):
        self.mount_point, nsenter = mount_point, program("nsenter")
        mount_point.mkdir()
        command = [
            program("unshare"),
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            MOUNT_AND_WAIT,
            "sh",
            size,
            mount_point,
        ]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if not self._holder.stdout.readline():
            pytest.skip(f"no tmpfs can be mounted here: {self._holder.communicate()[1].decode().strip()}")
        self.enter = [nsenter, f"--target={self._holder.pid}", "--user", "--mount", "--preserve-credentials"]
        # The mount as it is seen from outside the namespace.
        self.path = Path(f"/proc/{self._holder.pid}/root{mount_point}")

    def fill(self):
        with open(self.path / "filler", "ab", buffering=0) as filler, pytest.raises(OSError) as refusal:
            while True:
                filler.write(bytes(1 << 20))
        assert refusal.value.errno == errno.ENOSPC

    def free(self):
        (self.path / "filler").unlink()

    def remount(self, mode):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{mode}", self.mount_point], check=True)

    def close(self):
        self._holder.communicate()


class HomeInNamespace(Home):
    """A home whose commands see the disk. It is on the disk itself, unless `elsewhere` is given."""

    def __init__(self, disk, elsewhere=None, **options):
        super().__init__(elsewhere or disk.path / "home", **options)
        self.disk, self._inside = disk, elsewhere or disk.mount_point / "home"

    def command(self, *args):
        return [*self.disk.enter, str(BINARY), "--home", str(self._inside), *map(str, args)]


@contextlib.contextmanager
def home_with_small_disk(mount_point, **options):
    with (
        contextlib.closing(SmallDisk(mount_point, "16m")) as disk,
        contextlib.closing(HomeInNamespace(disk, **options)) as home,
    ):
        yield home
