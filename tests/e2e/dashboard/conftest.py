"""A tab for the tests that use a browser, and homes that serve it in each way."""

import functools
from urllib.parse import urlsplit

import pytest

from support.dashboard_sites import HttpsHome
from support.engine_homes import PostgresHome, SqliteHome
from support.harness import PATIENCE


@pytest.fixture(scope="module")
def engine(request):
    name = getattr(request, "param", "sqlite")
    if name == "postgres":
        return functools.partial(PostgresHome, request.getfixturevalue("postgres"))
    return {"sqlite": SqliteHome, "https": HttpsHome}[name]


@pytest.fixture
def page(browser):
    """A tab. Its test fails on an uncaught error, a breach of the content security policy, or a request elsewhere."""
    # Each test that has TLS makes its own authority, which the browser does not know.
    with browser.new_context(ignore_https_errors=True) as context:
        context.clock.install()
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
