"""The echo tool in each language, and the Python and JavaScript plugins beside their official SDKs' servers."""

import shutil
import sys
from pathlib import Path

from echo import HELLO
from measure import beside, drive_stdio, in_turns, report, resident_mb, stdio_command, timed

from support.harness import GUESTS, NODE, TARGET, text
from support.sdk_projects import ENV

HERE = Path(__file__).parent
SOURCES = {"c": "src/plugin.c", "python": "main.py", "js": "main.js"}
PEERS = {"python": [sys.executable, HERE / "peers/echo_server.py"], "js": [NODE, HERE / "peers/echo_server.js"]}
ALONE = ("--only", "echo")
# Node's compiler needs this long to reach its full speed.
WARM_UP_SECONDS = 6


def new_project(home, language):
    """Always in one place, where it keeps the build tools that it has fetched from run to run."""
    project = TARGET / "bench-projects" / language / "echo"
    kept = [(project / ".toolyard" / name, project.with_name(name)) for name in ("tools", "wasi")]
    for inside, aside in kept:
        if inside.exists():
            inside.rename(aside)
    shutil.rmtree(project, ignore_errors=True)
    project.parent.mkdir(parents=True, exist_ok=True)
    home.run("new", project, "--lang", language)
    for inside, aside in kept:
        if aside.exists():
            aside.rename(inside)
    return project


def build(bench, language):
    if language == "rust":
        return GUESTS / "echo.wasm"
    project, source = new_project(home := bench.home(), language), Path(SOURCES[language])
    shutil.copy(HERE / "plugins" / f"echo{source.suffix}", project / source)
    home.run("build", project, env=ENV)
    return home.path / "plugins/echo.wasm"


def until_listed(home):
    """A trial that times a process which starts, loads what the home has, and lists it."""
    return lambda: timed(lambda: home.run("tools", *ALONE))


def costs(bench, language, home, component):
    """Load and memory are what the plugin adds to a host with no plugin."""
    empty = bench.home(shared_cache=False)
    empty.run("tools", *ALONE)
    # Taken once, since it takes seconds for an interpreter.
    first = until_listed(home)()["seconds"]
    starts = in_turns(bare=until_listed(empty), cached=until_listed(home))
    bare, cached = starts["bare"]["seconds"], starts["cached"]["seconds"]
    calls = in_turns(echo=lambda: drive_stdio([*stdio_command(home), *ALONE], 1))["echo"]
    idle, used = empty.stdio(*ALONE), home.stdio(*ALONE)
    idle.tools()
    for _ in range(1000):
        assert text(used.call("echo-echo", HELLO)) == HELLO["text"]
    report(f"{language}: size", f"{component.stat().st_size / 1e6:.2f} MB")
    report(f"{language}: first and cached load", f"{(first - bare) * 1000:,.0f} and {(cached - bare) * 1000:,.0f} ms")
    report(f"{language}: median round trip over stdio", f"{calls['median_us']:.0f} µs")
    report(f"{language}: resident after 1,000 calls", f"{resident_mb(used.process) - resident_mb(idle.process):.0f} MB")
    for server in (idle, used):
        server.stop()


def beside_its_sdk(bench, language, home):
    token, server = home.key("bench"), bench.serve(home, *ALONE)
    trials = {
        "native": bench.load(bench.peer(*PEERS[language]), "echo", HELLO, HELLO["text"]),
        "ours": bench.load(server.port, "echo-echo", HELLO, HELLO["text"], [token]),
    }
    for trial in trials.values():
        warmed = 0
        while warmed < WARM_UP_SECONDS:
            warmed += timed(trial)["seconds"]
    report(f"{language}: over HTTP, beside the official SDK", beside(in_turns(**trials), "ours"))
    server.stop()


def languages(bench):
    for language in ("rust", *SOURCES):
        component, home = build(bench, language), bench.home(shared_cache=False)
        shutil.copy(component, home.path / "plugins/echo.wasm")
        costs(bench, language, home, component)
        if language in PEERS:
            beside_its_sdk(bench, language, home)
