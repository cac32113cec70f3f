"""Artifacts with a second layer, which holds a policy in Wassette's format."""

import json

import pytest

from support.harness import guest, text
from support.oci_registry import MANIFEST, WASM_CONFIG, add_config, wasm_config

COMMAND = guest("command")
POLICY = """\
version: "1.0"
permissions:
  network:
    allow:
      - host: "api.example.com"
      - cidr: "10.0.0.0/8"
    deny:
      - host: "bad.example.com"
  storage:
    allow:
      - uri: "fs://notes/**"
        access: ["read", "write"]
  environment:
    allow:
      - key: "REGION"
"""


def publish(repository, policy, config_type=WASM_CONFIG, component_type="application/wasm"):
    layers = [
        repository.blob(COMMAND, component_type),
        repository.blob(policy.encode(), "application/vnd.wasm.policy.v1+yaml"),
    ]
    config = repository.blob(wasm_config(COMMAND), config_type)
    repository.put("1", {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})


@pytest.mark.parametrize(
    ("policy", "types"),
    [
        (POLICY, ()),
        ("\ufeff" + POLICY.replace("\n", "\r\n"), ()),
        (POLICY, ("application/vnd.oci.image.config.v1+json", "application/vnd.wasm.component.v1")),
    ],
    ids=["plain", "saved on Windows", "other types"],
)
def test_a_policy_is_shown_as_wants_and_grants_nothing(home, repository, policy, types):
    publish(repository, policy, *types)
    printed = home.run("install", repository.source, "--name", "far").stdout
    for want in ["toolyard grant far net api.example.com", "--guest /notes --write", "env REGION", "10.0.0.0/8"]:
        assert want in printed
    assert "bad.example.com" not in printed and home.settings()["plugins"]["far"].keys() == {"source", "digest"}
    assert json.loads(home.run("inspect", "far", "--json").stdout)["wants"]["env"] == ["REGION"]
    add_config(home, 'env = { REGION = "north" }')
    assert text(home.call("far-read", {"steps": [["env", "REGION"]]})) == "north"


def test_an_update_whose_policy_wants_more_is_held(home, repository):
    publish(repository, POLICY)
    home.run("install", repository.source, "--name", "far")
    before = home.config_text()
    publish(repository, POLICY.replace("api.example.com", "other.example.com"))
    assert "other.example.com" in home.run("update", "far", check=False).stdout
    assert home.config_text() == before


def test_a_policy_that_cannot_be_read_costs_only_itself(home, repository):
    publish(repository, "permissions: [")
    printed = home.run("install", repository.source, "--name", "far").stdout
    assert "far-read" in printed and "cannot be read" in printed
