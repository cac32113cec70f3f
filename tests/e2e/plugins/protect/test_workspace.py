"""Protect reads the workspace, writes only `.protected/`, and runs nothing."""

import os
import shutil

import pytest

from support.harness import error
from support.protected_packages import INDEX, PREFIX, Workspace, tree, write

PACKAGE = {"package.json": {"name": "bulb", "version": "1.0.0"}, **INDEX}


def arguments_for(path):
    by_path = {tool: {"path": path} for tool in ["analyze", "plan", "verify"]}
    plan_id = f"{path}~minify~{'0' * 24}"
    return by_path | {"trace": {"path": path, "stack": ""}, "apply": {"plan_id": plan_id, "approved": True}}


def test_there_are_six_tools_and_only_apply_writes(workspace):
    tools = {name.removeprefix(PREFIX): tool for name, tool in workspace.tools.items() if name.startswith(PREFIX)}
    reads = {name: tool["annotations"].get("readOnlyHint", False) for name, tool in tools.items()}
    assert reads == dict.fromkeys(["status", "analyze", "plan", "verify", "trace"], True) | {"apply": False}


def test_without_a_workspace_every_tool_says_how_to_give_one(home):
    server = home.stdio("--only", "protect")
    for tool, arguments in (arguments_for(".") | {"status": {}}).items():
        refusal = error(server.call(PREFIX + tool, arguments))
        assert refusal["code"] == "NO_WORKSPACE" and "--workspace" in refusal["message"]


@pytest.mark.parametrize("spelling", ["{}", "./{}/", "{}/package.json", "{0}/../{0}", "{root}/{}", ".\\{}"])
def test_a_path_is_relative_or_absolute_inside(workspace, spelling):
    path = workspace.package()
    assert workspace.plan_id(spelling.format(path, root=workspace.root)) == workspace.plan_id(path)


def test_the_workspace_may_be_the_package_and_be_given_through_a_symlink(home, tmp_path):
    write(tmp_path / "real", PACKAGE)
    (tmp_path / "link").symlink_to("real")
    workspace = Workspace(home, tmp_path / "link")
    assert set(tree(workspace.protect("."))) == set(PACKAGE)
    assert len({workspace.plan_id(str(path)) for path in [".", "", tmp_path / "real", tmp_path / "link"]}) == 1
    assert not workspace.call("status")["packages"][0]["sources_changed"]


def test_any_other_path_is_refused_by_every_tool(own_workspace):
    root = own_workspace.root
    write(outside := root.with_name(f"{root.name}-next-door"), PACKAGE | {"inner/package.json": {}})
    (root / "absolute").symlink_to(outside)
    (root / "relative").symlink_to(f"../{outside.name}")
    for path in [str(outside), f"../{outside.name}", f"{root}/../{outside.name}", "absolute", "relative/inner"]:
        for tool, arguments in arguments_for(path).items():
            assert own_workspace.refusal(tool, **arguments)["code"] == "OUTSIDE_WORKSPACE", (tool, path)


def test_symlinks_and_pipes_in_a_package_are_left_out(workspace, tmp_path):
    write(tmp_path, {"outside/private.js": "exports.x = 1"})
    folder = workspace.root / (path := workspace.package())
    for name, target in {"file.js": tmp_path / "outside/private.js", "dir": tmp_path / "outside", "loop": "."}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.js")
    left_out = workspace.call("plan", path=path)["left_out"]
    assert {step["path"] for step in left_out} == {"file.js", "dir", "loop", "pipe.js"}
    assert set(tree(workspace.protect(path))) == set(PACKAGE)


@pytest.mark.parametrize("target", ["../outside", "sources"])
@pytest.mark.parametrize("while_running", [False, True])
def test_a_symlinked_output_folder_is_refused(home, tmp_path, target, while_running):
    write(root := tmp_path / "workspace", {f"bulb/{name}": contents for name, contents in PACKAGE.items()})
    (root / target).mkdir()
    workspace = Workspace(home, root)
    plan_id = workspace.plan_id("bulb")
    if (root / ".protected").exists():
        (root / ".protected").rmdir()
    (root / ".protected").symlink_to(target)
    if not while_running:
        workspace.start()
    refusal = workspace.refusal("apply", plan_id=plan_id, approved=True)
    assert list((root / target).iterdir()) == []
    assert ".protected" in refusal["message"]
    assert while_running or "symlink" in refusal["message"]


def test_the_output_folder_may_be_deleted_while_the_host_runs(own_workspace):
    path = own_workspace.package()
    own_workspace.protect(path)
    shutil.rmtree(own_workspace.root / ".protected")
    assert not own_workspace.call("status")["packages"][0]["output_exists"]
    assert (own_workspace.protect(path) / "index.js").exists()


def test_reading_tools_change_nothing(own_workspace):
    path = own_workspace.package()
    before = tree(own_workspace.root)
    own_workspace.call("status"), own_workspace.call("analyze", path=path), own_workspace.plan_id(path)
    assert tree(own_workspace.root) == before and own_workspace.outputs() == []


def test_sources_are_neither_changed_nor_run_whatever_the_package_says(own_workspace):
    files = {"index.js": 'require("fs").writeFileSync(__dirname + "/ran", "")'}
    path = own_workspace.package(files, name="../../up", version="/../..", scripts={"prepack": "node index.js"})
    before = tree(own_workspace.root)
    output = own_workspace.protect(path)
    assert output.resolve().parent == own_workspace.root / ".protected"
    assert {name: data for name, data in tree(own_workspace.root).items() if name[0] != "."} == before


def test_a_folder_that_is_no_package_is_refused(workspace):
    path = workspace.package()
    assert "no package.json" in workspace.refusal("plan", path=f"{path}/absent")["message"]
    assert "protected output" in workspace.refusal("plan", path=workspace.apply(path)["output"])["message"]
