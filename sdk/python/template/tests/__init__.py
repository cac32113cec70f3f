"""Lets the tests import the SDK and the dependencies, which `toolyard build` keeps in the project."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / ".toolyard" / folder) for folder in ("sdk", "packages")]
