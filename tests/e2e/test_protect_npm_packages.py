"""Real npm packages behave the same before and after `minify`, once npm has installed the output."""

import json
import shutil
import tarfile

import pytest
from harness import NODE, ROOT
from protected_packages import customer_fixture, workspace_fixture  # noqa: F401

INSTALLED = ROOT / "node_modules"

# Each package's modules to compare besides its main one, and its command's arguments and input.
PACKAGES = {
    # A thousand CommonJS files, and a UMD bundle.
    "lodash": (["fp.js", "core.js", "chunk.js", "debounce.js", "lodash.min.js"], None),
    # CommonJS classes that require each other.
    "semver": (["classes/index.js", "functions/satisfies.js"], (["-r", "^1.2", "1.10.0", "2.0.0", "1.2.3"], "")),
    # Both formats, nested package.json files, and its TypeScript source.
    "zod": (["v3", "mini", "v4/core", "locales"], None),
    # An ES wrapper around CommonJS.
    "commander": ([], None),
    # UMD beside ESM, and a command with no extension.
    "acorn": ([], (["--ecma2022", "--compact"], "a?.b ?? 1")),
    # tsc's CommonJS, with a build for browsers.
    "yaml": (["util"], (["--json"], "a: [1, é]")),
    # Dependencies, JSON modules, and code made at run time.
    "ajv": (["dist/2020.js", "dist/jtd.js"], None),
    # A minified ES module, and a command.
    "marked": ([], (["--gfm", "-s", "# Té ~~x~~"], "")),
    # Minified UMD, and no `files`.
    "dayjs": (["plugin/utc.js", "locale/ja.js"], None),
    # Many small ES modules behind conditions.
    "uuid": ([], (["v5", "example.com", "DNS"], "")),
    # Packages within a package, which import it by name.
    "preact": (["hooks", "compat", "jsx-runtime"], None),
}


def dependency_tarballs(name, folder):
    """npm is offline, so it gets these from what is installed."""
    for dependency in json.loads((INSTALLED / name / "package.json").read_text()).get("dependencies", {}):
        nested = INSTALLED / name / "node_modules" / dependency
        with tarfile.open(path := folder / f"{dependency}.tgz", "w:gz") as tarball:
            tarball.add(nested if nested.exists() else INSTALLED / dependency, "package")
        yield path


def differences(before, after, path=""):
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, "(absent)"), after.get(key, "(absent)"), f"{path}/{key}")
    elif before != after:
        yield f"{path.replace('/members', '')}: {before!r:.80} became {after!r:.80}"


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_behaves_the_same_after_minify(workspace, customer, tmp_path, name):
    modules, command = PACKAGES[name]
    shutil.copytree(INSTALLED / name, workspace.root / name)
    customer.install(workspace.protect(name), *dependency_tarballs(name, tmp_path))
    assert "protected" in json.loads((customer.project / "node_modules" / name / "package.json").read_text())

    tour = [NODE, "--input-type=module", "-", name, name, *(f"{name}/{module}" for module in modules)]
    script = (ROOT / "tests/clients/package-tour.js").read_text()
    before, after = (json.loads(customer.run(*tour, input=script, cwd=cwd).stdout) for cwd in [ROOT, None])
    found = list(differences(before, after))
    assert not found, "\n".join([f"{len(found)} differences", *found[:20]])

    if command:
        arguments, text = command
        expected = customer.run(INSTALLED / ".bin" / name, *arguments, input=text).stdout
        assert expected and customer.run(customer.command(name), *arguments, input=text).stdout == expected
