"""Scripted servers, as processes and at URLs."""

import contextlib
import itertools

import pytest

from support.upstream_servers import CARRIERS, LEGACY, Scripted


@pytest.fixture(params=CARRIERS)
def carrier(request):
    return request.param


@pytest.fixture
def make_scripted(tmp_path):
    folders = (tmp_path / f"scripted{number}" for number in itertools.count())
    with contextlib.ExitStack() as stack:

        def make(carrier, revision=LEGACY, **script):
            return stack.enter_context(contextlib.closing(Scripted(next(folders), carrier, revision, **script)))

        yield make
