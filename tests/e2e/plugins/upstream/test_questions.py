"""What a server may ask a client, what it is told, and what becomes of a call that waits for an answer."""

import time

import pytest

from support.confined import complaint
from support.harness import MODERN, error, eventually, payload
from support.mcp_wire import ANSWERS, CAN_ANSWER, ERAS, Client, notification
from support.sandboxed import code, configure, said
from support.upstream_servers import FORM, LEGACY, ROOTS, SAMPLING, front, saying

any_server = pytest.mark.parametrize("servers_revision", ERAS, ids="server {}".format)
any_client = pytest.mark.parametrize("revision", ERAS, ids="client {}".format)
VISIT = {"mode": "url", "message": "Connect your bank.", "url": "https://example.com/connect", "elicitationId": "e1"}


def asking(*questions, **steps):
    return {"name": "up-work", "arguments": {"ask": list(questions), **steps}}


def with_answer(params, asked):
    """The request that brings the answers to the questions in the result `asked`."""
    answers = {key: ANSWERS[question["method"]] for key, question in asked["inputRequests"].items()}
    return params | {"inputResponses": answers, "requestState": asked["requestState"]}


@any_server
def test_a_server_is_told_what_each_callers_client_can_do(home, make_scripted, carrier, servers_revision):
    host = (server := make_scripted(carrier, servers_revision)).front(home, sampling=True)
    host.tools()
    for declared in ({"sampling": {}, "roots": {}}, {"elicitation": {"url": {}}}, {}):
        server.forget()
        said(host.call("up-work", capabilities=declared | {"experimental": {"acme": {}}}))
        if servers_revision == MODERN:
            assert (
                server.heard("tools/call")[0]["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]
                == declared
            )
        else:
            assert server.heard("initialize")[0]["params"]["capabilities"] == declared


@any_server
@any_client
def test_sampling_needs_its_grant(home, make_scripted, servers_revision, revision):
    client = Client(make_scripted("remote", servers_revision).front(home), revision, CAN_ANSWER)
    params = asking(SAMPLING, result=saying("no model") | {"isError": True})
    answer, asked = client.converse("tools/call", params)
    assert (asked, "`toolyard grant up sampling`" in complaint(answer["result"])) == ([], True)
    home.run("grant", "up", "sampling")
    eventually(lambda: client.converse("tools/call", params)[1])


@any_server
@any_client
def test_roots_are_cut_down_to_the_granted_folders(home, make_scripted, carrier, servers_revision, revision, tmp_path):
    server = make_scripted(carrier, servers_revision)
    for name in ("work/notes", "work/private", "photos", "music"):
        (tmp_path / name).mkdir(parents=True)
    dirs = [
        {"host": tmp_path / "work/notes", "guest": "/notes"},
        *({"host": tmp_path / it} for it in ("photos", "music")),
    ]
    client = Client(server.front(home, dirs=server.settings.get("dirs", []) + dirs), revision, CAN_ANSWER)
    theirs = [
        {"uri": (tmp_path / it).as_uri(), "name": it} for it in ("work", "work/private", "photos/2026", "photos2")
    ]
    answer, _ = client.converse("tools/call", asking(ROOTS), {"roots/list": {"roots": theirs}})
    assert payload(answer["result"]) == [{"roots": [{"uri": "file:///notes"}, theirs[2]]}]


@any_client
def test_an_older_server_hears_that_its_client_cannot_answer(home, make_scripted, carrier, revision):
    [answer] = payload(Client(make_scripted(carrier).front(home), revision).call("up-work", {"ask": [FORM]}))
    assert list(answer) == ["error"]


def test_a_newer_servers_question_fails_a_client_that_cannot_answer(home, make_scripted):
    host = make_scripted("remote", MODERN).front(home)
    assert host.rpc("tools/call", asking(FORM))["error"]["code"] == -32021
    assert code(Client(host, LEGACY).call("up-work", {"ask": [FORM]})) == "CLIENT_CANNOT_ANSWER"


def test_a_clients_refusal_reaches_the_server(home, make_scripted, carrier):
    client = Client(make_scripted(carrier).front(home, sampling=True), LEGACY, CAN_ANSWER)
    sent = client.start("tools/call", asking(SAMPLING))
    question = client.receive(lambda message: message.get("method") == SAMPLING["method"])
    client.send({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "User rejected"}})
    [answer] = payload(client.answer_to(sent)["result"])
    assert (answer["error"]["code"], "User rejected" in answer["error"]["message"]) == (-1, True)


