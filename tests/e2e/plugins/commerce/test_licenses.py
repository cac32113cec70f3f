"""Licence keys, seats, usage and security events."""

import datetime
import json
import re
from collections import Counter

import pytest

from support.commerce_sellers import ONLY, WRONG_KEY, Backend, Caller, ids, race, seats, stored_bytes
from support.harness import eventually

pytestmark = pytest.mark.engines("sqlite", "postgres")


def events(seller, **filters):
    return seller.call("list_security_events", **filters)["security_events"]


@pytest.mark.parametrize("processes", [1, 2])
def test_100_racing_activations_of_a_3_seat_licence_admit_exactly_3(backend, seller, processes):
    buyers = [backend.buyer, *(Caller(backend.home.http(*ONLY)) for _ in range(processes - 1))]
    (license_id, key), devices = seller.license(max_activations=3), [f"device{index}" for index in range(100)]
    codes = race(buyers, key, devices)
    assert Counter(codes) == {"VALID": 3, "TOO_MANY_ACTIVATIONS": 97}
    assert seats(seller, license_id) == {device for device, code in zip(devices, codes, strict=True) if code == "VALID"}
    assert seller.call("get_usage")["usage"]["activations"] == 100


def test_a_device_that_races_itself_takes_one_seat(seller, buyer):
    license_id, key = seller.license(max_activations=1)
    assert set(race([buyer], key, ["laptop"] * 20)) == {"VALID"}
    assert seats(seller, license_id) == {"laptop"}


def test_a_licence_has_its_products_seats_unless_it_says_otherwise(seller):
    usual, roomy = seller.product(), seller.product(max_activations=7)
    for product, fields, expected in [(usual, {}, 3), (roomy, {}, 7), (roomy, {"max_activations": 1}, 1)]:
        assert seller.call("issue_license", product_id=product, **fields)["license"]["max_activations"] == expected


def test_keys_are_25_symbols_of_base_32_and_every_place_varies(seller):
    product = seller.product()
    keys = {seller.license(product)[1] for _ in range(40)}
    assert len(keys) == 40
    assert all(re.fullmatch(r"([0-9A-HJKMNP-TV-Z]{5}-){4}[0-9A-HJKMNP-TV-Z]{5}", key) for key in keys)
    assert all(len(set(place)) > 10 for place in zip(*(key.replace("-", "") for key in keys), strict=True))


def test_a_key_forgives_case_spaces_and_dashes_but_no_wrong_symbol(seller, buyer):
    _, key = seller.license()
    for typed in [key.lower(), key.replace("-", ""), key.replace("-", " "), f" {'–'.join(key)}\n"]:
        assert buyer.verdict("validate", typed) == "VALID", typed
    for typed in [key[:-1], key + "A", key[:-1] + ("B" if key.endswith("A") else "A"), "-", key[-4:]]:
        assert buyer.verdict("validate", typed) == "NOT_FOUND", typed


def test_a_key_is_shown_once_and_is_never_stored_or_logged(backend, seller, buyer):
    order = {"product_id": seller.product(), "idempotency_key": "order-1"}
    issued = seller.call("issue_license", **order)
    license_id, key = issued["license"]["id"], issued["license_key"]
    later = [
        seller.call("activate_license", license_key=key, device_id="laptop"),
        buyer.rest("POST", "/public/licenses/validate", {"license_key": key}),
        seller.call("issue_license", **order),
        seller.call("get_license", license_id=license_id),
        seller.call("list_licenses"),
    ]
    kept = stored_bytes(backend.home) + backend.server.log.encode() + json.dumps(later).encode()
    assert license_id.encode() in stored_bytes(backend.home)
    assert key.encode() not in kept and key.replace("-", "").encode() not in kept


def test_a_key_holder_learns_the_terms_and_nothing_of_the_sale(seller, buyer):
    _, key = seller.license(customer="buyer@example.com", payment_ref="pay_1")
    terms = buyer.rest("POST", "/public/licenses/validate", {"license_key": key})["license"]
    assert set(terms) == {"id", "product_id", "max_activations", "activations", "expires_at"}


def test_a_key_for_another_product_is_not_found_when_the_product_is_named(seller, buyer):
    product, other = seller.product(), seller.product()
    license_id, key = seller.license(product)
    assert buyer.verdict("activate", key, "laptop", product_id=other) == "NOT_FOUND"
    assert seats(seller, license_id) == set()
    assert buyer.verdict("activate", key, "laptop", product_id=product) == "VALID"


def test_each_product_has_its_own_public_key_and_shows_no_private_one(seller, buyer):
    store = seller.store()
    made = [seller.call("create_product", store_id=store, name=name)["product"] for name in "ab"]
    assert made[0]["public_key"] != made[1]["public_key"]
    assert buyer.rest("GET", f"/public/stores/{store}")["products"] == made[::-1]
    assert [name for name in made[0] if "key" in name] == ["public_key"]


def test_a_licence_expires_by_time_alone_and_revocation_outranks_that(seller, buyer):
    product, soon = seller.product(), datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=1)
    license_id, key = seller.license(product, expires_at=soon.isoformat())
    eventually(lambda: buyer.verdict("validate", key) == "EXPIRED")
    assert datetime.datetime.now(datetime.UTC) >= soon
    assert buyer.verdict("activate", key, "laptop") == "EXPIRED"
    assert seats(seller, license_id) == set()
    revoked = seller.call("revoke_license", license_id=license_id, approved=True)
    assert buyer.verdict("validate", key) == "REVOKED"
    assert seller.call("revoke_license", license_id=license_id, approved=True) == revoked


