"""Tasks and skills in the official clients. Python's has no tasks."""

import asyncio
import json

import mcp
import pytest
from mcp.extensions.skills.client import SkillsClientExtension

from support.harness import PATIENCE, receipt, run_client, text
from support.mcp_fixtures import CONFORMANCE
from support.mcp_wire import TRANSPORTS

REVIEW = "skill://review/SKILL.md"


@pytest.fixture(params=TRANSPORTS)
def target(request, home):
    home.drop("conformance").configure(CONFORMANCE).call("greet", {"name": "Ada"})
    if request.param == "http":
        return {"url": home.http("--no-auth", "--only", "conformance").url}
    command, *args = home.command("serve", "--only", "conformance")
    return {"command": command, "args": args}


def test_the_npm_client_follows_answers_and_cancels_tasks(target):
    seen = run_client("mcp-tasks.js", json.dumps(target))
    assert (seen["plain"]["kind"], text(seen["plain"]["result"])) == ("result", "Hello, Ada!")
    assert text(seen["asking"]["result"]) == "Ada: true" and receipt(seen["asking"]["result"])["ok"]
    assert (seen["cancelled"]["status"], seen["crashed"]["status"]) == ("cancelled", "failed")


def test_the_npm_client_verifies_every_file_of_a_skill(target):
    [(uri, seen)] = run_client("mcp-skills.js", json.dumps(target)).items()
    assert (uri, len(seen["files"]), seen["folder"]) == (REVIEW, 3, ["SKILL.md", "references"])


def test_the_python_client_verifies_a_skills_file(target):
    async def read():
        server = target.get("url") or mcp.StdioServerParameters(**target)
        async with mcp.Client(server, extensions=[SkillsClientExtension()]) as client:
            skills = client.extension(SkillsClientExtension)
            [skill] = (await skills.list_skills()).skills
            assert (await skills.get_skill(REVIEW)).skill == skill
            assert len((await skills.read_directory("skill://review/references")).resources) == 2
            return (await skills.read_file(skill, "references/checklist.md")).text

    assert asyncio.run(asyncio.wait_for(read(), PATIENCE)) == "- Is it tested?\n"
