"""The examples of docs/receipt-log.md."""

import json
import os
import shutil
import subprocess

import pytest
from delivery_receipts import ONLY, lookup, verify
from doc_blocks import blocks, run_script
from engine_homes import engine_fixture  # noqa: F401
from harness import NODE

PAGE = "docs/receipt-log.md"
BUYER_KEY, SELLING, BUYING, PUBLISHING, GRANTING = blocks(PAGE, "sh")


@pytest.fixture
def run(home, tmp_path):
    """Runs a script on the seller's or the buyer's machine, each of which has the file and the page's signer."""
    for party in ["seller", "buyer"]:
        (tmp_path / party).mkdir()
        (tmp_path / party / "sign.mjs").write_text(blocks(PAGE, "js")[0])
        (tmp_path / party / "report.pdf").write_bytes(b"%PDF")
    return lambda party, script: run_script(f'PATH="{NODE.parent}{os.pathsep}$PATH"\n{script}', home, tmp_path / party)


@pytest.fixture
def offer(run, tmp_path):
    run("buyer", BUYER_KEY)
    shutil.copy(tmp_path / "buyer/buyer.did", tmp_path / "seller")
    run("seller", SELLING)
    return shutil.copy(tmp_path / "seller/offer.json", tmp_path / "buyer")


def test_two_parties_sign_apart_and_publish(home, run, offer, tmp_path):
    server = home.stdio(*ONLY)
    assert verify(server, (tmp_path / "buyer/offer.json").read_text())[0] == "seller-only"
    run("buyer", BUYING + PUBLISHING)
    receipt = json.loads((tmp_path / "buyer/receipt.json").read_text())
    assert [entry["receipt"] for entry in lookup(server, seller=receipt["issuer"])["entries"]] == [receipt]


def test_the_buyers_script_refuses_another_file(run, offer, tmp_path):
    (tmp_path / "buyer/report.pdf").write_bytes(b"something else")
    command = [NODE, "sign.mjs", "buy", "report.pdf", offer]
    done = subprocess.run(command, cwd=tmp_path / "buyer", capture_output=True, text=True)
    assert (done.returncode, done.stdout, "another file" in done.stderr) == (1, "", True)


def test_the_grant_is_accepted(home, run):
    run("seller", GRANTING)
    assert "shop.example.com" in home.run("inspect", "receipt-log").stdout


def test_the_public_log_verifies_for_anyone_but_does_not_publish(home):
    server = home.configure(blocks(PAGE, "toml")[0]).http(*ONLY)
    assert sorted(server.tools()) == ["log_stats", "lookup_delivery_receipt", "verify_delivery_receipt"]
    assert server.fetch("GET", "/plugins/receipt-log/stats").json()["receipts"] == 0
