"""A home and a cluster from before there were tasks gain them, with no step of the operator's."""

import json
import shutil

import pytest

from support.harness import ROOT, payload
from support.released_homes import restore_cluster
from support.stored_journal import damage
from support.task_clients import TaskClient


@pytest.mark.parametrize("kind", ["single", "cluster"])
def test_an_old_key_runs_a_task_whose_result_outlives_a_restart(home, make_postgres, kind):
    frozen = ROOT / "tests/released/0.1.0" / kind
    facts = json.loads((frozen / "facts.json").read_text())
    shutil.copytree(frozen / "home", home.path, dirs_exist_ok=True)
    if kind == "cluster":
        restore_cluster(make_postgres(), frozen, home, facts["password"])
    home.configure(home.config_text() + '\n[plugins.collections]\nlong_running = ["list_tasks"]\n')

    before = TaskClient(home.http("--only", "collections"), token := facts["keys"]["owner"]["token"])
    result = before.outcome(task := before.start({"name": "list_tasks"}))
    assert "Water" in [row["title"] for row in payload(result)]
    assert before.server.stop() == 0
    assert TaskClient(home.http("--only", "collections"), token).outcome(task) == result
    assert damage(home) == []
