"""`toolyard login`, against a real issuer."""

import socket
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.clustered_hosts import free_port
from support.harness import PATIENCE, error, eventually, payload
from support.protected_servers import CLIENT_SECRET, SECRET, install, whoami
from support.sandboxed import configure
from support.signing_in import OPENS_A_BROWSER, Browser, Login, attempt_login, log_in
from support.upstream_servers import listed, upstream

DESK = ["--client-id", "desk", "--client-secret-env", "SECRET"]
ROBOT = ["--client-id", "robot", "--client-secret-env", "SECRET", "--client-credentials"]


@pytest.fixture(autouse=True)
def installed(home, remote):
    install(home, remote)


def asked_in(url):
    return dict(parse_qsl(urlsplit(url).query))


def oauth_of(home):
    return home.settings()["plugins"]["up"]["oauth"]


def test_the_browser_is_opened_and_comes_back_by_itself(home):
    assert "Signed in to up" in home.run("login", "up", env=OPENS_A_BROWSER, input="", timeout=PATIENCE).stdout
    assert whoami(home) == "olga"


def test_the_request_has_pkce_the_resource_and_the_servers_scopes(home, remote):
    asked = asked_in(Login(home, "up").url)
    assert (asked["code_challenge_method"], asked["resource"]) == ("S256", remote.url)
    assert (asked["scope"], asked["prompt"]) == ("read offline_access", "consent")


def test_the_address_can_be_pasted_from_a_browser_elsewhere(home):
    login = Login(home, "up")
    for line in ["", "just the code", f"  {Browser().way_back(login.url)}#_\r"]:
        login.paste(line)
    code, output = login.end()
    assert code == 0 and "not the whole address" in output
    assert whoami(home) == "olga"


def test_pasting_the_address_that_was_printed_does_not_end_the_login(home):
    login = Login(home, "up")
    login.paste(login.url)
    login.paste(Browser().way_back(login.url))
    assert login.end()[0] == 0, login.output


def test_the_answer_to_another_login_is_not_taken(home, issuer):
    first, second = Login(home, "up"), Login(home, "up")
    others = urlsplit(Browser("mallory").way_back(first.url)).query
    assert Browser().fetch(f"{asked_in(second.url)['redirect_uri']}?{others}").status == 404
    assert issuer.requests("token") == []
    assert "You are signed in" in Browser().sign_in(second.url).text
    assert (second.end()[0], whoami(home)) == (0, "olga")


def test_a_refusal_at_the_issuer_is_reported_and_keeps_the_earlier_sign_in(home):
    log_in(home, "up")
    code, output = attempt_login(home, "up", account="")
    assert code == 1 and "access_denied" in output
    assert whoami(home) == "olga"


def test_a_given_client_is_remembered_without_its_secret(home, issuer):
    port = free_port()
    log_in(home, "up", *DESK, "--port", port, "--scope", "read", "--scope", "write", env=SECRET)
    secret = {"env": "SECRET"}
    assert oauth_of(home) == {"client_id": "desk", "client_secret": secret, "scopes": ["read", "write"], "port": port}
    log_in(home, "up", env=SECRET)
    assert issuer.requests("registration") == []
    assert {seen["params"]["redirect_uri"] for seen in issuer.requests("token")} == {
        f"http://127.0.0.1:{port}/callback"
    }
    assert payload(home.call("up-edit", env=SECRET)) == "olga"
    assert CLIENT_SECRET.encode() not in b"".join(file.read_bytes() for file in home.path.rglob("*") if file.is_file())


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n"], ids=["bare", "lf", "crlf", "bom"])
def test_a_clients_secret_can_be_in_a_file(home, remote, issuer, form):
    (home.path / "secret.txt").write_text(form.format(CLIENT_SECRET))
    oauth = {"client_id": "robot", "client_secret": {"file": "secret.txt"}, "client_credentials": True}
    configure(home, up=upstream(remote.url, oauth=oauth, net=[remote.origin, issuer.url]))
    assert whoami(home) == "robot"


