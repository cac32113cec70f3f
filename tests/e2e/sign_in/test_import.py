"""`toolyard import` of a server that needs a sign-in."""

import contextlib
from types import SimpleNamespace

import pytest

from support.client_configs import User, reason_for, servers_in
from support.harness import BINARY, payload
from support.signing_in import log_in


@pytest.fixture
def user(tmp_path):
    with contextlib.closing(User(tmp_path)) as user:
        yield user


def home_of(user):
    return SimpleNamespace(command=lambda *args: [BINARY, "--home", user.home, *args], servers=[])


def test_the_client_keeps_its_entry_until_there_is_a_sign_in(user, remote, issuer):
    file = user.configure(entries := {"up": {"url": remote.url}})
    for _ in range(2):
        assert "toolyard login up" in reason_for("up", user.write(file))
        assert (servers_in(file), list(user.plugins())) == (entries, ["up"])
    user.toolyard("grant", "up", "net", issuer.url)
    log_in(home_of(user), "up")
    assert payload(user.start(user.move(file)["up"]).call("whoami")) == "olga"
    assert list(user.plugins()) == ["up"]
