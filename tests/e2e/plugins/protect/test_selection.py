"""Protect chooses the files that `npm pack` does, and `npm pack` of its output packs all of it."""

import os
import random

import pytest

from support.protected_packages import npm_pack, tree

pytestmark = pytest.mark.xdist_group("protect-selection")

# None of these is on the list of what never ships.
PATHS = """
    index.js a.js A.md b.test.js notes.txt README.md LICENSE CHANGELOG.md .hidden
    dist/index.js dist/a.js dist/a.d.ts dist/a.test.js dist/Data.JSON dist/.keep dist/lib/a.js dist/lib/b.txt
    dist/lib/deep/c.js dist/test/t.js lib/a.js lib/B.js lib/README.md lib/dist/d.js Docs/a.md Docs/img/logo.png
    test/t.js test/fixtures/f1.json test/fixtures/f2.json bin/cli.js .config/c.json @scope/s.js é/ü.txt
""".split()  # noqa: SIM905


def case(paths=(), ignores=None, **fields):
    return dict.fromkeys([*PATHS, *paths], "") | (ignores or {}), fields


def listing(*files, **fields):
    return case(files=list(files), **fields)


def ignoring(*lines, file=".npmignore", **fields):
    return case(ignores={file: "\n".join(lines)}, **fields)


CHOSEN = {
    "everything": case(),
    "an empty list": listing(),
    "folders": listing("dist", "lib/", "./bin", "/Docs"),
    "a file's name is not anchored": listing("a.js"),
    "an anchored file": listing("/a.js", "./notes.txt"),
    "a star": listing("*.js"),
    "a folder's star": listing("dist/*"),
    "a folder's star with an extension": listing("dist/*.js"),
    "globstars": listing("**/*.md", "dist/**/a.*"),
    "a lone star": listing("*"),
    "a dot": listing("."),
    "braces": listing("{dist,lib}/*.{js,ts}", "test/fixtures/f{1..1}.json"),
    "classes": listing("lib/[a-b].js", "test/fixtures/f[!1].json", "dist/[[:alpha:]].js", "?.md"),
    "not-extglob": listing("dist/**/!(*.test.js)"),
    "not-extglob in a folder's place": listing("dist/!(test)/**", "lib/!(a|README).*"),
    "not-extglob matches the empty name before a slash": listing("**/!(*.js)/*"),
    "not-extglob matches the empty name after a slash": ignoring("dist/!(index.js)"),
    "a pattern that names only folders": listing("a.md", "**/*/"),
    "other extglobs": listing("@(dist|lib)/+(a|b).js", "test/fixtures/f?(1).json", "dist/a*(.test|.d).@(js|ts)"),
    "an extglob that starts a line": listing("dist", "!(lib)"),
    "negated files": listing("dist", "!dist/a.js", "!**/*.test.js"),
    "negated folders": listing("dist", "!dist/lib", "!test"),
    "a negation first": listing("!dist/a.js", "!dist/lib", "dist"),
    "a file under a negated folder": listing("dist", "!dist/lib", "dist/lib/deep/c.js"),
    "a double negation": listing("dist", "!dist/*.js", "!!dist/a.js"),
    "letter case in files": listing("docs/*.MD", "LIB/b.js", "dist/*.json", "DIST/lib"),
    "hidden files that are listed": listing(".hidden", ".config", "dist"),
    "accents": listing("É/*"),
    "main, bin and browser": listing(main="lib/a.js", bin={"a": "./bin/cli.js"}, browser="dist/a.js"),
    "a lone command": listing(bin="bin/cli.js"),
    "main against a negation": listing("lib", "!lib/a.js", main="lib/a.js"),
    "a folder of commands": listing(directories={"bin": "bin"}),
    "types and module are not forced": listing("lib", types="dist/a.d.ts", module="dist/a.js"),
    "readmes and licences": case(
        ["readme", "ReadMe.txt", "README.zh.md", "LICENCE.md", "COPYING", "LICENSE-MIT", "NOTICE", "license.js"],
        files=[],
    ),
    "npm's own exclusions": case(["npm-debug.log", "CVS/a", "lib/CVS/a", "build/config.gypi", "archived-packages/a"]),
    "a star in a name": case(["lib/a*b.txt"]),
    "names with glob characters": case(
        ["p/[id].js", "p/(a).js", "p/{a,b}.js", "p/a b.js", "!a.js", "#a.js", "p/+(x)/y.js"], files=["**"]
    ),
    "ignored names and folders": ignoring("test", "*.md", "/a.js", "lib/"),
    "ignored with comments, spaces and CRLF": ignoring("# a.js\r", "  test  \r", "\r", "notes.txt\r"),
    "ignored with escapes": case(["#a", "!b", "p/[id].js"], {".npmignore": "\\#a\n\\!b\np/\\[id\\].js"}),
    "ignored but for some": ignoring("*", "!dist/**", "dist/test", "!*.txt"),
    "a file under an ignored folder": ignoring("dist", "!dist/lib/a.js"),
    "letter case in an ignore file": ignoring("DOCS", "*.json", "lib/b.JS"),
    "extglobs in an ignore file": ignoring("dist/!(a).js", "+(test|Docs)"),
    "what cannot be ignored": ignoring("README.md", "LICENSE", "package.json", "lib", main="lib/a.js"),
    ".gitignore": ignoring("dist/", "*.md", file=".gitignore"),
    ".npmignore wins": case(ignores={".gitignore": "dist", ".npmignore": "lib"}),
    "files wins at the root": case(ignores={".npmignore": "dist/a.js", ".gitignore": "lib"}, files=["dist", "lib"]),
    "a nested ignore file wins over files": ignoring("a.js", "/test", file="dist/.npmignore", files=["dist"]),
    "a listed file wins over a nested ignore file": ignoring("*.js", file="dist/.gitignore", files=["dist/a.js"]),
    "a nested negation": case(ignores={".npmignore": "*.js", "dist/.gitignore": "!a.js", "lib/.npmignore": "!*"}),
    "a nested package's files": case(ignores={"lib/package.json": {"files": ["a.js"]}}),
}


