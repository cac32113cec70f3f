"""What names a file or a version outside of imports, and the comments that direct a buyer's bundler."""

import json
import re
import tarfile

import pytest

from support.harness import NODE
from support.protected_packages import INDEX, pinned, write

KINDS = ["dependencies", "peerDependencies", "optionalDependencies"]


def monorepo(workspace, files=INDEX, root=None, **fields):
    """The path of `bulb`, whose siblings are `@tulip/util` and `soil`."""
    siblings = {
        "packages/util/package.json": {"name": "@tulip/util", "version": "1.2.3"},
        "libs/deep/earth/package.json": {"name": "soil", "version": "2.0.0-rc.1"},
    }
    root = root or {"pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n  - libs/**  # The rest.\n"}
    path = workspace.package(siblings | root, name="root") + "/packages/bulb"
    write(workspace.root / path, {"package.json": {"name": "bulb", "version": "1.0.0", **fields}, **files})
    return path


def test_workspace_versions_become_what_pnpm_packs(workspace, customer):
    fields = {
        "dependencies": {"@tulip/util": "workspace:*", "soil": "workspace:^", "alias": "workspace:@tulip/util@~"},
        "peerDependencies": {"@tulip/util": "workspace:^1.0.0", "soil": "workspace:~"},
        "optionalDependencies": {"near": "workspace:../util", "exact": "workspace:soil@2.0.0-rc.1"},
    }
    folder = workspace.root / (path := monorepo(workspace, **fields))
    pnpm = [NODE, pinned("managers") / "pnpm/bin/pnpm.cjs"]
    before_install = json.loads((workspace.protect(path) / "package.json").read_text())
    customer.run(*pnpm, "install", "--offline", cwd=folder)
    customer.run(*pnpm, "pack", "--pack-destination", customer.project, cwd=folder)
    with tarfile.open(customer.project / "bulb-1.0.0.tgz") as tarball:
        expected = json.load(tarball.extractfile("package/package.json"))
    assert "workspace:" not in json.dumps(expected)
    for found in [before_install, json.loads((workspace.protect(path) / "package.json").read_text())]:
        assert [found[kind] for kind in KINDS] == [expected[kind] for kind in KINDS]


@pytest.mark.parametrize("workspaces", [["packages/*"], {"packages": ["./packages/*/"]}], ids=["list", "object"])
def test_workspaces_in_package_json_are_searched_too(workspace, workspaces):
    root = {"package.json": {"workspaces": workspaces}}
    path = monorepo(workspace, root=root, dependencies={"@tulip/util": "workspace:^"})
    assert json.loads((workspace.protect(path) / "package.json").read_text())["dependencies"] == {
        "@tulip/util": "^1.2.3"
    }


def test_a_siblings_new_version_makes_the_plan_stale(workspace):
    plan_id = workspace.plan_id(path := monorepo(workspace, dependencies={"@tulip/util": "workspace:*"}))
    write(workspace.root / path, {"../util/package.json": {"name": "@tulip/util", "version": "1.2.4"}})
    assert workspace.refusal("apply", plan_id=plan_id, approved=True)["code"] == "STALE_PLAN"


@pytest.mark.parametrize("version", ["workspace:*", "workspace:../absent", "catalog:", "catalog:tea"])
def test_a_version_that_no_buyer_could_install_is_refused(workspace, version):
    plan = workspace.call("plan", path=monorepo(workspace, dependencies={"absent": version}))
    assert [(found["file"], found["kind"]) for found in plan["findings"]] == [("package.json", "unsupported")]
    refusal = workspace.refusal("apply", plan_id=plan["plan_id"], approved=True)
    assert refusal["code"] == "UNSUPPORTED" and re.search(r"package\.json:\d.*absent", refusal["message"])


def test_such_a_version_does_not_matter_in_dev_dependencies(workspace):
    output = workspace.protect(monorepo(workspace, devDependencies={"absent": "workspace:*", "jest": "catalog:"}))
    assert "devDependencies" not in json.loads((output / "package.json").read_text())


