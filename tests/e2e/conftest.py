import contextlib
import functools
import os
import sys
from pathlib import Path

import pytest

from support.clustered_hosts import Cluster
from support.dashboard_browser import chromium, find_chromium
from support.engine_homes import PostgresHome, SqliteHome
from support.fake_clock import Clock
from support.outside_servers import Origin
from support.postgres_server import Postgres
from support.small_disk import home_with_small_disk
from support.upstream_servers import LEGACY, Mock

# A test's own `make` must behave as it does in a user's shell.
for variable in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS"):
    os.environ.pop(variable, None)


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames and (mark := metafunc.definition.get_closest_marker("engines")):
        metafunc.parametrize("engine", mark.args, indirect=True, scope="module")


@pytest.fixture(scope="module")
def engine(request):
    """Makes a home at a path: on SQLite, or on each database that the mark `engines` names."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return SqliteHome
    return functools.partial(PostgresHome, request.getfixturevalue("postgres"))


@pytest.fixture
def make_home(tmp_path, engine):
    """Makes homes, and ends the servers that were started in them."""
    homes = []

    def make(engine=engine, **options):
        homes.append(engine(tmp_path / f"home{len(homes)}", **options))
        return homes[-1]

    yield make
    for home in homes:
        home.close()


@pytest.fixture
def home(make_home):
    return make_home()


@pytest.fixture(scope="module")
def module_home(tmp_path_factory, engine):
    """One home for a whole table of cases."""
    with contextlib.closing(engine(tmp_path_factory.mktemp("home") / "home")) as home:
        yield home


@pytest.fixture(scope="session")
def shared():
    """The folder with the official MCP schemas and the W3C's vectors."""
    if not (folder := os.environ.get("TOOLYARD_SHARED")):
        pytest.skip("TOOLYARD_SHARED is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL that this worker's tests share. One that stops or pauses it must bring it back."""
    with contextlib.closing(Postgres()) as server:
        yield server


@pytest.fixture
def make_postgres():
    """Makes PostgreSQL servers for this test alone."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **settings: stack.enter_context(contextlib.closing(Postgres(*args, **settings)))


@pytest.fixture
def cluster(postgres, tmp_path):
    with Cluster(postgres, tmp_path, ["puppet"]) as cluster:
        yield cluster


@pytest.fixture
def make_origin():
    with contextlib.ExitStack() as stack:
        yield lambda tls=None: stack.enter_context(contextlib.closing(Origin(tls)))


@pytest.fixture
def origin(make_origin):
    return make_origin()


# Not for the whole session: Playwright keeps an event loop running, which would break `asyncio.run` in other modules.
@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("there is no Chromium on the PATH, and TOOLYARD_CHROMIUM is not set")
    with chromium() as browser:
        yield browser


@pytest.fixture
def clock(tmp_path):
    if sys.platform != "linux":
        pytest.skip("it preloads a library")
    return Clock(tmp_path / "clock")


@pytest.fixture
def small_home(tmp_path):
    """A home on a disk that the test can fill."""
    with home_with_small_disk(tmp_path / "disk") as home:
        yield home


@pytest.fixture
def make_mock():
    with contextlib.ExitStack() as stack:
        yield lambda revision=LEGACY: stack.enter_context(contextlib.closing(Mock(revision)))


@pytest.fixture
def mock(make_mock):
    return make_mock()
