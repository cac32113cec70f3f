"""A seller's workspace under protect, and a buyer's project that installs what comes out of it."""

import fcntl
import hashlib
import itertools
import json
import os
import shutil
import subprocess

import jsonschema

from support.harness import CACHE, NODE, PATIENCE, ROOT, error, payload, receipt, run_program

PREFIX = "yetdapay_"
FIXTURES = ROOT / "tests/protect"
INDEX = {"index.js": "exports.answer = function answer() { return 42; };\n"}
# Made up, and in pieces so that no scanner takes this file for a leak.
TOKEN = "gh" + "p_" + "Tulip0" * 6

_folders = itertools.count(1)


def write(folder, files):
    """Writes text or bytes as they are, and anything else as JSON."""
    for name, contents in files.items():
        contents = contents if isinstance(contents, str | bytes) else json.dumps(contents)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def findings(report):
    return [(finding["file"], finding["line"], finding["kind"]) for finding in report["findings"]]


def differences(before, after, path=""):
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, "(absent)"), after.get(key, "(absent)"), f"{path}/{key}")
    elif before != after:
        yield f"{path.replace('/members', '')}: {before!r:.200} became {after!r:.200}"


def run(*command, cwd=None):
    """The output of a command that must succeed, with the tests' own Node first on the path."""
    env = {"PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}", "npm_config_update_notifier": "false"}
    return run_program(*command, cwd=cwd, env=env).stdout


def pinned(name):
    """The `node_modules` of the lock file in tests/protect/NAME, which is installed once and kept between runs."""
    digest = hashlib.sha256((FIXTURES / name / "package-lock.json").read_bytes()).hexdigest()[:12]
    folder = CACHE.with_name(f"{CACHE.name}-npm") / f"{name}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            for file in ["package.json", "package-lock.json"]:
                shutil.copy(FIXTURES / name / file, folder)
            run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
            (folder / "installed").touch()
    return folder / "node_modules"


def npm_pack(*folders):
    """The files that npm 11 packs from each folder, found by one process."""
    npm = [NODE, pinned("managers") / "npm/bin/npm-cli.js"]
    packed = run(*npm, "pack", "--dry-run", "--json", "--ignore-scripts", "--offline", *folders, cwd=folders[0].parent)
    return [{file["path"] for file in package["files"]} for package in json.loads(packed)]


def compile_with_tsc(*folders):
    """Compiles each project in place, and returns its errors by its folder."""
    return json.loads(run(NODE, FIXTURES / "compile.js", *folders))


class Workspace:
    def __init__(self, home, root):
        root.mkdir(exist_ok=True)
        self.home, self.root = home, root
        self.start()

    def start(self):
        self.server = self.home.stdio("--only", "protect", "--workspace", self.root)
        self.tools = self.server.tools()

    def package(self, files=INDEX, /, **fields):
        """Writes a package named `bulb` into a new folder, and returns its path from the workspace."""
        path = f"package{next(_folders)}"
        write(self.root / path, {"package.json": {"name": "bulb", "version": "1.0.0", **fields}, **files})
        return path

    def call(self, tool, **arguments):
        """The payload without its receipt, after the checks that every payload must pass."""
        result = self.server.call(PREFIX + tool, arguments)
        found = payload(result)
        jsonschema.Draft202012Validator(self.tools[PREFIX + tool]["outputSchema"]).validate(found)
        assert found.pop("receipt") == receipt(result)
        return found

    def refusal(self, tool, **arguments):
        return error(self.server.call(PREFIX + tool, arguments))

    def plan_id(self, path, **options):
        return self.call("plan", path=path, **options)["plan_id"]

    def apply(self, path, **options):
        return self.call("apply", plan_id=self.plan_id(path, **options), approved=True)

    def protect(self, path, **options):
        """The output's folder, once verify has passed it."""
        output = self.apply(path, **options)["output"]
        verdict = self.call("verify", path=path)
        assert (verdict["valid"], verdict["problems"], verdict["output"]) == (True, [], output), verdict
        return self.root / output

    def outputs(self):
        return sorted(path.name for path in self.root.glob(".protected/*"))


class Buyer:
    """A project on a machine of its own, as far as npm and the activation script can tell."""

    def __init__(self, folder):
        self.home, self.project = folder / "user", folder / "project"
        self.home.mkdir(parents=True)
        write(self.project, {"package.json": {"name": "app", "private": True}})
        self.env = {
            "PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "XDG_DATA_HOME": str(self.home / "data"),
            **{f"npm_config_{name}": "false" for name in ["audit", "fund", "update_notifier"]},
            "npm_config_offline": "true",
        }

    def run(self, *command, check=True, env=None, cwd=None, input=""):
        options = dict(cwd=cwd or self.project, env=self.env | (env or {}), input=input, timeout=3 * PATIENCE)
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def install(self, *sources, **options):
        """With `--install-links` npm packs a folder as it would for publishing, and does not link it."""
        self.run("npm", "install", "--install-links", *sources, **options)
        return self

    def place(self, folder, name="bulb"):
        """Stands in for npm where installing is not the point."""
        shutil.copytree(folder, self.installed(name))
        return self

    def installed(self, name="bulb"):
        return self.project / "node_modules" / name

    def script(self, code, **options):
        """Runs an ES module that also has `require`."""
        prelude = 'const require = (await import("node:module")).createRequire(process.cwd() + "/");\n'
        return self.run(NODE, "--input-type=module", input=prelude + code, **options)

    def value(self, expression, prelude="", **options):
        return json.loads(self.script(f"{prelude};console.log(JSON.stringify({expression}))", **options).stdout)

    def command(self, name):
        return self.project / "node_modules/.bin" / name
