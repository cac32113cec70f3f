"""PostgreSQL itself keeps plugins apart, once `db init` has given each a role."""

import psycopg
import pytest

from support.engine_homes import SqliteHome
from support.harness import error, eventually
from support.postgres_server import query, unique
from support.protected_packages import Workspace
from support.sandboxed import code, configure, said
from support.sql_puppets import Puppet, attempt, cell

pytestmark = pytest.mark.engines("postgres")


def serve_two(home):
    configure(home.drop("puppet", "mine").drop("puppet", "theirs"), mine={"sql": True}, theirs={"sql": True})
    server = home.init().stdio("--only", "mine,theirs")
    return [Puppet(server, home.database(name).grant, plugin=name) for name in ["mine", "theirs"]]


@pytest.fixture(scope="module")
def pair(module_home):
    mine, theirs = serve_two(module_home)
    for puppet, word in [(mine, "mine"), (theirs, "private")]:
        said(puppet.write("CREATE TABLE t (id serial, word text)", ("INSERT INTO t (word) VALUES ($1)", word)))
    return mine, theirs


def test_each_plugin_has_its_own_tables_and_no_file(pair, module_home):
    assert [cell(puppet.read("SELECT word FROM t")) for puppet in pair] == ["mine", "private"]
    assert not list(module_home.path.glob("data/mine*"))


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM {schema}.t",
        "INSERT INTO {schema}.t (word) VALUES ('planted')",
        "SELECT nextval('{schema}.t_id_seq')",
        "DROP TABLE {schema}.t",
        "DROP SCHEMA {schema} CASCADE",
        "CREATE TABLE {schema}.planted (n integer)",
        "CREATE VIEW onto AS SELECT * FROM {schema}.t",
        "BEGIN; SET LOCAL ROLE {role}",
        "SELECT set_config('role', '{cluster}', false)",
        "SELECT set_config('session_authorization', '{role}', false)",
        "GRANT {role} TO CURRENT_USER",
        "DO $$ BEGIN ALTER ROLE {role} PASSWORD 'known'; END $$",
        "CREATE TABLE public.planted (n integer)",
        "CREATE SCHEMA another",
        "CREATE ROLE another",
        "CREATE EXTENSION dblink",
        "SELECT rolpassword FROM pg_authid",
        "SELECT pg_read_file('PG_VERSION')",
    ],
)
def test_a_plugin_reaches_nothing_outside_its_schema(pair, module_home, statement):
    mine, theirs = pair
    [(schema, role)] = query(theirs.url, "SELECT quote_ident(current_schema), quote_ident(current_user)")
    assert code(mine.write(statement.format(schema=schema, role=role, cluster=module_home.name))) == "PERMISSION_DENIED"
    assert theirs.column("SELECT word FROM t") == ["private"]


def test_a_plugin_neither_sees_nor_ends_anothers_statements(pair):
    mine, theirs = pair
    backend = cell(theirs.read("SELECT pg_backend_pid()"))
    assert "insufficient" in cell(mine.read(("SELECT query FROM pg_stat_activity WHERE pid = $1", backend)))
    assert code(mine.write(("SELECT pg_terminate_backend($1)", backend))) == "PERMISSION_DENIED"


def test_one_plugins_transaction_does_not_make_another_wait(home):
    mine, theirs = serve_two(home)
    mine.start("write", "BEGIN", "SELECT pg_sleep(20)")
    eventually(mine.sleepers)
    said(theirs.write("BEGIN", "CREATE TABLE t (n integer)", "COMMIT"))
    assert mine.sleepers()


