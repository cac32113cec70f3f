"""A tab for the tests that use a browser."""

from urllib.parse import urlsplit

import pytest

from support.harness import PATIENCE


@pytest.fixture
def page(browser):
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
