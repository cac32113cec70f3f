"""sign.mjs, with which sellers and buyers sign, and its download."""

import codecs
import hashlib
import json
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.delivery_receipts import ONLY, Party, claim, countersigned, multibase, verify, without
from support.harness import NODE, ROOT

SCRIPT = ROOT / "plugins/receipt-log/sign.mjs"
ROUTE = "/plugins/receipt-log/sign.mjs"
SELLER, BUYER, OTHER = Party(), Party(), Party()
SAVED_AS = {
    "a BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
}


def pem(key, password=None):
    encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption).decode()


class Machine:
    """A folder with the delivered file, and a party's key if they have one."""

    def __init__(self, folder, party=None):
        self.folder = folder
        folder.mkdir()
        (folder / "file").write_bytes(b"the delivered file")
        if party:
            (folder / "key.pem").write_text(pem(party.key))

    def run(self, *args):
        return subprocess.run([NODE, SCRIPT, *args], cwd=self.folder, capture_output=True, text=True)

    def output(self, *args):
        done = self.run(*args)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def refusal(self, *args):
        done = self.run(*args)
        assert (done.returncode, done.stdout) == (1, "")
        [line] = done.stderr.splitlines()
        return line

    def receive(self, offer):
        """Saves the offer, and returns the arguments that would countersign it."""
        (self.folder / "offer.json").write_text(offer if isinstance(offer, str) else json.dumps(offer))
        return "buy", "file", "offer.json"


@pytest.fixture
def seller(tmp_path):
    return Machine(tmp_path / "seller", SELLER)


@pytest.fixture
def buyer(tmp_path):
    return Machine(tmp_path / "buyer", BUYER)


@pytest.fixture
def newcomer(tmp_path):
    return Machine(tmp_path / "newcomer")


@pytest.fixture(scope="module")
def log(module_home):
    return module_home.stdio(*ONLY)


def test_the_script_is_served_to_anyone_and_nothing_else_is(home):
    home.key("agent")
    server = home.http(*ONLY)
    response = server.fetch("GET", ROUTE)
    assert (response.status, response.body) == (200, SCRIPT.read_bytes())
    assert [server.fetch(method, ROUTE).status for method in ["HEAD", "POST"]] == [200, 405]
    assert server.fetch("GET", "/plugins/receipt-log/stats").status == 401


def test_the_operator_can_close_the_download(home):
    token = home.configure("[plugins.receipt-log]\npublic = []").key("site", "--routes", "receipt-log")
    server = home.http(*ONLY)
    assert [server.fetch("GET", ROUTE, token=each).status for each in [None, token]] == [401, 200]


@pytest.mark.parametrize("args", [(), ("sell", "file", BUYER.did), ("buy", "file", "file")])
def test_only_init_makes_an_identity(newcomer, args):
    assert "node sign.mjs init" in newcomer.refusal(*args)
    assert [path.name for path in newcomer.folder.iterdir()] == ["file"]


@pytest.mark.parametrize("flags, name", [((), "key.pem"), (("--key", "other.pem"), "other.pem")])
def test_init_makes_a_private_key_once(newcomer, flags, name):
    did, path = newcomer.output("init", *flags), newcomer.folder / name
    saved = path.read_bytes()
    assert did == Party(key=serialization.load_pem_private_key(saved, None)).did + "\n"
    assert path.stat().st_mode & 0o777 == 0o600
    assert f"{name} exists already" in newcomer.refusal("init", *flags)
    assert path.read_bytes() == saved and newcomer.output(*flags) == did


def test_help_needs_no_key(newcomer):
    shown = newcomer.output("--help")
    assert all(part in shown for part in ["init", "sell FILE BUYER_DID", "buy FILE OFFER", "--key PATH"])


def test_an_offer_and_its_countersignature_make_a_valid_receipt(seller, buyer, log):
    large = bytes(range(256)) * 1000
    for machine in (seller, buyer):
        (machine.folder / "file").write_bytes(large)
    offer = seller.output("sell", "file", BUYER.did)
    assert verify(log, offer)[0] == "seller-only"
    receipt = buyer.output(*buyer.receive(offer))
    assert verify(log, receipt, file_sha256=hashlib.sha256(large).hexdigest()) == ("countersigned", "")


def test_each_side_works_with_another_implementation(seller, buyer, log):
    assert verify(log, BUYER.sign(json.loads(seller.output("sell", "file", BUYER.did))))[0] == "countersigned"
    offer = SELLER.sign(claim(SELLER, BUYER, issuer={"id": SELLER.did}, name="Étude 🌷"))
    receipt = buyer.output(*buyer.receive(offer | {"proof": offer["proof"][0]}))
    assert verify(log, receipt)[0] == "countersigned"
    assert receipt.isascii() and json.loads(receipt)["name"] == "Étude 🌷"


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_files_work_as_windows_saves_them(seller, buyer, log, encode):
    (seller.folder / "key.pem").write_bytes(encode(pem(SELLER.key)))
    (seller.folder / "buyer.did").write_bytes(did := encode(BUYER.did + "\n"))
    as_a_shell_passes_it = did.replace(b"\0", b"").rstrip(b"\n")
    for named in ["buyer.did", as_a_shell_passes_it]:
        (buyer.folder / "offer.json").write_bytes(encode(seller.output("sell", "file", named)))
        assert verify(log, buyer.output("buy", "file", "offer.json"))[0] == "countersigned"


