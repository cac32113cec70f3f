"""A commerce backend, which protect's licences need too."""

import pytest

from support.commerce_sellers import Backend


@pytest.fixture(scope="module")
def backend(module_home):
    """Shared by a module's tests, which stay apart by being different sellers."""
    return Backend(module_home)


@pytest.fixture
def seller(backend):
    return backend.seller()


@pytest.fixture
def buyer(backend):
    return backend.buyer
