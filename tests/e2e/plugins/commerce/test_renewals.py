"""Renewing a licence, adding seats, and changing its terms."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commerce_sellers import ONLY, Caller, ids
from support.harness import error, payload

pytestmark = pytest.mark.engines("sqlite", "postgres")

PAST, SOON, LATER = "2020-01-01T00:00:00Z", "2098-01-01T00:00:00Z", "2099-01-01T00:00:00Z"
RENEWALS = ["tool", "renew"]
WAYS = [*RENEWALS, "patch"]


def change(seller, way, license_id, **terms):
    """The licence afterwards, or the error's code."""
    if way == "tool":
        result = seller.result("issue_license", license_id=license_id, **terms)
        answer = {"error": error(result)} if result.get("isError") else payload(result)
    else:
        method, path = ("POST", "/renew") if way == "renew" else ("PATCH", "")
        response = seller.fetch(method, f"/licenses/{license_id}{path}", terms)
        answer = response.json()
        assert (response.status == 200) == ("error" not in answer), response
    assert not answer.get("license_key")
    return answer["error"]["code"] if "error" in answer else answer["license"]


def stored(seller, license_id):
    return seller.call("get_license", license_id=license_id)["license"]


@pytest.mark.parametrize("way", WAYS)
def test_an_expired_licence_works_again_with_its_old_key(seller, buyer, way):
    license_id, key = seller.license(expires_at=PAST, customer="ada@example.com", payment_ref="pay_1")
    before = stored(seller, license_id)
    assert buyer.verdict("activate", key, "laptop") == "EXPIRED"
    renewed = change(seller, way, license_id, expires_at="2099-01-01", payment_ref="pay_2")
    assert renewed == before | {"expires_at": LATER, "status": "active", "payment_ref": "pay_2"}
    assert buyer.verdict("activate", key, "laptop") == "VALID"
    assert ids(seller.call("list_licenses", status="active", payment_ref="pay_2")["licenses"]) == [license_id]
    assert ids(seller.call("list_licenses")["licenses"]) == [license_id]


@pytest.mark.parametrize("way", ["tool", "renew"])
def test_a_renewed_licence_is_found_by_each_of_its_payments(seller, way):
    license_id, _ = seller.license(payment_ref="pay_1")
    other, _ = seller.license(payment_ref="pay_2")
    for payment in ["pay_2", "pay_1", "pay_3"]:
        assert change(seller, way, license_id, payment_ref=payment, never_expires=True)["payment_ref"] == payment
    assert change(seller, way, license_id, payment_ref="pay_4", never_expires=True, expires_at=PAST) == "CONFLICT"
    found = [ids(seller.call("list_licenses", payment_ref=f"pay_{number}")["licenses"]) for number in range(1, 5)]
    assert found == [[license_id], [other, license_id], [license_id], []]


@pytest.mark.parametrize("way", WAYS)
def test_more_seats_admit_more_devices_and_keep_the_old_ones(seller, buyer, way):
    license_id, key = seller.license(max_activations=1, expires_at=SOON)
    assert [buyer.verdict("activate", key, device) for device in "ab"] == ["VALID", "TOO_MANY_ACTIVATIONS"]
    changed = change(seller, way, license_id, max_activations=2)
    assert (changed["max_activations"], changed["activations"], changed["expires_at"]) == (2, 1, SOON)
    assert [buyer.verdict("activate", key, device) for device in "bc"] == ["VALID", "TOO_MANY_ACTIVATIONS"]
    assert buyer.verdict("validate", key, "a") == "VALID"


@pytest.mark.parametrize("way", WAYS)
def test_only_never_expires_takes_the_expiry_away(seller, way):
    license_id, _ = seller.license(expires_at=SOON)
    for terms in [{}, {"expires_at": None}, {"never_expires": False}]:
        assert change(seller, way, license_id, max_activations=5, **terms)["expires_at"] == SOON, terms
    assert change(seller, way, license_id, never_expires=True, expires_at=LATER) in ("CONFLICT", "INVALID_ARGUMENTS")
    assert change(seller, way, license_id, never_expires=True)["expires_at"] is None


