"""Collections over an application's PostgreSQL database, with its real types."""

import json
import re
import uuid

import pytest
from jsonschema import Draft202012Validator

from support.collection_homes import ONLY, VERBS, Rows, complaints, point_at, verbs
from support.doc_blocks import example
from support.engine_homes import PostgresDatabase
from support.harness import eventually
from support.postgres_server import query, unique
from support.sandboxed import configure

AN_ID = "0e8b7c52-6f1d-4b7a-9c3e-5a2d1f4e6b80"
LONG = "123456789012345678901234567890.000000000123"
SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE EXTENSION citext;
CREATE TABLE things (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, uuid uuid, moment timestamptz,
    local timestamp, day date, clock time, span interval, exact numeric, price numeric(8, 2), small smallint,
    ratio real, flag boolean, document jsonb, plain json, tags text[], grid integer[], moods mood[], amounts numeric[],
    mood mood, count positive, code varchar(3), email citext, address inet, range int4range, data bytea);
CREATE TABLE devices (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), seen timestamptz NOT NULL DEFAULT now());
CREATE TABLE serials (id serial PRIMARY KEY);
CREATE TABLE readings (day date, mood mood, amount numeric, PRIMARY KEY (day, mood, amount));
CREATE TABLE samples (id serial PRIMARY KEY, exact numeric, moment timestamptz, mood mood, tags text[], document jsonb);
INSERT INTO samples (exact, moment, mood, tags, document) VALUES
    (10, '2027-01-01 23:00-05', 'glad', '{a,b}', '{"a":1}'),
    (9.5, '2027-01-02 01:00Z', 'sad', '{}', '[]'), (9007199254740993, NULL, 'calm', NULL, NULL);
