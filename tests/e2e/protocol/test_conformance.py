"""The official conformance suite, against the `conformance` fixture."""

import json
import re

import pytest

from support.harness import MODERN, NODE, run_program
from support.mcp_fixtures import CONFORMANCE, SUITE

HEADERS = {"http-header-validation", "http-custom-header-server-validation"}


@pytest.mark.parametrize(
    ("revision", "count", "also"),
    [(MODERN, 37, {"json-schema-2020-12", *HEADERS}), ("2025-11-25", 30, {"json-schema-2020-12"})],
)
def test_every_scored_scenario_passes_without_a_warning_or_a_skip(home, tmp_path, revision, count, also):
    server = home.drop("conformance").configure(CONFORMANCE).http("--no-auth")
    # The suite times some answers, which must not include compiling.
    server.call("test_simple_text")
    command = [NODE, SUITE, "server", "--url", server.url, "--requirements", revision, "-o", tmp_path / "checks"]
    done = run_program(*command)

    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]: json.loads(file.read_text())
        for file in tmp_path.glob("checks/*/checks.json")
    }
    unscored = set(re.findall(r"^  \S (\S+) \(", done.stdout.partition("Not scored")[2], re.MULTILINE))
    scored = checks.keys() - unscored
    assert len(scored) == count
    for scenario in scored | also:
        judged = [check for check in checks[scenario] if check["status"] != "INFO"]
        assert judged, scenario
        assert [check for check in judged if check["status"] != "SUCCESS"] == [], scenario
