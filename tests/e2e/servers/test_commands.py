"""A component that is a command, and speaks MCP on its standard streams."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.doc_blocks import example
from support.harness import MODERN, error, eventually, receipt, text
from support.mcp_wire import Client
from support.sandboxed import cancel, code, configure, folder, logged, read, said, serve, write
from support.upstream_servers import LEGACY

LONG = ["sleep", "60000"]


def reads(server, *steps, **options):
    return read(server, *steps, plugin="command", **options)


def writes(server, *steps, **options):
    return write(server, *steps, plugin="command", **options)


def serving(home, **settings):
    return configure(home.drop("command"), command=settings).stdio("--only", "command")


def has_logged(home, words):
    return any(words in line["message"] for line in logged(home, "--server", "command"))


@pytest.fixture
def data(tmp_path):
    (data := tmp_path / "data").mkdir()
    return data


@pytest.fixture
def host(home, data):
    return serving(home, dirs=[folder(data, write=True)])


def test_it_is_served_with_its_arguments_and_variables(home):
    host = serving(home, args=["--region", "far north"], env={"SEASON": "winter"})
    assert list(host.tools()) == ["command-read", "command-write"]
    assert said(result := reads(host, ["args"])) == "--region far north"
    assert said(reads(host, ["env", "SEASON"])) == "winter"
    assert (receipt(result)["runtime"], receipt(result)["action"]) == ("component", "read")


def test_the_pages_config_gives_a_command_its_arguments(home):
    home.drop("command", "ledger").configure(example("docs/guides/component-servers.md", "toml"))
    assert said(home.call("ledger-read", {"steps": [["args"]]})) == "--currency EUR"


def test_it_has_no_folder_or_variable_but_those_that_it_is_given(home, data):
    (data / "note").write_text("private")
    host = serving(home)
    assert reads(host, ["env", "HOME"])["isError"] and writes(host, ["save", "/tmp/note"])["isError"]
    assert f"toolyard grant command dir {data}" in json.dumps(reads(host, ["load", str(data / "note")]))


def test_a_read_is_refused_every_write_although_the_instance_has_written(host, data):
    assert said(writes(host, ["save", "/data/first"])) == "saved"
    assert "read-only" in json.dumps(reads(host, ["save", "/data/second"]))
    assert (said(reads(host, ["calls"])), [file.name for file in data.iterdir()]) == ("3", ["first"])


def test_it_cannot_write_once_its_call_is_answered(home, host, data):
    said(host.call("command-write", {"afterwards": [["sleep", "200"], ["save", "/data/late"]]}))
    eventually(lambda: has_logged(home, "afterwards: "))
    assert not (data / "late").exists()


def test_it_may_write_while_it_starts_unless_that_is_for_a_read(home, data):
    host = serving(home, dirs=[folder(data, write=True)], env={"AT_START": '[["save", "/data/set-up"]]'})
    host.tools()
    (marker := data / "set-up").unlink()
    assert "read-only" in error(reads(host, ["calls"]))["message"] and not marker.exists()
    assert said(writes(host, ["load", "/data/set-up"])) == "saved"


@pytest.mark.parametrize(("steps", "effects"), [([], "none"), ([["save", "/data/note"]], "some")])
def test_a_failed_write_says_whether_it_took_effect(host, steps, effects):
    assert receipt(writes(host, *steps, ["load", "/data/missing"]))["effects"] == effects


def test_each_credential_has_an_instance_of_its_own(home):
    ann, bob = home.drop("command").key("ann"), home.key("bob")
    host = home.http("--only", "command")
    assert [said(reads(host, ["calls"], token=token)) for token in (ann, ann, bob, ann)] == ["1", "2", "1", "3"]


def test_writes_take_turns_across_credentials_and_processes(home, data):
    (data / "count").write_text("0")
    configure(home.drop("command"), command={"dirs": [folder(data, write=True)]})
    tokens = [home.key("ann"), home.key("bob")]
    callers = [(host, token) for host in [home.http("--only", "command") for _ in range(2)] for token in tokens]

    def count(caller):
        return int(said(writes(caller[0], ["count", "/data/count"], token=caller[1])))

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(count, callers * 6)) == list(range(24))


def test_a_cancelled_write_ends_its_instance_and_the_next_call_gets_a_new_one(host, data):
    client = Client(host)
    steps = [["save", "/data/begun"], ["sleep", "1000"], ["save", "/data/late"]]
    sent = client.start("tools/call", {"name": "command-write", "arguments": {"steps": steps}})
    eventually((data / "begun").exists)
    waiting = client.start(
        "tools/call", {"name": "command-write", "arguments": {"steps": [["sleep", "1500"], ["calls"]]}}
    )
    cancel(host, sent)
    assert (said(client.answer_to(waiting)["result"]), (data / "late").exists()) == ("1", False)


def test_revoking_its_folder_stops_a_write_under_way(home, host, data):
    client = Client(host)
    sent = client.start(
        "tools/call", {"name": "command-write", "arguments": {"steps": [["save", "/data/begun"], LONG]}}
    )
    eventually((data / "begun").exists)
    configure(home, command={})
    assert code(client.answer_to(sent)["result"]) == "REVOKED"


@pytest.mark.parametrize(
    ("step", "expected"),
    [(["spin"], "TIMEOUT"), (LONG, "TIMEOUT"), (["grow", str(200 << 20)], "MEMORY_LIMIT"), (["crash"], "TRAP")],
)
@pytest.mark.parametrize("call", [reads, writes])
def test_an_instance_that_is_stopped_is_replaced(home, step, expected, call):
    host = serving(home, limits={"time": "1s", "memory": "64MiB"})
    assert code(call(host, step)) == expected
    assert said(call(host, ["calls"])) == "1"


def test_it_cannot_compute_without_end_between_calls(home):
    host = serving(home, limits={"time": "500ms"})
    said(host.call("command-read", {"afterwards": [["spin"]]}))
    eventually(lambda: has_logged(home, "outside any call"))
    assert said(reads(host, ["calls"])) == "1"


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_write_that_asks_is_run_once_and_keeps_its_rights(host, data, revision):
    client = Client(host, revision, {"elicitation": {}})
    call = {"name": "command-write", "arguments": {"steps": [["ask"], ["save", "/data/note"], ["calls"]]}}
    answer, asked = client.converse("tools/call", call)
    assert (text(answer["result"]), len(asked), (data / "note").read_text()) == ("1", 1, "saved")


@pytest.mark.parametrize(
    ("guest", "settings", "phrase"),
    [
        ("echo", {"args": ["a"]}, "only to a component that is a command"),
        ("command", {"isolation": "shared"}, "shared"),
    ],
)
def test_a_setting_that_does_not_apply_is_refused(home, guest, settings, phrase):
    assert phrase in error(serve(home, guest, **settings).call(f"{guest}-read"))["message"]
