"""Trace turns the stacks that Node really prints back into the source's."""

import re
import shutil

import pytest

from support.harness import NODE
from support.protected_packages import write

KETTLE = """\
const sign = "é😀"; // Columns count UTF-16 units.
class Spill extends Error {}
class Kettle {
  boil(litres) {
    if (litres > 2) {
      throw new Spill(sign + litres);
    }
    return litres;
  }
}
"""
INDEX = "\nfunction brew(cups) {\n  const water = new Kettle().boil(cups);\n  return [water];\n}\n"
COMMONJS = {
    "index.js": 'const Kettle = require("./lib/tea (é).js");' + INDEX + "exports.brew = brew;",
    "lib/tea (é).js": KETTLE + "module.exports = Kettle;",
}
TYPESCRIPT = {
    "index.ts": 'import { Kettle } from "./lib/tea (é)";' + INDEX.replace("cups) {", "cups: 1) {") + "export { brew };",
    "lib/tea (é).ts": KETTLE.replace("boil(litres)", "boil(litres: number): number") + "export { Kettle };",
}
PACKAGES = {
    "commonjs": COMMONJS,
    "typescript": TYPESCRIPT,
    "bom and crlf": {name: "\ufeff" + code.replace("\n", "\r\n") for name, code in COMMONJS.items()},
}


def crash(customer, output, name="bulb"):
    """What Node prints when the buyer's own index.js makes the package throw."""
    customer.place(output, name)
    write(customer.project, {"index.js": f'require("{name}").brew(3);'})
    return customer.run(NODE, "index.js", check=False).stderr


def places(traced):
    return [(frame["file"], frame["line"], frame["column"]) for frame in traced["frames"]]


@pytest.mark.parametrize("name", ["bulb", "@tulip/bulb"])
@pytest.mark.parametrize("files", PACKAGES.values(), ids=PACKAGES)
def test_the_packages_frames_are_traced_and_the_rest_are_kept(workspace, customer, files, name):
    index, kettle = files
    stack = crash(customer, workspace.protect(path := workspace.package(files, name=name)), name)
    traced = workspace.call("trace", path=path, stack=stack)
    assert places(traced) == [(kettle, 6, 13), (index, 3, 30)]
    assert f"boil ({kettle}:6:13)" in traced["stack"]
    others = [line for line in stack.splitlines() if " at " in line and "node_modules" not in line]
    assert len(others) > 1 and set(others) <= set(traced["stack"].splitlines())


def test_a_stack_from_windows_is_traced(workspace, customer):
    stack = crash(customer, workspace.protect(path := workspace.package(COMMONJS)))
    stack = stack.replace(str(customer.project), "C:/Program Files (x86)/app").replace("/", "\\").replace("\n", "\r\n")
    assert places(workspace.call("trace", path=path, stack=stack)) == [("lib/tea (é).js", 6, 13), ("index.js", 3, 30)]


def test_an_older_version_is_traced_from_the_database_alone(workspace, customer):
    first = workspace.apply(path := workspace.package(COMMONJS))
    stack = crash(customer, workspace.root / first["output"])
    moved = {name: "\n\n" + code for name, code in COMMONJS.items()}
    write(workspace.root / path, moved | {"package.json": {"name": "bulb", "version": "2.0.0"}})
    workspace.protect(path)
    shutil.rmtree(workspace.root / first["output"]), shutil.rmtree(workspace.root / path)

    for version, line in [({"version": "1.0.0"}, 6), ({"version": first["build"]}, 6), ({}, 8)]:
        assert workspace.call("trace", path=path, stack=stack, **version)["frames"][0]["line"] == line
    assert workspace.refusal("trace", path=path, stack=stack, version="3.0.0")["code"] == "NOT_FOUND"


def test_a_shebang_does_not_shift_the_lines(workspace, customer):
    files = {"cli.js": "#!/usr/bin/env node\n\n\nthrow new Error();\n"}
    output = workspace.protect(path := workspace.package(files, bin="cli.js"))
    stack = customer.run(NODE, output / "cli.js", check=False).stderr
    assert re.search(r"cli\.js:2:\d", stack)
    assert places(workspace.call("trace", path=path, stack=stack))[0][:2] == ("cli.js", 4)


@pytest.mark.parametrize("stack", ["", "No frames at 12:30:45", "at f (/app/node_modules/other/index.js:1:9)"])
def test_a_stack_without_the_package_comes_back_as_it_was(workspace, stack):
    workspace.protect(path := workspace.package(COMMONJS))
    traced = workspace.call("trace", path=path, stack=stack)
    assert (traced["stack"], traced["frames"]) == (stack, [])
