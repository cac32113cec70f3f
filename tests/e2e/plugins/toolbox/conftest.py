import pytest

from support.toolbox_hosts import Yard


@pytest.fixture
def yard(home):
    return Yard(home)


@pytest.fixture(scope="module")
def module_yard(module_home):
    return Yard(module_home)


@pytest.fixture
def emptied(module_yard):
    """The module's yard, without what earlier tests have written."""
    for path in module_yard.data.iterdir():
        path.unlink()
    return module_yard
