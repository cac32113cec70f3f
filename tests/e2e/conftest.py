import contextlib
import os
from pathlib import Path

import pytest
from engine_homes import SqliteHome
from postgres_server import Postgres

# A test's own `make` must behave as it does in a user's shell.
for variable in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS"):
    os.environ.pop(variable, None)


@pytest.fixture(scope="session")
def engine():
    """Makes a home at a path. `engine_homes` has fixtures that take this one's place."""
    return SqliteHome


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
