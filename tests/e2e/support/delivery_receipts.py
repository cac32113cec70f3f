"""Signs delivery receipts with `eddsa-jcs-2022`, sharing no code with the plugin that verifies them."""

import hashlib
import json
import uuid

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support.harness import payload

ONLY = ("--only", "receipt-log")
CONTEXT = "https://www.w3.org/ns/credentials/v2"
FILE = hashlib.sha256(b"the delivered file").hexdigest()


def multibase(data):
    number, digits = int.from_bytes(data), ""
    while number:
        number, digit = divmod(number, 58)
        digits = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"[digit] + digits
    return "z" + "1" * (len(data) - len(data.lstrip(b"\0"))) + digits


def digest(value):
    """RFC 8785, as far as these tests go: no floats, and no keys beyond the basic plane."""
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(canonical.encode()).digest()


def without(value, member):
    return {name: item for name, item in value.items() if name != member}


def new_id():
    return f"urn:uuid:{uuid.uuid4()}"


class Party:
    def __init__(self, did=None, key=None):
        self.key = key or Ed25519PrivateKey.generate()
        self.public = self.key.public_key().public_bytes_raw()
        self.multikey = multibase(b"\xed\x01" + self.public)
        self.did = did or f"did:key:{self.multikey}"
        self.method = f"{self.did}#{'key-1' if did else self.multikey}"

    def prove(self, document, **options):
        """A proof over `document` as it stands. An option that is None is left out."""
        defaults = {
            "@context": document["@context"],
            "id": new_id(),
            "type": "DataIntegrityProof",
            "cryptosuite": "eddsa-jcs-2022",
            "created": "2025-01-01T00:00:00Z",
            "verificationMethod": self.method,
            "proofPurpose": "assertionMethod",
        }
        proof = {name: value for name, value in (defaults | options).items() if value is not None}
        return proof | {"proofValue": multibase(self.key.sign(digest(proof) + digest(document)))}

    def sign(self, document, **options):
        """Adds a proof, chained to the last one if there is one."""
        earlier = document.get("proof", [])
        chain = {"previousProof": earlier[-1].get("id")} if earlier else {}
        return document | {"proof": [*earlier, self.prove(document, **chain | options)]}


def claim(seller, buyer, file=FILE, **members):
    return {
        "@context": [CONTEXT],
        "id": new_id(),
        "type": ["VerifiableCredential", "DeliveryReceipt"],
        "issuer": seller.did,
        "validFrom": "2025-01-01T00:00:00Z",
        "credentialSubject": {"id": buyer.did, "fileSha256": file},
    } | members


def countersigned(seller, buyer, file=FILE, **members):
    return buyer.sign(seller.sign(claim(seller, buyer, file, **members)))


def structured(result):
    assert result["structuredContent"] == payload(result)
    return payload(result)


def verify(server, receipt, **arguments):
    """The state, and the reasons as one text."""
    verdict = structured(server.call("verify_delivery_receipt", {"receipt": receipt, **arguments}))
    assert verdict["valid"] == (verdict["state"] == "countersigned") == (not verdict["reasons"])
    return verdict["state"], "; ".join(verdict["reasons"])


def publish(server, receipt, **links):
    return structured(server.call("publish_delivery_receipt", {"receipt": receipt, **links}))


def lookup(server, **arguments):
    return structured(server.call("lookup_delivery_receipt", arguments))
