"""docs/reference/commerce.md, followed from the laptop to the server and the webhook."""

import json
import re
import shutil

import pytest

from support.commerce_sellers import ONLY, PREFIX, Caller, ids
from support.doc_blocks import example, run_script
from support.engine_homes import SqliteHome
from support.harness import ROOT, payload

pytestmark = pytest.mark.engines("sqlite", "postgres")

PAGE = "docs/reference/commerce.md"
TEXT = (ROOT / PAGE).read_text()
SITE = "https://shop.example.com"


def aimed_at(server, text):
    """The example, with the test's own server in place of the page's."""
    assert SITE in text
    return text.replace(SITE, server.origin)


def test_a_store_goes_from_a_laptop_to_a_server_where_a_webhook_issues_licences(make_home, tmp_path):
    laptop, remote = make_home(SqliteHome), make_home()

    def run(script, home, **env):
        return run_script(script, home, tmp_path / "work", env)

    review = json.loads(run(example(PAGE, "sh", "yetdapay_create_store"), laptop))
    assert (review["valid"], review["warnings"]) == (True, [])
    (product,) = payload(laptop.call("yetdapay_list_products", {}, *ONLY))["products"]

    if remote.engine == "sqlite":
        (remote.path / "data").mkdir()
        for file in laptop.path.glob("data/commerce.db*"):
            shutil.copy(file, remote.path / "data")
    else:
        run(example(PAGE, "sh", "db copy"), laptop, CLUSTER_URL=remote.cluster)
    remote.configure(example(PAGE, "toml", "public_url"))
    keys = run(example(PAGE, "sh", "key create") + 'echo "$SELLER_KEY" "$WEBHOOK_KEY"', remote)
    seller_key, webhook_key = keys.split()
    command, _, flags = example(PAGE, "sh serve").partition(" --http 127.0.0.1:8080 ")
    assert command == "toolyard serve"
    server = remote.http(*flags.split())

    env = {"WEBHOOK_KEY": webhook_key, "STORE": product["store_id"], "PRODUCT": product["id"]}
    purchase, donation = (aimed_at(server, example(PAGE, "sh", word)) for word in ["Idempotency-Key", "/donations"])
    key = run(purchase, remote, **env).strip()
    assert run(purchase, remote, **env).strip() == ""
    assert run(donation, remote, **env) == run(donation, remote, **env)
    activation = json.loads(run(aimed_at(server, example(PAGE, "sh", "/activate")), remote, LICENSE_KEY=key, **env))
    assert activation["code"] == "VALID"

    laptop.configure(aimed_at(server, example(PAGE, "toml", "SELLER_KEY")))
    seller = Caller(laptop.stdio(*ONLY, env={"SELLER_KEY": seller_key}))
    assert ids(seller.call("list_licenses")["licenses"]) == [activation["license"]["id"]]
    assert seller.call("get_donation_summary")["summary"]["count"] == 1

    renewed = json.loads(run(aimed_at(server, example(PAGE, "sh", "/renew")), remote, **env))["license"]
    assert renewed["id"] == activation["license"]["id"]
    assert renewed["expires_at"] > activation["license"]["expires_at"]

    run(aimed_at(server, example(PAGE, "sh", "/revoke")), remote, **env)
    assert seller.call("validate_license", license_key=key)["code"] == "REVOKED"
    assert Caller(server, remote.key("without-user")).call("list_stores")["stores"] == []
    assert Caller(server, webhook_key).tools == {}


def test_the_renewal_example_changes_one_licence(home, tmp_path):
    seller = Caller(home.stdio(*ONLY))
    script = example(PAGE, "sh", "yetdapay_issue_license")
    renewed = json.loads(run_script(script, home, tmp_path, {"PRODUCT": seller.product()}))
    assert (renewed["expires_at"], renewed["max_activations"]) == ("2099-01-01T00:00:00Z", 5)
    assert seller.call("list_licenses")["licenses"] == [renewed]


def test_the_gateway_example_serves_whoever_brings_a_key(backend, seller, home):
    gateway = home.configure(aimed_at(backend.server, example(PAGE, "toml", "forward"))).http(*ONLY)
    store = Caller(gateway, seller.token).store()
    assert ids(seller.call("list_stores")["stores"]) == [store]
    assert Caller(gateway).refusal("list_stores")["code"] == "UNAUTHORIZED"


@pytest.mark.parametrize("kind", ["tools", "routes"])
def test_the_tables_list_every_tool_and_route(buyer, kind):
    if kind == "tools":
        names = re.findall(r"^\| `(\w+)` \| `(?:GET|POST|PATCH) ", TEXT, re.M)
        assert {PREFIX + name for name in names} == set(buyer.tools)
    else:
        paths = buyer.rest("GET", "/public/openapi.json")["paths"]
        routes = {(method.upper(), re.sub(r"{\w+}", "{id}", path)) for path in paths for method in paths[path]}
        assert set(re.findall(r"\| `(GET|POST|PATCH) (/\S+)` \|", TEXT)) == routes
