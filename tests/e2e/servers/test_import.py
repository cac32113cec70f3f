"""`toolyard import`: what moves, what it is granted, where its credentials go, and the way back."""

import contextlib
import json
import os
import pty
import stat
import tomllib

import pytest

from support.client_configs import (
    ONLINE,
    SCRIPT_TOOLS,
    TOKEN,
    User,
    about,
    files_in,
    is_moved,
    put,
    reason_for,
    servers_in,
)
from support.harness import CACHE, PATIENCE, program, run_program
from support.published_servers import PACKAGES, DirectClient, direct_command
from support.sandboxed import said
from support.upstream_servers import EVERYTHING, Program

DAILY = ["filesystem", "memory", "time", "git", "fetch"]
ADA = {"name": "Ada", "entityType": "person", "observations": ["likes tea"]}
in_one_worker = pytest.mark.xdist_group("daily-import")


def published(name, *args):
    registry, package = PACKAGES[name].split(":")
    command, *flags = ["npx", "-y"] if registry == "npm" else ["uvx"]
    return {"command": command, "args": [*flags, package, *map(str, args)]}


def daily_servers(user):
    put(user.folder / "notes/todo.txt", "buy tea")
    run_program(program("git"), "init", user.project, env=user.env)
    args = {
        "filesystem": [user.folder / "notes"],
        "time": ["--local-timezone=Europe/Paris"],
        "git": ["--repository", user.project],
    }
    return {name: published(name, *args.get(name, [])) for name in DAILY}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def assert_kept_secret(user, file, output):
    assert TOKEN not in file.read_text() + user.config_text() + output
    holders = [path for path, content in files_in(user.home).items() if TOKEN.encode() in content]
    assert {mode_of(path) for path in holders} <= {0o600}


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    """Someone who has been using the five servers, and has moved them."""
    program("uv")
    with contextlib.closing(User(tmp_path_factory.mktemp("daily"))) as user:
        user.before = daily_servers(user)
        put(user.folder / ".gitconfig", "[user]\nname = Ada Lovelace\nemail = ada@example.com\n")
        # Downloads are kept between runs, but npx's installed copies are this user's own.
        (downloads := CACHE / "npm").mkdir(parents=True, exist_ok=True)
        (user.folder / ".npm").mkdir()
        (user.folder / ".npm/_cacache").symlink_to(downloads)
        memory = user.start_with(
            user.env, program("npx"), "--prefer-offline", "--no-audit", *user.before["memory"]["args"]
        )
        said(memory.call("create_entities", {"entities": [ADA]}))
        memory.process.stdin.close()
        memory.process.wait(PATIENCE)
        user.entries = user.move(user.configure(user.before, "claude-desktop"))
        yield user


@in_one_worker
@pytest.mark.parametrize("name", DAILY)
def test_a_daily_server_keeps_its_tools_and_prompts_and_gains_none(daily, name):
    def prompts(client):
        return client.rpc("prompts/list").get("result", {}).get("prompts", [])

    before = daily.before[name]["args"]
    args = before[before.index(PACKAGES[name].split(":")[1]) + 1 :]
    moved = daily.start(daily.entries[name])
    with contextlib.closing(DirectClient([*direct_command(name), *args])) as direct:
        assert sorted(moved.tools()) == sorted(direct.tools())
        assert [prompt["name"] for prompt in prompts(moved)] == [prompt["name"] for prompt in prompts(direct)]


@in_one_worker
def test_the_daily_servers_get_only_what_they_need(daily):
    grants = {name: (plugin.get("dirs"), plugin.get("net")) for name, plugin in daily.plugins().items()}
    assert grants == {
        "filesystem": ([{"host": str(daily.folder / "notes"), "write": True}], None),
        "memory": (None, None),
        "time": (None, None),
        "git": ([{"host": str(daily.project), "write": True}], None),
        "fetch": (None, ["*"]),
    }


