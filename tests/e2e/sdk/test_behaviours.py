"""One table of behaviours, which holds for the Rust, Python and JavaScript SDKs alike."""

import json
import sqlite3
import time

import pytest

from support.harness import MODERN, Home, error, eventually, payload, receipt, request, text
from support.listed_schemas import oddities
from support.sdk_projects import case, drop_behaviours

PNG = "iVBORw=="
CAN_ANSWER = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
TREE = {"label": "a", "children": [{"label": "b", "children": [{"label": "c"}]}]}


@pytest.fixture(scope="module", params=[case("rust"), case("python"), case("js")])
def language(request):
    return request.param


@pytest.fixture
def install(language, tmp_path_factory):
    def install(home, settings=""):
        drop_behaviours(home, language, tmp_path_factory)
        return home.configure(f'[plugins.b]\nprefix = ""\nsql = true\n{settings}')

    return install


@pytest.fixture
def serve(home, install):
    return lambda settings="": install(home, settings).stdio("--only", "b")


@pytest.fixture(scope="module")
def plain(language, tmp_path_factory):
    """A server for the tests that change nothing and need no grant of their own."""
    home = Home(tmp_path_factory.mktemp("plain"))
    drop_behaviours(home, language, tmp_path_factory)
    home.configure('[plugins.b]\nprefix = ""\nsql = true\nsampling = true\nconfig = { extra = ["late"] }')
    server = home.stdio("--only", "b")
    eventually(lambda: "echo" in server.tools())
    yield server
    home.close()


def data(value):
    return {"content": [{"type": "text", "text": json.dumps(value, separators=(",", ":"))}]}


def words(value):
    return {"content": [{"type": "text", "text": value}]}


RESULTS = {
    "text": ("echo", {"text": 'é "😀"\n\\'}, words('é "😀"\n\\')),
    "long text": ("echo", {"text": "é" * 200_000}, words("é" * 200_000)),
    "an object": ("add", {"a": 2, "b": 3}, data({"sum": 5}) | {"structuredContent": {"sum": 5}}),
    "a default": ("add", {"a": 2}, data({"sum": 3}) | {"structuredContent": {"sum": 3}}),
    "text and null for numbers": ("add", {"a": "2", "b": None}, data({"sum": 3}) | {"structuredContent": {"sum": 3}}),
    "an unknown argument": ("echo", {"text": "a", "more": 1}, words("a")),
    "nothing": ("nothing", {}, words("done")),
    "an image": ("picture", {}, {"content": [{"type": "image", "data": PNG, "mimeType": "image/png"}]}),
    "nested types": (
        "shapes",
        {"tree": TREE, "pair": [2, "x"], "colour": "red", "note": None},
        data(["a", "b", "c", "xx", "red", "no note"]),
    ),
    "sql values": (
        "cells",
        {},
        data(["null", "integer", "integer", "real", "text", "blob", "text", "-9007199254740993", "00ff"]),
    ),
    "a dynamic tool": (
        "late",
        {"a": 1},
        data({"name": "late", "arguments": {"a": 1}}) | {"structuredContent": {"name": "late", "arguments": {"a": 1}}},
    ),
}

