"""`builtin:upstream` in front of real servers: the reference one, the Python SDK's, and another Toolyard."""

import contextlib

import pytest

from support.harness import MODERN, error, eventually, lasting_home, payload, receipt
from support.mcp_fixtures import stage_puppet, tool
from support.mcp_wire import ERAS, Client
from support.sandboxed import code, configure, said
from support.upstream_servers import EVERYTHING, LEGACY, PYTHON_SDK, Direct, Program, bare, front, listed, upstream

pytestmark = pytest.mark.xdist_group("upstream-peers")
PYTHON_SERVERS = [f"{kind}-{answer}" for kind in ("modern", "stateful", "stateless") for answer in ("json", "sse")]


@pytest.fixture(scope="module")
def everything():
    with contextlib.closing(Program(EVERYTHING)) as program:
        program.url = f"{program.origin}/mcp"
        Direct(program.url)
        yield program


@pytest.fixture(scope="module")
def python_sdk():
    with contextlib.closing(Program(PYTHON_SDK)) as program:
        program.urls = {name: f"{program.origin}/{name.replace('-', '/')}" for name in PYTHON_SERVERS}
        Direct(program.urls["stateless-json"])
        yield program


@pytest.fixture(scope="module")
def host(tmp_path_factory, everything, python_sdk):
    """One host in front of them all."""
    plugins = {name: upstream(url) for name, url in {"everything": everything.url, **python_sdk.urls}.items()}
    with contextlib.closing(lasting_home(tmp_path_factory)) as home:
        server = configure(home, **plugins).stdio("--only", ",".join(plugins))
        eventually(lambda: all(listed(server, name) for name in plugins))
        yield server


@pytest.fixture(scope="module")
def clients(host):
    return {revision: Client(host, revision) for revision in ERAS}


def test_the_reference_servers_tools_are_listed_as_it_describes_them(host, everything):
    def described(tool):
        return [tool.get(key) for key in ("title", "description", "inputSchema", "outputSchema")]

    tools = Direct(everything.url).result("tools/list")["tools"]
    theirs = {tool["name"]: described(tool) for tool in tools}
    ours = listed(host, "everything")
    assert len(theirs) > 10
    assert {name: described(ours[name]) for name in theirs} == theirs


def test_an_older_client_is_never_told_that_a_tool_needs_a_task(clients):
    tools = clients[LEGACY].result("tools/list")["tools"]
    assert [tool["name"] for tool in tools if tool.get("execution", {}).get("taskSupport") == "required"] == []


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("echo", {"message": 'naïve "🦀"\r\n\ndata: x'}),
        ("get-sum", {"a": 0.1, "b": 2}),
        ("get-tiny-image", {}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 2}),
        ("get-structured-content", {"location": "Chicago"}),
    ],
)
def test_the_reference_servers_results_come_back_unchanged(clients, everything, revision, name, arguments):
    result = clients[revision].call(f"everything-{name}", arguments)
    assert bare(result) == bare(Direct(everything.url).call(name, arguments))
    assert [receipt(result)[key] for key in ("server", "action", "ok")] == ["everything", "write", True]


def test_the_reference_servers_progress_is_relayed(host):
    client = Client(host)
    arguments, meta = {"duration": 0.3, "steps": 3}, {"progressToken": "mine"}
    assert "completed" in said(client.call("everything-trigger-long-running-operation", arguments, _meta=meta))
    assert client.notices("progress")[-1] == {"progressToken": "mine", "progress": 3, "total": 3}


def test_each_caller_keeps_a_session_of_its_own(home, everything):
    ada, bob = home.key("ada"), home.key("bob")
    server = configure(home, up=upstream(everything.url)).http("--only", "up")
    toggles = [said(server.call("up-toggle-simulated-logging", token=key)).split()[0] for key in (ada, bob, ada, bob)]
    assert toggles == ["Started", "Started", "Stopped", "Stopped"]


@pytest.mark.parametrize("name", PYTHON_SERVERS)
def test_a_python_server_is_called_in_the_newest_way_that_it_knows(host, name):
    first, second = (payload(host.call(f"{name}-connection")) for _ in range(2))
    assert first == second
    assert first["revision"] == (MODERN if name.startswith("modern") else LEGACY)
    assert bool(first["session"]) == name.startswith("stateful")