@pytest.mark.parametrize("way", RENEWALS)
def test_a_renewal_never_takes_away(seller, way):
    product = seller.product()
    for expires_at, terms in [
        (LATER, {"expires_at": SOON}),
        (None, {"expires_at": LATER}),
        (SOON, {"max_activations": 2, "expires_at": LATER}),
    ]:
        license_id, _ = seller.license(product, max_activations=3, expires_at=expires_at)
        before = stored(seller, license_id)
        assert change(seller, way, license_id, customer="new@example.com", **terms) == "CONFLICT", terms
        assert stored(seller, license_id) == before
        assert change(seller, way, license_id, max_activations=3, expires_at=expires_at) == before


def test_a_patch_takes_away_all_but_seats_that_are_held(seller, buyer):
    license_id, key = seller.license(max_activations=5)
    assert [buyer.verdict("activate", key, device) for device in "ab"] == ["VALID", "VALID"]
    assert change(seller, "patch", license_id, max_activations=1) == "CONFLICT"
    assert change(seller, "patch", license_id, max_activations=2)["max_activations"] == 2
    assert buyer.verdict("activate", key, "c") == "TOO_MANY_ACTIVATIONS"
    assert change(seller, "patch", license_id, expires_at=PAST)["status"] == "expired"
    assert buyer.verdict("validate", key, "a") == "EXPIRED"


@pytest.mark.parametrize("way", WAYS)
def test_a_revoked_licence_stays_revoked(seller, buyer, way):
    license_id, key = seller.license(expires_at=SOON)
    seller.rest("POST", f"/licenses/{license_id}/revoke")
    assert change(seller, way, license_id, expires_at=LATER) == "CONFLICT"
    assert buyer.verdict("validate", key) == "REVOKED"


@pytest.mark.parametrize("way", WAYS)
def test_a_wrong_seller_product_or_value_changes_nothing(backend, seller, way):
    product = seller.product()
    license_id, _ = seller.license(product, expires_at=SOON)
    before = stored(seller, license_id)
    assert change(backend.seller(), way, license_id, max_activations=9) == "NOT_FOUND"
    assert change(seller, way, license_id, product_id=seller.product(), max_activations=9) == "NOT_FOUND"
    for terms in [{"max_activations": 0}, {"expires_at": "next year"}, {"seats": 9}, {"status": "revoked"}]:
        assert change(seller, way, license_id, **terms) == "INVALID_ARGUMENTS", terms
    assert stored(seller, license_id) == before
    assert change(seller, way, license_id, product_id=product, max_activations=9)["max_activations"] == 9


@pytest.mark.parametrize("way", RENEWALS)
def test_a_repeated_renewal_gives_its_first_answer_and_undoes_no_later_one(seller, way):
    license_id, _ = seller.license(expires_at=PAST)
    first = change(seller, way, license_id, expires_at=SOON, idempotency_key="pay_2")
    change(seller, way, license_id, expires_at=LATER, idempotency_key="pay_3")
    assert change(seller, way, license_id, expires_at=SOON, idempotency_key="pay_2") == first
    assert change(seller, way, license_id, expires_at=LATER, idempotency_key="pay_2") == "CONFLICT"
    assert (first["expires_at"], stored(seller, license_id)["expires_at"]) == (SOON, LATER)


def test_racing_renewals_leave_the_most_that_any_gave(backend, seller):
    sellers = [seller, Caller(backend.home.http(*ONLY), seller.token)]
    (license_id, _), start = seller.license(max_activations=1), threading.Barrier(16)

    def renew(seats):
        start.wait()
        return sellers[seats % 2].fetch("POST", f"/licenses/{license_id}/renew", {"max_activations": seats}).status

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(renew, range(2, 18))) <= {200, 409}
    assert stored(seller, license_id)["max_activations"] == 17


def test_a_licence_for_an_archived_product_can_be_renewed(seller):
    product = seller.product()
    license_id, _ = seller.license(product, expires_at=PAST)
    seller.rest("PATCH", f"/products/{product}", {"status": "archived"})
    assert seller.call("issue_license", license_id=license_id, expires_at=LATER)["license"]["status"] == "active"


def test_the_tool_issues_or_renews_whatever_a_client_fills_with_null(seller):
    blank = dict.fromkeys(seller.tools["yetdapay_issue_license"]["inputSchema"]["properties"])
    message = seller.refusal("issue_license", **blank)["message"]
    assert "product_id" in message and "license_id" in message
    issued = seller.call("issue_license", **blank | {"product_id": seller.product()})
    assert issued["license_key"]
    renewed = seller.call("issue_license", **blank | {"license_id": issued["license"]["id"], "max_activations": "8"})
    assert renewed["license"] == issued["license"] | {"max_activations": 8}