@in_one_worker
def test_the_filesystem_server_reads_and_writes_its_folder(daily):
    server, notes = daily.start(daily.entries["filesystem"]), daily.folder / "notes"
    assert said(server.call("read_text_file", {"path": str(notes / "todo.txt")})) == "buy tea"
    said(server.call("write_file", {"path": str(notes / "done.txt"), "content": "tea"}))
    assert (notes / "done.txt").read_text() == "tea"


@in_one_worker
def test_the_memory_server_remembers_what_it_kept_in_the_cache_of_npx(daily):
    assert json.loads(said(daily.start(daily.entries["memory"]).call("read_graph")))["entities"] == [ADA]


@in_one_worker
def test_the_time_server_keeps_its_arguments(daily):
    server = daily.start(daily.entries["time"])
    assert "Europe/Paris" in json.dumps(server.tools()["get_current_time"])
    assert json.loads(said(server.call("get_current_time", {"timezone": "UTC"})))["timezone"] == "UTC"


@in_one_worker
def test_the_git_server_still_commits_under_the_users_name(daily):
    server, repository = daily.start(daily.entries["git"]), {"repo_path": str(daily.project)}
    put(daily.project / "plan.txt", "tea")
    said(server.call("git_add", repository | {"files": ["plan.txt"]}))
    said(server.call("git_commit", repository | {"message": "Plan"}))
    author = run_program("git", "log", "--format=%an <%ae>", cwd=daily.project).stdout
    assert author == "Ada Lovelace <ada@example.com>\n"


@in_one_worker
def test_a_second_client_with_the_same_servers_shares_their_plugins(daily):
    plugins = daily.plugins()
    assert daily.move(daily.configure(daily.before, "cursor")) == daily.entries
    assert daily.plugins() == plugins


def test_a_plan_shows_runtimes_grants_and_secrets_and_changes_nothing(user, mock):
    remote = {"url": mock.url, "headers": {"X-Api-Key": TOKEN}}
    mine = user.script(ONLINE, env={"API_TOKEN": TOKEN, "REGION": "north"})
    user.configure(daily_servers(user) | {"remote": remote, "mine": mine})
    before = files_in(user.root)
    plan = user.plan("cursor")
    assert (files_in(user.root), user.home.exists(), mock.seen) == (before, False, [])
    blocks = {block.split("\n")[0]: " ".join(block.split()) for block in plan.split("\n\n")}
    assert f"process {PACKAGES['filesystem']} dir {user.folder}/notes (read and write)" in blocks["filesystem"]
    assert "net *" in blocks["fetch"]
    assert f"remote {mock.origin}" in blocks["remote"] and "secret X-Api-Key" in blocks["remote"]
    assert "net not known" in blocks["mine"] and "secret API_TOKEN" in blocks["mine"]
    assert "--write" in plan and "REGION" not in plan and TOKEN not in plan


def test_a_script_moves_with_its_arguments_variables_and_folder_and_sees_nothing_else(user):
    notes, diary = put(user.folder / "my notes/a.txt", "tea").parent, put(user.folder / "diary.txt", "private")
    file = user.configure({"mine": user.script(args=["--root", notes, "-v"], env={"REGION": "north"})})
    server = user.start(user.move(file)["mine"])
    assert list(server.tools()) == SCRIPT_TOOLS
    assert about(server)["args"] == ["--root", str(notes), "-v"]
    assert about(server)["env"]["REGION"] == "north"
    said(server.call("write", {"path": str(notes / "b.txt"), "text": "milk"}))
    assert (notes / "b.txt").read_text() == "milk"
    assert server.call("read", {"path": str(diary)})["isError"]
    assert server.call("write", {"path": str(user.folder / "mine/server.py"), "text": ""})["isError"]