def test_a_sibling_that_an_alias_names_stays_a_dependency_and_runs(workspace, customer):
    paths = {"@tulip/util": ["packages/util/index.ts"], "~/*": ["packages/bulb/src/*"]}
    root = {
        "package.json": {"workspaces": ["packages/*"]},
        "tsconfig.base.json": {"compilerOptions": {"baseUrl": ".", "paths": paths}},
        "packages/util/package.json": {"name": "@tulip/util", "version": "1.2.3", "exports": "./index.ts"},
        "packages/util/index.ts": "export const enum Size { S = 1, L } export type Id = 1; export const tea = 'tea';",
    }
    files = {
        "tsconfig.json": {"extends": "../../tsconfig.base.json"},
        "src/index.ts": """
            import { once } from "node:events"; import { Worker } from "node:worker_threads";
            import { Size } from "@tulip/util"; import { cups } from "#lib/cups"; export { Id, tea } from "@tulip/util";
            const [said] = await once(new Worker(new URL("./worker.ts", import.meta.url)), "message");
            export const all = [Size.L, cups, (await import("~/lib/cups")).cups, said];
        """,
        "src/lib/cups.ts": "export const cups = 3;",
        "src/worker.ts": 'import { parentPort } from "node:worker_threads"; parentPort!.postMessage("hot");',
    }
    fields = dict(type="module", exports="./src/index.ts", imports={"#lib/*": "./src/lib/*.ts"})
    path = monorepo(workspace, files, root, dependencies={"@tulip/util": "workspace:^"}, **fields)
    customer.install(workspace.protect(path), workspace.protect(path.replace("bulb", "util")))
    write(customer.project, {"use.mjs": 'import { all, tea } from "bulb"; console.log(tea, ...all)'})
    assert customer.run(NODE, "use.mjs").stdout == "tea 2 3 3 hot\n"


@pytest.mark.parametrize("file", ["index.mjs", "index.ts"])
@pytest.mark.parametrize(
    ("code", "comments"),
    [
        ("import({} url)", "/* webpackIgnore: true */ /* @vite-ignore */ /* turbopackIgnore: true */"),
        ('import({} "node:path")', '/* webpackChunkName: "tea", webpackPrefetch: true */'),
        ("import({} `./locales/${{url}}.js`)", "/* webpackInclude: /\\.js$/ */"),
        ("new Worker({} url)", "/* webpackIgnore: true */"),
        ("new URL({} url, import.meta.url)", "/* @vite-ignore */"),
        ("require({} url)", "/* webpackIgnore: true */"),
    ],
)
def test_comments_for_bundlers_stay_in_their_call(workspace, file, code, comments):
    source = f"/* saffron */ export const load = (url) => {code.format('/* saffron */ ' + comments)};"
    minified = (
        workspace.protect(workspace.package({file: source}, type="module")) / file.replace(".ts", ".js")
    ).read_text()
    inside = re.search(re.escape(code.partition("{")[0]) + r"((\s*/\*.*?\*/)*)", minified)[1]
    assert re.findall(r"/\*.*?\*/", inside) == re.findall(r"/\*.*?\*/", comments) and "saffron" not in minified


@pytest.mark.parametrize(
    ("html", "becomes"),
    [
        ('<script type="module" src="../src/app.ts"></script>', "app.js"),
        ("<SCRIPT defer SRC='../src/app.ts?v=1'></SCRIPT>", "app.js"),
        ("<script src=../src/app.ts></script>", "app.js"),
        ('<script type="module" src="/src/app.ts"></script>', "app.js"),
        ('<link rel="modulepreload" href="./../src/app.ts">', "app.js"),
        ('<script type="module">import { a } from "../src/app.ts";</script>', "app.js"),
        ('<script src="https://example.com/src/app.ts"></script>', "app.ts"),
        ('<script src="app.ts"></script>', "app.ts"),
        ("<p>Edit ../src/app.ts to begin.</p>", "app.ts"),
    ],
)
def test_html_follows_a_renamed_script(workspace, html, becomes):
    files = {"src/app.ts": "export const a = 1;", "public/page.html": (page := f"<!doctype html>\r\n<b>é</b>{html}")}
    output = workspace.protect(workspace.package(files, type="module"))
    assert (output / "public/page.html").read_bytes().decode() == page.replace("app.ts", becomes)


def test_the_kept_scripts_follow_renamed_files(workspace, customer):
    files = {
        "setup.ts": 'import fs from "node:fs"; fs.writeFileSync("ran", "");',
        "src/serve.mts": "console.log(process.argv[2] as string);",
    }
    scripts = {"postinstall": "node setup.ts", "start": 'node "./src/serve.mts" other.ts && node src/serve.mts hot'}
    customer.install(workspace.protect(workspace.package(files, scripts=scripts)))
    assert (customer.installed() / "ran").exists()
    assert customer.run("npm", "start", "--silent", cwd=customer.installed()).stdout == "other.ts\nhot\n"
