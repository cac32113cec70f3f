"""How a plugin reaches PostgreSQL: where the URL comes from, TLS, and a server that goes away."""

import contextlib
import json
import time
from urllib.parse import quote

import pytest

from support.commerce_sellers import stored_bytes
from support.harness import error, eventually, payload
from support.postgres_server import Postgres, password, query
from support.sandboxed import code, configure, said
from support.sql_puppets import Puppet, cell

WHO = "SELECT current_user"
INSERT = "INSERT INTO t VALUES (1)"


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.database()


def role(url):
    return url.rpartition("/")[2]


def granted(home, url, source):
    """The grant and the environment that give `url`."""
    (home.path.parent / "url").write_text(url + "\n")
    grants = {"config": url, "env": {"env": "APP_DATABASE"}, "file": {"file": home.path.parent / "url"}}
    return grants[source], {"APP_DATABASE": url} if source == "env" else {}


@pytest.mark.parametrize("source", ["config", "env", "file"])
def test_a_url_is_used_and_its_password_never_shown(home, url, source):
    for given in [url, url.replace("password-of", "wrong-password-of")]:
        grant, env = granted(home, given, source)
        configure(home.drop("puppet"), puppet={"sql": grant})
        server = home.http("--no-auth", "--log-level", "trace", "--only", "puppet", env=env)
        result = Puppet(server).read(WHO)
        assert cell(result) == role(url) if given == url else "authentication failed" in error(result)["message"]
        shown = [json.dumps(result), json.dumps(home.call("yard-get_server", {"server": "puppet"}, "--admin", env=env))]
        server.stop()
        for command in ["inspect puppet", "inspect puppet --json", "doctor", "logs", "receipts list --json"]:
            done = home.run(*command.split(), env=env, check=False)
            shown.append(done.stdout + done.stderr)
        assert {"config": f"{role(url)}@127.0.0.1", "env": "APP_DATABASE", "file": "/url"}[source] in shown[2]
        (home.path / "toolyard.toml").unlink()
        assert password(url) not in "".join(shown) + server.log + stored_bytes(home).decode(errors="replace")


def test_the_grant_command_takes_a_url_and_keeps_its_password_out_of_the_journal(home, url):
    server = home.drop("puppet").stdio("--only", "puppet")
    done = home.run("grant", "puppet", "sql", url)
    assert cell(eventually(lambda: not (result := Puppet(server).read(WHO)).get("isError") and result)) == role(url)
    journal = json.dumps(home.entries())
    assert f"{role(url)}@127.0.0.1" in journal
    assert password(url) not in done.stdout + done.stderr + journal + server.log


def test_an_at_sign_in_a_urls_query_is_refused_without_the_password(home, postgres):
    url = f"postgres://localhost/shop?password=s3cret&user=ada@127.0.0.1:{postgres.port}"
    done = home.drop("puppet").run("grant", "puppet", "sql", url, check=False)
    assert "s3cret" not in done.stdout + done.stderr + json.dumps(home.entries())
    assert done.returncode != 0 and "%40" in done.stderr


@pytest.mark.parametrize(
    "line",
    [
        'sql = "postgres://ada:hunter2@127.0.0.1:port/app"',
        'sql = "postgres://ada:a@hunter2@127.0.0.1:{port}/app"',
        'sql = "postgres://ada:hunter2@127.0.0.1:{port}/app?sslmode=sometimes"',
        'sql = "postgres://ada:hunter2@127.0.0.1:{port}/app',
        'sql = {{ url = "postgres://ada:hunter2@127.0.0.1:{port}/app" }}',
        'sql = {{ env = "postgres://ada:hunter2@127.0.0.1:{port}/app" }}',
        'sql = "mysql://ada:hunter2@127.0.0.1:{port}/app"',
        'sqll = "postgres://ada:hunter2@127.0.0.1:{port}/app"',
    ],
)
def test_a_mistake_is_reported_without_the_password(home, postgres, line):
    home.drop("probe").configure(f"[plugins.probe]\n{line.format(port=postgres.port)}\n")
    done = home.run("call", "probe-sql", '{"query": "SELECT 1"}', "--only", "probe", check=False)
    assert done.returncode != 0
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(("grant", "named"), [({"env": "NOT_SET"}, "NOT_SET"), ({"file": "absent.url"}, "absent.url")])
def test_a_missing_source_is_named(home, grant, named):
    configure(home.drop("probe"), probe={"sql": grant})
    done = home.run("call", "probe-sql", '{"query": "SELECT 1"}', "--only", "probe", check=False)
    assert done.returncode != 0 and named in done.stdout + done.stderr
    assert not list(home.path.glob("data/probe*"))