@pytest.mark.parametrize("named", ["script", "argument", "variable"])
def test_a_file_in_the_users_folder_does_not_grant_all_of_that_folder(user, named):
    diary = put(user.folder / "private/diary.txt", "private")
    settings = {
        "script": {"path": "server.py"},
        "argument": {"args": ["--config", put(user.folder / ".minerc", "")]},
        "variable": {"env": {"LOG_FILE": str(user.folder / "mine.log")}},
    }
    file = user.configure({"mine": user.script(**settings[named])})
    # The default home is inside the user's folder, which alone would get that grant refused.
    output = user.write(file, "--home", user.root / "yard")
    if is_moved(entry := servers_in(file)["mine"]):
        assert user.start(entry).call("read", {"path": str(diary)}).get("isError"), output


def test_a_projects_server_still_starts_in_the_project(user):
    user.script(path="project/server.py")
    put(user.project / "notes.txt", "tea")
    file = user.configure({"mine": {"command": "python3", "args": ["server.py"]}}, "claude-code", in_project=True)
    assert said(user.start(user.move(file)["mine"]).call("read", {"path": "notes.txt"})) == "tea"


def test_a_server_that_works_on_wherever_the_client_is_started_stays(user):
    file = user.configure({"mine": user.script(args=["--root", "."])}, "claude-code")
    reason_for("mine", user.write(file))


def test_tool_names_are_never_changed(user):
    file = user.configure({"mine": user.script('TOOLS |= {"notes.list": about, "a-b": about, "X" * 60: about}')})
    before = list(user.start(servers_in(file)["mine"]).tools())
    user.write(file)
    assert sorted(user.start(servers_in(file)["mine"]).tools()) == sorted(before)


@pytest.mark.parametrize(("flags", "accepted"), [([], None), (["--accept-read-only"], ["about"])])
def test_read_only_hints_are_shown_and_count_only_once_accepted(user, flags, accepted):
    output = user.write(user.configure({"mine": user.script()}), *flags)
    assert user.plugins()["mine"].get("read_only") == accepted
    assert ("says read-only" in output) == (accepted is None)


def test_a_token_becomes_a_secret_that_reaches_its_origin_and_not_the_server(user, origin):
    file = user.configure({"mine": user.script(ONLINE, env={"API_TOKEN": TOKEN})})
    output = user.write(file, "--net", f"mine={origin.url}")
    server = user.start(servers_in(file)["mine"])
    assert said(server.call("get", {"url": origin.url})) == "hello"
    assert origin.seen[-1].headers["Authorization"] == f"Bearer {TOKEN}"
    assert TOKEN not in str(about(server))
    assert_kept_secret(user, file, output)


@pytest.mark.parametrize(
    "settings",
    [
        {"args": ["--api-key", TOKEN]},
        {"args": [f"--token={TOKEN}"]},
        {"args": ["--header", f"Authorization: Bearer {TOKEN}"]},
        {"args": ["--header", f"X-Api-Key: {TOKEN}"]},
        {"args": ["-e", f"API_TOKEN={TOKEN}"]},
        {"args": ["--config", json.dumps({"apiKey": TOKEN})]},
        {"env": {"OPENAPI_MCP_HEADERS": json.dumps({"Authorization": f"Bearer {TOKEN}"})}},
        {"env": {"API_TOKEN": "${UNSET_TOKEN:-" + TOKEN + "}"}},
    ],
    ids=["flag", "attached", "bearer", "header", "assignment", "json", "json-headers", "default"],
)
def test_a_token_is_kept_out_of_both_configs_wherever_it_was_written(user, origin, settings):
    file = user.configure({"mine": user.script(ONLINE, **settings)}, "claude-code")
    output = user.write(file, "--net", f"mine={origin.url}", "--hand-over", "mine")
    assert TOKEN in str(about(user.start(servers_in(file)["mine"])))
    assert_kept_secret(user, file, output)


