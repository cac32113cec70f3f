"""The commands that a new user tries first."""

import json
import re

import pytest

from support.harness import MODERN, text
from support.mcp_wire import Client
from support.sandboxed import configure
from support.terminal import on_terminal

BUNDLED = ["protect", "commerce", "receipt-log", "collections"]
# What a model was shown of the bundled tools in 0.1.0, with one tool fewer.
RELEASED_BYTES = 22_218


def plugins(home):
    return {plugin["name"]: plugin for plugin in json.loads(home.run("plugins", "--json").stdout)}


def test_plugins_shows_each_ones_state_cost_and_lack(home):
    home.drop("notes").put("broken", b"not a component")
    done = home.run("plugins")
    rows = {line.split()[0]: line.split(maxsplit=5)[1:] for line in done.stdout.split("\n\n")[0].splitlines()[1:]}
    assert list(rows) == [*BUNDLED, "broken", "notes"]
    assert rows["commerce"][:3] == ["running", "component", "20"] and 1000 < int(rows["commerce"][3]) < 3000
    assert rows["notes"][4] == "dir /notes --write" and rows["broken"] == ["failed", "component", "-", "-"]
    assert "broken has failed: " in done.stdout and "toolyard disable" in done.stderr


def test_the_bundled_definitions_take_two_thirds_of_what_they_did(home):
    tools = json.loads(home.run("tools", "--json").stdout)
    shown = [[tool["name"], tool["description"], tool["inputSchema"]] for tool in tools]
    assert len(json.dumps(shown, separators=(",", ":"))) <= RELEASED_BYTES * 2 / 3


def test_disabling_reaches_a_running_host_and_no_admin_tool_undoes_it(home):
    server = home.configure("# mine\n").stdio("--admin")
    assert "list_posts" in server.tools()
    home.run("disable", "collections", "protect")
    assert "list_posts" not in server.tools() and plugins(home)["protect"]["state"] == "disabled"
    assert server.call("yard-enable_server", {"server": "collections"})["isError"]

    server.call("yard-disable_server", {"server": "collections"})
    home.run("enable", "collections")
    assert "list_posts" in server.tools() and home.config_text().startswith("# mine\n")
    before = home.config_text()
    refused = home.run("disable", "commerce", "colections", check=False)
    assert "did you mean `collections`?" in refused.stderr and home.config_text() == before


def test_disabling_covers_a_cluster(cluster):
    one, other = (cluster.home(guests=["echo"]) for _ in range(2))
    one.run("disable", "echo")
    assert plugins(other)["echo"]["state"] == "disabled"
    one.run("enable", "echo")
    assert plugins(other)["echo"]["state"] == "running"


def test_tools_are_grouped_by_plugin(home):
    screen = on_terminal(home, "tools", "--admin")
    groups = {group.split(":")[0]: group for group in screen.split("\n\n")}
    assert "\n  yetdapay_apply " in groups["protect"] and "\n  yetdapay_list_stores " in groups["commerce"]
    assert "\n  yard-overview " in groups["yard"]
    piped = [line.split()[0] for line in home.run("tools").stdout.splitlines()]
    assert piped == [tool["name"] for tool in json.loads(home.run("tools", "--json").stdout)]


def test_instructions_come_from_the_operator_and_the_plugins_in_scope(home):
    configure(home.drop("echo"), 'instructions = "Be brief."', echo={"instructions": "Echo only once."})
    said = Client(home.stdio(), "2025-11-25").handshake["instructions"]
    assert said.startswith("Be brief.") and "analyze, plan, apply" in said and said.endswith("Echo only once.")
    narrow = Client(home.http(), MODERN, token=home.key("laptop", "--servers", "echo"))
    assert "Echo only once." in (said := narrow.result("server/discover")["instructions"]) and "plan" not in said


def test_a_plugins_own_instructions_are_served(home):
    said = Client(home.drop("notes").stdio("--only", "notes"), "2025-11-25").handshake["instructions"]
    assert "`notes-` before their names" in said and "Markdown" in said


def test_call_takes_pairs_and_prints_readably_on_a_terminal(home):
    screen = on_terminal(home, "call", "create_posts", "fields.title=123", "fields.body=a=b \x1b[2J")
    assert '  "title": "123",\n' in screen and "a=b" in screen and "\x1b[2J" not in screen
    short_id = re.search(r"toolyard receipts show (\w+)", screen)[1]
    assert "create_posts" in home.run("receipts", "show", short_id).stdout

    piped = home.run("call", "list_posts", "limit=1", 'where:={"title":"123"}').stdout
    assert "123" in text(json.loads(piped)) and "_meta" in on_terminal(home, "call", "list_posts", "--json")
    assert "The call failed" in on_terminal(home, "call", "list_posts", "limit=many", status=1)


def test_a_pair_can_approve_a_call(home):
    call = ["call", "create_posts", "fields.title=Hello"]
    home.configure('approve = "writes"')
    assert [home.run(*call, *more, check=False).returncode for more in ([], ["approved=true"])] == [1, 0]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["limit=1", "limit=2"], "`limit` is given twice"),
        (["limit=1", "oops"], "`oops` is not name=value"),
        (["where:={title"], "is not JSON"),
        (["{'limit': 1}"], "not usable JSON"),
    ],
)
def test_arguments_that_cannot_be_read_are_named(module_home, words, complaint):
    assert complaint in module_home.run("call", "list_posts", *words, check=False).stderr