@any_server
@any_client
def test_a_resource_and_a_prompt_can_ask_too(home, make_scripted, servers_revision, revision):
    results = {
        "resources/list": {"resources": [{"name": "diary", "uri": "test://diary"}]},
        "resources/read": {"contents": [{"uri": "test://diary", "text": "Rain."}]},
        "prompts/list": {"prompts": [{"name": "greet"}]},
        "prompts/get": {"messages": []},
    }
    requests = {"resources/read": {"uri": "test://diary"}, "prompts/get": {"name": "up-greet"}}
    script = {"capabilities": {"resources": {}, "prompts": {}}, "steps": dict.fromkeys(requests, {"ask": [FORM]})}
    server = make_scripted("remote", servers_revision, results=results, **script)
    client = Client(server.front(home), revision, CAN_ANSWER)
    for method, params in requests.items():
        answer, [question] = client.converse(method, params)
        assert (question["params"]["message"], results[method].items() <= answer["result"].items()) == ("Who?", True)


@any_client
def test_a_call_that_needs_a_visit_first_sends_the_person_there(home, mock, revision):
    def work(exchange):
        if len(mock.requests("tools/call")) > 1:
            return exchange.result(saying("connected"))
        exchange.error(-32042, "Connect first", data={"elicitations": [VISIT]})

    mock.on_call = work
    client = Client(front(home, mock.url), revision, {"elicitation": {"url": {}}})
    answer, [question] = client.converse("tools/call", {"name": "up-work"}, {FORM["method"]: {"action": "accept"}})
    assert (question["params"]["url"], said(answer["result"])) == (VISIT["url"], "connected")


@any_client
def test_a_person_who_declines_a_visit_is_not_asked_again(home, mock, revision):
    mock.on_call = lambda exchange: exchange.error(-32042, "Connect first", data={"elicitations": [VISIT]})
    client = Client(front(home, mock.url), revision, {"elicitation": {"url": {}}})
    sent = client.start("tools/call", {"name": "up-work"})
    first = client.receive(lambda message: "id" in message)
    if revision == MODERN:
        answers = dict.fromkeys(first["result"]["inputRequests"], {"action": "decline"})
        more = {"inputResponses": answers, "requestState": first["result"]["requestState"]}
        sent = client.start("tools/call", {"name": "up-work"} | more)
    else:
        client.send({"jsonrpc": "2.0", "id": first["id"], "result": {"action": "decline"}})
    last = client.receive(lambda message: "id" in message)
    assert (last["id"], last["result"].get("isError"), len(mock.requests("tools/call"))) == (sent["id"], True, 1)


def test_a_client_that_cannot_open_a_url_is_given_it_in_words(home, mock):
    mock.on_call = lambda exchange: exchange.error(-32042, "Connect first", data={"elicitations": [VISIT]})
    assert VISIT["url"] in error(Client(front(home, mock.url), LEGACY).call("up-work"))["message"]


@any_client
def test_waiting_for_an_answer_takes_none_of_the_time_limit(home, make_scripted, revision):
    class SlowAnswers(dict):
        def __getitem__(self, method):
            time.sleep(2.5)
            return ANSWERS[method]

    client = Client(make_scripted("remote").front(home, limits={"time": "2s"}), revision, CAN_ANSWER)
    answer, _ = client.converse("tools/call", asking(FORM), SlowAnswers())
    assert payload(answer["result"]) == [ANSWERS[FORM["method"]]]


def test_a_waiting_call_is_taken_up_once_by_its_own_caller_on_its_own_host(home, make_scripted, carrier):
    configure(home, up=(server := make_scripted(carrier)).settings)
    ada, bob = home.key("ada"), home.key("bob")
    here, there = home.http("--only", "up"), home.http("--only", "up")
    client, params = Client(here, MODERN, CAN_ANSWER, ada), asking(FORM)
    again = with_answer(params, client.result("tools/call", params))
    for host, key in [(here, bob), (there, ada)]:
        assert Client(host, MODERN, CAN_ANSWER, key).rpc("tools/call", again)["error"]["code"] == -32602
    assert payload(client.result("tools/call", again)) == [ANSWERS[FORM["method"]]]
    assert "may have taken effect" in client.rpc("tools/call", again)["error"]["message"]
    assert len(server.heard("tools/call")) == 1