BAD_COMMANDS = {
    "no buyer": (["sell", "file"], "BUYER_DID"),
    "an empty buyer": (["sell", "file", ""], "no buyer"),
    "an address for a buyer": (["sell", "file", "buyer@example.com"], "not an Ed25519 did:key"),
    "a DID cut short": (["sell", "file", BUYER.did[:-1]], "not an Ed25519 did:key"),
    "a DID with a fragment": (["sell", "file", BUYER.method], "not an Ed25519 did:key"),
    "a key of another kind": (["sell", "file", "did:key:" + multibase(b"\xec\x01" + BUYER.public)], "not an Ed25519"),
    "a DID of another method": (["sell", "file", "did:example:1"], "not an Ed25519 did:key"),
    "the seller's own DID": (["sell", "file", SELLER.did], "your own"),
    "a missing file": (["sell", "absent", BUYER.did], "cannot read absent: no such file"),
    "a folder": (["sell", ".", BUYER.did], "cannot read ."),
    "no offer": (["buy", "file"], "OFFER"),
    "a missing offer": (["buy", "file", "absent"], "cannot read absent"),
    "an unknown command": (["sel", "file", BUYER.did], "--help"),
    "an unknown option": (["--force"], "--help"),
    "a key with no path": (["--key"], "--key PATH"),
    "a path without its option": (["init", "other.pem"], "--key PATH"),
    "a key in a missing folder": (["init", "--key", "absent/key.pem"], "cannot write absent/key.pem"),
}


@pytest.mark.parametrize("args, words", BAD_COMMANDS.values(), ids=BAD_COMMANDS)
def test_a_bad_command_is_refused_in_one_line(seller, args, words):
    assert words in seller.refusal(*args)


@pytest.mark.parametrize(
    "contents",
    ["", "hello", pem(SELLER.key, b"secret"), pem(ec.generate_private_key(ec.SECP256R1()))],
    ids=["empty", "text", "encrypted", "P-256"],
)
def test_an_unusable_key_is_named_and_left_alone(seller, contents):
    (seller.folder / "key.pem").write_text(contents)
    assert "key.pem is not an unencrypted Ed25519" in seller.refusal()
    assert (seller.folder / "key.pem").read_text() == contents


CLAIM = claim(SELLER, BUYER)
OFFER = SELLER.sign(CLAIM)
BAD_OFFERS = {
    "no buyer": (SELLER.sign(CLAIM | {"credentialSubject": without(CLAIM["credentialSubject"], "id")}), "no buyer"),
    "no subject": (SELLER.sign(without(CLAIM, "credentialSubject")), "no buyer"),
    "another buyer": (SELLER.sign(claim(SELLER, OTHER)), "another buyer"),
    "another file": (SELLER.sign(claim(SELLER, BUYER, "ab" * 32)), "another file"),
    "countersigned": (countersigned(SELLER, BUYER), "already countersigned"),
    "unsigned": (CLAIM, "no seller's proof"),
    "a proof with no id": (SELLER.sign(CLAIM, id=None), "no seller's proof with an id"),
    "altered": (OFFER | {"price": 1}, "does not verify"),
    "signed by another": (OTHER.sign(CLAIM), "does not verify"),
    "signed in the seller's name": (OTHER.sign(CLAIM, verificationMethod=SELLER.method), "does not verify"),
    "signed for another purpose": (SELLER.sign(CLAIM, proofPurpose="authentication"), "does not verify"),
    "a garbled signature": (OFFER | {"proof": OFFER["proof"][0] | {"proofValue": "z0"}}, "does not verify"),
    "from the buyer": (BUYER.sign(claim(BUYER, BUYER)), "both the seller and the buyer"),
    "no issuer": (SELLER.sign(without(CLAIM, "issuer")), "issuer"),
    "another kind of credential": (SELLER.sign(CLAIM | {"type": ["VerifiableCredential"]}), "not an offer"),
    "a repeated key": ('{"issuer": "did:web:example.com", ' + json.dumps(OFFER)[1:], "repeats a key"),
    "null": ("null", "not an offer"),
    "empty": ("", "not JSON"),
}


@pytest.mark.parametrize("offer, words", BAD_OFFERS.values(), ids=BAD_OFFERS)
def test_a_bad_offer_is_not_countersigned(buyer, offer, words):
    assert words in buyer.refusal(*buyer.receive(offer))


def test_a_did_web_party_is_taken_with_a_note_that_its_proof_is_unchecked(seller, buyer):
    shop = Party("did:web:shop.example.com")
    assert json.loads(seller.output("sell", "file", shop.did))["credentialSubject"]["id"] == shop.did
    done = buyer.run(*buyer.receive(shop.sign(claim(shop, BUYER))))
    assert (done.returncode, len(json.loads(done.stdout)["proof"])) == (0, 2)
    assert "cannot be checked offline" in done.stderr
