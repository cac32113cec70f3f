"""The benchmarks. Each figure is a ratio within this one run. Name some to run only those."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import bundled  # noqa: E402
import dashboard  # noqa: E402
import echo  # noqa: E402
import languages  # noqa: E402
import measure  # noqa: E402

BENCHMARKS = {
    "http": echo.http,
    "stdio": echo.stdio,
    "sizes": echo.sizes,
    "busy": echo.busy,
    "embedded": echo.embedded,
    "start": echo.start,
    "collections": bundled.collections,
    "receipt-log": bundled.receipt_log,
    "commerce": bundled.commerce,
    "protect": bundled.protect,
    "languages": languages.languages,
    "dashboard": dashboard.pages,
}


def main():
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(BENCHMARKS)}")
    measure.check_machine()
    for name in names:
        print(f"\n{name}", flush=True)
        # Beside the build, since /tmp may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=measure.TARGET) as folder, measure.Bench(Path(folder)) as bench:
            BENCHMARKS[name](bench)


if __name__ == "__main__":
    main()
