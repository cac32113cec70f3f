"""Calls that wait for approval, calls that run as tasks, and what an entry says of a call, in a browser."""

import re

from playwright.sync_api import expect

from support.dashboard_browser import confirm, fact, press, refused, rows, sign_in, skip_ahead, visit
from support.dashboard_session import only
from support.dashboard_sites import anywhere
from support.harness import MODERN, eventually, request
from support.mcp_wire import LEGACY, Client
from support.sandboxed import FOREVER, cancel, code, folder, http, said, toml
from support.task_clients import HOLD, LONG_RUNNING, TaskClient

NEEDS_THE_OPERATOR = 'approval = "operator"\n[plugins.echo]\napprove = ["echo-echo"]\nrecord = "arguments"\n'
HTML = "<img src=x class=planted>"


def ask(client, text):
    client.send(sent := request("tools/call", {"name": "echo-echo", "arguments": {"text": text}}, MODERN))
    return sent


def banner(page):
    return page.get_by_role("region", name="Waiting calls")


def await_calls(page, words):
    def is_shown():
        skip_ahead(page, 2)
        return words in "".join(banner(page).all_inner_texts())

    eventually(is_shown)


@anywhere
def test_a_waiting_call_shows_on_every_page_and_each_answer_is_for_one_call(home, page):
    client = only(home.drop("echo"), toml=NEEDS_THE_OPERATOR).stdio()
    sign_in(page, home)
    first = ask(client, f"{HTML}\u202e")
    await_calls(page, "1 call waits")
    second = ask(client, "second")
    await_calls(page, "2 calls wait")
    for route in ["plugins/echo/settings", "logs", "approvals"]:
        visit(page, route)
        expect(banner(page)).to_be_in_viewport()
    expect(page).to_have_title("(2) Approvals · Toolyard")

    press(rows(page).last, "Review…")
    expect(page.get_by_role("group", name="Arguments")).to_contain_text("second")
    page.keyboard.press("Enter")
    confirm(page, "Decline")
    assert code(client.answer_to(second)["result"]) == "APPROVAL_DECLINED"

    press(banner(page), "Review…")
    expect(page.get_by_role("group", name="Arguments")).to_contain_text(re.compile(rf"{HTML}\\u\{{?202e"))
    confirm(page, "Approve")
    assert said(client.answer_to(first)["result"]) == f"{HTML}\u202e"
    expect(page.get_by_role("main")).to_contain_text("No call is waiting")
    expect(banner(page)).to_be_hidden()

    visit(page, "receipts?tool=echo-echo&outcome=ok")
    press(page, "echo-echo")
    expect(fact(page, "Approved in")).to_contain_text("The dashboard")
    expect(page.get_by_role("group", name="Arguments")).to_contain_text(HTML)


def test_a_call_that_no_longer_waits_cannot_be_approved_and_a_trial_waits_like_any_other(home, page):
    client = only(home.drop("echo"), toml=NEEDS_THE_OPERATOR).stdio()
    sign_in(page, home, "try/echo-echo")
    sent = ask(client, "withdrawn")
    await_calls(page, "1 call waits")
    press(banner(page), "Review…")
    cancel(client, sent)
    expect(banner(page)).to_be_hidden()
    expect(refused(page, "Approve")).to_be_visible()
    press(page, "Not now")

    expect(page.get_by_label("I approve this call")).to_have_count(0)
    page.get_by_role("textbox", name="text").fill("mine")
    press(page, "Run")
    await_calls(page, "1 call waits")
    visit(page, "approvals")
    press(rows(page), "Review…")
    confirm(page, "Approve")
    visit(page, "try")
    expect(page.get_by_role("group", name="Text", exact=True)).to_have_text("mine")


@anywhere
def test_tasks_are_listed_and_one_can_be_stopped(home, page):
    client = TaskClient(only(home.drop("puppet"), toml=f"[plugins.puppet]\n{LONG_RUNNING}").stdio())
    client.outcome(client.run())
    client.questions(asking := client.run(HOLD))
    working = client.run(FOREVER, tool="puppet-write")
    sign_in(page, home, "tasks")
    expect(rows(page).locator(".badge")).to_have_text(["working", "input required", "completed"])
    press(rows(page).first, "Stop…")
    confirm(page, "Stop")
    client.when(working, "cancelled")
    assert client.get(asking)["status"] == "input_required"
    page.get_by_label("Status").select_option("cancelled")
    rows(page).get_by_role("link", name="puppet-write").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Receipts")
    expect(rows(page)).to_have_text([re.compile("puppet-write.*cancelled")])


def test_an_entry_says_who_called_from_where_and_what_the_call_did(home, page, origin, mock, tmp_path):
    (files := tmp_path / "files").mkdir()
    grants = {"sql": True, "net": [origin.url], "dirs": [folder(files, True)], "record": "results"}
    only(home.drop("puppet"), toml=f"[plugins]\npuppet = {toml(grants)}\n").run("install", mock.url, "--name", "up")
    server, token = home.http(), home.key("laptop")
    client = Client(server, LEGACY[-1], token=token)
    inserts = [{"sql": "CREATE TABLE t (a)"}, {"sql": "INSERT INTO t VALUES (1), (2)"}]
    steps = [*inserts, {"write": ["/data/a", f"{HTML} and {2**53 + 1}"]}, http("GET", origin.url)]
    said(client.call("puppet-write", {"steps": steps, "serial": 2**53 + 1}))
    said(server.call("up-work", token=token))

    sign_in(page, home, "receipts")
    press(page, "up-work")
    expect(page.get_by_role("dialog")).to_contain_text("Its arguments were not recorded")
    expect(page.get_by_role("dialog")).not_to_contain_text(re.compile("Hosts reached|Files changed|Rows changed"))
    press(page, "Close")
    press(page, "key added: laptop")
    expect(fact(page, "Made by")).to_contain_text("A command")
    press(page, "Close")

    press(page, "puppet-write")
    known = {"Client": "test 1", "Address": "127.0.0.1", "Key": "laptop", "Files changed": "1", "Rows changed": "2"}
    for name, value in known.items():
        expect(fact(page, name)).to_have_text(value)
    expect(fact(page, "Hosts reached")).to_contain_text("127.0.0.1")
    for words in [HTML, f'"serial": {2**53 + 1}']:
        expect(page.get_by_role("group", name="Arguments")).to_contain_text(words)
    expect(page.get_by_role("group", name="Result")).to_contain_text("hello")
    fact(page, "Session").get_by_role("link").click()
    expect(rows(page)).to_have_text([re.compile("puppet-write")])

    home.run("receipts", "erase", "--caller", "laptop")
    press(page, "puppet-write")
    expect(page.get_by_role("dialog").get_by_text("Erased, or pushed out")).to_have_count(2)
