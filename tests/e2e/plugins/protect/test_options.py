"""What a plan shows to the person who approves it, and its options `exclude` and `allow`."""

import json

import pytest

from support.protected_packages import INDEX, TOKEN, findings, npm_pack, tree, write

BROKEN = {"test/fixtures/bad.js": "let = = 1", "test/a.test.js": "", "lib/b.test.js": "", "lib/b.js": ""}


@pytest.mark.parametrize(
    ("exclude", "gone"),
    [
        (["test/fixtures/bad.js"], "test/fixtures/bad.js"),
        (["./test/fixtures/"], "test/fixtures/bad.js"),
        (["test\\fixtures"], "test/fixtures/bad.js"),
        (["test"], "test/fixtures/bad.js test/a.test.js"),
        (["**/*.test.js", "test/*/ba?.js"], "test/fixtures/bad.js test/a.test.js lib/b.test.js"),
        (["test", "test/fixtures/bad.js"], "test/fixtures/bad.js test/a.test.js"),
    ],
)
def test_exclude_leaves_out_files_folders_and_globs(workspace, exclude, gone):
    path = workspace.package(INDEX | BROKEN)
    assert workspace.refusal("apply", plan_id=workspace.plan_id(path), approved=True)["code"] == "SYNTAX_ERROR"
    plan = workspace.call("plan", path=path, exclude=exclude)
    reasons = {step["path"]: step["why"] for step in plan["left_out"]}
    assert all(
        any(file.startswith(step) and "exclude" in why for step, why in reasons.items()) for file in gone.split()
    )
    assert plan["findings"] == []
    assert set(tree(workspace.protect(path, exclude=exclude))) == {"package.json", *INDEX, *BROKEN} - {*gone.split()}


def test_exclude_wins_over_files(workspace):
    path = workspace.package(INDEX | BROKEN, files=["index.js", "test/fixtures/bad.js"])
    output = workspace.protect(path, exclude=["test"])
    assert npm_pack(output) == [set(tree(output))] == [{"package.json", "index.js"}]


@pytest.mark.parametrize("pattern", ["absent.js", "lib/*.ts", "../outside"])
def test_an_exclude_that_matches_nothing_is_refused(workspace, pattern):
    refusal = workspace.refusal("plan", path=workspace.package(INDEX | BROKEN), exclude=["test", pattern])
    assert refusal["code"] == "INVALID_ARGUMENTS" and pattern in refusal["message"]


def test_what_the_package_needs_cannot_be_excluded(workspace):
    path = workspace.package({"index.js": '\nrequire("./b");', "b.js": ""}, main="index.js")
    assert workspace.refusal("plan", path=path, exclude=["index.js"])["code"] == "MISSING_ENTRY_POINT"
    refusal = workspace.refusal("apply", plan_id=workspace.plan_id(path, exclude=["b.js"]), approved=True)
    assert refusal["code"] == "BROKEN_IMPORT" and "index.js:2" in refusal["message"]


def test_a_glob_in_exclude_spares_package_json(workspace):
    output = workspace.protect(workspace.package(INDEX | {"data.json": "1"}), exclude=["*.json"])
    assert set(tree(output)) == {"package.json", "index.js"}


def test_an_excluded_file_changes_neither_the_plan_nor_the_status(workspace):
    path = workspace.package(INDEX | BROKEN)
    plan_id = workspace.plan_id(path, exclude=["test"])
    write(workspace.root / path, {"test/a.test.js": "1", "test/new.js": ""})
    workspace.call("apply", plan_id=plan_id, approved=True)

    def changed():
        return next(found["changed_files"] for found in workspace.call("status")["packages"] if found["path"] == path)

    assert changed() == []
    write(workspace.root / path, {"test/a.test.js": "2", "lib/b.js": "2"})
    assert changed() == ["lib/b.js"]


def test_the_options_are_bound_to_the_plan_id(workspace):
    path = workspace.package(INDEX | {"a.js": "eval(a);\neval(b);", "b.txt": ""})
    options = [{}, {"exclude": ["b.txt"]}, {"exclude": ["*.txt"]}, {"allow": ["a.js:1"]}, {"allow": ["a.js:2"]}]
    ids = [workspace.plan_id(path, **chosen) for chosen in options]
    assert len(set(ids)) == len(ids)
    spliced = ids[3].rpartition("~")[0] + "~" + ids[4].rpartition("~")[2]
    assert workspace.refusal("apply", plan_id=spliced, approved=True)["code"] == "STALE_PLAN"


