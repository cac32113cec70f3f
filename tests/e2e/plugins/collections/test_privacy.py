"""Auth tables, views onto them and secret columns are withheld."""

import json

import pytest

from support.collection_homes import ONLY, VERBS, Rows, attach, declare, verbs
from support.harness import eventually

pytestmark = pytest.mark.engines("sqlite", "postgres")

AUTH = """users sessions identities verificationTokens passkeys apiKeys accounts authenticators passwords secrets
    twoFactor authTokens user session identity verification_token Passkey API-KEY Account authenticator PASSWORD
    secret two_factors auth.token auth_user django_session wp_users AspNetUsers personal_access_tokens
    _users Two__Factor next_auth_accounts oauth_access_tokens shop_users shop_sessions""".split()  # noqa: SIM905
ORDINARY = ["user_posts", "bank_accounts", "yoga_sessions", "secretaries", "accounting"]
LEAKS = {
    "plain": "SELECT id, body FROM users",
    "quoted": 'SELECT body FROM"PASSWORD"',
    "nested": "SELECT * FROM plain",
    "inner_query": "SELECT (SELECT body FROM sessions) AS x",
    "common_table": "WITH t AS (SELECT body FROM accounts) SELECT * FROM t",
    "renamed": "SELECT api_token AS harmless FROM shops",
    "starred(a, b, c, d, e, f)": "SELECT * FROM shops",
    "starred_below(a, b, c, d, e, f)": "SELECT\n\t* FROM shops",
    "commented(a, b, c, d, e, f)": "SELECT /* note */ * FROM shops",
    "commented_line(a, b, c, d, e, f)": "SELECT -- note\n* FROM shops",
}
SHOPS = """CREATE TABLE shops (id {{id}}, name TEXT, "PasswordHash" TEXT, api_token TEXT,
               "clientSecret" TEXT, token_count INTEGER);
           INSERT INTO shops VALUES (1, 'corner', 'hunter2', 'hunter2', 'hunter2', 4);"""


@pytest.fixture(scope="module")
def server(module_home):
    tables = [f'CREATE TABLE "{name}" (id {{{{id}}}}, body TEXT);' for name in AUTH + ORDINARY]
    # Without a credential, these two could be a ledger's.
    tables += [f'ALTER TABLE "{name}" ADD access_token TEXT;' for name in ["accounts", "Account"]]
    views = [f"CREATE VIEW {name} AS {select};" for name, select in LEAKS.items()]
    others = "CREATE VIEW shop_names AS SELECT name, count(*) AS n FROM shops GROUP BY name;"
    return attach(module_home, "".join(["BEGIN;", *tables, SHOPS, *views, others, "COMMIT"])).stdio(*ONLY)


@pytest.mark.parametrize("name", [*AUTH, *(view.split("(")[0] for view in LEAKS)])
def test_what_could_show_credentials_is_withheld_and_logged(server, name):
    assert not [tool for tool in server.tools().values() if f" of {name}," in tool["description"]]
    eventually(lambda: f"`{name}` is withheld" in server.log, 10)


def test_tables_that_only_resemble_auth_tables_are_served(server):
    assert [verbs(server, name) for name in ORDINARY] == [VERBS] * len(ORDINARY)
    assert Rows(server, "shop_names").list() == [{"name": "corner", "n": 1}]


def test_an_auth_table_is_withheld_even_when_asked_for(make_home):
    script = "CREATE TABLE users (id {{id}}, password TEXT)"
    existing = attach(make_home(), script, tables=["users"], collections={"users": {"expose": ["password"]}})
    for home in [existing, declare(make_home(), users={"columns": {"name": "text"}})]:
        done = home.run("tools", *ONLY)
        assert "_users" not in done.stdout
        assert "`users` is withheld" in done.stderr


@pytest.mark.parametrize("column", ["PasswordHash", "api_token", "clientSecret"])
def test_a_secret_column_cannot_be_read_probed_or_written(server, column):
    shops = Rows(server, "shops")
    assert shops.list() == [shops.get(1)] == [{"id": 1, "name": "corner", "token_count": 4}]
    assert column not in json.dumps(server.tools())
    for verb, arguments in [
        ("list", {"where": {column: {"contains": "h"}}}),
        ("list", {"order": column}),
        ("create", {"fields": {column: "mine"}}),
        ("update", {"id": 1, "fields": {column: "mine"}}),
    ]:
        assert column in shops.refusal(verb, **arguments)["message"]
    eventually(lambda: f"`{column}` of `shops` is withheld" in server.log)


def test_the_operator_exposes_and_hides_columns(home):
    server = attach(home, SHOPS, collections={"shops": {"expose": ["api_token"], "hide": ["name"]}}).stdio(*ONLY)
    assert Rows(server, "shops").get(1) == {"id": 1, "api_token": "hunter2", "token_count": 4}


def test_a_column_generated_from_a_secret_one_is_withheld(home):
    script = """CREATE TABLE shops (id {{id}}, api_token TEXT,
                    lookup TEXT GENERATED ALWAYS AS (lower(api_token)) STORED);
                INSERT INTO shops VALUES (1, 'hunter2')"""
    assert Rows(attach(home, script).stdio(*ONLY), "shops").get(1) == {"id": 1}


def test_a_table_whose_key_is_secret_is_only_listed(home):
    server = attach(home, "CREATE TABLE invites (token TEXT PRIMARY KEY, email TEXT)").stdio(*ONLY)
    assert verbs(server, "invites") == ["list"]


def test_a_view_redefined_onto_an_auth_table_is_withheld_at_once(home):
    script = """CREATE TABLE users (name TEXT); INSERT INTO users VALUES ('hunter2');
                CREATE VIEW report AS SELECT 'harmless' AS name"""
    server = attach(home, script).stdio(*ONLY)
    assert Rows(server, "report").column("name") == ["harmless"]
    home.app.execute("DROP VIEW report; CREATE VIEW report AS SELECT name FROM users")
    assert "hunter2" not in json.dumps(server.rpc("tools/call", {"name": "list_report"}))
    eventually(lambda: verbs(server, "report") == [])
    eventually(lambda: "`report` is withheld" in server.log, 10)