def test_client_credentials_need_no_person_and_step_up_by_themselves(home, remote, issuer):
    assert "up-whoami" in home.run("login", "up", *ROBOT, env=SECRET).stdout
    assert payload(home.call("up-edit", env=SECRET)) == "robot"
    remote.expire_tokens()
    assert whoami(home, env=SECRET) == "robot"
    scopes = [seen["params"]["scope"] for seen in issuer.grants("client_credentials")]
    assert (scopes, issuer.requests("authorization")) == (["read", "read write", "read write"], [])


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        (["--client-credentials"], {}, "needs a `client_id` and a `client_secret`"),
        (["--client-secret-env", "SECRET"], SECRET, "needs a `client_id`"),
        (DESK, {}, "no variable of that name is set"),
    ],
)
def test_options_that_cannot_work_are_refused_and_not_written(home, flags, env, message):
    code, output = attempt_login(home, "up", *flags, env=env)
    assert (code, oauth_of(home)) == (1, {}) and message in output, output


def test_a_secret_given_in_place_of_its_variable_is_neither_shown_nor_written(home):
    code, output = attempt_login(home, "up", "--client-id", "desk", "--client-secret-env", CLIENT_SECRET)
    assert code == 1 and CLIENT_SECRET not in output + home.config_text()


def test_a_secret_in_the_config_is_refused_and_not_shown(home, remote):
    configure(home, up=upstream(remote.url, oauth={"client_id": "desk", "client_secret": CLIENT_SECRET}))
    code, output = attempt_login(home, "up")
    assert code == 1 and "does not go in this file" in output and CLIENT_SECRET not in output


def test_a_wrong_secret_is_reported_in_the_issuers_words(home):
    code, output = attempt_login(home, "up", *ROBOT, env={"SECRET": "wrong"})
    assert code == 1 and "invalid_client" in output


def test_a_port_that_is_taken_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, output = attempt_login(home, "up", "--port", port := taken.getsockname()[1])
    assert code == 1 and f"the port {port}" in output


@pytest.mark.parametrize("command", ["login", "logout"])
@pytest.mark.parametrize(("name", "message"), [("typo", "no plugin named"), ("collections", "not a remote server")])
def test_only_a_remote_server_has_a_sign_in(home, command, name, message):
    done = home.run(command, name, check=False)
    assert done.returncode == 1 and message in done.stderr


def test_a_failed_login_leaves_an_open_server_as_it_was(home, mock):
    home.run("install", mock.url, "--name", "open")
    before = home.config_text()
    code, output = attempt_login(home, "open")
    assert (code, home.config_text()) == (1, before), output


def test_a_call_that_lacks_a_scope_has_the_next_login_ask_for_it_too(home, remote, issuer):
    log_in(home, "up")
    refusal = error(result := home.call("up-edit"))
    assert refusal["code"] == "SIGN_IN_REQUIRED" and "more rights" in refusal["message"]
    assert "taken effect" not in refusal["message"] and result["_meta"]["toolyard/receipt"]["effects"] == "none"
    remote.expire_tokens()
    assert whoami(home) == "olga"
    log_in(home, "up")
    assert set(issuer.requests("authorization")[-1]["params"]["scope"].split()) == {"read", "write", "offline_access"}
    assert payload(home.call("up-edit")) == "olga"


def test_a_running_host_takes_up_a_login(home):
    host = home.stdio("--only", "up")
    assert listed(host) == {}
    log_in(home, "up")
    eventually(lambda: listed(host))
    assert whoami(host) == "olga"
    log_in(home, "up", account="oscar")
    assert whoami(host) == "oscar"


def test_read_only_hints_can_be_accepted_at_the_login(home):
    log_in(home, "up", "--accept-read-only")
    assert home.settings()["plugins"]["up"]["read_only"] == ["up-whoami"]
