"""Sign-ins to a remote server, shared by the hosts of a cluster."""

import pytest

from support.clustered_hosts import Cluster, together
from support.harness import error, eventually
from support.protected_servers import install, link_in, whoami
from support.sandboxed import toml
from support.signing_in import Browser, log_in
from support.upstream_servers import upstream


@pytest.fixture
def config(remote, issuer):
    settings = upstream(remote.url, oauth={}, net=[remote.origin, issuer.url], read_only=["up-whoami"])
    return f"plugins.up = {toml(settings)}"


def test_a_sign_in_begun_on_one_host_ends_on_another_and_is_refreshed_once_for_all(cluster, config, remote, issuer):
    log_in(operator := cluster.home(config), "up")
    key = operator.key("laptop", "--user", "ann")
    first, second = hosts = cluster.hosts(2, "--only", "up", toml=config)
    anns = Browser("ann@there")
    callback = anns.way_back(link_in(first.call("up-whoami", token=key)), {"key": key})
    # As a balancer would: the browser's address, at another host.
    assert anns.fetch(callback.replace(first.origin, second.origin), headers={"Host": first.origin[7:]}).status == 200

    def ask(host):
        return whoami(host, token=key)

    assert together(ask, hosts) == ["ann@there"] * 2
    remote.expired.add(issuer.tokens(["access_token"])[-1])
    issuer.set(pause=300)
    assert together(ask, hosts * 4) == ["ann@there"] * 8
    assert len(issuer.grants("refresh_token")) == 1

    operator.run("logout", "up", "--user", "ann")
    assert all(link_in(host.call("up-whoami", token=key)) for host in hosts)
    eventually(lambda: [entry["user"] for entry in operator.entries("--kind", "server_signed_in")] == ["local", "ann"])


def test_a_call_fails_while_the_database_is_away_and_works_again_afterwards(make_postgres, tmp_path, config):
    with Cluster(postgres := make_postgres(), tmp_path) as cluster:
        log_in(home := cluster.home(config), "up")
        assert whoami(host := home.stdio("--only", "up")) == "olga"
        postgres.stop()
        assert error(host.call("up-whoami"))["code"] == "UPSTREAM_UNAVAILABLE"
        postgres.start()
        eventually(lambda: not host.call("up-whoami").get("isError"))


def test_a_sign_in_moves_into_a_cluster_with_its_home(cluster, config, home, remote):
    log_in(install(home, remote), "up")
    home.run("db", "copy", cluster.url)
    assert whoami(cluster.home(config)) == "olga"
