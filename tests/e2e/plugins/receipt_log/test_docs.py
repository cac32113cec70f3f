"""The examples of docs/reference/receipt-log.md."""

import json
import os
import shutil

import pytest

from support.delivery_receipts import ONLY, structured
from support.doc_blocks import blocks, run_script
from support.harness import NODE

pytestmark = pytest.mark.engines("sqlite", "postgres")

PAGE = "docs/reference/receipt-log.md"
SITE = "https://log.example.com"
DOWNLOAD, INIT, BUYER_DID, SELLING, BUYING, PUBLISHING, GRANTING = blocks(PAGE, "sh")


@pytest.fixture
def run(home, tmp_path):
    """Runs a script on the seller's or the buyer's machine."""
    path = f'PATH="{NODE.parent}{os.pathsep}$PATH"'
    return lambda party, script: run_script(f"{path}\n{script}", home, tmp_path / party, {"no_proxy": "127.0.0.1"})


def test_two_parties_download_the_script_sign_apart_and_publish(home, run, tmp_path):
    assert SITE in DOWNLOAD
    download, dids = DOWNLOAD.replace(SITE, home.http(*ONLY).origin), []
    for party in ["seller", "buyer"]:
        dids.append(run(party, download + INIT).strip())
        (tmp_path / party / "report.pdf").write_bytes(b"%PDF")
    run("buyer", BUYER_DID)
    shutil.copy(tmp_path / "buyer/buyer.did", tmp_path / "seller")
    run("seller", SELLING)
    shutil.copy(tmp_path / "seller/offer.json", tmp_path / "buyer")

    verdict, entry, page = (structured(json.loads(line)) for line in run("buyer", BUYING + PUBLISHING).splitlines())
    assert verdict["valid"] and page["entries"] == [entry]
    assert [entry["seller"], entry["buyer"]] == dids
    assert entry["receipt"] == json.loads((tmp_path / "buyer/receipt.json").read_text())


def test_the_grant_is_accepted(home, run):
    run("seller", GRANTING)
    assert "shop.example.com" in home.run("inspect", "receipt-log").stdout


def test_the_public_log_verifies_for_anyone_but_does_not_publish(home):
    server = home.configure(blocks(PAGE, "toml")[0]).http(*ONLY)
    assert sorted(server.tools()) == ["log_stats", "lookup_delivery_receipt", "verify_delivery_receipt"]
    assert server.fetch("GET", "/plugins/receipt-log/stats").json()["receipts"] == 0
    assert server.fetch("GET", "/plugins/receipt-log/sign.mjs").status == 200
