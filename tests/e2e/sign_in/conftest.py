import contextlib

import pytest

from support.protected_servers import Protected, RealIssuer
from support.upstream_servers import LEGACY


@pytest.fixture(scope="session")
def lasting_issuer():
    with contextlib.closing(RealIssuer()) as issuer:
        yield issuer


@pytest.fixture
def issuer(lasting_issuer):
    lasting_issuer.reset()
    return lasting_issuer


@pytest.fixture
def make_remote(issuer):
    with contextlib.ExitStack() as stack:
        yield lambda revision=LEGACY: stack.enter_context(contextlib.closing(Protected(issuer, revision)))


@pytest.fixture
def remote(make_remote):
    return make_remote()
