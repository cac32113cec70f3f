"""`toolyard db init` and `db url`, the `[cluster]` table, and hosts that start together."""

from urllib.parse import parse_qsl, urlsplit

import psycopg
import pytest

from support.clustered_hosts import together
from support.harness import PATIENCE, eventually, payload
from support.mcp_fixtures import logged, steps
from support.postgres_server import ADMIN_PASSWORD, password, query, unique
from support.stored_journal import damage
from support.write_load import create, titles

BUNDLED = ["collections", "commerce", "receipt-log"]


def failure(home, *words, **options):
    done = home.run(*words, check=False, timeout=PATIENCE, **options)
    assert done.returncode != 0 and done.stdout == "", done
    return done.stderr


def test_init_makes_an_unprivileged_role_and_a_schema_for_each_plugin_with_sql(home, postgres):
    home.drop("puppet", "notes").drop("puppet", "other").configure("[plugins.notes]\nsql = true")
    name = unique("yard")
    done = home.run("db", "init", "--name", name, "--plugins", "later", env={"TOOLYARD_ADMIN_DATABASE": postgres.url()})
    [url] = done.stdout.splitlines()
    assert ADMIN_PASSWORD not in done.stdout + done.stderr
    assert query(url, "SELECT current_user, current_database()") == [(name, name)]

    urls = [home.plugin_url(plugin, "--cluster", url) for plugin in [*BUNDLED, "notes", "later"]]
    places = [query(each, "SELECT current_user, current_schema(), current_database()")[0] for each in urls]
    roles, schemas, databases = map(set, zip(*places, strict=True))
    assert (len(roles), len(schemas), databases) == (5, 5, {f"{name}_plugins"})
    assert len({password(each) for each in [url, *urls]}) == 6
    powers = "SELECT rolname FROM pg_roles WHERE rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication"
    assert not {role for (role,) in postgres.query(powers)} & {name, *roles}
    assert "db init" in failure(home, "db", "url", "other", "--cluster", url)


def test_a_plugins_role_reaches_neither_the_clusters_database_nor_anothers_schema(cluster):
    home = cluster.home()
    payload(home.call("create_posts", {"fields": {"title": "Private"}}, "--only", "collections"))
    [(schema,)] = query(home.plugin_url("collections"), "SELECT current_schema()")
    url = home.plugin_url("puppet")
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        query(urlsplit(url)._replace(path=f"/{cluster.name}").geturl(), "SELECT 1")
    for statement in [f'SELECT * FROM "{schema}".posts', "CREATE TABLE public.drop_box (n integer)", "CREATE SCHEMA b"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            query(url, statement)


def test_init_again_adds_a_plugin_and_disturbs_no_running_host(cluster):
    [host] = cluster.hosts(1, toml="[plugins.late]\nsql = true")
    token = host.home.key("app")
    payload(create(host, "before", token=token))
    host.home.drop("puppet", "late")

    def has_sql():
        answer = host.rpc("tools/call", steps({"sql": "SELECT 1"}, tool="late-read"), token=token)
        return "result" in answer and not answer["result"].get("isError")

    eventually(lambda: "late-read" in host.tools(token=token) or "db init" in host.log)
    assert not has_sql()
    again = host.home.run("db", "init", cluster.postgres.url(), "--name", cluster.name)
    assert again.stdout.strip() == cluster.url
    eventually(has_sql)
    payload(create(host, "after", token=token))
    assert titles(host, token=token) == ["before", "after"]


def test_a_plugin_without_a_schema_is_told_how_to_get_one(cluster):
    home = cluster.home("[plugins.late]\nsql = true").drop("puppet", "late")
    done = home.run("call", "late-read", '{"steps":[{"sql":"SELECT 1"}]}', "--only", "late", check=False)
    assert done.returncode == 1 and "toolyard db init" in done.stdout + done.stderr


def test_inits_that_run_at_once_agree(make_home, postgres):
    name = unique("yard")
    homes = [make_home() for _ in range(3)]
    [url] = set(together(lambda home: home.run("db", "init", postgres.url(), "--name", name).stdout.strip(), homes))
    assert query(url, "SELECT 1") == [(1,)]


def test_init_needs_no_superuser(home, postgres):
    if postgres.release < 15:
        pytest.skip("there a superuser must first close the schema `public`")
    admin, name = unique("admin"), unique("yard")
    postgres.query(f"CREATE ROLE {admin} LOGIN CREATEDB CREATEROLE PASSWORD 'secret'")
    url = home.run("db", "init", postgres.url(user=admin, password="secret"), "--name", name).stdout.strip()
    home.configure(f'[cluster]\ndatabase = "{url}"')
    assert payload(home.call("create_posts", {"fields": {"title": "Hosted"}}, "--only", "collections"))["id"] == 1


def test_printed_urls_keep_the_options_and_not_the_administrators_login(home, postgres):
    options, name = "target_session_attrs=read-write&application_name=my%20yard&sslmode=disable", unique("yard")
    admin = f"postgres://127.0.0.1:{postgres.port}/postgres?user=postgres&password={ADMIN_PASSWORD}&{options}"
    url = home.run("db", "init", admin, "--name", name).stdout.strip()
    for printed in [url, home.plugin_url("collections", "--cluster", url)]:
        assert sorted(parse_qsl(urlsplit(printed).query)) == sorted(parse_qsl(options))
    assert query(url, "SELECT current_user") == [(name,)]


def test_init_says_what_is_wrong(home, postgres):
    unprivileged = postgres.database()
    for words, told in [
        ([], "ADMIN"),
        ([postgres.url(password="wrong-password")], "password"),
        ([unprivileged, "--name", unique("yard")], "permission denied"),
        (["data/toolyard.db"], "postgres://"),
        ([postgres.url(), "--name", 'a"; b'], "name"),
        ([postgres.url(), "--name", "n" * 70], "name"),
    ]:
        said = failure(home, "db", "init", *words)
        assert told in said, words
        assert not any(secret in said for secret in ["wrong-password", ADMIN_PASSWORD, password(unprivileged)])


def test_init_does_not_take_over_another_applications_role_and_database(home, postgres):
    theirs = postgres.database("CREATE TABLE orders (id integer)")
    assert urlsplit(theirs).username in failure(home, "db", "init", postgres.url(), "--name", urlsplit(theirs).username)
    assert query(theirs, "SELECT count(*) FROM pg_tables WHERE tableowner = current_user") == [(1,)]


def test_the_url_may_come_from_a_variable_or_a_file_and_its_password_never_shows(cluster):
    token = cluster.home().key("app")
    for source in ['{ env = "YARD_URL" }', '{ file = "cluster.url" }', f'"{cluster.url}"']:
        home, env = cluster.outsider().configure(f"[cluster]\ndatabase = {source}"), {"YARD_URL": cluster.url}
        (home.path / "cluster.url").write_text(cluster.url + "\n")
        host = home.http("--only", "collections", "--log-level", "debug", env=env)
        payload(create(host, source, token=token))
        commands = [["inspect", "collections"], ["doctor", "--only", "collections"], ["receipts", "list", "--json"]]
        shown = "".join(str(home.run(*words, env=env, check=False)) for words in commands) + host.log
        secrets = [cluster.url, home.plugin_url("collections", "--cluster", cluster.url)]
        assert not any(password(secret) in shown for secret in secrets)


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ("", "database"),
        ('database = "data/cluster.db"', "postgres://"),
        ('database = { env = "NO_SUCH_VARIABLE" }', "NO_SUCH_VARIABLE"),
        ('database = { file = "no-such-file" }', "no-such-file"),
        ('database = "{url}"\ntrust_key = "5s"', "trust_keys"),
        ('database = "{url}"\ntrust_keys = "0s"', "length of time"),
    ],
)
def test_a_mistake_under_cluster_stops_the_host_and_never_falls_back_to_files(home, postgres, table, told):
    home.configure("[cluster]\n" + table.replace("{url}", postgres.url()))
    assert told in failure(home, "serve", "--http", "127.0.0.1:0", "--only", "echo")
    assert told in failure(home, "key", "create", "app")
    assert not (home.path / "keys.json").exists()


