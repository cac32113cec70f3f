"""The commands and the admin tools, for `scaling`. A scenario yields a label, a job and a cost for each."""

import contextlib
import itertools
import json
import os
from unittest import mock

from growth import FLAT, LINEAR, STREAMED
from languages import new_project
from measure import command_cost
from scaling_tools import caller
from stocked_homes import many_entries, many_keys, many_plugins, many_posts, padded

from support.harness import GUESTS, receipt, request
from support.oci_registry import Registry
from support.postgres_server import Postgres
from support.sdk_projects import ENV

LIST = json.dumps(request("tools/list")) + "\n"
C_TOOL = "/// Returns its text.\nREAD_ONLY_TOOL const char *echo{}(const char *text) {{ return text; }}\n"


def runner(home):
    """Gives a function that times a command. The label leaves out `more`, and adds `note`."""

    def row(words, job, *more, note="", stdin=""):
        return words + (note and f", {note}"), job, command_cost(home.command(*words.split(), *more), stdin)

    return row


def saved(bench, home, *words):
    with (path := bench.path("output")).open("w") as output:
        output.write(home.run(*words).stdout)
    return path


def journal(bench, home, newest_few):
    row = runner(home)
    newest = receipt(home.call("echo-echo", {"text": "hello"}))["request_id"]
    yield row("serve", FLAT, stdin=LIST)
    yield row("call", FLAT, "create_posts", '{"fields":{"title":"New"}}')
    yield row("key create", FLAT, "new")
    yield row("doctor", FLAT)
    yield row("receipts list", STREAMED)
    yield row("receipts list --json", STREAMED)
    yield row("receipts list -n 20", newest_few)
    yield row("receipts list --tool none", STREAMED)
    yield row("receipts verify", STREAMED)
    yield row("receipts prove", STREAMED, newest)
    yield row("receipts verify --proof", FLAT, saved(bench, home, "receipts", "prove", newest))
    yield row("receipts checkpoint", STREAMED)
    yield row("receipts verify --checkpoint", STREAMED, saved(bench, home, "receipts", "checkpoint"))
    yield row("receipts export", STREAMED)
    yield row("receipts verify --export", STREAMED, saved(bench, home, "receipts", "export"))
    yield row("backup", STREAMED, bench.path("backup"))
    yield row("receipts prune --before now", STREAMED)


def entries(bench, count):
    many_entries(home := bench.home(), count)
    yield from journal(bench, home, newest_few=FLAT)


def processes(bench, count):
    """Each process that has used a home leaves a stream in its journal."""
    home = bench.home()
    for _ in range(count):
        many_entries(home, 1)
    yield from journal(bench, home, newest_few=STREAMED)


def keys(bench, count):
    tokens = many_keys(home := bench.home(), count)
    home.run("tools")
    row = runner(home)
    yield row("key create", LINEAR, "new")
    yield row("key list", LINEAR)
    yield row("key revoke", LINEAR, tokens[0][5:13])
    yield row("serve", LINEAR, stdin=LIST)
    yield row("doctor", LINEAR)
    admin = caller(home.stdio("--admin"), "yard-", calls=3)
    yield admin("list_keys", LINEAR, {})
    yield admin("security_check", LINEAR, {})


def plugins(bench, count):
    home, tools = many_plugins(bench, count)
    home.run("tools")
    row = runner(home)
    yield row("tools", LINEAR)
    yield row("serve", LINEAR, stdin=LIST)
    yield row("doctor", LINEAR)
    # These read or rewrite the config, which has an entry for each plugin.
    yield row("call", LINEAR, tools[0], '{"text":"hello"}')
    yield row("inspect", LINEAR, "p0")
    yield row("grant", LINEAR, "p0", "net", "api.example.com")
    yield row("secret set", LINEAR, "p0", "token", "--to", "https://api.example.com", stdin="secret")
    yield row("secret remove", LINEAR, "p0", "token")
    yield row("install", LINEAR, GUESTS / "puppet.wasm", "--name", "installed")
    yield row("update", LINEAR)
    yield row("remove", LINEAR, "installed")
    yield row("config", FLAT, "claude-code")
    yield row("completions", FLAT, "bash")
    server = home.http()
    yield row("dashboard", FLAT)
    server.stop()
    admin, one = caller(server := home.stdio("--admin"), "yard-", calls=3), {"server": "p0"}
    for tool in tools[:count]:
        server.call(tool, {"text": "hello"})
    for tool in ["list_servers", "overview", "health_check", "security_check", "reload_config"]:
        yield admin(tool, LINEAR, {})
    titles = (one | {"title": f"Title {number}"} for number in itertools.count())
    yield admin("set_title", LINEAR, titles.__next__)
    for tool in ["get_server", "restart_server", "disable_server", "enable_server"]:
        yield admin(tool, LINEAR, one)


