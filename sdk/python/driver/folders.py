"""Where the build keeps things. All that it writes, besides the component, is under `.toolyard/`."""

from pathlib import Path

SDK = Path(__file__).resolve().parents[1]
WORK = Path(".toolyard")
TOOLS, WASI, PACKAGES, CACHE = WORK / "tools", WORK / "wasi", WORK / "packages", WORK / "cache"
TIME_ZONES = WORK / "time-zones"