CREATE TABLE rooms (id serial PRIMARY KEY, name text, hours int4range, EXCLUDE USING gist (hours WITH &&));
CREATE UNIQUE INDEX one_of_each ON rooms (lower(name));
INSERT INTO rooms (name, hours) VALUES ('Hall', '[9,12)');
CREATE TABLE visits (id integer, year integer, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
CREATE TABLE visits_2027 PARTITION OF visits FOR VALUES IN (2027);
CREATE MATERIALIZED VIEW totals AS SELECT count(*) AS n, sum(exact) AS total FROM samples;
CREATE TABLE "Cased" (id serial PRIMARY KEY, "Name" text, name text, dropped text);
ALTER TABLE "Cased" DROP dropped;

CREATE SCHEMA sales;
CREATE TABLE orders (id serial PRIMARY KEY, origin text DEFAULT 'public');
CREATE TABLE sales.orders (id serial PRIMARY KEY, origin text DEFAULT 'sales', device uuid REFERENCES devices);
CREATE TABLE "sales.orders" (id serial PRIMARY KEY, origin text DEFAULT 'dotted');

CREATE SCHEMA auth;
CREATE TABLE auth.users (id serial PRIMARY KEY, body text);
CREATE TABLE shops (id serial PRIMARY KEY, name text, api_token text);
INSERT INTO auth.users (body) VALUES ('hunter2');
INSERT INTO shops (name, api_token) VALUES ('corner', 'hunter2');
CREATE VIEW people AS SELECT body FROM auth.users;
CREATE MATERIALIZED VIEW copied AS SELECT body FROM auth.users;
CREATE VIEW whole_rows AS SELECT to_jsonb(shops) AS shop FROM shops;
CREATE VIEW named_whole_rows AS SELECT name, shops::text AS shop FROM shops;
CREATE TABLE sessions (id integer PRIMARY KEY, body text) PARTITION BY HASH (id);
CREATE TABLE shard PARTITION OF sessions FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO sessions VALUES (1, 'hunter2');
"""


def serve(home, url, **config):
    return point_at(home, PostgresDatabase(None, url), **config).stdio(*ONLY)


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.database(SCHEMA)


@pytest.fixture(scope="module")
def server(module_home, url):
    return serve(module_home, url)


@pytest.fixture
def things(server):
    return Rows(server, "things")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("uuid", AN_ID),
        ("moment", "2027-01-31T09:00:00.123456Z"),
        ("local", "2027-01-31T09:00:00"),
        ("day", "2028-02-29"),
        ("clock", "23:59:01"),
        ("span", "P1M2DT3S"),
        *[("exact", value) for value in [LONG, "7", "1.50", "NaN"]],
        ("small", -32768),
        ("ratio", 0.1),
        ("flag", False),
        *[(field, value) for field in ["document", "plain"] for value in [{"a": [1, None]}, [1], "text", "123", 4]],
        *[("tags", value) for value in [[], ["a,b", 'c"', "NULL", None]]],
        ("grid", [[1, 2], [3, 4]]),
        ("moods", ["sad", "glad"]),
        ("amounts", [LONG]),
        ("mood", "calm"),
        ("count", 7),
        ("code", "été"),
        ("email", "Ada@example.com"),
        ("address", "192.0.2.0/24"),
        ("range", "[1,5)"),
        ("data", "AP8="),
    ],
    ids=str,
)
def test_a_value_comes_back_as_it_was_given(things, field, value):
    row = things.create(**{field: value})
    assert row == dict.fromkeys(row) | {"id": row["id"], field: value}
    assert things.list(where={"id": row["id"], field: {"eq": value}}) == [things.get(row["id"])] == [row]
    assert things.update(row["id"], **row) and things.get(row["id"]) == row


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        ("exact", 0.1, "0.1"),
        ("exact", 2**53 + 1, "9007199254740993"),
        ("price", 5, "5.00"),
        ("amounts", [0.1, "2.50"], ["0.1", "2.50"]),
        *[("moment", given, "2027-01-31T09:00:00Z") for given in ["2027-01-31T10:00:00+01:00", "2027-01-31 09:00:00"]],
        ("uuid", AN_ID.upper(), AN_ID),
    ],
)
def test_a_value_is_stored_in_one_spelling(things, field, given, stored):
    assert things.create(**{field: given})[field] == stored


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("id", 5000),
        ("uuid", "not-one"),
        ("moment", "soon"),
        ("day", "2027-02-30"),
        ("clock", "25:00"),
        ("exact", "1,5"),
        ("price", "1000000"),
        ("small", 32768),
        ("tags", "a"),
        ("grid", ["one"]),
        ("mood", "cross"),
        ("moods", ["cross"]),
        ("count", 0),
        ("code", "four"),
        ("address", "nowhere"),
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_names_its_field(things, field, value):
    row = things.create()
    for verb, arguments in [("create", {}), ("update", {"id": row["id"]})]:
        refusal = things.refusal(verb, fields={"flag": True, field: value}, **arguments)
        assert re.search(rf"\b{field}\b", refusal["message"]), refusal
        assert refusal["code"] in ("INVALID_ARGUMENTS", "CONSTRAINT"), refusal
    assert things.list(order="-id", limit=1) == [row]


def test_schemas_tell_a_model_the_types(server):
    tools = server.tools()
    for tool in tools.values():
        Draft202012Validator.check_schema(tool["inputSchema"])
    fields = tools["create_things"]["inputSchema"]["properties"]["fields"]["properties"]
    assert "id" not in fields
    assert fields["mood"]["enum"] == ["sad", "calm", "glad", None]
    assert "array" in fields["tags"]["type"] and "items" in fields["tags"]
    assert fields["uuid"]["format"] == "uuid"


def test_the_database_makes_keys_and_defaults(server):
    devices = Rows(server, "devices")
    device = devices.create()
    assert uuid.UUID(device["id"]).version == 4 and device["seen"].endswith("Z")
    assert devices.get(device["id"].upper()) == device
    assert Rows(server, "serials").create() == {"id": 1}


@pytest.mark.parametrize(("table", "id"), [("devices", "x"), ("devices", 1), ("serials", 2**40), ("serials", "x")])
def test_an_id_that_its_type_cannot_hold_is_a_missing_row(server, table, id):
    assert Rows(server, table).refusal("get", id=id)["code"] == "NOT_FOUND"
    assert Rows(server, table).delete(id) is False


def test_a_key_may_be_of_any_types(server):
    readings, key = Rows(server, "readings"), {"day": "2027-01-31", "mood": "sad", "amount": LONG}
    assert readings.create(**key) == readings.get(key) == key
    assert readings.refusal("get", id=key | {"mood": "cross"})["code"] == "NOT_FOUND"
    assert readings.delete(key)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"order": "exact"}, [2, 1, 3]),
        ({"order": "mood"}, [2, 3, 1]),
        ({"order": "moment"}, [3, 2, 1]),
        ({"order": "-moment"}, [1, 2, 3]),
        ({"where": {"exact": {"gt": "9007199254740992"}}}, [3]),
        ({"where": {"exact": {"in": [9.5, "10.0"]}}}, [1, 2]),
        ({"where": {"moment": {"lt": "2027-01-02T03:00:00+01:00"}}}, [2]),
        ({"where": {"mood": {"gte": "calm"}}}, [1, 3]),
        ({"where": {"mood": {"contains": "AD"}}}, [1, 2]),
        ({"where": {"tags": {"ne": []}}}, [1, 3]),
        ({"where": {"document": {"eq": {"a": 1.0}}}}, [1]),
    ],
    ids=str,
)
def test_filters_and_order_go_by_the_columns_type(server, arguments, expected):
    assert Rows(server, "samples").column("id", **arguments) == expected


@pytest.mark.parametrize("field", ["plain", "address", "range", "tags"])
def test_any_column_can_be_ordered_by(things, field):
    things.create()
    assert things.column(field, order=field, limit=1) == [None]


@pytest.mark.parametrize(("fields", "named"), [({"name": "HALL"}, "name"), ({"hours": "[11,13)"}, "hours")])
def test_an_index_or_an_exclusion_names_its_field(server, fields, named):
    refusal = Rows(server, "rooms").refusal("create", fields=fields)
    assert refusal["code"] == "CONSTRAINT" and named in refusal["message"], refusal


def test_a_partitioned_table_is_one_collection_and_a_materialized_view_is_listed(server):
    assert Rows(server, "visits").create(id=1, year=2027) == {"id": 1, "year": 2027}
    assert [verbs(server, name) for name in ["visits_2027", "totals"]] == [[], ["list"]]
    assert Rows(server, "totals").list() == [{"n": 3, "total": "9007199254741012.5"}]


def test_columns_that_differ_only_in_case_stay_apart(server):
    assert Rows(server, "cased").create(Name="upper", name="lower") == {"id": 1, "Name": "upper", "name": "lower"}


def test_tables_of_other_schemas_carry_the_schemas_name(server):
    origins = [Rows(server, name).create()["origin"] for name in ["orders", "sales_orders", "sales_orders_2"]]
    assert (origins[0], sorted(origins[1:])) == ("public", ["dotted", "sales"])
    assert not [name for name in server.tools() if "pg_" in name or "information_schema" in name]


def test_the_documented_config_names_a_table_with_its_schema(home, postgres):
    url = postgres.database("""CREATE SCHEMA sales; CREATE TABLE orders (id serial PRIMARY KEY);
        CREATE TABLE products (id serial PRIMARY KEY, price numeric); COMMENT ON COLUMN products.price IS 'In euros.';
        CREATE TABLE sales.orders (id serial PRIMARY KEY, margin numeric, product integer REFERENCES products)""")
    config = example("docs/reference/collections.md", "toml", "SHOP_DATABASE")
    server = home.configure(config).stdio(*ONLY, env={"SHOP_DATABASE": url})
    orders = Rows(server, "sales_orders")
    assert (verbs(server, "orders"), orders.create()) == ([], {"id": 1, "product": None})
    assert "`product`" in orders.refusal("create", fields={"product": 9})["message"]
    assert "In euros." in json.dumps(server.tools()["create_products"])


@pytest.mark.parametrize("name", ["auth_users", "people", "copied", "whole_rows", "named_whole_rows", "shard"])
def test_what_could_show_credentials_is_withheld(server, name):
    assert verbs(server, name) == []
    assert Rows(server, "shops").list() == [{"id": 1, "name": "corner"}]


def test_a_uuid_owner_is_matched_exactly(home, postgres):
    url = postgres.database("CREATE TABLE notes (id serial PRIMARY KEY, author uuid)")
    point_at(home, PostgresDatabase(postgres, url), collections={"notes": {"owner": "author"}})
    keys = [home.key(f"key{index}", "--user", user) for index, user in enumerate([AN_ID, AN_ID.upper(), "ada"])]
    server = home.http(*ONLY)
    owner, *others = (Rows(server, "notes", token=key) for key in keys)
    assert [owner.create()] == owner.list() == [{"id": 1, "author": AN_ID}]
    assert [other.refusal("list")["code"] for other in others] == ["UNAUTHORIZED"] * 2


def test_the_roles_privileges_and_row_security_decide_what_is_served(home, postgres):
    role = unique("agent")
    postgres.query(f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
    url = postgres.database(f"""
        CREATE TABLE open (id serial PRIMARY KEY, shown boolean); CREATE TABLE readable (id integer PRIMARY KEY);
        CREATE TABLE closed (id integer PRIMARY KEY); CREATE SCHEMA apart; CREATE TABLE apart.inner_t (id integer);
        CREATE TABLE partly (id integer PRIMARY KEY, salary integer); INSERT INTO partly VALUES (1, 5);
        INSERT INTO open (shown) VALUES (true), (false);
        GRANT ALL ON open, open_id_seq TO {role}; GRANT SELECT ON readable, apart.inner_t TO {role};
        GRANT SELECT (id) ON partly TO {role};
        ALTER TABLE open ENABLE ROW LEVEL SECURITY; CREATE POLICY visible ON open USING (shown)""")
    server = serve(home, postgres.url(url.rpartition("/")[2], role, "x"))
    served = [verbs(server, name) for name in ["open", "readable", "closed", "apart_inner_t"]]
    assert served == [VERBS, ["list", "get"], [], []]
    assert Rows(server, "open").column("id") == [1]
    assert Rows(server, "open").refusal("create", fields={"shown": False})["code"] == "PERMISSION_DENIED"
    assert Rows(server, "partly").list() == [{"id": 1}]


def test_the_tools_follow_changes_of_types(home, postgres):
    url = postgres.database(
        "CREATE TYPE size AS ENUM ('s'); CREATE TABLE hats (id serial PRIMARY KEY, size size, n date)"
    )
    server = serve(home, url)
    hats = Rows(server, "hats")
    assert hats.create(size="s", n="2027-01-31")["id"] == 1
    query(url, "ALTER TYPE size ADD VALUE 'xl'; ALTER TABLE hats ALTER n TYPE text")
    eventually(lambda: "xl" in json.dumps(server.tools()["create_hats"]))
    assert hats.create(size="xl", n="words") == {"id": 2, "size": "xl", "n": "words"}


def test_declared_collections_may_have_an_empty_database_and_no_other(make_home, postgres, url):
    declared, empty = {"tasks": {"columns": {"title": "text"}}}, postgres.database()
    for id in [1, 2]:
        assert Rows(serve(make_home(), empty, tables=None, collections=declared), "tasks").create(title="a")["id"] == id
    home = configure(make_home(), collections={"sql": url, "config": {"collections": declared}})
    assert "tasks" in complaints(home)
    assert query(url, "SELECT to_regclass('tasks')") == [(None,)]
