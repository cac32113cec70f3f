"""Adapts modules that expect an operating system around them.

They must not look for its files, since the host would blame a missing grant for any failure that followed.
"""

import importlib
import os
from typing import Any


def adapt_asyncio(asyncio: Any) -> None:
    """Makes `asyncio.run` work."""
    # The SDK's loop may be what is importing asyncio, and then its class is not there yet.
    loops = importlib.import_module("toolyard._loop")
    asyncio.events._get_event_loop_policy()._loop_factory = lambda: loops.Loop()


def adapt_zoneinfo(zoneinfo: Any) -> None:
    # The project's own `tzdata` comes earlier on the path than the one that the build supplies.
    tzdata = importlib.import_module("tzdata")
    zoneinfo.reset_tzpath([f"{tzdata.__path__[0]}/zoneinfo"])


def adapt_dateutil(tz: Any) -> None:
    """Version 2 has its own zones, and misreads those of `tzdata`. Later versions use those of `zoneinfo`."""
    tz.TZFILES = []
    tz.TZPATHS = []


def adapt_tempfile(tempfile: Any) -> None:
    """It would try each usual folder, and the host would then suggest a grant of the last, which is `/`."""
    tempfile._get_default_tempdir = lambda: os.environ.get("TMPDIR", "/tmp")


def adapt_mimetypes(mimetypes: Any) -> None:
    mimetypes.knownfiles.clear()