def test_a_waiting_call_holds_up_no_other(home, make_scripted, carrier):
    client = Client(make_scripted(carrier).front(home, limits={"instances": 1}), MODERN, CAN_ANSWER)
    calls = [asking(FORM, result=saying(word)) for word in ("first", "second")]
    resumed = [with_answer(params, client.result("tools/call", params)) for params in calls]
    assert [said(client.result("tools/call", params)) for params in reversed(resumed)] == ["second", "first"]


@any_client
@pytest.mark.parametrize("first", ["Tea?", "Milk?"])
def test_two_calls_that_ask_at_once_both_get_their_answers(home, make_scripted, carrier, revision, first):
    client, calls, results = Client(make_scripted(carrier).front(home), revision, CAN_ANSWER), {}, []
    for words in ("Tea?", "Milk?"):
        params = asking(FORM | {"params": FORM["params"] | {"message": words}}, meet=True)
        calls[client.start("tools/call", params)["id"]] = params

    def reply_to(question):
        client.send({"jsonrpc": "2.0", "id": question["id"], "result": ANSWERS[FORM["method"]]})

    if revision != MODERN:
        # The person takes their time over the second, so one call ends while a question is open.
        questions = [client.receive(lambda message: message.get("method") == FORM["method"]) for _ in calls]
        sooner, later = sorted(questions, key=lambda question: question["params"]["message"] != first)
        reply_to(sooner)
        results.append(client.receive(lambda message: message.get("id") in calls)["result"])
        reply_to(later)
    while len(results) < 2:
        message = client.receive(lambda message: "id" in message)
        if "method" in message:
            reply_to(message)
        elif "inputRequests" in message["result"]:
            params = calls[message["id"]]
            calls[client.start("tools/call", with_answer(params, message["result"]))["id"]] = params
        else:
            results.append(message["result"])
    assert list(map(payload, results)) == [[ANSWERS[FORM["method"]]]] * 2


def test_one_waiting_call_too_many_cancels_the_callers_oldest(home, make_scripted):
    client, params = Client((server := make_scripted("process")).front(home), MODERN, CAN_ANSWER), asking(FORM)
    oldest, second, *_ = [with_answer(params, client.result("tools/call", params)) for _ in range(65)]
    [cancelled] = eventually(lambda: server.heard("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == server.heard("tools/call")[0]["id"]
    assert ["result" in client.rpc("tools/call", again) for again in (oldest, second)] == [False, True]


def test_a_waiting_call_is_cancelled_when_its_key_is_revoked(home, make_scripted):
    key = configure(home, up=(server := make_scripted("remote")).settings).key("ada")
    assert Client(home.http("--only", "up"), MODERN, CAN_ANSWER, key).result("tools/call", asking(FORM))[
        "inputRequests"
    ]
    home.run("key", "revoke", "ada")
    eventually(lambda: server.heard("notifications/cancelled") or server.heard("DELETE"))


def test_cancelling_a_call_withdraws_its_question(home, make_scripted, carrier):
    client = Client((server := make_scripted(carrier)).front(home), LEGACY, CAN_ANSWER)
    sent = client.start("tools/call", asking(FORM))
    question = client.receive(lambda message: message.get("method") == FORM["method"])
    client.send(notification("cancelled", {"requestId": sent["id"]}))
    assert client.notified("cancelled")["requestId"] == question["id"]
    eventually(lambda: server.heard("notifications/cancelled"))


def test_a_shared_process_asks_nobody_while_it_could_mean_two_callers(home, make_scripted):
    configure(home, up=(server := make_scripted("process")).settings | {"isolation": "shared"})
    keys = home.key("ada"), home.key("bob")
    host = home.http("--only", "up")
    ada, bob = (Client(host, LEGACY, CAN_ANSWER, key) for key in keys)
    assert len(ada.converse("tools/call", asking(FORM))[1]) == 1
    bob.start("tools/call", {"name": "up-work", "arguments": {"hang": True}})
    eventually(lambda: len(server.heard("tools/call")) == 2)
    answer, asked = ada.converse("tools/call", asking(FORM))
    assert (list(payload(answer["result"])[0]), asked) == (["error"], [])