@pytest.mark.parametrize(
    ("command", "suggested"),
    [
        (["call", "list_post"], "list_posts"),
        (["call", "list_stores"], "yetdapay_list_stores"),
        (["call", "yetdapay_aply", "--only", "protect"], "yetdapay_apply"),
        (["tools", "--only", "protect,comerce"], "commerce"),
        (["serve", "--only", "Protect"], "protect"),
        (["config", "cursor", "--only", "colections"], "collections"),
        (["grant", "notes", "sql", "--share", "comerce"], "commerce"),
    ],
)
def test_an_unknown_name_fails_with_the_nearest(module_home, command, suggested):
    done = module_home.run(*command, check=False, input="")
    assert (done.returncode, done.stdout) == (1, "") and f"did you mean `{suggested}`?" in done.stderr


def test_an_unknown_builtin_gets_a_suggestion(home):
    configure(home, mine={"source": "builtin:colections"})
    assert "did you mean `collections`?" in plugins(home)["mine"]["problem"]


def test_doctor_is_silent_on_an_untouched_home(home):
    assert home.run("doctor").stdout == "Nothing is amiss.\n"


def test_the_first_start_shows_that_it_is_compiling(make_home):
    home = make_home(shared_cache=False)
    assert "Compiling collections" in on_terminal(home, "tools", "--only", "collections")


def test_config_says_what_the_entry_serves(module_home):
    done = module_home.run("config", "gemini", "--only", "collections,protect")
    assert json.loads(done.stdout)["mcpServers"]["toolyard"]["args"][-2:] == ["--only", "collections,protect"]
    assert re.search(r"serves 12 tools, about \d+ tokens: protect \(6\), collections \(6\)", done.stderr)
    over_http = json.loads(module_home.run("config", "Gemini", "--http").stdout)["mcpServers"]["toolyard"]
    assert over_http["httpUrl"] == "http://127.0.0.1:8080/mcp"


def test_config_over_http_names_the_public_url(home):
    done = home.configure('[http]\npublic_url = "https://yard.example/tools"').run("config", "cursor", "--http")
    assert json.loads(done.stdout)["mcpServers"]["toolyard"]["url"] == "https://yard.example/tools/mcp"


@pytest.mark.parametrize(
    ("url", "is_needed"),
    [
        ("http://yard.example:8080", True),
        ("http://localhost.example", True),
        ("http://localhost:8080", False),
        ("8080", False),
        ("https://yard.example", False),
    ],
)
def test_claude_desktops_bridge_is_allowed_plain_http_where_it_needs_that(module_home, url, is_needed):
    entry = json.loads(module_home.run("config", "claude-desktop", "--http", url).stdout)["mcpServers"]["toolyard"]
    assert ("--allow-http" in entry["args"]) == is_needed


def test_a_new_key_shows_what_it_reaches_and_each_rule_that_does_nothing(home):
    rules = ["--deny", "delete,update_*", "--allow", "*_posts,list_psots"]
    done = home.run("key", "create", "laptop", "--servers", "collections,nosuch", *rules)
    assert re.fullmatch(r"yard_\S+\n", done.stdout)
    assert "collections: 2 tools to read, and 2 to write: create_posts, delete_posts" in done.stderr
    warnings = [line for line in done.stderr.splitlines() if line.startswith("warning: ")]
    assert [re.search("`(.+?)`", line)[1] for line in warnings] == ["nosuch", "list_psots", "delete"]
    assert "as `*delete*` would" in warnings[2]
    assert [finding["check"] for finding in home.findings()].count("key_rule") == 2


@pytest.mark.parametrize(
    ("config", "place"),
    [
        ('[plugins.collections]\ntools.deny = ["delete", "delete_posts"]', "the `tools` of collections"),
        ('[http.anonymous]\nservers = ["collections"]\ntools.deny = ["delete"]', "`http.anonymous`"),
        (
            '[http]\npublic_url = "https://yard.example"\n[http.oauth]\nissuer = "http://127.0.0.1:9"\n'
            'scopes.read = { servers = ["*"], tools.deny = ["delete"] }',
            "the OAuth scope `read`",
        ),
    ],
)
def test_a_rule_in_the_config_that_matches_nothing_is_warned_of(home, config, place):
    [warning] = [line for line in home.configure(config).run("tools").stderr.splitlines() if "WARN" in line]
    assert f"in {place}, the deny rule `delete` matches no tool, so it denies nothing" in warning


def test_a_grant_says_what_it_replaces_and_one_place_of_a_folder_can_be_revoked(home, tmp_path):
    (one := tmp_path / "one").mkdir()
    (other := tmp_path / "other").mkdir()
    for guest in ["/a", "/b"]:
        assert "takes the place" not in home.run("grant", "notes", "dir", one, "--guest", guest).stderr
    assert f"of its grant to read {one}" in home.run("grant", "notes", "dir", other, "--guest", "/a").stderr
    assert "of its own database" in home.run("grant", "collections", "sql", "--share", "commerce").stderr

    home.run("grant", "notes", "dir", other, "--guest", "/c")
    home.run("grant", "notes", "dir", other, "--guest", "/a", "--revoke")
    assert [entry["guest"] for entry in home.settings()["plugins"]["notes"]["dirs"]] == ["/b", "/c"]
