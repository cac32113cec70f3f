"""Published npm servers as components, beside the same servers under Node."""

import contextlib
import statistics
import time

from measure import at_least, at_most, in_turns, report
from servers import CALLS, first_call, proportional_mb

from support.harness import text
from support.published_servers import PACKAGES, DirectClient, direct_command


def running(command, tool, arguments, expect):
    """A trial that gives a call's median time, and the memory after those calls and before any."""

    def once(client):
        began = time.perf_counter()
        assert expect in text(client.call(tool, arguments))
        return time.perf_counter() - began

    def trial():
        with contextlib.closing(DirectClient(command)) as client:
            client.tools()
            idle = proportional_mb([client])
            seconds = statistics.median(once(client) for _ in range(CALLS))
            return {"seconds": seconds, "idle_mb": idle, "mb": proportional_mb([client])}

    return trial


def compare_with_node(home, name, server_arguments, tool, arguments, expect):
    node, ours = direct_command(name) + server_arguments, home.command("serve", "--only", name)
    first = in_turns(node=first_call(node, tool, arguments), ours=first_call(ours, f"{name}-{tool}", arguments))
    theirs, mine = (first[key]["seconds"] * 1000 for key in ["node", "ours"])
    sooner = f"{theirs / mine:.2f} times sooner ({mine:.0f} and {theirs:.0f} ms)"
    report(f"{name}: from start to the first answer", sooner, at_least(theirs / mine, 2))

    later = in_turns(
        node=running(node, tool, arguments, expect), ours=running(ours, f"{name}-{tool}", arguments, expect)
    )
    # The host is there whatever it serves, and has started no instance before the first call.
    theirs, mine = later["node"]["mb"], later["ours"]["mb"] - later["ours"]["idle_mb"]
    report("  memory added", f"{mine / theirs:.2f} times ({mine:.0f} and {theirs:.0f} MB)", at_most(mine / theirs, 0.5))
    theirs, mine = (later[key]["seconds"] * 1000 for key in ["node", "ours"])
    report(f"  {tool}", f"{mine / theirs:.2f} times ({mine:.2f} and {theirs:.2f} ms)", at_most(mine / theirs, 1))


def component_servers(bench):
    home = bench.home()
    (notes := bench.path("notes")).mkdir()
    (note := notes / "note.txt").write_text("Plant tulips")
    cases = {
        "filesystem": ([str(notes)], "read_text_file", {"path": str(note)}, "tulips"),
        "memory": ([], "read_graph", {}, "entities"),
    }
    for name, (server_arguments, *_) in cases.items():
        home.run("install", PACKAGES[name], "--name", name, "--runtime", "component", "--", *server_arguments)
    home.run("grant", "filesystem", "dir", notes)
    home.run("tools", "--only", ",".join(cases))
    for name, case in cases.items():
        compare_with_node(home, name, *case)
