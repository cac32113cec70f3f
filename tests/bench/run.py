"""The benchmarks. Each ratio is taken within this one run. Name some to run only those.

BENCH_ROUNDS and BENCH_SECONDS set how many rounds a figure is the median of, and how long each lasts.
A missed target is listed at the end. Only a benchmark that breaks fails the run.
"""

import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import added_costs  # noqa: E402
import bundled  # noqa: E402
import cluster  # noqa: E402
import component_servers  # noqa: E402
import crowd  # noqa: E402
import dashboard  # noqa: E402
import echo  # noqa: E402
import files  # noqa: E402
import languages  # noqa: E402
import measure  # noqa: E402
import other_hosts  # noqa: E402
import queries  # noqa: E402
import remote  # noqa: E402
import rest_apis  # noqa: E402
import scaling  # noqa: E402
import servers  # noqa: E402
import startup  # noqa: E402
import toolbox  # noqa: E402

BENCHMARKS = {
    "http": echo.http,
    "stdio": echo.stdio,
    "peers": other_hosts.peers,
    "servers": servers.servers,
    "component-servers": component_servers.component_servers,
    "remote": remote.proxied,
    "sizes": echo.sizes,
    "busy": echo.busy,
    "embedded": echo.embedded,
    "small-file": added_costs.small_file,
    "large-write": added_costs.large_write,
    "edits": added_costs.edits,
    "start": startup.start,
    "idle": startup.idle,
    "crowd": crowd.crowd,
    "collections": bundled.collections,
    "queries": queries.beside_sql,
    "receipt-log": bundled.receipt_log,
    "commerce": bundled.commerce,
    "protect": bundled.protect,
    "files": files.files,
    "scripts": toolbox.scripts,
    "ranking": toolbox.ranking,
    "openapi": rest_apis.openapi,
    "languages": languages.languages,
    "dashboard": dashboard.pages,
    "cluster": cluster.database_cost,
    "scaling": scaling.scaling,
}


def run(name):
    """Says whether the benchmark ran to its end. One that breaks does not cost the figures of the rest."""
    try:
        # Beside the build, since /tmp may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=measure.TARGET) as folder, measure.Bench(Path(folder)) as bench:
            BENCHMARKS[name](bench)
    except pytest.skip.Exception as missing:
        measure.omit(name, missing)
    except Exception:
        traceback.print_exc()
        return False
    return True


def main():
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(BENCHMARKS)}")
    measure.check_machine()
    began, missed, broken = time.monotonic(), [], []
    for name in names:
        print(f"\n{name}", flush=True)
        start = time.monotonic()
        if not run(name):
            broken.append(name)
        print(f"  ({time.monotonic() - start:.0f} s)", flush=True)
        missed += [f"  {name:12}{line}" for line in measure.misses]
        measure.misses.clear()
    print(f"\nTargets missed in {time.monotonic() - began:.0f} s: {len(missed)}", *missed, *measure.omissions, sep="\n")
    if broken:
        sys.exit(f"these benchmarks broke: {', '.join(broken)}")


if __name__ == "__main__":
    main()