def test_a_url_among_the_settings_does_not_settle_where_a_token_goes(user, make_origin):
    api, docs = make_origin(), make_origin()
    mine = user.script(ONLINE + f'API = "{api.url}"', env={"API_TOKEN": TOKEN, "HOMEPAGE": docs.url})
    file = user.configure({"mine": mine})
    user.write(file)
    assert said(user.start(servers_in(file)["mine"]).call("get", {"url": api.url})) == "hello"


@pytest.mark.parametrize("variable", ["DB_PASSWORD", "DATABASE_URL"])
def test_a_password_moves_only_with_hand_over(user, origin, variable):
    value = TOKEN if variable == "DB_PASSWORD" else f"postgres://ada:{TOKEN}@127.0.0.1:{origin.port}/app"
    mine = user.script(env={variable: value})
    file, flags = user.configure({"db": mine}), ["--net", "db="]
    output = user.write(file, *flags)
    assert "--hand-over db" in reason_for("db", output)
    assert (servers_in(file), user.plugins()) == ({"db": mine}, {})
    output += user.write(file, *flags, "--hand-over", "db")
    assert about(user.start(servers_in(file)["db"]))["env"][variable] == value
    assert_kept_secret(user, file, output)


def test_unknown_hosts_leave_a_server_until_they_are_named(user, make_origin):
    granted, other = make_origin(), make_origin()
    file = user.configure({"mine": user.script(ONLINE)})
    before = file.read_bytes()
    assert "--net" in reason_for("mine", user.write(file))
    assert file.read_bytes() == before
    server = user.start(user.move(file, "--net", f"mine={granted.url}")["mine"])
    assert said(server.call("get", {"url": granted.url})) == "hello"
    assert server.call("get", {"url": other.url})["isError"] and not other.seen