FAILURES = {
    "a coded error": ("refuse", {}, "NOT_FOUND", "there is no such thing"),
    "an exception": ("crash", {}, "TOOL_ERROR", "boom"),
    "a missing argument": ("echo", {}, "INVALID_ARGUMENTS", "text"),
    "a bound": ("add", {"a": -1}, "INVALID_ARGUMENTS", "minimum"),
    "a mistake below a recursive type": (
        "shapes",
        {"tree": {"label": "a", "children": [{"label": "b", "children": [{"label": "c", "children": [{"label": 4}]}]}]}}
        | {"pair": [1, "x"], "colour": "red"},
        "INVALID_ARGUMENTS",
        "label",
    ),
    "missing config": ("greeting", {}, "BAD_CONFIG", "greeting"),
    "no approval": ("erase", {}, "APPROVAL_REQUIRED", "erase"),
    "an ungranted file": ("read_file", {"path": "/data/a"}, "PERMISSION_DENIED", "toolyard grant b dir"),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_return_value_becomes_the_result(plain, name):
    tool, arguments, expected = RESULTS[name]
    result = plain.call(tool, arguments)
    assert {key: value for key, value in result.items() if key not in ("_meta", "resultType")} == expected


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_has_a_code_and_the_plugin_carries_on(plain, name):
    tool, arguments, code, fragment = FAILURES[name]
    failure = error(plain.call(tool, arguments))
    assert failure["code"] == code and fragment in failure["message"], failure
    assert text(plain.call("echo", {"text": "still here"})) == "still here"


def test_definitions_come_from_the_function(plain):
    tools = plain.tools()
    assert tools["echo"]["description"] == "Returns the text that it is given."
    assert "outputSchema" not in tools["echo"]
    add = tools["add"]
    assert add["title"] == "Add"
    assert add["annotations"] == {"readOnlyHint": True, "idempotentHint": True}
    assert add["inputSchema"]["required"] == ["a"]
    assert add["inputSchema"]["properties"]["a"] == {
        "type": "integer",
        "minimum": 0,
        "description": "The first number.",
    }
    assert add["outputSchema"]["properties"] == {"sum": {"type": "integer"}}
    assert tools["nothing"]["annotations"] == {"readOnlyHint": False}
    assert tools["shapes"]["inputSchema"]["properties"]["colour"]["enum"] == ["red", "green"]


def test_schemas_are_those_that_every_client_accepts(plain):
    tools = plain.tools()
    assert len(tools) > 20 and oddities(tools) == []


def test_the_plugin_describes_itself(home, install):
    about = json.loads(install(home).run("inspect", "b", "--json").stdout)
    assert (about["version"], about["description"]) == ("0.1.0", "Shows each behaviour that the SDKs share")
    wants = about["wants"]
    assert (wants["dirs"][0], wants["net"]) == ({"guest": "/data", "write": True}, ["api.example.com"])
    assert wants["sql"] and wants["sampling"]


def test_the_caller_and_request_id_are_those_of_the_receipt(home, install):
    token = install(home).key("ada")
    server = home.http("--only", "b")
    for _ in range(2):
        result = server.call("whoami", token=token)
        assert payload(result) == {"caller": "ada", "request_id": receipt(result)["request_id"]}


def test_config_is_read_at_run_time(home, serve):
    server = serve('config = { greeting = "hello" }')
    assert text(server.call("greeting")) == "hello"
    home.configure('[plugins.b]\nprefix = ""\nsql = true\nconfig = { greeting = 7 }')
    failure = error(eventually(lambda: (result := server.call("greeting")).get("isError") and result))
    assert failure["code"] == "BAD_CONFIG" and "`config.greeting`" in failure["message"]


def test_each_instance_has_its_own_randomness_and_the_real_time(serve):
    server, started = serve('isolation = "call"'), time.time()
    throws = [payload(server.call("dice")) for _ in range(3)]
    drawn = [number for throw in throws for number in throw["random"]]
    assert len(set(drawn)) == len(drawn)
    assert all(started - 0.01 <= throw["now"] <= time.time() for throw in throws)


def test_a_tool_can_sleep_and_time_itself(plain):
    assert 0.045 <= payload(plain.call("nap")) < 30


def test_progress_and_logs_reach_the_client_and_prints_reach_the_log(plain):
    meta = {"progressToken": "p", "io.modelcontextprotocol/logLevel": "info"}
    assert text(plain.rpc("tools/call", {"name": "chatter", "_meta": meta})["result"]) == "done"
    progress = plain.receive(lambda message: message.get("method") == "notifications/progress")["params"]
    assert (progress["progress"], progress["total"], progress["message"]) == (1, 2, "halfway")
    logged = plain.receive(lambda message: message.get("method") == "notifications/message")["params"]
    assert (logged["level"], logged["data"]) == ("warning", "logged words")
    eventually(lambda: "printed words" in plain.log and "logged words" in plain.log)


def test_a_changed_resource_is_announced(plain):
    wanted = {"notifications": {"resourceSubscriptions": ["fixture://readme"]}}
    plain.send(request("subscriptions/listen", wanted, MODERN))
    plain.receive(lambda message: message.get("method") == "notifications/subscriptions/acknowledged")
    plain.call("touch")
    updated = plain.receive(lambda message: message.get("method") == "notifications/resources/updated")
    assert updated["params"]["uri"] == "fixture://readme"


def test_files_work_within_the_grant(serve, tmp_path):
    (folder := tmp_path / "data").mkdir()
    (tmp_path / "outside").write_text("secret")
    server, long = serve(f'dirs = [{{ host = "{folder}", guest = "/data", write = true }}]'), "é" * 100_000
    for path, contents in [("deep/er/a", "longer than what follows"), ("deep/er/a", "short"), ("b", long)]:
        assert text(server.call("write_file", {"path": f"/data/{path}", "text": contents})) == "done"
        assert (folder / path).read_text() == contents == text(server.call("read_file", {"path": f"/data/{path}"}))
    assert payload(server.call("list_folder", {"path": "/data"})) == ["b", "deep"]
    assert error(server.call("read_file", {"path": "/data/none"}))["code"] == "TOOL_ERROR"
    assert "secret" not in error(server.call("read_file", {"path": "/data/../outside"}))["message"]
    assert error(server.call("write_file_as_reader", {"path": "/data/b"}))["code"] == "READ_ONLY"


def test_http_carries_bodies_headers_and_any_status(serve, origin):
    server, long = serve(f'net = ["{origin.url}"]'), "é" * 300_000
    origin.routes["/a"] = lambda handler: handler.answer(long.encode(), 404, **{"Content-Type": "text/plain"})
    answer = payload(server.call("fetch", {"url": f"{origin.url}/a?b=c d", "method": "PUT", "body": long}))
    assert answer == {"status": 404, "kind": "text/plain", "body": long}
    [seen] = origin.seen
    assert (seen.method, seen.path, seen.body) == ("PUT", "/a?b=c%20d", long.encode())
    assert [seen.headers[name] for name in ("Authorization", "User-Agent", "Content-Length")] == [
        "mine",
        "toolyard",
        "600000",
    ]


def test_a_redirect_is_followed_and_credentials_stay_with_their_origin(serve, make_origin):
    first, second = make_origin(), make_origin()
    server = serve(f'net = ["{first.url}", "{second.url}"]')
    first.routes["/keep"] = lambda handler: handler.answer(b"", 307, Location="/leave")
    first.redirect("/leave", f"{second.url}/end")
    first.redirect("/loop", "/loop")
    assert payload(server.call("fetch", {"url": f"{first.url}/keep", "method": "POST", "body": "x"}))["body"] == "hello"
    hops = [(each.method, each.body, each.headers["Authorization"]) for each in first.seen + second.seen]
    assert hops == [("POST", b"x", "mine"), ("POST", b"x", "mine"), ("GET", b"", None)]
    assert "redirects" in error(server.call("fetch", {"url": f"{first.url}/loop"}))["message"]


def test_a_refused_or_silent_server_fails_the_call(serve, make_origin):
    granted, other = make_origin(), make_origin()
    server = serve(f'net = ["{granted.url}"]')
    denial = error(server.call("fetch", {"url": other.url}))
    assert denial["code"] == "PERMISSION_DENIED" and f"toolyard grant b net {other.url}" in denial["message"]
    assert not other.seen
    granted.routes["/silent"] = lambda handler: handler.hang()
    silence = error(server.call("fetch", {"url": f"{granted.url}/silent", "timeout_ms": 200}))
    assert silence["code"] == "TOOL_ERROR" and "time" in silence["message"].lower()
    assert payload(server.call("fetch", {"url": granted.url}))["body"] == "hello"


def test_one_call_can_make_more_requests_than_it_may_hold_handles(serve, origin):
    server = serve(f'net = ["{origin.url}"]')
    assert payload(server.call("fetch_many", {"url": origin.url, "count": 300})) == 300


def test_a_transaction_is_all_or_nothing(serve):
    server = serve()
    assert payload(server.call("add_tasks", {"titles": ["b", "a"]})) == 2
    assert error(server.call("add_tasks", {"titles": ["c", "a"]}))["code"] == "SQL_UNIQUE"
    assert payload(server.call("add_tasks", {"titles": ["d"]})) == 1
    rows = [{"title": "a", "rank": 1}, {"title": "b", "rank": 0}, {"title": "d", "rank": 0}]
    assert payload(server.call("tasks")) == rows


def test_migrations_run_once_and_refuse_a_newer_database(home, install):
    install(home).call("add_tasks", {"titles": ["kept"]}, "--only", "b")
    assert payload(home.call("tasks", {}, "--only", "b")) == [{"title": "kept", "rank": 0}]
    database = sqlite3.connect(home.path / "data/b.db", isolation_level=None)
    assert database.execute("UPDATE _migrations SET version = version + 1 RETURNING *").fetchall() == [
        ("behaviours", 3)
    ]
    database.close()
    assert "use a newer build" in home.run("call", "tasks", "--only", "b", check=False).stderr


def converse(server, tool, *rounds):
    """Answers each round's questions by their methods. Returns the questions of each round, and the last result."""
    asked, params = [], {"name": tool}
    for answers in rounds:
        result = server.rpc("tools/call", params, capabilities=CAN_ANSWER)["result"]
        questions = result["inputRequests"]
        asked.append({each["method"]: each.get("params") for each in questions.values()})
        responses = {key: answers[each["method"]] for key, each in questions.items()}
        params = {"name": tool, "inputResponses": responses, "requestState": result["requestState"]}
    return asked, server.rpc("tools/call", params, capabilities=CAN_ANSWER)["result"]


def accept(**content):
    return {"elicitation/create": {"action": "accept", **({"content": content} if content else {})}}


def test_questions_read_as_straight_line_code(plain):
    (form, visit), result = converse(plain, "interview", accept(name="Ada"), accept())
    assert text(result) == "Welcome, Ada"
    assert form["elicitation/create"]["message"] == "Who are you?"
    schema = form["elicitation/create"]["requestedSchema"]
    assert {name: field["type"] for name, field in schema["properties"].items()} == {"name": "string", "age": "integer"}
    assert schema["required"] == ["name"]
    assert visit["elicitation/create"] == {
        "mode": "url",
        "message": "Sign in, Ada",
        "url": "https://example.com/sign-in",
    }


def test_an_unusable_answer_is_asked_for_again(plain):
    asked, result = converse(plain, "interview", accept(name=7), accept(name="Ada"), accept())
    assert asked[0] == asked[1] and text(result) == "Welcome, Ada"


def test_declining_fails_the_call(plain):
    _, result = converse(plain, "interview", {"elicitation/create": {"action": "decline"}})
    assert error(result)["code"] == "DECLINED"


def test_several_questions_share_a_round(plain):
    sampled = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "teal"}}
    answers = {"roots/list": {"roots": [{"uri": "file:///a"}]}, "sampling/createMessage": sampled}
    [asked], result = converse(plain, "survey", answers)
    assert payload(result) == ["file:///a", "teal"]
    assert asked["sampling/createMessage"] == {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Name a colour"}}],
        "maxTokens": 10,
    }


