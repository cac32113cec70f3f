"""Paging and filters, which work alike in each of commerce's lists."""

import itertools

import pytest

from support.commerce_sellers import WRONG_KEY, ids

pytestmark = pytest.mark.engines("sqlite", "postgres")

KINDS = ["stores", "products", "licenses", "donations", "feedback", "security_events"]


def maker(seller, kind):
    """A function that adds one object to that list."""
    if kind == "stores":
        return seller.store
    store, references = seller.store(), map(str, itertools.count())
    seller.call("configure_feedback", store_id=store)
    product = kind == "licenses" and seller.product(store)
    return {
        "products": lambda: seller.product(store),
        "licenses": lambda: seller.license(product),
        "donations": lambda: seller.donation(store, next(references)),
        "feedback": lambda: seller.feedback(store),
        "security_events": lambda: seller.verdict("validate", WRONG_KEY),
    }[kind]


def listed(seller, kind, **filters):
    return seller.call(f"list_{kind}", **filters)[kind]


@pytest.mark.parametrize("kind", KINDS)
def test_pages_hold_each_object_once_newest_first_while_more_are_added(seller, kind):
    make = maker(seller, kind)
    for _ in range(6):
        make()
    whole, pages = listed(seller, kind), [seller.call(f"list_{kind}", limit=2)]
    while cursor := pages[-1]["next_cursor"]:
        make()
        pages.append(seller.call(f"list_{kind}", limit=2, cursor=cursor))
    assert [page[kind] for page in pages] == [whole[:2], whole[2:4], whole[4:]]
    assert listed(seller, kind)[2:] == whole


@pytest.mark.parametrize("kind", KINDS)
def test_since_includes_its_moment_and_until_does_not(seller, kind):
    make = maker(seller, kind)
    for _ in range(4):
        make()
    whole = listed(seller, kind)
    period = {"since": whole[2]["created_at"], "until": whole[0]["created_at"]}
    assert listed(seller, kind, **period) == whole[1:3]
    cursor = seller.call(f"list_{kind}", **period, limit=1)["next_cursor"]
    assert seller.call(f"list_{kind}", **period, cursor=cursor) == {kind: [whole[2]], "next_cursor": None}


@pytest.mark.parametrize(
    ("kind", "usual", "changed"),
    [
        ("stores", "active", "archived"),
        ("products", "active", "archived"),
        ("donations", "received", "refunded"),
        ("feedback", "new", "read"),
    ],
)
def test_a_status_picks_out_its_objects(seller, kind, usual, changed):
    make = maker(seller, kind)
    first, second = make(), make()
    seller.rest("PATCH", f"/{kind}/{first}", {"status": changed})
    assert [ids(listed(seller, kind, status=status)) for status in [changed, usual]] == [[first], [second]]


def test_licence_filters_combine(seller):
    stores = [seller.store(), seller.store()]
    products, made = [seller.product(store) for store in stores], []
    ends = [("active", None), ("active", "2999-01-01"), ("expired", "2020-01-01"), ("revoked", "2020-01-01")]
    for product, (status, end), customer in itertools.product(products, ends, "ab"):
        license_id, _ = seller.license(product, expires_at=end, customer=customer, payment_ref=f"pay_{len(made) % 3}")
        if status == "revoked":
            seller.rest("POST", f"/licenses/{license_id}/revoke")
        made.insert(0, seller.rest("GET", f"/licenses/{license_id}")["license"])
        assert made[0]["status"] == status
    for parts in itertools.product(
        [{}, {"store_id": stores[0]}, {"product_id": products[1]}],
        [{}, {"status": "active"}, {"status": "expired"}, {"status": "revoked"}],
        [{}, {"customer": "a"}, {"payment_ref": "pay_1"}, {"customer": "b", "payment_ref": "pay_0"}],
    ):
        filters = parts[0] | parts[1] | parts[2]
        assert listed(seller, "licenses", **filters) == [each for each in made if filters.items() <= each.items()]


def test_a_store_narrows_each_list(seller):
    stock, _ = seller.stock(), seller.stock()
    for kind in ["products", "licenses", "donations", "feedback"]:
        assert ids(listed(seller, kind, store_id=stock["store_id"])) == [stock[f"{kind.removesuffix('s')}_id"]]


def test_an_events_status_is_its_code(seller):
    _, key = seller.license(max_activations=1)
    for typed, device in [(key, "first"), (key, "second"), (WRONG_KEY, "third")]:
        seller.verdict("activate", typed, device)
    for status, devices in [("TOO_MANY_ACTIVATIONS", ["second"]), ("NOT_FOUND", ["third"]), ("REVOKED", [])]:
        assert [event["device_id"] for event in listed(seller, "security_events", status=status)] == devices


def test_a_page_holds_50_by_default(seller):
    for _ in range(51):
        seller.rest("POST", "/stores", {"name": "Tulip"})
    assert [len(listed(seller, "stores", **filters)) for filters in [{}, {"limit": 200}]] == [50, 51]


def test_a_bad_filter_is_refused_by_name(seller):
    wrong = [("limit", 0), ("limit", 201), ("cursor", "next"), ("status", "gone"), ("since", "today"), ("colour", "a")]
    for name, value in wrong:
        by_rest = seller.fetch("GET", f"/licenses?{name}={value}").json()["error"]
        for refusal in [by_rest, seller.refusal("list_licenses", **{name: value})]:
            assert refusal["code"] == "INVALID_ARGUMENTS" and name in refusal["message"], refusal