def test_joining_a_cluster_takes_a_restart(cluster):
    home = cluster.outsider()
    local, shared = home.key("own"), cluster.home().key("shared")
    host = home.http("--only", "collections")
    payload(create(host, "before", token=local))
    home.configure(cluster.config())
    logged(host, "cluster", "restart")
    assert titles(host, token=local) == ["before"] and host.status_for(shared) == 401
    host.stop()
    host = home.http("--only", "collections")
    assert titles(host, token=shared) == [] and host.status_for(local) == 401


def test_hosts_that_start_together_migrate_once_and_share_one_signing_key(cluster):
    # Two `init`s at once would both make the table `busy`.
    toml = """[plugins.puppet]
    sql = true
    config.init = [
        { sql = "CREATE TABLE IF NOT EXISTS starts (entered bigint)" },
        { sql = "CREATE TABLE busy (n integer)" },
        { sleep = 100 },
        { sql = "DROP TABLE busy" },
        { sql = "INSERT INTO starts VALUES (1)" },
    ]"""
    hosts = cluster.hosts(5, "--no-auth", "--only", ",".join([*BUNDLED, "puppet"]), toml=toml, guests=["puppet"])

    def use(host):
        payload(host.call("yetdapay_create_store", {"name": "Shop"}))
        payload(host.call("log_stats"))
        payload(host.call("puppet-read", {"steps": [{"sql": "SELECT 1"}]}))
        return payload(create(host, "Hello"))["id"]

    assert sorted(together(use, hosts)) == [1, 2, 3, 4, 5]
    assert len(payload(hosts[0].call("puppet-read", {"steps": [{"sql": "SELECT * FROM starts"}]}))) == 5
    assert [host.stop() for host in hosts] == [0] * 5
    assert not [line for host in hosts for line in host.log.splitlines() if "error" in line.lower()]
    assert damage(hosts[0].home) == []
    assert not [path for host in hosts for path in host.home.path.glob("data/*") if path.suffix in (".db", ".key")]
