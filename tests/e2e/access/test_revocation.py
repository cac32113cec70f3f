"""A right that is taken away is gone for calls that wait or run, and no other change disturbs them."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import pytest

from support.harness import MODERN, PATIENCE, eventually, guest, request
from support.held_calls import ASK, LEGACY, WRITE, Stage
from support.mcp_fixtures import steps
from support.mcp_wire import YES
from support.sandboxed import folder, http

ONE_AT_A_TIME = {"instances": 1, "queue": 1}
REVOCATIONS = {
    "key": lambda stage: stage.home.run("key", "revoke", "ann"),
    "folder": lambda stage: stage.home.run("grant", "puppet", "dir", stage.files, "--revoke"),
    "origin": lambda stage: stage.home.run("grant", "puppet", "net", stage.origin.url, "--revoke"),
    "folder made read-only": lambda stage: stage.edit(dirs=[folder(stage.files)]),
    "secret": lambda stage: stage.home.run("secret", "remove", "puppet", "token"),
    "deny": lambda stage: stage.edit(tools={"deny": ["puppet-write"]}),
    "allow": lambda stage: stage.edit(tools={"allow": ["puppet-read"]}),
    "enabled": lambda stage: stage.edit(enabled=False),
    "switch": Stage.switch_off,
    "plugin": lambda stage: stage.home.run("remove", "puppet"),
    "read_only": lambda stage: stage.edit(read_only=["puppet-write"]),
    "approve": lambda stage: stage.edit(approve=["puppet-write"]),
    "approve for all plugins": lambda stage: stage.edit(top='approve = "writes"'),
}


def replace_code(stage):
    """With the same component and one more custom section, which gives it another digest."""
    loads = stage.server.log.count("puppet is loaded")
    stage.home.put("puppet", guest("puppet") + b"\0\5\4next")
    eventually(lambda: stage.server.log.count("puppet is loaded") > loads)


HARMLESS = {
    "a grant is added": lambda stage: stage.home.run("grant", "puppet", "sql"),
    "another plugin is disabled": lambda stage: stage.edit("other", enabled=False),
    "another tool is denied": lambda stage: stage.edit(tools={"deny": ["puppet-read"]}),
    "the code is replaced": replace_code,
    "another key is revoked": lambda stage: [stage.home.key("eve"), stage.home.run("key", "revoke", "eve")],
    "the config has a mistake": lambda stage: stage.home.configure("[plugins.puppet"),
}


@pytest.fixture
def make_stage(home, origin):
    return lambda **settings: Stage(home, origin, **settings)


def assert_revoked(call, revocation):
    assert call.ending() in (["REVOKED", None] if revocation == "key" else ["REVOKED"])


@pytest.mark.parametrize("revocation", [name for name in REVOCATIONS if "approve" not in name])
def test_a_persons_yes_does_not_run_a_call_whose_right_has_gone(make_stage, revocation):
    stage = make_stage(approve="writes")
    call = stage.send(WRITE, revision=LEGACY)
    question = call.question()
    REVOCATIONS[revocation](stage)
    call.answer(question, YES)
    assert_revoked(call, revocation)
    assert [entry["outcome"] for entry in stage.journaled()] == ["refused"]
    assert not stage.done.exists()


@pytest.mark.parametrize("revocation", REVOCATIONS)
def test_a_clients_answer_does_not_resume_a_call_whose_right_has_gone(make_stage, revocation):
    stage = make_stage()
    call = stage.send(ASK, WRITE, revision=LEGACY)
    question = call.question()
    REVOCATIONS[revocation](stage)
    call.answer(question, {"roots": []})
    assert_revoked(call, revocation)
    assert not stage.journaled()[0]["receipt"]["ok"] and not stage.done.exists()


@pytest.mark.parametrize("revocation", REVOCATIONS)
def test_a_queued_call_whose_right_has_gone_never_starts(make_stage, revocation):
    stage = make_stage(limits=ONE_AT_A_TIME)
    ahead = stage.start(stage.gate, tool="puppet-read", token=stage.bob)
    [call] = stage.fill_queue(WRITE)
    REVOCATIONS[revocation](stage)
    stage.open_gate()
    assert_revoked(call, revocation)
    assert [entry["outcome"] for entry in stage.journaled()] == ["refused"]
    assert not stage.done.exists() and ahead.ending() in ("ok", "REVOKED")


def test_a_queued_call_whose_key_has_expired_never_starts(make_stage):
    stage = make_stage(limits=ONE_AT_A_TIME)
    ahead = stage.start(stage.gate, tool="puppet-read")
    brief = stage.home.key("brief", "--expires", "2s")
    [call] = stage.fill_queue(WRITE, token=brief)
    eventually(lambda: stage.server.status_for(brief) == 401)
    stage.open_gate()
    assert_revoked(call, "key")
    assert [entry["outcome"] for entry in stage.journaled()] == ["refused"]
    assert not stage.done.exists() and ahead.ending() == "ok"


@pytest.mark.parametrize("revocation", REVOCATIONS)
def test_a_running_call_uses_nothing_more_although_it_ignores_errors(make_stage, revocation):
    stage = make_stage(sql=True)
    uses = [WRITE, {"sql": "CREATE TABLE late (a)"}, http("POST", f"{stage.origin.url}/late")]
    call = stage.start(*({"try": step} for step in [stage.gate, *uses]))
    REVOCATIONS[revocation](stage)
    stage.open_gate()
    assert_revoked(call, revocation)
    assert not stage.journaled()[0]["receipt"]["ok"]
    assert not stage.done.exists()
    assert stage.home.database("puppet").query("SELECT name FROM sqlite_schema WHERE name = 'late'") == []
    assert [seen.path for seen in stage.origin.seen] == ["/gate"]


@pytest.mark.parametrize("revocation", ["key", "folder"])
def test_a_running_call_cannot_write_through_a_file_that_it_has_open(make_stage, revocation):
    stage = make_stage()
    opening = [WRITE, {"hold": ["/data/done", 1]}, {"write_held": " before"}]
    call = stage.start(*opening, stage.gate, {"write_held": " after"})
    REVOCATIONS[revocation](stage)
    stage.open_gate()
    assert_revoked(call, revocation)
    assert not stage.journaled()[0]["receipt"]["ok"] and stage.done.read_text() == "x before"


@pytest.mark.parametrize("revocation", ["key", "folder", "enabled"])
def test_a_running_read_is_stopped_too(make_stage, revocation):
    stage = make_stage()
    (stage.files / "private").write_text("no longer theirs")
    call = stage.start(stage.gate, {"read": "/data/private"}, tool="puppet-read")
    REVOCATIONS[revocation](stage)
    stage.open_gate()
    assert_revoked(call, revocation)


@pytest.mark.parametrize("revocation", ["key", "folder", "enabled"])
def test_a_running_request_to_a_route_is_stopped_too(make_stage, revocation):
    stage = make_stage()
    headers = {"x-steps": json.dumps([stage.gate, WRITE])}
    with ThreadPoolExecutor() as pool:
        response = pool.submit(stage.server.fetch, "POST", "/plugins/puppet/", b"", headers, stage.ann)
        stage.wait_at_gate()
        REVOCATIONS[revocation](stage)
        stage.open_gate()
        assert response.result().status >= 400
    assert not stage.done.exists()


@pytest.mark.parametrize("path", ["/mcp", "/plugins/puppet/"])
def test_a_key_that_is_revoked_while_its_request_is_arriving_runs_nothing(make_stage, path):
    stage, message = make_stage(), request("tools/call", steps(WRITE, tool="puppet-write"), MODERN)
    body = json.dumps(message).encode()
    headers = stage.server.headers_for(message, MODERN) | {
        "Host": "localhost",
        "Authorization": f"Bearer {stage.ann}",
        "Content-Type": "application/json",
        "Content-Length": len(body),
        "Expect": "100-continue",
        "x-steps": json.dumps([WRITE]),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", stage.server.port), PATIENCE) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode())
        # The host asks for the body only after it has accepted the key.
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")
        REVOCATIONS["key"](stage)
        connection.sendall(body)
        with HTTPResponse(connection) as response:
            response.begin()
            answer = response.read()
    assert not stage.done.exists(), answer


@pytest.mark.parametrize("change", HARMLESS)
def test_a_change_that_takes_nothing_from_a_call_lets_it_run_and_queue(make_stage, change):
    stage = make_stage(limits=ONE_AT_A_TIME)
    running = stage.start(stage.gate, WRITE)
    [queued] = stage.fill_queue({"write": ["/data/queued", "x"]})
    HARMLESS[change](stage)
    assert "puppet-write" in stage.tools()
    stage.open_gate()
    assert (running.ending(), queued.ending()) == ("ok", "ok")
    assert stage.done.exists() and (stage.files / "queued").exists()


@pytest.mark.parametrize("change", HARMLESS)
def test_a_change_that_takes_nothing_from_a_call_lets_it_be_approved(make_stage, change):
    stage = make_stage(approve="writes")
    call = stage.send(WRITE, revision=LEGACY)
    question = call.question()
    HARMLESS[change](stage)
    assert "puppet-write" in stage.tools()
    call.answer(question, YES)
    assert call.ending() == "ok" and stage.done.exists()


def test_a_new_config_table_fails_the_calls_that_have_not_started_and_no_others(make_stage):
    stage = make_stage(limits=ONE_AT_A_TIME, config={"account": "old"})
    running = stage.start(stage.gate, WRITE)
    [queued] = stage.fill_queue({"write": ["/data/queued", "x"]})
    stage.edit(config={"account": "new"})
    assert "puppet-write" in stage.tools()
    stage.open_gate()
    assert (running.ending(), queued.ending()) == ("ok", "REVOKED")
    assert stage.done.exists() and not (stage.files / "queued").exists()


def test_a_grant_that_is_given_back_serves_new_calls_and_not_the_one_that_it_stopped(make_stage):
    stage = make_stage()
    call = stage.start(stage.gate, WRITE)
    REVOCATIONS["folder"](stage)
    assert stage.send(WRITE).ending() == "PERMISSION_DENIED"
    stage.edit()
    assert stage.send({"write": ["/data/new", "x"]}).ending() == "ok"
    stage.open_gate()
    assert call.ending() == "REVOKED" and not stage.done.exists()
