"""One seller's story, which is the same in each of commerce's three modes."""

import pytest

from support.commerce_sellers import ONLY, WRONG_KEY, Backend, Caller, ids, through
from support.engine_homes import SqliteHome
from support.harness import receipt

pytestmark = pytest.mark.engines("sqlite", "postgres")


@pytest.mark.parametrize("mode", ["local", "remote", "gateway"])
def test_a_seller_runs_a_store_with_all_twenty_tools(make_home, mode):
    backend = Backend(make_home())
    buyer, webhook = backend.buyer, Caller(backend.server, backend.home.key("a", "--user=local", "--routes=commerce"))
    if mode == "local":
        seller = Caller(backend.home.stdio(*ONLY))
    else:
        seller = through(mode, make_home(SqliteHome), backend.server.origin, webhook.token)
    call = seller.call

    def verdict(tool, key, **arguments):
        answer = call(f"{tool}_license", license_key=key, **arguments)
        return answer["valid"], answer["code"]

    store = seller.store()
    assert not call("validate_config", store_id=store)["valid"]
    call("update_store", store_id=store, currency="EUR", support_email="help@example.com")
    call("configure_donations", store_id=store, suggested_amounts=[500], payment_url="https://pay.example.com/tulip")
    call("configure_feedback", store_id=store, prompt="What is missing?")
    product = call("create_product", store_id=store, name="Bulb", price=1900)["product"]
    assert product["public_key"] and product["currency"] == "EUR"
    assert call("validate_config", store_id=store) == {"valid": True, "problems": [], "warnings": []}

    license_id, key = seller.license(product["id"], max_activations=2, customer="a+b@example.com", payment_ref="pay_1")
    assert verdict("validate", key) == (True, "VALID")
    assert verdict("validate", key, device_id="laptop") == (False, "NOT_ACTIVATED")
    for device in ["laptop", "laptop", "desktop"]:
        assert verdict("activate", key, device_id=device) == (True, "VALID")
    assert verdict("activate", key, device_id="tablet") == (False, "TOO_MANY_ACTIVATIONS")
    assert buyer.verdict("validate", key, "laptop") == "VALID"
    renewed = call("issue_license", license_id=license_id, max_activations=3)["license"]
    assert (renewed["id"], renewed["max_activations"], renewed["activations"]) == (license_id, 3, 2)
    assert verdict("validate", WRONG_KEY) == (False, "NOT_FOUND")

    assert seller.refusal("revoke_license", license_id=license_id)["code"] == "APPROVAL_REQUIRED"
    assert call("get_license", license_id=license_id)["license"]["status"] == "active"
    assert call("revoke_license", license_id=license_id, approved=True)["license"]["status"] == "revoked"
    assert verdict("validate", key, device_id="laptop") == (False, "REVOKED")
    assert verdict("activate", key, device_id="laptop") == (False, "REVOKED")

    donations = [
        webhook.donation(store, "a"),
        webhook.donation(store, "b", 250),
        webhook.donation(store, "c", 9, "JPY"),
    ]
    feedback = buyer.feedback(store, "Très bien 🌷", rating=5)

    assert call("list_stores")["stores"] == [call("get_store", store_id=store)["store"]]
    assert call("list_products", store_id=store)["products"] == [product]
    assert ids(call("list_licenses", status="revoked", customer="a+b@example.com")["licenses"]) == [license_id]
    devices = call("get_license", license_id=license_id)["devices"]
    assert [device["device_id"] for device in devices] == ["desktop", "laptop"]
    first = call("list_donations", store_id=store, limit=2, since="2020-01-01T00:00:00+02:00")
    assert ids(first["donations"] + call("list_donations", cursor=first["next_cursor"])["donations"]) == donations[::-1]
    assert call("get_donation_summary", store_id=store)["summary"]["totals"] == [
        {"currency": "EUR", "amount": 750, "count": 2},
        {"currency": "JPY", "amount": 9, "count": 1},
    ]
    assert [(sent["id"], sent["message"]) for sent in call("list_feedback")["feedback"]] == [(feedback, "Très bien 🌷")]
    usage = call("get_usage", store_id=store)["usage"]
    assert (usage["validations"], usage["activations"], usage["refused"]) == (4, 5, 4)
    events = call("list_security_events", store_id=store)["security_events"]
    assert [event["code"] for event in events] == ["REVOKED", "REVOKED", "NOT_FOUND", "TOO_MANY_ACTIVATIONS"]

    assert seller.refusal("get_store", store_id="store_none")["code"] == "NOT_FOUND"
    assert seller.refusal("create_store", name="Odd", currency="XYZ")["code"] == "INVALID_ARGUMENTS"
    assert [receipt(seller.result(tool))["action"] for tool in ["list_stores", "get_usage"]] == ["read", "read"]
    assert seller.used == set(seller.tools) and len(seller.tools) == 20
