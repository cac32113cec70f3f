import contextlib

import pytest

from support.harness import lasting_home
from support.outside_servers import Origin


@pytest.fixture(scope="session")
def site():
    with contextlib.closing(Origin()) as origin:
        yield origin


@pytest.fixture(scope="session")
def host(tmp_path_factory, site):
    """A host whose `fetch` has its default limits, and may reach the site alone."""
    with contextlib.closing(lasting_home(tmp_path_factory)) as home:
        home.run("install", "builtin:fetch")
        home.run("grant", "fetch", "net", site.url)
        yield home.stdio("--only", "fetch")


@pytest.fixture
def fetch(host, site):
    """Serves a body at /docs/page, and gives the result of fetching it."""

    def fetch(body, kind="text/html", status=200, headers=None, **arguments):
        body = body.encode() if isinstance(body, str) else body
        headers = ({"Content-Type": kind} if kind else {}) | (headers or {})
        site.routes["/docs/page"] = lambda handler: handler.answer(body, status, **headers)
        return host.call("fetch-page", {"url": f"{site.url}/docs/page", **arguments})

    return fetch