def log_lines(bench, count):
    (folder := (home := bench.home()).path / "data/logs").mkdir(mode=0o700, parents=True)
    line = {"at": "2027-01-01T00:00:00.000Z", "level": "info", "kind": "plugin", "server": "echo", "message": "A line"}
    (folder / "current.log").write_text((json.dumps(line) + "\n") * count)
    row = runner(home)
    yield row("logs", FLAT)
    yield row("logs --contains none", STREAMED)
    yield caller(home.stdio("--admin"), "yard-", calls=3)("read_logs", FLAT, {}, "A line")


def component(bench, kilobytes):
    """The size is in a custom section, so this is the cost of moving and hashing it, besides one compilation."""
    registry = bench.enter_context(contextlib.closing(Registry(bench.path("registry"))))
    bench.enter_context(mock.patch.dict(os.environ, DOCKER_CONFIG=str(bench.path("docker"))))
    home, file, source = bench.home(shared_cache=False), bench.path("echo.wasm"), f"oci://{registry.host}/bench/echo:1"
    row = runner(home)

    def rebuilt():
        file.write_bytes(padded((GUESTS / "echo.wasm").read_bytes(), os.urandom(kilobytes * 1000)))
        return file

    yield row("inspect", LINEAR, rebuilt())
    yield row("push", LINEAR, rebuilt(), source)
    yield row("install", LINEAR, source)
    yield row("update", LINEAR, note="with nothing new")
    home.run("push", rebuilt(), source)
    yield row("update --check", LINEAR)
    yield row("update", LINEAR)
    admin = caller(home.stdio("--admin", "--only", "echo"), "yard-", calls=1)

    def after_a_push(arguments):
        return lambda: home.run("push", rebuilt(), source) and arguments

    yield admin("check_updates", LINEAR, after_a_push({}), "available")
    yield admin("update_server", LINEAR, after_a_push({"server": "echo"}), "updated")
    yield admin("update_all", LINEAR, after_a_push({}), "updated")
    yield row("remove", FLAT, "echo")


def project(bench, tools):
    """In C, whose compiler adds the least to the commands' own work."""
    bench.enter_context(mock.patch.dict(os.environ, ENV))
    row = runner(home := bench.home())
    yield row("new", FLAT, bench.path("project") / "echo", "--lang", "c")
    folder = new_project(home, "c")
    # The first build may have to fetch the compiler.
    home.run("build", folder)
    (folder / "src/plugin.c").write_text('#include "toolyard.h"\n' + "".join(map(C_TOOL.format, range(tools))))
    yield row("build", LINEAR, folder)


def moving(bench, rows):
    postgres = bench.enter_context(contextlib.closing(Postgres()))
    many_posts(home := bench.home(), rows)
    many_entries(home, rows)
    row = runner(home)
    yield row("db init", FLAT, postgres.url())
    url = home.run("db", "init", postgres.url()).stdout.strip()
    yield row("db url", FLAT, "collections", "--cluster", url)
    yield row("db copy", STREAMED, url)


# What grows: its small size, its usual size, and the scenario.
SCENARIOS = {
    "journal entries": (100, 20_000, entries),
    "processes that have used the home": (1, 50, processes),
    "keys": (1, 1000, keys),
    "plugins": (1, 20, plugins),
    "log lines": (200, 3000, log_lines),
    "KB added to a component": (1, 2000, component),
    "tools in a project": (1, 20, project),
    "posts and entries to move to PostgreSQL": (100, 10_000, moving),
}
