"""What the Python and JavaScript SDKs do beyond the shared table: packages, tracebacks, templates and builds."""

import hashlib
import sys
import threading

import pytest

from support.harness import NODE, PATIENCE, ROOT, error, eventually, payload, receipt, run_program, text
from support.sdk_projects import ENV, FIXTURES, behaviours, case, drop_behaviours, lend_tools

MAIN = {"python": "main.py", "js": "main.js"}


@pytest.fixture
def serve(language, home, tmp_path_factory):
    def serve(settings="", only="b"):
        drop_behaviours(home, language, tmp_path_factory)
        return home.configure(f'[plugins.b]\nprefix = ""\nsql = true\n{settings}').stdio("--only", only)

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


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_other_tools_are_listed_described_called_and_forwarded_to(serve, home):
    home.drop("behaviours", "other")
    server = serve('calls = ["other-{echo,refuse,erase}"]\n[plugins.other]\nsql = true', only="b,other")
    eventually(lambda: {"forward", "other-echo"} <= set(server.tools()))
    listed = {tool["name"]: tool for tool in payload(server.call("list_others"))}
    assert set(listed) == {"other-echo", "other-refuse", "other-erase"}
    assert listed["other-echo"] == {
        "name": "other-echo",
        "plugin": "other",
        "title": "",
        "description": "Returns the text that it is given.",
        "arguments": ["text"],
    }
    assert payload(server.call("describe_other", {"name": "other-echo"}))["inputSchema"]["required"] == ["text"]

    echo = {"name": "other-echo", "given": {"text": "é😀"}}
    called = server.call("call_other", echo)
    assert payload(called) == [[{"type": "text", "text": "é😀"}]]
    [inner] = eventually(lambda: home.entries("--tool", "other-echo"))
    assert inner["receipt"]["parent"] == receipt(called)["request_id"]
    assert text(server.call("forward", echo)) == "é😀"

    for name, code, words in [
        ("other-refuse", "NOT_FOUND", "there is no such thing"),
        ("other-add", "NOT_FOUND", "other-add"),
        ("other-echo", "INVALID_ARGUMENTS", "text"),
        ("other-erase", "APPROVAL_REQUIRED", "other-erase"),
    ]:
        failure = error(server.call("call_other", {"name": name}))
        assert failure["code"] == code and words in failure["message"], failure
    asked = server.call("forward", {"name": "other-erase"}, capabilities={"elicitation": {}})
    assert [question["method"] for question in asked["inputRequests"].values()] == ["elicitation/create"]


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_a_plugin_without_the_calls_grant_is_told_the_command(serve):
    server = serve()
    for tool in ("list_others", "describe_other", "call_other", "forward"):
        denial = error(server.call(tool, {"name": "other-echo"}))
        assert denial["code"] == "PERMISSION_DENIED" and "`toolyard grant b calls '*'`" in denial["message"], denial


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_a_plugin_knows_its_folders(serve, tmp_path):
    (folder := tmp_path / "data").mkdir()
    server = serve(f'dirs = [{{ host = "{folder}", guest = "/data", write = true }}, {{ host = "{folder}" }}]')
    assert payload(server.call("folders")) == [{"path": "/data", "write": True}, {"path": str(folder), "write": False}]


@pytest.mark.parametrize("language", [case("python"), case("js")])
def test_each_kind_of_want_is_shown_with_its_command(language, home, tmp_path_factory):
    shown = home.run("install", behaviours(language, tmp_path_factory).component, "--name", "b").stdout
    for words in [
        "toolyard grant b dir FOLDER\n",
        "toolyard secret set b token --to api.example.com --header X-Key\n",
        "toolyard grant b calls 'other-*'\n",
        "config greeting",
    ]:
        assert words in shown, shown


@pytest.mark.parametrize("language", [case("python")])
def test_a_refused_post_says_that_the_call_is_read_only(serve, origin):
    refusal = text(serve(f'net = ["{origin.url}"]').call("post_as_reader", {"url": origin.url}))
    assert refusal.endswith("this call is read-only, and so can send a POST only if the operator sets `post_reads`")
    assert not origin.seen


@pytest.mark.parametrize("language", [case("js")])
def test_what_allow_unsupported_let_into_the_build_throws_when_it_is_used(serve):
    assert "execSync of node:child_process is not supported" in error(serve().call("run_a_program"))["message"]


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
        case(
            "js",
            "try { console.log(Math.random()); } catch ({ message }) { console.error(message); crypto.randomUUID(); }",
            ["runs during the build", "move Math.random()", "move crypto.randomUUID()", "main.js:{line}"],
            id="early randomness",
        ),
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
