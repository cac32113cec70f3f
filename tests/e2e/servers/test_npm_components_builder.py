"""What the builder of npm servers refuses, and what it keeps a package from seeing."""

import json
import os

import pytest

from support.harness import program, run_program
from support.npm_components import BUILD_SECONDS, build

pytestmark = [pytest.mark.xdist_group("npm-components"), pytest.mark.timeout(BUILD_SECONDS)]

ENTRY = "node_modules/server/index.mjs"
# The builder names the nearest need, so it names this one only if it has passed all of the server's own code.
LAST = {"server/last.mjs": 'import "last";', "last/index.js": 'require("dgram").createSocket("udp4");'}


@pytest.fixture
def attempt(tmp_path):
    """Builds a server from its main module and more files of node_modules."""

    def run(code, files=None, *flags, env=None):
        for name, content in {"server/index.mjs": code, **(files or {})}.items():
            (file := tmp_path / "root/node_modules" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content)
        (tmp_path / "out").mkdir(exist_ok=True)
        return build(tmp_path / "root", ENTRY, tmp_path / "out/server.wasm", *flags, env=env)

    return run


@pytest.mark.parametrize(
    "files, sentence",
    [
        ({"lib/index.js": 'const { spawn } = require("child_process"); spawn("ls");'}, "lib needs node:child_process"),
        (
            {"lib/index.js": 'const net = wrap(require("net")); net.default.connect(1);'},
            "lib needs connect of node:net",
        ),
        ({"lib/index.js": 'require("./a.node");', "lib/a.node": ""}, "lib needs a native addon"),
        ({"lib/index.js": 'require("./a.wasm");', "lib/a.wasm": ""}, "lib needs a .wasm module"),
        ({"lib/index.js": "new WebAssembly.Module(bytes);"}, "lib needs to run WebAssembly of its own"),
        ({"lib/index.js": "new Intl.Segmenter();"}, "lib needs Intl"),
        ({"lib/index.js": 'require("fs").promises.watch(".");'}, "lib needs watch of node:fs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_need_is_named_with_its_package(attempt, tmp_path, files, sentence):
    built = attempt('import "lib";', files)
    assert (built.returncode, built.stdout) == (3, f"{sentence}\n"), built.stderr
    assert not list((tmp_path / "out").iterdir())


def test_what_a_package_can_do_without_is_no_need(attempt):
    code = """import { isIP, Socket } from "node:net"; import tty from "tty"; import http from "http";
        import { chmod } from "fs/promises"; import { exec } from "child_process";
        import { createRequire } from "module"; import "./last.mjs";
        try { createRequire(import.meta.url)("fast"); } catch {}
        try { await chmod("x", 0); } catch {}
        if (typeof Intl === "object") new Intl.Collator();
        console.log(isIP("::1"), tty.isatty(1), process.stdin instanceof Socket, () => http.createServer());"""
    built = attempt(code, LAST | {"fast/index.js": 'require("./a.node");', "fast/a.node": ""})
    assert (built.returncode, built.stdout) == (3, "last needs createSocket of node:dgram\n"), built.stderr


def test_a_link_out_of_the_package_is_refused(attempt, tmp_path):
    (tmp_path / "private.json").write_text('"sesame"')
    (tmp_path / "root/node_modules/server").mkdir(parents=True)
    (tmp_path / "root/node_modules/server/data.json").symlink_to(tmp_path / "private.json")
    built = attempt('import "./data.json";')
    assert built.returncode == 1
    assert "data.json is a link that leads out of the package" in built.stderr


def test_a_package_sees_nothing_of_the_users(attempt, tmp_path):
    (tmp_path / "node_modules/outer").mkdir(parents=True)
    for file in ["private.json", "node_modules/outer/index.json"]:
        (tmp_path / file).write_text('"sesame"')
    private = str(tmp_path / "private.json")
    library = f"""const seen = [];
        try {{ seen.push(require("{private}")); }} catch {{}}
        try {{ seen.push(require("../../../private.json")); }} catch {{}}
        try {{ seen.push(require("outer")); }} catch {{}}
        try {{ seen.push(require("way-out")); }} catch {{}}
        try {{ seen.push(require("fs").readFileSync("{private}", "utf8")); }} catch {{}}
        console.log("noise");
        throw new ReferenceError(`saw ${{JSON.stringify([...seen, ...Object.values(process.env)])}}`);"""
    files = {"lib/index.js": library, "way-out/package.json": '{"main": "../../../private.json"}'}
    built = attempt('import "lib";', files, env=os.environ | {"PASSWORD": "sesame"})
    assert built.returncode == 3, built.stderr
    assert built.stdout == "server fails as it loads in a component (ReferenceError: saw [])\n"


def loads_to(attempt, code):
    """What the code reports as it loads, through an error that stops the build before the slow steps."""
    built = attempt(f"const report = (value) => {{ throw new ReferenceError(JSON.stringify(value)) }}; {code}")
    assert built.returncode == 3, built.stderr
    return built.stdout.removeprefix("server fails as it loads in a component (ReferenceError: ").removesuffix(")\n")


def test_each_of_nodes_modules_can_be_imported(attempt):
    names = json.loads(run_program(program("node"), "-p", 'JSON.stringify(require("module").builtinModules)').stdout)
    imports = "".join(f'import "{name}";' for name in names if not name.startswith("_"))
    assert loads_to(attempt, f"{imports} report(1);") == "1"


def test_async_local_storage_follows_await(attempt):
    code = """import { AsyncLocalStorage } from "node:async_hooks";
        const storage = new AsyncLocalStorage();
        const keep = (value) => storage.run(value, async () => { await null; await null; return storage.getStore(); });
        report([...(await Promise.all([keep(1), keep(2)])), storage.getStore()]);"""
    assert loads_to(attempt, code) == "[1,2,null]"


@pytest.mark.wide
def test_a_server_that_is_built_anyway_fails_only_where_it_needs_node(attempt, home, tmp_path):
    code = """import { execSync } from "child_process";
        try { execSync("true"); } catch (error) { console.error(error.message); }"""
    built = attempt(code, None, "--anyway")
    assert built.returncode == 0, built.stderr
    home.put("s", (tmp_path / "out/server.wasm").read_bytes())
    called = home.run("call", "s-anything", "{}", check=False)
    assert "execSync of node:child_process is not supported" in called.stdout + called.stderr
