"""What a running process uses, from Linux's /proc."""

import os
import re
from pathlib import Path


def _mib(process, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def resident_mib(process):
    return _mib(process, "VmRSS")


def private_mib(process):
    """Resident memory without mapped files, such as the program and compiled plugins."""
    return _mib(process, "RssAnon")


def peak_mib(process):
    return _mib(process, "VmHWM")


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
