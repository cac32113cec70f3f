"""What makes a delivery receipt countersigned, seller-only or invalid."""

import json
import subprocess

import pytest

from support.delivery_receipts import (
    CONTEXT,
    FILE,
    ONLY,
    Party,
    claim,
    countersigned,
    multibase,
    new_id,
    verify,
    without,
)
from support.harness import NODE, ROOT, error

pytestmark = pytest.mark.engines("sqlite", "postgres")

SELLER, BUYER, STRANGER = Party(), Party(), Party()
CLAIM = claim(SELLER, BUYER, name='Étude "№ 1" \\ 🌷\n', order={"lines": [1, True, None]})
OFFERED = SELLER.sign(CLAIM)
RECEIPT = BUYER.sign(OFFERED)
VALID = ("countersigned", "")


@pytest.fixture(scope="module")
def server(module_home):
    return module_home.stdio(*ONLY)


def alterations(value):
    """`value` with each member or item in turn changed, removed or added."""
    if isinstance(value, dict):
        yield value | {"added": 1}
        for name, member in value.items():
            yield without(value, name)
            yield from (value | {name: altered} for altered in alterations(member))
    elif isinstance(value, list):
        yield [*value, "added"]
        for index, item in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], altered, *value[index + 1 :]] for altered in alterations(item))
    else:
        yield value[:-1] + ("2" if value[-1] == "1" else "1") if isinstance(value, str) else 2


def signed_elsewhere(document):
    command = [NODE, ROOT / "tests/clients/sign-receipt.js"]
    return json.loads(subprocess.check_output(command, input=json.dumps(document), text=True))


@pytest.mark.parametrize(
    "receipt",
    [
        pytest.param(RECEIPT, id="an object"),
        pytest.param(json.dumps(RECEIPT, ensure_ascii=False), id="text"),
        pytest.param("\ufeff" + json.dumps(RECEIPT, indent=2, sort_keys=True).replace("\n", "\r\n"), id="saved again"),
        pytest.param(countersigned(SELLER, BUYER, FILE.upper()), id="an upper-case hash"),
        pytest.param(countersigned(SELLER, BUYER, issuer={"id": SELLER.did, "name": "Shop"}), id="an issuer object"),
        pytest.param(BUYER.sign(OFFERED, previousProof=[OFFERED["proof"][0]["id"]]), id="previousProof as a list"),
        pytest.param(BUYER.sign(OFFERED, id=None, created=None, **{"@context": None}), id="a bare proof"),
    ],
)
def test_a_countersigned_receipt_is_valid(server, receipt):
    assert verify(server, receipt) == VALID


@pytest.mark.parametrize("proof", [OFFERED["proof"], OFFERED["proof"][0]], ids=["in a list", "alone"])
def test_the_sellers_proof_alone_is_not_valid(server, proof):
    assert verify(server, CLAIM | {"proof": proof}) == ("seller-only", "the buyer has not countersigned")


def test_the_file_is_compared_in_either_case(server):
    assert verify(server, RECEIPT, file_sha256=FILE) == verify(server, RECEIPT, file_sha256=FILE.upper()) == VALID
    state, reasons = verify(server, RECEIPT, file_sha256="0" * 64)
    assert (state, "another file" in reasons) == ("invalid", True)
    for arguments in [{"file_sha256": "abc"}, {"fileSha256": FILE}]:
        refusal = error(server.call("verify_delivery_receipt", {"receipt": RECEIPT, **arguments}))
        assert next(iter(arguments)) in refusal["message"]


def test_altering_any_signed_field_fails(server):
    altered = [receipt for receipt in alterations(RECEIPT) if receipt != OFFERED]
    assert len(altered) > 70
    assert [receipt for receipt in altered if verify(server, receipt)[0] != "invalid"] == []


def test_a_sellers_proof_by_digital_bazaars_library_verifies_and_can_be_countersigned(server):
    offered = signed_elsewhere(CLAIM)
    assert verify(server, offered)[0] == "seller-only"
    assert verify(server, BUYER.sign(offered | {"proof": [offered["proof"]]})) == VALID
    assert {verify(server, receipt)[0] for receipt in alterations(offered)} == {"invalid"}


def test_numbers_and_key_order_are_canonical_as_in_digital_bazaars_library(server):
    awkward = {"numbers": [19.99, 1e21, 1e-7, -0.0, 5.0, 333333333.33333329], "\U0001f337": 1, "\ufb33": 2}
    assert verify(server, signed_elsewhere(CLAIM | awkward))[0] == "seller-only"


