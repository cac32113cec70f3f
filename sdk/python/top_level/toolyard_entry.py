"""The module that componentize-py builds. It finds each export here by name."""

import sys

# Set before anything is imported, so that the next build need not compile the same modules again.
sys.pycache_prefix = "/4/bytecode"

from toolyard._guest.exports import *  # noqa: E402, F403
