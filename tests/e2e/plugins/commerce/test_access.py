"""Who reaches what in commerce: sellers, other sellers and strangers."""

import json

import pytest

from support.commerce_sellers import API, ONLY, PREFIX, Caller
from support.harness import ROOT

pytestmark = pytest.mark.engines("sqlite", "postgres")

PUBLIC_TOOLS = {"activate_license", "validate_license"}
LISTS = ["stores", "products", "licenses", "donations", "feedback", "security_events"]
BODIES = {
    "create_store": {"name": "Mine"},
    "update_store": {"name": "Mine"},
    "create_product": {"name": "Mine"},
    "update_product": {"name": "Mine"},
    "free_seat": {"device_id": "laptop"},
    "record_donation": {"amount": 1, "currency": "EUR", "payment_ref": "mine"},
    "set_donation_status": {"status": "refunded"},
    "set_feedback_status": {"status": "archived"},
}


def seller_routes(stock):
    """Each route in the OpenAPI file that is not public, once for each id that it takes."""
    for path, methods in json.loads((ROOT / "plugins/commerce/openapi.json").read_text())["paths"].items():
        for method, operation in methods.items() if not path.startswith("/public/") else []:
            named = [each["name"] for each in operation["parameters"] if each["in"] == "query"]
            for query in ["", *(f"?{name}={stock[name]}" for name in ["store_id", "product_id"] if name in named)]:
                yield method.upper(), path.format(**stock) + query, BODIES.get(operation["operationId"])


def everything(seller):
    return [seller.call(f"list_{kind}")[kind] for kind in LISTS]


def test_another_sellers_objects_look_absent_on_every_route(backend, seller):
    stock, other = seller.stock(), backend.seller()
    before, made_up = everything(seller), dict.fromkeys(stock, "absent")
    pairs = [pair for pair in zip(seller_routes(stock), seller_routes(made_up), strict=True) if pair[0] != pair[1]]
    assert len(pairs) > 20
    for theirs, absent in pairs:
        response = other.fetch(*theirs)
        assert (response.status, response.body) == (404, other.fetch(*absent).body), theirs
    assert everything(seller) == before
    assert all(seller.fetch(*own).status != 404 for own, _ in pairs)


def test_lists_and_totals_hold_nothing_of_another_seller(backend, seller, buyer):
    stock, other = seller.stock(), backend.seller()
    seller.rest("POST", f"/licenses/{stock['license_id']}/revoke")
    buyer.verdict("validate", stock["license_key"])
    seller.license(stock["product_id"], customer="buyer@example.com", payment_ref="pay_1", expires_at="2020-01-01")
    assert all(everything(seller)) and not any(everything(other))
    for filters in [{"customer": "buyer@example.com"}, {"payment_ref": "pay_1"}, {"status": "expired"}]:
        assert other.call("list_licenses", **filters)["licenses"] == []
    assert other.call("list_security_events", license_id=stock["license_id"])["security_events"] == []
    assert other.call("get_donation_summary")["summary"] == {"count": 0, "totals": []}
    assert other.call("get_usage")["usage"]["days"] == []


def test_the_seller_is_the_user_whichever_key_they_hold(backend):
    first, second = (Caller(backend.server, backend.home.key(name, "--user", "tulip")) for name in ["one", "two"])
    store = first.store()
    assert second.call("get_store", store_id=store)["store"]["id"] == store


def test_with_no_identity_every_seller_tool_is_unauthorized(seller, buyer):
    values = {**seller.stock(), "name": "Mine", "device_id": "laptop"}
    before = everything(seller)
    for name, tool in buyer.tools.items():
        name, schema = name.removeprefix(PREFIX), tool["inputSchema"]
        arguments = {field: values[field] for field in schema.get("required", [])}
        arguments |= {"product_id": values["product_id"]} if name == "issue_license" else {}
        arguments |= {"approved": True} if "approved" in schema["properties"] else {}
        if name in PUBLIC_TOOLS:
            assert buyer.call(name, **arguments)["valid"]
        else:
            assert buyer.refusal(name, **arguments)["code"] == "UNAUTHORIZED", name
    assert len(buyer.tools) == 20 and everything(seller) == before


def test_seller_routes_need_a_key_made_for_routes(backend, seller):
    routes = list(seller_routes(seller.stock()))
    for token, status in [(None, 401), ("wrong", 401), (backend.home.key("tools-only"), 403)]:
        for method, path, body in routes:
            assert backend.server.fetch(method, API + path, body, token=token).status == status, (method, path)


def test_seller_routes_fail_closed_even_if_the_operator_makes_them_public(home):
    stranger = home.configure('[plugins.commerce]\npublic = ["/**"]').http(*ONLY)
    for method, path, body in [("GET", "/stores", None), ("POST", "/stores", {"name": "Mine"})]:
        response = stranger.fetch(method, API + path, body)
        assert (response.status, response.json()["error"]["code"]) == (401, "UNAUTHORIZED")


def test_public_routes_need_no_credential_and_no_config(home):
    server = home.http(*ONLY)
    stock = Caller(server, home.key("seller", "--routes", "commerce")).stock()
    seat = {"license_key": stock["license_key"], "device_id": "desktop"}
    for method, path, body, status in [
        ("GET", "/public/stores/{store_id}", None, 200),
        ("POST", "/public/stores/{store_id}/feedback", {"message": "Hello"}, 201),
        ("POST", "/public/licenses/activate", seat, 200),
        ("POST", "/public/licenses/validate", seat, 200),
        ("POST", "/public/licenses/release", seat, 200),
        ("GET", "/public/openapi.json", None, 200),
        ("GET", "/public/stores/{store_id}/feedback", None, 405),
        ("POST", "/public/stores/{store_id}/donations", BODIES["record_donation"], 404),
        ("POST", "/stores/{store_id}/donations", BODIES["record_donation"], 401),
    ]:
        assert server.fetch(method, API + path.format(**stock), body).status == status, path


@pytest.mark.parametrize("given", ["..", ".", "../licenses", "x/review", "x?limit=1", "x#", "%2e%2e", "🌷", " "])
def test_an_id_is_never_read_as_part_of_the_route(seller, given):
    assert seller.refusal("get_store", store_id=given) == seller.refusal("get_store", store_id="absent")
