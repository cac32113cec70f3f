"""A home whose hosts each run within a limit on open files and, if asked, a cap on memory."""

import os

from support.harness import Home, eventually

OPEN_FILES = 4096
JOIN_AND_RUN = 'echo $$ > "$0" && exec "$@"'


class CappedHome(Home):
    """`cap` is in bytes. It is set on a child of `cgroup` for each host, or without one as a limit on its data."""

    def __init__(self, path, cap, cgroup, **options):
        super().__init__(path, **options)
        self.cap, self._cgroup, self._children = cap, cgroup, []

    def describe_cap(self):
        if not self.cap:
            return "no cap on memory"
        return f"a cap of {self.cap >> 20} MiB on each host, by {'a cgroup' if self._cgroup else 'RLIMIT_DATA'}"

    def command(self, *args):
        plain, prlimit = super().command(*args), ["prlimit", f"--nofile={OPEN_FILES}"]
        # Compiled code differs under a limit on data, so commands that fill the cache run as the hosts do.
        if args[0] not in ("serve", "tools", "call"):
            return plain
        if not self.cap:
            return [*prlimit, *plain]
        if not self._cgroup:
            return [*prlimit, f"--data={self.cap}", *plain]
        return ["sh", "-c", JOIN_AND_RUN, str(self._new_child() / "cgroup.procs"), *prlimit, *plain]

    def _new_child(self):
        child = self._cgroup / f"toolyard-soak-{os.getpid()}-{len(self._children)}"
        child.mkdir()
        self._children.append(child)
        # The setting's name in version 2, and in version 1.
        for setting in (child / "memory.max", child / "memory.limit_in_bytes"):
            if setting.exists():
                setting.write_text(str(self.cap))
                return child
        raise SystemExit(f"the children of {self._cgroup} have no memory controller")

    def close(self):
        super().close()
        for child in self._children:
            # A host's compiler may outlive it for a moment.
            members = child / "cgroup.procs"
            eventually(lambda members=members: not members.exists() or not members.read_text())
            child.rmdir()
