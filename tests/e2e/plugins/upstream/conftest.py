"""Mock servers to stand in front of."""

import contextlib

import pytest

from support.upstream_servers import LEGACY, Mock


@pytest.fixture
def make_mock():
    with contextlib.ExitStack() as stack:
        yield lambda revision=LEGACY: stack.enter_context(contextlib.closing(Mock(revision)))


@pytest.fixture
def mock(make_mock):
    return make_mock()
