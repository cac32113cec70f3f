"""Apply and verify resolve the output's relative imports, and the names that they import."""

import pytest

from support.protected_packages import findings, write

B = {"b.mjs": "export const b = 1;"}
# In each, the first file is `main`, and Node would fail on line 2 of the file that is named.
BROKEN = {
    "require": ("a.js", {"a.js": '\nrequire("./absent");'}),
    "import": ("a.mjs", {"a.mjs": '\nimport "./absent.mjs";'}),
    "re-export": ("a.mjs", {"a.mjs": '\nexport * from "./absent.mjs";'}),
    "typescript": ("a.ts", {"a.ts": '\nexport { a } from "./absent";'}),
    "letter case": ("a.mjs", {"a.mjs": '\nimport "./B.mjs";'} | B),
    "above the package": ("a.js", {"a.js": '\nrequire("../outside.js");'}),
    "a name": ("a.mjs", {"a.mjs": '\nimport { c } from "./b.mjs"; c();'} | B),
    "a default": ("a.mjs", {"a.mjs": '\nimport b from "./b.mjs"; b();'} | B),
    "a re-exported name": ("a.mjs", {"a.mjs": '\nexport { c } from "./b.mjs";'} | B),
    "a name behind a star": (
        "a.mjs",
        {"a.mjs": '\nexport { c } from "./s.mjs";', "s.mjs": 'export * from "./b.mjs"'} | B,
    ),
    "a default behind a star": (
        "a.mjs",
        {
            "a.mjs": '\nexport { default } from "./s.mjs";',
            "s.mjs": 'export * from "./d.mjs"',
            "d.mjs": "export default 1",
        },
    ),
    "a name in stars that go round": (
        "a.mjs",
        {"a.mjs": 'export * from "./s.mjs";\nimport { c } from "./s.mjs"; c();', "s.mjs": 'export * from "./a.mjs"'},
    ),
    "a name that CommonJS lacks": ("a.mjs", {"a.mjs": '\nexport { c } from "./b.cjs";', "b.cjs": "exports.b = 1;"}),
    "in a function": ("a.js", {"a.js": '\nexports.f = () => require("./absent");'}),
    "further in": ("lib/c.js", {"a.js": 'require("./lib/c");', "lib/c.js": '\nrequire("./absent");'}),
    "a file that never ships": ("a.js", {"a.js": '\nrequire("./View.vue");', "View.vue": ""}),
    "a hidden file": ("a.js", {"a.js": '\nexports.f = () => require("./.data.json");', ".data.json": "1"}),
    "a dynamic import of a hidden file": (
        "a.mjs",
        {"a.mjs": '\nexport const f = () => import("./.b.mjs");', ".b.mjs": ""},
    ),
}


@pytest.mark.parametrize(("file", "files"), BROKEN.values(), ids=BROKEN)
def test_a_broken_import_stops_apply_unless_it_is_allowed(workspace, file, files):
    path, before = workspace.package(files, main=next(iter(files))), workspace.outputs()
    plan = workspace.call("plan", path=path)
    assert (file, 2, "broken_import") in findings(plan)
    refusal = workspace.refusal("apply", plan_id=plan["plan_id"], approved=True)
    assert refusal["code"] == "BROKEN_IMPORT" and f"{file}:2" in refusal["message"]
    assert workspace.outputs() == before

    assert f"{file}:2" in " ".join(workspace.apply(path, allow=[f"{file}:2"])["warnings"])
    assert workspace.call("verify", path=path)["valid"]


TOLERATED = {
    "inside try": ("a.js", {"a.js": '\ntry { require("./absent"); } catch {}'}),
    "inside try, of a hidden file": ("a.js", {"a.js": '\ntry { require("./.b.js"); } catch {}', ".b.js": ""}),
    "behind a condition": ("a.js", {"a.js": '\nif (process.env.ABSENT) require("./absent");'}),
    "in a file that nothing loads": ("test.js", {"a.js": "", "test.js": '\nrequire("./absent");'}),
    "a name in a file that nothing loads": ("t.mjs", {"a.js": "", "t.mjs": '\nexport { c } from "./b.mjs";'} | B),
}


