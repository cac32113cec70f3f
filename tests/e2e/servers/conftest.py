"""Places in which hosts run as each kind of user."""

import contextlib

import pytest

from support.client_configs import User
from support.confined import USERS, UsersPlace


@pytest.fixture(scope="module", params=USERS)
def users_place(request):
    with contextlib.closing(UsersPlace(request.param)) as place:
        yield place


@pytest.fixture
def place(users_place):
    yield users_place
    users_place.end_hosts()


@pytest.fixture
def user(tmp_path):
    with contextlib.closing(User(tmp_path)) as user:
        yield user
