"""Which tables of an existing database are served: those that are named, or with `*` all that look harmless."""

import json

import pytest

from support.collection_homes import ONLY, VERBS, Queries, Rows, attach, complaints, point_at, served, suggestion, verbs
from support.harness import eventually
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

# Each table, and its column that holds a credential.
DOUBTFUL = {
    "otp_totp_totpdevice": "key",
    "totp_devices": "seed",
    "mfa_methods": "value",
    "oauth_grants": "code",
    "oauthApplication": "clientSecret",
    "email_confirmations": "key",
    "invitations": "code",
    "permissions": None,
    "role_permissions": None,
    "user_roles": None,
    "auth_group": None,
}
LOOKALIKES = ["devices", "grants", "product_groups"]
SCHEMA = "".join(
    f"""CREATE TABLE "{table}" (id {{{{id}}}}, label TEXT, "{column or "other"}" TEXT);
        INSERT INTO "{table}" VALUES (1, 'first', '{"hunter2" if column else "plain"}');"""
    for table, column in DOUBTFUL.items()
) + (
    """CREATE TABLE orders (id {{id}}, code TEXT, key TEXT, value TEXT); INSERT INTO orders VALUES (1, 'a', 'b', 'c');
    CREATE TABLE "Odd ""Name"" \\" (id {{id}});
    CREATE TABLE shops (id {{id}}, name TEXT, api_token TEXT); INSERT INTO shops VALUES (1, 'corner', 'hunter2');
    CREATE TABLE users (id {{id}}, password TEXT); INSERT INTO users VALUES (1, 'hunter2');
    CREATE TABLE accounts (id {{id}}, name TEXT, balance INTEGER);
    CREATE VIEW order_codes AS SELECT code FROM orders;
    CREATE VIEW who_may AS SELECT label FROM permissions;
    CREATE VIEW seeds AS SELECT seed AS harmless FROM totp_devices;"""
)
HARMLESS = {"orders", "odd_name", "order_codes"}


@pytest.fixture(scope="module")
def app(module_home):
    module_home.app.execute(f"BEGIN; {SCHEMA} COMMIT")
    return module_home.app


@pytest.fixture
def serve(module_home, app):
    yield lambda tables, **config: point_at(module_home, app, tables=tables, **config).stdio(*ONLY)
    for server in module_home.servers:
        server.kill()


def everything(server):
    """Every row that the list tools and queries give, as text."""
    queries = Queries(server)
    listed = [Rows(server, name).list() for name in served(server)]
    return json.dumps([listed, [queries.rows(name) for name in queries.tables()]])


@pytest.mark.parametrize("tables", [None, []], ids=["left out", "empty"])
def test_with_no_table_named_there_is_no_tool(serve, tables):
    assert serve(tables).tools() == {}


def test_the_log_gives_a_line_to_paste_and_sets_the_doubtful_tables_apart(module_home, app):
    said = complaints(point_at(module_home, app, tables=None))
    line, tables, rest = suggestion(said)
    assert sorted(tables) == ['Odd "Name" \\', "order_codes", "orders"]
    assert [name for name in [*DOUBTFUL, "shops", "who_may"] if name not in rest] == []
    assert '"users"' not in said
    module_home.configure(f'[plugins.collections]\nsql = "{app.grant}"\n[plugins.collections.config]\n{line}')
    server = module_home.stdio(*ONLY)
    assert (served(server), verbs(server, "orders")) == (HARMLESS, VERBS)


def test_settings_for_a_table_do_not_serve_it(serve):
    assert served(serve(["shops"], collections={"orders": {"read_only": True}})) == {"shops"}


def test_a_star_serves_the_harmless_tables_for_reading(serve):
    server = serve(["*"])
    assert served(server) == HARMLESS | {"shops"}
    assert all(tool["annotations"]["readOnlyHint"] for tool in server.tools().values())
    assert Rows(server, "orders").get(1) == {"id": 1, "code": "a", "key": "b", "value": "c"}
    assert "hunter2" not in everything(server)
    assert Queries(server).refusal("permissions")["code"] == "INVALID_ARGUMENTS"
    eventually(lambda: all(name in server.log for name in DOUBTFUL), 10)


def test_a_table_that_is_named_beside_a_star_is_writable(serve):
    server = serve(["*", "orders", "user_roles"])
    assert [verbs(server, name) for name in ["orders", "user_roles", "shops"]] == [VERBS, VERBS, ["list", "get"]]


