"""The dashboard's answers, on a large journal."""

import subprocess
import urllib.request
from functools import partial

from measure import in_turns, report, timed
from stocked_homes import many_entries


def pages(bench):
    home, entries = bench.home(), 1_000_000
    many_entries(home, entries)
    site = f"http://127.0.0.1:{bench.serve(home).port}"
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
    browser.open(subprocess.check_output(home.command("dashboard"), text=True, stderr=subprocess.DEVNULL))
    paths = {
        "the overview": "overview",
        "the newest receipts": "receipts",
        "a search that finds none": "receipts?q=zzz",
    }
    figures = in_turns(
        **{
            label: partial(timed, partial(browser.open, f"{site}/dashboard/api/{path}"))
            for label, path in paths.items()
        }
    )
    for label, figure in figures.items():
        report(f"{label}, with {entries:,} entries", f"{figure['seconds'] * 1000:.0f} ms")
