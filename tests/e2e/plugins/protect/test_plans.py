"""Plans, applying them, and what status says afterwards."""

import json
import shutil

import pytest

from support.harness import MODERN, eventually, payload, request
from support.protected_packages import INDEX, PREFIX, Workspace, tree, write

MANY = INDEX | {f"lib/{n}.js": f"exports.n = {n};" for n in range(1500)}
CHANGES = {
    "index.js": lambda folder: write(folder, {"index.js": INDEX["index.js"].replace("42", "43")}),
    "new.txt": lambda folder: write(folder, {"new.txt": ""}),
    "old.txt": lambda folder: (folder / "old.txt").unlink(),
    "package.json": lambda folder: write(folder, {"package.json": {"name": "bulb", "version": "1.0.1"}}),
    "tsconfig.json": lambda folder: write(folder, {"tsconfig.json": {"compilerOptions": {"jsx": "react"}}}),
}


def applying(plan_id, **params):
    arguments = {"plan_id": plan_id, "approved": True}
    return request("tools/call", {"name": f"{PREFIX}apply", "arguments": arguments, **params}, MODERN)


def status_of(workspace, path):
    return next((found for found in workspace.call("status")["packages"] if found["path"] == path), None)


def test_a_plan_accounts_for_every_file_and_apply_does_just_that(workspace):
    files = {"a.ts": "export const a = 1;", "b.cjs": "", "logo.png": b"\x89PNG\0\xff", ".env": "A=1"}
    path = workspace.package(files | {"node_modules/x/index.js": ""}, main="a.ts")
    plan = workspace.call("plan", path=path, level="minify")
    groups = {group: plan[group] for group in ["transformed", "copied", "left_out", "added"]}
    assert {group: {step["path"] for step in steps} for group, steps in groups.items()} == {
        "transformed": {"a.ts", "b.cjs", "package.json"},
        "copied": {"logo.png"},
        "left_out": {".env", "node_modules/"},
        "added": {"a.d.ts"},
    }
    assert all(step["why"] for steps in groups.values() for step in steps)

    applied = workspace.call("apply", plan_id=plan["plan_id"], approved=True)
    written = tree(workspace.root / applied["output"])
    assert applied["output"] == plan["output"]
    assert set(written) == {s.get("output", s["path"]) for s in plan["transformed"] + plan["copied"] + plan["added"]}
    assert (applied["files"], applied["bytes"]) == (len(written), sum(map(len, written.values())))


def test_plans_and_builds_outlive_the_host(own_workspace):
    plan_id = own_workspace.plan_id(path := own_workspace.package())
    own_workspace.server.kill(), own_workspace.start()
    own_workspace.call("apply", plan_id=plan_id, approved=True)
    own_workspace.server.kill(), own_workspace.start()
    assert own_workspace.call("verify", path=path)["valid"]


@pytest.mark.parametrize("approval", [{}, {"approved": False}])
def test_apply_needs_approval(workspace, approval):
    plan = workspace.call("plan", path=workspace.package())
    assert workspace.refusal("apply", plan_id=plan["plan_id"], **approval)["code"] == "APPROVAL_REQUIRED"
    assert not (workspace.root / plan["output"]).exists()


@pytest.mark.parametrize("file", CHANGES)
def test_a_change_makes_the_plan_stale_and_shows_in_status(workspace, file):
    path = workspace.package(INDEX | {"old.txt": ""})
    assert status_of(workspace, path) is None
    plan_id, applied = workspace.plan_id(path), workspace.apply(path)
    status = status_of(workspace, path)
    assert (status["output"], status["level"], status["sources_changed"]) == (applied["output"], "minify", False)

    CHANGES[file](workspace.root / path)
    outputs = workspace.outputs()
    assert workspace.refusal("apply", plan_id=plan_id, approved=True)["code"] == "STALE_PLAN"
    assert workspace.outputs() == outputs
    status = status_of(workspace, path)
    assert (status["sources_changed"], status["changed_files"]) == (True, [file])
    assert workspace.apply(path)["output"] != applied["output"]
    assert not status_of(workspace, path)["sources_changed"]