def random_pattern(rng):
    def blur(name):
        stem, dot, extension = name.rpartition(".")
        other = rng.choice(rng.choice(PATHS).split("/"))
        globs = ["*", "**", f"*.{extension}" if dot else f"{name[0]}*", f"?{name[1:]}", f"[a-d]{name[1:]}"]
        globs += [
            f"{{{name},{other}}}",
            f"@({name}|{other})",
            f"!({name})",
            f"!(*.{extension})",
            f"+({stem or name}).*",
        ]
        return rng.choice([name, name, name, name.swapcase(), rng.choice(globs), rng.choice(globs)])

    parts = rng.choice(PATHS).split("/")
    start = rng.choice([0, 0, rng.randrange(len(parts))])
    pattern = "/".join(map(blur, parts[start : rng.randint(start + 1, len(parts))]))
    before, after = rng.choice(["", "", "", "", "/", "./", "**/"]), rng.choice(["", "", "", "", "", "/", "/*", "/**"])
    return rng.choice(["", "", "!"]) + before + pattern + after


def random_case(seed):
    rng = random.Random(seed)

    def patterns(most):
        return [random_pattern(rng) for _ in range(rng.randint(1, most))]

    places = [folder + name for folder in ["", "dist/", "dist/lib/", "lib/"] for name in [".npmignore", ".gitignore"]]
    ignores = {place: "\n".join(patterns(4)) for place in rng.sample(places, rng.randint(0, 3))}
    fields = {"files": patterns(5)} if rng.random() < 0.6 else {}
    # Any other ignore file can hide `main` from npm. Protect then overlooks it or refuses, as tested below.
    if rng.random() < 0.5 and set(ignores) <= {".npmignore"}:
        fields["main"] = rng.choice(["index.js", "dist/index.js", "dist/lib/a.js"])
    return case(ignores=ignores, **fields)


