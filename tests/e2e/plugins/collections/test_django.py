"""Collections on a Django project with the popular auth apps, as their own migrations and models leave it."""

import json
import uuid

import pytest

from support.applications import django
from support.collection_homes import (
    ONLY,
    VERBS,
    Queries,
    Rows,
    complaints,
    point_at,
    served,
    suggestion,
    table_names,
    verbs,
)

pytestmark = [pytest.mark.engines("sqlite", "postgres"), pytest.mark.xdist_group("django")]

HARMLESS = {"shop_order", "shop_product", "django_admin_log", "django_content_type", "django_migrations", "django_site"}
# It holds addresses, and no credential.
EITHER_WAY = {"account_emailaddress"}
NEW_ORDER = {"buyer_id": 1, "product_id": 1, "total": "25.10", "is_gift": True, "placed_at": "2027-02-01T09:30:00Z"}


@pytest.fixture(scope="module")
def secrets(module_home):
    return django(module_home.app, "seed")


@pytest.fixture
def serve(module_home, secrets):
    yield lambda tables: point_at(module_home, module_home.app, tables=tables).stdio(*ONLY)
    for server in module_home.servers:
        server.kill()


@pytest.fixture
def orders(module_home, serve):
    yield Rows(serve(["shop_order", "shop_product"]), "shop_order")
    module_home.app.execute("DELETE FROM shop_order WHERE placed_at >= '2027-01-01'")


def leaks(server, secrets):
    """The places of the secrets that a list or a query shows, or that a filter finds."""
    queries, answers = Queries(server), [server.tools()]
    for name in served(server):
        answers.append(Rows(server, name).list(limit=100))
    found = set()
    for name, table in queries.tables().items():
        answers.append(queries.rows(name, limit=1000))
        for column in [column for column, kind in table["columns"].items() if kind in ("text", "json")]:
            answers.append(queries.call(name, select=[{"max": column}]))
            any_secret = {"or": [{column: {"contains": secret}} for secret in secrets.values()]}
            result = queries.call(name, where=any_secret)
            if not result.get("isError") and result["content"][0]["text"] != "[]":
                found.add(f"{name}.{column}")
    said = json.dumps(answers) + server.log
    return found | {place for place, secret in secrets.items() if secret in said}


def test_the_database_holds_the_secrets(module_home, secrets):
    stored = "\n".join(module_home.app.dump())
    assert len(secrets) > 30 and [place for place, secret in secrets.items() if secret not in stored] == []


def test_nothing_is_served_by_default_and_the_line_to_paste_is_safe(module_home, serve, secrets):
    assert serve(None).tools() == {}
    line, tables, rest = suggestion(complaints(module_home))
    assert {"shop_order"} <= set(tables) <= HARMLESS | EITHER_WAY
    for name in ["otp_totp_totpdevice", "social_auth_usersocialauth", "auth_user_user_permissions"]:
        assert name in rest
    module_home.configure(
        f'[plugins.collections]\nsql = "{module_home.app.grant}"\n[plugins.collections.config]\n{line}'
    )
    server = module_home.stdio(*ONLY)
    assert (served(server), verbs(server, "shop_order")) == (set(tables), VERBS)
    assert leaks(server, secrets) == set()


def test_a_star_shows_no_secret_and_writes_nothing(serve, secrets):
    server = serve(["*"])
    assert served(server) - EITHER_WAY == HARMLESS
    assert all(tool["annotations"]["readOnlyHint"] for tool in server.tools().values())
    assert leaks(server, secrets) == set()


def test_naming_every_table_shows_no_secret(module_home, serve, secrets):
    server = serve(table_names(module_home.app))
    assert Rows(server, "otp_totp_totpdevice").column("name") == ["phone"]
    assert leaks(server, secrets) == set()


def test_django_reads_back_and_finds_an_order_that_we_wrote(module_home, orders):
    id = str(uuid.uuid4())
    times = {"shipped_at": "2027-02-02T10:00:00.25+01:00", "deliver_on": "2027-02-03", "deliver_at": "09:30"}
    orders.create(id=id, **NEW_ORDER, **times)
    lookups = {"id": id, "total": "25.10", "is_gift": True, "placed_at": "2027-02-01T10:30:00+01:00"}
    assert django(module_home.app, "orders", json.dumps(lookups | times | {"placed_at__hour": 10})) == [
        NEW_ORDER
        | {"id": id, "placed_at": "2027-02-01 09:30:00+00:00", "shipped_at": "2027-02-02 09:00:00.250000+00:00"}
        | {"deliver_on": "2027-02-03", "deliver_at": "09:30:00", "notes": None}
    ]


def test_django_finds_what_we_wrote_in_a_json_field(module_home, orders):
    id = str(uuid.uuid4())
    notes = {"door": {"floor": 2}}
    # On SQLite, Django declares the field as text.
    orders.create(id=id, **NEW_ORDER, notes=json.dumps(notes) if module_home.engine == "sqlite" else notes)
    assert [order["id"] for order in django(module_home.app, "orders", '{"notes__door__floor": 2}')] == [id]


def test_we_find_what_django_finds(module_home, orders):
    found = django(module_home.app, "orders", '{"placed_at__gt": "2026-12-01T12:00:00Z"}')
    ours = orders.column("id", where={"placed_at": {"gt": "2026-12-01T12:00:00Z"}}, order="placed_at")
    assert len(found) == 2 and list(map(uuid.UUID, ours)) == [uuid.UUID(order["id"]) for order in found]
    assert uuid.UUID(orders.get(found[0]["id"])["id"]) == uuid.UUID(found[0]["id"])
    totals = Queries(orders.server).values("shop_order", join=["shop_product"], select=["name", {"sum": "total"}])
    theirs = {name: total.rstrip("0") for name, total in django(module_home.app, "totals").items()}
    assert dict(totals) == theirs == {"Thé vert": "12.5", "Rum": "0.3"}


def test_what_would_crash_django_is_refused(orders):
    before = orders.list()
    wrong = {"total": "12,50", "placed_at": "next tuesday", "deliver_on": "soon", "deliver_at": "noon", "id": "first"}
    for field, value in wrong.items():
        refusal = orders.refusal("create", fields=NEW_ORDER | {"id": str(uuid.uuid4()), field: value})
        assert refusal["code"] == "INVALID_ARGUMENTS" and field in refusal["message"], refusal
    assert "name" in Rows(orders.server, "shop_product").refusal("update", id=1, fields={"name": "x" * 13})["message"]
    assert orders.list() == before
