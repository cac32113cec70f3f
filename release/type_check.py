"""Runs clippy on the host as it is compiled for each of the targets that are given."""

import sys

from platforms import Platform
from workspace import ReleaseError

if __name__ == "__main__":
    try:
        for triple in sys.argv[1:]:
            Platform(triple).cargo("clippy", "--package", "toolyard-cli", "--", "-D", "warnings")
    except ReleaseError as error:
        sys.exit(f"error: {error}")