def answering(user, file, *answers):
    """Imports on a terminal, on which these lines are typed."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, "".join(f"{answer}\n" for answer in answers).encode())
        return user.write(file, stdin=terminal)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_a_terminal_is_asked_for_hosts_until_the_answer_can_be_used(user, origin):
    names = ["named", "none", "skipped"]
    file = user.configure(
        {name: user.script(ONLINE, args=[name]) for name in names} | {"offline": user.script(path="b/s.py")}
    )
    output = answering(user, file, "http://", origin.url, "none", "", "n")
    assert [output.count(f"Which hosts may {name} reach?") for name in [*names, "offline"]] == [2, 1, 1, 0]
    hosts = {name: plugin.get("net") for name, plugin in user.plugins().items()}
    assert hosts == {"named": [origin.url], "none": None, "offline": None}
    reason_for("skipped", output)


@pytest.mark.parametrize(("answer", "moves"), [("y", True), ("n", False), ("", False)])
def test_a_terminal_is_asked_before_a_password_is_handed_over(user, answer, moves):
    file = user.configure({"db": user.script(env={"DB_PASSWORD": TOKEN})})
    assert "May db hold its DB_PASSWORD itself?" in answering(user, file, "none", answer, "n")
    assert is_moved(servers_in(file)["db"]) == moves


@pytest.mark.parametrize(("answer", "record"), [("y", "arguments"), ("n", None), ("", None)])
def test_a_terminal_is_asked_whether_to_record_arguments(user, answer, record):
    file = user.configure({"offline": user.script()})
    assert "Keep the arguments of each call" in answering(user, file, answer)
    assert tomllib.loads(user.config_text()).get("record") == record


@pytest.mark.parametrize(
    ("header", "value"),
    [("Authorization", f"Bearer {TOKEN}"), ("Authorization", f"Basic {TOKEN}"), ("X-Api-Key", TOKEN)],
)
def test_a_url_server_moves_with_the_token_in_its_header(user, mock, header, value):
    headers = {header: value, "X-Tenant": "north"}
    file = user.configure({"remote": {"type": "http", "url": mock.url, "headers": headers}}, "claude-code")
    output = user.write(file)
    server = user.start(entry := servers_in(file)["remote"])
    assert (entry["type"], list(server.tools()), said(server.call("work"))) == ("stdio", ["work"], "done")
    assert {name: mock.requests("tools/call")[0].headers[name] for name in headers} == headers
    assert_kept_secret(user, file, output)


def test_a_url_server_moves_with_the_headers_that_every_request_has(user, mock):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    file = user.configure({"remote": {"url": mock.url, "headers": headers}})
    assert said(user.start(user.move(file)["remote"]).call("work")) == "done"


def test_a_server_on_the_old_sse_binding_moves(user):
    with contextlib.closing(Program(EVERYTHING, "sse")) as events:
        file = user.configure({"events": {"type": "sse", "url": f"{events.origin}/sse"}}, "claude-code")
        assert said(user.start(user.move(file)["events"]).call("echo", {"message": "tea"})) == "Echo: tea"


def test_a_url_server_moves_with_the_token_in_its_query(user, mock):
    paths = []
    mock.on_call = lambda exchange: (paths.append(exchange.path), exchange.result({"content": []}))
    file = user.configure({"remote": {"url": f"{mock.url}?profile=north&api_key={TOKEN}"}})
    output = user.write(file)
    user.start(servers_in(file)["remote"]).call("work")
    assert paths == [f"/mcp?profile=north&api_key={TOKEN}"]
    assert_kept_secret(user, file, output)


def test_a_token_in_a_urls_path_is_not_copied_into_toolyards_config(user, mock):
    token = "a1b2c3d4" * 5
    output = user.write(user.configure({"remote": {"url": f"{mock.origin}/s/{token}/mcp"}}))
    assert token not in user.config_text() + output


def test_servers_that_cannot_move_are_named_and_leave_nothing_behind(user, mock):
    mock.instead = lambda exchange: exchange.answer(b"", 401)
    secret = {"env": {"API_TOKEN": TOKEN}}
    left = {
        "container": ({"command": "docker", "args": ["run", "-i", "--rm", "example/server"], **secret}, "docker"),
        "bridge": ({"command": "npx", "args": ["-y", "mcp-remote", mock.url]}, "toolyard install URL"),
        "resting": (user.script(disabled=True), "switched off"),
        "missing": ({"command": "no-such-program"}, "no-such-program"),
        "crashing": (user.script("sys.exit('no licence')", "crashing/server.py", **secret), "no licence"),
        "signin": ({"url": mock.url, "headers": {"Authorization": f"Bearer {TOKEN}"}}, "401"),
        "rootless": (published("filesystem"), "--dir"),
        "empty": ({}, "neither a command nor a URL"),
    }
    entries = {name: entry for name, (entry, _) in left.items()}
    file = user.configure(entries | {"mine": user.script()})
    output = user.write(file, "--net", f"crashing={mock.origin}")
    assert TOKEN not in output
    assert is_moved((after := servers_in(file)).pop("mine")) and after == entries
    assert list(user.plugins()) == ["mine"]
    assert [path for path in user.home.rglob("*") if path.stem in left] == []
    for name, (_, reason) in left.items():
        assert reason in reason_for(name, output)


def test_a_server_that_prints_its_password_as_it_fails_is_not_quoted(user):
    mine = user.script("sys.exit('refused: ' + os.environ['DB_PASSWORD'])", env={"DB_PASSWORD": TOKEN})
    output = user.write(user.configure({"db": mine}), "--net", "db=", "--hand-over", "db")
    assert "refused" in reason_for("db", output) and TOKEN not in output


def test_a_server_that_works_is_moved_without_its_log(user):
    assert "chatter" not in user.write(user.configure({"mine": user.script("print('chatter', file=sys.stderr)")}))


@pytest.mark.parametrize("mode", [0o600, 0o644], ids=oct)
def test_the_backup_is_private_and_the_clients_file_keeps_its_mode(user, mode):
    file = user.configure({"mine": user.script()})
    file.chmod(mode)
    before = file.read_bytes()
    user.move(file)
    [backup] = [path for path, content in files_in(user.root).items() if content == before]
    assert backup.is_relative_to(user.home)
    assert (mode_of(backup), mode_of(file), list(file.parent.iterdir())) == (0o600, mode, [file])
    user.plan(file, "--undo")
    assert mode_of(file) == mode


def test_a_config_that_is_a_link_stays_one(user):
    file = user.configure({"mine": user.script()})
    before = file.read_bytes()
    file.symlink_to(kept := file.rename(put(user.folder / "dotfiles/cursor.json", "")))
    user.move(file)
    assert file.is_symlink() and is_moved(servers_in(kept)["mine"])
    user.plan("cursor", "--undo")
    assert file.is_symlink() and kept.read_bytes() == before


def test_importing_twice_changes_nothing(user):
    file = user.configure({"mine": user.script()})
    user.move(file)
    before = files_in(user.root)
    assert "already" in reason_for("mine", user.write(file))
    assert files_in(user.root) == before


def test_undo_keeps_later_edits_and_covers_every_import(user):
    first, second, third = (user.script(args=[name]) for name in "abc")
    file = user.configure({"first": first})
    user.move(user.configure(user.move(file) | {"second": second}))
    user.configure(servers_in(file) | {"third": third}, theme="dark")
    assert "first" in user.plan(file, "--undo")
    assert json.loads(file.read_text()) == {
        "theme": "dark",
        "mcpServers": {"first": first, "second": second, "third": third},
    }
    before = file.read_bytes()
    assert "no server" in user.plan(file, "--undo")
    assert file.read_bytes() == before


def test_importing_again_after_undo_uses_the_same_plugin_with_the_hosts_now_given(user, origin):
    file = user.configure({"mine": user.script(ONLINE)})
    user.move(file, "--net", "mine=")
    user.plan(file, "--undo")
    server = user.start(user.move(file, "--net", f"mine={origin.url}")["mine"])
    assert list(user.plugins()) == ["mine"]
    assert said(server.call("get", {"url": origin.url})) == "hello"


def test_two_clients_keep_their_own_servers_of_one_name(user, origin):
    entries = {}
    for client in ["cursor", "gemini"]:
        file = user.configure({"mine": user.script(ONLINE, env={"API_TOKEN": f"{TOKEN}-{client}"})}, client)
        entries[client] = user.move(file, "--net", f"mine={origin.url}")["mine"]
    for client, entry in entries.items():
        said(user.start(entry).call("get", {"url": origin.url}))
        assert origin.seen[-1].headers["Authorization"] == f"Bearer {TOKEN}-{client}"


@pytest.mark.parametrize("client", ["cursor", "codex"])
def test_servers_keep_odd_names(user, client):
    names = ["My Notes", "my-notes", "io.github.ada/notes", "../up", "笔记", "*", "a,b", "-x", "_", "7", "n" * 80]
    names += ["collections", "toolyard", "admin"]
    file = user.configure({name: user.script(args=[number]) for number, name in enumerate(names)}, client)
    entries = user.move(file)
    assert list(entries) == names
    for number, entry in enumerate(entries.values()):
        server = user.start(entry)
        assert (list(server.tools()), about(server)["args"]) == (SCRIPT_TOOLS, [str(number)])


def test_a_home_given_as_a_relative_path_is_found_from_anywhere(user):
    file = user.configure({"mine": user.script()})
    assert str(user.project / "yard") in user.move(file, "--home", "yard")["mine"]["args"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--net", "typo=example.com"], "no server named `typo`"),
        (["--hand-over", "typo"], "no server named `typo`"),
        (["--net", "mine"], "--net"),
        (["--net", "mine=ftp://"], "ftp://"),
        (["--dir", "mine=nowhere"], "nowhere is not a folder"),
        (["--undo"], "--undo"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_changes(user, flags, message):
    file = user.configure({"mine": user.script()})
    before = files_in(user.root)
    assert message in user.refused(file, "--write", *flags)
    assert files_in(user.root) == before
