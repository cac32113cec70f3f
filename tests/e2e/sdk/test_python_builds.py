"""The Python driver: packages that it refuses, and builds that start before the project is ready."""

import subprocess

import pytest

from support.harness import PATIENCE, eventually, text
from support.sdk_projects import BUILD_SECONDS, ENV, lend_tools

pytestmark = [pytest.mark.xdist_group("sdk-python"), pytest.mark.timeout(BUILD_SECONDS)]


@pytest.fixture
def project(home, tmp_path, tmp_path_factory):
    home.run("new", project := tmp_path / "hello", "--lang", "python", env=ENV)
    lend_tools(project, "python", tmp_path_factory)
    return project


@pytest.fixture
def waiting_build(project):
    command = ["python3", ".toolyard/sdk/build.py", ".toolyard/early.wasm", "--wait"]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as build:
        yield build


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_pydantic_2_is_refused_before_anything_is_compiled(home, project):
    edit(project / "pyproject.toml", "dependencies = []", 'dependencies = ["pydantic-settings==2.7.1"]')
    # The second time, the packages are there already.
    for _ in range(2):
        done = home.run("build", project, check=False, env=ENV)
        assert done.returncode != 0 and "Building the component" not in done.stderr
        for fragment in ("pydantic-settings 2.7.1 asks for pydantic>=2.7.0", '"pydantic<2"', "dataclasses", "process"):
            assert fragment in done.stderr


def test_a_waiting_build_takes_the_project_as_it_is_when_told(home, project, waiting_build):
    eventually(lambda: list(project.glob(".toolyard/build-*/sdk/handover/waiting")), BUILD_SECONDS)
    edit(project / "pyproject.toml", "dependencies = []", 'dependencies = ["six==1.17.0"]')
    # No dependency brings `tzdata` here, so the zone is one of those that every plugin has.
    answer = """import six, zoneinfo; return f'{six.__version__} {zoneinfo.ZoneInfo("Asia/Tokyo")}'"""
    edit(project / "main.py", 'return f"Hello, {name}!"', answer)
    edit(project / "pyproject.toml", "include = []", 'include = ["*.txt"]')
    # Only the first is asked for. The rest are a hidden file, a home in the project, and the project as a home.
    for name in ("words.txt", ".env", "home/toolyard.toml", "home/keys.json", "toolyard.toml", "secrets/token"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    said = waiting_build.communicate("\n", BUILD_SECONDS)[1]
    assert waiting_build.returncode == 0 and "Including the project's files words.txt\n" in said, said
    home.put("hello", (project / ".toolyard/early.wasm").read_bytes())
    assert text(home.call("hello-greet", {"name": "Ada"})) == "1.17.0 Asia/Tokyo"


def test_a_waiting_build_that_is_never_told_leaves_nothing(project, waiting_build):
    assert waiting_build.communicate("", PATIENCE)[1] == "" and waiting_build.returncode == 0
    assert not (project / ".toolyard/early.wasm").exists() and not list(project.glob(".toolyard/build-*"))
