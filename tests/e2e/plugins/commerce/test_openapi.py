"""The commerce API does what its OpenAPI file says."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.commerce_sellers import API
from support.harness import ROOT

pytestmark = pytest.mark.engines("sqlite", "postgres")

FILE = ROOT / "plugins/commerce/openapi.json"


def test_the_host_serves_the_file(buyer):
    assert buyer.rest("GET", "/public/openapi.json") == json.loads(FILE.read_text())


def operations_that_succeeded(events):
    for line in events.read_text().splitlines():
        recorder = json.loads(line).get("ScenarioFinished", {}).get("recorder", {})
        for case, exchange in recorder.get("interactions", {}).items():
            if (exchange.get("response") or {}).get("status_code") in (200, 201):
                sent = recorder["cases"][case]["value"]
                yield sent["method"].lower(), sent["path"]


def test_schemathesis_finds_nothing_and_gets_into_every_operation(backend, seller, tmp_path):
    stock = seller.stock()
    # The run reissues and shortens the stock's licence, and a revoked one can change no more.
    (_, key), (to_revoke, _) = (seller.license(stock["product_id"]) for _ in range(2))
    real_ids = "\n".join(f'{name} = "{value}"' for name, value in stock.items() if name.endswith("_id"))
    (tmp_path / "schemathesis.toml").write_text(f"""
        [dictionaries]
        keys.values = ["{key}"]
        devices.values = ["laptop"]

        [parameters]
        {real_ids}
        "body.license_key" = {{ dictionary = "keys" }}
        "body.device_id" = {{ dictionary = "devices" }}

        [[operations]]
        include-operation-id = "revoke_license"
        parameters = {{ license_id = "{to_revoke}" }}
    """)
    done = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", FILE, "--url", backend.server.origin + API, "--header", f"Authorization: Bearer {seller.token}"),
            *("--seed", "1", "--max-examples", "10", "--no-shrink", "--suppress-health-check", "too_slow"),
            *("--report-ndjson-path", "events.ndjson"),
            # PostgreSQL cannot store a NUL, so there it is refused.
            *(["--generation-allow-x00", "false"] if backend.home.engine == "postgres" else []),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    paths = json.loads(FILE.read_text())["paths"]
    succeeded = set(operations_that_succeeded(tmp_path / "events.ndjson"))
    assert succeeded == {(method, path) for path in paths for method in paths[path]}
    assert seller.call("get_usage")["usage"]["validations"] > 0
