"""What ordinary code expects of an operating system: time zones, its own files, late imports and sockets."""

import asyncio
import glob
import importlib
import importlib.metadata
import importlib.resources
import inspect
import mimetypes
import os
import pkgutil
import socket
import tempfile
import zoneinfo
from datetime import datetime
from pathlib import Path

import dateutil.tz
import pytz

GREETING = Path(__file__).parent / "late/greeting.txt"
OPENED_EARLY = GREETING.open()
CREDENTIALS = Path(__file__).with_name("credentials.json")


def failure_of(read) -> str:
    try:
        return repr(read())
    except Exception as error:
        return f"{type(error).__name__}: {error}"


LEFT_OUT_READS = [
    CREDENTIALS.read_text,
    lambda: os.open(CREDENTIALS, os.O_RDONLY),
    lambda: pkgutil.get_data("late", "../credentials.json"),
    lambda: (importlib.resources.files("late") / "../credentials.json").read_bytes(),
]
EARLY_FAILURES = [failure_of(read) for read in LEFT_OUT_READS]
FOUND_EARLY = [CREDENTIALS.is_file(), [path.name for path in CREDENTIALS.with_name("drafts").glob("*.md")]]


def left_out() -> dict:
    return {"found": FOUND_EARLY, "early": EARLY_FAILURES, "late": [failure_of(read) for read in LEFT_OUT_READS]}


def offsets(zone: str, at: datetime) -> list[str]:
    zones = [zoneinfo.ZoneInfo(zone), dateutil.tz.gettz(zone), pytz.timezone(zone)]
    return [at.astimezone(each).strftime("%z %Z") for each in zones]


def own_files() -> dict:
    with open(GREETING) as file:
        opened = file.read()
    OPENED_EARLY.seek(0)
    return {
        "texts": [
            opened,
            OPENED_EARLY.read(),
            (GREETING.parent / "../late/./greeting.txt").resolve().read_text(),
            (importlib.resources.files("late") / "greeting.txt").read_text(),
            pkgutil.get_data("late", "greeting.txt").decode(),
        ],
        "size": GREETING.stat().st_size,
        "glob": [path.name for path in GREETING.parents[1].rglob("*.txt")],
        "walk": [names for _, _, names in os.walk(GREETING.parent)],
        "as_bytes": [path.decode() for path in glob.glob(bytes(GREETING.parent / "*.txt"))] == [str(GREETING)],
        "modules": sorted(module.name for module in pkgutil.iter_modules([str(GREETING.parents[1])])),
        "version": importlib.metadata.version("requests"),
        "entry_point": importlib.metadata.entry_points(group="markdown.extensions")["tables"].value,
        "source": inspect.getsource(offsets).partition("(")[0],
    }


def misuse_own_file(how: str) -> None:
    misuses = {
        "write": lambda: GREETING.write_text(""),
        "remove": GREETING.unlink,
        "missing": lambda: GREETING.with_name("other.txt").read_text(),
        "folder": lambda: GREETING.parent.read_text(),
        "descriptor": lambda: os.open(GREETING, os.O_RDONLY),
    }
    misuses[how]()


def import_late(name: str, attribute: str) -> str:
    return str(getattr(importlib.import_module(name), attribute))


def look_around_then_fail() -> None:
    assert mimetypes.guess_type("a.png")[0] == "image/png"
    assert dateutil.tz.gettz() and dateutil.tz.gettz("Nowhere/Town") is None
    assert "Asia/Tokyo" in zoneinfo.available_timezones()
    assert not os.path.exists(os.path.expanduser("~/.netrc"))
    assert not (Path.home() / ".config").exists()
    raise ValueError("a mistake of its own")


def make_a_temporary_file() -> None:
    tempfile.NamedTemporaryFile().close()  # noqa: SIM115


async def use_a_socket(how: str, port: int) -> None:
    if how == "asyncio":
        await asyncio.open_connection("127.0.0.1", port)
    uses = {
        "socket": socket.socket,
        "connect": lambda: socket.create_connection(("127.0.0.1", port)),
        "look up": lambda: socket.gethostbyname("localhost"),
        "pair": socket.socketpair,
    }
    uses[how]()


TOOLS = [offsets, own_files, left_out, misuse_own_file, import_late]
TOOLS += [look_around_then_fail, make_a_temporary_file, use_a_socket]