@pytest.mark.parametrize("name", PYTHON_SERVERS)
def test_a_python_servers_results_and_failures_come_back_unchanged(host, python_sdk, name):
    direct = Direct(python_sdk.urls[name])
    added, failed = host.call(f"{name}-add", {"a": 2, "b": 3}), host.call(f"{name}-fail")
    assert (added["structuredContent"], failed["isError"], receipt(failed)["ok"]) == ({"total": 5}, True, False)
    assert (bare(added), bare(failed)) == (bare(direct.call("add", {"a": 2, "b": 3})), bare(direct.call("fail")))


@pytest.mark.parametrize("name", [name for name in PYTHON_SERVERS if name.endswith("sse")])
def test_a_python_servers_progress_is_relayed(host, name):
    client = Client(host)
    assert said(client.call(f"{name}-count", _meta={"progressToken": 7})) == "counted"
    assert client.notices("progress")[0] == {"progressToken": 7, "progress": 1, "total": 3, "message": "step 1"}


def test_the_first_call_after_the_reference_server_restarts_works(host, everything):
    said(host.call("everything-echo", {"message": "before"}))
    everything.stop()
    everything.start()
    Direct(everything.url)
    assert said(host.call("everything-echo", {"message": "after"})) == "Echo: after"


def test_the_first_call_after_a_python_server_restarts_works(host, python_sdk):
    before = payload(host.call("stateful-sse-connection"))
    python_sdk.stop()
    python_sdk.start()
    Direct(python_sdk.urls["stateless-json"])
    assert payload(host.call("stateful-sse-connection"))["session"] not in (before["session"], None)


ROUTED = {
    "type": "object",
    "properties": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "shard": {"type": "integer", "x-mcp-header": "Shard"},
        "options": {"type": "object", "properties": {"dry": {"type": "boolean", "x-mcp-header": "Dry"}}},
    },
}


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """Another Toolyard, which wants a key and checks mirrored headers."""
    with contextlib.closing(lasting_home(tmp_path_factory)) as home:
        stage_puppet(home.drop("echo"), [tool("routed", ROUTED)])
        key = home.key("gateway")
        server = home.http("--only", "echo,puppet")
        server.home, server.key = home, key
        eventually(lambda: {"echo-echo", "puppet-routed"} <= set(server.tools(token=key)))
        yield server


def front_with_key(home, far, key):
    return front(home, far.url, {"FAR_KEY": key}, secrets={"key": {"env": "FAR_KEY", "to": [far.origin]}})


def test_another_toolyard_is_reached_with_a_secret_and_the_receipt_is_ours(home, far):
    server = front_with_key(home, far, far.key)
    result = server.call("up-echo-echo", {"text": "hello"})
    assert said(result) == "hello"
    assert [receipt(result)[key] for key in ("tool", "server", "caller")] == ["up-echo-echo", "up", "local"]
    theirs = eventually(lambda: [entry["receipt"] for entry in far.home.entries() if "receipt" in entry])
    assert ("echo-echo", "gateway") in [(made["tool"], made["caller"]) for made in theirs]
    assert far.key not in server.log + home.run("inspect", "up", env={"FAR_KEY": far.key}).stdout


def test_arguments_are_mirrored_into_the_headers_that_a_schema_names(home, far):
    server = front_with_key(home, far, far.key)
    for arguments in [
        {},
        {"region": "eu-west", "shard": -3, "options": {"dry": False}},
        {"region": "Zürich"},
        {"region": " padded "},
        {"region": "two\nlines"},
        {"region": "=?base64?eA==?="},
        {"region": ""},
    ]:
        assert payload(server.call("up-puppet-routed", arguments)) == arguments


def test_a_key_that_the_upstream_revokes_fails_calls_and_says_so(home, far):
    server = front_with_key(home, far, key := far.home.key("fleeting"))
    said(server.call("up-echo-echo", {"text": "hello"}))
    far.home.run("key", "revoke", "fleeting")
    eventually(lambda: far.status_for(key) == 401)
    result = server.call("up-echo-echo", {"text": "hello"})
    assert "401" in error(result)["message"]
    assert code(result) != "UPSTREAM_UNAVAILABLE"
