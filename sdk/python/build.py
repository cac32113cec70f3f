"""Builds the Python project in the current folder into a component: `python3 build.py OUT.wasm [--wait]`.

Most of a build is the compiling of Python itself. With `--wait`, that is done first, and the project is read only once
a line comes on stdin. If stdin ends instead, nothing is built.
"""

import sys

if __name__ == "__main__":
    # Checked before the driver is imported, since an older Python cannot parse it.
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.exit("error: building a Python plugin needs Python 3.10 or later, and python3 is " + sys.version.split()[0])
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--wait"]):
        sys.exit(__doc__)
    sys.dont_write_bytecode = True
    from driver.component import main

    sys.exit(main(sys.argv[1], waits="--wait" in sys.argv[2:]))
