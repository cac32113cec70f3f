"""Playwright's published server drives a confined Chromium."""

import base64
import json
import shlex

import pytest

from support.dashboard_browser import FLAGS, find_chromium
from support.harness import eventually, program
from support.published_servers import PACKAGES
from support.sandboxed import logged, said

PAGE = """<title>Tulips</title><img src="{other}/picture"><a href="/roses">Roses</a>"""


@pytest.fixture
def playwright(home):
    """A home with the server, whose browser is the system's without its traffic to its makers."""
    for name in ["bwrap", "node", "npm"]:
        program(name)
    (private := home.path / "data/servers/playwright/homes/local").mkdir(parents=True)
    # The server passes no flags on but from a file, and its private home is the one folder that needs no grant.
    chromium = shlex.join([find_chromium() or program("chromium"), *FLAGS])
    (private / "browser").write_text(f'#!/bin/sh\nexec {chromium} "$@"\n')
    (private / "browser").chmod(0o755)
    flags = ["--headless", "--no-sandbox", "--isolated", "--executable-path=./browser"]
    home.run("install", PACKAGES["playwright"], "--runtime", "process", "--", *flags)
    return home


def picture_in(result):
    said(result)
    [picture] = [item for item in result["content"] if item["type"] == "image"]
    return base64.b64decode(picture["data"])


def test_chromium_reaches_a_granted_page_and_no_other(playwright, make_origin):
    def browse(action, **arguments):
        return server.call(f"playwright-browser_{action}", arguments)

    granted, other = make_origin(), make_origin()
    page = PAGE.format(other=other.url).encode()
    granted.routes["/"] = lambda handler: handler.answer(page, **{"Content-Type": "text/html"})
    granted.redirect("/away", other.url)
    playwright.run("grant", "playwright", "net", granted.url)
    server = playwright.stdio("--only", "playwright")

    assert "Tulips" in said(browse("navigate", url=granted.url))
    assert 'link "Roses"' in said(browse("snapshot"))
    assert picture_in(browse("take_screenshot", scale="css")).startswith(b"\x89PNG")
    said(browse("click", target="a"))
    eventually(lambda: "/roses" in [seen.path for seen in granted.seen])

    command = f"toolyard grant playwright net {other.url}"
    refused = browse("navigate", url=other.url)
    assert refused["isError"] and command in json.dumps(refused)
    assert browse("navigate", url=f"{granted.url}/away")["isError"]
    eventually(lambda: command in json.dumps(logged(playwright)))
    assert other.seen == []


def test_an_argument_with_a_default_may_be_left_out_as_with_a_direct_client(playwright):
    # Its schema requires `scale` and also gives a default, which the server fills in.
    assert picture_in(playwright.call("playwright-browser_take_screenshot")).startswith(b"\x89PNG")
