"""What one thing adds to a call: reading a small file, being a write, or changing a setting."""

import itertools
import time

from crowd import PLUGINS, listed
from measure import at_most, cpu_seconds, in_turns, report, timed
from stocked_homes import many_plugins

from support.harness import eventually, payload
from support.sandboxed import configure, folder

NOTE = "A small file.\n"
SHAPES = {
    "one string": {"text": "A line of plain text, as in a file. " * 2800},
    "small values": {"rows": [{"id": number, "title": f"Row {number}", "done": False} for number in range(2200)]},
}


def small_file(bench):
    (files := bench.path("files")).mkdir()
    (files / "note.txt").write_text(NOTE)
    home = configure(bench.home().drop("puppet"), puppet={"dirs": [folder(files)]})
    token, server = home.key("bench"), bench.serve(home)

    def trial(steps, expect):
        return bench.load(server.port, "puppet-read", {"steps": steps}, expect, [token], connections=1)

    figures = in_turns(empty=trial([], '"ok":true'), file=trial([{"read": "/data/note.txt"}], NOTE.strip()))
    added = figures["file"]["median_us"] - figures["empty"]["median_us"]
    figure = f"{added:.0f} µs more than {figures['empty']['median_us']:.0f}"
    report("a call that reads a small file, beside an empty one", figure, at_most(added, 30, "µs"))


def large_write(bench):
    """By CPU time, which leaves out waiting for the journal's syncs."""
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == "look"}}
        for name in ["look", "change"]
    ]
    home = configure(bench.home().drop("puppet"), puppet={"config": {"tools": tools}})
    token, server = home.key("bench"), bench.serve(home)

    def trial(tool, arguments):
        short_answer = arguments | {"raw": '{"content":[{"type":"text","text":"taken"}]}'}
        load = bench.load(server.port, f"puppet-{tool}", short_answer, "taken", [token], connections=1)

        def cpu_of_a_call():
            before = cpu_seconds(server.process)
            calls = load()["calls"]
            return {"us": (cpu_seconds(server.process) - before) / calls * 1e6}

        return cpu_of_a_call

    for shape, arguments in SHAPES.items():
        trials = {
            "small_read": trial("look", {}),
            "small_write": trial("change", {}),
            "read": trial("look", arguments),
            "write": trial("change", arguments),
        }
        cost = {name: figures["us"] for name, figures in in_turns(**trials).items()}
        syncs = cost["small_write"] - cost["small_read"]
        times = (cost["write"] - syncs) / cost["read"]
        figure = f"{times:.2f} times ({cost['write']:.0f} less {syncs:.0f}, and {cost['read']:.0f} µs)"
        report(f"a write of 100 KB beside a read, {shape}", figure, at_most(times, 2))


def edits(bench):
    home, tools = many_plugins(bench, PLUGINS)
    server = home.stdio("--admin")
    eventually(lambda: set(tools) <= set(listed(server)))
    config, numbers = home.config_text(), itertools.count()

    def set_title():
        title = f"Title {next(numbers)}"
        assert payload(server.call("yard-set_title", {"server": "p0", "title": title}))["server"]["title"] == title

    def edit_by_hand():
        prefix = f"renamed{next(numbers)}-"
        old = '[plugins.p0]\ntools = { allow = ["p0-echo*"] }'
        home.configure(config.replace(old, f'[plugins.p0]\nprefix = "{prefix}"'))
        assert not server.call(f"{prefix}echo0", {"text": "hello"}).get("isError")

    def when_idle(work):
        def trial():
            wait_until_idle(server.process)
            return timed(work)

        return trial

    figures = in_turns(title=when_idle(set_title), by_hand=when_idle(edit_by_hand))
    labels = {"title": "`yard-set_title`", "by_hand": f"a saved edit of {len(config) // 1000} KB of config, to a call"}
    for name, label in labels.items():
        milliseconds = figures[name]["seconds"] * 1000
        report(f"{label}, among {PLUGINS}", f"{milliseconds:.0f} ms", at_most(milliseconds, 30, "ms"))


def wait_until_idle(process):
    """The host journals each change after it has taken effect."""

    def is_idle():
        before = cpu_seconds(process)
        time.sleep(0.2)
        return cpu_seconds(process) - before < 0.002

    eventually(is_idle)
