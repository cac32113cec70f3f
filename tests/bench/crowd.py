"""200 plugins, 2,000 tools and 1,000 callers, beside one plugin and one caller."""

from echo import HELLO
from measure import at_most, beside, compare, in_turns, peak_mb, report, resident_mb
from startup import report_idle_cpu
from stocked_homes import many_keys, many_plugins

from support.harness import eventually

PLUGINS, CALLERS = 200, 1000


def listed(server, params=None, **options):
    page = server.rpc("tools/list", params, **options)["result"]
    yield from (tool["name"] for tool in page["tools"])
    if "nextCursor" in page:
        yield from listed(server, {"cursor": page["nextCursor"]}, **options)


def loaded(bench, plugins, callers):
    home, tools = many_plugins(bench, plugins)
    tokens = many_keys(home, callers)
    server = bench.serve(home)
    eventually(lambda: set(tools) <= set(listed(server, token=tokens[0])))
    return server, tools, tokens


def crowd(bench):
    (lone, lone_tools, lone_tokens), (full, tools, tokens) = loaded(bench, 1, 1), loaded(bench, PLUGINS, CALLERS)

    def report_each(label, target=False):
        each, own = (
            (resident_mb(full.process, field) - resident_mb(lone.process, field)) / (PLUGINS - 1)
            for field in ("VmRSS", "RssAnon")
        )
        report(label, f"{each:.2f} MB, of which {own:.2f} not mapped from files", target and at_most(each, 1, "MB"))

    def trial(server, tools, tokens):
        return bench.load(server.port, tools, HELLO, HELLO["text"], tokens)

    report_idle_cpu(**{f"with {PLUGINS} plugins": full})
    report_each("resident for each idle plugin", target=True)
    for tool in tools[:PLUGINS]:
        assert not full.call(tool, HELLO, token=tokens[0]).get("isError")
    report_each("the same just after a call, with its instance")
    figures = in_turns(
        lone=trial(lone, lone_tools[0], lone_tokens),
        present=trial(full, tools[0], tokens[:1]),
        tools=trial(full, tools, tokens[:1]),
        # Tools are in the order of their plugins, so each caller keeps to one plugin.
        all=trial(full, tools, tokens),
    )
    compare("one caller on one tool, the rest idle", figures, "present", "lone", target=0.8)
    report(f"one caller on {len(tools):,} tools in turn", beside(figures, "tools", "lone"))
    compare(f"{CALLERS:,} callers on {len(tools):,} tools in turn", figures, "all", "lone", target=0.6)
    report("peak memory", f"{peak_mb(full.process):,.0f} and {peak_mb(lone.process):,.0f} MB")
