"""What receipt-log fetches: `did:web` documents, and the pages that parties link to."""

import base64
import json
import shlex

import pytest

from support.delivery_receipts import ONLY, Party, countersigned, lookup, publish, verify
from support.harness import error
from support.outside_servers import Authority
from support.sandboxed import configure

pytestmark = pytest.mark.engines("sqlite", "postgres")

SELLER, BUYER = Party(), Party()
WELL_KNOWN = "/.well-known/did.json"


@pytest.fixture
def site(home, make_origin, tmp_path):
    """An HTTPS server whose CA the home trusts."""
    return make_origin(Authority(tmp_path / "ca.pem").server_context())


@pytest.fixture
def serve(home, site, tmp_path):
    top = f"[network]\nca = '{tmp_path / 'ca.pem'}'"
    return lambda *net: configure(home, top, **{"receipt-log": {"net": list(net)}}).stdio(*ONLY)


@pytest.fixture
def shop(site):
    party = Party(f"did:web:localhost%3A{site.port}")
    show(site, WELL_KNOWN, document(party))
    return party


def show(origin, path, body, status=200):
    body = body if isinstance(body, str) else json.dumps(body)
    origin.routes[path] = lambda handler: handler.answer(body.encode(), status)


def method(party, **members):
    return {"id": party.method, "controller": party.did, "publicKeyMultibase": party.multikey} | members


def document(party, **members):
    return {"id": party.did, "verificationMethod": [method(party)], "assertionMethod": [party.method]} | members


def test_did_web_needs_a_grant_and_the_reason_gives_the_command(home, serve, site, shop):
    server, receipt = serve(), countersigned(shop, BUYER)
    state, reasons = verify(server, receipt)
    assert (state, "network grant" in reasons, site.seen) == ("invalid", True, [])
    home.run(*shlex.split(reasons.split("`")[1])[1:])
    assert home.call("verify_delivery_receipt", {"receipt": receipt}, *ONLY)["structuredContent"]["valid"]


def test_either_party_may_be_a_did_web_with_a_path(serve, site, shop):
    customer = Party(f"{shop.did}:people:ada")
    show(site, "/people/ada/did.json", document(customer))
    assert publish(serve(site.named_url), countersigned(shop, customer))["buyer"] == customer.did


def test_a_did_document_must_assert_with_the_signing_key(serve, site, shop):
    server, receipt = serve(site.named_url), countersigned(shop, BUYER)
    jwk = {"kty": "OKP", "crv": "Ed25519", "x": base64.urlsafe_b64encode(shop.public).decode().rstrip("=")}
    as_jwk = {"id": shop.method, "controller": shop.did, "publicKeyJwk": jwk}
    for members, expected in [
        ({}, "countersigned"),
        ({"verificationMethod": [method(shop, id="#key-1")], "assertionMethod": ["#key-1"]}, "countersigned"),
        ({"verificationMethod": [], "assertionMethod": [method(shop)]}, "countersigned"),
        ({"verificationMethod": [as_jwk]}, "countersigned"),
        ({"assertionMethod": [], "authentication": [shop.method]}, "invalid"),
        ({"verificationMethod": [method(shop, publicKeyMultibase=SELLER.multikey)]}, "invalid"),
        ({"verificationMethod": [method(shop, controller=SELLER.did)]}, "invalid"),
        ({"id": SELLER.did}, "invalid"),
    ]:
        show(site, WELL_KNOWN, document(shop, **members))
        assert verify(server, receipt)[0] == expected, members


def test_a_did_document_that_is_missing_or_moved_is_not_accepted(serve, site, shop):
    server, receipt = serve(site.named_url), countersigned(shop, BUYER)
    show(site, WELL_KNOWN, document(shop), 404)
    assert "404" in verify(server, receipt)[1]
    show(site, "/moved", document(shop))
    site.redirect(WELL_KNOWN, "/moved")
    assert "302" in verify(server, receipt)[1]


def test_a_did_web_needs_a_trusted_certificate(home, site, shop):
    server = configure(home, **{"receipt-log": {"net": [site.named_url]}}).stdio(*ONLY)
    assert "certificate" in verify(server, countersigned(shop, BUYER))[1]


def test_one_key_under_two_dids_is_one_party(serve, site, shop):
    assert "different parties" in verify(serve(site.named_url), countersigned(shop, Party(key=shop.key)))[1]


def test_a_link_is_recorded_in_one_of_four_states(serve, origin, make_origin):
    ungranted = make_origin()
    server = serve(origin.url)
    show(origin, "/seller", f"<p>We are {SELLER.did}.</p>")
    show(origin, "/buyer", BUYER.did)
    show(origin, "/longer", f"{SELLER.did}x")
    show(origin, "/gone", SELLER.did, 404)
    origin.routes["/cut"] = lambda handler: setattr(handler, "close_connection", True)
    origin.redirect("/moved", "/seller")
    origin.redirect("/away", ungranted.url)
    states = {"seller": "match", "moved": "match", "buyer": "mismatch", "longer": "mismatch"}
    states |= {"gone": "unreachable", "cut": "unreachable", "away": "unchecked"}
    links = {f"{origin.url}/{path}": state for path, state in states.items()} | {ungranted.url: "unchecked"}
    for url, state in links.items():
        entry = publish(server, countersigned(SELLER, BUYER), seller_link=url, buyer_link=f"{origin.url}/buyer")
        assert (entry["seller_link"], entry["buyer_link"]["status"]) == ({"url": url, "status": state}, "match")
        assert lookup(server, receipt_id=entry["receipt_id"])["entries"] == [entry]
    assert ungranted.seen == []


def test_a_link_must_be_a_plain_web_address(serve, origin):
    server = serve(origin.url)
    for link in ["javascript:alert(1)", "about us", origin.url.replace("//", "//me:secret@")]:
        arguments = {"receipt": countersigned(SELLER, BUYER), "buyer_link": link}
        assert "`buyer_link`" in error(server.call("publish_delivery_receipt", arguments))["message"]
    assert (lookup(server, seller=SELLER.did)["count"], origin.seen) == (0, [])
