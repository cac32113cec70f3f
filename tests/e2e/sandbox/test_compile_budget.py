"""A component is compiled in a child process, within bounds on memory and time."""

import os
import sys
from pathlib import Path

import pytest

from support.costly_inputs import large_to_compile, slow_to_compile
from support.harness import eventually
from support.mcp_fixtures import logged
from support.mcp_wire import without_bundled
from support.process_usage import peak_mib
from support.sandboxed import said

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

# The component, the settings that it exceeds, and the one that the refusal names.
EXCESSES = {
    "memory": (large_to_compile, "", "limits.compile_memory"),
    "time": (slow_to_compile, '[limits]\ncompile_time = "50ms"\ncompile_memory = "4GiB"\n', "limits.compile_time"),
}


@pytest.fixture
def home(make_home):
    """With a cache of its own, so that everything is compiled."""
    return make_home(shared_cache=False)


def children(process):
    found = []
    for path in Path(f"/proc/{process.pid}/task").glob("*/children"):
        try:
            found += path.read_text().split()
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def test_a_small_file_that_needs_a_gigabyte_to_compile_costs_the_host_nothing(home):
    server, wasm = without_bundled(home).drop("echo").stdio(), large_to_compile()
    said(server.call("echo-echo", {"text": "before"}))
    assert len(wasm) < 17_000
    home.put("costly", wasm)
    eventually(lambda: "limits.compile_memory" in server.log or "costly is loaded" in server.log)
    assert peak_mib(server.process) < 200
    assert list(server.tools()) == ["echo-echo"]
    assert said(server.call("echo-echo", {"text": "after"})) == "after"


def test_a_compiler_that_runs_out_of_time_is_ended_and_its_plugin_does_not_load(home):
    make, settings, setting = EXCESSES["time"]
    home.configure(settings).put("costly", make())
    server = home.stdio("--only", "costly")
    assert server.tools() == {}
    logged(server, "costly", setting)
    eventually(lambda: not children(server.process))


def test_a_plugin_that_was_refused_loads_once_the_setting_is_raised(home):
    home.configure('limits.compile_memory = "128MiB"').put("costly", large_to_compile(250))
    assert "limits.compile_memory" in home.run("tools", "--only", "costly", check=False).stderr
    home.configure('limits.compile_memory = "2GiB"')
    assert said(home.call("costly-tables", {}, "--only", "costly")) == "grown"


def project_that_builds(file):
    """A JavaScript project, and an environment in which its toolchain only hands over `file`."""
    project, programs = file.with_suffix(""), file.with_name("programs")
    project.mkdir()
    (project / "package.json").write_text("{}")
    programs.mkdir()
    (programs / "node").write_text(f'#!/bin/sh\ncp "{file}" "$2"\n')
    (programs / "node").chmod(0o755)
    return project, {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("excess", EXCESSES)
@pytest.mark.parametrize("command", ["inspect", "install", "build"])
def test_every_command_that_compiles_keeps_to_the_bounds(home, tmp_path, command, excess):
    make, settings, setting = EXCESSES[excess]
    (file := tmp_path / "costly.wasm").write_bytes(make())
    target, env = project_that_builds(file) if command == "build" else (file, None)
    done = home.configure(settings).run(command, target, check=False, env=env)
    assert done.returncode == 1 and setting in done.stdout + done.stderr, done.stdout + done.stderr
    assert list(home.path.rglob("*.wasm")) == [] and home.config_text() == settings
