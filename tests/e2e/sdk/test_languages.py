"""What the Python and JavaScript SDKs do beyond the shared table: packages, tracebacks, templates and builds."""

import hashlib
import sys
import threading

import pytest

from support.harness import NODE, PATIENCE, ROOT, error, eventually, payload, run_program, text
from support.sdk_projects import ENV, FIXTURES, case, drop_behaviours, lend_tools

MAIN = {"python": "main.py", "js": "main.js"}


@pytest.fixture
def serve(language, home, tmp_path_factory):
    def serve(settings=""):
        drop_behaviours(home, language, tmp_path_factory)
        return home.configure(f'[plugins.b]\nprefix = ""\nsql = true\n{settings}').stdio("--only", "b")

    return serve


@pytest.fixture
def project(language, home, tmp_path):
    home.run("new", tmp_path / "hello", "--lang", language, env=ENV)
    return tmp_path / "hello"


def run(command, folder):
    done = run_program(*command, cwd=folder, env=ENV)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "folder, command",
    [
        ("sdk/python", [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-c", "pyproject.toml", "tests"]),
        ("sdk/js", [NODE, "--test", *sorted((ROOT / "sdk/js/tests").glob("*.test.js"))]),
    ],
    ids=["python", "js"],
)
def test_the_sdks_own_unit_tests_pass(folder, command):
    assert "pass" in run(command, ROOT / folder)


@pytest.mark.parametrize(
    "language, commands, summary",
    [
        case("python", [["python3", "-m", "unittest"]], "Ran 1 test"),
        case("js", [["npm", "install", "--no-audit"], ["npm", "test"]], "pass 1"),
    ],
)
def test_a_new_projects_test_passes_before_any_build(project, commands, summary):
    assert summary in "".join(run(command, project) for command in commands)


@pytest.mark.parametrize("language", [case("ts")])
def test_a_typescript_project_is_tested_and_its_types_are_checked(project):
    assert not list(project.glob("*.js"))
    run(["npm", "install", "--no-audit"], project)
    assert "pass 1" in run(["npm", "test"], project)
    run(["npm", "run", "check"], project)
    main = project / "main.ts"
    main.write_text(main.read_text().replace("${name}", "${name.toFixed()}"))
    with pytest.raises(AssertionError, match="'toFixed' does not exist on type 'string'"):
        run(["npm", "run", "check"], project)


@pytest.mark.parametrize(
    "language, source, raising, frame",
    [
        case("python", "main.py", 'raise ValueError("boom")', 'File "main.py", line {}, in explode'),
        case("js", "main.ts", 'throw new RangeError("boom");', "explode@main.ts:{}"),
    ],
)
def test_a_traceback_goes_to_the_log_alone_and_names_the_line(serve, language, source, raising, frame):
    lines = [line.strip() for line in (FIXTURES / language / source).read_text().splitlines()]
    server = serve()
    meta = {"io.modelcontextprotocol/logLevel": "debug"}
    result = server.rpc("tools/call", {"name": "crash", "_meta": meta})["result"]
    assert error(result)["message"].endswith("Error: boom") and not server.unclaimed
    eventually(lambda: frame.format(lines.index(raising) + 1) in server.log)


@pytest.mark.parametrize(
    "language, expected",
    [
        case("python", "<p>A <em>fine</em> day&hellip; 1/2</p>"),
        case("js", f'["a-fine-day","{hashlib.sha256(b"A *fine* day...").hexdigest()}"]'),
    ],
)
def test_pure_packages_and_the_standard_library_work(serve, expected):
    assert text(serve().call("render", {"text": "A *fine* day..."})) == expected


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_the_host_refuses_a_strict_tools_unknown_arguments_without_listing_that(serve):
    server = serve()
    listed = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    assert server.tools()["closed"]["inputSchema"] == listed
    assert payload(server.call("closed", {"count": "1"})) == {"count": 1}
    message = error(server.call("closed", {"count": 1, "extra": 2}))["message"]
    assert message.startswith("Invalid arguments for closed") and "extra" in message


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_a_skills_files_are_listed_and_read_by_their_exact_uris(serve):
    server = serve()
    listed = {each["uri"]: each["name"] for each in server.rpc("resources/list")["result"]["resources"]}
    for uri, name, start in [
        ("skill://tidy-up/SKILL.md", "tidy-up", "---\nname: tidy-up\n"),
        ("skill://tidy-up/references/Rules.v2.md", "tidy-up/Rules.v2.md", "Keep it short."),
    ]:
        [contents] = server.rpc("resources/read", {"uri": uri})["result"]["contents"]
        assert listed[uri] == name and contents["uri"] == uri and contents["text"].startswith(start)


@pytest.mark.parametrize("language", [case("python")])
def test_a_lone_surrogate_does_not_crash_the_plugin(serve):
    assert text(serve().call("half_a_character")) == "a?b"


@pytest.mark.parametrize("language", [case("js")])
def test_a_timer_ends_with_its_call(serve):
    server = serve()
    server.call("leave_a_timer")
    server.call("nap")
    assert payload(server.call("has_timer_fired")) is False


@pytest.mark.parametrize("language", [case("js")])
def test_requests_run_side_by_side(serve, origin):
    all_here = threading.Barrier(3, timeout=PATIENCE)
    origin.routes["/meet"] = lambda handler: (all_here.wait(), handler.stream([b"a", handler.path.encode()]))
    urls = [f"{origin.url}/meet?{number}" for number in range(3)]
    result = serve(f'net = ["{origin.url}"]').call("fetch_together", {"urls": urls})
    assert payload(result) == ["a/meet?0", "a/meet?1", "a/meet?2"]


@pytest.mark.parametrize("language", [case("js")])
def test_axios_and_yaml_work(serve, origin):
    origin.routes["/ports"] = lambda handler: handler.answer(b"web: &port 80\nalso: *port\n")
    server = serve(f'net = ["{origin.url}"]')
    # The second call finds whatever the libraries kept from the first.
    for _ in range(2):
        assert payload(server.call("fetch_yaml", {"url": f"{origin.url}/ports"})) == {"web": 80, "also": 80}
    assert [seen.path for seen in origin.seen] == ["/ports?q=a+b"] * 2


@pytest.mark.parametrize("language", [case("js")])
def test_node_fs_moves_and_removes_files(serve, tmp_path):
    (folder := tmp_path / "data").mkdir()
    server = serve(f'dirs = [{{ host = "{folder}", guest = "/data", write = true }}]')
    assert payload(server.call("tidy", {"path": "/data"})) == [["a", "a/b", "a/second"], 2, "0102", "ENOENT", False]
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "language, addition, fragments",
    [
        case(
            "python",
            "import aiohttp",
            ["`aiohttp`, which needs sockets", "use httpx", 'main.py", line {line}', "pyproject.toml"],
            id="sockets",
        ),
        case("python", "import toolyard; toolyard.Context().config()", ["runs during the build"], id="early config"),
        case("js", "crypto.randomUUID();", ["runs during the build", "main.js:{line}"], id="early randomness"),
        case("js", "let broken = ;", ["main.js:{line}"], id="syntax"),
    ],
)
def test_a_failed_build_says_what_to_change(home, project, language, addition, fragments, tmp_path_factory):
    lend_tools(project, language, tmp_path_factory)
    source = (project / MAIN[language]).read_text()
    (project / MAIN[language]).write_text(source + addition)
    done = home.run("build", project, check=False, env=ENV)
    assert done.returncode != 0 and not (home.path / "plugins/hello.wasm").exists()
    for fragment in fragments:
        assert fragment.format(line=source.count("\n") + 1) in done.stderr, done.stderr
    assert "Fetching the build tools" not in done.stderr and "node_modules" not in done.stderr
