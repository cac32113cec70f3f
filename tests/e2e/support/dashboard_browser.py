"""The dashboard in headless Chromium."""

import json
import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.dashboard_session import DashboardCommand
from support.harness import PATIENCE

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


def sign_in(page, home, route=""):
    """Opens a new sign-in link and then `route`. Returns the command that printed the link."""
    command = DashboardCommand(home)
    assert command.link.startswith("https:") == (home.path / "server.pem").exists()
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


def skip_ahead(page, seconds=10):
    """Moves the page's clock on, so that its next refresh is due."""
    page.clock.fast_forward(seconds * 1000)


def rows(within):
    return within.locator("tbody tr")


def fact(within, name):
    return within.locator(f"dt:text-is('{name}') + dd")


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, verb):
    """Agrees to the open dialog, and waits until its change has been made."""
    dialog = page.get_by_role("dialog").element_handle()
    press(page.get_by_role("dialog"), verb)
    dialog.wait_for_element_state("hidden")


def fill_in(within, **fields):
    """Each name is a field's whole label, with `_` for a space."""
    for label, value in fields.items():
        within.get_by_label(label.replace("_", " "), exact=True).fill(str(value))


def refused(page, verb):
    """Presses a form's button, and returns the place that says why the host would not."""
    press(page.get_by_role("dialog") if page.get_by_role("dialog").count() else page, verb)
    return page.locator("form").get_by_role("alert").filter(has_text=re.compile("."))


def save_settings(page):
    """Saves the Settings tab, and waits until it has been drawn again."""
    before = page.locator("h1").element_handle()
    press(page, "Save")
    before.wait_for_element_state("hidden")


def run_tool(page):
    """Runs the form of Try a tool, and returns the arguments that it sent."""
    with page.expect_response("**/api/call") as answer:
        press(page, "Run")
    expect(card(page, "Result")).not_to_contain_text("Running…")
    return json.loads(answer.value.request.post_data_json["arguments"])


def drop_file(page, name, content):
    """Drops a file on the page, as from a file manager."""
    script = """([name, hex]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(hex.match(/../g), (byte) => parseInt(byte, 16))], name));
        document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, content.hex()])
