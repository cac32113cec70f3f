"""The official conformance suite, against the `conformance` fixture and against a host that only proxies it."""

import json
import re

import pytest

from support.harness import MODERN, NODE, run_program
from support.mcp_fixtures import CONFORMANCE, SUITE
from support.sandboxed import configure
from support.upstream_servers import upstream

HEADERS = {"http-header-validation", "http-custom-header-server-validation"}
SKILLS = [f"sep-2640-skills-{part}" for part in ("directory", "enumeration", "manifest")]
# The suite never contacts the server for this one: it has yet to be rewritten for `subscriptions/listen`.
# test_tasks.py checks those notifications.
SKIPS_ITSELF = "tasks-status-notifications"
# This one wants a client without tasks to be refused a tool that requires them. The extension demands that only of a
# server that cannot serve the call otherwise, and a proxy can: it follows the task itself, while its client waits.
EXPECTS_A_REFUSAL = "tasks-required-task-error"


@pytest.fixture(params=["direct", "proxied"])
def server(request, make_home):
    server = make_home().drop("conformance").configure(CONFORMANCE).http("--no-auth")
    # The suite times some answers, which must not include compiling.
    server.call("test_simple_text")
    if request.param == "proxied":
        settings = upstream(server.url, prefix="", sampling=True)
        server = configure(make_home(), up=settings).http("--no-auth", "--only", "up")
        server.call("test_simple_text")
    server.is_a_proxy = request.param == "proxied"
    return server


def run_suite(server, folder, *flags):
    """What the suite prints, and the checks that it has judged, by scenario."""
    done = run_program(NODE, SUITE, "server", "--url", server.url, *flags, "-o", folder)
    return done.stdout, {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]: [
            check for check in json.loads(file.read_text()) if check["status"] != "INFO"
        ]
        for file in folder.glob("*/checks.json")
    }


def shortfalls(checks, scenarios):
    assert [scenario for scenario in scenarios if not checks[scenario]] == []
    return [(name, check) for name in scenarios for check in checks[name] if check["status"] != "SUCCESS"]


@pytest.mark.parametrize(
    ("revision", "count", "also"),
    [(MODERN, 37, {"json-schema-2020-12", *HEADERS}), ("2025-11-25", 30, {"json-schema-2020-12"})],
    ids=[MODERN, "2025-11-25"],
)
def test_every_scored_scenario_and_those_of_tasks_pass_without_a_warning(server, tmp_path, revision, count, also):
    printed, checks = run_suite(server, tmp_path / "checks", "--requirements", revision)
    unscored = set(re.findall(r"^  \S (\S+) \(", printed.partition("Not scored")[2], re.MULTILINE))
    scored = checks.keys() - unscored
    tasks = {scenario for scenario in checks if scenario.startswith("tasks-")}
    assert (len(scored), len(tasks)) == (count, 10 if revision == MODERN else 0)
    if tasks and server.is_a_proxy:
        [(_, unrefused)] = shortfalls(checks, [EXPECTS_A_REFUSAL])
        assert "returned a successful response" in unrefused["errorMessage"]
        tasks.remove(EXPECTS_A_REFUSAL)
    assert shortfalls(checks, scored | also | tasks - {SKIPS_ITSELF}) == []
    if tasks:
        [skipped] = checks[SKIPS_ITSELF]
        assert skipped["status"] == "SKIPPED" and "The harness needs a rewrite" in json.dumps(skipped)


def test_the_scenarios_of_skills_pass_without_a_warning_or_a_skip(server, tmp_path):
    for scenario in SKILLS:
        _, checks = run_suite(server, tmp_path / "checks", "--scenario", scenario, "--spec-version", MODERN, "--force")
    assert shortfalls(checks, SKILLS) == []
