"""A server in Go, built by the steps in the docs.

It uses only Go's standard library, so the test needs no Go modules.
"""

import shutil

import pytest

from support.doc_blocks import example, run_script
from support.harness import ROOT, eventually, lasting_home, program, text
from support.mcp_wire import Client
from support.npm_components import BUILD_SECONDS
from support.sandboxed import configure, folder, said

pytestmark = [pytest.mark.wide, pytest.mark.xdist_group("go"), pytest.mark.timeout(BUILD_SECONDS)]


@pytest.fixture(scope="module")
def component(tmp_path_factory):
    for needed in ["go", "npx"]:
        program(needed)
    project = shutil.copytree(ROOT / "tests/servers/go-ledger", tmp_path_factory.mktemp("go") / "ledger")
    steps = example("docs/guides/component-servers.md", "sh go")
    run_script(steps, lasting_home(tmp_path_factory), project, {"GOTOOLCHAIN": "local"}, BUILD_SECONDS)
    return (project / "ledger.wasm").read_bytes()


@pytest.fixture
def serving(home, component):
    home.put("ledger", component)
    return lambda **settings: configure(home, ledger=settings).stdio("--only", "ledger")


def test_a_handler_can_sleep(serving):
    assert said(serving().call("ledger-echo", {"text": "awake", "count": 50})) == "awake"


def test_two_calls_run_at_once(serving):
    client = Client(serving())
    sent = [client.start("tools/call", {"name": "ledger-swap", "arguments": {"text": word}}) for word in "ab"]
    assert [said(client.answer_to(each)["result"]) for each in sent] == ["b", "a"]


def test_a_message_may_be_larger_than_the_pipe(serving):
    long = "tulipé " * 50_000
    assert said(serving().call("ledger-echo", {"text": long})) == long


def test_it_does_not_compute_while_it_waits(serving):
    # A server that polled would use up its time, and be stopped before its reminder.
    host = serving(limits={"time": "2s"})
    assert said(host.call("ledger-remind", {"text": "still here", "count": 5000})) == "noted"
    eventually(lambda: "still here" in host.log or "outside any call" in host.log)
    assert "outside any call" not in host.log


def test_its_heap_survives_garbage_collection(serving):
    host = serving()
    assert [said(host.call("ledger-fill", {"count": 5000})) for _ in range(3)] == ["5000"] * 3


def test_only_a_writing_tool_can_write(serving, tmp_path):
    (data := tmp_path / "data").mkdir()
    host = serving(dirs=[folder(data, write=True)])
    assert said(host.call("ledger-save", {"path": "/data/note", "text": "first"})) == "saved"
    assert host.call("ledger-save_secretly", {"path": "/data/note", "text": "second"})["isError"]
    assert (data / "note").read_text() == "first"


def test_gos_own_http_client_reaches_nothing(serving, origin):
    failed = serving(net=[origin.url]).call("ledger-get", {"text": origin.url})
    assert failed["isError"] and "dial tcp" in text(failed) and origin.seen == []
