"""A seller's workspace and a buyer's project."""

import pytest

from support.harness import Home
from support.protected_packages import Buyer, Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Shared by a module's tests, which stay apart by having a package each."""
    home = Home(tmp_path_factory.mktemp("seller"))
    yield Workspace(home, tmp_path_factory.mktemp("workspace"))
    home.close()


@pytest.fixture
def own_workspace(home, tmp_path):
    return Workspace(home, tmp_path / "workspace")


@pytest.fixture
def customer(tmp_path):
    return Buyer(tmp_path / "buyer")
