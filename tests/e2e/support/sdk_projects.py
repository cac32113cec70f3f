"""Projects, made and built by the real commands outside the checkout."""

import os
import shutil
from collections import namedtuple

import pytest

from support.harness import BINARY, CACHE, GUESTS, NODE, ROOT, Home

FIXTURES = ROOT / "tests/sdk-fixtures"
ENV = {"PATH": os.pathsep.join([str(BINARY.parent), str(NODE.parent), os.environ["PATH"]])}
# Kept between runs, so that a Rust project's dependencies are compiled once.
ENV["CARGO_TARGET_DIR"] = f"{CACHE}-rust"
# The first test of a language waits for its tools to be fetched and its fixture to be compiled.
BUILD_SECONDS = 900

Built = namedtuple("Built", "project component")
_built = {}


def case(language, *values, id=None):
    """A test's parameters. One worker takes all of a language's tests, so that its fixture is built once."""
    marks = [pytest.mark.xdist_group(f"sdk-{language}"), pytest.mark.timeout(BUILD_SECONDS)]
    return pytest.param(language, *values, marks=marks, id=f"{language}-{id}" if id else language)


def behaviours(language, tmp_path_factory):
    """The language's fixture plugin."""
    if language == "rust":
        return Built(None, GUESTS / "behaviours.wasm")
    if language not in _built:
        # Set first, so that a build that fails is not tried again by every test.
        _built[language] = None
        _built[language] = _build(language, tmp_path_factory.mktemp(language))
    assert _built[language], f"the {language} fixture did not build; the first failure says why"
    return _built[language]


def drop_behaviours(home, language, tmp_path_factory):
    """Copies the language's fixture plugin into `plugins/`, as `b`."""
    shutil.copy(behaviours(language, tmp_path_factory).component, home.path / "plugins/b.wasm")


def _build(language, folder):
    home, project = Home(folder / "home"), folder / "behaviours"
    home.run("new", project, "--lang", language, env=ENV)
    shutil.copytree(FIXTURES / language, project, dirs_exist_ok=True)
    home.run("build", project, env=ENV)
    return Built(project, home.path / "plugins/behaviours.wasm")


def backdate_rust_sdk(project):
    """Dates the project's copy of the SDK as the binary that it came from, so that cargo reuses an earlier build."""
    written = BINARY.stat().st_mtime
    for path in (project / ".toolyard/sdk").rglob("*"):
        os.utime(path, (written, written))


def lend_tools(project, language, tmp_path_factory):
    """Spares `project` the fetching of build tools that the fixture has already."""
    for name in ("tools", "wasi", "time-zones"):
        if (fetched := behaviours(language, tmp_path_factory).project / ".toolyard" / name).exists():
            (project / ".toolyard" / name).symlink_to(fetched)


def grant_what_the_guides_use(home, notes, origin):
    """Gives the plugin `hello` all that the examples of each language's guide need."""
    notes.mkdir()
    home.drop("echo").configure(f"""[plugins.hello]
        sql = true
        calls = ["echo-*"]
        net = ["{origin.url}"]
        dirs = [{{ host = "{notes}", guest = "/notes", write = true }}]
        config = {{ api_url = "{origin.url}" }}""")
