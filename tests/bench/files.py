"""The bundled `files` on a large tree, beside the official Node filesystem server and ripgrep."""

import contextlib
import random
import shutil
import subprocess

from measure import at_least, in_turns, omit, report, timed

from support.file_tools import lines, plant
from support.harness import text
from support.published_servers import DirectClient, direct_command

FILES = 20_000
LINE = "export const total = (items) => items.reduce((sum, item) => sum + item.price, 0);\n"
NEEDLE = "deprecatedRounding"


def source_tree():
    """A thousand folders of twenty files, of 4 KB on average. One file in a hundred is a test, and has the needle."""
    lengths = random.Random(24)
    tree = {}
    for number in range(FILES):
        is_test = number % 100 == 0
        name = f"package{number // 400}/part{number // 20}/module{number}{'.test' if is_test else ''}.ts"
        tree[name] = LINE * lengths.randint(1, 100) + (f"// {NEEDLE}\n" if is_test else "")
    return tree


def race(label, expected, ours, theirs, target=None):
    """Times two jobs, each of which must find the `expected` number of things."""

    def trial(job):
        assert (found := job()) == expected, (label, found)
        return lambda: timed(job)

    mine, other = (each["seconds"] for each in in_turns(ours=trial(ours), theirs=trial(theirs)).values())
    figure = f"{other / mine:.2f} times as fast ({mine * 1000:,.0f} and {other * 1000:,.0f} ms)"
    report(label, figure, target and at_least(other / mine, target))


def files(bench):
    root = plant(bench.path("tree"), tree := source_tree())
    home = bench.home()
    home.run("install", "builtin:files")
    home.run("grant", "files", "dir", root)
    ours, node = (
        bench.enter_context(contextlib.closing(DirectClient(command)))
        for command in [home.command("serve", "--only", "files"), [*direct_command("filesystem"), root]]
    )
    sample, folders = list(tree)[::10], sorted({name.rpartition("/")[0] for name in tree})

    def reading(client, tool):
        return lambda: sum(text(client.call(tool, {"path": f"{root}/{name}"})) == tree[name] for name in sample)

    def listing(client, tool):
        return lambda: sum(text(client.call(tool, {"path": f"{root}/{name}"})).count(".ts") for name in folders)

    label = f"reading {len(sample):,} files, a call each, beside Node"
    race(label, len(sample), reading(ours, "files-read"), reading(node, "read_text_file"), 2)
    label = f"listing {len(folders):,} folders with sizes, a call each"
    race(label, FILES, listing(ours, "files-list"), listing(node, "list_directory_with_sizes"), 2)
    race(
        "listing the tree without sizes, all pages",
        FILES,
        lambda: sum(".ts" in line for line in lines(ours, "list", depth=3)),
        lambda: text(node.call("directory_tree", {"path": str(root)})).count(".ts"),
        2,
    )
    race(
        "searching by name",
        FILES // 100,
        lambda: len(lines(ours, "search", name="*.test.ts")),
        lambda: text(node.call("search_files", {"path": str(root), "pattern": "**/*.test.ts"})).count(".ts"),
        2,
    )
    if not shutil.which("rg"):
        omit("searching by content", "rg is not installed")
        return
    race(
        "searching by content, beside rg on one thread",
        FILES // 100,
        lambda: len(lines(ours, "search", pattern=NEEDLE)),
        # The tree is in the build folder, which this checkout's .gitignore names.
        lambda: subprocess.check_output(["rg", "-j1", "-n", "--no-ignore-parent", NEEDLE, root]).count(b"\n"),
    )
