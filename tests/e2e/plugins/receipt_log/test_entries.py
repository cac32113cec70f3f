"""Publishing to the log, finding entries, and its counts."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.delivery_receipts import (
    FILE,
    ONLY,
    Party,
    claim,
    countersigned,
    lookup,
    new_id,
    publish,
    structured,
    verify,
)
from support.harness import error
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

SELLER, BUYER, OTHER = Party(), Party(), Party()
OTHER_FILE = "ab" * 32


@pytest.fixture
def server(home):
    return home.stdio(*ONLY)


def stats(server):
    return structured(server.call("log_stats"))


def refusal(server, receipt):
    return error(server.call("publish_delivery_receipt", {"receipt": receipt}))


def positions(page):
    assert page["count"] == len(page["entries"])
    return [entry["position"] for entry in page["entries"]]


def test_an_entry_keeps_a_receipt_that_still_verifies_after_a_restart(home, server):
    receipt = countersigned(SELLER, BUYER, FILE.upper(), name="Étude 🌷")
    entry = publish(server, receipt)
    expected = {"position": 1, "receipt_id": receipt["id"], "seller": SELLER.did, "buyer": BUYER.did}
    assert entry.items() >= (expected | {"file_sha256": FILE, "receipt": receipt, "seller_link": None}).items()
    server.stop()
    restarted = home.stdio(*ONLY)
    assert lookup(restarted, receipt_id=receipt["id"]) == {"entries": [entry], "count": 1}
    assert verify(restarted, entry["receipt"])[0] == "countersigned"


def test_only_a_countersigned_receipt_is_published(server):
    assert refusal(server, SELLER.sign(claim(SELLER, BUYER)))["code"] == "SELLER_ONLY"
    assert refusal(server, countersigned(SELLER, BUYER) | {"id": new_id()})["code"] == "INVALID_RECEIPT"
    assert stats(server) == {"receipts": 0, "sellers": 0, "buyers": 0, "pairs": 0}


def test_publishing_again_gives_the_same_entry(server):
    document = claim(SELLER, BUYER)
    receipt, signed_again = (BUYER.sign(SELLER.sign(document)) for _ in range(2))
    entry = publish(server, receipt)
    assert publish(server, receipt) == publish(server, signed_again) == entry
    assert publish(server, receipt, seller_link="http://127.0.0.1:1/later") == entry
    assert stats(server)["receipts"] == 1


def test_processes_that_publish_at_once_make_one_entry(home):
    servers, receipts = [home.stdio(*ONLY) for _ in range(3)], [countersigned(SELLER, BUYER) for _ in range(5)]
    for server in servers:
        stats(server)
    with ThreadPoolExecutor() as pool:
        first, *rest = pool.map(lambda server: [publish(server, receipt) for receipt in receipts], servers)
    assert rest == [first, first]
    assert stats(servers[0]) == {"receipts": 5, "sellers": 1, "buyers": 1, "pairs": 1}


def test_nobody_can_squat_on_an_id_or_displace_a_receipt(server):
    id = new_id()
    squatter = publish(server, countersigned(OTHER, BUYER, id=id))
    genuine = publish(server, countersigned(SELLER, BUYER, id=id))
    assert refusal(server, countersigned(OTHER, BUYER, id=id, issuer=SELLER.did))["code"] == "INVALID_RECEIPT"
    for same_id in [id, "urn:uuid:" + id[9:].upper()]:
        assert refusal(server, countersigned(SELLER, BUYER, OTHER_FILE, id=same_id))["code"] == "CONFLICT"
    assert lookup(server, receipt_id=id)["entries"] == [squatter, genuine]
    assert lookup(server, receipt_id=id, seller=SELLER.did)["entries"] == [genuine]


def test_a_lookup_matches_all_that_it_is_given(server):
    deliveries = [(SELLER, BUYER, FILE), (SELLER, OTHER, OTHER_FILE), (OTHER, BUYER, FILE)]
    id, *_ = [publish(server, countersigned(*delivery))["receipt_id"] for delivery in deliveries]
    for arguments, expected in [
        ({"receipt_id": id.upper()}, [1]),
        ({"receipt_id": id.removeprefix("urn:uuid:")}, [1]),
        ({"file_sha256": FILE.upper()}, [1, 3]),
        ({"seller": SELLER.did}, [1, 2]),
        ({"seller": SELLER.did, "file_sha256": FILE}, [1]),
        ({"seller": OTHER.did, "receipt_id": id}, []),
        ({"seller": BUYER.did}, []),
        ({"buyer": BUYER.did}, [1, 3]),
        ({"buyer": f"{OTHER.did}\r\n"}, [2]),
        ({"buyer": BUYER.did, "seller": OTHER.did}, [3]),
        ({"buyer": BUYER.did, "file_sha256": OTHER_FILE}, []),
        ({"buyer": SELLER.did}, []),
        ({"seller": "' OR 1=1 --"}, []),
    ]:
        assert positions(lookup(server, **arguments)) == expected, arguments


def test_an_unusable_lookup_is_named(server):
    for arguments, named in [
        ({}, "at least one"),
        ({"file_sha256": "abc"}, "file_sha256"),
        ({"seller": SELLER.did, "cursor": "next"}, "cursor"),
        ({"seller": SELLER.did, "customer": BUYER.did}, "customer"),
    ]:
        assert named in error(server.call("lookup_delivery_receipt", arguments))["message"]


def test_a_lookup_is_paged(server):
    for _ in range(102):
        publish(server, countersigned(SELLER, BUYER))
    assert [lookup(server, seller=SELLER.did, limit=limit)["count"] for limit in [0, 7, 1000]] == [1, 7, 100]
    assert positions(lookup(server, seller=SELLER.did, offset=100)) == [101, 102]
    pages = [lookup(server, seller=SELLER.did)]
    while cursor := pages[-1].get("next_cursor"):
        pages.append(lookup(server, seller=SELLER.did, cursor=cursor))
    assert list(map(positions, pages)) == [list(range(1, 51)), list(range(51, 101)), [101, 102]]
    assert "next_cursor" not in lookup(server, seller=SELLER.did, offset=52)
    assert lookup(server, buyer=BUYER.did, cursor=pages[0]["next_cursor"]) == pages[1]


def test_stats_count_distinct_parties_and_pairs(server):
    for seller, buyer in [(SELLER, BUYER), (SELLER, BUYER), (SELLER, OTHER), (BUYER, SELLER), (BUYER, OTHER)]:
        publish(server, countersigned(seller, buyer))
    assert stats(server) == {"receipts": 5, "sellers": 2, "buyers": 3, "pairs": 4}


def test_the_database_itself_refuses_to_change_an_entry(home, server):
    publish(server, countersigned(SELLER, BUYER))
    emptying = ["TRUNCATE entries"] if home.engine == "postgres" else []
    for statement in ["DELETE FROM entries", "UPDATE entries SET buyer = ''", *emptying]:
        with pytest.raises((sqlite3.IntegrityError, psycopg.DatabaseError), match="append-only"):
            home.database("receipt-log").execute(statement)


def test_the_stats_route_needs_a_route_key_until_it_is_public(home, make_home):
    path = "/plugins/receipt-log/stats"
    ordinary, routes = home.key("agent"), home.key("site", "--routes", "receipt-log")
    server = home.http(*ONLY)
    server.call("publish_delivery_receipt", {"receipt": countersigned(SELLER, BUYER)}, token=ordinary)
    assert [server.fetch("GET", path, token=token).status for token in [None, ordinary]] == [401, 403]
    answer = server.fetch("GET", path, token=routes)
    assert answer.json() == {"receipts": 1, "sellers": 1, "buyers": 1, "pairs": 1}
    assert answer.headers["Content-Type"] == "application/json"
    assert server.fetch("POST", path, token=routes).status == 405
    assert server.fetch("GET", path + "/more", token=routes).status == 404

    public = configure(make_home(), **{"receipt-log": {"public": ["/stats"]}})
    public.key("agent")
    assert public.http(*ONLY).fetch("GET", path).json()["receipts"] == 0
