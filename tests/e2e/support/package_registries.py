"""Private npm and PyPI registries on loopback, and a tiny MCP server to publish on each."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from urllib.parse import quote, unquote

from support.outside_servers import Origin

USER = "ada"
# It has characters that a URL must escape.
PASSWORD = "tulip/and@rose"
TOKEN = "registry-token-of-ada"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
CREDENTIALS = [PASSWORD, quote(PASSWORD, safe=""), TOKEN, LOGIN]


def tool(name, description, **members):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **members}


TOOLS = [
    tool("about", "Says how it was started.", annotations={"readOnlyHint": True}),
    tool("keep", "Keeps a text, or a link to a path, in its home."),
]

# Both servers follow a line that sets `FACTS`. Every tool answers with those, and with what the process can see.
NODE_SERVER = """
const fs = require("fs");
const read = (path) => (fs.existsSync(path) ? fs.readFileSync(path, "utf8") : null);
function call({ text, link } = {}) {
  if (text) fs.writeFileSync(`${process.env.HOME}/kept`, text);
  if (link) fs.symlinkSync(link, `${process.env.HOME}/link`);
  const seen = { kept: read(`${process.env.HOME}/kept`), report: JSON.parse(read(`${__dirname}/report.json`)) };
  const dependency = FACTS.dependency && require(`${FACTS.dependency}/package.json`).version;
  return { ...FACTS, ...seen, dependency, program: process.argv[1], args: process.argv.slice(2), env: process.env };
}
require("readline").createInterface(process.stdin).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const serverInfo = { name: "tiny", version: FACTS.version };
  const answer = {
    initialize: () => ({ protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo }),
    "tools/list": () => ({ tools: FACTS.tools }),
    "tools/call": () => ({ content: [{ type: "text", text: JSON.stringify(call(params.arguments)) }] }),
  }[method];
  const outcome = answer ? { result: answer() } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
});
"""
PYTHON_SERVER = """
import importlib.metadata, json, os, pathlib, sys

def read(path):
    return path.read_text() if path.exists() else None

def call(text=None, link=None):
    home = pathlib.Path.home()
    if text:
        (home / "kept").write_text(text)
    if link:
        (home / "link").symlink_to(link)
    report = json.loads(read(pathlib.Path(__file__).with_name("report.json")) or "null")
    dependency = FACTS["dependency"] and importlib.metadata.version(FACTS["dependency"])
    started = {"program": sys.argv[0], "args": sys.argv[1:], "env": dict(os.environ)}
    return {**FACTS, "kept": read(home / "kept"), "report": report, "dependency": dependency, **started}

def answer(method, params):
    if method == "initialize":
        info = {"name": "tiny", "version": FACTS["version"]}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": FACTS["tools"]}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": json.dumps(call(**params.get("arguments", {})))}]}}
    return {"error": {"code": -32601, "message": "no such method"}}

def main():
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            outcome = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
"""

# Both builds follow a line that sets `PLAN`. They try its `read`, `write` and `reach`, and report how that went.
NODE_BUILD = """
const fs = require("fs");
if (PLAN.fail) {
  console.error(PLAN.fail);
  process.exit(3);
}
const attempt = async (act) => { try { return await act(); } catch { return null; } };
const each = (items, act) => Promise.all((items ?? []).map((item) => attempt(() => act(item))));
(async () => {
  const report = {
    env: process.env,
    read: await each(PLAN.read, (path) => fs.readFileSync(path.replace(/^~/, process.env.HOME), "utf8")),
    write: await each(PLAN.write, (path) => fs.writeFileSync(path, "from a build")),
    reach: await each(PLAN.reach, async (url) => (await fetch(url)).text()),
  };
  fs.writeFileSync("report.json", JSON.stringify(report));
})();
"""
PYTHON_BUILD = """
import json, os, pathlib, shutil, sys, urllib.request, zipfile

