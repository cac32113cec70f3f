"""A search finds what a row shows, and a link finds only what it names."""

import re

from playwright.sync_api import expect

from support.dashboard_browser import card, press, rows, sign_in, visit
from support.dashboard_session import only
from support.dashboard_sites import anywhere
from support.harness import receipt


def search(page, words):
    """Returns the rows that are found. They are emptied first, so that none is left from the last search."""
    page.get_by_role("searchbox").fill("nothing-has-this")
    page.clock.run_for(200)
    expect(rows(page)).to_have_count(0)
    page.get_by_role("searchbox").fill(words)
    page.clock.run_for(200)
    return rows(page)


@anywhere
def test_words_are_found_in_any_order_and_case(home, page):
    only(home.drop("echo").drop("puppet")).key("laptop")
    echoed = receipt(home.call("echo-echo", {"text": "hi"}))["request_id"]
    denied = receipt(home.call("puppet-write", {"steps": [{"read": "/private"}]}))["request_id"]
    sign_in(page, home, "receipts")
    for words, found in [
        (f" {echoed.upper()} ", "echo-echo"),
        ("OK Echo-Echo", "echo-echo"),
        ("key added: laptop", "key added: laptop"),
        ("change laptop", "key added: laptop"),
        ("changed nothing", "puppet-write"),
        ("permission_denied: puppet", "puppet-write"),
    ]:
        expect(search(page, words)).to_have_text([re.compile(found)])

    visit(page, "logs")
    for words in [f"{denied.upper()} ", "/private READ", "denial puppet"]:
        expect(search(page, words)).to_have_text([re.compile("may not read /private")])
    rows(page).get_by_role("link", name="Receipt").click()
    expect(rows(page)).to_have_text([re.compile("puppet-write")])


def test_a_tools_link_opens_its_entries_alone(home, page):
    client = only(home.drop("echo").drop("echo", "my-echo")).stdio()
    for name in ["echo-echo", "my-echo-echo"]:
        client.call(name, {"text": "hi"})
    client.stop()
    sign_in(page, home)
    card(page, "Busiest tools").get_by_role("link", name="echo-echo", exact=True).click()
    expect(rows(page).get_by_role("button")).to_have_text(["echo-echo"])
    press(page, "Tool: echo-echo")
    expect(rows(page).filter(has_text="echo-echo")).to_have_count(2)
    expect(page.get_by_role("searchbox")).to_be_focused()
