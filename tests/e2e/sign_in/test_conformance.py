"""The official conformance suite, with Toolyard as the client."""

import json
import re
import subprocess
import sys

import pytest

from support.harness import MODERN, NODE, ROOT
from support.mcp_fixtures import SUITE

REQUIREMENTS = ROOT / f"node_modules/@modelcontextprotocol/conformance/requirements/{MODERN}.yaml"
SCORED = re.findall(r"- (\S+)", re.search(r"^client:\n((?: +- .+\n)+)", REQUIREMENTS.read_text(), re.MULTILINE)[1])

# Where the client must give up, how it does so. The suite would also pass one that had crashed there.
REFUSALS = {
    "auth/resource-mismatch": ("install failed", "which is not its own address"),
    "auth/metadata-issuer-mismatch": ("login failed", "is that of another issuer"),
    "auth/scope-retry-limit": ("call failed", "more rights than its sign-in gave"),
    **{
        f"auth/iss-{case}": ("login failed", "does not name the issuer that was asked")
        for case in ["supported-missing", "wrong-issuer", "unexpected", "normalized"]
    },
}
SKIPPED = {
    # The scenario waits for the two messages of the handshake, which its own revision has removed.
    "http-standard-headers": {"ClientMcpMethodHeader_initialize", "ClientMcpMethodHeader_notifications_initialized"},
}

pytestmark = pytest.mark.xdist_group("client-conformance")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The folder of one run of every scenario. The suite starts them all at once."""
    folder = tmp_path_factory.mktemp("conformance")
    client = f"{sys.executable} -m support.conformance_client {folder / 'homes'}"
    suite = [NODE, "--import", ROOT / "tests/clients/loopback_only.mjs", SUITE, "client", "--command", client]
    options = ["--requirements", MODERN, "--timeout", "240000", "-o", folder / "checks"]
    subprocess.run(suite + options, cwd=ROOT / "tests/e2e", stdout=subprocess.DEVNULL)
    return folder / "checks"


def test_the_suite_scores_25_scenarios_of_signing_in_and_7_others():
    assert (sum(name.startswith("auth/") for name in SCORED), len(SCORED)) == (25, 32)


@pytest.mark.parametrize("scenario", [*SCORED, "auth/client-credentials-basic"])
def test_every_check_of_a_scenario_succeeds(results, scenario):
    [folder] = results.glob(f"{scenario}-????-??-??T*")
    transcript = (folder / "stdout.txt").read_text() + (folder / "stderr.txt").read_text()
    checks = json.loads((folder / "checks.json").read_text())
    assert any(check["status"] == "SUCCESS" for check in checks), transcript
    others = {(check["name"], check["status"]) for check in checks if check["status"] not in ("SUCCESS", "INFO")}
    assert others == {(name, "SKIPPED") for name in SKIPPED.get(scenario, ())}, transcript
    ending, reason = REFUSALS.get(scenario, ("called", ""))
    assert transcript.endswith(f"\n{ending}\n") and reason in transcript