def test_a_plan_holds_when_only_what_does_not_ship_changes(workspace):
    plan_id = workspace.plan_id(path := workspace.package())
    write(workspace.root / path, INDEX | {".env": "A=1", "node_modules/x/index.js": ""})
    assert workspace.call("apply", plan_id=plan_id, approved=True)["written"]


def test_an_altered_plan_id_is_refused(workspace):
    first, second = workspace.package(), workspace.package()
    plan_id = workspace.plan_id(first)
    for altered in ["", "tea", plan_id[:-1], plan_id.replace(first, second), plan_id.replace("minify", "licensed")]:
        assert workspace.refusal("apply", plan_id=altered, approved=True)["code"] in {"INVALID_ARGUMENTS", "STALE_PLAN"}


def test_the_same_plan_twice_writes_nothing_unless_the_output_is_damaged(own_workspace):
    first = own_workspace.apply(path := own_workspace.package())
    before = tree(output := own_workspace.root / first["output"])
    assert own_workspace.apply(path) == first | {"written": False} and tree(output) == before
    write(output, {"index.js": "", "extra.js": ""})
    assert own_workspace.protect(path) == output
    assert own_workspace.outputs() == [output.name] and tree(output)["index.js"] == before["index.js"]


def test_two_hosts_may_apply_one_plan_at_once(own_workspace):
    plan_id = own_workspace.plan_id(path := own_workspace.package(MANY))
    servers, sent = [own_workspace.server, Workspace(own_workspace.home, own_workspace.root).server], applying(plan_id)
    for server in servers:
        server.send(sent)
    first, second = (payload(server.answer_to(sent)["result"]) for server in servers)
    assert first["build"] == second["build"] and len(own_workspace.outputs()) == 1
    assert own_workspace.call("verify", path=path)["valid"]


@pytest.mark.parametrize("moment", [".staging-*", ".staging-*/lib/1.js", ".staging-*/package.json", "bulb-*"])
def test_a_killed_apply_leaves_all_or_nothing(own_workspace, moment):
    outputs = own_workspace.root / ".protected"
    plan = own_workspace.call("plan", path=(path := own_workspace.package(MANY)))
    own_workspace.server.send(applying(plan["plan_id"]))
    eventually(lambda: any(outputs.glob(moment)) or any(outputs.glob("bulb-*")))
    own_workspace.server.kill(), own_workspace.start()

    if (own_workspace.root / plan["output"]).exists():
        assert own_workspace.call("verify", path=path)["valid"]
    else:
        assert own_workspace.call("status")["packages"] == []
    output = own_workspace.protect(path)
    assert own_workspace.outputs() == [output.name]


def test_apply_reports_progress(workspace):
    server, plan_id = workspace.server, workspace.plan_id(workspace.package(dict(list(MANY.items())[:300])))
    server.send(sent := applying(plan_id, _meta={"progressToken": "bulb"}))
    payload(server.answer_to(sent)["result"])
    reports = [message["params"] for message in server.unclaimed if message["method"] == "notifications/progress"]
    done = [report["progress"] for report in reports]
    assert len(done) > 2 and done == sorted(set(done))
    assert {(report["progressToken"], report["total"]) for report in reports} == {("bulb", done[-1])}


def test_workspaces_that_share_a_home_do_not_see_each_others_builds(own_workspace, tmp_path):
    own_workspace.protect(path := own_workspace.package())
    shutil.copytree(own_workspace.root / path, tmp_path / "other" / path)
    other = Workspace(own_workspace.home, tmp_path / "other")
    assert other.call("status")["packages"] == []
    assert other.refusal("verify", path=path)["code"] == "NOT_FOUND"


def test_package_json_keeps_only_what_a_buyer_needs(workspace):
    kept = {"dependencies": {"ms": "2"}, "license": "UNLICENSED", "engines": {"node": ">=18"}}
    scripts = {"start": "node .", "prepare": "tsc", "test": "jest"}
    applied = workspace.apply(workspace.package(scripts=scripts, devDependencies={"jest": "1"}, **kept))
    assert json.loads((workspace.root / applied["output"] / "package.json").read_text()) == kept | {
        "name": "bulb",
        "version": "1.0.0",
        "scripts": {"start": "node ."},
        "protected": {"build": applied["build"]},
    }
