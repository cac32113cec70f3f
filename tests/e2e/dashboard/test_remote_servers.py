"""Installing a server at a URL, and signing in to it, in a browser."""

import contextlib

import pytest
from playwright.sync_api import expect

from support.dashboard_browser import card, confirm, fill_in, press, refused, sign_in, visit
from support.dashboard_session import only
from support.dashboard_sites import anywhere
from support.harness import error
from support.protected_servers import Protected, RealIssuer, install, whoami
from support.signing_in import Browser


@pytest.fixture(scope="module")
def issuer():
    with contextlib.closing(RealIssuer()) as issuer:
        yield issuer


@pytest.fixture
def remote(issuer):
    with contextlib.closing(Protected(issuer)) as remote:
        yield remote


def test_a_server_is_installed_granted_its_issuer_and_signed_in_to(home, page, remote, issuer):
    sign_in(page, only(home), "plugins")
    press(page, "Install a plugin")
    fill_in(page, Source=remote.url, Name="up")
    confirm(page, "Install")
    expect(page.get_by_role("dialog")).to_contain_text(issuer.url)
    page.get_by_role("dialog").get_by_role("link", name="Review its access").click()
    press(card(page, "Sign-in"), "Sign in…")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(issuer.url)
    press(page, "Close")
    press(page, "Add a grant")
    page.get_by_label("Kind").select_option("A host on the network")
    fill_in(page, Host=issuer.url)
    confirm(page, "Grant")

    visit(page, "plugins/up")
    press(page, "Sign in…")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the sign-in page").click()
    opened.value.locator("[name=account]").fill("olga")
    assert opened.value.evaluate("window.opener") is None
    opened.value.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(card(page, "Tools")).to_contain_text("up-whoami")
    assert whoami(home) == "olga"


@anywhere
def test_a_browser_on_another_machine_pastes_its_way_back_and_can_sign_out(home, page, remote):
    sign_in(page, install(only(home), remote), "plugins/up/access")
    press(page, "Sign in…")
    way_back = Browser("pia").way_back(page.get_by_role("link", name="Open the sign-in page").get_attribute("href"))
    fill_in(page, Address="not an address")
    expect(refused(page, "Finish")).to_be_visible()
    fill_in(page, Address=way_back)
    confirm(page, "Finish")
    expect(card(page, "Sign-in").locator(".badge")).to_have_text("signed in")
    assert whoami(home) == "pia"

    press(page, "Sign out…")
    confirm(page, "Sign out")
    expect(card(page, "Sign-in").locator(".badge")).to_have_text("not signed in")
    assert "needs a sign-in" in error(home.call("up-whoami"))["message"]