def test_a_plugin_cannot_take_anothers_turn_to_write(home):
    mine, theirs = serve_two(home)
    said(theirs.write("CREATE TABLE t (n integer)"))
    [(role, schema)] = query(theirs.url, "SELECT to_regrole(user)::oid::int, quote_ident(current_schema)")
    assert code(mine.write("BEGIN", f"LOCK {schema}._turn")) == "PERMISSION_DENIED"
    mine.start("write", f"SELECT pg_advisory_lock({int.from_bytes(b'yard')}, {role})", "SELECT pg_sleep(20)")
    eventually(mine.sleepers)
    said(theirs.write("INSERT INTO t VALUES (1)", "BEGIN", "INSERT INTO t VALUES (2)", "COMMIT"))
    assert mine.sleepers()


def test_a_plugins_role_cannot_connect_to_the_clusters_database(pair, module_home):
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        query(pair[0].url.replace(f"/{module_home.name}_plugins", f"/{module_home.name}"), "SELECT 1")


def test_a_default_that_a_plugin_gives_its_role_reaches_no_later_call(home):
    mine, _ = serve_two(home)
    said(mine.write("DO $$ BEGIN ALTER ROLE CURRENT_USER SET work_mem = '77kB'; END $$"))
    assert cell(mine.read(attempt("SELECT pg_terminate_backend(pg_backend_pid())"), "SHOW work_mem")) == "4MB"
    said(mine.write("CREATE TABLE t (n integer)"))


def test_db_init_lets_a_plugin_back_in_that_changed_its_password(home):
    mine, theirs = serve_two(home)
    said(mine.write("CREATE TABLE t AS SELECT 7", "DO $$ BEGIN ALTER ROLE CURRENT_USER PASSWORD 'lost'; END $$"))
    mine.read("SELECT pg_terminate_backend(pg_backend_pid())")
    assert (code(mine.read("SELECT 1")), cell(theirs.read("SELECT 1"))) == ("SQL_UNAVAILABLE", 1)
    home.init()
    assert cell(mine.read("SELECT * FROM t")) == 7


@pytest.mark.parametrize(
    "power",
    [
        "ALTER ROLE {role} SUPERUSER",
        "ALTER ROLE {role} CREATEROLE",
        "GRANT postgres TO {role}",
        "CREATE ROLE {group} NOINHERIT IN ROLE postgres; GRANT {group} TO {role}",
        "GRANT pg_read_server_files TO {role}",
        "GRANT pg_write_server_files TO {role}",
        "GRANT pg_execute_server_program TO {role}",
    ],
)
def test_a_role_with_power_over_the_server_is_refused(make_home, postgres, power):
    role = unique("strong")
    postgres.query(f"CREATE ROLE {role} LOGIN PASSWORD 'x'; " + power.format(role=role, group=unique("team")))
    failure = error(Puppet.on(make_home(SqliteHome), postgres.url("postgres", role, "x")).read("SELECT 1"))
    assert failure["code"] == "SQL_REFUSED" and "unprivileged" in failure["message"]


def test_the_clusters_own_url_is_refused(module_home, make_home):
    assert code(Puppet.on(make_home(SqliteHome), module_home.cluster).read("SELECT 1")) == "SQL_REFUSED"


def test_a_plugin_that_has_no_role_yet_is_told_of_db_init_and_loads_after_it(home):
    server = configure(home.drop("puppet"), puppet={"sql": True}).stdio("--only", "puppet")
    eventually(lambda: "toolyard db init" in server.log)
    home.init()
    eventually(lambda: "puppet-read" in server.tools())
    assert cell(Puppet(server).read("SELECT 1")) == 1


def test_protect_keeps_its_manifests_in_postgres(home, tmp_path):
    workspace = Workspace(home, tmp_path / "workspace")
    path = workspace.package({"index.js": "exports.fail = function explode() {\n  throw new Error('no');\n};\n"})
    output = workspace.protect(path)
    workspace.server.stop()
    workspace.start()
    assert workspace.call("verify", path=path)["valid"]
    (output / "index.js").write_text("// changed")
    assert not workspace.call("verify", path=path)["valid"]
    assert not list(home.path.glob("data/protect*"))