@pytest.mark.parametrize(("file", "files"), TOLERATED.values(), ids=TOLERATED)
def test_an_import_that_the_package_can_do_without_is_a_warning(workspace, customer, file, files):
    path = workspace.package(files, main="a.js")
    assert findings(workspace.call("plan", path=path)) == [(file, 2, "broken_import")]
    assert f"{file}:2" in " ".join(workspace.apply(path)["warnings"])
    assert customer.place(workspace.protect(path)).value('typeof require("bulb")') == "object"


@pytest.mark.parametrize("fields", [{"bin": "b.js"}, {"exports": {"./b": "./b.js"}}])
def test_commands_and_exports_are_entry_points_too(workspace, fields):
    plan_id = workspace.plan_id(workspace.package({"a.js": "", "b.js": 'require("./absent");'}, main="a.js", **fields))
    assert workspace.refusal("apply", plan_id=plan_id, approved=True)["code"] == "BROKEN_IMPORT"


def test_a_file_that_only_a_wildcard_exports_is_not_an_entry_point(workspace):
    path = workspace.package({"a.js": "", "b.js": 'require("./absent");'}, exports={".": "./a.js", "./*": "./*.js"})
    assert "b.js:1" in " ".join(workspace.apply(path)["warnings"])


SOUND = {
    "extensions and folders": {
        "a.js": 'require("./b"); require("./c"); require("./d/"); require("./e"); require("./d/.."); require(".");',
        "b.js": "",
        "c.json": "1",
        "d/index.js": "",
        "e/package.json": {"main": "../b"},
        "index.js": "",
    },
    "a query and escapes": {"a.mjs": 'import "./b.mjs?v=1#x"; import "./c%20d.mjs";', "c d.mjs": ""} | B,
    "a star from a dependency": {"a.mjs": 'export { sep } from "./s.mjs";', "s.mjs": 'export * from "node:path";'},
    "CommonJS from ESM": {
        "a.mjs": 'export { default, b } from "./s.cjs";',
        "s.cjs": 'module.exports = require("./b.cjs");',
        "b.cjs": "exports.b = 1;",
    },
    "a name in quotes": {"a.mjs": 'export { "a-b" as c } from "./s.mjs";', "s.mjs": 'export * as "a-b" from "./b.mjs"'}
    | B,
    "a bundle's own require": {"a.js": '(function (require) { require("./inner"); })(() => 1);'},
    "a type": {"a.ts": 'import type { T } from "./absent"; export const a: T = 1;'},
}


@pytest.mark.parametrize("files", SOUND.values(), ids=SOUND)
def test_what_node_resolves_is_not_reported(workspace, customer, files):
    path = workspace.package(files, main=next(iter(files)))
    assert (workspace.call("plan", path=path)["findings"], workspace.apply(path)["warnings"]) == ([], [])
    assert customer.place(workspace.protect(path)).value('typeof await import("bulb")') == "object"


@pytest.mark.parametrize(
    ("file", "contents"),
    [("b.mjs", None), ("b.mjs", "export const c=1"), ("c.cjs", None), ("a.mjs", 'export{b}from"./absent.mjs"')],
    ids=["deleted", "export renamed", "required file deleted", "import edited"],
)
def test_verify_names_the_file_whose_import_is_broken(workspace, file, contents):
    files = {"a.mjs": 'export { b } from "./b.mjs";', "r.cjs": 'require("./c.cjs");', "c.cjs": ""} | B
    output = workspace.protect(path := workspace.package(files, main="a.mjs", bin="r.cjs"))
    if contents is None:
        (output / file).unlink()
    else:
        write(output, {file: contents})
    verdict = workspace.call("verify", path=path)
    broken = [problem["file"] for problem in verdict["problems"] if problem["kind"] == "import"]
    assert (verdict["valid"], broken) == (False, ["r.cjs" if file == "c.cjs" else "a.mjs"])