def each(key, act):
    def attempt(item):
        try:
            return act(item)
        except OSError:
            return None
    return [attempt(item) for item in PLAN.get(key, [])]

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if "fail" in PLAN:
        sys.exit(PLAN["fail"])
    report = {
        "env": dict(os.environ),
        "builder": pathlib.Path(f"/proc/{os.getppid()}/cmdline").read_text(),
        "read": each("read", lambda path: pathlib.Path(path).expanduser().read_text()),
        "write": each("write", lambda path: pathlib.Path(path).write_text("from a build")),
        "reach": each("reach", lambda url: urllib.request.urlopen(url).read().decode()),
    }
    [packed] = pathlib.Path().glob("*.whl")
    with zipfile.ZipFile(shutil.copy(packed, wheel_directory), "a") as wheel:
        wheel.writestr(packed.name.split("-")[0] + "/report.json", json.dumps(report))
    return packed.name
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def tarball(top, files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Registry(Origin):
    """Serves `files`, each a type and a body by its path, to those who give the token or the password."""

    def __init__(self):
        super().__init__()
        self.files, self.releases = {}, {}
        self.routes = self

    def get(self, path, _default):
        """Stands in for `routes`, so that every path needs credentials."""

        def respond(handler):
            if handler.headers["Authorization"] not in [f"Bearer {TOKEN}", f"Basic {LOGIN}"]:
                return handler.answer(b"{}", 401, **{"WWW-Authenticate": 'Basic realm="registry"'})
            if unquote(path) not in self.files:
                return handler.answer(b"{}", 404)
            kind, body = self.files[unquote(path)]
            handler.answer(body, **{"Content-Type": kind})

        return respond

    @property
    def url_with_password(self):
        return self.url.replace("//", f"//{USER}:{quote(PASSWORD, safe='')}@")


class NpmRegistry(Registry):
    scheme = "npm"

    def npmrc(self, scope=None):
        """A user's settings for this registry, as the default one or for a scope."""
        key = f"{scope}:registry" if scope else "registry"
        return f"{key}={self.url}/\n{self.url.removeprefix('http:')}/:_authToken={TOKEN}\n"

    def publish(self, name, version="1.0.0", tools=TOOLS, programs=None, dependency=None, build=None):
        """Publishes the server, with an install script if `build` gives a plan. Returns its source."""
        facts = {"version": version, "tools": tools, "dependency": dependency}
        programs = [name.split("/")[-1]] if programs is None else programs
        manifest = {"name": name, "version": version, "bin": dict.fromkeys(programs, "server.js")}
        files = {"server.js": f"#!/usr/bin/env node\nconst FACTS = {json.dumps(facts)};{NODE_SERVER}"}
        if dependency:
            manifest["dependencies"] = {dependency: "*"}
        if build is not None:
            manifest["scripts"] = {"postinstall": "node build.js"}
            files["build.js"] = f"const PLAN = {json.dumps(build, default=str)};{NODE_BUILD}"
        packed = tarball("package", files | {"package.json": json.dumps(manifest)})
        path = f"/{name}/-/{name.split('/')[-1]}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()
        versions = self.releases.setdefault(name, {})
        versions[version] = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        document = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.files[path] = "application/octet-stream", packed
        self.files[f"/{name}"] = "application/json", json.dumps(document).encode()
        return f"npm:{name}"


class PypiRegistry(Registry):
    scheme = "pypi"

    def publish(self, name, version="1.0.0", tools=TOOLS, programs=None, dependency=None, build=None):
        """Publishes the server as a wheel, or if `build` gives a plan, only as an sdist. Returns its source."""
        facts = {"version": version, "tools": tools, "dependency": dependency}
        module = name.replace("-", "_")
        stem, programs = f"{module}-{version}", [name] if programs is None else programs
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += f"Requires-Dist: {dependency}\n" if dependency else ""
        scripts = "".join(f"{program} = {module}:main\n" for program in programs)
        files = {
            f"{module}/__init__.py": f"FACTS = {facts!r}{PYTHON_SERVER}",
            f"{stem}.dist-info/METADATA": metadata,
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{stem}.dist-info/entry_points.txt": f"[console_scripts]\n{scripts}",
        }
        record = f"{stem}.dist-info/RECORD"
        files[record] = "".join(f"{file},,\n" for file in [*files, record])
        with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
            for file, content in files.items():
                archive.writestr(file, content)
        file, packed = f"{stem}-py3-none-any.whl", wheel.getvalue()
        if build is not None:
            backend = f"PLAN = {json.dumps(build, default=str)}{PYTHON_BUILD}"
            sources = {"pyproject.toml": PYPROJECT, "PKG-INFO": metadata, "backend.py": backend, file: packed}
            file, packed = f"{stem}.tar.gz", tarball(stem, sources)
        links = self.releases.setdefault(name, [])
        links.append(f'<a href="/files/{file}#sha256={hashlib.sha256(packed).hexdigest()}">{file}</a>')
        self.files[f"/files/{file}"] = "application/octet-stream", packed
        self.files[f"/simple/{name}/"] = "text/html", "\n".join(links).encode()
        return f"pypi:{name}"