def test_an_expiry_is_a_date_or_a_time_with_an_offset(seller):
    product = seller.product()
    for given, kept in [("2099-03-01", "2099-03-01T00:00:00Z"), ("2099-03-01T09:00:00+02:00", "2099-03-01T07:00:00Z")]:
        assert seller.call("issue_license", product_id=product, expires_at=given)["license"]["expires_at"] == kept
    for given in ["2099-03-01T09:00:00", "2099-02-30", "next year", "", 4102444800]:
        refusal = seller.refusal("issue_license", product_id=product, expires_at=given)
        assert refusal["code"] == "INVALID_ARGUMENTS" and "expires_at" in refusal["message"], given


def test_the_seller_frees_a_seat_and_the_buyer_releases_one(seller, buyer):
    license_id, key = seller.license(max_activations=1)
    assert buyer.verdict("activate", key, "lost") == "VALID"
    assert seller.fetch("POST", f"/licenses/{license_id}/free-seat", {"device_id": "other"}).status == 404
    seller.rest("POST", f"/licenses/{license_id}/free-seat", {"device_id": "lost"})
    assert buyer.verdict("validate", key, "lost") == "NOT_ACTIVATED"
    assert buyer.verdict("activate", key, "new") == "VALID"
    releases = [buyer.verdict("release", typed, "new") for typed in [WRONG_KEY, key, key]]
    assert releases == ["NOT_FOUND", "VALID", "NOT_ACTIVATED"]
    assert seats(seller, license_id) == set()


def test_a_reissued_key_replaces_the_lost_one_and_keeps_the_seats(seller, buyer):
    license_id, lost = seller.license()
    buyer.verdict("activate", lost, "laptop")
    key = seller.rest("POST", f"/licenses/{license_id}/reissue")["license_key"]
    assert [buyer.verdict("validate", typed, "laptop") for typed in [lost, key]] == ["NOT_FOUND", "VALID"]
    seller.rest("POST", f"/licenses/{license_id}/revoke")
    assert seller.fetch("POST", f"/licenses/{license_id}/reissue").status == 409


def test_archiving_stops_new_licences_and_leaves_old_ones_working(seller, buyer):
    stock = seller.stock()
    seller.rest("PATCH", f"/products/{stock['product_id']}", {"status": "archived"})
    assert seller.refusal("issue_license", product_id=stock["product_id"])["code"] == "CONFLICT"
    seller.call("update_store", store_id=stock["store_id"], status="archived")
    assert buyer.verdict("activate", stock["license_key"], "desktop") == "VALID"


def test_usage_counts_attempts_by_product_store_and_day(seller, buyer):
    store = seller.store()
    busy, quiet, elsewhere = seller.product(store), seller.product(store), seller.product()
    for product, attempts in [(busy, 3), (quiet, 1), (elsewhere, 2)]:
        _, key = seller.license(product, max_activations=1)
        for index in range(attempts):
            buyer.verdict("activate", key, f"device{index}")
        buyer.verdict("validate", key)
        buyer.verdict("release", key, "device0")
    for filters, expected in [
        ({}, [3, 6, 3]),
        ({"store_id": store}, [2, 4, 2]),
        ({"product_id": busy}, [1, 3, 2]),
        ({"since": "2020-01-01", "until": "2999-01-01"}, [3, 6, 3]),
        ({"since": "2999-01-01"}, [0, 0, 0]),
        ({"until": "2020-01-01"}, [0, 0, 0]),
    ]:
        usage, counts = seller.call("get_usage", **filters)["usage"], ["validations", "activations", "refused"]
        assert [usage[count] for count in counts] == expected, filters
        assert [sum(day[count] for day in usage["days"]) for count in counts] == expected, filters


def test_wrong_revoked_and_over_limit_attempts_are_events_and_no_others_are(seller, buyer):
    product = seller.product()
    license_id, key = seller.license(product, max_activations=1)
    buyer.verdict("validate", seller.license(product, expires_at="2020-01-01")[1])
    buyer.verdict("validate", key, "first")
    buyer.verdict("activate", key, "first")
    buyer.verdict("activate", key, "second")
    buyer.verdict("activate", WRONG_KEY, "third", product_id=product)
    seller.rest("POST", f"/licenses/{license_id}/revoke")
    buyer.verdict("validate", key, "first")
    assert [(event["code"], event["action"], event["license_id"], event["device_id"]) for event in events(seller)] == [
        ("REVOKED", "validate", license_id, "first"),
        ("NOT_FOUND", "activate", None, "third"),
        ("TOO_MANY_ACTIVATIONS", "activate", license_id, "second"),
    ]
    assert ids(events(seller, license_id=license_id)) == ids(events(seller)[::2])
    assert events(seller, product_id=seller.product()) == []


def test_a_wrong_key_that_names_no_product_is_shown_to_no_other_seller(backend, seller, buyer):
    other = backend.seller()
    seller.store(), other.store()
    buyer.verdict("activate", WRONG_KEY, "somebody's laptop")
    other.call("validate_license", license_key=WRONG_KEY)
    assert (len(events(seller)), len(events(other))) == (0, 1)


def test_a_flood_of_wrong_keys_keeps_the_newest_1000_and_pushes_out_no_other_kind(home):
    backend = Backend(home)
    seller = backend.seller()
    license_id, key = seller.license()
    seller.rest("POST", f"/licenses/{license_id}/revoke")
    backend.buyer.verdict("validate", key, "revoked")
    for index in range(1005):
        backend.buyer.verdict("validate", WRONG_KEY, str(index))
    pages = [seller.rest("GET", "/security-events?limit=200")]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(seller.rest("GET", f"/security-events?limit=200&cursor={cursor}"))
    devices = [event["device_id"] for page in pages for event in page["security_events"]]
    assert devices == [*map(str, range(1004, 4, -1)), "revoked"]
