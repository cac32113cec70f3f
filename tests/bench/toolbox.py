"""The bundled `toolbox`: how soon a script starts, and how well a search ranks.

The ranking is measured on LiveMCPBench (Mo and others, 2025, https://arxiv.org/abs/2508.01780), whose authors
collected the tools and annotated the tasks. LIVEMCPBENCH names a checkout of https://github.com/icip-cas/LiveMCPBench.
"""

import contextlib
import json
import os
import re
import statistics
from functools import partial
from pathlib import Path

import pytest
from measure import at_least, at_most, call_cost, in_turns, report

from support.harness import MODERN, eventually, text
from support.sandboxed import configure
from support.toolbox_hosts import TOOLBOX, hits
from support.upstream_servers import Mock, upstream

HITS = 5


def scripts(bench):
    home = configure(bench.home(), toolbox=TOOLBOX, reader=TOOLBOX | {"read_only": ["reader-run"]})
    server = home.stdio("--only", "toolbox,reader")
    trials = {
        name: partial(call_cost, server, f"{name}-run", {"code": "return 1"}, "1") for name in ["toolbox", "reader"]
    }
    for warm_up in trials.values():
        warm_up()
    labels = ["a script of `return 1`, with the journal's syncs", "the same as a read-only call, which has none"]
    for label, figures in zip(labels, in_turns(**trials).values(), strict=True):
        milliseconds = figures["seconds"] * 1000
        report(label, f"{milliseconds:.2f} ms ({figures['cpu'] * 1000:.2f} ms of CPU)", at_most(milliseconds, 5, "ms"))


def items(numbered_list):
    return [re.sub(r"^\s*\d+\.\s*", "", line).strip() for line in numbered_list.splitlines() if line.strip()]


def plugin_name(server):
    return re.sub(r"[^a-z0-9]+", "-", server.lower())


def serve_unlisted(bench, servers):
    """A host with the toolbox, and an unlisted plugin for each server. One mock stands for them all."""
    mock = bench.enter_context(contextlib.closing(Mock(MODERN)))
    mock.on_list = lambda exchange: exchange.result({"tools": servers[exchange.path[1:]]})
    plugins = {name: upstream(f"{mock.origin}/{name}", listed=False) for name in servers} | {"toolbox": TOOLBOX}
    host = configure(bench.home(), **plugins).stdio("--only", ",".join(plugins))

    def served():
        overview = text(host.call("toolbox-search", {"query": ""}))
        counts = re.findall(r"\((\d+)\)", overview)
        return len(counts) == sum(map(bool, servers.values())) and sum(map(int, counts))

    report("tools served", f"{eventually(served)} of {sum(map(len, servers.values()))}, from {len(servers)} servers")
    return host


def ranking(bench):
    if not (checkout := os.environ.get("LIVEMCPBENCH")):
        pytest.skip("LIVEMCPBENCH does not name a checkout of LiveMCPBench")
    packages, tasks = (
        json.loads(Path(checkout, name).read_text())
        for name in ["tools/LiveMCPTool/tools.json", "annotated_data/all_annotations.json"]
    )
    servers = {}
    for package in packages:
        for name, server in package["tools"].items():
            tools = [{key: value for key, value in tool.items() if value is not None} for tool in server["tools"]]
            servers.setdefault(plugin_name(name), []).extend(tools)
    own_names = {f"{plugin}-{tool['name']}": tool["name"] for plugin, tools in servers.items() for tool in tools}
    host = serve_unlisted(bench, servers)

    # An annotation names a tool without its server, and a few name tools that are not in the collection.
    counts = []
    for task in (task["Annotator Metadata"] for task in tasks):
        if needed := set(items(task["Tools"])) & set(own_names.values()):
            found = {own_names[name] for step in items(task["Steps"]) for name in hits(host, step, HITS)}
            counts.append((len(needed & found), len(needed)))
    mean = 100 * statistics.mean(found / needed for found, needed in counts)
    label = f"needed tools in {HITS} hits a step, mean of {len(counts)} tasks"
    report(label, f"{mean:.1f}%", at_least(mean, 73, "%"))
    found, needed = map(sum, zip(*counts, strict=True))
    report("the same, over all needed tools", f"{100 * found / needed:.1f}% ({found} of {needed})")
