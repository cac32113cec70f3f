"""Node's modules in a component. One server runs the same JavaScript there and under Node, and the two must agree."""

import contextlib
import gzip
import json
import shutil
import socket
import time

import pytest

from support.harness import error, lasting_home, program, text
from support.mcp_wire import Client
from support.npm_components import BUILD_SECONDS, build, install_scripted
from support.outside_servers import Origin
from support.published_servers import REVISION, DirectClient

pytestmark = [pytest.mark.xdist_group("npm-components"), pytest.mark.timeout(BUILD_SECONDS)]

ENTRY = "node_modules/scripted/server.js"
# Each script starts in a folder with these.
FILES = {"a.txt": "héllo\nworld\n", "sub/b.txt": "bee", "sub/deep/c.txt": "sea"}
LINKS = {"to-a": "a.txt", "to-deep": "sub/deep", "sub/up": "../a.txt", "broken": "nothing", "loop": "loop"}


class Pair:
    def __init__(self, stack, tmp_path_factory):
        root, home = install_scripted(), lasting_home(tmp_path_factory)
        stack.callback(home.close)
        self.file = home.path / "plugins/s.wasm"
        built = build(root, ENTRY, self.file)
        assert built.returncode == 0, built.stdout + built.stderr
        self.folder = tmp_path_factory.mktemp("files").resolve()
        self.origin = stack.enter_context(contextlib.closing(Origin()))
        # A port that is bound, and that nothing listens on, refuses every connection.
        (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
        self.nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        home.configure(f"""[plugins.s]
args = ["--size", "two words"]
env = {{ COLOUR = "green" }}
net = ["{self.origin.url}", "{self.nowhere}"]
dirs = [
  {{ host = "{self.folder}", guest = "{self.folder}", write = true }},
  {{ host = "{root}", guest = "/run/toolyard/package" }},
]
""")
        # This compiles the component, which may take longer than a client waits.
        assert text(home.call("s-run", {"code": "return 1"})) == '{"value":1}'
        self.started = time.time()
        self.component = Client(home.stdio("--only", "s"), REVISION)
        node = DirectClient([program("node"), root / ENTRY, "--size", "two words"], {"COLOUR": "green"})
        self.node = stack.enter_context(contextlib.closing(node))

    def run(self, client, tool, code):
        shutil.rmtree(work := self.folder / "work", ignore_errors=True)
        for name, content in FILES.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(content)
        for name, target in LINKS.items():
            (work / name).symlink_to(target)
        names = f"const [work, api, nowhere] = {json.dumps([str(work), self.origin.url, self.nowhere])};"
        outcome = text(client.call(tool, {"code": f"{names} process.chdir(work); {code}"}))
        files = {str(file.relative_to(work)): file.is_file() and file.read_bytes() for file in work.rglob("*")}
        return json.loads(outcome), files

    def alone(self, code, tool="run"):
        return self.run(self.component, f"s-{tool}", code)[0]

    def agree(self, code):
        """What the code gave, once it has given the same and left the same files on both sides."""
        got, expected = self.run(self.component, "s-run", code), self.run(self.node, "run", code)
        assert got == expected
        return got[0]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Pair(stack, tmp_path_factory)


def cases(script):
    return pytest.mark.parametrize("code", script.strip().splitlines(), ids=lambda code: code[:70])


@cases(r"""
return [fs.readFileSync("a.txt", "utf8"), fs.readFileSync(`${work}/sub/../to-a`), fs.readFileSync("sub/up", "hex")]
return fs.promises.readFile(url.pathToFileURL("sub/b.txt"), { encoding: "base64" })
return util.promisify(fs.readFile)(Buffer.from("to-deep/../b.txt"), "latin1")
fs.writeFileSync("n", "é".repeat(99999)); fs.appendFileSync("n", "ff", "hex"); return fs.readFileSync("n").length
await fs.promises.writeFile("n", stream.Readable.from(["x", Buffer.from("y")])); return fs.readFileSync("n", "utf8")
fs.writeFileSync("é世😀", "x"); return fs.readdirSync(".").filter((name) => name > "z")
fs.writeFileSync("a.txt", "H", { flag: "r+" }); return fs.promises.appendFile("to-a", "!").then(() => 1)
return [fs.readdirSync("."), fs.readdirSync("sub", { recursive: true }).sort()]
return fs.readdirSync(work, { withFileTypes: true }).map((e) => [e.name, e.isFile(), e.isSymbolicLink(), e.parentPath])
const seen = []; for await (const entry of await fs.promises.opendir("sub")) seen.push(entry.name); return seen.sort()
return ["to-a", "to-deep/c.txt", "sub/up", "sub/", ".", "/", `${work}/../..`].map((p) => fs.realpathSync(p))
return [fs.statSync("to-a").size, fs.lstatSync("to-a").isSymbolicLink(), fs.statSync(`${work}/../..`).isDirectory()]
return [fs.statSync("a.txt").ino === fs.statSync("to-a").ino, fs.statSync("a.txt").ino === fs.statSync("sub").ino]
return [fs.statSync("no", { throwIfNoEntry: false }), ...["broken", "to-a", "", "/"].map(fs.existsSync)]
fs.utimesSync("a.txt", 1e9, new Date(1500000000123)); const s = fs.statSync("a.txt"); return [s.atimeMs, s.mtime]
return [`${work}/x/y/z`, `${work}/sub`, path.dirname(work), "/"].map((p) => fs.mkdirSync(p, { recursive: true }))
fs.renameSync("a.txt", "sub/b.txt"); fs.copyFileSync("sub/b.txt", "c"); fs.copyFileSync("c", "c"); return 1
fs.symlinkSync("sub/b.txt", "l"); fs.linkSync("a.txt", "h"); return [fs.readlinkSync("l"), fs.statSync("h").nlink]
fs.rmSync("sub", { recursive: true }); fs.rmSync("no", { force: true }); fs.unlinkSync("broken"); return 1
fs.cpSync("sub/deep", "x/y", { recursive: true }); fs.truncateSync("a.txt", 3); return 1
const made = fs.mkdtempSync("t-"); fs.rmdirSync(made); return made.length
const h = await fs.promises.open("a.txt"), b = Buffer.alloc(4); await h.read(b, 0, 4, 7); await h.close(); return b
const d = fs.openSync("n", "w+"); fs.writeSync(d, "abc"); fs.writeSync(d, "X", 0); fs.writeSync(d, "d"); return d > 2
const h = await fs.promises.open("n", "w"); await h.write("ab"); await h.write("c"); return h.close().then(() => 1)
const d = fs.openSync("a.txt", "a+"); fs.writeSync(d, "z"); fs.fsyncSync(d); return fs.fstatSync(d).size
const seen = []; for await (const line of (await fs.promises.open("a.txt")).readLines()) seen.push(line); return seen
await stream.promises.pipeline(fs.createReadStream("a.txt", { start: 1, end: 5 }), fs.createWriteStream("n")); return 1
fs.accessSync("a.txt", fs.constants.R_OK | fs.constants.W_OK); return util.promisify(fs.exists)("sub")
""")
def test_file_work_is_as_under_node(pair, code):
    assert "value" in pair.agree(code)


@cases("""
fs.readFileSync("no")
fs.readFileSync("sub")
fs.readFileSync("a.txt/x")
fs.readFileSync("loop")
fs.writeFileSync("no/x", "")
fs.writeFileSync("sub", "")
fs.writeFileSync("to-a", "", { flag: "wx" })
fs.readdirSync("a.txt")
fs.statSync("broken")
fs.statSync("a.txt/")
await fs.promises.realpath("sub/no/x")
await fs.promises.realpath("loop")
fs.readlinkSync("a.txt")
fs.mkdirSync("sub")
fs.mkdirSync(`${work}/a.txt`, { recursive: true })
fs.rmdirSync("sub")
fs.unlinkSync("sub")
await fs.promises.rm("sub")
await fs.promises.rm("no")
fs.renameSync("no", "x")
fs.copyFileSync("a.txt", "sub/b.txt", fs.constants.COPYFILE_EXCL)
fs.accessSync("no")
fs.writeSync(fs.openSync("a.txt", "r"), "x")
fs.closeSync(9999)
""")
def test_file_errors_are_as_under_node(pair, code):
    assert pair.agree(code)["code"].startswith("E")


@cases(r"""
return [settings.colour, settings.args, process.env.COLOUR, process.cwd(), path.resolve("x"), version]
return ["/a/b", "/a/", "/a/../b", "//a", "/", "/.a/..b", "a"].map((p) => [path.normalize(p), path.resolve("/x", p)])
return [common.accelerator, common.file, common.isMain, common.words()]
return JSON.parse(fs.readFileSync(new URL("data/words.json", here), "utf8"))
return url.fileURLToPath(here) === fs.realpathSync(process.argv[1])
const s = []; for (const ms of [30, 1]) setTimeout(() => s.push(ms), ms); return util.promisify(setTimeout)(60, s)
return new Promise((end) => setImmediate(() => [queueMicrotask(() => end(1)), process.nextTick(end, 2)]))
let n = 0; await new Promise((end) => { const t = setInterval(() => ++n > 2 && end(clearInterval(+t)), 1) }); return n
const signal = AbortSignal.timeout(5); return new Promise((end) => (signal.onabort = () => end(signal.reason.name)))
return ["utf8", "hex", "base64", "base64url", "utf16le"].map((e) => Buffer.from(Buffer.from("é>>?").toString(e), e))
const b = Buffer.from("a\nbc\n"); return [b.indexOf("\n", 2), b.subarray(-3, -1), b.slice(9), b.toString("utf8", 2)]
return ["md5", "sha1", "sha256"].map((name) => crypto.createHash(name).update("é").digest("hex"))
return [zlib.gunzipSync(zlib.gzipSync("é".repeat(99999))).length, zlib.inflateSync(zlib.deflateSync("x"))]
return [url.parse("http://u:p@h:1/a?b=1", true).query, util.format("%s %d %j", "a", 1, { b: [2] }), os.EOL]
return new Response(new Blob(["x".repeat(99999)])).text().then((all) => all.length)
const all = Buffer.concat([Buffer.from("a"), Buffer.allocUnsafe(2).fill(7)], 4); return [all, all instanceof Buffer]
process.env.TZ = "Etc/UTC"; return [process.env.TZ, new Date(0).getHours()]
return ["e\u0301".normalize(), ["C", "a", "b"].sort((a, b) => a.localeCompare(b))]
""")
def test_the_rest_is_as_under_node(pair, code):
    assert "value" in pair.agree(code)


@pytest.mark.parametrize(
    "ask",
    [
        "axios(to, { method, data: body, validateStatus: null }).then((r) => [r.status, r.data])",
        "gaxios({ url: to, method, body, validateStatus: () => true }).then((r) => [r.status, r.data])",
        "got(to, { method, body, throwHttpErrors: false }).then((r) => [r.statusCode, r.body])",
        "nodeFetch(to, { method, body }).then(async (r) => [r.status, r.statusText, await r.text()])",
        "fetch(to, { method, body }).then(async (r) => [r.status, r.statusText, await r.text()])",
    ],
    ids=lambda ask: ask.partition("(")[0],
)
def test_http_clients_are_as_under_node(pair, ask):
    origin = pair.origin
    origin.redirect("/moved", "/zipped")
    origin.routes |= {
        "/zipped": lambda handler: handler.answer(gzip.compress("zippé".encode()), **{"Content-Encoding": "gzip"}),
        "/pieces": lambda handler: handler.stream([b"one ", b"two"]),
        "/missing": lambda handler: handler.answer(b"no such thing", 404),
        "/echo": lambda handler: handler.answer(origin.seen[-1].body),
    }
    asked = [["/moved", "GET"], ["/pieces?a=%20", "GET"], ["/missing", "DELETE"], ["/echo", "POST", "é" * 50_000]]
    code = f"""return Promise.all({json.dumps(asked[:3])}.map(go)).then(async (all) => [...all, await go({asked[3]})]);
        function go([route, method, body]) {{ const to = api + route; return {ask}; }}"""
    assert [answer[-1] for answer in pair.agree(code)["value"]] == ["zippé", "one two", "no such thing", asked[3][2]]


@pytest.mark.parametrize(
    "ask, code",
    [
        ("axios(nowhere)", "ECONNREFUSED"),
        ("axios(`${api}/hang`, { timeout: 50 })", "ECONNABORTED"),
        ("axios(`${api}/hang`, { signal: AbortSignal.timeout(50) })", "ERR_CANCELED"),
        ("got(`${api}/hang`, { timeout: { request: 50 }, retry: { limit: 0 } })", "ETIMEDOUT"),
    ],
)
def test_http_failures_have_nodes_codes(pair, ask, code):
    pair.origin.routes["/hang"] = lambda handler: handler.hang()
    assert pair.agree(f"return {ask}.catch((error) => error.code)") == {"value": code}


def test_a_long_message_arrives_whole_both_ways(pair):
    assert pair.agree(f'return "{"é😀" * 100_000}"') == {"value": "é😀" * 100_000}


def test_text_keeps_its_place_among_other_writes_to_stdout(pair):
    """The answer is written in pieces, and is JSON only in this order."""
    code = """const out = process.stdout, { log } = console;
        console.log = (line) => {
          console.log = log;
          out.cork(); out.write(Buffer.from(line[0])); out.write(line.slice(1, 5)); out.uncork();
          out.setDefaultEncoding("hex").write(Buffer.from(line[5]).toString("hex")); out.setDefaultEncoding("utf8");
          out.write(`${line.slice(6)}\\n`);
        };
        return 1"""
    assert pair.agree(code) == {"value": 1}


def test_a_rejection_with_no_handler_is_announced_as_under_node(pair):
    code = """const seen = [], note = (reason, promise) => seen.push([String(reason), promise === first]);
        process.on("unhandledRejection", note);
        const first = Promise.reject(new Error("first")), late = Promise.reject("handled in time");
        (async () => { await null; late.catch(() => {}); throw "second"; })();
        await util.promisify(setTimeout)(20);
        Promise.resolve().then(() => { throw undefined; });
        await util.promisify(setTimeout)(20);
        process.off("unhandledRejection", note);
        return seen"""
    assert pair.agree(code) == {"value": [["Error: first", True], ["second", False], ["undefined", False]]}


def test_a_rejection_that_nothing_listens_for_ends_the_server(pair):
    code = 'Promise.reject(new Error("nobody caught this")); await util.promisify(setTimeout)(60_000)'
    assert "nobody caught this" in error(pair.component.call("s-run", {"code": code}))["message"]
    assert pair.alone("return 1") == {"value": 1}


def test_a_server_does_not_start_in_another_time_zone(pair, home):
    home.put("s", pair.file.read_bytes())
    home.configure('[plugins.s]\nenv = { TZ = "Europe/Paris" }')
    called = home.run("call", "s-run", '{"code": "return 1"}', check=False)
    assert "TZ=Europe/Paris, is not supported" in called.stdout + called.stderr


def test_a_mode_has_write_bits_only_under_a_grant_to_write(pair):
    code = """const mode = (stats) => (stats.mode & 0o777).toString(8), own = url.fileURLToPath(here);
        const files = ["a.txt", own].flatMap((file) => [fs.statSync(file), fs.fstatSync(fs.openSync(file))]);
        return [...files, ...["sub", path.dirname(own), "/run"].map((folder) => fs.statSync(folder))].map(mode)"""
    assert pair.alone(code, "look") == {"value": ["644", "644", "444", "444", "755", "555", "555"]}


def test_promises_are_the_engines_own_without_async_hooks(pair):
    """Following AsyncLocalStorage through every promise costs a tenth of a small call."""
    assert "[native code]" in pair.alone("return String(Promise.prototype.then)")["value"]


def test_the_time_is_that_of_the_instance(pair):
    assert pair.alone("return moment.loadedAt / 1000")["value"] > pair.started


def test_file_work_that_was_set_off_is_done_before_the_answer(pair):
    assert pair.alone('fs.promises.mkdir("x").then(() => setImmediate(() => fs.writeFile("x/y", "z", () => {})))') == {}
    assert (pair.folder / "work/x/y").read_text() == "z"


def test_a_read_is_a_read(pair):
    assert pair.alone('fs.mkdirSync("sub", { recursive: true }); return fs.existsSync("a.txt")', "look")["value"]
    assert pair.alone('fs.writeFileSync("a.txt", "")', "look")["code"] in ("EPERM", "EACCES", "EROFS")
    assert (pair.folder / "work/a.txt").read_text() == FILES["a.txt"]


@pytest.mark.parametrize(
    "code, name",
    [
        ('fs.chmodSync("a.txt", 0o600)', "chmodSync of node:fs"),
        ("http.createServer()", "createServer of node:http"),
        ('http.get(api, { cert: "x" })', "`cert`"),
        ("process.memoryUsage()", "process.memoryUsage"),
        ("fs.readvSync(0, [Buffer.alloc(1)])", "reading stdin"),
        ('process.env.TZ = "Europe/Paris"', "TZ=Europe/Paris"),
    ],
)
def test_what_is_lacking_fails_by_name(pair, code, name):
    failure = pair.alone(code)
    assert failure["code"] == "ERR_NOT_IN_COMPONENT"
    assert name in failure["message"]
