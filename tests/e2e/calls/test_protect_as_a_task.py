"""Protect's `apply` is the bundled tool that runs as a task."""

from support.harness import payload, receipt
from support.mcp_fixtures import outcomes
from support.protected_packages import PREFIX, Workspace
from support.task_clients import TAKES_TASKS, TaskClient


def test_apply_is_a_task_whose_result_outlives_the_host(home, tmp_path):
    workspace = Workspace(home, tmp_path / "workspace")
    path = workspace.package()
    client = TaskClient(workspace.server, capabilities=TAKES_TASKS)
    plan = payload(client.result("tools/call", {"name": f"{PREFIX}plan", "arguments": {"path": path}}))
    task = client.start({"name": f"{PREFIX}apply", "arguments": {"plan_id": plan["plan_id"], "approved": True}})
    result = client.outcome(task)
    assert payload(result)["receipt"] == receipt(result) and outcomes(home, f"{PREFIX}apply") == ["ok"]

    assert workspace.server.stop() == 0
    workspace.start()
    assert TaskClient(workspace.server).outcome(task) == result
    verdict = workspace.call("verify", path=path)
    assert (verdict["valid"], verdict["output"]) == (True, payload(result)["output"])