def test_a_doubtful_table_is_served_when_named_without_its_credential(serve):
    server = serve([*DOUBTFUL, "who_may", "seeds", "users"])
    assert served(server) == {name.lower() for name in [*DOUBTFUL, "who_may"]}
    assert Rows(server, "invitations").get(1) == {"id": 1, "label": "first"}
    assert "hunter2" not in everything(server)


def test_the_operator_exposes_a_doubtful_tables_column(serve):
    server = serve(["invitations"], collections={"invitations": {"expose": ["code"]}})
    assert Rows(server, "invitations").get(1)["code"] == "hunter2"


def test_tables_of_codes_to_sign_in_with_are_doubtful(home):
    script = """CREATE TABLE authorization_codes (id {{id}}, code TEXT); CREATE TABLE auth_codes (id {{id}}, code TEXT);
                CREATE TABLE login_codes (id {{id}}, code TEXT); CREATE TABLE postal_codes (id {{id}}, code TEXT);
                CREATE TABLE "deviceCode" (id {{id}}, "deviceCode" TEXT, "userCode" TEXT)"""
    assert served(attach(home, script, tables=["*"]).stdio(*ONLY)) == {"postal_codes"}


def test_tables_that_only_resemble_doubtful_ones_are_served_by_a_star(home):
    script = "".join(f"CREATE TABLE {name} (id {{{{id}}}}, code TEXT);" for name in LOOKALIKES)
    assert served(attach(home, script, tables=["*"]).stdio(*ONLY)) == set(LOOKALIKES)


def test_accounts_without_credentials_are_served_when_named(serve):
    assert Rows(serve(["accounts"]), "accounts").create(name="Acme") == {"id": 1, "name": "Acme", "balance": None}


def test_accounts_may_be_declared(home):
    home.configure('[plugins.collections.config.collections.accounts]\ncolumns = { name = "text" }')
    assert verbs(home.stdio(*ONLY), "accounts") == VERBS


def test_accounts_with_credentials_or_a_prefix_are_never_served(home):
    script = """CREATE TABLE account (id {{id}}, "accessToken" TEXT); CREATE TABLE accounts (id {{id}}, password TEXT);
                CREATE TABLE oauth_accounts (id {{id}}); CREATE TABLE notes (id {{id}})"""
    attach(home, script, collections={"accounts": {"hide": ["password"]}, "account": {"expose": ["accessToken"]}})
    assert served(home.stdio(*ONLY)) == {"notes"}


def test_accounts_that_gain_a_credential_are_withheld(home):
    server = attach(home, "CREATE TABLE accounts (id {{id}}, name TEXT)").stdio(*ONLY)
    assert served(server) == {"accounts"}
    home.app.execute("ALTER TABLE accounts ADD password TEXT")
    eventually(lambda: not served(server))


def test_a_new_table_is_not_served_until_it_is_named(home):
    server = attach(home, "CREATE TABLE notes (id {{id}})").stdio(*ONLY)
    assert served(server) == {"notes"}
    home.app.execute("CREATE TABLE salaries (id {{id}}); ALTER TABLE notes ADD title TEXT")
    eventually(lambda: "title" in Queries(server).tables()["notes"]["columns"])
    assert list(Queries(server).tables()) == ["notes"]


def test_long_names_are_cut_and_stay_apart(home):
    names = [f"warehouse_inventory_adjustment_approval_history_{end}" for end in ["north", "south"]]
    script = "".join(f"CREATE TABLE {name} (id {{{{id}}}}, origin TEXT DEFAULT '{name}');" for name in names)
    server = attach(home, script).stdio(*ONLY)
    assert max(map(len, server.tools())) <= 49
    assert sorted(Rows(server, name).create()["origin"] for name in served(server)) == names
    assert sorted(Queries(server).column(name, "origin")[0] for name in Queries(server).tables()) == names


def test_a_glob_that_denies_a_long_name_denies_its_cut_tools(home):
    name = "warehouse_inventory_adjustment_approval_history_north"
    home.app.execute(f"CREATE TABLE {name} (id {{{{id}}}}); CREATE TABLE bins (id {{{{id}}}})")
    settings = {"sql": home.app.grant, "config": {"tables": [name, "bins"]}, "tools": {"deny": ["*_north"]}}
    tools = configure(home, collections=settings).stdio(*ONLY).tools()
    assert set(tools) == {f"{verb}_bins" for verb in ["list", "get", "create", "update", "delete"]}