def test_the_plan_shows_the_findings_that_analyze_does(workspace):
    path = workspace.package({"a.js": "eval(code);\n" * 250, "b.js": "\nrequire(name)", ".env": ""})
    plan, analysis = (workspace.call(tool, path=path) for tool in ["plan", "analyze"])
    assert (plan["finding_count"], len(plan["findings"])) == (252, 200)
    assert (plan["finding_count"], plan["findings"]) == (analysis["finding_count"], analysis["findings"])


HOLDERS = {
    "a.js": f"send('{TOKEN}')",
    "a.ts": f"export const auth: string = `Bearer {TOKEN}`;",
    "notice.js": f"/*! Copyright. {TOKEN} */",
    "a.d.ts": f"/** For example {TOKEN} */ export {{}};",
    "data.json": f'{{"auth": "{TOKEN}"}}',
    "README.md": f"    export GH={TOKEN}",
    "page.html": f"<script>send('{TOKEN}')</script>",
    "package.json": f'{{"name": "bulb", "version": "1.0.0", "config": {{"auth": "{TOKEN}"}}}}',
}


@pytest.mark.parametrize("file", HOLDERS)
def test_a_token_stops_the_plan_unless_its_finding_is_allowed(workspace, file):
    path = workspace.package(INDEX | {file: f"\r\n\n{HOLDERS[file]}"})
    for options in [{}, {"allow": [f"{file}:2"]}]:
        refusal = workspace.refusal("plan", path=path, **options)
        assert refusal["code"] == "EMBEDDED_KEY" and f"{file}:3" in refusal["message"]
        assert TOKEN not in refusal["message"]
    plan = workspace.call("plan", path=path, allow=[f"{file}:3"])
    assert findings(plan) == [(file, 3, "embedded_key")] and TOKEN not in json.dumps(plan)
    assert TOKEN.encode() in b"".join(tree(workspace.protect(path, allow=[f"{file}:3"])).values())


def test_allowing_one_token_allows_no_other(workspace):
    path = workspace.package({"a.js": f"send('{TOKEN}');\n" * 11, "lib/a.js": f"send('{TOKEN}')"})
    places = [*(f"a.js:{line}" for line in range(1, 12)), "lib/a.js:1"]
    for place in ["a.js:1", "a.js:11", "lib/a.js:1"]:
        refusal = workspace.refusal("plan", path=path, allow=[other for other in places if other != place])
        assert refusal["code"] == "EMBEDDED_KEY" and place in refusal["message"]


def test_a_token_beyond_the_listed_findings_still_stops_the_plan(workspace):
    path = workspace.package({"a.js": f"send('{TOKEN}');\n" * 201})
    refusal = workspace.refusal("plan", path=path, allow=[f"a.js:{line}" for line in range(1, 201)])
    assert refusal["code"] == "EMBEDDED_KEY" and "a.js:201" in refusal["message"]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({".env": f"GH={TOKEN}"}, {}),
        ({"a.js": f"send('{TOKEN}')", ".npmignore": "a.js"}, {}),
        ({"a.js": f"send('{TOKEN}')"}, {"exclude": ["a.js"]}),
    ],
    ids=["never ships", "ignored", "excluded"],
)
def test_a_token_that_does_not_ship_stops_nothing(workspace, files, options):
    output = workspace.protect(workspace.package(INDEX | files), **options)
    assert TOKEN.encode() not in b"".join(tree(output).values())


def test_a_guess_at_a_password_is_shown_and_stops_nothing(workspace):
    path = workspace.package({"index.js": "exports.password = 'tulip4bulb9saffron'"})
    assert findings(workspace.call("plan", path=path)) == [("index.js", 1, "embedded_key")]


def test_a_private_key_cannot_be_allowed(workspace):
    path = workspace.package({"a.js": "sign('-----BEGIN PRIVATE " + "KEY-----\\n" + "Tulip0" * 10 + "')"})
    assert workspace.refusal("plan", path=path, allow=["a.js:1"])["code"] == "PRIVATE_KEY"


@pytest.mark.parametrize("place", ["a.js", "a.js:*", "*", ""])
def test_only_a_file_and_its_line_allow_a_token(workspace, place):
    path = workspace.package({"a.js": f"send('{TOKEN}')"})
    assert workspace.refusal("plan", path=path, allow=[place])["code"] in ["EMBEDDED_KEY", "INVALID_ARGUMENTS"]