def by_both(**members):
    return countersigned(SELLER, BUYER, **members)


UNCHAINED = BUYER.prove(CLAIM, previousProof=OFFERED["proof"][0]["id"])
# The neutral point as a key accepts this signature over any message, unless the verifier is strict.
WEAK_KEY = multibase(b"\xed\x01\x01" + bytes(31))
WEAK = claim(SELLER, BUYER, issuer=f"did:key:{WEAK_KEY}")
WEAK_PROOF = SELLER.prove(WEAK, verificationMethod=f"did:key:{WEAK_KEY}#{WEAK_KEY}")
INVALID = {
    "unsigned": (CLAIM, "`proof`"),
    "a stranger as seller": (BUYER.sign(STRANGER.sign(CLAIM)), "seller's proof fails: its key does not belong"),
    "a stranger as buyer": (STRANGER.sign(OFFERED), "buyer's proof fails: its key does not belong"),
    "a stranger's key under the buyer's DID": (
        STRANGER.sign(OFFERED, verificationMethod=f"{BUYER.did}#{STRANGER.multikey}"),
        "buyer's proof",
    ),
    "a stranger naming the buyer's key": (STRANGER.sign(OFFERED, verificationMethod=BUYER.method), "signature"),
    "the seller twice": (SELLER.sign(OFFERED), "buyer's proof"),
    "the buyer first": (SELLER.sign(BUYER.sign(CLAIM)), "seller's proof"),
    "one party": (countersigned(SELLER, SELLER), "different parties"),
    "three proofs": (STRANGER.sign(RECEIPT), "`proof`"),
    "no chain": (BUYER.sign(OFFERED, previousProof=None), "previousProof"),
    "chained elsewhere": (BUYER.sign(OFFERED, previousProof=new_id()), "previousProof"),
    "nothing to chain to": (BUYER.sign(SELLER.sign(CLAIM, id=None)), "previousProof"),
    "the seller's proof not covered": (CLAIM | {"proof": [*OFFERED["proof"], UNCHAINED]}, "buyer's proof"),
    "another purpose": (BUYER.sign(OFFERED, proofPurpose="authentication"), "proofPurpose"),
    "another suite": (BUYER.sign(OFFERED, cryptosuite="eddsa-rdfc-2022"), "cryptosuite"),
    "an expired proof": (BUYER.sign(OFFERED, expires="2025-01-02T00:00:00Z"), "expires"),
    "a weak key": (WEAK | {"proof": WEAK_PROOF | {"proofValue": multibase(b"\x01" + bytes(63))}}, "seller's proof"),
    "another DID method": (countersigned(Party("did:example:shop"), BUYER), "neither a did:key nor a did:web"),
    "another type": (by_both(type=["VerifiableCredential"]), "`type`"),
    "another context": (by_both(**{"@context": ["urn:other", CONTEXT]}), "`@context`"),
    "no UUID": (by_both(id="urn:uuid:7"), "`id`"),
    "no DID": (by_both(issuer="shop"), "`issuer`"),
    "a short hash": (by_both(file=FILE[:-1]), "fileSha256"),
    "expired": (by_both(validUntil="2025-01-02T00:00:00Z"), "validUntil"),
    "not yet in force": (by_both(validFrom="2999-01-01T00:00:00Z"), "future"),
    "a repeated key": ('{"issuer":"did:key:other",' + json.dumps(RECEIPT)[1:], "repeats a key"),
    "an inexact integer": (by_both(price=2**53 + 1), "too large"),
    "too long": (by_both(name="x" * 70_000), "64 KiB"),
    "not JSON": ("{", "not JSON"),
    "not an object": ("[]", "not a JSON object"),
    "deeply nested": ("[" * 30_000, "not JSON"),
}


@pytest.mark.parametrize("case", INVALID)
def test_an_invalid_receipt_gets_its_reason(server, case):
    receipt, reason = INVALID[case]
    state, reasons = verify(server, receipt)
    assert state == "invalid"
    assert reason in reasons


def test_the_descriptions_are_those_of_the_data_file(server):
    texts = json.loads((ROOT / "plugins/receipt-log/descriptions.json").read_text())
    served = {}
    for name, tool in server.tools().items():
        if not name.startswith("yard-"):
            arguments = tool["inputSchema"].get("properties", {})
            served |= {name: tool["description"]} | {key: schema["description"] for key, schema in arguments.items()}
    assert served == texts
