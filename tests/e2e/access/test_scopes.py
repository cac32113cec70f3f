"""What each caller may see and call, and who the plugin is told they are."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import REVISIONS, eventually, receipt, text
from support.stored_journal import replace_json

ARGUMENTS = {"echo-echo": {"text": "hi"}, "probe-recall": {}, "probe-whoami": {}, "probe-env": {}}
NO_ENV = '[plugins.probe]\ntools = { deny = ["probe-env"] }\n'


def serve(home, config=""):
    return home.drop("echo").drop("probe").configure(config).http("--only", "echo,probe")


def reach(server, token):
    """Which of ARGUMENTS' tools the token reaches. Listing and calling must agree."""
    listed = set(server.tools(token=token)) & set(ARGUMENTS)
    answers = {
        name: server.rpc("tools/call", {"name": name, "arguments": arguments}, token=token)
        for name, arguments in ARGUMENTS.items()
    }
    assert {name for name, answer in answers.items() if "result" in answer} == listed
    return listed


@pytest.mark.parametrize(
    ("flags", "reached"),
    [
        ("", "echo-echo probe-recall probe-whoami"),
        ("--servers echo", "echo-echo"),
        ("--servers echo,probe", "echo-echo probe-recall probe-whoami"),
        ("--servers ech", ""),
        ("--allow probe-*", "probe-recall probe-whoami"),
        ("--allow *-echo --allow *-whoami", "echo-echo probe-whoami"),
        ("--allow recall", ""),
        ("--allow probe-* --deny *-recall", "probe-whoami"),
        ("--allow probe-recall --deny probe-*", ""),
        ("--deny echo-echo,probe-recall", "probe-whoami"),
        ("--deny probe-{recall,whoami}", "echo-echo"),
        ("--servers echo --allow probe-*", ""),
        ("--allow probe-env", ""),
    ],
)
def test_a_key_narrows_what_the_plugins_filter_leaves(home, flags, reached):
    assert reach(serve(home, NO_ENV), home.key("key", *flags.split())) == set(reached.split())


def test_an_empty_allow_list_admits_nothing_and_applies_at_once(home):
    token = home.key("key")
    keys = json.loads((home.path / "keys.json").read_text())
    server = serve(home)
    assert reach(server, token) == set(ARGUMENTS)
    eventually(lambda: json.loads(home.run("key", "list", "--json").stdout)[0]["lastUsed"])
    keys["keys"][0]["tools"] = {"allow": []}
    replace_json(home.path / "keys.json", keys)
    eventually(lambda: server.tools(token=token) == {})
    assert reach(server, token) == set()


def test_servers_names_the_plugin_and_globs_the_exposed_name(home):
    server = serve(home, '[plugins.probe]\nprefix = "echo-"\n')
    assert list(server.tools(token=home.key("a", "--servers", "echo"))) == ["echo-echo"]
    assert list(server.tools(token=home.key("b", "--servers", "probe", "--allow", "echo-w*i"))) == ["echo-whoami"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_tool_outside_the_scope_looks_like_one_that_does_not_exist(make_home, revision):
    def answers(home, flags):
        server, token = home.http("--only", "echo,probe"), home.key("key", *flags)
        params = [{"name": name, "arguments": {}} for name in ("probe-recall", "probe-remember", "probe-recal")]
        got = [server.post("tools/call", each, revision=revision, token=token) for each in params]
        return [(answer.status, answer.json()["error"]) for answer in got]

    with_probe = make_home().drop("echo").drop("probe").configure('approve = "writes"')
    without = make_home().drop("echo").drop("probe").configure("[plugins.probe]\ntools.allow = []")
    hidden = answers(with_probe, ["--servers", "echo"])
    assert hidden == answers(without, []) and {error["code"] for _, error in hidden} == {-32602}


def test_a_list_that_depends_on_the_caller_is_not_cached_for_others(home):
    server = serve(home, '[http]\nanonymous = { servers = ["echo"] }')
    for token in (None, home.key("key")):
        assert server.rpc("tools/list", token=token)["result"]["cacheScope"] == "private"


def test_anonymous_callers_get_their_scope_and_a_wrong_credential_still_gets_401(home):
    server = serve(home, '[http]\nanonymous = { servers = ["probe"], tools = { allow = ["*-whoami"] } }')
    assert reach(server, None) == {"probe-whoami"}
    result = server.call("probe-whoami")
    assert (text(result), receipt(result)["caller"]) == ("", None)
    assert server.status_for("wrong") == 401
    assert reach(server, home.key("key", "--servers", "echo")) == {"echo-echo"}

    home.configure("[plugins]")
    eventually(lambda: server.post("tools/list").status == 401)


def test_the_plugin_is_told_the_callers_user_id(home):
    server = serve(home)
    for flags, user in [
        (["ann"], "ann"),
        (["phone", "--user", "ann"], "ann"),
        (["mine", "--user", "local"], "local"),
        (["bridge", "--user", "oauth:17"], "oauth:17"),
    ]:
        result = server.call("probe-whoami", token=home.key(*flags))
        assert text(result) == receipt(result)["caller"] == user
    assert text(home.call("probe-whoami", {}, "--only", "probe")) == "local"
    assert text(home.stdio("--only", "probe").call("probe-whoami")) == "local"
    assert text(home.http("--only", "probe", "--no-auth").call("probe-whoami")) == "local"


def test_recall_never_returns_what_another_caller_stored(home):
    server = serve(home, '[http]\nanonymous = { servers = ["probe"], rate = "100000/s" }')
    tokens = {name: home.key(name) for name in ("ann", "bob", "anonymous")}
    tokens |= {"ann's phone": home.key("phone", "--user", "ann"), "stranger": None, "second stranger": None}

    def recollections(name):
        seen = set()
        for _ in range(30):
            server.call("probe-remember", {"text": name}, token=tokens[name])
            seen.add(text(server.call("probe-recall", token=tokens[name])))
        return seen

    with ThreadPoolExecutor(len(tokens)) as pool:
        for name, seen in zip(tokens, pool.map(recollections, tokens), strict=True):
            # Memory may vanish, but if it never lasted, this would show nothing.
            assert seen - {""} == ({name} if tokens[name] else set())


def test_a_new_key_does_not_inherit_the_memory_of_a_revoked_one_with_its_name(home):
    server = serve(home)
    server.call("probe-remember", {"text": "old"}, token=home.key("ann"))
    home.run("key", "revoke", "ann")
    assert text(server.call("probe-recall", token=home.key("ann"))) == ""
