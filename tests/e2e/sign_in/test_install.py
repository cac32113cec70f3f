"""`toolyard install URL`: finding what a server needs, and what may be granted for it."""

import pytest

from support.harness import MODERN, error
from support.protected_servers import METADATA, SECRET, install, whoami
from support.sandboxed import said
from support.sign_in_flow import Flow
from support.signing_in import Browser, Login, attempt_login, log_in, take_hints
from support.upstream_servers import LEGACY


def plugin_of(home):
    return home.settings()["plugins"]["up"]


def test_an_open_server_works_at_once_and_gets_only_its_own_origin(home, mock):
    output = home.run("install", mock.url, "--name", "up").stdout
    assert "up-work" in output and "login" not in output
    assert plugin_of(home) == {"source": "builtin:upstream", "config": {"url": mock.url}, "net": [mock.origin]}
    assert said(home.call("up-work")) == "done"


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_protected_server_works_after_the_commands_that_install_advises(home, make_remote, revision):
    remote = make_remote(revision)
    output = home.run("install", remote.url, "--name", "up").stdout
    assert "toolyard login up" in output and take_hints(home, output)
    assert "up-whoami" in log_in(home, "up")
    assert whoami(home) == "olga"


def test_a_toolyard_that_is_its_own_issuer_needs_no_further_grant(make_home):
    far, home = Flow(make_home()), make_home()
    far.move_to_loopback()
    assert not take_hints(home, home.run("install", far.server.url, "--name", "up").stdout)
    login = Login(home, "up")
    Browser().sign_in(login.url, {"key": far.key, "decision": "allow"})
    code, output = login.end()
    assert code == 0 and "up-probe-" in output and "up-echo-" not in output, output
    assert plugin_of(home)["net"] == [far.server.origin]


def test_before_a_login_everything_says_to_log_in(home, remote):
    install(home, remote)
    for command in [("call", "up-whoami", "{}"), ("tools", "--only", "up"), ("inspect", "up"), ("doctor",)]:
        done = home.run(*command, check=False)
        assert "toolyard login up" in done.stdout + done.stderr, command


def test_a_server_that_lists_to_anyone_asks_for_a_login_at_the_first_call(home, remote, issuer):
    remote.lists_to_anyone = True
    remote.documents[METADATA]["scopes_supported"] = ["read"]
    home.run("install", remote.url, "--name", "up")
    assert "toolyard login up" in error(home.call("up-whoami"))["message"]
    take_hints(home, attempt_login(home, "up")[1])
    log_in(home, "up")
    assert whoami(home) == "olga"


def test_a_server_that_names_no_issuer_is_said_to_need_a_secret(home, remote):
    remote.documents.clear()
    assert "toolyard secret set up token" in home.run("install", remote.url, "--name", "up").stdout
    assert "oauth" not in plugin_of(home)


def test_installing_again_keeps_the_sign_in(home, remote):
    log_in(install(home, remote), "up", "--scope", "read")
    before = home.config_text()
    assert "up-whoami" in home.run("install", remote.url, "--name", "up").stdout
    assert (home.config_text(), whoami(home)) == (before, "olga")


def test_what_is_not_a_server_is_not_installed(home, origin):
    done = home.run("install", f"{origin.url}/mcp", "--name", "up", check=False)
    assert (done.returncode, home.settings()) == (1, {}), done.stdout


@pytest.mark.parametrize("place", ["issuer", "redirect", "authorization_endpoint", "registration_endpoint"])
def test_a_local_address_that_a_server_names_is_not_reached_without_a_grant(home, remote, origin, place):
    if place == "issuer":
        remote.documents[METADATA]["authorization_servers"] = [origin.url]
    elif place == "redirect":
        remote.on_get = lambda exchange: exchange.answer(b"", 302, Location=origin.url)
    else:
        remote.become_own_issuer(**{place: f"{origin.url}/there"})
    home.run("install", remote.url, "--name", "up")
    login = Login(home, "up", *["--client-id", "desk"] * (place == "authorization_endpoint"))
    code, output = login.end()
    assert (code, login.url, origin.seen, plugin_of(home)["net"]) == (1, None, [], [remote.origin])
    assert f"toolyard grant up net {origin.url}" in output


def test_install_names_an_endpoint_that_it_could_not_grant(home, remote, origin):
    remote.become_own_issuer(token_endpoint=f"{origin.url}/token")
    assert f"toolyard grant up net {origin.url}" in home.run("install", remote.url, "--name", "up").stdout


def test_nobody_is_sent_to_sign_in_while_the_token_endpoint_is_not_granted(home, remote, origin):
    remote.become_own_issuer(token_endpoint=f"{origin.url}/token")
    home.run("install", remote.url, "--name", "up")
    login = Login(home, "up", "--client-id", "desk")
    assert login.url is None
    assert f"toolyard grant up net {origin.url}" in login.end()[1]


def test_a_server_cannot_ask_for_a_token_that_is_meant_for_another(home, make_remote, issuer):
    remote, other = make_remote(), make_remote()
    install(home, remote)
    remote.documents[METADATA]["resource"] = other.url
    code, output = attempt_login(home, "up")
    assert (code, issuer.requests("authorization")) == (1, []) and "not its own address" in output


def test_a_given_client_is_not_shown_to_another_issuer(home, remote):
    log_in(install(home, remote), "up", "--client-id", "desk", "--client-secret-env", "SECRET", env=SECRET)
    remote.become_own_issuer()
    code, output = attempt_login(home, "up", env=SECRET)
    assert code == 1 and "names another issuer" in output


def test_a_token_is_not_refreshed_at_an_issuer_whose_grant_is_gone(home, remote, issuer):
    log_in(install(home, remote), "up")
    host = home.stdio("--only", "up")
    assert whoami(host) == "olga"
    home.run("grant", "up", "net", issuer.url, "--revoke")
    remote.expire_tokens()
    done = home.run("call", "up-whoami", "{}", check=False)
    assert f"toolyard grant up net {issuer.url}" in done.stdout + done.stderr
    assert error(host.call("up-whoami")) and issuer.grants("refresh_token") == []