def test_an_approved_call_runs(plain):
    assert text(converse(plain, "erase", accept(approved=True))[1]) == "erased"


def test_resources_are_listed_and_read(plain):
    listed = [each for each in plain.rpc("resources/list")["result"]["resources"] if each["uri"].startswith("fixture:")]
    logo, readme = sorted(listed, key=lambda each: each["uri"])
    assert (readme["description"], readme["mimeType"], logo["uri"]) == (
        "What this is.",
        "text/markdown",
        "fixture://logo",
    )
    [template] = plain.rpc("resources/templates/list")["result"]["resourceTemplates"]
    assert template["uriTemplate"] == "fixture://notes/{name}"
    for uri, contents in {
        "fixture://readme": {"mimeType": "text/markdown", "text": "# Behaviours"},
        "fixture://logo": {"mimeType": "application/octet-stream", "blob": PNG},
        "fixture://notes/caf%C3%A9%20au": {"mimeType": "text/plain", "text": "About café au"},
    }.items():
        assert plain.rpc("resources/read", {"uri": uri})["result"]["contents"] == [{"uri": uri, **contents}]
    assert plain.rpc("resources/read", {"uri": "fixture://notes/missing"})["error"]["code"] == -32602


def test_a_prompt_is_listed_and_filled_in(plain):
    [recipe] = plain.rpc("prompts/list")["result"]["prompts"]
    assert recipe["description"] == "Asks for a recipe."
    assert [(each["name"], each.get("description"), each["required"]) for each in recipe["arguments"]] == [
        ("fruit", "What to cook.", True),
        ("style", None, False),
    ]
    turns = plain.rpc("prompts/get", {"name": "recipe", "arguments": {"fruit": "figs"}})["result"]["messages"]
    assert [(each["role"], each["content"]["text"]) for each in turns] == [
        ("user", "Cook figs"),
        ("assistant", "Any style?"),
    ]


@pytest.mark.parametrize(
    "ref, argument",
    [
        ({"type": "ref/prompt", "name": "recipe"}, "fruit"),
        ({"type": "ref/resource", "uri": "fixture://notes/{name}"}, "name"),
    ],
    ids=["prompt", "resource"],
)
def test_arguments_are_completed(plain, ref, argument):
    answer = plain.rpc("completion/complete", {"ref": ref, "argument": {"name": argument, "value": "ap"}})
    assert answer["result"]["completion"]["values"] == ["apple", "apricot"]


def test_routes_are_served(home, install):
    server, long = install(home).http("--no-auth", "--only", "b"), "x" * 100_000
    server.call("nothing")
    for method, body in [("GET", ""), ("POST", long), *[("POST", "again")] * 100]:
        response = server.fetch(method, "/plugins/b/mirror?a=1", body or None)
        assert (response.status, response.headers["ETag"]) == (201, "seen"), server.log
        assert response.body.decode() == f"{method} /mirror?a=1 {body}"
    assert server.fetch("GET", "/plugins/b/other").status == 404