def mismatches(workspace, cases):
    """For each case that differs: its rules, what protect lacks and adds, and what its output fails to pack."""
    paths = [workspace.package(files, **fields) for files, fields in cases.values()]
    expected = npm_pack(*(workspace.root / path for path in paths))
    outputs = [workspace.root / workspace.apply(path)["output"] for path in paths]
    found = {}
    for name, wanted, output, repacked in zip(cases, expected, outputs, npm_pack(*outputs), strict=True):
        (files, fields), shipped = cases[name], set(tree(output))
        wanted = {path for path in wanted if os.path.basename(path) not in [".npmignore", ".gitignore"]}
        if "files" not in fields:
            wanted = {path for path in wanted if "/." not in f"/{path}"}
        problems = {"lacks": wanted - shipped, "adds": shipped - wanted, "not packed": shipped - repacked}
        if problems := {what: sorted(paths) for what, paths in problems.items() if paths}:
            found[name] = problems | fields | {path: rules for path, rules in files.items() if rules}
    return found


@pytest.fixture(scope="module")
def chosen(workspace):
    return mismatches(workspace, CHOSEN)


@pytest.mark.parametrize("name", CHOSEN)
def test_the_same_files_ship_as_npm_packs(chosen, name):
    assert name not in chosen, chosen[name]


@pytest.mark.parametrize(
    "seeds", [range(100), *(pytest.param(range(n, n + 300), marks=pytest.mark.wide) for n in [100, 400, 700])], ids=str
)
def test_the_same_files_ship_under_random_rules(workspace, seeds):
    found = mismatches(workspace, {seed: random_case(seed) for seed in seeds})
    assert not found, "\n".join(f"seed {seed}: {problems}" for seed, problems in found.items())


@pytest.mark.parametrize("files", [["src/**/*.ts", "!src/*.test.ts"], ["src/@(a|b).?(m)ts", "src/deep/!(*.js)"], None])
def test_renamed_and_added_files_are_packed(workspace, files):
    sources = dict.fromkeys(["src/a.ts", "src/b.mts", "src/deep/[id].ts", "src/a.test.ts"], "export const a = 1;")
    ignores = {} if files else {".gitignore": "*.js\n*.d.ts\n*.test.ts"}
    output = workspace.protect(workspace.package(sources | ignores, type="module", **{"files": files} if files else {}))
    assert {"src/a.js", "src/a.d.ts", "src/deep/[id].js"} <= set(tree(output)) and "src/a.test.js" not in tree(output)
    assert npm_pack(output) == [set(tree(output))]


@pytest.mark.parametrize("entry", [{"main": "dist/index.js"}, {"bin": "dist/index.js"}], ids=["main", "bin"])
def test_unlike_npm_a_gitignore_line_that_hides_the_entry_point_is_overlooked(workspace, entry):
    files = dict.fromkeys(["dist/index.js", "dist/lib/a.js", "notes.txt"], "") | {".gitignore": "dist\n*.txt"}
    output = workspace.protect(workspace.package(files, **entry))
    assert npm_pack(output) == [set(tree(output))] == [{"package.json", "dist/index.js", "dist/lib/a.js"}]


def test_unlike_npm_main_ships_when_it_starts_with_a_dot(workspace):
    output = workspace.protect(workspace.package({"lib/a.js": "", "lib/b.js": ""}, main="./lib/a.js", files=[]))
    assert npm_pack(output) == [set(tree(output))] == [{"package.json", "lib/a.js"}]


def test_a_main_that_npm_would_not_pack_is_refused(workspace):
    path = workspace.package({"dist/lib/a.js": "", "dist/lib/.npmignore": "a.js"}, main="dist/lib/a.js")
    assert npm_pack(workspace.root / path) == [{"package.json"}]
    assert workspace.refusal("plan", path=path)["code"] == "MISSING_ENTRY_POINT"
