"""What earlier releases stored, and plugins built against their WIT, under the current binary."""

import contextlib
import functools
import json
import os
import shutil
import sqlite3
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.commerce_sellers import Caller
from support.delivery_receipts import Party, countersigned
from support.engine_homes import PostgresHome
from support.fake_clock import faketime_library
from support.harness import ROOT, Home, error, eventually, payload, receipt, run_program, text
from support.mcp_wire import CAN_ANSWER, Client
from support.protected_packages import Buyer, Workspace, write
from support.released_homes import (
    CLUSTER,
    SECRET,
    SECRET_HOST,
    WORKSPACE,
    access,
    activate,
    answer,
    figures,
    refresh,
    restore_cluster,
    switches,
)
from support.sdk_projects import BUILD_SECONDS
from support.stored_journal import damage, salted_hash

RELEASED = ROOT / "tests/released"
VERSIONS = sorted(wit.parent.name for wit in RELEASED.glob("*/wit"))
DAY = 24 * 60 * 60
PLUGIN_CONFIG = '[plugins.frozen]\nprefix = ""\nsql = true\nconfig = { colour = "red" }\n'


class ReleasedHome(Home):
    """A copy of a frozen home, whose processes see a time just after it was frozen."""

    def __init__(self, frozen, folder):
        super().__init__(folder / "home")
        self.frozen, self.workspace = frozen, folder / "workspace"
        self.facts = json.loads((frozen / "facts.json").read_text())
        self.owner = self.token("owner")
        self.set_clock(10)
        shutil.copytree(frozen / "home", self.path, dirs_exist_ok=True)
        write(self.workspace, json.loads((frozen / "workspace.json").read_text()))
        # Git keeps neither times nor modes.
        for name, modified in self.facts["modified_ns"].items():
            os.utime(self.path / name, ns=(modified, modified))
        for path in [self.path, *self.path.rglob("*")]:
            if not path.is_symlink():
                path.chmod(0o700 if path.is_dir() else 0o600)

    def set_clock(self, seconds_after_freeze):
        self.offset = round(self.facts["frozen_at"] + seconds_after_freeze - time.time())

    def command(self, *args):
        clock = [f"FAKETIME={self.offset:+}", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]
        return ["env", f"LD_PRELOAD={faketime_library()}", *clock, *super().command(*args)]

    def token(self, key):
        return self.facts["keys"][key]["token"]

    def old_entries(self):
        return [json.loads(line) for line in (self.frozen / "entries.jsonl").read_text().splitlines()]

    def public_key(self):
        return json.loads((self.frozen / "checkpoint.json").read_text())["public_key"]


@pytest.fixture(params=[f"{version}/{kind}" for version in VERSIONS for kind in ("single", "cluster")])
def old(request, tmp_path, make_postgres):
    with contextlib.closing(ReleasedHome(RELEASED / request.param, tmp_path)) as home:
        move = f"SET workspace = '{home.workspace.resolve()}' WHERE workspace = '{WORKSPACE}'"
        if home.frozen.name == "cluster":
            restore_cluster(postgres := make_postgres(), home.frozen, home, home.facts["password"])
            postgres.query(f"UPDATE {CLUSTER}_protect.builds {move}", database=f"{CLUSTER}_plugins")
        else:
            with contextlib.closing(sqlite3.connect(home.path / "data/protect.db")) as database:
                database.executescript(f"UPDATE builds {move}")
        yield home