def test_a_socket_and_an_escaped_password_work(home, postgres):
    name, awkward = role(postgres.database()), "p@ss/wörd?#%:"
    postgres.query(f"ALTER ROLE {name} PASSWORD '{awkward}'")
    by_socket = postgres.url(name, name, awkward).replace("127.0.0.1", quote(str(postgres.folder), safe=""))
    assert cell(Puppet.on(home, by_socket).read("SELECT inet_client_addr() IS NULL")) is True


def test_a_shared_database_follows_the_url(home, url):
    configure(home.drop("puppet").drop("puppet", "friend"), puppet={"sql": url}, friend={"sql": {"share": "puppet"}})
    assert cell(Puppet(home.stdio("--only", "friend"), plugin="friend").read(WHO)) == role(url)


@pytest.fixture(scope="module")
def standby(url):
    """A server in recovery that has the role and the database of `url`."""
    with contextlib.closing(Postgres()) as server:
        server.query(f"CREATE ROLE {role(url)} LOGIN PASSWORD '{password(url)}'")
        server.query(f"CREATE DATABASE {role(url)}")
        with server.stopped():
            (server.data / "standby.signal").touch()
        yield server


@pytest.mark.parametrize(
    ("wanted", "hosts", "expected"),
    [
        ("read-only", ["primary"], "is not a standby"),
        ("read-only", ["primary", "standby"], True),
        ("read-write", ["standby"], "is a standby"),
        ("read-write", ["standby", "primary"], False),
    ],
)
def test_target_session_attrs_chooses_the_host(home, url, postgres, standby, wanted, hosts, expected):
    places = {"primary": f"127.0.0.1:{postgres.port}", "standby": f"127.0.0.1:{standby.port}"}
    url = url.replace(places["primary"], ",".join(places[host] for host in hosts))
    result = Puppet.on(home, f"{url}?target_session_attrs={wanted}").read("SELECT pg_is_in_recovery()")
    assert cell(result) is expected if isinstance(expected, bool) else expected in error(result)["message"]


@pytest.fixture
def puppet(home, postgres):
    """Its time limit is so long that only the host's own patience can end a wait."""
    puppet = Puppet.on(home, postgres.database("CREATE TABLE t (n integer)"), time="10m")
    said(puppet.write(INSERT))
    return puppet


@pytest.mark.parametrize("fault", ["stopped", "paused"])
def test_calls_fail_while_the_database_is_away_and_work_when_it_is_back(puppet, postgres, fault):
    with getattr(postgres, fault)():
        started = time.monotonic()
        assert [code(puppet.write(INSERT)), code(puppet.read("SELECT 1"))] == ["SQL_UNAVAILABLE"] * 2
        assert time.monotonic() - started < 30
        assert said(puppet.read({"text": 1})) == "x"
    eventually(lambda: not puppet.read("SELECT 1").get("isError"))
    said(puppet.write("BEGIN", INSERT, "COMMIT"))
    assert puppet.column("SELECT count(*) FROM t") == [2]


def test_a_restart_between_calls_fails_none(puppet, postgres):
    postgres.restart(crash=True)
    assert cell(puppet.read("SELECT count(*) FROM t")) == 1


def test_a_transaction_that_a_crash_cuts_short_is_not_reported_done(puppet, postgres):
    sent = puppet.start("write", "BEGIN", INSERT, "SELECT pg_sleep(600); COMMIT")
    eventually(puppet.sleepers)
    postgres.restart(crash=True)
    assert code(puppet.server.answer_to(sent)["result"]) == "SQL_UNAVAILABLE"
    assert puppet.column("SELECT count(*) FROM t") == [1]


def test_a_commit_with_no_answer_is_said_to_be_in_doubt(puppet):
    query(
        puppet.url,
        """CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END';
           CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON t INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION dawdle()""",
    )
    sent = puppet.start("write", INSERT)
    query(puppet.url, "SELECT pg_terminate_backend(%s)", eventually(puppet.sleepers))
    assert "may or may not" in error(puppet.server.answer_to(sent)["result"])["message"]


def test_a_plugin_that_starts_before_its_database_loads_when_that_is_up(home, postgres):
    url = postgres.database("CREATE TABLE notes (id integer PRIMARY KEY)")
    configure(home, collections={"sql": url, "config": {"tables": ["notes"]}})
    with postgres.stopped():
        server = home.stdio("--only", "collections")
        assert "list_notes" not in server.tools()
        eventually(lambda: "unavailable" in server.log)
    eventually(lambda: "list_notes" in server.tools())
    assert payload(server.call("list_notes")) == []
