"""What is particular to stdio: lines, stdout, and how the process ends."""

import json
import subprocess

from support.harness import MODERN, PATIENCE, error, eventually, request, text
from support.mcp_fixtures import logged, marking, stage_puppet, steps
from support.mcp_wire import CAN_ANSWER, SUBSCRIPTION_ID, Client, serve


def echo(words):
    return request("tools/call", {"name": "echo-echo", "arguments": {"text": words}})


def pipe(home, lines, only):
    done = home.run("serve", "--only", only, input=lines, timeout=PATIENCE)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_blank_lines_crlf_and_a_last_line_without_a_newline_are_accepted(home):
    answers = pipe(home.drop("echo"), f"\n  \r\n{json.dumps(echo('a'))}\r\n{json.dumps(echo('b'))}", "echo")
    assert sorted(text(answer["result"]) for answer in answers) == ["a", "b"]


def test_calls_in_flight_are_answered_after_the_input_ends(home):
    stage_puppet(home)
    calls = [request("tools/call", steps({"sleep": 300}, {"text": size})) for size in (1, 2, 3)]
    answers = pipe(home, "".join(json.dumps(call) + "\n" for call in calls), "puppet")
    assert {answer["id"] for answer in answers if not answer["result"].get("isError")} == {call["id"] for call in calls}


def test_a_client_that_sends_everything_before_it_reads_gets_every_answer(home):
    calls = [echo("x" * 1000) for _ in range(2000)]
    command = home.drop("echo").command("serve", "--only", "echo")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.writelines(json.dumps(call) + "\n" for call in calls)
        process.stdin.close()
        answers = [json.loads(line) for line in process.stdout]
    assert sorted(answer["id"] for answer in answers) == [call["id"] for call in calls]
    assert {text(answer["result"]) for answer in answers} == {"x" * 1000}


def test_a_busy_call_does_not_hold_up_the_next(home):
    stage_puppet(home, settings='limits = { time = "10m" }')
    client = Client(serve(home.drop("echo"), "stdio"))
    client.start("tools/call", steps("spin"))
    assert not client.result("tools/call", steps({"text": 1})).get("isError")
    assert text(client.call("echo-echo", {"text": "a"})) == "a"
    assert client.unclaimed == []


def test_what_a_guest_prints_goes_to_the_log_and_never_to_stdout(home):
    client = Client(serve(home.drop("probe"), "stdio"))
    client.call("probe-print", {"text": '{"stray":"line"}'})
    logged(client.server, "stray")
    client.result("tools/list")
    assert len(client.heard) == 2


def test_a_client_that_never_reads_stderr_is_still_served(home):
    call = request("tools/call", {"name": "probe-print", "arguments": {"text": "x" * 3000}})
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(home.drop("probe").command("serve", "--only", "probe"), text=True, **pipes) as process:
        for _ in range(50):
            print(json.dumps(call), file=process.stdin, flush=True)
            assert "result" in json.loads(process.stdout.readline())


def test_a_second_signal_ends_the_process_at_once(home):
    files = stage_puppet(home, settings='limits = { time = "20m" }')
    client = Client(serve(home, "stdio"))
    client.start("tools/call", marking({"sleep": 600_000}))
    eventually((files / "begun").exists)
    eventually(lambda: client.server.process.terminate() or client.server.process.poll() == 130)


def test_sigterm_lets_a_call_finish(home):
    files = stage_puppet(home)
    client = Client(serve(home, "stdio"))
    call = client.start("tools/call", marking({"sleep": 500}))
    eventually((files / "begun").exists)
    assert client.server.stop() == 0
    assert not client.answer_to(call)["result"].get("isError")


def test_the_end_of_input_closes_subscriptions(home):
    client = Client(serve(home.drop("echo"), "stdio"), MODERN)
    client.listen()
    client.server.process.stdin.close()
    assert client.server.process.wait(PATIENCE) == 0
    assert client.answer_to(client.listening)["result"]["_meta"][SUBSCRIPTION_ID] == client.listening["id"]
    assert client.notified("cancelled")["requestId"] == client.listening["id"]


def test_the_end_of_input_does_not_wait_for_an_answer_that_cannot_come(home):
    client = Client(serve(home.drop("conformance"), "stdio"), "2025-11-25", CAN_ANSWER)
    call = client.start("tools/call", {"name": "conformance-test_input_required_result_elicitation"})
    client.receive(lambda message: message.get("method") == "elicitation/create")
    client.server.process.stdin.close()
    assert client.server.process.wait(PATIENCE) == 0
    assert error(client.answer_to(call)["result"])["code"] == "NO_ANSWER"
