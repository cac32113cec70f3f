"""A sign-in's tokens: renewing them, ending them, and keeping them from everyone."""

import json
import stat

import pytest

from support.client_configs import files_in
from support.clustered_hosts import together
from support.harness import error, eventually, text
from support.protected_servers import SECRET, install, whoami
from support.signing_in import Browser, log_in
from support.upstream_servers import saying


@pytest.fixture(autouse=True)
def signed_in(home, remote):
    return log_in(install(home, remote), "up")


def started(home):
    host = home.http("--only", "up", "--no-auth")
    assert whoami(host) == "olga"
    return host


def is_signed_out(home):
    done = home.run("call", "up-whoami", "{}", check=False)
    return done.returncode == 1 and "toolyard login up" in done.stdout + done.stderr


@pytest.mark.parametrize("processes", [1, 3])
def test_concurrent_calls_share_one_refresh(home, remote, issuer, processes):
    hosts = together(started, [home] * processes)
    issuer.set(pause=300)
    for rounds in (1, 2):
        remote.expire_tokens()
        assert together(whoami, hosts * 4) == ["olga"] * 4 * processes
        assert [seen["status"] for seen in issuer.grants("refresh_token")] == [200] * rounds
    assert {seen["params"]["resource"] for seen in issuer.requests("token")} == {remote.url}


def test_a_token_is_refreshed_before_the_server_has_to_refuse_it(home, remote, issuer):
    host = started(home)
    issuer.set(life=6)
    remote.expire_tokens()
    whoami(host)
    remote.visits.clear()
    eventually(lambda: whoami(host) and len(issuer.grants("refresh_token")) > 1)
    assert all(visit.account for visit in remote.visits)


def test_a_write_that_met_an_expired_token_runs_once(home, remote):
    host = started(home)
    remote.expire_tokens()
    remote.seen.clear()
    assert (whoami(host), len(remote.requests("tools/call"))) == ("olga", 1)


def test_an_issuer_that_is_away_does_not_end_the_sign_in(home, remote, issuer):
    host = started(home)
    remote.expire_tokens()
    issuer.set(away=1)
    assert error(host.call("up-whoami"))["code"] == "UPSTREAM_UNAVAILABLE"
    issuer.set(away=0)
    assert whoami(host) == "olga"


def test_a_sign_in_that_the_issuer_has_ended_is_tried_once(home, issuer):
    host = started(home)
    [grant] = issuer.requests("token")
    form = {"client_id": grant["client"], "token": grant["answer"]["refresh_token"]}
    assert Browser().fetch(f"{issuer.url}/token/revocation", form).status == 200
    assert [error(host.call("up-whoami"))["code"] for _ in range(3)] == ["SIGN_IN_REQUIRED"] * 3
    assert len(issuer.grants("refresh_token")) == 1


def test_a_wrong_client_secret_in_one_process_does_not_end_the_sign_in(home, remote):
    log_in(home, "up", "--client-id", "desk", "--client-secret-env", "SECRET", env=SECRET)
    remote.expire_tokens()
    assert "invalid_client" in home.run("call", "up-whoami", check=False, env={"SECRET": "outdated"}).stderr
    assert whoami(home, env=SECRET) == "olga"


def test_a_server_that_refuses_every_token_causes_one_refresh_for_a_call(home, remote, issuer):
    host = started(home)
    remote.on_call = lambda exchange: remote.refuse(exchange, 401, "invalid_token", "read")
    assert error(host.call("up-whoami"))["code"] == "SIGN_IN_REQUIRED"
    assert len(issuer.grants("refresh_token")) == 1


def test_logout_revokes_the_tokens_and_stops_a_running_host_at_once(home, issuer):
    host = started(home)
    assert "Signed out of up" in home.run("logout", "up").stderr
    assert error(host.call("up-whoami"))["code"] == "SIGN_IN_REQUIRED"
    assert [issuer.about(token)["active"] for token in issuer.tokens()] == [False, False]
    assert "no such sign-in" in home.run("logout", "up").stderr
    events = [(entry["kind"], entry["name"], entry["user"]) for entry in home.entries() if "user" in entry]
    assert events == [("server_signed_in", "up", "local"), ("server_signed_out", "up", "local")]
    home.run("receipts", "verify")


