"""Fails if the library, without its default features, depends on more crates than the docs promise."""

import subprocess
import sys

MOST = 280
COMMAND = "cargo tree --locked --package toolyard --no-default-features --edges normal --prefix none"

lines = subprocess.check_output(COMMAND.split(), text=True).splitlines()
crates = {tuple(line.split()[:2]) for line in lines}
print(f"Without its default features the library is {len(crates)} crates, and may be {MOST}.")
sys.exit(len(crates) > MOST)
