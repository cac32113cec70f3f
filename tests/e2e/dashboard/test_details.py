"""The keyboard's focus, older tabs, double clicks and the words for a time."""

import json
import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, fill_in, press, rows, save_settings, sign_in, visit
from support.dashboard_session import only
from support.dashboard_sites import anywhere
from support.harness import PATIENCE, eventually, save
from support.sign_in_flow import Flow


def test_the_focus_goes_back_to_where_it_was(home, page):
    def button(name):
        return page.get_by_role("button", name=name, exact=True)

    sign_in(page, only(home.drop("echo")), "plugins/echo/access")
    press(page, "Add a grant")
    page.get_by_label("Kind").select_option("A database")
    confirm(page, "Grant")
    expect(button("Add a grant")).to_be_focused()
    press(page, "Revoke…")
    confirm(page, "Revoke")
    expect(card(page, "Has").get_by_role("heading", level=2)).to_be_focused()
    press(page, "Disable")
    confirm(page, "Disable")
    expect(page.get_by_role("heading", level=1)).to_be_focused()

    visit(page, "plugins/echo/settings")
    fill_in(page, Config="a = 1")
    save_settings(page)
    expect(button("Save")).to_be_focused()

    visit(page, "keys")
    press(page, "Create a key")
    fill_in(page, Name="laptop")
    confirm(page, "Create")
    press(page, "Close")
    expect(button("Create a key")).to_be_focused()


@anywhere
def test_an_older_tab_can_make_a_change_and_sign_out(home, page):
    sign_in(page, only(home.drop("echo")), "plugins/echo")
    sign_in(newer := page.context.new_page(), home)
    press(page, "Disable")
    confirm(page, "Disable")
    expect(page.get_by_role("heading", level=1)).to_contain_text("disabled")

    sign_in(newer, home)
    press(page, "Sign out")
    expect(page.get_by_role("main")).to_contain_text("Sign in from your terminal")
    newer.reload()
    expect(newer.get_by_role("main")).to_contain_text("Sign in from your terminal")


def test_last_used_claims_no_more_than_is_known(home, page):
    cases = {20: "in the last hour", 150: "in the last 3 hours", 5 * 24 * 60: "5 days ago"}
    for minutes in cases:
        only(home).key(f"used-{minutes}")
    stored = json.loads((path := home.path / "keys.json").read_text())
    for key, minutes in zip(stored["keys"], cases, strict=True):
        key["lastUsed"] = (datetime.now(UTC) - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")
    save(path, json.dumps(stored), 0o600)
    sign_in(page, home, "keys")
    for minutes, words in cases.items():
        expect(rows(page).filter(has_text=f"used-{minutes}").locator("[data-title='Last used']")).to_have_text(words)


def test_a_double_click_on_the_consent_page_signs_in_once(home, browser, origin):
    flow, redirect, second_click = Flow(home), f"{origin.url}/callback", threading.Event()
    flow.move_to_loopback()
    flow.client = flow.register(redirect_uris=[redirect]).json()["client_id"]

    def answer_slowly(handler):
        """The consent page stays on show until the client answers, which is the time for a second click."""
        if len(callbacks()) > 1:
            second_click.set()
        second_click.wait(PATIENCE)
        handler.answer(b"signed in")

    def callbacks():
        return [parse_qs(urlsplit(seen.path).query) for seen in origin.seen if seen.path.startswith("/callback")]

    origin.routes["/callback"] = answer_slowly
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(flow.server.origin + flow.path(redirect_uri=redirect))
        page.get_by_label("Your Toolyard key").fill(flow.key)
        box = page.get_by_role("button", name="Allow").bounding_box()
        for count in [1, 2]:
            page.mouse.click(box["x"] + 5, box["y"] + 5)
            eventually(lambda count=count: len(callbacks()) == count)
    codes = [query["code"][0] for query in callbacks()]
    # The browser keeps only the last answer, so that one must work.
    assert flow.admits(flow.redeem(codes[-1], redirect_uri=redirect).json())
    assert flow.redeem(codes[0], redirect_uri=redirect).status == 400
    flow.server.stop()
    assert len(home.entries("--kind", "client_signed_in")) == 1
