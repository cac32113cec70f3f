"""The dashboard in headless Chromium. A test module loads these fixtures by importing them."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from dashboard_session import DashboardCommand
from harness import PATIENCE
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=PATIENCE * 1000)


def find_chromium():
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return os.environ.get("TOOLYARD_CHROMIUM") or next(filter(None, found), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


# Not for the whole session: Playwright keeps an event loop running, which would break `asyncio.run` in other modules.
@pytest.fixture(scope="module", name="browser")
def browser_fixture():
    if not find_chromium():
        pytest.skip("there is no Chromium on the PATH, and TOOLYARD_CHROMIUM is not set")
    with chromium() as browser:
        yield browser


@pytest.fixture(name="page")
def page_fixture(browser):
    """A tab. Its test fails on an uncaught error, a breach of the content security policy, or a request elsewhere."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page, problems = context.new_page(), []

        def check_message(message):
            # The browser logs each 4xx, which pages expect and show.
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                problems.append(message.text)

        def check_request(request):
            url = urlsplit(request.url)
            if url.scheme != "data" and not (url.hostname == "127.0.0.1" and url.path.startswith("/dashboard/")):
                problems.append(f"requested {request.url}")

        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", check_message)
        page.on("request", check_request)
        yield page
    assert not problems


def sign_in(page, home, route=""):
    """Opens a new sign-in link and then `route`. Returns the command that printed the link."""
    command = DashboardCommand(home)
    page.goto(command.link)
    expect(page.get_by_role("heading", name="Overview", level=1)).to_be_visible()
    if route:
        visit(page, route)
    return command


def visit(page, route):
    """Goes to a route other than the current one, and waits until it is drawn."""
    before = page.locator("h1").element_handle()
    page.evaluate("route => { location.hash = `#/${route}` }", route)
    before.wait_for_element_state("hidden")


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, verb):
    """Agrees to the open dialog, and waits until its change has been made."""
    dialog = page.get_by_role("dialog").element_handle()
    press(page.get_by_role("dialog"), verb)
    dialog.wait_for_element_state("hidden")


def drop_file(page, name, content):
    """Drops a file on the page, as from a file manager."""
    script = """([name, hex]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(hex.match(/../g), (byte) => parseInt(byte, 16))], name));
        document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, content.hex()])
