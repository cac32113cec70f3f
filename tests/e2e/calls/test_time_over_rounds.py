"""`limits.time` covers all the rounds of a call that asks questions, and not the waits for their answers."""

import time

from support.held_calls import ASK, LEGACY, WRITE
from support.mcp_fixtures import steps
from support.mcp_wire import ANSWERS, CAN_ANSWER, Client
from support.sandboxed import code, folder, said, serve


def connect(home, files):
    files.mkdir()
    return Client(serve(home, "puppet", dirs=[folder(files, write=True)], limits={"time": "1s"}), LEGACY, CAN_ANSWER)


def test_a_call_gains_no_time_by_asking_again_and_again(home, tmp_path):
    client = connect(home, files := tmp_path / "files")
    questions = [{"ask": [f"round{number}", "roots/list", {}]} for number in range(10)]
    # Each round runs the steps from the start, and so sleeps again.
    answer, asked = client.converse("tools/call", steps({"sleep": 400}, *questions, WRITE, tool="puppet-write"))
    assert code(answer["result"]) == "TIMEOUT" and len(asked) <= 2
    assert not (files / "done").exists()


def test_a_slow_answer_costs_a_call_none_of_its_time(home, tmp_path):
    client = connect(home, files := tmp_path / "files")
    call = client.start("tools/call", steps(ASK, WRITE, tool="puppet-write"))
    question = client.receive(lambda message: "method" in message)
    time.sleep(1.2)
    client.send({"jsonrpc": "2.0", "id": question["id"], "result": ANSWERS["roots/list"]})
    said(client.answer_to(call)["result"])
    assert (files / "done").exists()