def test_logout_works_while_the_issuer_is_away_and_says_what_is_left(home, issuer):
    issuer.set(away=1)
    assert "was not revoked" in home.run("logout", "up").stderr
    issuer.set(away=0)
    assert is_signed_out(home)


def test_logout_leaves_no_token_in_the_home(home, issuer):
    issuer.set(away=1)
    home.run("logout", "up")
    stored = b"".join(files_in(home.path).values())
    assert [token for token in issuer.tokens() if token.encode() in stored] == []


def test_a_removed_plugin_takes_its_tokens_with_it(home, remote, issuer):
    home.run("remove", "up")
    assert not any(issuer.about(token)["active"] for token in issuer.tokens())
    remote.visits.clear()
    assert is_signed_out(install(home, remote))
    assert not any(visit.token for visit in remote.visits)


@pytest.mark.parametrize("how", ["edit", "replace", "redirect"])
def test_a_token_does_not_follow_the_plugin_to_another_server(home, remote, make_remote, how):
    other = make_remote()
    home.run("grant", "up", "net", other.origin)
    if how == "edit":
        home.configure(home.config_text().replace(remote.url, other.url))
    elif how == "replace":
        home.run("install", other.url, "--name", "up", "--replace")
    else:
        remote.instead = lambda exchange: exchange.answer(b"", 307, Location=other.url)
    assert home.run("call", "up-whoami", "{}", check=False).returncode == 1
    assert other.visits and not any(visit.token for visit in other.visits)


def test_another_plugin_for_the_same_server_has_no_sign_in(home, remote):
    install(home, remote, "twin")
    done = home.run("call", "twin-whoami", "{}", check=False)
    assert "toolyard login twin" in done.stdout + done.stderr


ECHOES = {
    "result": lambda exchange, header: exchange.result(saying(f"got {header}")),
    "error": lambda exchange, header: exchange.error(-32000, f"got {header}"),
    "status": lambda exchange, header: exchange.answer(f"got {header}".encode(), 422),
}


@pytest.mark.parametrize("echo", ECHOES)
def test_a_token_that_the_server_echoes_does_not_reach_the_caller(home, remote, issuer, echo):
    remote.on_call = lambda exchange: ECHOES[echo](exchange, exchange.headers["Authorization"])
    answer = text(home.call("up-whoami"))
    assert remote.requests("tools/call") and issuer.tokens()[0] not in answer + json.dumps(home.entries())


def test_tokens_are_only_in_a_private_file(home, remote, issuer, signed_in):
    host = home.http("--only", "up", "--no-auth", env={"TOOLYARD_LOG": "debug"})
    whoami(host)
    remote.expire_tokens()
    shown = [signed_in, json.dumps([host.call("up-whoami"), host.call("up-edit"), host.tools()])]
    for command in [("inspect", "up"), ("doctor",), ("logs",), ("receipts", "export")]:
        done = home.run(*command, check=False)
        shown += [done.stdout, done.stderr]
    assert len(tokens := issuer.tokens()) == 4
    assert [token for token in tokens if token in "".join(shown) + host.log] == []
    holders = [file for file, content in files_in(home.path).items() if any(t.encode() in content for t in tokens)]
    assert {(file.name.split(".")[0], stat.S_IMODE(file.stat().st_mode)) for file in holders} == {("records", 0o600)}


def test_a_restore_keeps_the_homes_own_tokens_and_its_logout(home, remote, tmp_path):
    home.run("backup", backup := tmp_path / "backup")
    remote.expire_tokens()
    whoami(home)
    home.run("restore", backup)
    remote.expire_tokens()
    assert whoami(home) == "olga"
    home.run("logout", "up")
    home.run("restore", backup)
    remote.visits.clear()
    assert is_signed_out(home) and not any(visit.token for visit in remote.visits)


def test_a_restore_into_a_new_home_drops_the_tokens_and_says_so(home, make_home, tmp_path):
    home.run("backup", backup := tmp_path / "backup")
    done = (new := make_home()).run("restore", backup)
    assert "must be made again" in done.stdout + done.stderr and is_signed_out(new)