def as_released(now, then):
    """`now` without the members that its objects have gained since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_released(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_released(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_unchanged(now, then):
    # As text, so that `true` does not pass for 1.
    now, then = (json.dumps(value, indent=1, sort_keys=True) for value in (as_released(now, then), then))
    assert now == then


def assert_access(home, server, token, then):
    """Tools that the release did not have are left out of the comparison."""
    now = access(server, token)
    if "tools" in now:
        now["tools"] = [tool for tool in now["tools"] if tool in home.facts["keys"]["owner"]["access"]["tools"]]
    assert now == then


def assert_rows(home, server):
    for read in home.facts["reads"]:
        assert_unchanged(answer(server, read["tool"], read["arguments"], home.token(read["key"])), read["answer"])


def test_every_key_opens_what_it_did(old):
    server, keys = old.http(), old.facts["keys"]
    assert_unchanged(answer(server, "yard-list_keys", {}, old.owner), old.facts["key_list"])
    assert {name for name, key in keys.items() if key["access"]["status"] == 401} == {"expired", "revoked"}
    for key in keys.values():
        assert_access(old, server, key["token"], key["access"])
    assert_access(old, server, None, old.facts["anonymous"])
    assert 429 in [server.post("tools/list", token=old.token("metered")).status for _ in range(10)]


def test_old_keys_can_be_revoked_and_new_ones_added(old):
    server = old.http()
    old.run("key", "revoke", "ann")
    new = old.key("new")
    eventually(lambda: server.status_for(new) == 200)
    assert [server.post("tools/list", token=old.token(key)).status for key in ("ann", "reader")] == [401, 200]


def test_every_row_reads_back_and_again_after_a_restart(old):
    for _ in range(2):
        assert_rows(old, server := old.http())
        assert server.stop() == 0


def test_new_rows_follow_the_old_and_keep_their_rules(old):
    server, sale = old.http(), old.facts["sale"]
    # The row with the id 3 was deleted.
    assert answer(server, "create_tasks", {"fields": {"title": "Prune"}}, old.owner)["id"] > 3
    assert "title" in error(server.call("create_tasks", {"fields": {"title": "Water"}}, token=old.owner))["message"]

    seller = Caller(server, old.owner)
    assert_unchanged(seller.call("create_product", **sale["order"])["product"], sale["product"])
    assert seller.verdict("validate", sale["key"], "laptop") == "VALID"
    assert seller.verdict("validate", sale["revoked_key"]) == "REVOKED"
    assert seller.verdict("activate", seller.license(sale["product"]["id"])[1], "laptop") == "VALID"

    proven = old.facts["proven"]
    first = payload(proven["result"])
    assert_unchanged(answer(server, "publish_delivery_receipt", proven["arguments"], old.owner), first)
    added = answer(server, "publish_delivery_receipt", {"receipt": countersigned(Party(), Party())}, old.owner)
    assert added["position"] > first["position"]
    assert answer(server, "log_stats", {}, old.owner)["receipts"] == 3


def test_the_journal_verifies_with_every_entry_and_can_be_written_and_pruned(old):
    entries, trusted = old.old_entries(), ("--public-key", old.public_key())
    assert "pruned" in {entry["kind"] for entry in entries}
    assert damage(old, *trusted) == []
    assert_unchanged(old.entries(), entries)

    written = receipt(old.call("create_tasks", {"fields": {"title": "Prune"}}))
    assert damage(old, *trusted) == []
    now = old.entries()
    assert_unchanged(now[: len(entries)], entries)
    # A new binary brings new bundled plugins. Nothing else may look as if someone had changed it.
    added = [entry for entry in now[len(entries) :] if entry["kind"] not in ("plugin_changed", "plugin_added")]
    assert [entry.get("receipt") for entry in added] == [written]

    old.run("receipts", "prune", "--before", datetime.fromtimestamp(old.facts["frozen_at"] + 2, UTC).isoformat())
    assert [entry["receipt"] for entry in old.entries("--kind", "tool_call")] == [written]
    assert damage(old, *trusted, "--checkpoint", old.frozen / "checkpoint.json") == []


def test_old_evidence_verifies_and_can_be_made_again(old, tmp_path):
    trusted, proven = ("--public-key", old.public_key()), old.facts["proven"]
    for flag, name in [
        ("--checkpoint", "checkpoint-before-prune.json"),
        ("--checkpoint", "checkpoint.json"),
        ("--proof", "proof.json"),
        ("--export", "export.jsonl"),
    ]:
        assert damage(old, *trusted, flag, old.frozen / name) == [], name

    proof = json.loads(old.run("receipts", "prove", receipt(proven["result"])["request_id"]).stdout)
    assert_unchanged(proof, json.loads((old.frozen / "proof.json").read_text()))
    assert json.loads(proof["entry"])["hash"] == salted_hash(proven["arguments"], proven["result"])
    for command in ("checkpoint", "export"):
        (tmp_path / command).write_text(old.run("receipts", command).stdout)
        assert damage(old, *trusted, f"--{command}", tmp_path / command) == []


def test_sign_ins_refresh_and_those_that_had_ended_stay_so(old):
    server, sign_ins = old.http(), old.facts["sign_ins"]
    renewed = refresh(server, sign_ins["current"])
    assert renewed.status == 200, renewed
    for tokens in (sign_ins["current"], renewed.json()):
        assert server.tools(token=tokens["access_token"]) == server.tools(token=old.token("ann"))
        assert receipt(server.call("list_diary", token=tokens["access_token"]))["caller"] == "ann"
    assert server.status_for(sign_ins["of_revoked_key"]["access_token"]) == 401
    for name in ("of_revoked_key", "replaced"):
        assert refresh(server, sign_ins[name]).json()["error"] == "invalid_grant"


def test_switches_and_figures_are_kept(old):
    assert old.facts["figures"]["create_tasks"]["calls"] >= 3
    assert_unchanged(figures(old), old.facts["figures"])
    assert_unchanged(switches(old), old.facts["switches"])
    assert "spare-tables" not in old.stdio().tools()
    payload(old.call("yard-enable_server", {"server": "spare"}, "--admin"))
    assert text(old.call("spare-tables")) == old.facts["installed"]["text"]


def test_the_installed_plugin_serves_from_its_copy(old):
    result = old.call("grower-tables")
    assert {"text": text(result), "digest": receipt(result)["digest"]} == old.facts["installed"]


def test_the_stored_secret_is_sent(old, origin):
    config = old.config_text().replace(SECRET_HOST, origin.url)
    old.configure(f'{config}\n[plugins.commerce.config]\napi_url = "{origin.url}"\n').call("yetdapay_list_stores")
    assert [seen.headers["Authorization"] for seen in origin.seen] == [f"Bearer {SECRET}"]


def test_the_sealed_package_activates_and_runs_and_protect_knows_it(old, tmp_path):
    server, sale, buyer = old.http(), old.facts["sale"], Buyer(tmp_path / "buyer")
    activate(buyer, old.workspace / sale["output"], server, sale["key"], "desktop")
    assert buyer.value("brew()", 'import { brew } from "bulb"') == "two pinches of saffron"
    # The release gave out the other seat.
    assert Caller(server).verdict("activate", sale["key"], "tablet") == "TOO_MANY_ACTIVATIONS"

    workspace = Workspace(old, old.workspace)
    verdict = workspace.call("verify", path="bulb")
    assert (verdict["valid"], verdict["output"]) == (True, sale["output"]), verdict
    stack = buyer.script('import { spill } from "bulb"; spill()', check=False).stderr
    frames = workspace.call("trace", path="bulb", stack=stack)["frames"]
    assert [(frame["file"], frame["line"]) for frame in frames] == [("index.ts", 6)]


def test_doctor_finds_no_error(old):
    findings = json.loads(old.run("doctor", "--json").stdout)
    assert [found for found in findings if found["severity"] == "error" or found["check"] == "secret"] == []


def test_years_later_only_sign_ins_and_figures_have_expired(old):
    old.set_clock(3650 * DAY)
    assert figures(old) == {}
    server = old.http()
    assert refresh(server, old.facts["sign_ins"]["current"]).json()["error"] == "invalid_grant"
    assert_rows(old, server)
    assert damage(old, "--checkpoint", old.frozen / "checkpoint.json") == []


@pytest.mark.timeout(BUILD_SECONDS)
@pytest.mark.xdist_group("released-wit")
class TestPluginBuiltAgainstReleasedWit:
    """One worker takes these, so that the plugin is built once."""

    @pytest.fixture(scope="class", params=VERSIONS)
    @staticmethod
    def component(request, tmp_path_factory):
        folder = tmp_path_factory.mktemp("wit")
        shutil.copy(RELEASED / "wit_plugin.py", folder)
        world = ["-d", RELEASED / request.param / "wit", "-w", "full-plugin"]
        command = [Path(sys.executable).with_name("componentize-py"), *world, "componentize", "wit_plugin"]
        run_program(*command, "-o", "frozen.wasm", cwd=folder)
        # Compiled here, where there is no deadline.
        home = Home(folder / "home").configure(PLUGIN_CONFIG)
        shutil.copy(folder / "frozen.wasm", home.path / "plugins")
        home.run("tools", "--only", "frozen")
        return folder / "frozen.wasm"

    def connect(self, home, component):
        shutil.copy(component, home.path / "plugins")
        return Client(home.configure(PLUGIN_CONFIG).stdio("--only", "frozen"), capabilities=CAN_ANSWER)

    @pytest.fixture
    def client(self, home, component):
        return self.connect(home, component)

    def test_it_describes_itself_and_sees_its_surroundings(self, home, client):
        result = client.call("surroundings")
        expected = {
            "caller": "local",
            "forwards_credential": False,
            "request_id": receipt(result)["request_id"],
            "capabilities": {"elicitation": {}, "roots": {}},
            "config": {"colour": "red"},
            "database": {"engine": "sqlite", "own": True},
        }
        assert_unchanged(payload(result), expected)
        about = json.loads(home.run("inspect", "frozen", "--json").stdout)
        assert (about["version"], about["description"], about["wants"]["sql"]) == ("1.2.3", "Built long ago", True)

    def test_it_reports_and_asks(self, client):
        meta = {"progressToken": "p", "io.modelcontextprotocol/logLevel": "debug"}
        assert payload(client.call("report", _meta=meta)) == "reported"
        progress = [(step["progress"], step.get("total"), step.get("message")) for step in client.notices("progress")]
        assert progress == [(1, None, None), (2, 4, "halfway")]
        levels = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
        logged = [(line["level"], line["data"]) for line in client.notices("message")]
        assert logged == [(level, f"at {level}") for level in levels]
        response, [question] = client.converse("tools/call", {"name": "ask"})
        assert (question["params"]["message"], payload(response["result"])) == ("Who?", "Ada")

    def test_it_stores_rows_and_announces_changes(self, client):
        client.listen(uris=["frozen://names"])
        assert payload(client.call("add", {"name": "ada", "undo": True})) == {"changed": 1, "names": []}
        assert payload(client.call("add", {"name": "ada"})) == {"changed": 1, "names": ["ada"]}
        assert error(client.call("add", {"name": "ada"}))["code"] == "SQL_UNIQUE"
        assert client.notified("resources/updated")["uri"] == "frozen://names"
        client.notified("resources/list_changed")
        assert "frozen://ada" in [resource["uri"] for resource in client.result("resources/list")["resources"]]

    def test_every_kind_of_sql_value_crosses_both_ways(self, make_home, postgres, component):
        # SQLite has no truth values, decimals or JSON of its own to give back.
        home = make_home(functools.partial(PostgresHome, postgres)).init("frozen")
        assert payload(self.connect(home, component).call("values")) == {
            "columns": [f"c{number}" for number in range(1, 9)],
            "cells": [
                "Value_Null()",
                "Value_Boolean(value=True)",
                f"Value_Integer(value={-(2**63)})",
                "Value_Real(value=0.5)",
                "Value_Text(value='é')",
                r"Value_Blob(value=b'\x00\xff')",
                "Value_Decimal(value='19.90')",
                "Value_Json(value='[1]')",
            ],
        }

    def test_it_offers_resources_prompts_and_completions(self, client):
        for uri, name in [("frozen://names", "names"), ("frozen://letters/ada", "letter")]:
            assert client.result("resources/read", {"uri": uri})["contents"] == [{"uri": uri, "text": name}]
        missing = client.rpc("resources/read", {"uri": "frozen://letters/nobody"})
        assert "Resource not found" in missing["error"]["message"]
        [message] = client.result("prompts/get", {"name": "greet", "arguments": {"who": "Ada"}})["messages"]
        assert message["content"]["text"] == "greet Ada"
        typed = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "who", "value": "A"}}
        assert client.result("completion/complete", typed)["completion"]["values"] == ["prompt", "greet", "who", "A"]
