"""Nothing imports this package during the build."""

WORD = "late"
