"""A cluster on old and new releases of PostgreSQL, through PgBouncer, and on hosted services."""

import contextlib
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import psycopg
import pytest

from support.harness import ROOT, error, eventually, payload, run_program
from support.postgres_fronts import HostedService, PgBouncer
from support.postgres_server import Postgres, programs_of, query, unique
from support.sandboxed import code, configure, said
from support.sql_puppets import Puppet, cell
from support.stored_journal import damage

OLDEST, NEWEST = 14, 18
FRONTS = {
    "direct": None,
    "PgBouncer": PgBouncer,
    "PgBouncer, dropping options": lambda server: PgBouncer(server, "ignore_startup_parameters = options"),
    "a hosted service": HostedService,
}


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def server(request):
    with contextlib.closing(Postgres(programs=programs_of(request.param))) as server:
        assert server.release == request.param
        yield server


def plain_administrator(server):
    server.query(f"CREATE ROLE {(name := unique('admin'))} LOGIN CREATEDB CREATEROLE PASSWORD 'secret'")
    return server.url(user=name, password="secret")


def join(home, url, **puppet):
    return configure(home.drop("puppet"), f'[cluster]\ndatabase = "{url}"', puppet={"sql": True, **puppet})


@pytest.mark.parametrize("front", FRONTS)
def test_a_cluster_is_set_up_and_serves(make_home, server, front):
    with contextlib.ExitStack() as stack:
        admin, name = server.url(), unique("yard")
        if FRONTS[front]:
            admin = stack.enter_context(contextlib.closing(FRONTS[front](server))).through(admin)
        url = make_home().run("db", "init", admin, "--name", name, "--plugins", "puppet").stdout.strip()
        server.query(f"ALTER DATABASE {name}_plugins SET TimeZone = 'Asia/Tokyo'")
        owners = "SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'public'"
        assert server.query(owners, database=name) == [(name,)]

        first, second = (join(make_home(), url, limits={"connections": 1}) for _ in range(2))
        token, hosts = first.key("app"), [home.http("--only", "puppet") for home in (first, second)]
        one, other = (Puppet(host, token=token) for host in hosts)
        said(one.write("BEGIN", "CREATE TABLE t AS SELECT 7", "COMMIT", "SELECT set_config('TimeZone', 'CET', false)"))
        assert [cell(other.read("SELECT * FROM t")), cell(one.read("SHOW TimeZone"))] == [7, "UTC"]
        assert code(other.read("WITH gone AS (DELETE FROM t) SELECT 1")) == "READ_ONLY"
        second.run("key", "revoke", "app")
        eventually(lambda: hosts[0].status_for(token) == 401)
        assert [host.stop() for host in hosts] == [0, 0] and damage(first) == []


@pytest.mark.parametrize("order", ["server_round_robin = 0", "server_round_robin = 1"])
def test_a_pooler_in_transaction_mode_is_refused_by_name(make_home, server, order):
    with contextlib.closing(PgBouncer(server, f"pool_mode = transaction\n{order}")) as pooler:
        name = unique("yard")
        done = make_home().run("db", "init", pooler.through(server.url()), "--name", name, check=False)
        assert (done.returncode, done.stdout) == (1, "") and "session mode" in done.stderr
        assert server.query(f"SELECT 1 FROM pg_roles WHERE rolname = '{name}'") == []

        url = make_home().run("db", "init", server.url(), "--name", name, "--plugins", "puppet").stdout.strip()
        done = join(make_home(), pooler.through(url)).run("key", "create", "app", check=False)
        assert done.returncode == 1 and "session mode" in done.stderr


def test_plugins_never_share_the_public_schema_when_the_administrator_is_no_superuser(home, server):
    init = ["db", "init", plain_administrator(server), "--name", name := unique("yard")]
    if server.release == OLDEST:
        done = home.run(*init, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        _, statement, _, database, _ = done.stderr.partition("have a superuser run")[2].split("`")
        assert database == f"{name}_plugins"
        server.query(statement, database=database)
    url = home.run(*init).stdout.strip()
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        query(home.plugin_url("collections", "--cluster", url), "CREATE TABLE public.drop_box (n integer)")


def test_init_notices_a_role_that_can_reach_the_clusters_database(cluster):
    cluster.postgres.query(f"GRANT CONNECT ON DATABASE {cluster.name} TO {cluster.name}_puppet")
    done = cluster.outsider().run("db", "init", cluster.postgres.url(), "--name", cluster.name, check=False)
    assert done.returncode == 1 and "can connect to the cluster's own database" in done.stderr


def test_init_hands_over_tables_that_are_the_administrators(cluster):
    cluster.postgres.query("ALTER TABLE documents OWNER TO postgres", database=cluster.name)
    assert cluster.home().run("key", "list", check=False).returncode == 1
    assert (
        cluster.outsider().run("db", "init", cluster.postgres.url(), "--name", cluster.name).stdout.strip()
        == cluster.url
    )
    assert cluster.home().key("app")


def test_connect_timeout_gives_a_sleeping_server_time_to_wake(make_home, postgres):
    with contextlib.closing(HostedService(postgres, wakes_in=4)) as service:
        url = service.through(direct := postgres.database())
        assert "did not answer" in error(Puppet.on(make_home(), url).read("SELECT 1"))["message"]
        assert (
            cell(Puppet.on(make_home(), f"{url}&connect_timeout=20").read("SELECT user")) == urlsplit(direct).username
        )


def test_a_host_that_hangs_in_an_init_loses_its_lock_and_a_slow_one_keeps_it(cluster):
    def holders():
        return cluster.query("""SELECT pid FROM pg_locks WHERE granted AND locktype = 'advisory'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND classid::bigint << 32 | objid::bigint = hashtextextended('init-puppet', 0)""")

    slow = join(cluster.outsider(), cluster.url, config={"init": [{"sleep": 600_000}]}, limits={"time": "20m"})
    hanging = slow.http("--only", "puppet")
    holder = eventually(holders)
    renewal = "SELECT state_change FROM pg_stat_activity WHERE pid = %s"
    before = cluster.query(renewal, holder[0])
    eventually(lambda: cluster.query(renewal, holder[0]) != before)
    assert holders() == holder

    hanging.process.send_signal(signal.SIGSTOP)
    other = join(cluster.outsider(), cluster.url)
    assert payload(other.call("puppet-read", {"steps": [{"sql": "SELECT 1 AS n"}]}, "--only", "puppet")) == [{"n": 1}]


def test_a_command_that_hangs_while_it_edits_the_keys_loses_their_lock(cluster):
    home = cluster.home()
    with psycopg.connect(cluster.url) as blocker:
        # Reading the keys goes on, and saving them waits.
        blocker.execute("LOCK documents IN SHARE MODE")
        command = subprocess.Popen(home.command("key", "create", "stuck"))
        cluster.callback(command.wait)
        cluster.callback(command.kill)
        eventually(lambda: cluster.query("SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'relation'"))
        command.send_signal(signal.SIGSTOP)
    assert cluster.home().key("next")


@pytest.mark.wide
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("release", [OLDEST, NEWEST])
def test_the_sql_and_cluster_suites_pass_on_each_release(release):
    suites = ["sandbox/postgres", "cluster/test_db_init.py", "cluster/test_db_copy.py", "cluster/test_sharing.py"]
    env = {"TOOLYARD_POSTGRES": str(programs_of(release))}
    run_program(sys.executable, "-m", "pytest", "-q", *(f"tests/e2e/{suite}" for suite in suites), cwd=ROOT, env=env)
