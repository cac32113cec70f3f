"""The examples in docs/guides/clients.md and docs/reference/protocol.md."""

import json
import shlex

from support.doc_blocks import blocks, run_script
from support.harness import BINARY, receipt, text

CLIENTS, PROTOCOL = "docs/guides/clients.md", "docs/reference/protocol.md"
ADDRESS = "127.0.0.1:8080"


def run_against_a_host(page, home, folder, env=None):
    """Runs a page against the host that docs/guides/clients.md starts, on a free port."""
    [start] = blocks(CLIENTS, "sh serve")
    assert shlex.split(start) == ["toolyard", "serve", "--http", ADDRESS]
    server = home.drop("echo").http()
    script = "\n".join(blocks(page, "sh")).replace(ADDRESS, f"127.0.0.1:{server.port}")
    return run_script(script, home, folder, {"no_proxy": "127.0.0.1"} | (env or {}))


def test_each_way_of_calling_on_the_clients_page_works(home, tmp_path):
    printed = run_against_a_host(CLIENTS, home, tmp_path / "project")
    listed = json.loads(text(json.loads(printed.splitlines()[-1])["result"]))
    assert [post["title"] for post in listed] == ["from curl", "Hello", "from the shell"]
    assert home.settings()["plugins"]["commerce"] == {"enabled": False}


def test_the_public_hosts_config_admits_only_its_own_origins(home):
    [config] = blocks(CLIENTS, "toml")
    token, server = home.key("laptop"), home.configure(config).http("--only", "collections")
    for site, status in {"tools": 200, "app": 200, "other": 403}.items():
        answer = server.post("tools/list", token=token, headers={"Origin": f"https://{site}.example.com"})
        assert answer.status == status


def test_the_entry_shown_is_the_entry_printed(home):
    [shown] = blocks(CLIENTS, "json")
    shown = shown.replace("/usr/local/bin/toolyard", str(BINARY.resolve()))
    shown = shown.replace("/home/me/.local/share/toolyard", str(home.path))
    assert json.loads(home.run("config", "claude-code").stdout) == json.loads(shown)


def test_the_request_on_the_protocol_page_gets_the_receipt_shown(home, tmp_path):
    printed = run_against_a_host(PROTOCOL, home, tmp_path / "project", {"TOOLYARD_TOKEN": home.key("laptop")})
    result = json.loads(printed)["result"]
    assert (text(result), result["resultType"]) == ("[]", "complete")
    [shown] = blocks(PROTOCOL, "json")
    varying = dict.fromkeys(["request_id", "at", "digest"])
    assert receipt(result) | varying == json.loads(shown) | varying
