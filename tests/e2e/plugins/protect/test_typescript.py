"""Each project in tests/protect/typescript prints and exports the same under tsc and after protect, or is refused.

A case is a table of files, and of these settings:

- `options`, `extends`: added to tsconfig.json. `package`: added to package.json.
- `only`: the one module format that it has. Otherwise it is compiled to both.
- `metadata`: it has legacy decorators with metadata, and `show.ts`, a decorator that prints that.
- `refused`: the `file:line` that protect must refuse. `invalid`: tsc refuses it too.
"""

import json
import shutil
import tomllib

import pytest

from support.harness import NODE, ROOT, error, payload
from support.protected_packages import FIXTURES, PREFIX, compile_with_tsc, differences, run, write

pytestmark = pytest.mark.xdist_group("protect-typescript")

FORMATS = {
    "commonjs": ({}, {"module": "commonjs"}),
    "esm": ({"type": "module"}, {"module": "esnext", "moduleResolution": "bundler"}),
}
SHOW = """
    const name = (type: any): unknown => (Array.isArray(type) ? type.map(name) : type?.name ?? type);
    export function show(target: any, key?: any, _?: unknown): any {
      console.log(key, ...["type", "paramtypes", "returntype"].map((of) =>
        name(Reflect.getMetadata(`design:${of}`, target, key))));
    }
"""
STOPPING = ["unsupported", "decorator"]
CASES = {
    f"{file.stem}: {name} ({format})": case | {"format": format}
    for file in sorted((FIXTURES / "typescript").glob("*.toml"))
    for name, case in tomllib.loads(file.read_text()).items()
    for format in FORMATS
    if case.get("only", format) == format
}
FOLDERS = {name: f"case{number}/package" for number, name in enumerate(CASES)}
REFUSED = [name for name, case in CASES.items() if "refused" in case]
COMPILED = [name for name in CASES if name not in REFUSED]


def project(case):
    fields, options = FORMATS[case["format"]]
    options = {"target": "es2022", "esModuleInterop": True} | options | case.get("options", {})
    files = {name: contents for name, contents in case.items() if "." in name}
    if case.get("metadata"):
        options |= {"experimentalDecorators": True, "emitDecoratorMetadata": True}
        files["show.ts"] = SHOW
    config = {"compilerOptions": options} | ({"extends": case["extends"]} if "extends" in case else {})
    package = {"name": "bulb", "version": "1.0.0", "main": "index.ts"} | fields | case.get("package", {})
    return {"package.json": package, "tsconfig.json": config} | files


def lay_out(folder):
    for name, case in CASES.items():
        (folder / FOLDERS[name]).mkdir(parents=True)
        write(folder / FOLDERS[name], project(case))
    shutil.copytree(ROOT / "node_modules/tslib", folder / "node_modules/tslib")


def run_all(entries):
    seen = json.loads(run(NODE, FIXTURES / "run.js", *entries.values()))
    return {name: seen[str(entry)] for name, entry in entries.items()}


@pytest.fixture(scope="module")
def under_tsc(tmp_path_factory):
    lay_out(folder := tmp_path_factory.mktemp("tsc"))
    errors = compile_with_tsc(*(folder / path for path in FOLDERS.values()))
    seen = run_all({name: folder / FOLDERS[name] / "index.js" for name in COMPILED})
    return {name: (errors[str(folder / FOLDERS[name])], seen.get(name)) for name in CASES}


@pytest.fixture(scope="module")
def seller(workspace):
    lay_out(workspace.root)
    return workspace


@pytest.fixture(scope="module")
def after_protect(seller, tmp_path_factory):
    """What each output does where a buyer has it, with only the dependencies that it declares."""
    buyers, entries, failures = tmp_path_factory.mktemp("buyers"), {}, {}
    for name in COMPILED:
        result = seller.server.call(PREFIX + "plan", {"path": FOLDERS[name]})
        if not result.get("isError"):
            result = seller.server.call(PREFIX + "apply", {"plan_id": payload(result)["plan_id"], "approved": True})
        if result.get("isError"):
            failures[name] = error(result)
            continue
        installed = shutil.copytree(seller.root / payload(result)["output"], buyers / FOLDERS[name])
        package = json.loads((installed / "package.json").read_text())
        for dependency in package.get("dependencies", {}):
            path = f"node_modules/{dependency}"
            shutil.copytree(seller.root / FOLDERS[name] / path, installed / path)
        entries[name] = installed / package["main"]
    return run_all(entries) | failures


@pytest.mark.parametrize("name", COMPILED)
def test_a_project_behaves_as_under_tsc(seller, under_tsc, after_protect, name):
    errors, expected = under_tsc[name]
    assert not errors and expected["printed"] and "threw" not in expected, "the case itself is wrong"
    assert after_protect[name] == expected, "\n".join(differences(expected, after_protect[name]))
    assert seller.call("verify", path=FOLDERS[name])["problems"] == []


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_compiled_is_refused_with_its_file_and_line(seller, under_tsc, name):
    assert bool(under_tsc[name][0]) == CASES[name].get("invalid", False), "the case itself is wrong"
    place, plan = CASES[name]["refused"], seller.call("plan", path=FOLDERS[name])
    for report in [plan, seller.call("analyze", path=FOLDERS[name])]:
        assert [f"{f['file']}:{f['line']}" for f in report["findings"] if f["kind"] in STOPPING] == [place]
    refusal = seller.refusal("apply", plan_id=plan["plan_id"], approved=True)
    assert refusal["code"] == "UNSUPPORTED" and place in refusal["message"]
    assert not (seller.root / plan["output"]).exists()
