"""Signing in to a server that has the official Python SDK's own issuer."""

import contextlib
import sys

import pytest

from support.clustered_hosts import free_port
from support.harness import ROOT
from support.sandboxed import said
from support.signing_in import log_in
from support.upstream_servers import Program


@pytest.fixture
def server(home, request):
    binding = getattr(request, "param", "mcp")
    with contextlib.closing(Program([sys.executable, ROOT / "tests/clients/python_sdk_issuer.py"], binding)) as server:
        assert "toolyard login up" in home.run("install", f"{server.origin}/{binding}", "--name", "up").stdout
        yield server


@pytest.mark.parametrize("server", ["mcp", "sse"], indirect=True)
def test_a_sign_in_is_made_refreshed_and_revoked(home, server):
    log_in(home, "up")
    assert [said(home.call("up-whoami", {"expire": True})) for _ in range(2)] == ["olga"] * 2
    assert home.run("logout", "up").stderr == "Signed out of up.\n"


def test_more_scopes_can_be_had_than_the_client_was_first_registered_with(home, server):
    log_in(home, "up", "--port", free_port())
    assert "Signed in" in log_in(home, "up", "--scope", "notes", "--scope", "more")


def test_an_issuer_that_has_forgotten_its_client_is_registered_with_again(home, server):
    log_in(home, "up", "--port", free_port())
    server.stop()
    server.start()
    assert "toolyard login up" in home.run("call", "up-whoami", check=False).stderr
    log_in(home, "up")
    assert said(home.call("up-whoami")) == "olga"
